//! A piece's edges as rows.

use std::hint::select_unpredictable;

use hwtrace_pt::BranchKind;
use hwtrace_pt::flow::Edge;

use super::{CodeCache, Follower, Item, Piece};
use crate::batch::{Hop, Walk};
use crate::{BranchRow, Recording, Row};

#[derive(Debug)]
pub(crate) struct PtRows<'r> {
    follower: Follower<'r>,
    /// The instructions since the last row.
    carried: u32,
    /// The hops of the last walk, and then room for more.
    room: Vec<Hop>,
    hop_count: usize,
}

/// The next rows.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Told {
    Row(Row),
    /// One for each of the [hops](PtRows::hops), of which there is at least one.
    Walk(Walk),
}

impl<'r> PtRows<'r> {
    pub(crate) fn new(recording: &'r Recording<'r>, piece: Piece<'r>) -> Self {
        let follower = Follower::new(recording, piece);
        Self { follower, carried: 0, room: Vec::new(), hop_count: 0 }
    }

    #[inline]
    pub(crate) fn hops(&self) -> &[Hop] {
        &self.room[..self.hop_count]
    }

    pub(crate) fn retain_hops(&mut self, keeps: impl FnMut(&Hop) -> bool) {
        self.room.truncate(self.hop_count);
        self.room.retain(keeps);
        self.hop_count = self.room.len();
    }

    pub(crate) fn next(&mut self, code: &mut CodeCache) -> Option<Told> {
        loop {
            if code.is_full() {
                code.cache.clear();
            }
            let (item, is_told) = self.follower.next(&mut code.cache)?;
            let (context, counter) = (self.follower.context, self.follower.counter());
            let told = match item {
                Item::Walk(space) => {
                    self.pick_hops(code);
                    (self.hop_count > 0).then_some(Told::Walk(Walk { context, counter, space }))
                }
                Item::Edge(edge, ip, target) => {
                    let (instructions, stops) = (pass(&mut self.carried, &edge), edge.stops());
                    let row = |kind| BranchRow {
                        context,
                        counter,
                        ip,
                        target,
                        instructions,
                        kind,
                        stops,
                    };
                    edge.kind().map(|kind| Told::Row(Row::Branch(row(kind))))
                }
                Item::PtWrite(row) => Some(Told::Row(Row::PtWrite(row))),
                Item::Gap(gap) => {
                    self.carried = 0;
                    Some(Told::Row(Row::Gap(gap)))
                }
            };
            if is_told && told.is_some() {
                return told;
            }
        }
    }

    /// Every step is written, and only a taken branch is kept. That leaves nothing to mispredict.
    fn pick_hops(&mut self, code: &CodeCache) {
        let (steps, mut carried, mut count) = (self.follower.steps(), self.carried, 0);
        let blank = Hop { ip: 0, target: 0, instructions: 0, kind: BranchKind::Jump };
        self.room.resize(self.room.len().max(steps.len()), blank);
        let room = &mut self.room[..];
        for edge in steps.iter().map(|&step| code.cache.edge(step)) {
            room[count] = Hop {
                ip: edge.ip().unwrap_or(blank.ip),
                target: edge.target().unwrap_or(blank.target),
                instructions: pass(&mut carried, edge),
                kind: edge.kind().unwrap_or(blank.kind),
            };
            count += usize::from(edge.kind().is_some());
        }
        (self.carried, self.hop_count) = (carried, count);
    }
}

/// The instructions since the last branch, up to the end of this edge.
#[inline(always)]
fn pass(carried: &mut u32, edge: &Edge) -> u32 {
    let instructions = carried.wrapping_add(edge.instructions());
    *carried = select_unpredictable(edge.kind().is_some(), 0, instructions);
    instructions
}
