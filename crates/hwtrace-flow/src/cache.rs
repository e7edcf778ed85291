//! One thread's way into a graph.
//!
//! Where an indirect branch leads, or any branch out of its region, depends on what the address
//! space has at the target. So those links are kept here, by space, and not in the graph.

use alloc::boxed::Box;
use alloc::vec;
use core::sync::atomic::Ordering::{Acquire, Relaxed};
use core::sync::atomic::{AtomicU8, AtomicU32};

use hashbrown::HashMap;
use rustc_hash::FxBuildHasher;

use crate::{BlockId, Code, Edge, EdgeId, End, Graph, InstructionSet};

/// At most so many have a place among the recent links.
const RECENT: usize = 1 << 14;
/// Beyond this many links they are forgotten, and learnt again from the graph.
const MAX_LINKS: usize = 7 << 13;

/// A [`Graph`], and what one thread has learnt of the address spaces that it was walked in.
///
/// Decoders with the same [`Code`] may take turns with one cache. Beside the graph, it takes at
/// most 2 MB.
#[derive(Clone, Debug, Default)]
pub struct Cache {
    graph: Graph,
    targets: Targets,
}

/// What directs a walk out of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// Its code, and for a conditional branch the trace's outcome.
    Direct,
    /// An address in the trace.
    Target(u64),
    /// The return stack, on top of which is the call that ends this block.
    Return(BlockId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Key {
    target: u64,
    from: u32,
    space: u32,
}

impl Key {
    #[inline]
    fn new(space: u32, from: BlockId, exit: Exit) -> Self {
        match exit {
            Exit::Direct => Self { target: 0, from: from.0, space },
            Exit::Target(target) => Self { target, from: from.0, space },
            Exit::Return(call) => Self { target: call.0.into(), from: from.as_compressed(), space },
        }
    }

    #[inline]
    fn place(self, places: usize) -> usize {
        let sum = (self.target as u32).wrapping_add(self.from << 3);
        (sum.wrapping_mul(0x9e37_79b9) >> (u32::BITS - RECENT.ilog2())) as usize
            & places.wrapping_sub(1)
    }
}

type Link = (EdgeId, BlockId);

const NO_LINK: Link = (EdgeId(0), BlockId::NONE);

#[derive(Clone, Debug, Default)]
struct Targets {
    all: HashMap<Key, Link, FxBuildHasher>,
    /// The latest link in each place. It grows with their number.
    recent: Box<[(Key, Link)]>,
}

impl Targets {
    fn get(&mut self, key: Key) -> Option<Link> {
        Some(self.get_or_none(key)).filter(|link| link.1.is_some())
    }

    #[inline]
    fn get_or_none(&mut self, key: Key) -> Link {
        match self.recent.get(key.place(self.recent.len())) {
            Some(&(known, link)) if known == key => link,
            _ => self.get_slow(key.target, key.from, key.space),
        }
    }

    /// The key comes in parts, so that it need not be in memory.
    #[cold]
    fn get_slow(&mut self, target: u64, from: u32, space: u32) -> Link {
        let key = Key { target, from, space };
        let Some(&link) = self.all.get(&key) else { return NO_LINK };
        let places = (2 * self.all.len()).next_power_of_two().min(RECENT);
        if self.recent.len() < places {
            self.recent = vec![(key, link); places].into();
        }
        self.recent[key.place(self.recent.len())] = (key, link);
        link
    }

    fn insert(&mut self, key: Key, link: Link) {
        if self.all.len() == MAX_LINKS {
            self.all.clear();
        }
        self.all.insert(key, link);
    }
}

impl From<Graph> for Cache {
    fn from(graph: Graph) -> Self {
        Self { graph, targets: Targets::default() }
    }
}

impl Cache {
    /// A cache with a graph of its own. To share one, make each thread's cache [from](From) it.
    pub fn new() -> Self {
        Self::default()
    }

    /// The graph.
    #[inline]
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// The graph, to add to.
    #[inline]
    pub fn graph_mut(&mut self) -> &mut Graph {
        &mut self.graph
    }

    /// The block at an address.
    pub fn block_at<S: InstructionSet>(
        &mut self,
        code: &(impl Code + ?Sized),
        start: u64,
        set: S,
    ) -> Result<BlockId, S::Error> {
        let key = Key::new(code.space(start), BlockId::outside(set.number()), Exit::Target(start));
        if let Some((_, block)) = self.targets.get(key) {
            return Ok(block);
        }
        let block = self.graph.find_block(code, start, set)?;
        self.targets.insert(key, (EdgeId::default(), block));
        Ok(block)
    }

    /// Numbers an edge out of a block, and finds the block that it leads to.
    ///
    /// It gives `None` if the code may be another after the edge: after a far branch, or one to
    /// another space, to missing code or to a watched address. [`Links`] knows all other edges.
    pub fn link(
        &mut self,
        code: &(impl Code + ?Sized),
        (from, exit): (BlockId, Exit),
        edge: Edge,
        set: impl InstructionSet,
    ) -> Option<Link> {
        let (target, own) = (edge.target()?, from.edge(edge.kind.is_some()));
        if exit == Exit::Direct && self.graph.successor(own).is_some() {
            return Some((own, self.graph.successor(own)));
        }
        let space = code.space(edge.start);
        let key = Key::new(space, from, exit);
        if let Some(link) = self.targets.get(key).filter(|_| edge.kind.is_some()) {
            return Some(link);
        }
        let is_far = matches!(self.graph.block(from).end, End::Far(_));
        if is_far || code.space(target) != space || code.is_watched(target) {
            return None;
        }
        let to = self.graph.find_block(code, target, set).ok()?;
        let regions = [from, to].map(|block| self.graph.regions(block.edge(false))[0]);
        if exit == Exit::Direct && regions[0] == regions[1] {
            self.graph.set_successor(own, to);
            return Some((own, to));
        }
        let link = (self.graph.add_edge(edge, regions), to);
        // Running on into another region is too rare to deserve a key.
        if edge.kind.is_some() {
            self.targets.insert(key, link);
        }
        Some(link)
    }

    /// Numbers any edge.
    pub fn add_edge(&mut self, code: &(impl Code + ?Sized), edge: Edge) -> EdgeId {
        let ends = [edge.ip(), edge.target()].map(|end| end.unwrap_or(edge.start));
        self.graph.add_edge(edge, ends.map(|end| code.region(end).id))
    }

    /// The links that are known in a space, for a fast walk.
    #[inline]
    pub fn links(&mut self, space: u32) -> Links<'_> {
        let tables = &*self.graph.tables;
        let (successors, instructions) = (&*tables.successors, &*tables.instructions);
        Links { successors, instructions, targets: &mut self.targets, space }
    }
}

/// The edges that [`Cache::link`] has made, as a fast walk needs them.
#[derive(Debug)]
pub struct Links<'c> {
    successors: &'c [AtomicU32],
    instructions: &'c [AtomicU8],
    targets: &'c mut Targets,
    space: u32,
}

impl Links<'_> {
    /// The block that a block's own [edge](BlockId::edge) leads to, or else [`BlockId::NONE`].
    #[inline]
    pub fn successor(&self, edge: EdgeId) -> BlockId {
        BlockId(self.successors[edge.index()].load(Acquire))
    }

    /// The edge and the next block, for a taken branch that is indirect or leaves its region.
    ///
    /// If it is not known, the block is [`BlockId::NONE`].
    #[inline]
    pub fn branch(&mut self, from: BlockId, exit: Exit) -> (EdgeId, BlockId) {
        self.targets.get_or_none(Key::new(self.space, from, exit))
    }

    /// How many instructions an edge has.
    #[inline]
    pub fn instructions(&self, edge: EdgeId) -> u64 {
        self.instructions[edge.node()].load(Relaxed).into()
    }
}
