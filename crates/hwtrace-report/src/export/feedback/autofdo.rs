//! AutoFDO's text: runs, instructions and branches, each list after its length, in file offsets.

use std::collections::BTreeMap;

use hwtrace::Query;

use super::profile::profile;
use crate::Note;
use crate::export::error::ExportError;
use crate::export::job::{Outcome, Settings, Sink};

pub(in crate::export) fn write(
    settings: &Settings,
    queries: Vec<Query<'_>>,
    out: Sink<'_>,
) -> Outcome {
    let (profile, mut remarks) = profile(settings, queries)?;
    let offset = |address| Some(profile.binary().file_offset(address)?.0);

    // It makes no difference to AutoFDO what led to a run.
    let mut runs = BTreeMap::<_, u64>::new();
    for run in profile.runs() {
        let total = runs.entry((run.start, run.end)).or_default();
        *total = total.saturating_add(run.count);
    }
    let runs = runs.into_iter().filter_map(|((start, end), count)| {
        Some(format!("{:x}-{:x}:{count}", offset(start)?, offset(end)?))
    });
    let samples = profile.samples().iter();
    let samples = samples.filter_map(|it| Some(format!("{:x}:{}", offset(it.ip)?, it.count)));
    let branches = profile.branches().iter().filter(|it| it.is_taken).filter_map(|it| {
        Some(format!("{:x}->{:x}:{}", offset(it.ip?)?, offset(it.target?)?, it.count))
    });

    let lists: [Vec<String>; 3] = [runs.collect(), samples.collect(), branches.collect()];
    if lists.iter().all(Vec::is_empty) {
        let name = profile.name();
        return Err(ExportError::unsuitable(format!("`autofdo` needs the ELF file of {name}")));
    }
    if lists[0].is_empty() {
        let note = "there are no runs between branches, so give AutoFDO `--use_lbr=false`";
        remarks.notes.push(Note::new(note));
    }
    for list in lists {
        writeln!(out, "{}", list.len())?;
        list.iter().try_for_each(|line| writeln!(out, "{line}"))?;
    }
    Ok(remarks)
}
