//! The blocks and edges that have run, shared by all threads.
//!
//! Reading takes no lock. Nodes are only ever added, and never move. The flat tables that a walk
//! needs are copied into larger ones when they are full. A handle that still has the old tables
//! misses the new nodes until it tries to add one, which brings it up to date.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec;
use core::fmt;
use core::hash::BuildHasher;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicI8, AtomicU8, AtomicU32, AtomicUsize};

use hashbrown::HashMap;
use rustc_hash::FxBuildHasher;

use crate::{Block, BlockId, BranchKind, Code, Edge, EdgeId, End, InstructionSet};

#[cfg(feature = "std")]
type Mutex<T> = spin::mutex::SpinMutex<T, spin::relax::Yield>;
#[cfg(not(feature = "std"))]
type Mutex<T> = spin::mutex::SpinMutex<T>;

const FIRST_NODES: usize = 1024;

/// Decoded blocks and the edges between them. A clone is another handle on the same graph.
///
/// It grows with the code that ran, by about 80 bytes for each block and each indirect edge.
#[derive(Clone)]
pub struct Graph {
    shared: Arc<Shared>,
    pub(crate) tables: Arc<Tables>,
}

struct Shared {
    /// Node `n` is at `n - 1`, so that 0 can mean none.
    nodes: boxcar::Vec<Node>,
    /// That of the newest tables.
    capacity: AtomicUsize,
    writer: Mutex<Writer>,
}

struct Writer {
    tables: Arc<Tables>,
    /// The first block that was decoded from each file, offset and instruction set.
    originals: HashMap<((u32, u64), u8), u32, FxBuildHasher>,
}

pub(crate) struct Tables {
    /// The block that each edge leads to, if that is so in every address space.
    ///
    /// Each step of a walk waits for one of these, so nothing else lies among them.
    pub(crate) successors: Box<[AtomicU32]>,
    /// By node.
    pub(crate) instructions: Box<[AtomicU8]>,
    lengths: Box<[AtomicU8]>,
    /// By edge: 1 for a call that will be returned from, and -1 for a return.
    nesting: Box<[AtomicI8]>,
    /// The nodes' numbers, by open addressing.
    index: Box<[AtomicU32]>,
}

#[derive(Clone, Copy, PartialEq)]
enum Node {
    /// A block, with the edges that its code tells and that stay in its region.
    Block { block: Block, region: u32, set: u8 },
    /// Any other edge, and the regions of its two ends.
    Edge(Edge, [u32; 2]),
}

impl Node {
    fn hash(&self) -> usize {
        match self {
            Self::Block { block, region, .. } => block_hash(*region, block.start),
            Self::Edge(edge, regions) => {
                FxBuildHasher.hash_one((edge.block().end, edge.target, regions[0], regions[1]))
                    as usize
            }
        }
    }
}

fn block_hash(region: u32, start: u64) -> usize {
    FxBuildHasher.hash_one((region, start)) as usize
}

impl Default for Graph {
    fn default() -> Self {
        Self::new()
    }
}

impl Graph {
    /// An empty graph.
    pub fn new() -> Self {
        let tables = Arc::new(Tables::new(1));
        let writer = Writer { tables: tables.clone(), originals: HashMap::default() };
        let shared = Shared {
            nodes: boxcar::Vec::new(),
            capacity: AtomicUsize::new(1),
            writer: Mutex::new(writer),
        };
        Self { shared: Arc::new(shared), tables }
    }

    /// Whether two handles are on one graph, so that their numbers mean the same.
    #[inline]
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shared, &other.shared)
    }

    /// How many blocks and edges it has room for, which is at most four times what it holds.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.tables.instructions.len()
    }

    /// The edge that has a number.
    ///
    /// # Panics
    ///
    /// It may, if the number is another graph's.
    #[inline]
    pub fn edge(&self, id: EdgeId) -> Edge {
        match self.node(id.node()) {
            Node::Block { block, .. } if id.is_taken() => block.taken(block.end.target()),
            Node::Block { block, .. } => block.fall_through(),
            Node::Edge(edge, _) => *edge,
        }
    }

    /// How many instructions an edge has. It may panic if another handle gave the number, and this
    /// one has not been [refreshed](Self::refresh) since.
    #[inline]
    pub fn instructions(&self, id: EdgeId) -> u32 {
        self.tables.instructions[id.node()].load(Relaxed).into()
    }

    /// How many bytes they span. It may panic as [`instructions`](Self::instructions) does.
    #[inline]
    pub fn length(&self, id: EdgeId) -> u32 {
        self.tables.lengths[id.node()].load(Relaxed).into()
    }

    #[inline]
    pub(crate) fn nesting(&self, id: EdgeId) -> i8 {
        self.tables.nesting[id.index()].load(Relaxed)
    }

    /// The [regions](Code::region) of an edge's two ends. It panics as [`edge`](Self::edge) does.
    pub fn regions(&self, id: EdgeId) -> [u32; 2] {
        match *self.node(id.node()) {
            Node::Block { region, .. } => [region; 2],
            Node::Edge(_, regions) => regions,
        }
    }

    /// The block that has a number. It panics as [`edge`](Self::edge) does.
    #[inline]
    pub fn block(&self, id: BlockId) -> &Block {
        match self.node(id.node()) {
            Node::Block { block, .. } => block,
            Node::Edge(..) => panic!("{id:?} is another graph's"),
        }
    }

    /// The [number](InstructionSet::number) of a block's instruction set. It panics likewise.
    #[inline]
    pub fn instruction_set(&self, id: BlockId) -> u8 {
        match self.node(id.node()) {
            Node::Block { set, .. } => *set,
            Node::Edge(..) => panic!("{id:?} is another graph's"),
        }
    }

    /// Numbers an edge whose ends lie in these regions.
    pub fn add_edge(&mut self, edge: Edge, regions: [u32; 2]) -> EdgeId {
        EdgeId::new(self.add(Node::Edge(edge, regions), None), edge.kind.is_some())
    }

    /// The block at an address, which is decoded if no thread has met it.
    pub(crate) fn find_block<S: InstructionSet>(
        &mut self,
        code: &(impl Code + ?Sized),
        start: u64,
        set: S,
    ) -> Result<BlockId, S::Error> {
        let (place, number) = (code.region(start), set.number());
        let is_it = |node: &Node| {
            matches!(node, Node::Block { block, region, set }
                if (block.start, *region, *set) == (start, place.id, number))
        };
        if let Some(node) = self.find(block_hash(place.id, start), is_it) {
            return Ok(self.block_id(node));
        }
        let origin = place.origin.filter(|_| set.is_relocatable()).map(|it| (it, number));
        let (block, origin) = match origin.and_then(|origin| self.original(origin)) {
            Some(original) => (original.moved_to(start), None),
            None => (set.decode(code, start)?, origin),
        };
        let node = self.add(Node::Block { block, region: place.id, set: number }, origin);
        Ok(self.block_id(node))
    }

    /// This graph's number for a block of another.
    pub(crate) fn copy_block(&mut self, other: &Self, id: BlockId) -> BlockId {
        let node = self.add(*other.node(id.node()), None);
        self.block_id(node)
    }

    /// The block that an edge leads to, if that is so in every address space and is known.
    #[inline]
    pub(crate) fn successor(&self, edge: EdgeId) -> BlockId {
        BlockId(self.tables.successors[edge.index()].load(Acquire))
    }

    /// If the tables have just been copied this is lost to other threads, which will learn it anew.
    pub(crate) fn set_successor(&self, edge: EdgeId, block: BlockId) {
        self.tables.successors[edge.index()].store(block.0, Release);
    }

    /// Brings this handle up to date, so that it knows every number that any handle has given.
    #[inline]
    pub fn refresh(&mut self) {
        if self.shared.capacity.load(Relaxed) != self.capacity() {
            self.shared.writer.lock().share(&mut self.tables);
        }
    }

    fn original(&mut self, origin: ((u32, u64), u8)) -> Option<Block> {
        let writer = self.shared.writer.lock();
        writer.share(&mut self.tables);
        let node = *writer.originals.get(&origin)?;
        drop(writer);
        Some(*self.block(self.block_id(node)))
    }

    fn block_id(&self, node: u32) -> BlockId {
        let Node::Block { block, .. } = self.node(node as usize) else {
            return BlockId::NONE;
        };
        let taken = block.taken(block.end.target());
        if block.is_traced {
            let pushes = taken.kind.is_some_and(BranchKind::is_call);
            return BlockId::new(EdgeId::new(node, false), [true, pushes, block.end.is_indirect()]);
        }
        let uses_outcome = matches!(block.end, End::Conditional(_) | End::Return);
        let always_branches = matches!(block.end, End::Jump(_) | End::Call(_));
        let flags = [uses_outcome, taken.nesting() > 0, block.end.is_indirect()];
        BlockId::new(EdgeId::new(node, always_branches), flags)
    }

    fn add(&mut self, node: Node, origin: Option<((u32, u64), u8)>) -> u32 {
        let hash = node.hash();
        if let Some(number) = self.find(hash, |known| *known == node) {
            return number;
        }
        let mut writer = self.shared.writer.lock();
        let number = self.shared.nodes.count() + 1;
        if number == writer.tables.instructions.len() {
            writer.tables = Arc::new(writer.tables.grown(&self.shared.nodes));
            self.shared.capacity.store(writer.tables.instructions.len(), Relaxed);
        }
        writer.share(&mut self.tables);
        self.find(hash, |known| *known == node).unwrap_or_else(|| {
            self.shared.nodes.push(node);
            self.tables.list(number as u32, &node, hash);
            writer.originals.extend(origin.map(|origin| (origin, number as u32)));
            number as u32
        })
    }

    #[inline]
    fn node(&self, number: usize) -> &Node {
        &self.shared.nodes[number.wrapping_sub(1)]
    }

    /// The number of the node that `is_it` picks.
    #[inline]
    fn find(&self, hash: usize, is_it: impl Fn(&Node) -> bool) -> Option<u32> {
        let mut numbers = self.tables.probe(hash).map(|place| place.load(Acquire));
        numbers
            .find(|&number| number == 0 || is_it(self.node(number as usize)))
            .filter(|&it| it != 0)
    }
}

impl Writer {
    fn share(&self, tables: &mut Arc<Tables>) {
        if !Arc::ptr_eq(tables, &self.tables) {
            *tables = self.tables.clone();
        }
    }
}

impl Tables {
    fn new(nodes: usize) -> Self {
        // Made so, the zeros are the system's, and cost nothing until they are used.
        Self {
            successors: vec![0; 2 * nodes].into_iter().map(AtomicU32::new).collect(),
            instructions: vec![0; nodes].into_iter().map(AtomicU8::new).collect(),
            lengths: vec![0; nodes].into_iter().map(AtomicU8::new).collect(),
            nesting: vec![0; 2 * nodes].into_iter().map(AtomicI8::new).collect(),
            index: vec![0; 2 * nodes].into_iter().map(AtomicU32::new).collect(),
        }
    }

    fn grown(&self, nodes: &boxcar::Vec<Node>) -> Self {
        let length = self.instructions.len();
        // While they are small, copying costs more than the room.
        let grown = Self::new(FIRST_NODES.max(length * if length < 1 << 14 { 4 } else { 2 }));
        for (index, node) in nodes {
            grown.list(index as u32 + 1, node, node.hash());
        }
        for (new, old) in grown.successors.iter().zip(&self.successors) {
            new.store(old.load(Relaxed), Relaxed);
        }
        grown
    }

    /// The places in the index to try for a hash, without end. Half of them are vacant.
    #[inline]
    fn probe(&self, hash: usize) -> impl Iterator<Item = &AtomicU32> {
        (0..).map(move |step| &self.index[hash.wrapping_add(step) & (self.index.len() - 1)])
    }

    fn list(&self, number: u32, node: &Node, hash: usize) {
        let taken = match node {
            Node::Block { block, .. } => block.taken(block.end.target()),
            Node::Edge(edge, _) => *edge,
        };
        self.instructions[number as usize].store(taken.extent.instructions, Relaxed);
        self.lengths[number as usize].store(taken.extent.length, Relaxed);
        self.nesting[EdgeId::new(number, true).index()].store(taken.nesting(), Relaxed);
        if let Some(vacancy) = self.probe(hash).find(|place| place.load(Relaxed) == 0) {
            vacancy.store(number, Release);
        }
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph").field("capacity", &self.capacity()).finish_non_exhaustive()
    }
}
