//! What ran, in the terms that optimisers want: branches, straight runs and sampled instructions.

use std::convert::Infallible;
use std::ops::AddAssign;

use hwtrace::abi::CpuMode;
use hwtrace::spe::{Events, OperationKind};
use hwtrace::{Address, FileId, Query, Recording, Row, SampleRow, SpeRow};

use super::flow::Flow;
use crate::count::{Counter, Tally, visit};
use crate::export::lanes::{Lanes, each_row};
use crate::views::is_flow;
use crate::{GapTally, branches};

/// Code that seems to run straight for longer than this has lost a branch.
const LONGEST_RUN: u64 = 1 << 20;
const A64_INSTRUCTION_BYTES: u64 = 4;

/// Something that happened, at addresses of type `A`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Seen<A> {
    Taken(A, A),
    /// A branch to code that was not traced.
    Left(A),
    /// A conditional branch of A64, which is all that SPE samples.
    NotTaken(A),
    /// From a branch's target to the next branch.
    Run(A, A),
    /// From this many bytes before a branch, to that branch.
    RunTo(A, u32),
    Sampled(A),
}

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
    Sampled(u64),
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Count {
    pub(super) times: u64,
    pub(super) mispredicted: u64,
}

/// Counts one more, which was mispredicted or not.
impl AddAssign<bool> for Count {
    #[inline]
    fn add_assign(&mut self, mispredicted: bool) {
        *self += Self { times: 1, mispredicted: mispredicted.into() };
    }
}

impl AddAssign for Count {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.times += other.times;
        self.mispredicted += other.mispredicted;
    }
}

pub(super) struct Counts {
    seen: Vec<(Seen<Option<Spot>>, Count)>,
    pub(super) gaps: GapTally,
}

impl Counts {
    pub(super) fn of(query: &Query<'_>) -> Self {
        let recording = query.recording();
        let spot = |address: Address| {
            let location = recording.locate(address)?;
            Some(Spot { file: location.file().id(), address: location.link_address()?.0 })
        };
        let tally = Tally::new(query, |seen| match seen {
            Seen::Taken(from, to) => Seen::Taken(spot(from), spot(to)),
            Seen::Left(ip) => Seen::Left(spot(ip)),
            Seen::NotTaken(ip) => Seen::NotTaken(spot(ip)),
            Seen::Run(start, end) => Seen::Run(spot(start), spot(end)),
            Seen::RunTo(end, bytes) => Seen::RunTo(spot(end), bytes),
            Seen::Sampled(ip) => Seen::Sampled(spot(ip)),
        });
        let sampled = |counter: &mut Counter<'_, _, _, _>, row: &Row| match row {
            Row::Spe(op) => _ = operation(op, |seen, missed| counter.add(seen, missed)),
            Row::Sample(row) => sample(recording, row, |seen, missed| counter.add(seen, missed)),
            _ => {}
        };
        if !is_flow(recording) {
            let gaps = visit(query, || tally.counter(), sampled);
            return Self { seen: tally.finish(), gaps };
        }
        // A run lies between two rows, so these are taken in order.
        let (mut counter, mut flows) = (tally.counter(), Lanes::new());
        let Ok(gaps) = each_row(query, |row| {
            match row {
                Row::Branch(branch) => flows
                    .of(row, |_| Flow::default())
                    .follow(branch, |seen| counter.add(seen, false)),
                Row::Gap(gap) => _ = flows.broken_by(gap).map(std::mem::take),
                _ => sampled(&mut counter, row),
            }
            Ok::<(), Infallible>(())
        });
        drop(counter);
        Self { seen: tally.finish(), gaps }
    }

    /// The binary that each count began in.
    pub(super) fn files(&self) -> impl Iterator<Item = (FileId, u64)> {
        self.seen.iter().filter_map(|&(seen, count)| {
            let (Seen::Taken(spot, _)
            | Seen::Left(spot)
            | Seen::NotTaken(spot)
            | Seen::Run(spot, _)
            | Seen::RunTo(spot, _)
            | Seen::Sampled(spot)) = seen;
            Some((spot?.file, count.times))
        })
    }

    /// What happened in one binary, which may have been mapped under several ids.
    pub(super) fn within(&self, files: &[FileId]) -> impl Iterator<Item = (Fact, Count)> {
        let own =
            |spot: Option<Spot>| spot.filter(|it| files.contains(&it.file)).map(|it| it.address);
        let run = |start: u64, end: u64| {
            (end.checked_sub(start)? <= LONGEST_RUN).then_some(Fact::Run(start, end))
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
                Seen::Run(start, end) => run(own(start)?, own(end)?)?,
                Seen::RunTo(end, bytes) => run(own(end)?.checked_sub(bytes.into())?, own(end)?)?,
                Seen::Sampled(ip) => Fact::Sampled(own(ip)?),
            };
            Some((fact, count))
        })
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
    let (is_unbroken, mut next_branch) = (branches::is_unbroken(recording, row), None);
    for branch in branches::history(recording, row) {
        let [from, to] = [branch.ip(), branch.target()].map(|it| row.address(CpuMode::UNKNOWN, it));
        add(Seen::Taken(from, to), branch.mispredicted() == Some(true));
        if let Some(end) = next_branch.replace(from).filter(|_| is_unbroken) {
            add(Seen::Run(to, end), false);
        }
    }
}
