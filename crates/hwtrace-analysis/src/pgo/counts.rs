//! What one recording shows of the flow of control, in all its binaries.

use std::hash::{Hash, Hasher};
use std::ops::AddAssign;

use hwtrace::spe::{Events, OperationKind};
use hwtrace::symbols::Binary;
use hwtrace::{Address, FileId, Query, Recording, Row, SampleRow, SpeRow};
use rustc_hash::FxHashMap;

use super::flow::Flow;
use super::input::{Basis, Input};
use super::tasks::{PerTask, each_row};
use super::transfer::{Entry, Transfer};
use crate::count::{Counter, Tally, fold};
use crate::events::{Event, Weights};
use crate::places::Places;

/// A binary that was found, and the file that was mapped for it. An APK holds several.
#[derive(Clone, Copy, Debug)]
pub(super) struct Object<'r> {
    pub(super) file: FileId,
    pub(super) binary: &'r Binary,
}

impl PartialEq for Object<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.file == other.file && std::ptr::eq(self.binary, other.binary)
    }
}

impl Eq for Object<'_> {}

impl Hash for Object<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.file.hash(state);
    }
}

/// A link address in a binary.
pub(super) type Location<'r> = (Object<'r>, u64);

/// Summed periods.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Count {
    pub(super) times: u128,
    pub(super) mispredicted: u128,
}

impl Count {
    #[inline]
    fn of_one(weight: u64, mispredicted: bool) -> Self {
        Self { times: weight.into(), mispredicted: if mispredicted { weight.into() } else { 0 } }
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
pub(super) struct Counts<'r> {
    pub(super) transfers: Vec<(Transfer<Option<Location<'r>>>, Count)>,
    pub(super) input: Input<'r>,
}

impl<'r> Counts<'r> {
    pub(super) fn of(query: &Query<'r>) -> Self {
        if query.is_of_flow() { Self::traced(query) } else { Self::sampled(query) }
    }

    fn traced(query: &Query<'r>) -> Self {
        let recording = query.recording();
        let tally = Tally::new();
        let collect =
            |totals: &[(_, _)]| tally.add(totals, |transfer| located(recording, transfer));
        // A run lies between two rows, so these are taken in order.
        let (mut counter, mut flows) = (Counter::new(&collect), PerTask::<Flow>::new());
        let gaps = each_row(query, |row| match row {
            Row::Branch(branch) => {
                flows.of(row).follow(branch, |it| counter.add(it, Count::of_one(1, false)));
            }
            Row::Gap(gap) => _ = flows.broken_by(gap).map(std::mem::take),
            _ => {}
        });
        counter.finish();
        Self { transfers: tally.finish(), input: Input::new(recording, Basis::Flow, gaps) }
    }

    fn sampled(query: &Query<'r>) -> Self {
        let recording = query.recording();
        let tally = Tally::new();
        let collect = |totals: &[((Event, _), Count)]| {
            tally.add(totals, |(event, transfer)| (event, located(recording, transfer)));
        };
        let (periods, gaps) = fold(
            query,
            || (Counter::new(&collect), Places::new(recording), FxHashMap::default()),
            |(counter, places, periods), row| {
                let (event, weight) = (Event::of(row, recording), row.profile_weight());
                let add = |transfer: Transfer<Address>, missed| {
                    counter.add(
                        (event, transfer.map(|it| places.of(it))),
                        Count::of_one(weight, missed),
                    );
                };
                match row {
                    Row::Spe(op) => _ = operation(op, add),
                    Row::Sample(row) => {
                        sample(recording, row, add);
                        let (sum, samples) = periods.entry(event).or_insert((0u128, 0u64));
                        (*sum, *samples) = (*sum + u128::from(weight), *samples + 1);
                    }
                    _ => {}
                }
            },
            |(counter, _, periods)| {
                counter.finish();
                periods
            },
        );
        let all = tally.finish();
        let weights = |only_branches: bool| {
            let rows = all
                .iter()
                .filter(|((_, it), _)| !(only_branches && matches!(it, Transfer::Sampled(_))));
            Weights::new(recording, rows.map(|&((event, _), count)| (event, count.times)))
        };
        let (events, with_branches) = (weights(false), weights(true).main());
        let has_branches = !with_branches.is_empty();
        let main = if has_branches { with_branches } else { events.main() };
        let periods = periods.iter().flat_map(|it| main.iter().filter_map(|event| it.get(event)));
        let (period, samples) = periods.fold((0, 0), |all, it| (all.0 + it.0, all.1 + it.1));
        let basis = match samples {
            0 => Basis::Spe,
            _ if has_branches => Basis::BranchStacks,
            _ => Basis::Samples,
        };
        let transfers = all.into_iter().filter(|((event, _), _)| main.contains(event));
        let transfers = transfers.map(|((_, transfer), count)| (transfer, count)).collect();
        let other_events = events.all().into_iter().filter(|it| !main.contains(it)).collect();
        let input = Input::new(recording, basis, gaps);
        Self { transfers, input: Input { events: main, other_events, period, samples, ..input } }
    }
}

fn located<'r>(
    recording: &'r Recording<'_>,
    transfer: Transfer<Address>,
) -> Transfer<Option<Location<'r>>> {
    transfer.map(|address| {
        let location = recording.locate(address)?;
        let object = Object { file: location.file().id(), binary: location.binary()? };
        Some((object, location.link_address()?.0))
    })
}

fn operation(op: &SpeRow, mut add: impl FnMut(Transfer<Address>, bool)) -> Option<()> {
    // What ran down a wrong path is no part of the program's flow.
    let (ip, events) = (op.ip()?, op.events().unwrap_or(Events::RETIRED));
    events.contains(Events::RETIRED).then(|| add(Transfer::Sampled(ip), false))?;
    op.op().filter(|&kind| kind == OperationKind::Branch)?;
    let mispredicted = events.contains(Events::MISPREDICTED);
    match (events.contains(Events::NOT_TAKEN), op.record().previous_target()) {
        // The runs of other records pass over this branch, and would count it twice.
        (true, Some(_)) => {}
        (true, None) => add(Transfer::NotTaken(ip), mispredicted),
        (false, previous) => {
            add(Transfer::Taken(ip, op.target()?), mispredicted);
            let bytes = ip.value().checked_sub(previous?.address())?;
            add(Transfer::RunTo(ip, bytes.try_into().ok()?), false);
        }
    }
    Some(())
}

fn sample(
    recording: &Recording<'_>,
    row: &SampleRow,
    mut add: impl FnMut(Transfer<Address>, bool),
) {
    if let Some(ip) = row.ip() {
        add(Transfer::Sampled(ip), false);
    }
    for branch in recording.branches(row).into_iter().flatten().filter(|it| !it.is_frame()) {
        let (from, to) = (branch.ip(), branch.target());
        let mispredicted = branch.entry().mispredicted() == Some(true);
        add(to.map_or(Transfer::Left(from), |to| Transfer::Taken(from, to)), mispredicted);
        if let Some((start, end)) = to.zip(branch.run_end()) {
            add(Transfer::Run(start, end, Entry::From(from)), false);
        }
    }
}
