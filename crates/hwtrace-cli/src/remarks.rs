//! What follows a result on standard error. The libraries give causes, and here they get our flags.

use std::collections::HashSet;
use std::process::ExitCode;

use hwtrace::{Recording, Timeless, Warning};
use hwtrace_report::{GapTally, Note, Remarks, Remedy};

use crate::message::say;
use crate::read_args::Shared;

const MAX_WARNINGS: usize = 20;
const RECORD_SPE: &str = "record Arm SPE, with `-e arm_spe//`";
const FLOW_EVENTS: &str = "`-e intel_pt//u` or `-e cs_etm//u`";

/// Says all that there is to say of a result, and gives the exit status.
pub(crate) fn conclude(remarks: &Remarks, warnings: &[Warning], shared: &Shared) -> ExitCode {
    for it in &remarks.notes {
        say(note(it, shared));
    }
    warn(warnings);
    conclude_gaps(&remarks.gaps, shared)
}

pub(crate) fn conclude_gaps(gaps: &GapTally, shared: &Shared) -> ExitCode {
    if gaps.is_empty() {
        return ExitCode::SUCCESS;
    }
    say(gaps);
    if shared.strict { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

pub(crate) fn warn(warnings: &[Warning]) {
    for it in warnings.iter().take(MAX_WARNINGS) {
        say(warning(it));
    }
    if warnings.len() > MAX_WARNINGS {
        let more = warnings.len() - MAX_WARNINGS;
        say(format_args!("{more} more warnings; `hwtrace info` lists all that is missing"));
    }
}

pub(crate) fn distinct_warnings(recordings: &[Recording<'_>]) -> Vec<Warning> {
    let mut seen = HashSet::new();
    let warnings = recordings.iter().flat_map(Recording::warnings);
    warnings.filter(|warning| seen.insert(warning.to_string())).collect()
}

pub(crate) fn warning(warning: &Warning) -> String {
    let remedy = match warning {
        Warning::Timeless(Timeless::UntimedSideBand) => "; record with -T",
        Warning::Timeless(Timeless::OtherClock) => "; record without -k",
        _ => "",
    };
    format!("warning: {warning}{remedy}")
}

pub(crate) fn note(note: &Note, shared: &Shared) -> String {
    let cause = note.cause();
    let Some(remedy) = note.remedy() else { return cause.to_owned() };
    match remedy {
        Remedy::RecordLatencies => {
            format!("{cause}: {RECORD_SPE}, or samples with weights, as `perf record -W` does")
        }
        Remedy::RecordAccesses => format!("{cause}: {RECORD_SPE}, or as `perf mem record` does"),
        Remedy::RecordBranches => {
            format!("{cause}: {RECORD_SPE}, or branch stacks, as `perf record -b` does")
        }
        Remedy::RecordStacks => {
            format!("{cause}: record it with `--call-graph fp` or `dwarf`, {FLOW_EVENTS}")
        }
        Remedy::RecordFlow => format!("{cause}: record it with {FLOW_EVENTS}"),
        Remedy::RecordTimedFlow => format!(
            "{cause}: record it with `-e intel_pt/cyc/u`, or `-e cs_etm/timestamp/u` where the \
             timestamps are the virtual counter's"
        ),
        Remedy::RecordCoreSight => format!("{cause}, as `record -e cs_etm//` makes"),
        Remedy::RecordTimes => format!(
            "{cause}: record samples with `-T`, or SPE with `ts_enable=1` and the default clock"
        ),
        Remedy::ProvideBinaries => format!("{cause}: name a copy of the binaries with `--symfs`"),
        Remedy::ProvideDebugInfo => format!(
            "{cause}: build with `-g`, or in Cargo `debug = true`; or install the debug files, or \
             name a copy of them with `--symfs`"
        ),
        Remedy::ChooseEvent => format!("{cause}; `--event NAME` chooses one"),
        Remedy::ChooseFunction => format!("{cause}: name it with `--symbol`"),
        Remedy::ChooseBinary => format!("{cause}; `--dso` chooses another"),
        Remedy::OmitWeight => format!("{cause}: leave out `--weight`"),
        Remedy::SeeFunctions => {
            format!("{cause}; `report --by function` lists those that have any")
        }
        Remedy::SeeBuffers => format!("{cause}; `hwtrace info` lists them"),
        Remedy::SeeReport => format!("{cause}; `hwtrace report` says why"),
        Remedy::SeeCalls { tid, times, .. } => {
            let mut words = vec!["hwtrace script --calls".to_owned(), shared.input_words()];
            words.retain(|word| !word.is_empty());
            words.extend(tid.map(|tid| format!("--tid {tid}")));
            format!("{cause}: {} --time {},{}", words.join(" "), times.start(), times.end())
        }
        _ => note.to_string(),
    }
}
