use std::io::{self, Seek, SeekFrom, Write};

use hwtrace_abi::{
    BranchSampleType, Encoder, Endian, Misc, RawRecord, Record, RecordType, SampleType,
};
use hwtrace_time::Conversion;

use crate::compress::{BLOCK_SIZE, Compressor};
use crate::event_desc::{attr_size, write_event_names};
use crate::layout::{FILE_HEADER_SIZE, MAGIC, PIPE_HEADER_SIZE, SECTION_SIZE};
use crate::{AuxChunk, AuxInfo, Descriptor, Event, Feature, Metadata, time_conv};

/// The most entries that fit in one ID_INDEX record.
const DESCRIPTORS_PER_RECORD: usize = 2047;
/// The longest section that fits in one FEATURE record.
const MAX_PIPE_SECTION: usize = 0xfff8 - 16;
/// `perf report` gives up on a pipe that has a feature it does not know. This is 6.12's last.
const LAST_PIPE_FEATURE: Feature = Feature::PMU_CAPS;
const AUXTRACE_SIZE: u64 = 48;
const ZSTD: u32 = 1;
/// Older perfs look for an ATTR record's ids after an attr of their own size. This is perf 6.1's.
const PIPE_ATTR_SIZE: usize = 128;

/// What a [`Writer`] puts around the records.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Header {
    /// The events, whose attrs give the records' layouts.
    pub events: Vec<Event>,
    /// The machine and the run.
    pub metadata: Metadata,
    /// The byte order to write in.
    pub endian: Endian,
    /// Whether to compress the kernel's records with zstd. As with `perf record -z`, trace is not.
    pub is_compressed: bool,
}

impl Header {
    /// A header in this machine's byte order, with no metadata.
    pub fn new(events: Vec<Event>) -> Self {
        Self { events, metadata: Metadata::default(), endian: Endian::NATIVE, is_compressed: false }
    }

    fn encode(&self, write: impl FnOnce(&mut Encoder<'_>)) -> Vec<u8> {
        let mut bytes = Vec::new();
        write(&mut Encoder::new(&mut bytes, self.endian));
        bytes
    }

    /// `ratio` is that of the compression, or 0 if that is still to come.
    fn sections(&self, ratio: u32) -> Vec<(Feature, Vec<u8>)> {
        let mut sections = self.metadata.sections(self.endian);
        let names = self.encode(|out| write_event_names(&self.events, &self.metadata, out));
        sections.push((Feature::EVENT_DESC, names));
        if self.is_compressed {
            // The version, the method, the level, the ratio, and the most that a record unpacks to.
            let words = [0, ZSTD, 1, ratio, BLOCK_SIZE as u32];
            let bytes = self.encode(|out| words.into_iter().for_each(|word| _ = out.u32(word)));
            sections.push((Feature::COMPRESSED, bytes));
        }
        sections.sort();
        sections
    }

    /// If so, `perf report` ranks the branches.
    fn samples_branches(&self) -> bool {
        self.events.iter().any(|Event { attr, .. }| {
            attr.sample_type.contains(SampleType::BRANCH_STACK)
                && !attr.branch_sample_type.contains(BranchSampleType::CALL_STACK)
        })
    }

    fn build_id_records(&self) -> io::Result<Vec<u8>> {
        let mut records = Vec::new();
        for entry in &self.metadata.build_ids {
            let mut body = Vec::new();
            let misc = entry.encode(&mut Encoder::new(&mut body, self.endian));
            let record = RawRecord::new(RecordType::BUILD_ID, misc, &body, self.endian);
            record.encode(&mut records).map_err(io::Error::other)?;
        }
        Ok(records)
    }

    /// The sections as the records that stand for them in a pipe.
    fn metadata_records(&self) -> io::Result<Vec<u8>> {
        let mut records = Vec::new();
        for (feature, mut bytes) in self.sections(0) {
            bytes.resize(bytes.len().next_multiple_of(8), 0);
            if feature == Feature::TRACING_DATA {
                let size = u32::try_from(bytes.len()).map_err(io::Error::other)?;
                let body = |out: &mut Encoder<'_>| _ = out.u32(size).u32(0);
                records.extend(self.tool_record(RecordType::TRACING_DATA, body)?);
                records.extend(bytes);
            } else if feature <= LAST_PIPE_FEATURE && bytes.len() <= MAX_PIPE_SECTION {
                let body = |out: &mut Encoder<'_>| _ = out.u64(feature.0).bytes(&bytes);
                records.extend(self.tool_record(RecordType::FEATURE, body)?);
            }
        }
        records.extend(self.build_id_records()?);
        Ok(records)
    }

    fn tool_record(
        &self,
        kind: RecordType,
        body: impl FnOnce(&mut Encoder<'_>),
    ) -> io::Result<Vec<u8>> {
        let (body, mut bytes) = (self.encode(body), Vec::new());
        let record = RawRecord::new(kind, Misc::empty(), &body, self.endian);
        record.encode(&mut bytes).map_err(io::Error::other)?;
        Ok(bytes)
    }

    /// All that comes before a file's records: the header proper, the attrs, and their ids.
    ///
    /// `data` is the offset and the size of the records. Without it they follow, and are unfinished.
    fn file_head(
        &self,
        data: Option<[u64; 2]>,
        features: impl Iterator<Item = Feature>,
    ) -> Vec<u8> {
        let size = attr_size(&self.events);
        let attrs_size = ((size + SECTION_SIZE) * self.events.len()) as u64;
        let ids = || self.events.iter().flat_map(|event| &event.ids).map(|id| id.0);
        let mut ids_offset = FILE_HEADER_SIZE as u64 + attrs_size;
        let mut map = [0; 4];
        features.for_each(|Feature(bit)| map[bit as usize / 64] |= 1 << (bit % 64));
        self.encode(|out| {
            out.words([MAGIC, FILE_HEADER_SIZE as u64, (size + SECTION_SIZE) as u64]);
            out.words([FILE_HEADER_SIZE as u64, attrs_size]);
            out.words(data.unwrap_or([ids_offset + 8 * ids().count() as u64, 0]));
            out.words([0, 0]).words(map);
            for event in &self.events {
                event.attr.encode(size, out);
                out.words([ids_offset, 8 * event.ids.len() as u64]);
                ids_offset += 8 * event.ids.len() as u64;
            }
            out.words(ids());
        })
    }
}

/// Writes a recording that perf reads too.
///
/// It makes one or two writes for each record, so give it a buffered `W`. What was written stays
/// readable by [`PerfData`](crate::PerfData) if [`finish`](Self::finish) is never reached.
///
/// # Errors
///
/// Each method passes on the errors of `W`, after which the recording may end within a record. One
/// that cannot encode its record writes none of it, and gives an error that wraps a
/// [`hwtrace_abi::Error`].
#[derive(Debug)]
pub struct Writer<W> {
    out: W,
    header: Header,
    written: u64,
    /// `None` in the pipe form.
    file: Option<FileState<W>>,
    compressor: Option<Compressor>,
}

#[derive(Debug)]
struct FileState<W> {
    seek: fn(&mut W, SeekFrom) -> io::Result<u64>,
    data_offset: u64,
    chunk_offsets: Vec<u64>,
}

impl<W: Write + Seek> Writer<W> {
    /// Starts the file form, at the start of `out`.
    pub fn file(mut out: W, header: Header) -> io::Result<Self> {
        // A feature with no table marks the file as unfinished, even while it has no records.
        let head = header.file_head(None, [Feature::EVENT_DESC].into_iter());
        out.write_all(&head)?;
        let written = head.len() as u64;
        let file = FileState { seek: W::seek, data_offset: written, chunk_offsets: Vec::new() };
        let compressor = header.is_compressed.then(Compressor::default);
        Ok(Self { out, header, written, file: Some(file), compressor })
    }

    /// Starts the file form such that it has its metadata even if it is never finished.
    ///
    /// The metadata comes first, in the records that a [pipe](Self::pipe) has. Finishing moves the
    /// start of the records past those, so that no reader of a finished file meets them.
    pub fn file_with_early_metadata(out: W, header: Header) -> io::Result<Self> {
        let mut writer = Self::file(out, header)?;
        writer.write(&writer.header.metadata_records()?)?;
        if let Some(file) = &mut writer.file {
            file.data_offset = writer.written;
        }
        Ok(writer)
    }
}

impl<W: Write> Writer<W> {
    /// Starts the pipe form, which never seeks and has its metadata at the start.
    ///
    /// A section that is too long for a record, such as a command line of 1000 words, is left out.
    /// So are the cache line size, the ELF machine and the properties, which older perfs refuse
    /// here.
    pub fn pipe(out: W, header: Header) -> io::Result<Self> {
        let compressor = header.is_compressed.then(Compressor::default);
        let mut writer = Self { out, header: header.clone(), written: 0, file: None, compressor };
        writer.write(&header.encode(|out| _ = out.words([MAGIC, PIPE_HEADER_SIZE as u64])))?;
        for event in &header.events {
            writer.tool_record(RecordType::ATTR, |out| {
                event.attr.encode(PIPE_ATTR_SIZE, out);
                out.words(event.ids.iter().map(|id| id.0));
            })?;
        }
        writer.write(&header.metadata_records()?)?;
        Ok(writer)
    }

    /// How many bytes have been written, with those that wait to be compressed.
    pub fn position(&self) -> u64 {
        self.written + self.compressor.as_ref().map_or(0, Compressor::pending) as u64
    }

    /// What it writes to. In the pipe form, the bytes of finished rounds may be taken from that.
    pub fn get_mut(&mut self) -> &mut W {
        &mut self.out
    }

    /// The metadata, which the file form writes only when it is finished.
    pub fn metadata_mut(&mut self) -> &mut Metadata {
        &mut self.header.metadata
    }

    /// Writes whole records that are encoded already, such as those from the kernel's ring.
    pub fn records(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while let Some(compressor) = &mut self.compressor {
            bytes = compressor.push(bytes);
            if bytes.is_empty() {
                return Ok(());
            }
            self.compress(false)?;
        }
        self.write(bytes)
    }

    /// Writes a record in the layout of the event that has this index.
    ///
    /// # Errors
    ///
    /// As for [any method](Self#errors), or if there is no such event.
    pub fn record(&mut self, event: usize, record: &Record<'_>) -> io::Result<()> {
        let no_event = || io::Error::new(io::ErrorKind::InvalidInput, format!("no event {event}"));
        let attr = &self.header.events.get(event).ok_or_else(no_event)?.attr;
        let mut bytes = Vec::new();
        record.encode(attr, self.header.endian, &mut bytes).map_err(io::Error::other)?;
        self.records(&bytes)
    }

    /// Writes TIME_CONV. perf needs it before [`aux_info`](Self::aux_info).
    pub fn time_conversion(&mut self, conversion: &Conversion) -> io::Result<()> {
        self.tool_record(RecordType::TIME_CONV, |out| time_conv::encode(conversion, out))
    }

    /// Writes ID_INDEX.
    pub fn descriptors(&mut self, descriptors: &[Descriptor]) -> io::Result<()> {
        descriptors.chunks(DESCRIPTORS_PER_RECORD).try_for_each(|descriptors| {
            self.tool_record(RecordType::ID_INDEX, |out| {
                out.u64(descriptors.len() as u64);
                descriptors.iter().for_each(|descriptor| descriptor.encode(out));
            })
        })
    }

    /// Writes AUXTRACE_INFO.
    pub fn aux_info(&mut self, info: &AuxInfo) -> io::Result<()> {
        self.tool_record(RecordType::AUXTRACE_INFO, |out| info.encode(out))
    }

    /// Writes AUXTRACE with its trace, which is in two slices where a ring has wrapped.
    pub fn aux_chunk(&mut self, chunk: &AuxChunk, trace: &[&[u8]]) -> io::Result<()> {
        self.compress(true)?;
        if let Some(file) = &mut self.file {
            file.chunk_offsets.push(self.written);
        }
        let length: usize = trace.iter().map(|slice| slice.len()).sum();
        let padded = length.next_multiple_of(8);
        self.tool_record(RecordType::AUXTRACE, |out| chunk.encode(padded, out))?;
        trace.iter().try_for_each(|slice| self.write(slice))?;
        self.write(&[0; 8][..padded - length])
    }

    /// Writes FINISHED_ROUND, which says that every ring has been emptied once more, and flushes.
    pub fn finish_round(&mut self) -> io::Result<()> {
        self.tool_record(RecordType::FINISHED_ROUND, |_| {})?;
        self.out.flush()
    }

    /// Completes the recording, and gives back what it was written to.
    pub fn finish(mut self) -> io::Result<W> {
        self.compress(true)?;
        if let Some(FileState { seek, data_offset, chunk_offsets }) = self.file.take() {
            let ratio = self.compressor.as_ref().map_or(0, Compressor::ratio);
            let mut sections = self.header.sections(ratio);
            if self.header.samples_branches() {
                sections.push((Feature::BRANCH_STACK, Vec::new()));
            }
            let chunks = self.header.encode(|out| {
                out.u64(chunk_offsets.len() as u64);
                out.words(chunk_offsets.iter().flat_map(|&offset| [offset, AUXTRACE_SIZE]));
            });
            sections.extend((!chunk_offsets.is_empty()).then_some((Feature::AUXTRACE, chunks)));
            let build_ids = self.header.build_id_records()?;
            sections.extend((!build_ids.is_empty()).then_some((Feature::BUILD_ID, build_ids)));
            sections.sort();

            let data = [data_offset, self.written - data_offset];
            let head = self.header.file_head(Some(data), sections.iter().map(|s| s.0));
            let mut offset = self.written + (SECTION_SIZE * sections.len()) as u64;
            for (_, bytes) in &sections {
                self.write(&self.header.encode(|out| _ = out.words([offset, bytes.len() as u64])))?;
                offset += bytes.len() as u64;
            }
            sections.iter().try_for_each(|(_, bytes)| self.write(bytes))?;
            seek(&mut self.out, SeekFrom::Start(0))?;
            self.out.write_all(&head)?;
            seek(&mut self.out, SeekFrom::Start(self.written))?;
        }
        self.out.flush()?;
        Ok(self.out)
    }

    fn tool_record(
        &mut self,
        kind: RecordType,
        body: impl FnOnce(&mut Encoder<'_>),
    ) -> io::Result<()> {
        self.compress(true)?;
        self.write(&self.header.tool_record(kind, body)?)
    }

    /// Writes the records that wait to be compressed, if there are any.
    fn compress(&mut self, ends_frame: bool) -> io::Result<()> {
        let Some(compressor) = self.compressor.as_mut().filter(|it| it.pending() > 0) else {
            return Ok(());
        };
        let block = compressor.block(ends_frame);
        self.write(&self.header.tool_record(RecordType::COMPRESSED, |out| _ = out.bytes(&block))?)
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.out.write_all(bytes)?;
        self.written += bytes.len() as u64;
        Ok(())
    }
}
