//! The graph of the code that has run, which grows as it is walked.

use alloc::vec;
use alloc::vec::Vec;

use hashbrown::HashMap;
use rustc_hash::FxBuildHasher;

use super::block::{Block, End};
use super::indirect::Indirect;
use super::{Code, Edge, Step};
use crate::{ErrorKind, ExecMode};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct BlockId(u32);

impl BlockId {
    pub(super) const NONE: Self = Self(u32::MAX);
}

/// Decoded blocks and the edges between them, so that each is decoded once.
///
/// Decoders with the same [`Code`] may take turns with one cache. It grows with the code that ran,
/// by about 150 bytes for each edge, until it is [cleared](Self::clear).
#[derive(Clone, Debug)]
pub struct Cache {
    /// By the next outcome, the step after each one. Both are the same where none is used.
    ///
    /// Each step of a walk waits for the one before, so nothing else lies among these.
    pub(super) successors: [Vec<Step>; 2],
    pub(super) arrivals: Vec<Arrival>,
    edges: Vec<Edge>,
    blocks: Vec<Known>,
    block_ids: HashMap<(u64, u64, ExecMode), BlockId, FxBuildHasher>,
    pub(super) indirect: Indirect,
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
pub(super) struct Arrival {
    pub(super) return_address: u64,
    pub(super) block: BlockId,
    pub(super) instructions: u32,
}

impl Default for Cache {
    fn default() -> Self {
        Self::new()
    }
}

impl Cache {
    /// An empty cache.
    pub fn new() -> Self {
        let (blocks, block_ids, indirect) = Default::default();
        Self {
            successors: [vec![Step::NONE], vec![Step::NONE]],
            arrivals: vec![Arrival { return_address: 0, block: BlockId::NONE, instructions: 0 }],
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
        self.blocks[self.arrivals[step.index()].block.0 as usize].space
    }

    /// Every step that has been taken, in the order of their indices.
    pub fn steps(&self) -> impl ExactSizeIterator<Item = Step> {
        (1..self.edges.len()).map(|index| Step::new(index, self.block(self.arrivals[index].block)))
    }

    /// How many edges and blocks it holds.
    #[inline]
    pub fn size(&self) -> usize {
        self.edges.len() + self.blocks.len()
    }

    /// Forgets everything. A decoder can go on, but the steps that it gave mean nothing any more.
    pub fn clear(&mut self) {
        self.successors.iter_mut().for_each(|steps| steps.truncate(1));
        self.arrivals.truncate(1);
        self.edges.truncate(1);
        self.blocks.clear();
        self.block_ids.clear();
        self.indirect.clear();
    }

    pub(super) fn block(&self, id: BlockId) -> &Block {
        &self.blocks[id.0 as usize].block
    }

    /// Whether a step, which may be of any cache, leads in this one to the block at an address.
    pub(super) fn leads_to(
        &self,
        step: Step,
        code: &(impl Code + ?Sized),
        start: u64,
        mode: ExecMode,
    ) -> bool {
        let known =
            self.arrivals.get(step.index()).and_then(|it| self.blocks.get(it.block.0 as usize));
        known.is_some_and(|known| {
            (known.block.start, known.mode, known.space) == (start, mode, code.space(start))
                && Step::new(step.index(), &known.block) == step
        })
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
            return self.indirect.get(from, target).or_else(|| {
                let step = self.add(code, &known, edge)?;
                self.indirect.insert(from, target, step);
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
            let [not_taken, taken] = &mut self.successors;
            [not_taken[arrival.index()], taken[arrival.index()]] = *exits;
        }
        Some(step)
    }

    fn add(&mut self, code: &(impl Code + ?Sized), from: &Known, edge: Edge) -> Option<Step> {
        let target = edge.target?;
        let is_ordinary = !matches!(from.block.end, End::Far(_))
            && code.space(target) == from.space
            && !code.is_watched(target)
            && self.edges.len() < Step::LIMIT;
        let id = is_ordinary.then(|| self.find_block(code, target, from.mode))?.ok()?;
        let Known { block, exits, .. } = &self.blocks[id.0 as usize];
        let instructions = block.extent.instructions.into();
        self.successors.iter_mut().zip(*exits).for_each(|(steps, exit)| steps.push(exit));
        self.arrivals.push(Arrival { return_address: block.next(), block: id, instructions });
        self.edges.push(edge);
        Some(Step::new(self.edges.len() - 1, block))
    }
}
