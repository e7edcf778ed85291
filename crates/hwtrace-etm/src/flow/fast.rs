//! The fast walk, over edges that are in the cache and over atoms and plain addresses.
//!
//! It only ever does what the rules would do, and leaves all else to them.

use hwtrace_flow::{BlockId, Cache, EdgeId, Exit, Links, ReturnStack};

use super::element::{Element, Kind};
use super::queue::Queue;
use super::state::{CAPACITY, State, Walk, in_isa_of};
use crate::{Address, Atoms};

/// A decoder's place in the graph, held apart so that it stays in registers.
struct Walker<'a, const RETURNS: bool> {
    links: Links<'a>,
    returns: &'a mut ReturnStack,
    block: BlockId,
    /// As in [`Atoms`].
    marked: u64,
    buffer: &'a mut [EdgeId; CAPACITY],
    length: usize,
    limit: usize,
}

impl<const RETURNS: bool> Walker<'_, RETURNS> {
    /// Follows all but the last `kept` atoms. Here is where the time goes.
    #[inline]
    fn run(&mut self, kept: u32) -> Option<()> {
        while self.marked >> kept > 1 {
            let edge = self.block.edge(self.marked & 1 == 1);
            let next = self.links.successor(edge);
            if self.length >= self.limit {
                return None;
            } else if next == BlockId::NONE {
                self.leave_region(edge)?;
            } else {
                self.step(edge, next);
            }
        }
        Some(())
    }

    /// Takes a direct branch to another region, or one that the return stack directs.
    #[inline]
    fn leave_region(&mut self, edge: EdgeId) -> Option<()> {
        let is_return = self.block.is_indirect();
        if !edge.is_taken() || is_return && (!RETURNS || self.block.pushes_return()) {
            return None;
        }
        self.take(if is_return { Exit::Return(self.returns.top()) } else { Exit::Direct })?;
        self.returns.pop_if(RETURNS && is_return);
        Some(())
    }

    /// Follows the last atom, which must take an indirect branch.
    #[inline]
    fn jump(&mut self, target: Address) -> Option<()> {
        let fits = self.block.is_indirect() & (self.marked & 1 == 1) & (self.length < self.limit);
        fits.then(|| self.take(Exit::Target(target.0)))?
    }

    #[inline]
    fn take(&mut self, exit: Exit) -> Option<()> {
        let (edge, next) = self.links.branch(self.block, exit);
        (next != BlockId::NONE).then(|| self.step(edge, next))
    }

    #[inline]
    fn step(&mut self, edge: EdgeId, next: BlockId) {
        if RETURNS {
            self.returns.push_if_call(if edge.is_taken() { self.block } else { BlockId::NONE });
        }
        self.marked >>= u32::from(self.block.uses_outcome());
        (self.block, self.buffer[self.length % CAPACITY]) = (next, edge);
        self.length += 1;
    }

    /// Follows the blocks that are too long to reach their branch.
    #[inline]
    fn run_to_branch(&mut self) -> Option<()> {
        while !self.block.uses_outcome() {
            let edge = self.block.edge(false);
            let next = self.links.successor(edge);
            (next != BlockId::NONE && self.length < self.limit).then(|| self.step(edge, next))?;
        }
        Some(())
    }
}

/// Walks on from a block that has been found, in a space. Says whether it went along any edge.
pub(super) fn walk(state: &mut State, queue: &mut Queue, cache: &mut Cache, space: u32) -> bool {
    let before = state.walk.length;
    if state.config.has_return_stack() {
        walk_elements::<true>(state, queue, cache.links(space));
    } else {
        walk_elements::<false>(state, queue, cache.links(space));
    }
    let has_moved = state.walk.length > before;
    if has_moved {
        state.ip =
            Some(in_isa_of(cache.graph(), state.block, cache.graph().block(state.block).start()));
    }
    has_moved
}

#[inline(never)]
fn walk_elements<const RETURNS: bool>(state: &mut State, queue: &mut Queue, links: Links<'_>) {
    let (Walk { buffer, length, checked }, returns) = (&mut state.walk, &mut state.returns);
    let (block, limit) = (state.block, Walk::limit(*checked));
    let mut walker =
        Walker::<RETURNS> { links, returns, block, marked: 1, buffer, length: *length, limit };
    let mut next = queue.next;
    while next < queue.ready
        && let [Element { kind: Kind::Atoms(atoms), .. }, later @ ..] = &queue.elements[next..]
    {
        walker.marked = atoms.marked;
        let kind = |index: usize| later.get(index).map(|element| &element.kind);
        let elements = match (kind(0), kind(1)) {
            (Some(&Kind::Address(target)), Some(Kind::Atoms(_))) => walker
                .run(1)
                .and_then(|()| walker.run_to_branch())
                .and_then(|()| walker.jump(target))
                .map(|()| 2),
            (Some(Kind::Atoms(_)), _) => walker.run(0).map(|()| 1),
            // What follows the last atom is for the rules.
            _ => walker.run(1).and(None),
        };
        let Some(elements) = elements else {
            queue.elements[next].kind = Kind::Atoms(Atoms { marked: walker.marked });
            break;
        };
        next += elements;
        if elements == 2 {
            (*checked, walker.limit) = (walker.length, Walk::limit(walker.length));
        }
    }
    (queue.next, state.block, *length) = (next, walker.block, walker.length);
}
