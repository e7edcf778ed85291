//! A recording that is open: its records, its sections and its trace.

use std::path::{Path, PathBuf};

use hwtrace_abi::{Attr, Endian, EventId, RawRecord, Reader, Record};
use hwtrace_time::Conversion;

use crate::entries::{Part, Source};
use crate::index::{Index, Span};
use crate::origin::{MAIN_FILE, Origin};
use crate::storage::Bytes;
use crate::{
    AuxChunk, AuxInfo, Descriptor, EmbeddedSymbols, Entries, Error, Event, Feature, MemoryDump,
    Metadata, Position, PtInfo, SpeInfo, Warning, embedded,
};

/// How a recording is laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Form {
    /// One file with a header that locates its sections.
    File,
    /// A stream of records alone, as `perf record -o -` writes it.
    Pipe,
    /// A directory, as `perf record --threads` or `--kcore` writes it.
    Directory,
    /// Hardware trace with nothing around it: see [`BareTrace`](crate::BareTrace).
    BareTrace,
    /// A directory with a `snapshot.ini`, as OpenCSD reads: CoreSight buffers and copies of memory.
    Snapshot,
}

/// An open recording, whose records can be read from any number of threads.
#[derive(Debug)]
pub struct PerfData<'data> {
    pub(crate) form: Form,
    pub(crate) endian: Endian,
    pub(crate) parts: Vec<Part<'data>>,
    pub(crate) index: Index,
    pub(crate) origin: Origin,
    pub(crate) kcore_dir: Option<PathBuf>,
}

impl<'data> PerfData<'data> {
    /// The files that it has mapped into memory.
    pub fn maps(&self) -> impl Iterator<Item = &hwtrace_file::Map> {
        self.parts.iter().filter_map(|part| match &part.bytes {
            Bytes::Mapped(map) => Some(map),
            _ => None,
        })
    }

    /// Whether the files still hold what they did when they were opened. Ask after reading.
    ///
    /// One that has only grown, moved or been deleted does. It takes some microseconds a file.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Changed`](crate::ErrorKind::Changed) if one was overwritten or shortened. What was
    /// read may then be wrong.
    pub fn check(&self) -> Result<(), Error> {
        for part in &self.parts {
            let Err(kind) = part.bytes.check() else { continue };
            let Some(path) = &self.origin.path else { return Err(kind.into()) };
            return Err(Error::from(kind).in_file(match part.source {
                Source::Member => part.bytes.path().unwrap_or(path).to_owned(),
                Source::MainFile if path.is_dir() => path.join(MAIN_FILE),
                Source::ThreadFile(number) => path.join(format!("{MAIN_FILE}.{number}")),
                _ => path.clone(),
            }));
        }
        Ok(())
    }

    /// The name that its file or directory was opened by. A stream or bytes have none.
    pub fn path(&self) -> Option<&Path> {
        self.origin.stored_path()
    }

    /// When its files were last written, as of opening them. A stream or bytes have no such time.
    pub fn modified(&self) -> Option<std::time::SystemTime> {
        self.origin.modified()
    }

    /// Whether the permissions of its files let every user read it. A stream or bytes have none.
    ///
    /// What is made from a recording that is not public should be for its owner alone.
    pub fn is_public(&self) -> bool {
        self.origin.is_public()
    }

    /// Whether writing to this path would harm the recording, by whatever links it leads there.
    ///
    /// If the recording came as a stream or as bytes, that is so of any file which holds the same.
    pub fn is_stored_at(&self, path: impl AsRef<Path>) -> bool {
        self.parts.first().is_some_and(|main| self.origin.includes(path.as_ref(), &main.bytes))
    }

    /// How the recording is laid out.
    pub fn form(&self) -> Form {
        self.form
    }

    /// Whether some of its records are compressed.
    pub fn is_compressed(&self) -> bool {
        self.index.compressed
    }

    /// The byte order of the machine that made it.
    pub fn endian(&self) -> Endian {
        self.endian
    }

    /// What could not be read. At most 100 warnings of each kind are kept.
    pub fn warnings(&self) -> &[Warning] {
        self.index.warnings.as_slice()
    }

    /// The machine and the run.
    pub fn metadata(&self) -> &Metadata {
        &self.index.metadata
    }

    /// The optional sections that it has, in rising order.
    pub fn features(&self) -> impl Iterator<Item = Feature> {
        self.index.features.keys().copied()
    }

    /// The bytes of an optional section.
    pub fn feature(&self, feature: Feature) -> Option<Reader<'_>> {
        Some(Reader::new(self.bytes(*self.index.features.get(&feature)?)?, self.endian))
    }

    /// The events. Only bare trace has none.
    pub fn events(&self) -> &[Event] {
        self.index.events.events()
    }

    /// What an event id was opened for, if the recording says.
    pub fn descriptor(&self, id: EventId) -> Option<&Descriptor> {
        self.index.descriptors.get(&id)
    }

    /// Every sound record.
    pub fn entries(&self) -> Entries<'_> {
        self.entries_from(Position { part: 0, offset: 0, source: Source::MainFile })
    }

    /// The records from one that [`entries`](Self::entries) gave earlier.
    pub fn entries_from(&self, position: Position) -> Entries<'_> {
        Entries::new(&self.parts, self.endian, position)
    }

    /// The index in [`events`](Self::events) of the one that wrote a record.
    #[inline]
    pub fn event_index(&self, record: &RawRecord<'_>) -> Option<usize> {
        self.index.events.index_of(record)
    }

    /// The attr that gives a record's layout. It is the record's own if the events' layouts differ.
    ///
    /// # Errors
    ///
    /// If there are no events, or their layouts differ and the record has the id of none.
    #[inline]
    pub fn layout(&self, record: &RawRecord<'_>) -> Result<&Attr, hwtrace_abi::Error> {
        self.index.events.attr_of(record)
    }

    /// Reads a record's fields.
    ///
    /// # Errors
    ///
    /// If its [`layout`](Self::layout) is not known, or it is too short for that.
    pub fn parse<'a>(&self, record: &RawRecord<'a>) -> Result<Record<'a>, hwtrace_abi::Error> {
        Record::parse(record, self.layout(record)?)
    }

    /// How the trace's counter relates to record times: from TIME_CONV, else from AUXTRACE_INFO.
    pub fn conversion(&self) -> Option<Conversion> {
        self.index.conversion
    }

    /// The description of the trace hardware.
    pub fn aux_info(&self) -> Option<&AuxInfo> {
        self.index.aux_info.as_ref()
    }

    /// That description, if the hardware is Intel PT.
    pub fn pt_info(&self) -> Option<&PtInfo> {
        self.index.pt_info.as_ref()
    }

    /// That description, if the hardware is Arm SPE.
    pub fn spe_info(&self) -> Option<&SpeInfo> {
        self.index.spe_info.as_ref()
    }

    /// The chunks of hardware trace, in file order.
    pub fn aux_chunks(&self) -> &[AuxChunk] {
        &self.index.aux_chunks
    }

    /// The bytes of one of this recording's chunks. Up to 7 zeros at their end may be padding.
    pub fn trace(&self, chunk: &AuxChunk) -> &[u8] {
        chunk.bytes.and_then(|span| self.bytes(span)).unwrap_or_default()
    }

    /// The text of `/proc/kallsyms`, where simpleperf has embedded it.
    pub fn kallsyms(&self) -> Option<&[u8]> {
        self.bytes(self.index.kallsyms?)
    }

    /// The copy of the kernel's code and symbols that `perf record --kcore` put beside the recording.
    pub fn kcore_dir(&self) -> Option<&Path> {
        self.kcore_dir.as_deref()
    }

    /// The symbol tables that simpleperf or hiperf put in the recording.
    pub fn embedded_symbols(&self) -> Vec<EmbeddedSymbols<'_>> {
        let mut tables = Vec::new();
        for feature in embedded::FEATURES {
            // Any damage is among the warnings already.
            _ = self.feature(feature).map(|reader| embedded::read(feature, reader, &mut tables));
        }
        tables
    }

    /// The copies of memory that a snapshot has, in which its code lies.
    pub fn memory_dumps(&self) -> &[MemoryDump] {
        &self.index.memory_dumps
    }

    fn bytes(&self, (position, length): Span) -> Option<&[u8]> {
        self.parts.get(position.part as usize)?.bytes_from(position.offset)?.get(..length)
    }
}
