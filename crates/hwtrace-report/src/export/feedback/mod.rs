//! One binary's profile, for the optimisers BOLT and AutoFDO.

mod counts;
mod flow;
mod transfer;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hwtrace::symbols::{Binary, BuildId, LinkAddress};
use hwtrace::{FileId, MappedFile, Query, Recording};

use super::{Export, ExportError, Outcome, Sink};
use crate::Remarks;
use counts::{Count, Counts, Record};

const NEEDS: &str =
    "record Arm SPE, Intel PT, CoreSight, or branch stacks as `perf record -b` does";

/// BOLT's pre-aggregated profile, in link addresses.
pub(super) fn write_bolt(export: &Export, query: &Query<'_>, out: Sink<'_>) -> Outcome {
    let Profile { file, records, mean_period, remarks, .. } = Profile::of(export, query)?;
    if records.keys().all(|record| matches!(record, Record::Sampled(_))) {
        return Err(unsuitable(format!("there are no branches in {}: {NEEDS}", file.name())));
    }
    let end = |address: Option<u64>| address.map_or("X:0".to_owned(), |it| format!("{it:x}"));
    for (record, Count { times, mispredicted }) in records {
        let [times, mispredicted] = [times, mispredicted].map(|it| in_samples(it, mean_period));
        match record {
            Record::Taken(from, to) => {
                writeln!(out, "B {} {} {times} {mispredicted}", end(from), end(to))?
            }
            Record::NotTaken(from, to) => {
                writeln!(out, "B {from:x} {to:x} {times} {mispredicted}")?
            }
            Record::Run(start, end) => writeln!(out, "F {start:x} {end:x} {times}")?,
            // Every version reads `f`, which says that the run began outside its function.
            Record::Returned(start, end) => writeln!(out, "f {start:x} {end:x} {times}")?,
            Record::Sampled(_) => {}
        }
    }
    Ok(remarks)
}

/// AutoFDO's text: runs, instructions and branches, each list after its length, in file offsets.
pub(super) fn write_autofdo(export: &Export, query: &Query<'_>, out: Sink<'_>) -> Outcome {
    let Profile { file, binary, records: all, mean_period, mut remarks } =
        Profile::of(export, query)?;
    let mut records = BTreeMap::<_, u128>::new();
    for (record, Count { times, .. }) in all {
        let record = if let Record::Returned(start, end) = record {
            Record::Run(start, end)
        } else {
            record
        };
        *records.entry(record).or_default() += times;
    }
    let offset = |address| Some(binary.file_offset(LinkAddress(address))?.0);
    let line = |(record, weight)| {
        let times = in_samples(weight, mean_period);
        Some(match record {
            Record::Run(start, end) => {
                (0, format!("{:x}-{:x}:{times}", offset(start)?, offset(end)?))
            }
            Record::Sampled(ip) => (1, format!("{:x}:{times}", offset(ip)?)),
            Record::Taken(from, to) => {
                (2, format!("{:x}->{:x}:{times}", offset(from?)?, offset(to?)?))
            }
            Record::NotTaken(..) | Record::Returned(..) => return None,
        })
    };
    let mut lists: [Vec<String>; 3] = Default::default();
    records.into_iter().filter_map(line).for_each(|(list, line)| lists[list].push(line));
    if lists.iter().all(Vec::is_empty) {
        return Err(unsuitable(format!("`autofdo` needs the ELF file of {}", file.name())));
    }
    if lists[0].is_empty() {
        remarks.notes.push(
            "there are no runs between branches, so give AutoFDO `--use_lbr=false`".to_owned(),
        );
    }
    for list in lists {
        writeln!(out, "{}", list.len())?;
        list.iter().try_for_each(|line| writeln!(out, "{line}"))?;
    }
    Ok(remarks)
}

/// What was seen at all counts at least 1, since an optimiser takes 0 for code that never ran.
fn in_samples(weight: u128, mean_period: f64) -> u64 {
    ((weight as f64 / mean_period).round() as u64).max((weight > 0).into())
}

fn unsuitable(reason: String) -> ExportError {
    ExportError::Unsuitable(reason)
}

struct Profile<'r> {
    file: &'r MappedFile,
    binary: &'r Binary,
    records: BTreeMap<Record, Count>,
    mean_period: f64,
    remarks: Remarks,
}

/// One build of one binary. A recording may list it more than once, as with and without a build id.
type Build<'r> = (&'r str, Option<BuildId>);

fn build<'r>(recording: &'r Recording<'_>, file: &'r MappedFile) -> Option<Build<'r>> {
    Some((file.name(), recording.binary(file).ok()?.build_id()))
}

impl<'r> Profile<'r> {
    fn of(export: &Export, query: &Query<'r>) -> Result<Self, ExportError> {
        let (recording, wanted) = (query.recording(), export.binary.as_deref());
        let is_wanted = |file: &&MappedFile| wanted.is_none_or(|name| file.is_named(name));
        let files = Vec::from_iter(recording.timeline().files().iter().filter(is_wanted));
        if let Some(name) = wanted {
            let found = files.iter().map(|file| recording.binary(file)).reduce(Result::or);
            let found = found
                .ok_or_else(|| unsuitable(format!("the recording has no binary named `{name}`")))?;
            found.map_err(|error| unsuitable(error.to_string()))?;
        }

        let counts = Counts::of(query);
        let mut by_id = BTreeMap::<FileId, u128>::new();
        counts.files().for_each(|(file, times)| *by_id.entry(file).or_default() += times);
        let mut builds = BTreeMap::<Build<'_>, (u128, Vec<&MappedFile>)>::new();
        for file in files {
            let Some(times) = by_id.get(&file.id()) else { continue };
            let Some(build) = build(recording, file) else { continue };
            let (total, files) = builds.entry(build).or_default();
            *total += times;
            files.push(file);
        }
        let others = builds.len().saturating_sub(1);
        let busiest = builds.into_values().min_by_key(|(times, _)| Reverse(*times));
        let (_, files) = busiest.ok_or_else(|| {
            unsuitable(match wanted {
                Some(name) => format!("no row lies in `{name}`"),
                None => {
                    "no row lies in a binary that was found: name a copy of them with `--symfs`"
                        .to_owned()
                }
            })
        })?;

        let (file, mut records) = (files[0], BTreeMap::<_, Count>::new());
        let ids = Vec::from_iter(files.iter().map(|file| file.id()));
        let binary = recording.binary(file).map_err(|error| unsuitable(error.to_string()))?;
        counts
            .within(&ids, binary)
            .for_each(|(record, count)| *records.entry(record).or_default() += count);
        let (mean_period, mut remarks) = (counts.mean_period, counts.remarks);
        if others > 0 {
            let (name, all) = (file.name(), others + 1);
            remarks.notes.push(format!(
                "exported {name}, the busiest of {all} binaries; `--dso` chooses another"
            ));
        }
        Ok(Self { file, binary, records, mean_period, remarks })
    }
}
