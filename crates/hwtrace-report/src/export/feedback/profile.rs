//! Gets a profile, and words what went into it.

use hwtrace::{Query, Recording};
use hwtrace_analysis::pgo::{Basis, Error, Input, Profile};

use crate::export::error::ExportError;
use crate::export::job::Settings;
use crate::{Note, Remarks, Remedy, notes};

pub(super) fn profile<'r>(
    settings: &Settings,
    queries: Vec<Query<'r>>,
) -> Result<(Profile<'r>, Remarks), ExportError> {
    let recordings = Vec::from_iter(queries.iter().map(Query::recording));
    let title = |index: usize| title(recordings[index], index);
    let wanted = settings.binary.as_deref();
    let profile = Profile::of(queries, wanted).map_err(|error| {
        let note = match error {
            Error::NoBinary => Note::new(error).with(Remedy::ProvideBinaries),
            Error::DifferentUnits(one, other) => Note::new(format!(
                "{} and {} are of different events or kinds of data, and cannot be added up, \
                 so export them apart or by the same event",
                title(one),
                title(other)
            ))
            .with(Remedy::ChooseEvent),
            _ => Note::new(error),
        };
        ExportError::Unsuitable(vec![note])
    })?;

    let (name, mut remarks) = (profile.name(), Remarks::default());
    for (index, input) in profile.inputs().iter().enumerate() {
        if !input.is_counted() {
            let cause = format!("left out {}: no row lies in this build of {name}", title(index));
            remarks.notes.push(Note::new(cause));
            continue;
        }
        remarks.gaps.merge(input.gaps());
        for note in notes(input) {
            if !remarks.notes.contains(&note) {
                remarks.notes.push(note);
            }
        }
    }
    let all = 1 + profile.other_binaries();
    if all > 1 && wanted.is_some() {
        remarks.notes.push(Note::new(format!("exported the busiest of {all} builds of {name}")));
    } else if all > 1 {
        let cause = format!("exported {name}, the busiest of {all} binaries");
        remarks.notes.push(Note::new(cause).with(Remedy::ChooseBinary));
    }
    Ok((profile, remarks))
}

fn notes(input: &Input<'_>) -> Vec<Note> {
    if input.basis() == Basis::Flow {
        return notes::of_flow(input.recording(), false, input.gaps());
    }
    Vec::from_iter(notes::counted_only(input.recording(), input.events(), input.other_events()))
}

fn title(recording: &Recording<'_>, index: usize) -> String {
    match recording.data().path() {
        Some(path) => path.display().to_string(),
        None => format!("recording {}", index + 1),
    }
}
