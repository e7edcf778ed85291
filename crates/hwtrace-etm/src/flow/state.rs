//! Where a walk stands.

use alloc::boxed::Box;
use alloc::vec::Vec;

use hwtrace_flow::{BlockId, EdgeId, Graph, ReturnStack};

use super::isa::{Isa, Set};
use crate::{Address, Config, Context};

pub(super) const CAPACITY: usize = 8192;
/// A walk ends with the row that makes it this long, or once one row has filled the rest of its room.
const FULL: usize = 1024;
/// How many rows must fit a region of code for it to be trusted again. Each further mismatch doubles it.
const PROBATION: u32 = 3;

#[derive(Clone, Debug)]
pub(super) struct State {
    pub(super) config: Config,
    pub(super) context: Option<Context>,
    /// The next instruction, and its block once that has been found.
    pub(super) ip: Option<Address>,
    pub(super) block: BlockId,
    /// Whether the last edge led there. If not, the next is a trace start.
    pub(super) is_following: bool,
    pub(super) returns: ReturnStack,
    pub(super) walk: Walk,
    pub(super) suspects: Suspects,
    /// The region whose code was last missed. That is told once, however often flow comes back to it.
    pub(super) missing: Option<u32>,
}

impl State {
    pub(super) fn new(config: Config) -> Self {
        Self {
            config,
            context: None,
            ip: None,
            block: BlockId::NONE,
            is_following: false,
            returns: ReturnStack::new(config.has_return_stack()),
            walk: Walk { room: Box::new([EdgeId::default(); CAPACITY]), length: 0, checked: 0 },
            suspects: Suspects::default(),
            missing: None,
        }
    }

    /// Forgets the place, until an address comes.
    pub(super) fn stop(&mut self) {
        (self.ip, self.block, self.is_following) = (None, BlockId::NONE, false);
        self.returns.clear();
    }

    pub(super) fn set(&self, address: Address, context: Context) -> Set {
        let isa = match address.is_t32() {
            _ if context.is_64_bit => Isa::A64,
            true => Isa::T32,
            false => Isa::A32,
        };
        Set { isa, waits_are_p0: self.config.waits_are_p0() }
    }
}

/// An address as a context uses it. In AArch32, the high half may be left over from AArch64.
#[inline]
pub(super) fn within(address: Address, context: Context) -> Address {
    if context.is_64_bit {
        Address::new(address.value(), false)
    } else {
        Address(address.0 & 0xffff_ffff)
    }
}

/// An address in the instruction set of a block.
pub(super) fn like(graph: &Graph, block: BlockId, address: u64) -> Address {
    Address::new(address, Set::is_t32(graph.instruction_set(block)))
}

/// The edges that have yet to be given.
#[derive(Clone, Debug)]
pub(super) struct Walk {
    pub(super) room: Box<[EdgeId; CAPACITY]>,
    pub(super) length: usize,
    /// How many are of rows that have fitted the code to their end.
    pub(super) checked: usize,
}

impl Walk {
    pub(super) fn edges(&self) -> &[EdgeId] {
        &self.room[..self.length]
    }

    /// The length at which it is full.
    #[inline]
    pub(super) fn limit(checked: usize) -> usize {
        if checked >= FULL { checked } else { checked + (CAPACITY - FULL) }
    }

    pub(super) fn is_full(&self) -> bool {
        self.length >= Self::limit(self.checked)
    }

    pub(super) fn push(&mut self, edge: EdgeId) {
        self.room[self.length] = edge;
        self.length += 1;
    }

    pub(super) fn clear(&mut self) {
        (self.length, self.checked) = (0, 0);
    }
}

/// The regions of code that the trace has contradicted.
#[derive(Clone, Debug, Default)]
pub(super) struct Suspects {
    regions: Vec<Suspect>,
    /// The one in which the row in hand began. Its edges are not given.
    on_trial: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
struct Suspect {
    region: u32,
    /// How many rows have fitted since the last mismatch, and how many must.
    fits: u32,
    probation: u32,
}

impl Suspects {
    pub(super) fn is_empty(&self) -> bool {
        self.regions.is_empty()
    }

    pub(super) fn has_trial(&self) -> bool {
        self.on_trial.is_some()
    }

    pub(super) fn begin_trial(&mut self, region: u32) {
        self.on_trial =
            self.on_trial.or_else(|| self.regions.iter().position(|it| it.region == region));
    }

    /// Ends the trial, if there is one.
    pub(super) fn end_trial(&mut self, has_fitted: bool) {
        let Some(index) = self.on_trial.take() else { return };
        let suspect = &mut self.regions[index];
        suspect.fits += u32::from(has_fitted);
        if suspect.fits == suspect.probation {
            self.regions.swap_remove(index);
        }
    }

    pub(super) fn accuse(&mut self, region: u32) {
        self.on_trial = None;
        match self.regions.iter_mut().find(|it| it.region == region) {
            Some(known) => (known.fits, known.probation) = (0, known.probation.saturating_mul(2)),
            None => self.regions.push(Suspect { region, fits: 0, probation: PROBATION }),
        }
    }
}
