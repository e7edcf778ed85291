//! The numbers of a graph's blocks and edges.
//!
//! Node `n` of a graph has two edges: `2n` takes no branch, and `2n + 1` takes one.

use core::fmt;

const USES_OUTCOME: u32 = 1;
const PUSHES_RETURN: u32 = 2;
const IS_INDIRECT: u32 = 4;
const FLAG_BITS: u32 = 3;

/// The number of an [`Edge`](crate::Edge) in a [`Graph`](crate::Graph).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EdgeId(pub(crate) u32);

impl EdgeId {
    pub(crate) fn new(node: u32, is_taken: bool) -> Self {
        Self(node << 1 | u32::from(is_taken))
    }

    /// A small number for indexing a table.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// Whether the edge has a [kind](crate::Edge::kind).
    #[inline]
    pub fn is_taken(self) -> bool {
        self.0 & 1 == 1
    }

    #[inline]
    pub(crate) fn node(self) -> usize {
        self.index() / 2
    }
}

/// The number of a [`Block`](crate::Block) in a [`Graph`](crate::Graph).
///
/// It also tells how the block ends, which spares a walk one load for each step.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct BlockId(pub(crate) u32);

impl BlockId {
    /// No block.
    pub const NONE: Self = Self(0);

    /// No block, and the next will be of the instruction set with this number.
    #[inline]
    pub fn outside(set: u8) -> Self {
        Self(u32::from(set) % (1 << FLAG_BITS))
    }

    pub(crate) fn new(edge: EdgeId, [uses_outcome, pushes, is_indirect]: [bool; 3]) -> Self {
        let flag = |is_set, bit| if is_set { bit } else { 0 };
        let flags = flag(uses_outcome, USES_OUTCOME)
            | flag(pushes, PUSHES_RETURN)
            | flag(is_indirect, IS_INDIRECT);
        Self(edge.0 << FLAG_BITS | flags)
    }

    /// Whether it is a block at all.
    #[inline]
    pub fn is_some(self) -> bool {
        self.0 >> FLAG_BITS != 0
    }

    /// The edge out of a block that is not indirect. Only one that uses an outcome heeds `is_taken`.
    #[inline]
    pub fn edge(self, is_taken: bool) -> EdgeId {
        EdgeId((self.0 >> FLAG_BITS) + (self.0 & USES_OUTCOME & u32::from(is_taken)))
    }

    /// Whether it ends in a conditional branch, a return, or any [traced](crate::Block::push_traced) instruction.
    #[inline]
    pub fn uses_outcome(self) -> bool {
        self.0 & USES_OUTCOME != 0
    }

    /// Whether it ends in a call that will be returned from.
    #[inline]
    pub fn pushes_return(self) -> bool {
        self.0 & PUSHES_RETURN != 0
    }

    /// Whether its code does not tell where it leads.
    #[inline]
    pub fn is_indirect(self) -> bool {
        self.0 & IS_INDIRECT != 0
    }

    #[inline]
    pub(crate) fn node(self) -> usize {
        self.edge(false).node()
    }

    /// A number that no block has, for a return that the return stack directs.
    #[inline]
    pub(crate) fn as_compressed(self) -> u32 {
        self.0 | PUSHES_RETURN
    }
}

impl fmt::Debug for BlockId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BlockId").field(&self.node()).finish()
    }
}
