//! Why a view is empty, and how to record so that it is not.

use hwtrace::Recording;
use hwtrace::abi::SampleType;
use hwtrace::data::AuxKind;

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
    let data = recording.data();
    let mut events = data.events().iter().map(|event| &event.attr);
    let spe = events.find(|attr| data.spe_info().is_some_and(|info| info.pmu == attr.pmu));
    spe.is_some_and(|attr| attr.config & KIND_FILTERS != 0 && attr.config & kind == 0)
}

pub(super) fn latencies(recording: &Recording<'_>) -> Option<String> {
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
