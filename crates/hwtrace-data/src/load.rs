//! The one pass that opening makes. It finds the sound records, and takes in the tool's own.

use std::collections::BTreeMap;
use std::ops::Range;

use hwtrace_abi::{Attr, Endian, EventId, RawRecord, Reader, RecordType};
use hwtrace_time::Conversion;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::entries::{Part, Source};
use crate::events::EventTable;
use crate::feature::{read_event_names, read_sized};
use crate::layout::{Ending, Layout};
use crate::storage::Bytes;
use crate::zstd::Decompressor;
use crate::{
    AuxChunk, AuxInfo, AuxKind, BuildIdEntry, Descriptor, Entry, Error, ErrorKind, Event, Feature,
    Form, Metadata, PerfData, Position, SpeInfo, Warning, embedded, framing, time_conv,
};

/// The type of the EVENT_UPDATE record that names an event.
const UPDATE_NAME: u64 = 2;

/// A range of bytes in one part.
pub(crate) type Span = (Position, usize);

/// What a recording says about itself.
#[derive(Debug, Default)]
pub(crate) struct Index {
    pub(crate) events: EventTable,
    pub(crate) descriptors: FxHashMap<EventId, Descriptor>,
    pub(crate) features: BTreeMap<Feature, Span>,
    pub(crate) metadata: Metadata,
    pub(crate) conversion: Option<Conversion>,
    pub(crate) aux_info: Option<AuxInfo>,
    pub(crate) spe_info: Option<SpeInfo>,
    pub(crate) aux_chunks: Vec<AuxChunk>,
    pub(crate) kallsyms: Option<Span>,
    pub(crate) compressed: bool,
    pub(crate) warnings: Vec<Warning>,
    unknown_types: FxHashSet<RecordType>,
}

/// Reads a main file, and the `data.N` files that may lie beside it.
pub(crate) fn load<'data>(
    main: Bytes<'data>,
    thread_files: Vec<(u16, Bytes<'data>)>,
) -> Result<PerfData<'data>, Error> {
    let mut index = Index::default();
    let Layout { endian, events, records, ending, features } =
        Layout::parse(&main, &mut index.warnings)?;
    events.into_iter().for_each(|event| index.events.push(event));
    let mut ranges = vec![(records, ending)];
    for (feature, range) in features {
        let position = Position { part: 0, offset: range.start, source: Source::MainFile };
        index.features.insert(feature, (position, range.len()));
        // simpleperf may keep the mappings that it began with apart from the other records.
        if feature == Feature::SIMPLEPERF_INIT_MAP && range.start >= ranges[0].0.end {
            ranges.push((range, Ending::Declared));
        }
    }

    let form = if ending == Ending::Open { Form::Pipe } else { Form::File };
    let mut data = PerfData { form, endian, parts: Vec::new(), index, kcore_kallsyms: None };
    data.add_part(main, Source::MainFile, &ranges)?;
    for (number, bytes) in thread_files {
        let whole = (0..bytes.len(), Ending::Open);
        data.add_part(bytes, Source::ThreadFile(number), &[whole])?;
    }
    if data.events().is_empty() {
        return Err(ErrorKind::NoEvents.into());
    }
    data.read_features();
    Ok(data)
}

/// Records that lie inside other records.
#[derive(Default)]
struct Packed<'a> {
    compressed: Vec<&'a [u8]>,
    /// What simpleperf's SPLIT records hold, which is whole records when joined.
    split: Vec<u8>,
}

impl<'data> PerfData<'data> {
    fn add_part(
        &mut self,
        bytes: Bytes<'data>,
        source: Source,
        ranges: &[(Range<usize>, Ending)],
    ) -> Result<(), Error> {
        let part = self.parts.len() as u32;
        let mut scan =
            Scan { index: &mut self.index, endian: self.endian, packed: Packed::default() };
        let mut extents = Vec::new();
        for (range, ending) in ranges {
            let start = Position { part, offset: range.start, source };
            scan.records(&bytes[..range.end], start, *ending, &mut extents);
        }

        let Packed { compressed, split } = scan.packed;
        let mut unpacked = Vec::new();
        // Compressed records never hold more of their kind, and a file that tried would not end.
        if !compressed.is_empty() && source != Source::Unpacked {
            let mut decompressor = Decompressor::new(compressed);
            let bytes = Bytes::spool(&mut decompressor)?;
            let position =
                Position { part: part + 1, offset: bytes.len(), source: Source::Unpacked };
            let warning =
                decompressor.fault.map(|cause| Warning::Decompression { position, cause });
            self.index.warnings.extend(warning);
            self.index.compressed = true;
            unpacked.push(bytes);
        }
        if !split.is_empty() && !matches!((&bytes, source), (Bytes::Owned(_), Source::Unpacked)) {
            unpacked.push(Bytes::Owned(split));
        }
        self.parts.push(Part { bytes, source, extents });
        unpacked.into_iter().try_for_each(|bytes| {
            let whole = (0..bytes.len(), Ending::Open);
            self.add_part(bytes, Source::Unpacked, &[whole])
        })
    }

    fn read_features(&mut self) {
        let index = &mut self.index;
        for (&feature, &(position, length)) in &index.features {
            let bytes = &self.parts[position.part as usize].bytes[position.offset..][..length];
            let reader = Reader::new(bytes, self.endian);
            let outcome = match feature {
                _ if bytes.is_empty() => Ok(()),
                Feature::EVENT_DESC => read_event_names(reader).map(|names| {
                    for (number, (id, name)) in names.into_iter().enumerate() {
                        index.events.name(id, Some(number), name);
                    }
                }),
                _ if embedded::FEATURES.contains(&feature) => {
                    embedded::read(feature, reader, &mut Vec::new())
                }
                _ => index.metadata.read(feature, reader),
            };
            index.warnings.extend(outcome.err().map(|cause| Warning::BadFeature(feature, cause)));
        }
        for (number, name) in index.metadata.simpleperf_event_names().enumerate() {
            index.events.name(None, Some(number), name.to_owned());
        }
        match index.spe_info.as_ref().and_then(|info| info.conversion) {
            _ if index.conversion.is_some() => {}
            Some(Ok(conversion)) => index.conversion = Some(conversion),
            Some(Err(cause)) => index.warnings.push(Warning::BadClock(cause)),
            None => {}
        }
    }
}

struct Scan<'a, 'index> {
    index: &'index mut Index,
    endian: Endian,
    packed: Packed<'a>,
}

impl<'a> Scan<'a, '_> {
    /// Walks the records from `start` to the end of `bytes`, stepping over damage.
    fn records(
        &mut self,
        bytes: &'a [u8],
        start: Position,
        ending: Ending,
        extents: &mut Vec<Range<usize>>,
    ) {
        let at = |offset| Position { offset, ..start };
        let mut offset = start.offset;
        let last_words = loop {
            let (stop, cut_payload) = self.sound_records(bytes, at(offset));
            let resume =
                framing::resume_after(bytes, stop, self.endian, ending == Ending::Declared);
            // Trace is worth having even if its end is missing.
            let end = match cut_payload {
                Some(raw) => {
                    let end = resume.unwrap_or(bytes.len()).max(stop + raw.size());
                    self.take(&Entry::new(at(stop), raw, &bytes[stop..end]));
                    end
                }
                None => stop,
            };
            extents.extend(Some(offset..end).filter(|extent| !extent.is_empty()));
            let damaged =
                |end: usize| Warning::Damaged { position: at(stop), length: (end - stop) as u64 };
            if let Some(resume) = resume {
                self.index.warnings.push(damaged(resume));
                offset = resume.max(end);
                continue;
            }
            let is_cut =
                cut_payload.is_some() || framing::is_cut_record(&bytes[stop..], self.endian);
            break match ending {
                Ending::Unfinished => Some(Warning::Unfinished(at(end))),
                Ending::Cut => Some(Warning::Cut(at(end))),
                _ if stop == bytes.len() => None,
                Ending::Open if is_cut => Some(Warning::Cut(at(end))),
                Ending::Open if start.source == Source::MainFile => {
                    Some(Warning::TrailingBytes(at(end)))
                }
                Ending::Open | Ending::Declared => Some(damaged(bytes.len())),
            };
        };
        self.index.warnings.extend(last_words);
    }

    /// Takes records while they are sound. Returns the offset at which they stop, and the record
    /// there if all that is wrong with it is a payload that overruns the bytes.
    fn sound_records(
        &mut self,
        bytes: &'a [u8],
        mut position: Position,
    ) -> (usize, Option<RawRecord<'a>>) {
        while let Some(raw) = framing::record_at(&bytes[position.offset..], self.endian) {
            let entry = Entry::new(position, raw, &bytes[position.offset..]);
            if entry.payload.len() < framing::payload_length(&raw) {
                return (position.offset, Some(raw));
            }
            if raw.kind() != RecordType::SAMPLE {
                self.take(&entry);
            }
            position.offset += entry.size();
        }
        (position.offset, None)
    }

    fn take(&mut self, entry: &Entry<'a>) {
        if let Err(cause) = self.read_tool_record(entry) {
            let (kind, position) = (entry.raw.kind(), entry.position);
            self.index.warnings.push(Warning::BadRecord { kind, position, cause });
        }
    }

    fn read_tool_record(&mut self, entry: &Entry<'a>) -> Result<(), hwtrace_abi::Error> {
        let (index, mut r) = (&mut *self.index, entry.raw.reader());
        let span_at = |skipped: usize, length| {
            let offset = entry.position.offset + RawRecord::HEADER_SIZE + skipped;
            (Position { offset, ..entry.position }, length)
        };
        match entry.raw.kind() {
            RecordType::ATTR => {
                let mut event = Event::new(Attr::parse(&mut r)?);
                event.ids =
                    r.words(r.rest().len() as u64 / 8, "ids")?.iter().map(EventId).collect();
                index.events.push(event);
            }
            RecordType::FEATURE => {
                let feature = Feature(r.u64("feature")?);
                // An empty one ends the list, under a number that a newer perf may have given away.
                if !r.rest().is_empty() {
                    index.features.insert(feature, span_at(8, r.rest().len()));
                }
            }
            RecordType::TRACING_DATA => {
                let span = span_at(r.rest().len(), entry.payload.len());
                index.features.insert(Feature::TRACING_DATA, span);
            }
            RecordType::BUILD_ID => index.metadata.build_ids.push(BuildIdEntry::parse(&entry.raw)?),
            RecordType::ID_INDEX => {
                for _ in 0..r.u64("count")? {
                    let descriptor = Descriptor::parse(&mut r)?;
                    index.descriptors.insert(descriptor.id, descriptor);
                }
            }
            RecordType::EVENT_UPDATE => {
                if let (UPDATE_NAME, id) = (r.u64("type")?, EventId(r.u64("id")?)) {
                    index.events.name(
                        Some(id),
                        None,
                        String::from_utf8_lossy(r.string()).into_owned(),
                    );
                }
            }
            RecordType::TIME_CONV => match time_conv::parse(r)? {
                Some(Ok(conversion)) => _ = index.conversion.get_or_insert(conversion),
                Some(Err(cause)) => index.warnings.push(Warning::BadClock(cause)),
                None => {}
            },
            RecordType::AUXTRACE_INFO => {
                let info = index.aux_info.insert(AuxInfo::parse(r)?);
                if info.kind == AuxKind::ARM_SPE {
                    index.spe_info = Some(SpeInfo::parse(&info.words)?);
                }
            }
            RecordType::AUXTRACE => index.aux_chunks.push(AuxChunk::parse(entry)?),
            RecordType::COMPRESSED => self.packed.compressed.push(r.rest()),
            RecordType::COMPRESSED2 => {
                let length = r.u64("size")?;
                self.packed.compressed.push(r.bytes(length, "data")?);
            }
            RecordType::SIMPLEPERF_SPLIT => self.packed.split.extend(r.rest()),
            RecordType::SIMPLEPERF_EVENT_ID => {
                for _ in 0..r.u64("count")? {
                    let event = usize::try_from(r.u64("attr")?).unwrap_or(usize::MAX);
                    index.events.add_id(event, EventId(r.u64("id")?));
                }
            }
            RecordType::SIMPLEPERF_KERNEL_SYMBOL => {
                index.kallsyms = Some(span_at(4, read_sized(&mut r)?.rest().len()));
            }
            kind if kind.name().is_none() && index.unknown_types.insert(kind) => {
                index.warnings.push(Warning::UnknownRecord(kind));
            }
            _ => {}
        }
        Ok(())
    }
}
