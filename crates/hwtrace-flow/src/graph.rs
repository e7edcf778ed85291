//! The blocks and edges that have run, shared by all threads.
//!
//! Reading takes no lock. Nodes are only ever added, and when the tables are full they are copied
//! into larger ones. A handle that still has the old tables misses the new nodes until it tries to
//! add one, which brings it up to date.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::fmt;
use core::hash::BuildHasher;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicI8, AtomicU8, AtomicU32, AtomicUsize};

use hashbrown::HashMap;
use rustc_hash::FxBuildHasher;
use spin::Once;

use crate::{Block, BlockId, Code, Edge, EdgeId, End, InstructionSet};

#[cfg(feature = "std")]
type Mutex<T> = spin::mutex::SpinMutex<T, spin::relax::Yield>;
#[cfg(not(feature = "std"))]
type Mutex<T> = spin::mutex::SpinMutex<T>;

const FIRST_NODES: usize = 256;

/// Decoded blocks and the edges between them. A clone is another handle on the same graph.
///
/// It grows with the code that ran, by about 100 bytes for each block and each indirect edge.
#[derive(Clone)]
pub struct Graph {
    shared: Arc<Shared>,
    pub(crate) tables: Arc<Tables>,
}

struct Shared {
    /// That of the newest tables.
    capacity: AtomicUsize,
    writer: Mutex<Writer>,
}

struct Writer {
    tables: Arc<Tables>,
    /// Node 0 is never used.
    length: u32,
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
    /// By edge: 1 for a call that will be returned from, and -1 for a return.
    nesting: Box<[AtomicI8]>,
    nodes: Box<[Once<Node>]>,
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
                FxBuildHasher.hash_one((edge.block().end, edge.target, regions)) as usize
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
        let writer = Writer { tables: tables.clone(), length: 1, originals: HashMap::default() };
        let shared = Shared { capacity: AtomicUsize::new(1), writer: Mutex::new(writer) };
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
        self.tables.nodes.len()
    }

    /// The edge that has a number.
    ///
    /// # Panics
    ///
    /// It may, unless the number came from this handle or from one that it was later cloned from.
    #[inline]
    pub fn edge(&self, id: EdgeId) -> Edge {
        match self.tables.node(id.node()) {
            Node::Block { block, .. } if id.is_taken() => block.taken(block.end.target()),
            Node::Block { block, .. } => block.fall_through(),
            Node::Edge(edge, _) => *edge,
        }
    }

    /// How many instructions an edge has. It panics as [`edge`](Self::edge) does.
    #[inline]
    pub fn instructions(&self, id: EdgeId) -> u32 {
        self.tables.instructions[id.node()].load(Relaxed).into()
    }

    #[inline]
    pub(crate) fn nesting(&self, id: EdgeId) -> i8 {
        self.tables.nesting[id.index()].load(Relaxed)
    }

    /// The [regions](Code::region) of an edge's two ends. It panics as [`edge`](Self::edge) does.
    pub fn regions(&self, id: EdgeId) -> [u32; 2] {
        match *self.tables.node(id.node()) {
            Node::Block { region, .. } => [region; 2],
            Node::Edge(_, regions) => regions,
        }
    }

    /// The block that has a number. It panics as [`edge`](Self::edge) does.
    #[inline]
    pub fn block(&self, id: BlockId) -> &Block {
        match self.tables.node(id.node()) {
            Node::Block { block, .. } => block,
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
        if let Ok(node) = self.tables.find(block_hash(place.id, start), is_it) {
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
        // The handle that the number came from may have had newer tables.
        let node = *other.shared.writer.lock().tables.node(id.node());
        let node = self.add(node, None);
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
        let Node::Block { block, .. } = self.tables.node(node as usize) else {
            return BlockId::NONE;
        };
        let uses_outcome = matches!(block.end, End::Conditional(_) | End::Return);
        let always_branches = matches!(block.end, End::Jump(_) | End::Call(_));
        let flags =
            [uses_outcome, block.taken(block.end.target()).nesting() > 0, block.end.is_indirect()];
        BlockId::new(EdgeId::new(node, always_branches), flags)
    }

    fn add(&mut self, node: Node, origin: Option<((u32, u64), u8)>) -> u32 {
        let hash = node.hash();
        if let Ok(number) = self.tables.find(hash, |known| *known == node) {
            return number;
        }
        let mut writer = self.shared.writer.lock();
        if writer.length as usize == writer.tables.nodes.len() {
            writer.tables = Arc::new(writer.tables.grown());
            self.shared.capacity.store(writer.tables.nodes.len(), Relaxed);
        }
        writer.share(&mut self.tables);
        self.tables.find(hash, |known| *known == node).unwrap_or_else(|vacancy| {
            let number = writer.length;
            writer.length += 1;
            writer.originals.extend(origin.map(|origin| (origin, number)));
            self.tables.insert(number, node, vacancy);
            number
        })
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
        fn defaults<T: Default>(length: usize) -> Box<[T]> {
            core::iter::repeat_with(T::default).take(length).collect()
        }
        Self {
            successors: defaults(2 * nodes),
            instructions: defaults(nodes),
            nesting: defaults(2 * nodes),
            nodes: defaults(nodes),
            index: defaults(2 * nodes),
        }
    }

    fn grown(&self) -> Self {
        let length = self.nodes.len();
        // While they are small, copying costs more than the room.
        let grown = Self::new(FIRST_NODES.max(length * if length < 1 << 14 { 4 } else { 2 }));
        for (number, node) in (0..).zip(&self.nodes) {
            if let Some(&node) = node.get()
                && let Err(vacancy) = grown.find(node.hash(), |_| false)
            {
                grown.insert(number, node, vacancy);
            }
        }
        for (new, old) in grown.successors.iter().zip(&self.successors) {
            new.store(old.load(Relaxed), Relaxed);
        }
        grown
    }

    #[inline]
    fn node(&self, number: usize) -> &Node {
        self.nodes[number].get().expect("the number is another graph's")
    }

    /// The number of the node that `is_it` picks, or else the place in the index for one.
    #[inline]
    fn find(&self, hash: usize, is_it: impl Fn(&Node) -> bool) -> Result<u32, usize> {
        let mut place = hash;
        loop {
            place &= self.index.len() - 1;
            match self.index[place].load(Acquire) {
                0 => return Err(place),
                number if is_it(self.node(number as usize)) => return Ok(number),
                _ => place += 1,
            }
        }
    }

    fn insert(&self, number: u32, node: Node, vacancy: usize) {
        let taken = match node {
            Node::Block { block, .. } => block.taken(block.end.target()),
            Node::Edge(edge, _) => edge,
        };
        self.instructions[number as usize].store(taken.extent.instructions, Relaxed);
        self.nesting[EdgeId::new(number, true).index()].store(taken.nesting(), Relaxed);
        self.nodes[number as usize].call_once(|| node);
        self.index[vacancy].store(number, Release);
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph").field("capacity", &self.capacity()).finish_non_exhaustive()
    }
}
