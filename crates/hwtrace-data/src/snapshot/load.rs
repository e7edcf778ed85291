//! Reads a snapshot as a recording that has no records. Each buffer is a sink of its own.

use std::fs;
use std::path::Path;

use hwtrace_abi::{Cpu, Endian, PmuType};
use rustc_hash::{FxHashMap, FxHashSet};

use super::device::{self, member};
use super::ini::{Ini, Section, list, size_of_file};
use super::sinks::SinkMap;
use crate::entries::{Part, Source};
use crate::index::Index;
use crate::origin::Origin;
use crate::{AuxChunk, CoreSightInfo, Error, ErrorKind, Form, PerfData, Position, Warning};

pub(crate) const SNAPSHOT_FILE: &str = "snapshot.ini";

/// An address is sought in each in turn. A core has a few, or one for each mapping of a process.
const MAX_DUMPS: usize = 4096;

struct Loader<'d> {
    directory: &'d Path,
    origin: Origin,
    parts: Vec<Part<'static>>,
    index: Index,
    info: CoreSightInfo,
    sink_map: SinkMap,
    /// What is left out, and why.
    faults: Vec<String>,
}

pub(crate) fn load(directory: &Path) -> Result<PerfData<'static>, Error> {
    let mut origin = Origin::at(directory);
    origin.add(&fs::metadata(directory)?);
    let (parts, index, sink_map, faults) = Default::default();
    let info = CoreSightInfo::new(PmuType(0));
    let mut loader = Loader { directory, origin, parts, index, info, sink_map, faults };
    loader.read().map_err(ErrorKind::Snapshot)?;
    let Loader { origin, parts, mut index, info, sink_map, faults, .. } = loader;
    faults.into_iter().for_each(|fault| index.warnings.push(Warning::Snapshot(fault)));
    (index.aux_info, index.coresight_info, index.sink_map) =
        (Some(info.to_aux_info()), Some(info), Some(sink_map));
    Ok(PerfData {
        form: Form::Snapshot,
        endian: Endian::Little,
        parts,
        index,
        origin,
        kcore_dir: None,
    })
}

impl Loader<'_> {
    fn read(&mut self) -> Result<(), String> {
        let main = self.ini(SNAPSHOT_FILE)?;
        let trace = self.ini(main.value("trace", "metadata")?)?;
        let (mut devices, mut seen) = (Vec::new(), FxHashSet::default());
        for (_, file) in main.entries("device_list").iter().filter(|entry| seen.insert(&entry.1)) {
            let device = self.ini(file).and_then(device::checked);
            devices.extend(self.keep(device));
        }
        let is_core = |device: &&Ini| {
            device.value("device", "class").is_ok_and(|it| it.eq_ignore_ascii_case("core"))
        };
        let cores = Vec::from_iter(devices.iter().filter(is_core));
        self.read_trace(&trace, &devices, &cores)?;
        if self.parts.is_empty() {
            let none = || format!("{}: lists no buffer", trace.path.display());
            return Err(self.faults.first().cloned().unwrap_or_else(none));
        }
        let mut seen = FxHashSet::default();
        for dump in cores.into_iter().flat_map(|core| device::dumps(self.directory, core)) {
            if let Some(dump) = seen.insert(dump.clone()).then(|| self.keep(dump)).flatten() {
                if self.index.memory_dumps.len() == MAX_DUMPS {
                    self.faults.push(format!("all dumps after the limit of {MAX_DUMPS}"));
                    break;
                }
                self.note_member(&dump.path);
                self.index.memory_dumps.push(dump);
            }
        }
        Ok(())
    }

    fn read_trace(&mut self, trace: &Ini, devices: &[Ini], cores: &[&Ini]) -> Result<(), String> {
        let name_of =
            |device: &'_ Ini| device.value("device", "name").unwrap_or_default().to_owned();
        let by_name: FxHashMap<_, _> = devices.iter().map(|it| (name_of(it), it)).collect();
        let ranks: FxHashMap<_, _> = cores.iter().map(|it| name_of(it)).zip(0..).collect();
        let mut cpus = FxHashMap::default();
        for (core, sources) in trace.entries("core_trace_sources") {
            let cpu = device::cpu_number(core).or(ranks.get(core).copied().map(Cpu));
            cpus.extend(list(sources).map(|source| (source, cpu)));
        }
        let (mut sources, mut seen) = (FxHashMap::<_, Vec<_>>::default(), FxHashSet::default());
        for (source, buffers) in trace.entries("source_buffers") {
            list(buffers)
                .filter(|&buffer| seen.insert((source, buffer)))
                .for_each(|buffer| sources.entry(buffer).or_default().push(source));
        }
        let sections: FxHashMap<_, _> = trace.sections.iter().map(|it| (&*it.name, it)).collect();
        for id in list(trace.value("trace_buffers", "buffers")?) {
            let section =
                sections.get(id).ok_or(format!("{}: has no [{id}]", trace.path.display()));
            let Some(section) = self.keep(section) else { continue };
            let (name, mut tracers) = (section.get("name").unwrap_or(id), Vec::new());
            let untied =
                format!("{}: [source_buffers] ties no tracer to {name}", trace.path.display());
            for source in self.keep(sources.remove(name).ok_or(untied)).unwrap_or_default() {
                let device = by_name.get(source).ok_or(format!("no device is named {source}"));
                let cpu = cpus.get(&**source).copied().flatten().unwrap_or(Cpu::NONE);
                tracers.extend(self.keep(device.and_then(|device| device::tracer(device, cpu))));
            }
            let buffer = (!tracers.is_empty()).then(|| self.add_buffer(trace, section));
            if let Some(sink) = buffer.and_then(|buffer| self.keep(buffer)) {
                self.sink_map.sinks.extend(tracers.iter().map(|_| sink));
                self.info.tracers.extend(tracers);
            }
        }
        Ok(())
    }

    /// Maps a buffer's files, and gives its number.
    fn add_buffer(&mut self, trace: &Ini, section: &Section) -> Result<u32, String> {
        let is_formatted = match section.get("format").unwrap_or("coresight") {
            "coresight" => true,
            "source_data" => false,
            format => {
                let (path, name) = (trace.path.display(), &section.name);
                return Err(format!(
                    "{path}: [{name}] is in the format {format}, and not `coresight` or `source_data`"
                ));
            }
        };
        let (sink, mut offset) = (self.sink_map.is_formatted.len() as u32, 0);
        self.sink_map.is_formatted.push(is_formatted);
        for name in list(trace.value(&section.name, "file")?) {
            let path = member(self.directory, name);
            size_of_file(&path).map_err(|error| format!("{}: {error}", path.display()))?;
            let bytes = self.origin.map(&path).map_err(|error| error.to_string())?;
            let start =
                Position { part: self.parts.len() as u32, offset: 0, source: Source::Member };
            self.index.aux_chunks.push(AuxChunk {
                bytes: Some((start, bytes.len())),
                ..AuxChunk::new(sink, offset)
            });
            offset += bytes.len() as u64;
            self.parts.push(Part { bytes, base: 0, source: start.source, extents: Vec::new() });
        }
        Ok(sink)
    }

    fn ini(&mut self, name: &str) -> Result<Ini, String> {
        let path = member(self.directory, name);
        self.note_member(&path);
        Ini::read(path)
    }

    /// So that no output replaces it, and none is more public.
    fn note_member(&mut self, path: &Path) {
        _ = fs::metadata(path).inspect(|metadata| self.origin.add(metadata));
    }

    fn keep<T>(&mut self, outcome: Result<T, String>) -> Option<T> {
        outcome.map_err(|fault| self.faults.push(fault)).ok()
    }
}
