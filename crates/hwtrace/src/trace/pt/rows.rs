//! A piece's edges as rows.

use std::hint::select_unpredictable;
use std::ops::ControlFlow;

use hwtrace_pt::flow::Edge;

use super::{CodeCache, Follower, Item, Piece};
use crate::{BranchRow, Recording, Row};

const GROUP: usize = 64;

#[derive(Debug)]
pub(crate) struct PtRows<'r> {
    follower: Follower<'r>,
    /// The instructions since the last row.
    carried: u32,
}

impl<'r> PtRows<'r> {
    pub(crate) fn new(recording: &'r Recording<'r>, piece: Piece<'r>) -> Self {
        Self { follower: Follower::new(recording, piece), carried: 0 }
    }

    /// Pushes the next few rows at a sink, and says whether there may be more.
    ///
    /// Once the sink breaks, the rest of those few are lost.
    #[inline(always)]
    pub(crate) fn advance<B>(
        &mut self,
        code: &mut CodeCache,
        mut sink: impl FnMut(&Row) -> ControlFlow<B>,
    ) -> ControlFlow<B, bool> {
        if code.is_full() {
            code.cache.clear();
        }
        let Some((item, is_told)) = self.follower.next(&mut code.cache) else {
            return ControlFlow::Continue(false);
        };
        let (context, counter) = (self.follower.context, self.follower.counter());
        let row = |edge: &Edge, instructions, ip, target| {
            let (kind, stops) = (edge.kind()?, edge.stops());
            Some(Row::Branch(BranchRow { context, counter, ip, target, instructions, kind, stops }))
        };
        let mut carried = self.carried;
        let mut pass = |edge: &Edge| {
            let instructions = carried.wrapping_add(edge.instructions());
            carried = select_unpredictable(edge.kind().is_some(), 0, instructions);
            instructions
        };
        match item {
            Item::Walk(any) => {
                for steps in self.follower.steps().chunks(GROUP) {
                    // Picking out the taken branches first lets the cache misses of all overlap.
                    let (mut taken, mut count) = ([(steps[0], 0); GROUP], 0);
                    for &step in steps {
                        let edge = code.cache.edge(step);
                        taken[count % GROUP] = (step, pass(edge));
                        count += usize::from(edge.kind().is_some() & is_told);
                    }
                    for &(step, instructions) in &taken[..count] {
                        let (edge, address) = (code.cache.edge(step), |it| any.with_value(it));
                        let (ip, target) = (edge.ip().map(address), edge.target().map(address));
                        if let Some(row) = row(edge, instructions, ip, target) {
                            sink(&row)?;
                        }
                    }
                }
            }
            Item::Edge(edge, ip, target) => {
                if let Some(row) = row(&edge, pass(&edge), ip, target).filter(|_| is_told) {
                    tell(row, &mut sink)?;
                }
            }
            Item::PtWrite(row) if is_told => tell(Row::PtWrite(row), &mut sink)?,
            Item::PtWrite(_) => {}
            Item::Gap(gap) => {
                carried = 0;
                if is_told {
                    tell(Row::Gap(gap), &mut sink)?;
                }
            }
        }
        self.carried = carried;
        ControlFlow::Continue(true)
    }
}

/// The rarer rows share one copy of the sink's code.
#[inline(never)]
fn tell<B>(row: Row, sink: &mut impl FnMut(&Row) -> ControlFlow<B>) -> ControlFlow<B> {
    sink(&row)
}
