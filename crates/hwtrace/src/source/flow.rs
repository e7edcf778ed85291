//! What PT and ETM do alike with the flow that they decode: make rows of it, or count it.

use hwtrace_flow::{BranchKind, Cache, Edge, EdgeId};
use hwtrace_time::Counter;

use super::piece::Counting;
use crate::batch::{self, Columns};
use crate::branch::{BranchRow, LinearRun, PtWriteRow};
use crate::context::Context;
use crate::gap::Gap;
use crate::row::Row;
use crate::timeline::Address;

/// An event of a decoder's, in its place on the machine.
#[derive(Clone, Copy, Debug)]
pub(super) enum Item {
    /// The decoder's walk.
    Walk,
    /// An edge, with its address and its target.
    Edge(Edge, Option<Address>, Option<Address>),
    PtWrite(PtWriteRow),
    Gap(Gap),
}

impl Item {
    /// Whether it holds a branch or a gap, after which no instructions are carried into a row.
    pub(super) fn closes_seam(&self, walk: &[EdgeId]) -> bool {
        match self {
            Self::Walk => walk.iter().any(|edge| edge.is_taken()),
            Self::Edge(edge, ..) => edge.kind().is_some_and(|kind| kind != BranchKind::TraceStart),
            Self::PtWrite(_) => false,
            Self::Gap(_) => true,
        }
    }

    /// The key of its rows.
    pub(super) fn key(&self, (context, counter): (Context, Option<Counter>)) -> u64 {
        match self {
            Self::Gap(gap) => batch::key(gap.time, None),
            _ => batch::key(context.time(), counter),
        }
    }

    /// `carried` counts the instructions since the last row.
    #[inline]
    pub(super) fn push(
        self,
        (walk, cache): (&[EdgeId], &Cache),
        (context, counter): (Context, Option<Counter>),
        carried: &mut LinearRun,
        out: &mut Columns<'_>,
    ) {
        match self {
            Self::Walk => out.push_walk((context, counter), walk, cache.graph(), carried),
            Self::Edge(edge, ip, target) => {
                *carried = carried.plus(
                    edge.instructions(),
                    edge.block().end.wrapping_sub(edge.block().start) as u32,
                );
                if let Some(kind) = edge.kind() {
                    let (run, stops) = (std::mem::take(carried), edge.stops());
                    let (start, instructions) = (run.start(&edge), run.instructions());
                    let row = BranchRow {
                        context,
                        counter,
                        ip,
                        target,
                        start,
                        instructions,
                        kind,
                        stops,
                    };
                    out.push(Row::Branch(row));
                }
            }
            Self::PtWrite(row) => out.push(Row::PtWrite(row)),
            Self::Gap(gap) => {
                *carried = LinearRun::default();
                out.push(Row::Gap(gap));
            }
        }
    }

    /// Makes no row of it, though its instructions may be carried into the next.
    pub(super) fn skip(self, (walk, cache): (&[EdgeId], &Cache), carried: &mut LinearRun) {
        let graph = cache.graph();
        match self {
            Self::Walk => {
                let last = walk.iter().rposition(|edge| edge.is_taken());
                *carried = carried.kept_if(last.is_none());
                for &edge in &walk[last.map_or(0, |last| last + 1)..] {
                    *carried = carried.plus(graph.instructions(edge), graph.length(edge));
                }
            }
            Self::Edge(edge, ..) if edge.kind().is_none() => {
                let length = edge.block().end.wrapping_sub(edge.block().start) as u32;
                *carried = carried.plus(edge.instructions(), length);
            }
            Self::Edge(..) | Self::Gap(_) => *carried = LinearRun::default(),
            Self::PtWrite(_) => {}
        }
    }

    #[inline]
    pub(super) fn count(
        self,
        (walk, cache): (&[EdgeId], &mut Cache),
        context: Context,
        counting: &mut Counting<'_>,
        out: &mut Columns<'_>,
    ) {
        match self {
            Self::Gap(gap) => out.push(Row::Gap(gap)),
            _ if counting.keeps.is_some_and(|keeps| !keeps(context)) => {}
            Self::Walk => counting.counts.add(walk),
            Self::Edge(edge, ip, target) => {
                let regions = [ip, target].map(|end| end.map_or(0, Address::whole_region));
                counting.counts.add(&[cache.graph_mut().add_edge(edge, regions)]);
            }
            Self::PtWrite(_) => {}
        }
    }
}
