//! Lets pieces that are cut at A-syncs decode apart, and give the very same rows.
//!
//! After an A-sync that settles the address, the context and the time, two things still depend on what
//! came before: whether tracing starts there, and how many instructions lead up to the next branch. So
//! a piece runs on to that branch, and the next piece keeps silent up to the same place.

use hwtrace_flow::EdgeId;

use crate::source::flow::Item;

/// Where one piece ends and the next begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Cut {
    /// The index of a capture's first stretch.
    pub(super) capture: usize,
    /// The offset in the stream of an A-sync in that capture, unless the cut is at its start.
    pub(super) sync: Option<u64>,
}

/// Which of the things that a piece's decoder finds are that piece's to emit.
#[derive(Debug)]
pub(super) struct Seams {
    stage: Stage,
    end: Cut,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    /// No A-sync has been settled yet, so the piece before has not begun to run on.
    Unsettled,
    /// It is running on.
    Silent,
    Own,
    /// Past the end, where the next piece is silent.
    Overrun,
    Done,
}

impl Seams {
    pub(super) fn new(starts_at_sync: bool, end: Cut) -> Self {
        Self { stage: if starts_at_sync { Stage::Unsettled } else { Stage::Own }, end }
    }

    pub(super) fn is_done(&self) -> bool {
        self.stage == Stage::Done
    }

    pub(super) fn stop(&mut self) {
        self.stage = Stage::Done;
    }

    pub(super) fn reach_sync(&mut self, offset: u64, is_settled: bool) {
        let is_past = self.end.sync.is_some_and(|end| offset >= end);
        self.stage = match self.stage {
            Stage::Unsettled | Stage::Silent
                if is_past && (is_settled || self.stage == Stage::Unsettled) =>
            {
                Stage::Done
            }
            Stage::Unsettled if is_settled => Stage::Silent,
            Stage::Own if is_settled && is_past => Stage::Overrun,
            stage => stage,
        };
    }

    /// Goes on from one capture to the next.
    pub(super) fn reach_capture(&mut self, capture: usize) {
        let is_own =
            capture < self.end.capture || capture == self.end.capture && self.end.sync.is_some();
        self.stage = if is_own { Stage::Own } else { Stage::Done };
    }

    /// If this piece is to emit an item, the part of the walk that is its own.
    pub(super) fn emits<'w>(&mut self, item: &Item, walk: &'w [EdgeId]) -> Option<&'w [EdgeId]> {
        let stage = self.stage;
        if matches!(stage, Stage::Silent | Stage::Overrun) && item.closes_seam(walk) {
            let length = walk.iter().position(|edge| edge.is_taken()).map_or(0, |first| first + 1);
            self.stage = if stage == Stage::Silent { Stage::Own } else { Stage::Done };
            let rest = matches!(item, Item::Walk).then(|| &walk[length..]);
            return if stage == Stage::Silent { rest } else { Some(&walk[..length]) };
        }
        matches!(stage, Stage::Own | Stage::Overrun).then_some(walk)
    }
}
