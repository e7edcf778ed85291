//! One binary's profile, for the optimisers BOLT and AutoFDO.

mod counts;
mod flow;
mod transfer;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use hwtrace::symbols::{Binary, BuildId, LinkAddress};
use hwtrace::{MappedFile, Query};
use rustc_hash::FxHashMap;

use super::{Export, ExportError, Outcome, Sink};
use crate::Remarks;
use counts::{Count, Counts, Object, Record};

const NEEDS: &str =
    "record Arm SPE, Intel PT, CoreSight, or branch stacks as `perf record -b` does";

/// BOLT's pre-aggregated profile, in link addresses.
pub(super) fn write_bolt(export: &Export, query: &Query<'_>, out: Sink<'_>) -> Outcome {
    let Profile { name, records, mean_period, remarks, .. } = Profile::of(export, query)?;
    if records.keys().all(|record| matches!(record, Record::Sampled(_))) {
        return Err(unsuitable(format!("there are no branches in {name}: {NEEDS}")));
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
    let Profile { name, binary, records: all, mean_period, mut remarks } =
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
        return Err(unsuitable(format!("`autofdo` needs the ELF file of {name}")));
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
    name: &'r str,
    binary: &'r Binary,
    records: BTreeMap<Record, Count>,
    mean_period: f64,
    remarks: Remarks,
}

/// One build of one binary. A recording may list it more than once, as with and without a build id.
type Build<'r> = (&'r str, Result<BuildId, Option<&'r Path>>);

fn build<'r>(file: &'r MappedFile, binary: &'r Binary) -> Build<'r> {
    (file.name(), binary.build_id().ok_or(binary.path()))
}

impl<'r> Profile<'r> {
    fn of(export: &Export, query: &Query<'r>) -> Result<Self, ExportError> {
        let (recording, wanted) = (query.recording(), export.binary.as_deref());
        let is_wanted = |file: &&MappedFile| wanted.is_none_or(|name| file.is_named(name));
        if let Some(name) = wanted {
            let files = recording.timeline().files().iter().filter(is_wanted);
            let found = files.map(|file| recording.binary(file)).reduce(Result::or);
            let found = found
                .ok_or_else(|| unsuitable(format!("the recording has no binary named `{name}`")))?;
            found.map_err(|error| unsuitable(error.to_string()))?;
        }

        let counts = Counts::of(query);
        #[expect(clippy::mutable_key_type, reason = "a binary is compared by its address")]
        let mut by_object = FxHashMap::<_, u128>::default();
        counts.objects().for_each(|(it, times)| *by_object.entry(it).or_default() += times);
        let mut builds = BTreeMap::<Build<'_>, (u128, Vec<Object<'_>>)>::new();
        for (object, times) in by_object {
            let Some(file) = recording.timeline().file(object.file).filter(is_wanted) else {
                continue;
            };
            let (total, objects) = builds.entry(build(file, object.binary)).or_default();
            *total += times;
            objects.push(object);
        }
        let others = builds.len().saturating_sub(1);
        let busiest = builds.into_iter().min_by_key(|(_, (times, _))| Reverse(*times));
        let ((name, _), (_, mut objects)) = busiest.ok_or_else(|| {
            unsuitable(match wanted {
                Some(name) => format!("no row lies in `{name}`"),
                None => {
                    "no row lies in a binary that was found: name a copy of them with `--symfs`"
                        .to_owned()
                }
            })
        })?;

        objects.sort_unstable_by_key(|it| it.file);
        let (binary, mut records) = (objects[0].binary, BTreeMap::<_, Count>::new());
        counts
            .within(&objects, binary)
            .for_each(|(record, count)| *records.entry(record).or_default() += count);
        let (mean_period, mut remarks) = (counts.mean_period, counts.remarks);
        if others > 0 {
            let all = others + 1;
            remarks.notes.push(format!(
                "exported {name}, the busiest of {all} binaries; `--dso` chooses another"
            ));
        }
        Ok(Self { name, binary, records, mean_period, remarks })
    }
}
