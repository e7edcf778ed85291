//! Rows in bulk, in a form that is cheap to pass from one thread to another.

use std::iter::FusedIterator;
use std::slice;

use hwtrace_pt::BranchKind;
use hwtrace_time::Counter;

use crate::row::Context;
use crate::{Address, BranchRow, Row};

/// Some consecutive rows, from [`Rows::fill`](crate::Rows::fill).
///
/// Branches come by the hundred with one time and thread, and a batch holds those only once.
///
/// ```
/// use hwtrace::{Batch, Run};
/// # let on_disk = hwtrace_testkit::pt::demo().write();
/// # let finder = hwtrace::Finder::new().symfs(on_disk.symfs());
///
/// let recording = hwtrace::Recording::open(&on_disk)?.with_finder(finder);
/// let (mut rows, mut batch, mut count) = (recording.rows(), Batch::new(), 0);
/// while rows.fill(&mut batch, 4096) > 0 {
///     for run in batch.runs() {
///         count += match run {
///             Run::Rows(rows) => rows.len(),
///             Run::Branches(branches) => branches.len(),
///         };
///     }
/// }
/// assert_eq!(count, recording.rows().count());
/// # Ok::<(), hwtrace::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub(crate) rows: Vec<Row>,
    hops: Vec<Hop>,
    /// Each walk, with how many rows come before it and where its hops end.
    walks: Vec<(Walk, usize, usize)>,
}

/// A part of a [`Batch`].
#[derive(Clone, Debug)]
pub enum Run<'b> {
    /// Rows of any kind, branches included.
    Rows(&'b [Row]),
    /// Branches with one time, CPU and thread.
    Branches(Branches<'b>),
}

/// An iterator over the branches of a [`Run`].
#[derive(Clone, Debug)]
pub struct Branches<'b> {
    walk: Walk,
    hops: slice::Iter<'b, Hop>,
}

/// What some branches in a row have in common.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Walk {
    pub(crate) context: Context,
    pub(crate) counter: Option<Counter>,
    /// Any address in the space that they all lie in.
    pub(crate) space: Address,
}

/// The rest of one such branch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Hop {
    pub(crate) ip: u64,
    pub(crate) target: u64,
    pub(crate) instructions: u32,
    pub(crate) kind: BranchKind,
}

impl Walk {
    #[inline(always)]
    pub(crate) fn branch(&self, &Hop { ip, target, instructions, kind }: &Hop) -> BranchRow {
        let Self { context, counter, space } = *self;
        let (ip, target) = (Some(space.with_value(ip)), Some(space.with_value(target)));
        BranchRow { context, counter, ip, target, instructions, kind, stops: false }
    }
}

impl Batch {
    /// A batch with no rows.
    pub fn new() -> Self {
        Self::default()
    }

    /// Its rows, in order. No run is empty.
    pub fn runs(&self) -> impl Iterator<Item = Run<'_>> {
        let (mut row, mut hop) = (0, 0);
        let walks = self.walks.iter().flat_map(move |&(walk, row_end, hop_end)| {
            let (rows, hops) = (&self.rows[row..row_end], self.hops[hop..hop_end].iter());
            (row, hop) = (row_end, hop_end);
            [Run::Rows(rows), Run::Branches(Branches { walk, hops })]
        });
        let rest = &self.rows[self.walks.last().map_or(0, |&(_, row_end, _)| row_end)..];
        walks.chain([Run::Rows(rest)]).filter(|run| !matches!(run, Run::Rows([])))
    }

    pub(crate) fn clear(&mut self) {
        self.rows.clear();
        self.hops.clear();
        self.walks.clear();
    }

    pub(crate) fn push_walk(&mut self, walk: Walk, hops: &[Hop]) {
        self.hops.extend_from_slice(hops);
        self.walks.push((walk, self.rows.len(), self.hops.len()));
    }
}

impl Iterator for Branches<'_> {
    type Item = BranchRow;

    #[inline(always)]
    fn next(&mut self) -> Option<BranchRow> {
        self.hops.next().map(|hop| self.walk.branch(hop))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.hops.size_hint()
    }
}

impl ExactSizeIterator for Branches<'_> {}

impl FusedIterator for Branches<'_> {}
