//! What code a process had at each address.

use alloc::vec::Vec;
use core::ops::Range;

use crate::Module;

/// The code at some address.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Code<'m> {
    /// A part of a program, a library or the vDSO.
    Module {
        /// Its tables and its bytes.
        module: &'m Module<'m>,
        /// The run-time address less the link address, which may wrap.
        bias: u64,
    },
    /// Code that was made at run time, and has no tables.
    Generated,
    /// A part of a file that could not be found.
    Missing,
    /// A part of a vDSO that could not be found. Signal handlers return into it.
    MissingVdso,
}

/// The code of one process at one moment. [`Mappings`] is a simple one.
pub trait AddressSpace {
    /// The number under which an [`Unwinder`](crate::Unwinder) caches what it learns of this space.
    ///
    /// Spaces that are given to the same unwinder may share a number only if they answer alike.
    fn id(&self) -> u64;

    /// The code at a run-time address, or `None` if there is none. It is seldom called.
    fn code(&self, address: u64) -> Option<Code<'_>>;
}

/// An [`AddressSpace`] that is a list of ranges, in which later ones hide earlier ones.
#[derive(Clone, Debug)]
pub struct Mappings<'m> {
    id: u64,
    ranges: Vec<(Range<u64>, Code<'m>)>,
}

impl<'m> Mappings<'m> {
    /// An empty space with this [id](AddressSpace::id).
    pub fn new(id: u64) -> Self {
        Self { id, ranges: Vec::new() }
    }

    /// Adds code at these run-time addresses.
    #[must_use]
    pub fn with(mut self, addresses: Range<u64>, code: Code<'m>) -> Self {
        self.ranges.push((addresses, code));
        self
    }
}

impl AddressSpace for Mappings<'_> {
    #[inline]
    fn id(&self) -> u64 {
        self.id
    }

    fn code(&self, address: u64) -> Option<Code<'_>> {
        self.ranges.iter().rfind(|(range, _)| range.contains(&address)).map(|&(_, code)| code)
    }
}
