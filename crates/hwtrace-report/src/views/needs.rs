//! Why a view is empty, and how to record so that it is not.

use hwtrace::abi::{Attr, SampleType};
use hwtrace::data::AuxKind;
use hwtrace::{GapReason, Recording};
use hwtrace_analysis::GapTally;

/// The bits of an SPE event's config that keep only some kinds of operation.
const BRANCH_FILTER: u64 = 1 << 32;
const LOAD_FILTER: u64 = 1 << 33;
const STORE_FILTER: u64 = 1 << 34;
const KIND_FILTERS: u64 = BRANCH_FILTER | LOAD_FILTER | STORE_FILTER;

const RECORD_SPE: &str = "record Arm SPE, with `-e arm_spe//`";

pub(super) const SAMPLED_STORES: &str =
    "there are no stores, which tell true sharing from false: record as `perf c2c record` does";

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

/// What to say of a profile of the trace: that it is empty for a reason, and what else there is.
pub(crate) fn flow_notes(
    recording: &Recording<'_>,
    is_empty: bool,
    gaps: &GapTally,
) -> Vec<String> {
    let mut notes = Vec::new();
    if is_empty && gaps.iter().any(|(reason, _)| reason == GapReason::MissingCode) {
        let cure = "name a copy of its binaries with `--symfs`";
        notes.push(format!("the trace cannot be followed without the code that ran: {cure}"));
    }
    if let samples @ 1.. = recording.sample_counts().iter().sum::<u64>() {
        notes.push(format!("left out: {samples} ordinary samples, which `--event NAME` chooses"));
    }
    notes
}

pub(crate) fn latencies(recording: &Recording<'_>) -> Option<String> {
    let ways = format!("{RECORD_SPE}, or samples with weights, as `perf record -W` does");
    (!is_spe(recording)).then(|| format!("this recording has no latencies: {ways}"))
}

pub(super) fn sources(recording: &Recording<'_>) -> String {
    let mut events = recording.data().events().iter();
    if !is_spe(recording) && events.any(|it| it.attr.sample_type.contains(SampleType::DATA_SRC)) {
        "no sample among the rows tells where a load found its data".to_owned()
    } else if !is_spe(recording) {
        format!("this recording has no data sources: {RECORD_SPE}, or as `perf mem record` does")
    } else if leaves_out(recording, LOAD_FILTER) {
        "this recording has no loads: record with `load_filter=1`, or with no filter".to_owned()
    } else if recording.buffers().iter().all(|buffer| buffer.midr().is_none()) {
        "data sources mean nothing without the kind of core, which this recording lacks".to_owned()
    } else {
        "no load among the rows has a data source whose code is known for this core".to_owned()
    }
}

pub(super) fn peers(recording: &Recording<'_>, has_sources: bool) -> String {
    match has_sources {
        true => "no load among the rows was served by another core".to_owned(),
        false => sources(recording),
    }
}

pub(super) fn stores(recording: &Recording<'_>) -> Option<&'static str> {
    leaves_out(recording, STORE_FILTER).then_some(
        "this recording has no stores, which tell true sharing from false: add `store_filter=1`",
    )
}

pub(super) fn branches(recording: &Recording<'_>) -> String {
    if !is_spe(recording) {
        let ways = format!("{RECORD_SPE}, or branch stacks, as `perf record -b` does");
        format!("this recording does not tell which branches were mispredicted: {ways}")
    } else if leaves_out(recording, BRANCH_FILTER) {
        "this recording has no branches: record with `branch_filter=1`, or with no filter"
            .to_owned()
    } else {
        "there is no branch among the rows".to_owned()
    }
}

pub(super) fn mispredictions(recording: &Recording<'_>) -> String {
    match leaves_out(recording, BRANCH_FILTER) {
        true => branches(recording),
        false => "no branch among the rows was mispredicted".to_owned(),
    }
}

pub(super) const LINES: &str =
    "no row has a source line: build with `-g`, or name a copy of the debug files with `--symfs`";

pub(super) const CPUS: &str = "no row tells its CPU: give `perf record` the option `--sample-cpu`";

pub(super) fn addresses(recording: &Recording<'_>) -> String {
    if !is_spe(recording) {
        format!("no row has a data address: {RECORD_SPE}, or as `perf mem record` does")
    } else if leaves_out(recording, LOAD_FILTER | STORE_FILTER) {
        "this recording has no loads or stores: record with `load_filter=1`, or with no filter"
            .into()
    } else {
        "there is no load or store among the rows".to_owned()
    }
}

/// Why there are accesses, but none has a node.
pub(super) fn nodes(recording: &Recording<'_>) -> &'static str {
    if recording.data().metadata().memory_topology.is_none() {
        "this recording does not say which node has which memory, as the kernel listed no blocks of it"
    } else if is_spe(recording) {
        "no row has a physical address that lies in a node: record as root, with `pa_enable=1`"
    } else {
        "no row has a physical address that lies in a node: record as `perf mem record --phys-data` does"
    }
}
