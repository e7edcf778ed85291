//! A profile's strings, mappings, functions and locations, each listed once.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hwtrace::symbols::BuildId;
use hwtrace::{Address, FileId, Recording};
use hwtrace_analysis::Function;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::schema::{self, Line, Location, Mapping, Profile};
use crate::binaries::build_id;
use crate::export::source_lines::{SourceLine, source_lines};

/// What tells one mapping from another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Extent<'r> {
    path: &'r str,
    build_id: Option<BuildId>,
    start: u64,
    offset: u64,
}

pub(super) struct Tables<'r> {
    recording: &'r Recording<'r>,
    with_inlined: bool,
    /// What has been added since the last [`take`](Self::take).
    pub(super) pending: Profile,
    strings: FxHashMap<String, i64>,
    /// They are written last, once their flags are known.
    mappings: IndexMap<Extent<'r>, Mapping, FxBuildHasher>,
    functions: FxHashMap<[i64; 3], u64>,
    locations: u64,
}

impl<'r> Tables<'r> {
    pub(super) fn new(recording: &'r Recording<'r>, with_inlined: bool) -> Self {
        let (pending, strings, mappings, functions) = Default::default();
        let mut tables =
            Self { recording, with_inlined, pending, strings, mappings, functions, locations: 0 };
        tables.string("");
        tables
    }

    pub(super) fn take(&mut self) -> Profile {
        std::mem::take(&mut self.pending)
    }

    pub(super) fn finish(self) -> Profile {
        Profile { mapping: self.mappings.into_values().collect(), ..self.pending }
    }

    pub(super) fn string(&mut self, text: &str) -> i64 {
        if let Some(&index) = self.strings.get(text) {
            return index;
        }
        let index = self.strings.len() as i64;
        self.strings.insert(text.to_owned(), index);
        self.pending.string_table.push(text.to_owned());
        index
    }

    /// Adds the location of an instruction, and gives its id.
    pub(super) fn instruction(&mut self, address: Option<Address>) -> u64 {
        let location = self.recording.locate(address);
        let lines = location.map(|it| source_lines(it, self.with_inlined)).unwrap_or_default();
        let mapping = address.and_then(|address| self.mapping(address));
        self.location(mapping, address.map_or(0, Address::value), &lines)
    }

    /// Adds a location for a whole function, and gives its id. Its binary is mapped as it was linked.
    pub(super) fn function(&mut self, function: Function<'r>, line: SourceLine<'_>) -> u64 {
        let address = function.link_address().map_or(0, |it| it.0);
        let mapping = function.dso().map(|path| {
            let build_id = function.binary().and_then(|binary| binary.build_id());
            self.add_mapping(Extent { path, build_id, start: 0, offset: 0 }, u64::MAX, true)
        });
        self.location(mapping, address, &[line])
    }

    fn location(&mut self, mapping: Option<usize>, address: u64, lines: &[SourceLine<'_>]) -> u64 {
        if let Some(index) = mapping.filter(|_| lines.iter().any(|it| it.source.is_some())) {
            let mapping = &mut self.mappings[index];
            (mapping.has_filenames, mapping.has_line_numbers) = (true, true);
            mapping.has_inline_frames = self.with_inlined;
        }
        self.locations += 1;
        let location = Location {
            id: self.locations,
            mapping_id: mapping.map_or(0, |index| self.mappings[index].id),
            address,
            line: lines.iter().map(|line| self.line(line)).collect(),
        };
        self.pending.location.push(location);
        self.locations
    }

    fn line(&mut self, line: &SourceLine<'_>) -> Line {
        let (file, number) = line.source.as_ref().map_or((None, None), |it| (it.file(), it.line()));
        let key @ [name, system_name, filename] =
            [Some(line.function.as_str()), line.raw_name, file]
                .map(|text| self.string(text.unwrap_or_default()));
        let id = self.functions.len() as u64 + 1;
        let function_id = *self.functions.entry(key).or_insert_with(|| {
            self.pending.function.push(schema::Function { id, name, system_name, filename });
            id
        });
        Line { function_id, line: number.map_or(0, i64::from) }
    }

    /// Lists the busiest files first, since pprof takes the first that is no library for the program.
    pub(super) fn list_mappings(&mut self, weights: impl Iterator<Item = (Address, u64)>) {
        let mut files = BTreeMap::<FileId, (u64, Address)>::new();
        for (address, weight) in weights {
            let Some(mapping) = self.recording.timeline().mapping(address) else { continue };
            let (total, _) = files.entry(mapping.file().id()).or_insert((0, address));
            *total = total.saturating_add(weight);
        }
        let mut files = Vec::from_iter(files.into_values());
        files.sort_by_key(|&(total, _)| Reverse(total));
        for (_, address) in files {
            self.mapping(address);
        }
    }

    /// The index of an address's mapping.
    fn mapping(&mut self, address: Address) -> Option<usize> {
        let mapping = self.recording.timeline().mapping(address)?;
        let (location, start) = (self.recording.locate(address)?, mapping.start());
        let (path, build_id) = (mapping.file().name(), build_id(location));
        // Otherwise pprof seeks the binary itself, and with no build id it would trust the path.
        let has_functions = location.binary().is_some() || build_id.is_none();
        let extent = Extent { path, build_id, start, offset: mapping.offset() };
        Some(self.add_mapping(extent, start.saturating_add(mapping.length()), has_functions))
    }

    fn add_mapping(&mut self, extent: Extent<'r>, limit: u64, has_functions: bool) -> usize {
        let index = self.mappings.get_index_of(&extent).unwrap_or(self.mappings.len());
        if index == self.mappings.len() {
            let mapping = Mapping {
                id: index as u64 + 1,
                memory_start: extent.start,
                file_offset: extent.offset,
                filename: self.string(extent.path),
                build_id: self
                    .string(&extent.build_id.map(|id| id.to_string()).unwrap_or_default()),
                has_functions,
                ..Mapping::default()
            };
            self.mappings.insert(extent, mapping);
        }
        let known = &mut self.mappings[index].memory_limit;
        *known = limit.max(*known);
        index
    }
}
