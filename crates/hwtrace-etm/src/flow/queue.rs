//! The elements that have been committed and have yet to be followed.
//!
//! What a P0 element means depends on what comes after it. So none is followed until that is here,
//! and how far to look is counted in elements. Then it makes no difference how the trace was cut up.

use alloc::vec::Vec;

use super::element::{Element, Kind, updated};
use crate::{Address, Atoms, Context};

/// How many elements after a P0 element are searched for its target.
const LOOKAHEAD: usize = 64;
/// And for the timestamp that dates it.
const TIMESTAMP_RANGE: usize = 4096;
/// Atoms are gathered until there may be no room for another packet's.
const GATHERED_ATOMS: u32 = Atoms::MAX as u32 - 24;
/// The most elements in a *sequence*: atoms with nothing between them, which are checked as one.
const LONGEST_SEQUENCE: u32 = 96;

#[derive(Clone, Debug, Default)]
pub(super) struct Queue {
    pub(super) elements: Vec<Element>,
    /// The index of the next to follow, and of the first that has to wait for more.
    pub(super) next: usize,
    pub(super) ready: usize,
    /// The atoms that have yet to become an element: their bits, their number and their offset.
    atoms: (u64, u32, u64),
    /// How many elements their sequence has so far.
    sequence: u32,
}

/// What lies between a P0 element and the next.
#[derive(Clone, Copy, Debug)]
pub(super) struct Lookahead {
    pub(super) target: Option<Address>,
    /// The context there.
    pub(super) context: Context,
    pub(super) stop: Option<Stop>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    /// The tracer has said all that it would.
    TraceOn,
    /// An address may be missing.
    Cut,
    Lost,
}

impl Lookahead {
    /// That of an atom which another follows at once.
    pub(super) fn none(context: Context) -> Self {
        Self { target: None, context, stop: None }
    }
}

impl Queue {
    #[inline]
    pub(super) fn push_atoms(&mut self, atoms: Atoms, offset: u64) {
        let (bits, count, first) = self.atoms;
        let first = if count == 0 { offset } else { first };
        self.atoms = (bits | atoms.bits() << count, count + atoms.len() as u32, first);
        if self.atoms.1 > GATHERED_ATOMS {
            self.close_atoms();
            self.sequence = (self.sequence + 1) % LONGEST_SEQUENCE;
            if self.sequence == 0 {
                self.elements.push(Element { kind: Kind::SequenceEnd, offset });
            }
        }
    }

    #[inline]
    pub(super) fn push(&mut self, element: Element) {
        if let Kind::Atoms(atoms) = element.kind {
            return self.push_atoms(atoms, element.offset);
        }
        if self.atoms.1 > 0 {
            self.close_atoms();
        }
        self.sequence = 0;
        self.elements.push(element);
    }

    #[inline]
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
                start + at + usize::from(self.elements[start + at].kind.is_discontinuity())
            })
        };
        let mut ready = last(LOOKAHEAD, |kind| kind.is_p0() || kind.is_discontinuity());
        if awaits_timestamps {
            ready = ready.min(last(TIMESTAMP_RANGE, |kind| {
                matches!(kind, Kind::Timestamp(_)) || kind.is_discontinuity()
            }));
        }
        while ready > self.ready && self.continues_sequence(ready) {
            ready -= 1;
        }
        self.ready = self.ready.max(ready);
    }

    /// Whether the element at an index carries on the sequence of the one before.
    pub(super) fn continues_sequence(&self, index: usize) -> bool {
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
    pub(super) fn replace_front(&mut self, rest: Kind) {
        self.elements[self.next].kind = rest;
    }

    /// What follows the front, which ran in `context`.
    pub(super) fn lookahead(&self, context: Context) -> Lookahead {
        let (mut lookahead, mut has_synced, mut is_restated) =
            (Lookahead::none(context), false, false);
        for element in self.elements[self.next + 1..].iter().take(LOOKAHEAD) {
            match element.kind {
                Kind::Address(address) if lookahead.target.is_none() => {
                    (lookahead.target, is_restated) = (Some(address), has_synced);
                }
                Kind::Context(context) => {
                    lookahead.context = updated(Some(lookahead.context), context)
                }
                Kind::TraceInfo(_) => has_synced = true,
                Kind::TraceOn => lookahead.stop = Some(Stop::TraceOn),
                Kind::End => lookahead.stop = Some(Stop::Cut),
                Kind::Error(_) | Kind::Exception(_, None) => lookahead.stop = Some(Stop::Lost),
                kind if kind.is_p0() => break,
                _ => {}
            }
            if lookahead.stop.is_some() {
                // While tracing is off, the address that goes with a sync may be any.
                if is_restated {
                    lookahead.target = None;
                }
                break;
            }
        }
        lookahead
    }

    /// The timestamp that dates the front, unless tracing stops before one comes.
    pub(super) fn timestamp(&self) -> Option<u64> {
        let kinds = self.elements[self.next..].iter().take(TIMESTAMP_RANGE).map(|it| it.kind);
        kinds.take_while(|kind| !kind.is_discontinuity()).find_map(|kind| match kind {
            Kind::Timestamp(value) => Some(value),
            _ => None,
        })
    }
}
