//! The code that ran, without which OpenCSD lists packets but cannot follow the program.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;

use hwtrace::abi::{AttrFlags, Body, RecordType};
use hwtrace::symbols::{self, Binary};
use hwtrace::{Mapping, Pid, Recording, Time};

use crate::export::staging::Folder;
use crate::{Note, Remedy};

/// Far more than a process has. A file of millions of mappings must not fill the disk.
const MOST_MAPPINGS: usize = 2048;
/// A segment may start this far into its mapping, on any instruction.
const LARGEST_PAGE: u64 = 64 << 10;
const INSTRUCTION: usize = 4;

/// A file in the folder, and where its bytes were in memory.
pub(super) struct Dump {
    pub(super) file: String,
    pub(super) address: u64,
    pub(super) length: usize,
}

/// Copies the code of the process that has the most trace, as it was mapped at the end.
pub(super) fn write(
    recording: &Recording<'_>,
    folder: &Folder,
    notes: &mut Vec<Note>,
) -> io::Result<Vec<Dump>> {
    let (bounds, traced) = survey(recording);
    let pid = traced.iter().max_by_key(|&(_, bytes)| bytes).map(|(&pid, _)| pid);
    if let Some(pid) = pid.filter(|_| traced.len() > 1) {
        notes.push(Note::new(format!(
            "a snapshot has one address space: of {} traced processes, it has the code of {pid}",
            traced.len()
        )));
    }
    let ranges = visible_code(recording, pid.unwrap_or(Pid::NONE), &bounds);
    if ranges.len() > MOST_MAPPINGS {
        notes.push(Note::new(format!("only the first {MOST_MAPPINGS} mappings have their code")));
    }
    let mut dumps = Vec::new();
    for (mapping, mut range) in ranges.into_iter().take(MOST_MAPPINGS) {
        let Ok(binary) = recording.binary(mapping.file()) else { continue };
        while let Some((address, bytes)) = next_segment(binary, mapping, &range) {
            let file = format!("code-{address:#x}.bin");
            folder.append(&file, bytes)?;
            dumps.push(Dump { file, address, length: bytes.len() });
            range.start = address + bytes.len() as u64;
        }
    }
    if dumps.is_empty() {
        let note = "no code was found, which `trc_pkt_lister -decode` needs";
        notes.push(Note::new(note).with(Remedy::ProvideBinaries));
    }
    Ok(dumps)
}

/// Every address at which some mapping starts or ends, and each process's bytes of trace.
fn survey(recording: &Recording<'_>) -> (BTreeSet<u64>, BTreeMap<Pid, u64>) {
    let (data, mut bounds, mut traced) = (recording.data(), BTreeSet::new(), BTreeMap::new());
    let kinds = [RecordType::MMAP, RecordType::MMAP2, RecordType::AUX];
    let entries = data.entries().filter(|entry| kinds.contains(&entry.raw().kind()));
    for record in entries.filter_map(|entry| data.parse(entry.raw()).ok()) {
        match (record.body, record.origin.pid) {
            (Body::Mmap(mmap), _) => {
                bounds.extend([mmap.start, mmap.start.saturating_add(mmap.length)])
            }
            (Body::Aux(aux), Some(pid)) if pid != Pid(0) => {
                let bytes = traced.entry(pid).or_default();
                *bytes = aux.size.saturating_add(*bytes);
            }
            _ => {}
        }
    }
    (bounds, traced)
}

/// The parts of programs' mappings that no later mapping hides.
fn visible_code<'r>(
    recording: &'r Recording<'_>,
    pid: Pid,
    bounds: &BTreeSet<u64>,
) -> Vec<(Mapping<'r>, Range<u64>)> {
    let (timeline, data, end) = (recording.timeline(), recording.data(), Time(u64::MAX));
    let mut events = data.events().iter().map(|event| &event.attr);
    let has_kernel = events.any(|attr| {
        data.coresight_info().is_some_and(|info| info.pmu == attr.pmu)
            && !attr.flags.contains(AttrFlags::EXCLUDE_KERNEL)
    });
    let mut ranges: Vec<(Mapping<'_>, Range<u64>)> = Vec::new();
    for (&start, &next) in bounds.iter().zip(bounds.iter().skip(1)) {
        let kernel =
            || timeline.mapping(timeline.kernel_address(end, start)).filter(|_| has_kernel);
        let Some(mapping) =
            timeline.mapping(timeline.user_address(pid, end, start)).or_else(kernel)
        else {
            continue;
        };
        let identity = |it: Mapping<'_>| (it.file().id(), it.start(), it.offset());
        match ranges.last_mut() {
            Some((last, range)) if identity(*last) == identity(mapping) && range.end == start => {
                range.end = next;
            }
            _ => ranges.push((mapping, start..next)),
        }
    }
    ranges.retain(|(mapping, _)| {
        mapping.file().is_executable() && !mapping.file().kind().is_generated()
    });
    ranges
}

/// The first address in a range that the binary has bytes for, and those bytes.
fn next_segment<'b>(
    binary: &'b Binary,
    mapping: Mapping<'_>,
    range: &Range<u64>,
) -> Option<(u64, &'b [u8])> {
    let mapping = symbols::Mapping::new(mapping.start(), mapping.length(), mapping.offset());
    let near = range.start..range.end.min(range.start.saturating_add(LARGEST_PAGE));
    near.step_by(INSTRUCTION).find_map(|address| {
        let binary = binary.mapped_by(mapping);
        let code = binary.code(binary.link_address(mapping, address)?)?;
        let length = (range.end - address).min(code.len() as u64) as usize;
        (length > 0).then_some((address, &code[..length]))
    })
}
