//! A cache of paths: the edges that some packets lead along from a block.
//!
//! Real programs take the same paths again and again. One look-up then stands for up to 48
//! branches, and adds one to a count that is spread over the path's edges only at the end.

use alloc::vec;
use alloc::vec::Vec;
use core::hint::black_box;
use core::ops::Range;

use crate::returns::{MAX_PATH_DEPTH, PATH_CALLS};
use crate::{BlockId, EdgeId, Graph, ReturnStack};

const MAX_PATHS: usize = u16::MAX as usize;
const MAX_EDGES: usize = 3 << 19;
/// The index has at least this many places for each path, so that few paths lie off their own.
const PLACES_PER_PATH: usize = 4;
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

/// A key that has no path, and all that the path will be sought by.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Miss {
    key: PathKey,
    from: Position,
    top: [BlockId; PATH_CALLS],
    hash: u32,
    has_room: bool,
}

#[derive(Clone, Copy, Debug, Default)]
#[repr(C, align(64))]
struct Path {
    key: PathKey,
    from: BlockId,
    space: u32,
    to: BlockId,
    count: u32,
    /// At the front, the calls that it leaves open. At the back, where returns are compressed, the
    /// earlier calls that it returns from.
    calls: [BlockId; PATH_CALLS],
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
    /// Each path's part of `edges`, and its hash.
    spans: Vec<(Range<u32>, u32)>,
    edges: Vec<EdgeId>,
    /// The paths whose count is not 0, and then room for one more.
    used: Vec<u16>,
    used_count: usize,
    /// Whether a return may be compressed, so that a path tells what it does to the return stack.
    pub(crate) keeps_calls: bool,
    /// Whether any return was compressed, so that a path depends on the return stack.
    pub(crate) depends_on_calls: bool,
}

impl Path {
    #[inline]
    fn starts<const CHECKS: bool>(
        &self,
        key: PathKey,
        block: BlockId,
        space: u32,
        top: [BlockId; PATH_CALLS],
    ) -> bool {
        let has_callers = || {
            let masks = &CALLERS[usize::from(self.pop_count) % CALLERS.len()];
            (0..PATH_CALLS).fold(0, |all, at| all | (self.calls[at].0 ^ top[at].0) & masks[at]) == 0
        };
        (self.key, self.from, self.space) == (key, block, space) && (!CHECKS || has_callers())
    }
}

/// By the number of a path's callers, a mask of their places.
static CALLERS: [[u32; PATH_CALLS]; PATH_CALLS + 1] = {
    let (mut table, mut count) = ([[0; PATH_CALLS]; PATH_CALLS + 1], 1);
    while count <= PATH_CALLS {
        table[count] = table[count - 1];
        table[count][PATH_CALLS - count] = u32::MAX;
        count += 1;
    }
    table
};

/// Where a path is sought. `origin` stands for its first block.
#[inline]
fn hash(key: PathKey, origin: u64, space: u32, call: BlockId) -> u32 {
    const MIX: u64 = 0x9e37_79b9_7f4a_7c15;
    let early = key.packets.wrapping_mul(MIX).rotate_left(29) ^ key.target ^ u64::from(space) << 28;
    let line = ((early ^ origin.rotate_left(17)).wrapping_mul(MIX) >> 46) as u32;
    line ^ call.0.wrapping_mul((MIX >> 32) as u32) >> 28
}

impl Paths {
    /// Follows the paths for the keys at a cursor, and moves that on. Gives a key that has none.
    ///
    /// With `CALLS` it keeps the return stack, and with `CHECKS` paths depend on that.
    #[inline]
    pub(crate) fn follow<const CALLS: bool, const CHECKS: bool, C: Copy>(
        &mut self,
        (at, returns): (&mut Position, &mut ReturnStack),
        cursor: &mut C,
        next: impl Fn(&mut C) -> Option<PathKey> + Copy,
    ) -> Option<Miss> {
        let mut origin = u64::from(at.block.0);
        loop {
            let key = self.run::<CALLS, CHECKS, C>((at, returns, &mut origin), cursor, next)?;
            let has_room = !CALLS || ReturnStack::has_room(returns.depth);
            let top = if CHECKS && has_room {
                returns.below(returns.depth)
            } else {
                [BlockId::NONE; PATH_CALLS]
            };
            let miss = Miss {
                key,
                from: *at,
                top,
                hash: hash(key, origin, at.space, top[PATH_CALLS - 1]),
                has_room,
            };
            if !has_room || !self.probe_and_promote::<CHECKS>(&miss) {
                return Some(miss);
            }
        }
    }

    /// The same, for paths that are in their own places.
    ///
    /// It calls nothing, so that its state stays in registers.
    #[inline(never)]
    fn run<const CALLS: bool, const CHECKS: bool, C: Copy>(
        &mut self,
        (position, returns, last_origin): (&mut Position, &mut ReturnStack, &mut u64),
        cursor: &mut C,
        next: impl Fn(&mut C) -> Option<PathKey>,
    ) -> Option<PathKey> {
        let (index, paths, used) = (&self.index[..], &mut self.paths[..], &mut self.used[..]);
        let (mut block, mut depth, mut origin) = (position.block, returns.depth, *last_origin);
        let mut here = *cursor;
        let missed = loop {
            let Some(key) = next(&mut here) else {
                *cursor = here;
                break None;
            };
            if CALLS && !ReturnStack::has_room(depth) || index.is_empty() {
                break Some(key);
            }
            let top = if CHECKS { returns.below(depth) } else { [BlockId::NONE; PATH_CALLS] };
            if CHECKS {
                // The place depends on the last path, but its cache line can be fetched meanwhile.
                let near = hash(key, origin, position.space, BlockId::NONE);
                black_box(index[near as usize & (index.len() - 1)]);
            }
            let number = index[hash(key, origin, position.space, top[PATH_CALLS - 1]) as usize
                & (index.len() - 1)];
            let is_it = |path: &&mut Path| path.starts::<CHECKS>(key, block, position.space, top);
            let Some(path) = paths.get_mut(usize::from(number)).filter(is_it) else {
                break Some(key);
            };
            if path.count == 0 {
                used[self.used_count] = number;
                self.used_count += 1;
            }
            path.count += 1;
            if CALLS {
                depth = depth.saturating_sub(path.pop_count.into());
                returns.write(depth, &path.calls);
                depth += usize::from(path.push_count);
            }
            position.instructions += u64::from(path.instructions);
            (block, *cursor) = (path.to, here);
            // An address stands for the next block long before this path has been loaded, so that
            // look-ups overlap. `black_box` keeps the choice a branch, which need not wait for both.
            origin = if key.target != 0 { key.target } else { black_box(block.0).into() };
        };
        (position.block, returns.depth, *last_origin) = (block, depth, origin);
        missed
    }

    /// Looks on from a path's own place. One that is found takes that place, for the next time.
    fn probe_and_promote<const CHECKS: bool>(&mut self, miss: &Miss) -> bool {
        let mask = self.index.len().wrapping_sub(1);
        let (home, Position { block, space, .. }) = (miss.hash as usize & mask, miss.from);
        let mut place = home;
        while let Some(&number @ 1..) = self.index.get(place) {
            if self.paths[usize::from(number)].starts::<CHECKS>(miss.key, block, space, miss.top) {
                self.index.swap(place, home);
                return true;
            }
            place = (place + 1) & mask;
        }
        false
    }

    pub(crate) fn is_full(&self) -> bool {
        self.paths.len() >= MAX_PATHS || self.edges.len() >= MAX_EDGES
    }

    /// Keeps and counts a path that was just walked, unless it does too much to the return stack.
    pub(crate) fn insert(
        &mut self,
        graph: &Graph,
        Miss { key, from, top, hash, has_room }: Miss,
        (edges, to): (&[EdgeId], Position),
        returns: Option<&ReturnStack>,
    ) -> Option<()> {
        if !has_room {
            return None;
        }
        let (pops, pushes) = if returns.is_some() { stack_effect(graph, edges)? } else { (0, 0) };
        let mut path = Path {
            key,
            from: from.block,
            space: from.space,
            to: to.block,
            instructions: (to.instructions - from.instructions).try_into().ok()?,
            pop_count: pops.try_into().ok()?,
            push_count: pushes.try_into().ok()?,
            count: 1,
            ..Path::default()
        };
        let callers = PATH_CALLS.checked_sub(if self.depends_on_calls { pops } else { 0 })?;
        path.calls[callers..].copy_from_slice(&top[callers..]);
        if let Some(returns) = returns {
            // After a path that clears the stack, these mean nothing.
            let first = PATH_CALLS.checked_sub(pushes).filter(|_| pushes <= returns.depth)?;
            let open = &returns.below(returns.depth)[first..];
            path.calls[..callers].get_mut(..pushes)?.copy_from_slice(open);
        }
        if self.paths.is_empty() {
            // Growing would copy them to fresh pages, and room costs nothing until it is used.
            self.paths.reserve_exact(MAX_PATHS);
            self.push(Path::default(), &[], 0);
        }
        self.push(path, edges, hash);
        self.used[self.used_count] = (self.paths.len() - 1) as u16;
        self.used_count += 1;
        let mut unlisted = self.paths.len() - 1..self.paths.len();
        if self.index.len() < PLACES_PER_PATH * self.paths.len() {
            (self.index, unlisted.start) = (vec![0; FIRST_PLACES.max(4 * self.index.len())], 1);
        }
        unlisted.for_each(|number| self.list(number));
        Some(())
    }

    fn push(&mut self, path: Path, edges: &[EdgeId], hash: u32) {
        let start = self.edges.len() as u32;
        self.edges.extend_from_slice(edges);
        self.spans.push((start..self.edges.len() as u32, hash));
        self.paths.push(path);
        self.used.push(0);
    }

    fn list(&mut self, number: usize) {
        let mask = self.index.len() - 1;
        let mut place = self.spans[number].1 as usize & mask;
        while self.index[place] != 0 {
            place = (place + 1) & mask;
        }
        self.index[place] = number as u16;
    }

    /// Gives the edges of each path that was followed, and how often. Their counts go back to 0.
    pub(crate) fn drain(&mut self, mut add: impl FnMut(&[EdgeId], u64)) {
        for &number in &self.used[..core::mem::take(&mut self.used_count)] {
            let (Range { start, end }, _) = self.spans[usize::from(number)];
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

/// How many earlier calls some edges return from, and how many new ones they leave open.
fn stack_effect(graph: &Graph, edges: &[EdgeId]) -> Option<(usize, usize)> {
    let (mut depth, mut least, mut most) = (0isize, 0, 0);
    for &edge in edges {
        depth += isize::from(graph.nesting(edge));
        least = least.min(depth);
        most = most.max(depth - least);
    }
    (most < MAX_PATH_DEPTH as isize).then_some((least.unsigned_abs(), depth.abs_diff(least)))
}
