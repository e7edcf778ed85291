//! What a source of rows does, and what it is lent to do it.

use std::ops::{Bound, RangeBounds};

use hwtrace_flow::{Cache, Counts, Graph};
use hwtrace_time::Time;

use crate::batch::Columns;
use crate::context::Context;
use crate::machine::{self, Machine};

/// One stream of data, whose rows keep their order.
///
/// Sizes are [costs](Columns::cost), as far as those can be guessed.
pub(crate) trait Source<'r>: Send {
    /// How much has yet to be cut.
    fn remaining(&self) -> usize;

    /// The next piece, of at least this size if there is that much. No cut changes any row.
    fn cut(&mut self, cost: usize) -> Option<Box<dyn Piece<'r> + 'r>>;
}

/// A part of a stream that decodes with no other, on any thread.
pub(crate) trait Piece<'r>: Send {
    /// A guess at its first row's [key](Columns::keys), which decides only when it is decoded.
    fn first_key(&self) -> u64;

    /// Decodes into empty columns until they cost about `limit`. Says whether it has more.
    fn decode(&mut self, out: &mut Columns<'r>, limit: usize, worker: &mut Worker<'_>) -> bool;
}

/// The times of the rows that are wanted. A source may leave out any others.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Times {
    pub(crate) start: Bound<Time>,
    pub(crate) end: Bound<Time>,
    /// How many bytes of trace lie between the places whose times are looked at.
    pub(crate) step: usize,
}

impl Times {
    pub(crate) fn is_all(self) -> bool {
        (self.start, self.end) == (Bound::Unbounded, Bound::Unbounded)
    }

    /// Whether any time from `first` to `last` is wanted. An unknown end may be any time.
    pub(crate) fn overlap(self, first: Option<Time>, last: Option<Time>) -> bool {
        last.is_none_or(|last| (self.start, Bound::Unbounded).contains(&last))
            && first.is_none_or(|first| (Bound::Unbounded, self.end).contains(&first))
    }
}

/// What one thread keeps from piece to piece.
#[derive(Default)]
pub(crate) struct Worker<'q> {
    /// Its way into the machine's graph, and that graph's generation.
    flow: Option<(Cache, u32)>,
    /// With this, control flow goes into no batch.
    pub(crate) counting: Option<Counting<'q>>,
}

pub(crate) struct Counting<'q> {
    pub(crate) counts: Counts,
    /// Whether to count the edges of a time, CPU and thread, if not all.
    pub(crate) keeps: Option<&'q (dyn Fn(Context) -> bool + Sync)>,
}

impl<'q> Worker<'q> {
    pub(crate) fn counting(keeps: Option<&'q (dyn Fn(Context) -> bool + Sync)>) -> Self {
        Self { flow: None, counting: Some(Counting { counts: Counts::new(), keeps }) }
    }

    /// Its cache, and the generation of that one's graph. Counts keep it from moving to a newer.
    pub(crate) fn flow(
        &mut self,
        machine: &Machine,
    ) -> (&mut Cache, u32, Option<&mut Counting<'q>>) {
        if self.counting.is_none() {
            self.flow.take_if(|(cache, _)| machine::is_full(cache.graph()));
        }
        let (cache, generation) = self.flow.get_or_insert_with(|| {
            let (graph, generation) = machine.graph();
            (graph.into(), generation)
        });
        (cache, *generation, self.counting.as_mut())
    }

    /// Its counts and their graph, which it then leaves, if that passes a test.
    pub(crate) fn take_counts_if(&mut self, test: fn(&Graph) -> bool) -> Option<(Graph, Counts)> {
        let (cache, _) = self.flow.take_if(|(cache, _)| test(cache.graph()))?;
        Some((cache.graph().clone(), std::mem::take(&mut self.counting.as_mut()?.counts)))
    }
}
