use core::fmt;

use super::block::{Block, End};

/// A step's low bits tell how the block that it leads to ends, which spares a walk one load.
const USES_OUTCOME: u32 = 1;
const PUSHES_RETURN: u32 = 2;
const IS_INDIRECT: u32 = 4;
const FLAG_BITS: u32 = 3;

/// The number of an [`Edge`](super::Edge) in a [`Cache`](super::Cache).
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Step(u32);

impl Step {
    pub(super) const NONE: Self = Self(0);
    pub(super) const LIMIT: usize = 1 << (u32::BITS - FLAG_BITS);

    pub(super) fn new(index: usize, target: &Block) -> Self {
        let flag = |is_set, bit| if is_set { bit } else { 0 };
        let flags = flag(matches!(target.end, End::Conditional(_) | End::Return), USES_OUTCOME)
            | flag(target.pushes_return(), PUSHES_RETURN)
            | flag(target.end.is_indirect(), IS_INDIRECT);
        Self((index as u32) << FLAG_BITS | flags)
    }

    /// A small number for indexing a table, from 1 to the count of the cache's steps.
    #[inline(always)]
    pub fn index(self) -> usize {
        (self.0 >> FLAG_BITS) as usize
    }

    /// With [`is_indirect`](Self::is_indirect), this marks a return.
    #[inline(always)]
    pub(super) fn uses_outcome(self) -> bool {
        self.0 & USES_OUTCOME != 0
    }

    #[inline(always)]
    pub(super) fn pushes_return(self) -> bool {
        self.0 & PUSHES_RETURN != 0
    }

    #[inline(always)]
    pub(super) fn is_indirect(self) -> bool {
        self.0 & IS_INDIRECT != 0
    }
}

impl fmt::Debug for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Step").field(&self.index()).finish()
    }
}
