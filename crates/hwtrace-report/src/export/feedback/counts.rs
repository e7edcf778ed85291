//! What ran, in the terms that optimisers want: branches, straight runs and sampled instructions.

use std::convert::Infallible;
use std::ops::AddAssign;

use hwtrace::spe::{Events, OperationKind};
use hwtrace::symbols::Binary;
use hwtrace::{Address, FileId, Query, Recording, Row, SampleRow, SpeRow};
use rustc_hash::FxHashMap;

use super::flow::Flow;
use super::seen::{Entry, Seen};
use crate::Remarks;
use crate::count::{Tally, fold};
use crate::events::{Event, Weights};
use crate::export::lanes::{Lanes, each_row};
use crate::views::flow_notes;

/// Code that seems to run straight for longer than this has lost a branch.
const LONGEST_RUN: u64 = 1 << 20;
const A64_INSTRUCTION_BYTES: u64 = 4;

/// An address of a binary that was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Spot {
    pub(super) file: FileId,
    pub(super) address: u64,
}

/// As [`Seen`], within one binary. A branch may have one end outside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Fact {
    Taken(Option<u64>, Option<u64>),
    NotTaken(u64, u64),
    Run(u64, u64),
    /// A run that began with a return.
    Returned(u64, u64),
    Sampled(u64),
}

/// Summed periods.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Count {
    pub(super) times: u128,
    pub(super) mispredicted: u128,
}

/// Counts one more of this weight, which was mispredicted or not.
impl AddAssign<(u64, bool)> for Count {
    #[inline]
    fn add_assign(&mut self, (weight, mispredicted): (u64, bool)) {
        *self += Self {
            times: weight.into(),
            mispredicted: if mispredicted { weight.into() } else { 0 },
        };
    }
}

impl AddAssign for Count {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.times += other.times;
        self.mispredicted += other.mispredicted;
    }
}

/// What one event saw: the trace, or else the first with branches, or else the first.
pub(super) struct Counts {
    seen: Vec<(Seen<Option<Spot>>, Count)>,
    /// Optimisers' thresholds are in samples, so weights are written as multiples of this.
    pub(super) mean_period: f64,
    pub(super) remarks: Remarks,
}

impl Counts {
    pub(super) fn of(query: &Query<'_>) -> Self {
        if query.is_of_flow() { Self::traced(query) } else { Self::sampled(query) }
    }

    fn traced(query: &Query<'_>) -> Self {
        let recording = query.recording();
        let tally = Tally::new(query, |seen| located(recording, seen));
        // A run lies between two rows, so these are taken in order.
        let (mut counter, mut flows) = (tally.counter(), Lanes::new());
        let Ok(gaps) = each_row(query, |row| {
            match row {
                Row::Branch(branch) => flows
                    .of(row, |_| Flow::default())
                    .follow(branch, |seen| counter.add(seen, (1, false))),
                Row::Gap(gap) => _ = flows.broken_by(gap).map(std::mem::take),
                _ => {}
            }
            Ok::<(), Infallible>(())
        });
        drop(counter);
        let seen = tally.finish();
        let notes = flow_notes(recording, false, &gaps);
        Self { seen, mean_period: 1.0, remarks: Remarks { gaps, notes } }
    }

    fn sampled(query: &Query<'_>) -> Self {
        let recording = query.recording();
        let tally =
            Tally::<_, _, Count, _>::new(query, |(event, seen)| (event, located(recording, seen)));
        let ((counter, periods), gaps) = fold(
            query,
            || (tally.counter(), FxHashMap::<Event, (u128, u64)>::default()),
            |(counter, periods), row| {
                let (event, weight) = (Event::of(row, recording), row.profile_weight());
                let add = |seen, missed| counter.add((event, seen), (weight, missed));
                match row {
                    Row::Spe(op) => _ = operation(op, add),
                    Row::Sample(row) => {
                        sample(recording, row, add);
                        let (sum, samples) = periods.entry(event).or_default();
                        (*sum, *samples) = (*sum + u128::from(weight), *samples + 1);
                    }
                    _ => {}
                }
            },
            |(counter, mut periods), (_, more)| {
                for (event, (weight, count)) in more {
                    let (sum, samples) = periods.entry(event).or_default();
                    (*sum, *samples) = (*sum + weight, *samples + count);
                }
                (counter, periods)
            },
        );
        drop(counter);
        let all = tally.finish();
        let weights = |only_branches: bool| {
            let rows = all
                .iter()
                .filter(|((_, it), _)| !(only_branches && matches!(it, Seen::Sampled(_))));
            Weights::new(recording, rows.map(|&((event, _), count)| (event, count.times)))
        };
        let (events, with_branches) = (weights(false), weights(true).main());
        let main = if with_branches.is_empty() { events.main() } else { with_branches };
        let periods = main.iter().filter_map(|event| periods.get(event));
        let (sum, samples) = periods.fold((0, 0), |all, it| (all.0 + it.0, all.1 + it.1));
        let seen = all.into_iter().filter(|((event, _), _)| main.contains(event));
        Self {
            seen: seen.map(|((_, seen), count)| (seen, count)).collect(),
            mean_period: if samples == 0 { 1.0 } else { sum as f64 / samples as f64 },
            remarks: Remarks { gaps, notes: Vec::from_iter(events.note_only(&main)) },
        }
    }

    /// The binary that each count began in.
    pub(super) fn files(&self) -> impl Iterator<Item = (FileId, u128)> {
        self.seen.iter().filter_map(|&(seen, count)| {
            let (Seen::Taken(spot, _)
            | Seen::Left(spot)
            | Seen::NotTaken(spot)
            | Seen::Run(spot, ..)
            | Seen::RunTo(spot, _)
            | Seen::Sampled(spot)) = seen;
            Some((spot?.file, count.times))
        })
    }

    /// What happened in one binary, which may have been mapped under several ids.
    pub(super) fn within(
        &self,
        files: &[FileId],
        binary: &Binary,
    ) -> impl Iterator<Item = (Fact, Count)> {
        let own =
            |spot: Option<Spot>| spot.filter(|it| files.contains(&it.file)).map(|it| it.address);
        let run = move |start: u64, end: u64, entry: Entry<u64>| {
            end.checked_sub(start).filter(|&bytes| bytes <= LONGEST_RUN)?;
            let kind = if entry.is_return(start, binary) { Fact::Returned } else { Fact::Run };
            Some(kind(start, end))
        };
        self.seen.iter().filter_map(move |&(seen, count)| {
            let fact = match seen {
                Seen::Taken(from, to) => {
                    own(from).or(own(to)).map(|_| Fact::Taken(own(from), own(to)))?
                }
                Seen::Left(ip) => Fact::Taken(Some(own(ip)?), None),
                Seen::NotTaken(ip) => {
                    Fact::NotTaken(own(ip)?, own(ip)?.checked_add(A64_INSTRUCTION_BYTES)?)
                }
                Seen::Run(start, end, entry) => run(own(start)?, own(end)?, entry.map(own))?,
                Seen::RunTo(end, bytes) => {
                    run(own(end)?.checked_sub(bytes.into())?, own(end)?, Entry::Unknown)?
                }
                Seen::Sampled(ip) => Fact::Sampled(own(ip)?),
            };
            Some((fact, count))
        })
    }
}

fn located(recording: &Recording<'_>, seen: Seen<Address>) -> Seen<Option<Spot>> {
    let spot = |address: Address| {
        let location = recording.locate(address)?;
        Some(Spot { file: location.file().id(), address: location.link_address()?.0 })
    };
    match seen {
        Seen::Taken(from, to) => Seen::Taken(spot(from), spot(to)),
        Seen::Left(ip) => Seen::Left(spot(ip)),
        Seen::NotTaken(ip) => Seen::NotTaken(spot(ip)),
        Seen::Run(start, end, entry) => {
            Seen::Run(spot(start), spot(end), entry.map(|ip| spot(ip).map(Some)))
        }
        Seen::RunTo(end, bytes) => Seen::RunTo(spot(end), bytes),
        Seen::Sampled(ip) => Seen::Sampled(spot(ip)),
    }
}

fn operation(op: &SpeRow, mut add: impl FnMut(Seen<Address>, bool)) -> Option<()> {
    // What ran down a wrong path is no part of the program's flow.
    let (ip, events) = (op.ip()?, op.events().unwrap_or(Events::RETIRED));
    events.contains(Events::RETIRED).then(|| add(Seen::Sampled(ip), false))?;
    op.op().filter(|&kind| kind == OperationKind::Branch)?;
    let mispredicted = events.contains(Events::MISPREDICTED);
    match (events.contains(Events::NOT_TAKEN), op.record().previous_target()) {
        // The runs of other records pass over this branch, and would count it twice.
        (true, Some(_)) => {}
        (true, None) => add(Seen::NotTaken(ip), mispredicted),
        (false, previous) => {
            add(Seen::Taken(ip, op.target()?), mispredicted);
            let bytes = ip.value().checked_sub(previous?.address())?;
            add(Seen::RunTo(ip, bytes.try_into().ok()?), false);
        }
    }
    Some(())
}

fn sample(recording: &Recording<'_>, row: &SampleRow, mut add: impl FnMut(Seen<Address>, bool)) {
    row.ip().inspect(|&ip| add(Seen::Sampled(ip), false));
    for branch in recording.branches(row).into_iter().flatten().filter(|it| !it.is_frame()) {
        let (from, to) = (branch.ip(), branch.target());
        let mispredicted = branch.entry().mispredicted() == Some(true);
        add(to.map_or(Seen::Left(from), |to| Seen::Taken(from, to)), mispredicted);
        if let Some((start, end)) = to.zip(branch.run_end()) {
            add(Seen::Run(start, end, Entry::From(from)), false);
        }
    }
}
