//! The distinct call stacks of samples and SPE records, to the instruction.

use std::hash::BuildHasher;
use std::ops::AddAssign;
use std::sync::{Mutex, MutexGuard, PoisonError};

use hashbrown::HashTable;
use hwtrace::{Address, Query, Recording, Row, StackFrame, Stacks, Thread};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::count::{Counter, fold};
use crate::events::{Event, Weights};
use crate::gaps::GapTally;
use crate::places::Places;
use crate::weight::Weight;

/// How many frames a thread's recent stacks may have in all.
const RECENT_FRAMES: usize = 1 << 18;
/// The caller of an outermost frame.
const ROOT: u32 = u32::MAX;

/// Each distinct call stack of a query's samples and SPE records, with its totals.
///
/// Frames are instructions, so their source lines are known. A row with no stack has one frame.
/// Stacks share their outer frames, and the order is the same for any number of threads.
///
/// ```
/// use hwtrace_analysis::StackCounts;
/// # let bytes = hwtrace_testkit::demo().bytes();
///
/// let recording = hwtrace::Recording::from_bytes(&bytes)?;
/// let counts = StackCounts::of(&recording.query());
/// let slowest = counts.iter().max_by_key(|stack| stack.totals().total_latency).unwrap();
/// for index in slowest.frames() {
///     println!("{:?}", recording.symbol(counts.addresses()[index]));
/// }
/// assert!(slowest.totals().total_latency > 0);
/// assert_eq!(slowest.frames().count(), 1, "an SPE record has no callers");
/// # Ok::<(), hwtrace::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct StackCounts<'r> {
    addresses: Vec<Address>,
    nodes: Vec<Node>,
    stacks: Vec<(Key<'r>, StackTotals)>,
    events: Vec<Event>,
    gaps: GapTally,
}

/// One stack, for one event and one name of a thread.
#[derive(Clone, Copy, Debug)]
pub struct StackCount<'c> {
    nodes: &'c [Node],
    key: Key<'c>,
    totals: StackTotals,
}

/// What the rows of one stack add up to. Latencies are in cycles, and a row that has none adds 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StackTotals {
    /// How many samples or SPE records there are.
    pub samples: u64,
    /// The events that they stand for. An SPE record counts 1.
    pub period: u64,
    /// Their [`Weight::Latency`].
    pub total_latency: u64,
    /// How long SPE's operations waited to be issued.
    pub issue_latency: u64,
    /// How long SPE's operations took to translate their addresses.
    pub translation_latency: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Key<'r> {
    event: Event,
    comm: Option<&'r str>,
    node: u32,
}

/// A frame, and through its caller the rest of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Node {
    caller: u32,
    address: u32,
}

impl<'r> StackCounts<'r> {
    /// Counts on the query's threads. Branches of PT or ETM are left out.
    pub fn of(query: &Query<'r>) -> Self {
        let (recording, tree) = (query.recording(), Mutex::new(Tree::default()));
        let collect = |totals: &[(RowKey, StackTotals)]| {
            let mut tree = lock(&tree);
            for &((event, thread, leaf), more) in totals {
                let node = match leaf {
                    Leaf::Instruction(ip) => tree.insert(ip),
                    Leaf::Stack(node) => node,
                };
                let key = Key { event, comm: recording.thread_name(thread), node };
                *tree.totals.entry(key).or_default() += more;
            }
        };
        let (_, gaps) = fold(
            query,
            || (Counter::new(&collect), Leaves::new(recording, &tree)),
            |(counter, leaves), row| {
                if let Row::Spe(_) | Row::Sample(_) = row {
                    let key = (Event::of(row, recording), row.thread(), leaves.of(row));
                    counter.add(key, StackTotals::of(row));
                }
            },
            |(counter, _)| counter.finish(),
        );
        Self::sorted(recording, tree.into_inner().unwrap_or_else(PoisonError::into_inner), gaps)
    }

    /// Threads numbered the addresses and the nodes in an order of their own.
    fn sorted(recording: &Recording<'_>, tree: Tree<'r>, gaps: GapTally) -> Self {
        let Tree { addresses, mut nodes, index, totals } = tree;
        drop(index);
        let mut addresses = Vec::from_iter(addresses);
        addresses.sort_unstable_by_key(|(address, _)| address.to_bits());
        let mut ranks = vec![0; addresses.len()];
        for (rank, &(_, number)) in (0..).zip(&addresses) {
            ranks[number as usize] = rank;
        }
        for node in &mut nodes {
            node.address = ranks[node.address as usize];
        }
        let mut stacks = Vec::from_iter(totals);
        stacks.sort_unstable_by(|(one, _), (other, _)| {
            let by_owner = (one.event, one.comm).cmp(&(other.event, other.comm));
            by_owner.then_with(|| frames(&nodes, one.node).cmp(frames(&nodes, other.node)))
        });
        let weights = stacks.iter().map(|(key, totals)| (key.event, totals.period));
        let events = Weights::new(recording, weights).all();
        let addresses = addresses.into_iter().map(|(address, _)| address).collect();
        Self { addresses, nodes, stacks, events, gaps }
    }

    /// The stacks.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = StackCount<'_>> {
        self.stacks.iter().map(|&(key, totals)| StackCount { nodes: &self.nodes, key, totals })
    }

    /// Each instruction that is in a stack, once, however many processes mapped it.
    ///
    /// They are [canonical](Recording::canonical), and a caller's lies within its call.
    pub fn addresses(&self) -> &[Address] {
        &self.addresses
    }

    /// The events that have stacks, as they were recorded.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// The gaps that lay among the rows.
    pub fn gaps(&self) -> &GapTally {
        &self.gaps
    }
}

impl<'c> StackCount<'c> {
    /// The event that was sampled.
    pub fn event(&self) -> Event {
        self.key.event
    }

    /// The name of the threads that had it.
    pub fn comm(&self) -> Option<&'c str> {
        self.key.comm
    }

    /// Indices into [`StackCounts::addresses`], innermost first. Rows with no address have none.
    pub fn frames(&self) -> impl Iterator<Item = usize> + use<'c> {
        frames(self.nodes, self.key.node)
    }

    /// What its rows add up to.
    pub fn totals(&self) -> StackTotals {
        self.totals
    }
}

fn frames(nodes: &[Node], innermost: u32) -> impl Iterator<Item = usize> {
    let node = |index: u32| nodes.get(index as usize);
    std::iter::successors(node(innermost), move |it| node(it.caller)).map(|it| it.address as usize)
}

impl StackTotals {
    #[inline]
    fn of(row: &Row) -> Self {
        let record = row.as_spe().map(|op| op.record());
        let cycles = |latency: Option<u16>| latency.map_or(0, u64::from);
        Self {
            samples: 1,
            period: row.profile_weight(),
            total_latency: Weight::Latency.of(row),
            issue_latency: cycles(record.and_then(|it| it.issue_latency())),
            translation_latency: cycles(record.and_then(|it| it.translation_latency())),
        }
    }
}

/// Only a damaged file's periods and weights can saturate.
impl AddAssign for StackTotals {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.period = self.period.saturating_add(other.period);
        self.total_latency = self.total_latency.saturating_add(other.total_latency);
        self.issue_latency += other.issue_latency;
        self.translation_latency += other.translation_latency;
    }
}

/// The stacks of all threads, so that more threads take no more memory.
#[derive(Default)]
struct Tree<'r> {
    addresses: FxHashMap<Address, u32>,
    nodes: Vec<Node>,
    /// With `nodes` this is an `IndexSet` in half the memory: 8 bytes a node and 5 a slot, not 16 and 9.
    index: HashTable<u32>,
    totals: FxHashMap<Key<'r>, StackTotals>,
}

impl Tree<'_> {
    /// The node of a stack whose outermost frame comes first.
    fn insert(&mut self, stack: impl IntoIterator<Item = Address>) -> u32 {
        stack.into_iter().fold(ROOT, |caller, address| {
            let next = self.addresses.len() as u32;
            let node = Node { caller, address: *self.addresses.entry(address).or_insert(next) };
            let nodes = &mut self.nodes;
            let entry = self.index.entry(
                FxBuildHasher.hash_one(node),
                |&index| nodes[index as usize] == node,
                |&index| FxBuildHasher.hash_one(nodes[index as usize]),
            );
            let push = || {
                nodes.push(node);
                nodes.len() as u32 - 1
            };
            *entry.or_insert_with(push).get()
        })
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What a row is counted by, until its thread is named.
type RowKey = (Event, Option<Thread>, Leaf);

/// A row with no stack needs no node until then.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Leaf {
    Instruction(Option<Address>),
    Stack(u32),
}

/// Finds rows' leaves. A stack that it has seen lately needs no lock.
struct Leaves<'t, 'r> {
    tree: &'t Mutex<Tree<'r>>,
    stacks: Stacks<'r>,
    places: Places<'r>,
    recent: FxHashMap<Box<[StackFrame]>, u32>,
    recent_frames: usize,
}

impl<'t, 'r> Leaves<'t, 'r> {
    fn new(recording: &'r Recording<'r>, tree: &'t Mutex<Tree<'r>>) -> Self {
        let (stacks, places) = (recording.stacks(), Places::new(recording));
        Self { tree, stacks, places, recent: FxHashMap::default(), recent_frames: 0 }
    }

    #[inline]
    fn of(&mut self, row: &Row) -> Leaf {
        let stack = row.as_sample().and_then(|sample| self.stacks.of(sample));
        let Some(frames @ [_, ..]) = stack.map(|stack| stack.frames()) else {
            return Leaf::Instruction(row.ip().map(|ip| self.places.of(ip)));
        };
        if let Some(&node) = self.recent.get(frames) {
            return Leaf::Stack(node);
        }
        let addresses = frames.iter().rev().map(|frame| self.places.of(frame.lookup_address()));
        let addresses = Vec::from_iter(addresses);
        let node = lock(self.tree).insert(addresses);
        if self.recent_frames > RECENT_FRAMES {
            self.recent.clear();
            self.recent_frames = 0;
        }
        self.recent.insert(frames.into(), node);
        self.recent_frames += frames.len();
        Leaf::Stack(node)
    }
}
