//! Turns a recording's files into parts whose sound records are known.

use std::ops::Range;

use hwtrace_abi::Endian;

use crate::entries::{Part, Source};
use crate::index::Index;
use crate::layout::{Ending, Layout};
use crate::origin::Origin;
use crate::packed::Room;
use crate::scan::Scan;
use crate::storage::Bytes;
use crate::unwrap::{Unwrapped, unwrap};
use crate::{Error, ErrorKind, Feature, Form, PerfData, Position, Warning, limits, packed};

/// Reads a main file, and the `data.N` files that may lie beside it.
pub(crate) fn load<'data>(
    mut main: Bytes<'data>,
    thread_files: Vec<(u16, Bytes<'data>)>,
    origin: Origin,
) -> Result<PerfData<'data>, Error> {
    let unwrapped = unwrap(&mut main)?;
    let blame = |kind| unwrapped.as_ref().and_then(Unwrapped::error).unwrap_or(kind);
    let mut index = Index::default();
    if let Some(warning) = unwrapped.as_ref().and_then(Unwrapped::warning) {
        index.warnings.push(warning);
    }
    let Layout { endian, events, records, mut ending, features } =
        Layout::parse(&main, &mut index.warnings)
            .map_err(|kind| main.check().err().unwrap_or_else(|| blame(kind)))?;
    let form = if ending == Ending::Open { Form::Pipe } else { Form::File };
    // Nothing else would tell of a pipe that is cut between two records.
    if form == Form::Pipe && unwrapped.as_ref().is_some_and(Unwrapped::is_cut) {
        ending = Ending::Cut;
    }
    // Its recorder may still be running, and will then end by completing the header.
    if let Bytes::Mapped(map) = &mut main
        && form == Form::File
        && (ending != Ending::Declared || records.is_empty())
    {
        map.release_header(records.start);
    }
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

    if index.features.contains_key(&Feature::DIR_FORMAT) && thread_files.is_empty() {
        index.warnings.push(Warning::NoThreadFiles);
    }

    let room = match &unwrapped {
        Some(unwrapped) => Room { bytes: unwrapped.room, is_fixed: true },
        None => Room { bytes: limits::UNPACKED_BYTES, is_fixed: false },
    };
    let mut loader = Loader { endian, index, parts: Vec::new(), room };
    loader.add(main, Source::MainFile, Layer::File, &ranges)?;
    for (number, bytes) in thread_files {
        loader.add_whole(bytes, Source::ThreadFile(number), Layer::File)?;
    }
    let Loader { mut index, parts, .. } = loader;
    index.finish(&parts, endian);
    let data = PerfData { form, endian, parts, index, origin, kcore_dir: None };
    data.check()?;
    if data.events().is_empty() {
        return Err(blame(ErrorKind::NoEvents).into());
    }
    Ok(data)
}

/// A part can hold only deeper layers. Else a file could unpack to itself without end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Layer {
    File,
    Decompressed,
    Joined,
}

struct Loader<'data> {
    endian: Endian,
    index: Index,
    parts: Vec<Part<'data>>,
    room: Room,
}

impl<'data> Loader<'data> {
    fn add_whole(
        &mut self,
        bytes: Bytes<'data>,
        source: Source,
        layer: Layer,
    ) -> Result<(), Error> {
        let whole = (0..bytes.len(), Ending::Open);
        self.add(bytes, source, layer, &[whole])
    }

    /// Adds a part whose records lie in these ranges, and then the parts that are packed in it.
    fn add(
        &mut self,
        bytes: Bytes<'data>,
        source: Source,
        layer: Layer,
        ranges: &[(Range<usize>, Ending)],
    ) -> Result<(), Error> {
        let number = self.parts.len();
        let mut scan = Scan::new(&mut self.index, self.endian);
        for (range, ending) in ranges {
            let start = Position { part: number as u32, offset: range.start, source };
            scan.records(&bytes[..range.end], start, *ending);
        }
        let Scan { extents, compressed_records, has_split_records, .. } = scan;
        self.parts.push(Part { bytes, base: 0, source, extents });

        if compressed_records > 0 && layer < Layer::Decompressed {
            let part = &self.parts[number];
            let (bytes, fault) =
                packed::decompress(part, self.endian, compressed_records, &mut self.room)?;
            if let Some(cause) = fault {
                let position = Position {
                    part: number as u32 + 1,
                    offset: bytes.len(),
                    source: Source::Unpacked,
                };
                self.index.warnings.push(Warning::Decompression { position, cause });
            }
            self.index.compressed = true;
            self.add_whole(bytes, Source::Unpacked, Layer::Decompressed)?;
        }
        if has_split_records && layer < Layer::Joined {
            let bytes = packed::join(&self.parts[number], self.endian)?;
            self.add_whole(bytes, Source::Unpacked, Layer::Joined)?;
        }
        Ok(())
    }
}
