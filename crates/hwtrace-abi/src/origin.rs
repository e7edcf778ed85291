//! In `perf_event.h`: `struct sample_id`, and the same fields in a sample.

use hwtrace_time::Time;

use crate::{
    Attr, AttrFlags, Cpu, Encoder, Error, EventId, Pid, RawRecord, Reader, RecordType, SampleType,
    Tid,
};

/// The fields of a trailer, in their order.
const TRAILER: [SampleType; 6] = [
    SampleType::TID,
    SampleType::TIME,
    SampleType::ID,
    SampleType::STREAM_ID,
    SampleType::CPU,
    SampleType::IDENTIFIER,
];

/// The fields that open a sample, in their order. Each is one word long.
pub(crate) const SAMPLE_HEAD: [SampleType; 8] = [
    SampleType::IDENTIFIER,
    SampleType::IP,
    SampleType::TID,
    SampleType::TIME,
    SampleType::ADDR,
    SampleType::ID,
    SampleType::STREAM_ID,
    SampleType::CPU,
];

/// When, where and by which event a record was written.
///
/// A sample opens with these fields. Other records end with them, if the event has
/// [`AttrFlags::SAMPLE_ID_ALL`]. A field that is absent, or that holds -1, is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Origin {
    /// The process that was running.
    pub pid: Option<Pid>,
    /// The thread that was running.
    pub tid: Option<Tid>,
    /// The time. It is 0 in the records that a tool makes up to describe what already existed.
    pub time: Option<Time>,
    /// The event or, if that was inherited, its first ancestor.
    pub id: Option<EventId>,
    /// The event itself.
    pub stream_id: Option<EventId>,
    /// The CPU.
    pub cpu: Option<Cpu>,
}

impl Origin {
    /// Reads a record's origin, and nothing else of it.
    ///
    /// # Errors
    ///
    /// If the record is too short for the fields that `attr` asks for.
    #[inline]
    pub fn parse(record: &RawRecord<'_>, attr: &Attr) -> Result<Self, Error> {
        if record.kind() != RecordType::SAMPLE {
            return Ok(Self::split_trailer(record, attr)?.1);
        }
        let (mut origin, mut reader) = (Self::default(), record.reader());
        origin.read_present(SAMPLE_HEAD, attr, &mut reader)?;
        Ok(origin)
    }

    /// The body of a record other than a sample, and the origin that follows it.
    #[inline]
    pub(crate) fn split_trailer<'a>(
        record: &RawRecord<'a>,
        attr: &Attr,
    ) -> Result<(Reader<'a>, Self), Error> {
        let (mut origin, mut reader) = (Self::default(), record.reader());
        if !record.kind().is_kernel() || !attr.flags.contains(AttrFlags::SAMPLE_ID_ALL) {
            return Ok((reader, origin));
        }
        let length = record.body().len().checked_sub(8 * present(TRAILER, attr).count());
        let body = reader.bytes(length.ok_or(Error::Cut("sample_id"))? as u64, "body")?;
        origin.read_present(TRAILER, attr, &mut reader)?;
        Ok((Reader::new(body, reader.endian()), origin))
    }

    pub(crate) fn encode_trailer(&self, attr: &Attr, out: &mut Encoder<'_>) {
        if attr.flags.contains(AttrFlags::SAMPLE_ID_ALL) {
            present(TRAILER, attr).for_each(|field| self.write(field, out));
        }
    }

    /// Unlike a loop over [`present`], this one is unrolled, which leaves no match on the field.
    #[inline]
    fn read_present<const N: usize>(
        &mut self,
        fields: [SampleType; N],
        attr: &Attr,
        reader: &mut Reader<'_>,
    ) -> Result<(), Error> {
        for &field in &fields {
            if attr.sample_type.contains(field) {
                self.read(field, reader)?;
            }
        }
        Ok(())
    }

    /// Reads one word, and keeps it if it is part of the origin.
    #[inline]
    pub(crate) fn read(&mut self, field: SampleType, r: &mut Reader<'_>) -> Result<(), Error> {
        match field {
            SampleType::TID => {
                self.pid = Pid(r.u32("pid")?).known();
                self.tid = Tid(r.u32("tid")?).known();
            }
            SampleType::TIME => self.time = Some(Time(r.u64("time")?)).filter(|&t| t != Time::MAX),
            SampleType::ID | SampleType::IDENTIFIER => self.id = Some(EventId(r.u64("id")?)),
            SampleType::STREAM_ID => self.stream_id = Some(EventId(r.u64("stream_id")?)),
            SampleType::CPU => self.cpu = Cpu((r.u32("cpu")?, r.u32("cpu")?).0).known(),
            _ => _ = r.u64("address")?,
        }
        Ok(())
    }

    pub(crate) fn write(&self, field: SampleType, out: &mut Encoder<'_>) {
        match field {
            SampleType::TID => {
                out.u32(self.pid.unwrap_or(Pid::NONE).0).u32(self.tid.unwrap_or(Tid::NONE).0)
            }
            SampleType::TIME => out.u64(self.time.map_or(0, |time| time.0)),
            SampleType::STREAM_ID => out.u64(self.stream_id.map_or(0, |id| id.0)),
            SampleType::CPU => out.u32(self.cpu.unwrap_or(Cpu::NONE).0).u32(0),
            _ => out.u64(self.id.map_or(0, |id| id.0)),
        };
    }
}

impl RawRecord<'_> {
    /// The id of the event that wrote this record.
    ///
    /// Events that share a ring or a file keep their ids in one place, so `attr` may be any of
    /// theirs.
    #[inline]
    pub fn event_id(&self, attr: &Attr) -> Option<EventId> {
        let is_id = |field| (SampleType::ID | SampleType::IDENTIFIER).contains(field);
        let offset = if self.kind() == RecordType::SAMPLE {
            8 * present(SAMPLE_HEAD, attr).position(is_id)?
        } else if self.kind().is_kernel() && attr.flags.contains(AttrFlags::SAMPLE_ID_ALL) {
            let words_after = present(TRAILER, attr).rev().position(is_id)?;
            self.body().len().checked_sub(8 * (1 + words_after))?
        } else {
            return None;
        };
        Reader::new(self.body().get(offset..)?, self.reader().endian()).u64("id").ok().map(EventId)
    }
}

#[inline]
pub(crate) fn present<const N: usize>(
    fields: [SampleType; N],
    attr: &Attr,
) -> impl DoubleEndedIterator<Item = SampleType> + use<N> {
    let sampled = attr.sample_type;
    fields.into_iter().filter(move |&field| sampled.contains(field))
}
