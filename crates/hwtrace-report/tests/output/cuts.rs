//! A recording that is cut anywhere gives the rows before the cut.

use std::collections::BTreeMap;

use hwtrace::abi::RecordType;
use hwtrace::data::AuxKind;
use hwtrace::{Cpu, Finder, GapReason, Recording, Row, spe};
use hwtrace_testkit::etm::Sink;
use hwtrace_testkit::pt::Scope;
use hwtrace_testkit::{Container, Recorded, Setup, specimen};

use crate::invariants::{self, Output};
use crate::support::open;

/// The addresses of each CPU's rows. Threads and times may depend on records after the cut.
fn addresses(recording: &Recording<'_>) -> BTreeMap<Option<Cpu>, Vec<Option<u64>>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for row in recording.rows().filter(|row| row.as_gap().is_none()) {
        all.entry(row.cpu()).or_default().push(row.ip().map(|ip| ip.value()));
    }
    all
}

fn survives_cuts(recorded: Recorded) {
    let (bytes, disk, whole) = (recorded.bytes(), recorded.write(), open(recorded));
    let (all, outputs) = (addresses(&whole), Output::all());
    let mut outputs = outputs.iter().cycle();
    let (mut rows_before, mut trace_before, mut found) = (0, 0, 0);
    // A pipe starts with records that stand for a header.
    for entry in whole.data().entries().skip_while(|it| it.raw().kind() != RecordType::COMM) {
        let (raw, trace) = (entry.raw(), entry.payload());
        let start = entry.position().file_offset().unwrap() as usize;
        let size = raw.size() + trace.len();
        let mut lengths = vec![1, 8, raw.size() - 1, raw.size(), size - trace.len() / 2, size];
        lengths.sort_unstable();
        lengths.dedup();
        for length in lengths {
            if length == size {
                trace_before += trace.len();
                rows_before += match whole.trace_kind() {
                    Some(AuxKind::ARM_SPE) => spe::Records::new(trace).count(),
                    _ => usize::from(raw.kind() == RecordType::SAMPLE),
                };
            }
            let end = start + length;
            let cut = Recording::from_bytes(&bytes[..end]).unwrap();
            let cut = cut.with_finder(Finder::new().symfs(disk.symfs()));
            let kept = addresses(&cut);
            assert!(kept.iter().all(|(cpu, kept)| all[cpu].starts_with(kept)), "cut at {end}");
            let count = kept.values().map(Vec::len).sum();
            assert!(count >= rows_before.max(found), "cut at {end}");
            found = count;

            let chunks = cut.data().aux_chunks().iter().map(|it| cut.data().trace(it).len());
            assert!(chunks.sum::<usize>() >= trace_before, "cut at {end}");
            let is_cut =
                |row: Row| row.as_gap().is_some_and(|it| it.reason() == GapReason::CutFile);
            assert!(length == size || cut.rows().any(is_cut), "no gap tells of a cut at {end}");
            invariants::check(&cut, end, &[*outputs.next().unwrap()]);
        }
    }
    assert_eq!(found, all.values().map(Vec::len).sum::<usize>());
    assert!(found + trace_before > 0);
}

#[test]
fn spe_in_each_container() {
    for container in [Container::File, Container::Pipe, Container::Killed] {
        survives_cuts(specimen::spe(Setup { container, ..Setup::default() }));
    }
}

#[test]
fn pt_with_the_kernel() {
    survives_cuts(specimen::pt(Scope::CpusAndKernel));
}

#[test]
fn dwarf_stacks() {
    survives_cuts(specimen::dwarf_stacks());
}

#[test]
fn branch_stacks() {
    survives_cuts(specimen::branch_stacks());
}

#[test]
fn coresight() {
    survives_cuts(specimen::coresight());
}

#[test]
fn etm() {
    survives_cuts(specimen::etm(Sink::Shared));
    survives_cuts(specimen::etm(Sink::Trbe));
}
