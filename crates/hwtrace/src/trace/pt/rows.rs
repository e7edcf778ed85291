//! A piece's edges as rows.

use std::ops::ControlFlow;

use hwtrace_pt::flow::Edge;

use super::{CodeCache, Follower, Item, Piece};
use crate::{BranchRow, Recording, Row};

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
        let mut carried = self.carried;
        let mut pass = |edge: &Edge| {
            let instructions = carried.wrapping_add(edge.instructions());
            carried = if edge.kind().is_some() { 0 } else { instructions };
            let (kind, stops) = (edge.kind().filter(|_| is_told)?, edge.stops());
            Some(BranchRow { context, counter, ip: None, target: None, instructions, kind, stops })
        };
        match item {
            Item::Walk(any) => {
                for &step in self.follower.steps() {
                    let edge = code.cache.edge(step);
                    if let Some(row) = pass(edge) {
                        let address = |value| any.with_value(value);
                        let (ip, target) = (edge.ip().map(address), edge.target().map(address));
                        sink(&Row::Branch(BranchRow { ip, target, ..row }))?;
                    }
                }
            }
            Item::Edge(edge, ip, target) => {
                if let Some(row) = pass(&edge) {
                    tell(Row::Branch(BranchRow { ip, target, ..row }), &mut sink)?;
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
