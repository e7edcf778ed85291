//! A cache of paths: the edges that some packets lead along from a block.
//!
//! Real programs take the same paths again and again. One look-up then stands for up to 48
//! branches, and adds one to a count that is spread over the path's edges only at the end.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use crate::returns::{BURST, FLOOR, PEAK};
use crate::{BlockId, BranchKind, EdgeId, Graph, ReturnStack};

const MAX_PATHS: usize = u16::MAX as usize;
const MAX_EDGES: usize = 1 << 20;
/// The index has at least this many places for each path, so that few paths lie off their own.
const SPARSENESS: usize = 4;
const FIRST_PLACES: usize = 1 << 10;

/// Some packets, in whatever form their decoder likes. They must decide the path from any block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PathKey {
    /// The packets. It is never 0.
    pub packets: u64,
    /// The address that they give, if they give one.
    pub target: u64,
}

/// How far a walk has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// The next block. While tracing is off, it is [`BlockId::outside`].
    pub block: BlockId,
    /// The [space](crate::Code::space) that it lies in.
    pub space: u32,
    /// How many instructions have been walked.
    pub instructions: u64,
}

#[derive(Clone, Copy, Debug, Default)]
#[repr(C, align(64))]
struct Path {
    key: PathKey,
    from: BlockId,
    space: u32,
    to: BlockId,
    count: u32,
    /// The calls that it leaves open.
    pushes: [BlockId; BURST],
    /// The earlier calls that it returns from, latest first, where returns are compressed.
    callers: [BlockId; FLOOR],
    instructions: u16,
    pop_count: u8,
    push_count: u8,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Paths {
    /// Places among the paths. These lie in the order first seen, which keeps the hot ones close.
    index: Vec<u16>,
    /// Path 0 matches nothing.
    paths: Vec<Path>,
    /// Each path's part of `edges`.
    spans: Vec<Range<u32>>,
    edges: Vec<EdgeId>,
    /// The paths whose count is not 0, and then room for one more.
    used: Vec<u16>,
    used_count: usize,
    /// Whether any return was compressed, so that a path depends on the return stack.
    pub(crate) depends_on_calls: bool,
}

impl Path {
    #[inline]
    fn starts<const CALLS: bool>(&self, key: PathKey, at: Position, top: [BlockId; FLOOR]) -> bool {
        let mut difference = (self.key.packets ^ key.packets) | (self.key.target ^ key.target);
        difference |= u64::from((self.from.0 ^ at.block.0) | (self.space ^ at.space));
        if CALLS {
            for (caller, call) in self.callers.into_iter().zip(top) {
                difference |= u64::from(if caller.0 == 0 { 0 } else { caller.0 ^ call.0 });
            }
        }
        difference == 0
    }
}

/// The block comes in last, since all else is known before the path that leads to it is found.
#[inline]
fn hash(key: PathKey, space: u32, call: BlockId, block: BlockId) -> usize {
    let packets = (key.packets ^ key.packets >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let target = (key.target ^ u64::from(space) << 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
    let early = (packets.wrapping_add(target) >> 32) as u32;
    let sum = early.wrapping_add(call.0.wrapping_mul(0x85eb_ca6b));
    (sum.wrapping_add(block.0.wrapping_mul(0x9e37_79b9)) >> 14) as usize
}

/// The latest calls, latest first.
#[inline]
pub(crate) fn top_calls(returns: &ReturnStack, depth: usize) -> [BlockId; FLOOR] {
    core::array::from_fn(|below| returns.calls[depth - 1 - below])
}

impl Paths {
    /// Follows paths until `next` has no key, or gives one that has no path, which is returned.
    #[inline(always)]
    pub(crate) fn follow<const CALLS: bool>(
        &mut self,
        position: &mut Position,
        returns: &mut ReturnStack,
        mut next: impl FnMut() -> Option<PathKey>,
    ) -> Option<PathKey> {
        let (index, paths, used) = (&mut self.index[..], &mut self.paths[..], &mut self.used[..]);
        if index.is_empty() {
            return next();
        }
        let (mut at, mut depth, mut used_count) = (*position, returns.depth, self.used_count);
        let missed = loop {
            let Some(key) = next() else { break None };
            if !ReturnStack::has_room(depth) {
                break Some(key);
            }
            let top = if CALLS { top_calls(returns, depth) } else { [BlockId::NONE; FLOOR] };
            let home = hash(key, at.space, top[0], at.block) & (index.len() - 1);
            let mut number = index[home];
            if !paths[usize::from(number)].starts::<CALLS>(key, at, top) {
                number = probe::<CALLS>(index, paths, home, key, at, top);
                if number == 0 {
                    break Some(key);
                }
            }
            let path = &mut paths[usize::from(number)];
            used[used_count] = number;
            used_count += usize::from(path.count == 0);
            path.count += 1;
            depth = FLOOR.max(depth.saturating_sub(path.pop_count.into()));
            returns.calls[depth..depth + BURST].copy_from_slice(&path.pushes);
            depth += usize::from(path.push_count);
            at.block = path.to;
            at.instructions += u64::from(path.instructions);
        };
        (*position, returns.depth, self.used_count) = (at, depth, used_count);
        missed
    }

    pub(crate) fn is_full(&self) -> bool {
        self.paths.len() >= MAX_PATHS || self.edges.len() >= MAX_EDGES
    }

    /// Keeps a path that was just walked, unless it does too much to the return stack.
    ///
    /// `top` is what lay on top of that stack before, and `returns` is the stack now.
    pub(crate) fn insert(
        &mut self,
        graph: &Graph,
        (key, from, top): (PathKey, Position, [BlockId; FLOOR]),
        (edges, to): (&[EdgeId], Position),
        returns: &ReturnStack,
    ) -> Option<()> {
        let (pops, pushes) = stack_effect(graph, edges)?;
        let mut path = Path {
            key,
            from: from.block,
            space: from.space,
            to: to.block,
            instructions: (to.instructions - from.instructions).try_into().ok()?,
            pop_count: pops.try_into().ok()?,
            push_count: pushes.try_into().ok()?,
            ..Path::default()
        };
        let open = &returns.calls[returns.depth - pushes..returns.depth];
        path.pushes.get_mut(..pushes)?.copy_from_slice(open);
        if self.depends_on_calls {
            path.callers.get_mut(..pops)?.copy_from_slice(&top[..pops]);
            // The latest call is in the hash, so the path must be found again by it.
            path.callers[0] = top[0];
        }
        if self.paths.is_empty() {
            self.push(Path::default(), &[]);
        }
        self.push(path, edges);
        let mut unlisted = self.paths.len() - 1..self.paths.len();
        if self.index.len() < SPARSENESS * self.paths.len() {
            (self.index, unlisted.start) = (vec![0; FIRST_PLACES.max(4 * self.index.len())], 1);
        }
        unlisted.for_each(|number| self.list(number));
        Some(())
    }

    fn push(&mut self, path: Path, edges: &[EdgeId]) {
        let start = self.edges.len() as u32;
        self.edges.extend_from_slice(edges);
        self.spans.push(start..self.edges.len() as u32);
        self.paths.push(path);
        self.used.push(0);
    }

    fn list(&mut self, number: usize) {
        let (path, mask) = (&self.paths[number], self.index.len() - 1);
        let mut place = hash(path.key, path.space, path.callers[0], path.from) & mask;
        while self.index[place] != 0 {
            place = (place + 1) & mask;
        }
        self.index[place] = number as u16;
    }

    /// Gives the edges of each path that was followed, and how often. Their counts go back to 0.
    pub(crate) fn drain(&mut self, mut add: impl FnMut(&[EdgeId], u64)) {
        for &number in &self.used[..core::mem::take(&mut self.used_count)] {
            let Range { start, end } = self.spans[usize::from(number)];
            let count = core::mem::take(&mut self.paths[usize::from(number)].count);
            add(&self.edges[start as usize..end as usize], count.into());
        }
    }

    /// Forgets all paths, which must have been drained.
    pub(crate) fn clear(&mut self) {
        self.index.clear();
        self.paths.clear();
        self.spans.clear();
        self.edges.clear();
        self.used.clear();
    }
}

/// Looks on from a path's own place. One that is found there takes that place, for the next time.
#[cold]
fn probe<const CALLS: bool>(
    index: &mut [u16],
    paths: &[Path],
    home: usize,
    key: PathKey,
    at: Position,
    top: [BlockId; FLOOR],
) -> u16 {
    let mut place = home;
    while index[place] != 0 {
        if paths[usize::from(index[place])].starts::<CALLS>(key, at, top) {
            index.swap(place, home);
            return index[home];
        }
        place = (place + 1) & (index.len() - 1);
    }
    0
}

/// How many earlier calls some edges return from, and how many new ones they leave open.
fn stack_effect(graph: &Graph, edges: &[EdgeId]) -> Option<(usize, usize)> {
    let (mut pops, mut pushes) = (0, 0);
    for edge in edges.iter().filter(|id| id.is_taken()).map(|&id| graph.edge(id)) {
        match edge.kind {
            Some(BranchKind::Return) if pushes == 0 => pops += 1,
            Some(BranchKind::Return) => pushes -= 1,
            // A call that leaves the trace is not pushed, as its return will not be seen.
            _ if edge.stops => {}
            Some(BranchKind::Call) => pushes += usize::from(edge.target != edge.block().end),
            Some(BranchKind::IndirectCall) => pushes += 1,
            _ => {}
        }
        if pushes == PEAK {
            return None;
        }
    }
    Some((pops, pushes))
}
