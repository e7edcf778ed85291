//! The graph of the code that has run, which grows as it is walked.

use alloc::vec;
use alloc::vec::Vec;

use hashbrown::HashMap;
use rustc_hash::FxBuildHasher;

use super::block::{Block, End};
use super::{Code, Edge};
use crate::{ErrorKind, ExecMode};

/// The number of an [`Edge`] in a [`Cache`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Step(u32);

impl Step {
    pub(super) const NONE: Self = Self(0);

    /// A small number for indexing a table, which is less than the cache's [`size`](Cache::size).
    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct BlockId(u32);

/// Decoded blocks and the edges between them, so that each is decoded once.
///
/// Decoders with the same [`Code`] may take turns with one cache. It grows with the code that ran,
/// by about 150 bytes for each edge, until it is [cleared](Self::clear).
#[derive(Clone, Debug)]
pub struct Cache {
    /// Both by step. The nodes are apart as they are all that a fast walk touches.
    pub(super) nodes: Vec<Node>,
    edges: Vec<Edge>,
    blocks: Vec<Known>,
    block_ids: HashMap<(u64, u64, ExecMode), BlockId, FxBuildHasher>,
    /// The edges out of blocks that end in an indirect branch, by target.
    indirect: HashMap<(BlockId, u64), Step, FxBuildHasher>,
}

#[derive(Clone, Copy, Debug)]
struct Known {
    block: Block,
    space: u64,
    mode: ExecMode,
    /// The edges for not taken and taken, where the code tells them.
    exits: [Step; 2],
}

/// What a walk needs to know of the block that a step leads to.
#[derive(Clone, Copy, Debug)]
pub(super) struct Node {
    /// The next step, by the next outcome. Both are the same where none is used.
    pub(super) next: [Step; 2],
    pub(super) return_address: u64,
    pub(super) block: BlockId,
    pub(super) instructions: u8,
    pub(super) is_conditional: bool,
    pub(super) pushes_return: bool,
    pub(super) exit: Exit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Exit {
    Direct,
    Indirect,
    Return,
}

impl Default for Cache {
    fn default() -> Self {
        Self::new()
    }
}

impl Cache {
    /// An empty cache.
    pub fn new() -> Self {
        let nowhere = Node {
            next: [Step::NONE; 2],
            return_address: 0,
            block: BlockId(0),
            instructions: 0,
            is_conditional: false,
            pushes_return: false,
            exit: Exit::Direct,
        };
        let (blocks, block_ids, indirect) = Default::default();
        Self {
            nodes: vec![nowhere],
            edges: vec![Edge::trace_start(0)],
            blocks,
            block_ids,
            indirect,
        }
    }

    /// The edge that a step took.
    ///
    /// # Panics
    ///
    /// It may, if the step came from another cache or from before this one was cleared.
    #[inline(always)]
    pub fn edge(&self, step: Step) -> &Edge {
        &self.edges[step.index()]
    }

    /// The [space](Code::space) that both ends of a step lie in. It panics as [`edge`](Self::edge) does.
    pub fn space(&self, step: Step) -> u64 {
        self.blocks[self.nodes[step.index()].block.0 as usize].space
    }

    /// Every step that has been taken, in the order of their indices.
    pub fn steps(&self) -> impl ExactSizeIterator<Item = Step> + use<> {
        (1..self.edges.len() as u32).map(Step)
    }

    /// How many edges and blocks it holds.
    #[inline]
    pub fn size(&self) -> usize {
        self.edges.len() + self.blocks.len()
    }

    /// Forgets everything. A decoder can go on, but the steps that it gave mean nothing any more.
    pub fn clear(&mut self) {
        self.nodes.truncate(1);
        self.edges.truncate(1);
        self.blocks.clear();
        self.block_ids.clear();
        self.indirect.clear();
    }

    pub(super) fn block(&self, id: BlockId) -> &Block {
        &self.blocks[id.0 as usize].block
    }

    pub(super) fn find_block(
        &mut self,
        code: &(impl Code + ?Sized),
        start: u64,
        mode: ExecMode,
    ) -> Result<BlockId, ErrorKind> {
        let space = code.space(start);
        if let Some(&id) = self.block_ids.get(&(space, start, mode)) {
            return Ok(id);
        }
        let (block, id) =
            (Block::decode(code, start, mode, None)?, BlockId(self.blocks.len() as u32));
        self.blocks.push(Known { block, space, mode, exits: [Step::NONE; 2] });
        self.block_ids.insert((space, start, mode), id);
        Ok(id)
    }

    #[inline(always)]
    pub(super) fn indirect_step(&self, from: BlockId, target: u64) -> Option<Step> {
        self.indirect.get(&(from, target)).copied()
    }

    /// The step for an edge out of a block, unless that edge must be an event of its own.
    ///
    /// `arrival` is the step that led to the block. A fast walk will get from one to the other.
    pub(super) fn link(
        &mut self,
        code: &(impl Code + ?Sized),
        (arrival, from): (Step, BlockId),
        edge: Edge,
    ) -> Option<Step> {
        let (known, target) = (self.blocks[from.0 as usize], edge.target?);
        if known.block.end.is_indirect() {
            return self.indirect_step(from, target).or_else(|| {
                let step = self.add(code, &known, edge)?;
                self.indirect.insert((from, target), step);
                Some(step)
            });
        }
        let taken = usize::from(edge.kind.is_some());
        let step = match known.exits[taken] {
            Step::NONE => self.add(code, &known, edge)?,
            step => step,
        };
        let exits = &mut self.blocks[from.0 as usize].exits;
        if edge.is_free {
            *exits = [step; 2];
        } else {
            exits[taken] = step;
        }
        if arrival != Step::NONE {
            self.nodes[arrival.index()].next = *exits;
        }
        Some(step)
    }

    fn add(&mut self, code: &(impl Code + ?Sized), from: &Known, edge: Edge) -> Option<Step> {
        let target = edge.target?;
        let is_ordinary = !matches!(from.block.end, End::Far(_))
            && code.space(target) == from.space
            && !code.is_watched(target);
        let id = is_ordinary.then(|| self.find_block(code, target, from.mode))?.ok()?;
        let Known { block, exits, .. } = &self.blocks[id.0 as usize];
        self.nodes.push(Node {
            next: *exits,
            return_address: block.next(),
            block: id,
            instructions: block.extent.instructions,
            is_conditional: matches!(block.end, End::Conditional(_)),
            pushes_return: block.pushes_return(),
            exit: match block.end {
                End::Return => Exit::Return,
                end if end.is_indirect() => Exit::Indirect,
                _ => Exit::Direct,
            },
        });
        self.edges.push(edge);
        Some(Step(self.edges.len() as u32 - 1))
    }
}
