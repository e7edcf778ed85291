//! Where a walk stands.

use alloc::boxed::Box;
use alloc::vec::Vec;

use hwtrace_flow::{BlockId, EdgeId, Graph, ReturnStack};

use super::isa::{Isa, TracedIsa};
use crate::{Address, Config, Context};

pub(super) const CAPACITY: usize = 8192;
/// A walk ends with the sequence that makes it this long, or once one sequence has filled the rest of its room.
const FULL: usize = 1024;
/// How many sequences must fit a region of code for it to be trusted again. Each further mismatch doubles it.
const REQUIRED_FITS: u32 = 3;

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
    pub(super) mismatched: MismatchedRegions,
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
            walk: Walk { buffer: Box::new([EdgeId::default(); CAPACITY]), length: 0, checked: 0 },
            mismatched: MismatchedRegions::default(),
            missing: None,
        }
    }

    /// Forgets the place, until an address comes.
    pub(super) fn stop(&mut self) {
        (self.ip, self.block, self.is_following) = (None, BlockId::NONE, false);
        self.returns.clear();
    }

    pub(super) fn set(&self, address: Address, context: Context) -> TracedIsa {
        let isa = if context.is_64_bit {
            Isa::A64
        } else if address.is_t32() {
            Isa::T32
        } else {
            Isa::A32
        };
        TracedIsa { isa, waits_are_p0: self.config.waits_are_p0() }
    }
}

/// An address as a context uses it. In AArch32, the high half may be left over from AArch64.
#[inline]
pub(super) fn in_context(address: Address, context: Context) -> Address {
    if context.is_64_bit {
        Address::new(address.value(), false)
    } else {
        Address(address.0 & 0xffff_ffff)
    }
}

/// An address in the instruction set of a block.
pub(super) fn in_isa_of(graph: &Graph, block: BlockId, address: u64) -> Address {
    Address::new(address, TracedIsa::is_t32(graph.instruction_set(block)))
}

/// The edges that have yet to be given.
#[derive(Clone, Debug)]
pub(super) struct Walk {
    pub(super) buffer: Box<[EdgeId; CAPACITY]>,
    pub(super) length: usize,
    /// How many are of sequences that have fitted the code to their end.
    pub(super) checked: usize,
}

impl Walk {
    pub(super) fn edges(&self) -> &[EdgeId] {
        &self.buffer[..self.length]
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
        self.buffer[self.length] = edge;
        self.length += 1;
    }

    pub(super) fn clear(&mut self) {
        (self.length, self.checked) = (0, 0);
    }
}

/// The regions of code that the trace has contradicted.
#[derive(Clone, Debug, Default)]
pub(super) struct MismatchedRegions {
    regions: Vec<MismatchedRegion>,
    /// The one in which the sequence in hand began. Its edges are not given.
    checking: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
struct MismatchedRegion {
    region: u32,
    /// How many sequences have fitted since the last mismatch, and how many must.
    fits: u32,
    required_fits: u32,
}

impl MismatchedRegions {
    pub(super) fn is_empty(&self) -> bool {
        self.regions.is_empty()
    }

    pub(super) fn is_checking(&self) -> bool {
        self.checking.is_some()
    }

    pub(super) fn begin_check(&mut self, region: u32) {
        if self.checking.is_none() {
            self.checking = self.regions.iter().position(|it| it.region == region);
        }
    }

    /// Ends the check, if there is one.
    pub(super) fn end_check(&mut self, has_fitted: bool) {
        let Some(index) = self.checking.take() else { return };
        let region = &mut self.regions[index];
        region.fits += u32::from(has_fitted);
        if region.fits == region.required_fits {
            self.regions.swap_remove(index);
        }
    }

    pub(super) fn add(&mut self, region: u32) {
        self.checking = None;
        match self.regions.iter_mut().find(|it| it.region == region) {
            Some(known) => {
                (known.fits, known.required_fits) = (0, known.required_fits.saturating_mul(2))
            }
            None => self.regions.push(MismatchedRegion {
                region,
                fits: 0,
                required_fits: REQUIRED_FITS,
            }),
        }
    }
}
