//! Why a view is empty, and how to record so that it is not.

use hwtrace::Recording;
use hwtrace::abi::{Attr, SampleType};
use hwtrace::data::AuxKind;

use crate::{Note, Remedy};

/// The bits of an SPE event's config that keep only some kinds of operation. They set PMSFCR_EL1's
/// B, LD and ST (drivers/perf/arm_spe_pmu.c).
const BRANCH_FILTER: u64 = 1 << 32;
const LOAD_FILTER: u64 = 1 << 33;
const STORE_FILTER: u64 = 1 << 34;
const KIND_FILTERS: u64 = BRANCH_FILTER | LOAD_FILTER | STORE_FILTER;

pub(super) fn is_spe(recording: &Recording<'_>) -> bool {
    recording.trace_kind() == Some(AuxKind::ARM_SPE)
}

/// Whether the hardware was told to keep other kinds of operation, and not this one.
fn leaves_out(recording: &Recording<'_>, kind: u64) -> bool {
    spe_event(recording)
        .is_some_and(|attr| attr.config & KIND_FILTERS != 0 && attr.config & kind == 0)
}

fn spe_event<'r>(recording: &'r Recording<'_>) -> Option<&'r Attr> {
    let data = recording.data();
    let mut events = data.events().iter().map(|event| &event.attr);
    events.find(|attr| data.spe_info().is_some_and(|info| info.pmu == attr.pmu))
}

pub(super) fn spe_period(recording: &Recording<'_>) -> Option<u64> {
    spe_event(recording).map(|attr| attr.sample_period)
}

pub(crate) fn latencies(recording: &Recording<'_>) -> Option<Note> {
    let note = || Note::new("this recording has no latencies").with(Remedy::RecordLatencies);
    (!is_spe(recording)).then(note)
}

pub(super) fn sources(recording: &Recording<'_>) -> Note {
    let mut events = recording.data().events().iter();
    if !is_spe(recording) && events.any(|it| it.attr.sample_type.contains(SampleType::DATA_SRC)) {
        Note::new("no sample among the rows tells where a load found its data")
    } else if !is_spe(recording) {
        Note::new("this recording has no data sources").with(Remedy::RecordAccesses)
    } else if leaves_out(recording, LOAD_FILTER) {
        Note::new("this recording has no loads: record with `load_filter=1`, or with no filter")
    } else if recording.buffers().iter().all(|buffer| buffer.midr().is_none()) {
        Note::new("data sources mean nothing without the kind of core, which this recording lacks")
    } else {
        Note::new("no load among the rows has a data source whose code is known for this core")
    }
}

pub(super) fn peers(recording: &Recording<'_>, has_sources: bool) -> Note {
    if has_sources {
        Note::new("no load among the rows was served by another core")
    } else {
        sources(recording)
    }
}

pub(super) fn stores(recording: &Recording<'_>) -> Option<Note> {
    let note =
        "this recording has no stores, which tell true sharing from false: add `store_filter=1`";
    leaves_out(recording, STORE_FILTER).then(|| Note::new(note))
}

pub(super) fn sampled_stores() -> Note {
    Note::new(
        "there are no stores, which tell true sharing from false: record as `perf c2c record` does",
    )
}

pub(super) fn branches(recording: &Recording<'_>) -> Note {
    if !is_spe(recording) {
        Note::new("this recording does not tell which branches were mispredicted")
            .with(Remedy::RecordBranches)
    } else if leaves_out(recording, BRANCH_FILTER) {
        Note::new(
            "this recording has no branches: record with `branch_filter=1`, or with no filter",
        )
    } else {
        Note::new("there is no branch among the rows")
    }
}

pub(super) fn mispredictions(recording: &Recording<'_>) -> Note {
    if leaves_out(recording, BRANCH_FILTER) {
        branches(recording)
    } else {
        Note::new("no branch among the rows was mispredicted")
    }
}

pub(super) fn lines() -> Note {
    Note::new("no row has a source line").with(Remedy::ProvideDebugInfo)
}

pub(super) fn cpus() -> Note {
    Note::new("no row tells its CPU: give `perf record` the option `--sample-cpu`")
}

pub(super) fn addresses(recording: &Recording<'_>) -> Note {
    if !is_spe(recording) {
        Note::new("no row has a data address").with(Remedy::RecordAccesses)
    } else if leaves_out(recording, LOAD_FILTER | STORE_FILTER) {
        Note::new(
            "this recording has no loads or stores: record with `load_filter=1`, or with no filter",
        )
    } else {
        Note::new("there is no load or store among the rows")
    }
}

/// Why there are accesses, but none has a node.
pub(super) fn nodes(recording: &Recording<'_>) -> Note {
    Note::new(if recording.data().metadata().memory_topology.is_none() {
        "this recording does not say which node has which memory, as the kernel listed no blocks of it"
    } else if is_spe(recording) {
        "no row has a physical address that lies in a node: record as root, with `pa_enable=1`"
    } else {
        "no row has a physical address that lies in a node: record as `perf mem record --phys-data` does"
    })
}
