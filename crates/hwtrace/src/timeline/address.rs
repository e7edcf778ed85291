use std::fmt;
use std::hint::select_unpredictable;
use std::num::NonZeroU32;

use hwtrace_abi::{Pid, Tid};

use super::spaces::Space;
use super::thread::{NameId, Thread};

/// Whose addresses an address is among.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Domain {
    User = 1,
    Kernel = 2,
    /// A guest's or the firmware's, of which we have no map.
    Foreign = 3,
}

const DOMAIN_BITS: u32 = 2;
const PART_BITS: u32 = 6;

impl Domain {
    /// For an address that comes with no privilege level. Linux keeps the upper half for itself.
    #[inline]
    pub(crate) fn by_half(address: u64) -> Self {
        if address >> 63 == 0 { Self::User } else { Self::Kernel }
    }
}

/// A thread, with the address spaces that it saw at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Setting {
    pub(super) thread: Thread,
    pub(super) user: Space,
    pub(super) kernel: Space,
}

impl Setting {
    pub(crate) const UNKNOWN: Self = Self {
        thread: Thread { pid: Pid::NONE, tid: Tid::NONE, name: NameId::NONE },
        user: Space::EMPTY,
        kernel: Space::EMPTY,
    };

    #[inline]
    pub(crate) fn pid(&self) -> Option<Pid> {
        self.thread.pid()
    }

    #[inline]
    pub(crate) fn thread(&self) -> Option<Thread> {
        self.thread.tid.known().map(|_| self.thread)
    }

    #[inline]
    pub(crate) fn address(&self, domain: Domain, value: u64) -> Address {
        let own = select_unpredictable(domain == Domain::User, self.user, self.kernel);
        let Space(space) = if domain == Domain::Foreign { Space::EMPTY } else { own };
        Address::with_space_key(space << DOMAIN_BITS | domain as u32, value)
    }
}

/// A virtual address, together with the state of the address space that gives it its meaning.
///
/// Equal addresses always resolve alike, so they make good keys: look up each one's symbol once.
/// An address has meaning only for the recording that it came from. They sort by value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
// With the value first, a copy in two parts does not split it, which would stall its next load.
#[repr(C, packed(4))]
pub struct Address {
    value: u64,
    /// The space, and below it the domain.
    place: NonZeroU32,
}

impl Address {
    /// The address as the CPU saw it.
    #[inline]
    pub fn value(self) -> u64 {
        self.value
    }

    /// Whether it lies in the recorded machine's kernel.
    #[inline]
    pub fn is_kernel(self) -> bool {
        self.place.get() % (1 << DOMAIN_BITS) == Domain::Kernel as u32
    }

    /// Another address in the same address space.
    #[inline]
    pub fn with_value(self, value: u64) -> Self {
        Self { value, ..self }
    }

    /// Plain numbers, to keep it in a file. The first is its value, and the second is not 0.
    #[inline]
    pub fn to_bits(self) -> [u64; 2] {
        [self.value, self.place.get().into()]
    }

    /// The address that gave these [bits](Self::to_bits).
    #[inline]
    pub fn from_bits([value, place]: [u64; 2]) -> Option<Self> {
        Some(Self { value, place: NonZeroU32::new(place.try_into().ok()?)? })
    }

    /// An address of the same domain in another state.
    pub(super) fn moved(self, Space(space): Space, value: u64) -> Self {
        Self::with_space_key(space << DOMAIN_BITS | (self.space_key() % (1 << DOMAIN_BITS)), value)
    }

    #[inline]
    pub(crate) fn with_space_key(key: u32, value: u64) -> Self {
        Self { value, place: NonZeroU32::new(key).unwrap_or(NonZeroU32::MAX) }
    }

    /// A number that is the same for exactly the addresses of one state of one address space.
    #[inline]
    pub(crate) fn space_key(self) -> u32 {
        self.place.get()
    }

    /// The number of a region of code that is this address's whole state of its address space.
    #[inline]
    pub(crate) fn whole_region(self) -> u32 {
        self.space_key() << 1
    }

    /// The number of a region of code that is one part of the mapping that made a state.
    pub(super) fn mapped_region(self, Space(mapping): Space, part: usize) -> Option<u32> {
        let place = mapping << DOMAIN_BITS | (self.space_key() % (1 << DOMAIN_BITS));
        let fits = part < 1 << PART_BITS && place.leading_zeros() > PART_BITS;
        fits.then_some((place << PART_BITS | part as u32) << 1 | 1)
    }

    /// An address in a numbered region of code, in the first state that had it.
    #[inline]
    pub(crate) fn in_region(region: u32, value: u64) -> Self {
        Self::with_space_key(region >> (1 + PART_BITS * (region & 1)), value)
    }

    pub(super) fn space(self) -> Space {
        Space(self.place.get() >> DOMAIN_BITS)
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.value())
    }
}

impl fmt::LowerHex for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value().fmt(f)
    }
}
