//! Sorts the rows of PT or ETM, which come merged by time, back into each thread's flow of control.

use std::convert::Infallible;

use hwtrace::{Batch, Cpu, Gap, Query, Row, Thread};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::gaps::GapTally;
use crate::task::{self, TaskId};

const WINDOW_ROWS: usize = 8 << 10;

/// Passes every row in order, and gives the gaps among them. Other threads decode and merge meanwhile.
pub(super) fn each_row(query: &Query<'_>, mut step: impl FnMut(&Row) + Send) -> GapTally {
    let mut gaps = GapTally::default();
    let sink = |batch: &Batch<'_>, (): &mut ()| {
        batch.for_each(|row| {
            if let Some(gap) = row.as_gap() {
                gaps.add(gap);
            }
            step(row);
        });
        Ok::<(), Infallible>(())
    };
    let Ok(()) = query.map_ordered(WINDOW_ROWS, || (), |(), _, ()| {}, sink);
    gaps
}

type ThreadAndCpu = (Option<Thread>, Option<Cpu>);

/// A state for each task.
pub(super) struct PerTask<T> {
    all: IndexMap<TaskId, T, FxBuildHasher>,
    by_cpu: FxHashMap<Option<Cpu>, usize>,
    last: Option<(ThreadAndCpu, usize)>,
}

impl<T: Default> PerTask<T> {
    pub(super) fn new() -> Self {
        let (all, by_cpu, last) = Default::default();
        Self { all, by_cpu, last }
    }

    /// The state of a row's task.
    #[inline]
    pub(super) fn of(&mut self, row: &Row) -> &mut T {
        let key = (row.thread(), row.cpu());
        let index = match self.last {
            Some((last, index)) if last == key => index,
            _ => self.switch(key),
        };
        &mut self.all[index]
    }

    #[inline(never)]
    fn switch(&mut self, key: ThreadAndCpu) -> usize {
        let entry = self.all.entry(TaskId::new(key.0, key.1));
        let index = entry.index();
        entry.or_default();
        self.by_cpu.insert(key.1, index);
        self.last = Some((key, index));
        index
    }

    /// The state of the task whose flow a gap breaks, if any.
    pub(super) fn broken_by(&mut self, gap: &Gap) -> Option<&mut T> {
        if !task::breaks_flow(gap) {
            return None;
        }
        let index = match gap.thread() {
            None => self.by_cpu.get(&gap.cpu()).copied(),
            thread => self.all.get_index_of(&TaskId::new(thread, gap.cpu())),
        };
        Some(&mut self.all[index?])
    }
}
