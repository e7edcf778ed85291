//! The edges out of blocks that end in an indirect branch or a return.

use alloc::boxed::Box;
use alloc::vec;

use hashbrown::HashMap;
use rustc_hash::FxBuildHasher;

use super::Step;
use super::cache::BlockId;

/// How many targets have a place among the recent steps.
const RECENT: usize = 1 << 14;
const VACANT: (BlockId, u64, Step) = (BlockId::NONE, 0, Step::NONE);

#[derive(Clone, Debug, Default)]
pub(super) struct Indirect {
    all: HashMap<(BlockId, u64), Step, FxBuildHasher>,
    /// The latest step to each target. A walk knows the target long before it knows the block, so
    /// this load need not wait for the walk. It is empty until there are any.
    recent: Box<[(BlockId, u64, Step)]>,
}

impl Indirect {
    #[inline(always)]
    pub(super) fn get(&mut self, from: BlockId, target: u64) -> Option<Step> {
        match self.recent.get(place(target)) {
            Some(&(block, address, step)) if block == from && address == target => Some(step),
            _ => self.recall(from, target),
        }
    }

    #[cold]
    #[inline(never)]
    fn recall(&mut self, from: BlockId, target: u64) -> Option<Step> {
        let step = *self.all.get(&(from, target))?;
        if self.recent.is_empty() {
            self.recent = vec![VACANT; RECENT].into();
        }
        self.recent[place(target)] = (from, target, step);
        Some(step)
    }

    pub(super) fn insert(&mut self, from: BlockId, target: u64, step: Step) {
        self.all.insert((from, target), step);
    }

    pub(super) fn clear(&mut self) {
        self.all.clear();
        self.recent.fill(VACANT);
    }
}

/// Targets that lie close together, and so are likely to come together, share cache lines.
#[inline(always)]
fn place(target: u64) -> usize {
    (target >> 2 ^ target >> 16) as usize % RECENT
}
