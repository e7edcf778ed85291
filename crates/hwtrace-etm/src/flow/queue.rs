//! The elements that have been committed and have yet to be followed.
//!
//! What a P0 element means depends on what comes after it. So none is followed until that is here,
//! and how far to look is counted in elements. Then it makes no difference how the trace was cut up.

use alloc::vec::Vec;

use super::element::{Element, Kind, updated};
use crate::{Address, Atoms, Context};

/// How many elements after a P0 element are searched for its target.
const TAIL: usize = 64;
/// And for the timestamp that dates it.
const TIMESTAMP_RANGE: usize = 4096;
/// Atoms are gathered until there may be no room for another packet's.
const GATHERED_ATOMS: u32 = Atoms::MAX as u32 - 24;
/// The most elements in a *row*: atoms with nothing between them, which are checked as one.
const LONGEST_ROW: u32 = 96;

#[derive(Clone, Debug, Default)]
pub(super) struct Queue {
    pub(super) elements: Vec<Element>,
    /// The index of the next to follow, and of the first that has to wait for more.
    pub(super) next: usize,
    pub(super) ready: usize,
    /// The atoms that have yet to become an element: their bits, their number and their offset.
    atoms: (u64, u32, u64),
    /// How many elements their row has so far.
    row: u32,
}

/// What lies between a P0 element and the next.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tail {
    pub(super) target: Option<Address>,
    /// The context there.
    pub(super) context: Context,
    pub(super) stop: Option<Stop>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    /// The tracer has said all that it would.
    Paused,
    /// An address may be missing.
    Cut,
    Lost,
}

impl Tail {
    /// That of an atom which another follows at once.
    pub(super) fn none(context: Context) -> Self {
        Self { target: None, context, stop: None }
    }
}

impl Queue {
    #[inline(always)]
    pub(super) fn push_atoms(&mut self, atoms: Atoms, offset: u64) {
        let (bits, count, first) = self.atoms;
        let first = if count == 0 { offset } else { first };
        self.atoms = (bits | atoms.bits() << count, count + atoms.len() as u32, first);
        if self.atoms.1 > GATHERED_ATOMS {
            self.close_atoms();
            self.row = (self.row + 1) % LONGEST_ROW;
            if self.row == 0 {
                self.elements.push(Element { kind: Kind::RowEnd, offset });
            }
        }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, element: Element) {
        if let Kind::Atoms(atoms) = element.kind {
            return self.push_atoms(atoms, element.offset);
        }
        if self.atoms.1 > 0 {
            self.close_atoms();
        }
        self.row = 0;
        self.elements.push(element);
    }

    #[inline(always)]
    fn close_atoms(&mut self) {
        let (bits, count, offset) = core::mem::take(&mut self.atoms);
        self.elements.push(Element { kind: Kind::Atoms(Atoms::new(bits, count)), offset });
    }

    pub(super) fn forget_followed(&mut self) {
        self.elements.drain(..self.next);
        (self.next, self.ready) = (0, self.ready - self.next);
    }

    /// Finds which elements need no later ones than are here.
    pub(super) fn release(&mut self, awaits_timestamps: bool) {
        let last = |range: usize, is_it: fn(Kind) -> bool| {
            let start = self.elements.len().saturating_sub(range);
            let found = self.elements[start..].iter().rposition(|element| is_it(element.kind));
            found.map_or(start, |at| {
                start + at + usize::from(self.elements[start + at].kind.is_break())
            })
        };
        let mut ready = last(TAIL, |kind| kind.is_p0() || kind.is_break());
        if awaits_timestamps {
            ready = ready.min(last(TIMESTAMP_RANGE, |kind| {
                matches!(kind, Kind::Timestamp(_)) || kind.is_break()
            }));
        }
        while ready > self.ready && self.continues_row(ready) {
            ready -= 1;
        }
        self.ready = self.ready.max(ready);
    }

    /// Whether the element at an index carries on the row of the one before.
    pub(super) fn continues_row(&self, index: usize) -> bool {
        let is_atoms = |index: usize| {
            self.elements.get(index).is_some_and(|it| matches!(it.kind, Kind::Atoms(_)))
        };
        is_atoms(index - 1) && is_atoms(index)
    }

    #[inline]
    pub(super) fn front(&self) -> Option<Element> {
        self.elements[..self.ready].get(self.next).copied()
    }

    /// Replaces the front with what is left of it.
    #[inline]
    pub(super) fn leave(&mut self, rest: Kind) {
        self.elements[self.next].kind = rest;
    }

    /// What follows the front, which ran in `context`.
    pub(super) fn tail(&self, context: Context) -> Tail {
        let (mut tail, mut has_synced, mut is_restated) = (Tail::none(context), false, false);
        for element in self.elements[self.next + 1..].iter().take(TAIL) {
            match element.kind {
                Kind::Address(address) if tail.target.is_none() => {
                    (tail.target, is_restated) = (Some(address), has_synced);
                }
                Kind::Context(context) => tail.context = updated(Some(tail.context), context),
                Kind::TraceInfo(_) => has_synced = true,
                Kind::TraceOn => tail.stop = Some(Stop::Paused),
                Kind::End => tail.stop = Some(Stop::Cut),
                Kind::Error(_) | Kind::Exception(_, None) => tail.stop = Some(Stop::Lost),
                kind if kind.is_p0() => break,
                _ => {}
            }
            if tail.stop.is_some() {
                // While tracing is off, the address that goes with a sync may be any.
                tail.target.take_if(|_| is_restated);
                break;
            }
        }
        tail
    }

    /// The timestamp that dates the front, unless tracing stops before one comes.
    pub(super) fn timestamp(&self) -> Option<u64> {
        let kinds = self.elements[self.next..].iter().take(TIMESTAMP_RANGE).map(|it| it.kind);
        kinds.take_while(|kind| !kind.is_break()).find_map(|kind| match kind {
            Kind::Timestamp(value) => Some(value),
            _ => None,
        })
    }
}
