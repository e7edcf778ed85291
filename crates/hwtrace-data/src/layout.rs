//! The header at the start of a file, which says where everything else is.
//!
//! It is `struct perf_file_header` in perf's `util/header.h`.

use std::ops::Range;

use hwtrace_abi::{Attr, Endian, Error, EventId, Reader, Words};

use crate::warning::Warnings;
use crate::{ErrorKind, Event, Feature, Warning, limits};

pub(crate) const MAGIC: u64 = u64::from_le_bytes(*b"PERFILE2");
pub(crate) const PIPE_HEADER_SIZE: usize = 16;
pub(crate) const FILE_HEADER_SIZE: usize = 104;
/// The size of an (offset, size) pair.
pub(crate) const SECTION_SIZE: usize = 16;
const HEADER_SIZE_WITHOUT_FEATURES: usize = 72;
pub(crate) const TAR_HEADER_SIZE: usize = 512;
const TAR_MAGIC_OFFSET: usize = 257;

/// What the first bytes of some other files look like.
const IMPOSTORS: [(&[u8], &str); 9] = [
    (b"PERFFILE", "it is in the format of perf 3.2 and older, which is not supported"),
    (b"ELIFFREP", "it is in the format of perf 3.2 and older, which is not supported"),
    (b"\x1f\x8b\x08", "it is compressed with gzip; unpack it, or pipe it in through `zcat`"),
    (b"\xfd7zXZ\0", "it is compressed with xz; unpack it, or pipe it in through `xzcat`"),
    (b"\x28\xb5\x2f\xfd", "it is compressed with zstd; unpack it, or pipe it in through `zstdcat`"),
    (b"BZh", "it is compressed with bzip2; unpack it, or pipe it in through `bzcat`"),
    (b"PK\x03\x04", "it is a zip archive; unpack it first"),
    (b"\x7fELF", "it is an ELF binary"),
    (b"SIMPLEPERF", "it is the output of `simpleperf report-sample`; give the recording itself"),
];

pub(crate) fn impostor(head: &[u8]) -> Option<&'static str> {
    if head.get(TAR_MAGIC_OFFSET..).is_some_and(|rest| rest.starts_with(b"ustar")) {
        return Some("it is a tar archive; extract the recording first");
    }
    IMPOSTORS.iter().find(|(magic, _)| head.starts_with(magic)).map(|&(_, what)| what)
}

/// Text may have colours, and a few letters in any encoding.
pub(crate) fn is_text(head: &[u8]) -> bool {
    const ESCAPE: u8 = 0x1b;
    let head = &head[..head.len().min(64)];
    let is_typed = |byte: &u8| !byte.is_ascii_control() || byte.is_ascii_whitespace();
    head.iter().all(|byte| is_typed(byte) || *byte == ESCAPE)
        && head.iter().filter(|byte| byte.is_ascii()).count() > head.len() / 2
}

/// The byte order of a recording that starts with `head`, or else what `head` starts instead.
pub(crate) fn byte_order(head: &[u8]) -> Result<Endian, ErrorKind> {
    if head.starts_with(&MAGIC.to_le_bytes()) {
        Ok(Endian::Little)
    } else if head.starts_with(&MAGIC.to_be_bytes()) {
        Ok(Endian::Big)
    } else if head.is_empty() {
        Err(ErrorKind::Empty)
    } else if MAGIC.to_le_bytes().starts_with(head) || MAGIC.to_be_bytes().starts_with(head) {
        Err(ErrorKind::Header { offset: 0, cause: Error::Cut("magic") })
    } else if let Some(what) = impostor(head) {
        Err(ErrorKind::NotPerfData(what))
    } else if is_text(head) {
        Err(ErrorKind::NotPerfData("it is text; give the file that `perf record` wrote"))
    } else {
        Err(ErrorKind::NotPerfData("it does not start with `PERFILE2`"))
    }
}

/// How the records of a file come to an end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    /// Where the header says.
    Declared,
    /// Before the header says.
    Cut,
    /// Anywhere, as the header was never completed.
    Unfinished,
    /// With the stream.
    Open,
}

#[derive(Debug)]
pub(crate) struct Layout {
    pub(crate) endian: Endian,
    pub(crate) events: Vec<Event>,
    pub(crate) records: Range<usize>,
    pub(crate) ending: Ending,
    pub(crate) features: Vec<(Feature, Range<usize>)>,
}

impl Layout {
    pub(crate) fn parse(file: &[u8], warnings: &mut Warnings) -> Result<Self, ErrorKind> {
        let endian = byte_order(file)?;
        let header = FileHeader::parse(Reader::new(file, endian));
        let Some(header) = header.map_err(|cause| ErrorKind::Header { offset: 0, cause })? else {
            let records = PIPE_HEADER_SIZE..file.len();
            let (events, features) = Default::default();
            return Ok(Self { endian, events, records, ending: Ending::Open, features });
        };
        let events = header.events(file, endian, warnings);
        let events =
            events.map_err(|cause| ErrorKind::Header { offset: header.attrs.offset, cause })?;
        let mut layout =
            Self { endian, events, records: 0..0, ending: Ending::Declared, features: vec![] };
        let rest =
            usize::try_from(header.data.offset).unwrap_or(usize::MAX).min(file.len())..file.len();
        let Some(records) = header.data.within(file) else {
            return Ok(Self { records: rest, ending: Ending::Cut, ..layout });
        };

        let mut table = Reader::new(&file[records.end..], endian);
        let mut faults = Vec::new();
        for &feature in &header.features {
            match Section::parse(&mut table, "section").and_then(|s| s.require(file, "section")) {
                Ok(range) => layout.features.push((feature, range)),
                Err(cause) => faults.push(Warning::BadFeature(feature, cause)),
            }
        }
        // A killed perf leaves a size of 0, and records where that puts the table of features.
        let has_table = faults.is_empty() && (!header.features.is_empty() || rest.is_empty());
        if records.is_empty() && !has_table {
            return Ok(Self {
                records: rest,
                ending: Ending::Unfinished,
                features: vec![],
                ..layout
            });
        }
        faults.into_iter().for_each(|fault| warnings.push(fault));
        Ok(Self { records, ..layout })
    }
}

struct FileHeader {
    attr_entry_size: u64,
    attrs: Section,
    data: Section,
    features: Vec<Feature>,
}

impl FileHeader {
    /// Gives `None` for the pipe form, whose header holds nothing more.
    fn parse(mut r: Reader<'_>) -> Result<Option<Self>, Error> {
        r.u64("magic")?;
        let size = r.u64("header size")?;
        if size == PIPE_HEADER_SIZE as u64 {
            return Ok(None);
        } else if size < HEADER_SIZE_WITHOUT_FEATURES as u64 {
            return Err(Error::Invalid { field: "header size", value: size });
        }
        let attr_entry_size = r.u64("attr size")?;
        let (attrs, data) = (Section::parse(&mut r, "attrs")?, Section::parse(&mut r, "data")?);
        if data.offset < HEADER_SIZE_WITHOUT_FEATURES as u64 {
            return Err(Error::Invalid { field: "data offset", value: data.offset });
        }
        Section::parse(&mut r, "event types")?;
        let features = if size < FILE_HEADER_SIZE as u64 {
            Vec::new()
        } else {
            features_in(r.bytes(32, "feature map")?, r.endian())
        };
        Ok(Some(Self { attr_entry_size, attrs, data, features }))
    }

    fn events(
        &self,
        file: &[u8],
        endian: Endian,
        warnings: &mut Warnings,
    ) -> Result<Vec<Event>, Error> {
        let entry_size = usize::try_from(self.attr_entry_size)
            .ok()
            .filter(|size| (Attr::MIN_SIZE + SECTION_SIZE..=file.len()).contains(size))
            .ok_or(Error::Invalid { field: "attr size", value: self.attr_entry_size })?;
        let entries = file[self.attrs.require(file, "attrs")?].chunks_exact(entry_size);
        if entries.len() > limits::EVENTS {
            return Err(Error::TooMany { items: "events", limit: limits::EVENTS });
        }
        // Lists of ids cannot overlap, so together they fit in the file.
        let mut room = file.len().min(8 * limits::IDS);
        let mut events = Vec::new();
        for entry in entries {
            let (attr, ids) = entry.split_at(entry_size - SECTION_SIZE);
            let mut event = Event::new(Attr::parse(&mut Reader::new(attr, endian))?);
            let ids = Section::parse(&mut Reader::new(ids, endian), "ids")?.within(file);
            match ids.filter(|ids| ids.len() <= room) {
                Some(ids) => {
                    room -= ids.len();
                    event.ids = Words::new(&file[ids], endian).iter().map(EventId).collect();
                }
                None => warnings.push(Warning::BadIds(events.len())),
            }
            events.push(event);
        }
        Ok(events)
    }
}

/// The map is an array of the writer's `long`, whose width the file does not give.
fn features_in(map: &[u8], endian: Endian) -> Vec<Feature> {
    let with_words_of = |width: usize| -> Vec<Feature> {
        let flip = if endian == Endian::Big { width - 1 } else { 0 };
        let is_set = |bit: &usize| map[(bit / 8) ^ flip] >> (bit % 8) & 1 != 0;
        (0..map.len() * 8).filter(is_set).map(|bit| Feature(bit as u64)).collect()
    };
    // The wrong width moves each number by 32, and so most of them to where no feature is.
    let likelihood = |features: &Vec<Feature>| {
        let known = || features.iter().filter(|feature| feature.name().is_some());
        (known().count(), known().filter(|feature| feature.0 < 32).count())
    };
    std::cmp::max_by_key(with_words_of(4), with_words_of(8), likelihood)
}

#[derive(Clone, Copy)]
struct Section {
    offset: u64,
    size: u64,
}

impl Section {
    fn parse(r: &mut Reader<'_>, name: &'static str) -> Result<Self, Error> {
        Ok(Self { offset: r.u64(name)?, size: r.u64(name)? })
    }

    fn within(self, file: &[u8]) -> Option<Range<usize>> {
        let end = self.offset.checked_add(self.size).filter(|&end| end <= file.len() as u64)?;
        Some(self.offset as usize..end as usize)
    }

    fn require(self, file: &[u8], name: &'static str) -> Result<Range<usize>, Error> {
        self.within(file).ok_or(Error::Cut(name))
    }
}
