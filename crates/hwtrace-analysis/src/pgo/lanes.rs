//! Sorts the rows of PT or ETM, which come merged by time, back into each thread's flow of control.

use std::convert::Infallible;

use hwtrace::{Batch, Cpu, Gap, GapReason, Pid, Query, Row, Thread, Tid};
use rustc_hash::FxHashMap;

use crate::gaps::GapTally;

const WINDOW_ROWS: usize = 8 << 10;

/// Passes every row in order, and gives the gaps among them. Other threads decode and merge meanwhile.
pub(super) fn each_row(query: &Query<'_>, mut step: impl FnMut(&Row) + Send) -> GapTally {
    let mut gaps = GapTally::default();
    let sink = |batch: &Batch<'_>, (): &mut ()| {
        batch.for_each(|row| {
            row.as_gap().inspect(|gap| gaps.add(gap));
            step(row);
        });
        Ok::<(), Infallible>(())
    };
    let Ok(()) = query.map_ordered(WINDOW_ROWS, || (), |(), _, ()| {}, sink);
    gaps
}

/// A thread under all its names. Each CPU has its own idle thread, and its own unknown one.
type Owner = (Option<Pid>, Option<Tid>, Option<Cpu>);

type Place = (Option<Thread>, Option<Cpu>);

fn owner(thread: Option<Thread>, cpu: Option<Cpu>) -> Owner {
    let tid = thread.map(Thread::tid);
    (thread.and_then(Thread::pid), tid, cpu.filter(|_| tid.is_none_or(|tid| tid == Tid(0))))
}

/// A state for each thread.
pub(super) struct Lanes<T> {
    all: Vec<T>,
    by_owner: FxHashMap<Owner, usize>,
    by_cpu: FxHashMap<Option<Cpu>, usize>,
    last: Option<(Place, usize)>,
}

impl<T: Default> Lanes<T> {
    pub(super) fn new() -> Self {
        let (all, by_owner, by_cpu, last) = Default::default();
        Self { all, by_owner, by_cpu, last }
    }

    /// A row's lane.
    #[inline(always)]
    pub(super) fn of(&mut self, row: &Row) -> &mut T {
        let place = (row.thread(), row.cpu());
        let index = match self.last {
            Some((last, index)) if last == place => index,
            _ => self.switch(place),
        };
        &mut self.all[index]
    }

    #[inline(never)]
    fn switch(&mut self, place: Place) -> usize {
        let index = *self.by_owner.entry(owner(place.0, place.1)).or_insert_with(|| {
            self.all.push(T::default());
            self.all.len() - 1
        });
        self.by_cpu.insert(place.1, index);
        self.last = Some((place, index));
        index
    }

    /// The lane whose flow a gap breaks, if any.
    pub(super) fn broken_by(&mut self, gap: &Gap) -> Option<&mut T> {
        use GapReason::{BadRecord, LostRecords, LostSamples};
        let index = match gap.thread() {
            _ if matches!(gap.reason(), BadRecord | LostRecords | LostSamples) => None,
            None => self.by_cpu.get(&gap.cpu()),
            thread => self.by_owner.get(&owner(thread, gap.cpu())),
        };
        Some(&mut self.all[*index?])
    }
}
