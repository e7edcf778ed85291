//! Gets a profile, and words what went into it.

use hwtrace::{Query, Recording};
use hwtrace_analysis::pgo::{Basis, Error, Input, Profile};

use crate::Remarks;
use crate::export::{Export, ExportError};
use crate::notes::counted_only;
use crate::views::flow_notes;

pub(super) fn profile<'r>(
    export: &Export,
    queries: Vec<Query<'r>>,
) -> Result<(Profile<'r>, Remarks), ExportError> {
    let recordings = Vec::from_iter(queries.iter().map(Query::recording));
    let title = |index: usize| title(recordings[index], index);
    let wanted = export.binary.as_deref();
    let profile = Profile::of(queries, wanted).map_err(|error| {
        ExportError::Unsuitable(match error {
            Error::NoBinary => format!("{error}: name a copy of them with `--symfs`"),
            Error::DifferentUnits(one, other) => format!(
                "{} and {} are of different events or kinds of data, and cannot be added up: \
                 choose one event with `--event`, or export them apart",
                title(one),
                title(other)
            ),
            _ => error.to_string(),
        })
    })?;

    let (name, mut remarks) = (profile.name(), Remarks::default());
    for (index, input) in profile.inputs().iter().enumerate() {
        if !input.is_counted() {
            let title = title(index);
            remarks.notes.push(format!("left out {title}: no row lies in this build of {name}"));
            continue;
        }
        remarks.gaps.merge(input.gaps());
        for note in notes(input) {
            if !remarks.notes.contains(&note) {
                remarks.notes.push(note);
            }
        }
    }
    remarks.notes.extend(match (1 + profile.other_binaries(), wanted) {
        (1, _) => None,
        (all, Some(_)) => Some(format!("exported the busiest of {all} builds of {name}")),
        (all, None) => {
            Some(format!("exported {name}, the busiest of {all} binaries; `--dso` chooses another"))
        }
    });
    Ok((profile, remarks))
}

fn notes(input: &Input<'_>) -> Vec<String> {
    if input.basis() == Basis::Flow {
        return flow_notes(input.recording(), false, input.gaps());
    }
    Vec::from_iter(counted_only(input.recording(), input.events(), input.other_events()))
}

fn title(recording: &Recording<'_>, index: usize) -> String {
    match recording.data().path() {
        Some(path) => path.display().to_string(),
        None => format!("recording {}", index + 1),
    }
}
