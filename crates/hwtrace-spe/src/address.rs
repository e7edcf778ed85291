//! The payloads of address packets: 56 bits of address, under a byte whose meaning varies.
//!
//! See the Arm ARM, "Address packet".

use core::fmt;

pub(crate) const ADDRESS_MASK: u64 = (1 << TOP_BYTE) - 1;

const TOP_BYTE: u32 = 56;
const EL_SHIFT: u32 = 61;
const NON_SECURE: u64 = 1 << 63;
const CHECKED: u64 = 1 << 62;
const PHYSICAL_TAG: u64 = 0xf << TOP_BYTE;

/// Bit 55 chooses between the low and the high range of virtual addresses. It is clear where there
/// is only a low range (EL3, and EL2 without VHE), so neither level nor security state matters.
#[inline]
const fn canonical(bits: u64) -> u64 {
    ((bits << 8) as i64 >> 8) as u64
}

const fn with_flag(bits: u64, flag: u64, set: bool) -> u64 {
    if set { bits | flag } else { bits & !flag }
}

/// The virtual address of an instruction, with the privilege at which it runs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CodeAddress(u64);

impl CodeAddress {
    /// A non-secure address at exception level `el`, of which the low two bits count.
    pub const fn new(address: u64, el: u8) -> Self {
        Self(address & ADDRESS_MASK | (el as u64 & 3) << EL_SHIFT | NON_SECURE)
    }

    /// Sets the security state.
    #[must_use]
    pub const fn with_non_secure(self, non_secure: bool) -> Self {
        Self(with_flag(self.0, NON_SECURE, non_secure))
    }

    /// The address that a packet's payload holds.
    #[inline]
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    /// The packet's payload.
    #[inline]
    pub const fn bits(self) -> u64 {
        self.0
    }

    /// The 64-bit address, with the top byte restored from bit 55.
    #[inline]
    pub const fn address(self) -> u64 {
        canonical(self.0)
    }

    /// The exception level: 0 for user code, 1 or 2 for a kernel or hypervisor, 3 for firmware.
    #[inline]
    pub const fn el(self) -> u8 {
        (self.0 >> EL_SHIFT) as u8 & 3
    }

    /// Whether the code runs in the non-secure state, as Linux does.
    #[inline]
    pub const fn non_secure(self) -> bool {
        self.0 & NON_SECURE != 0
    }
}

impl fmt::Debug for CodeAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CodeAddress")
            .field("address", &format_args!("{:#x}", self.address()))
            .field("el", &self.el())
            .field("non_secure", &self.non_secure())
            .finish()
    }
}

/// The virtual address that a load or store accessed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct DataAddress(u64);

impl DataAddress {
    /// The address in a pointer, or in a packet's payload. The top byte becomes the tag.
    #[inline]
    pub const fn new(pointer: u64) -> Self {
        Self(pointer)
    }

    /// Sets the tag.
    #[must_use]
    pub const fn with_tag(self, tag: u8) -> Self {
        Self(self.0 & ADDRESS_MASK | (tag as u64) << TOP_BYTE)
    }

    /// The packet's payload.
    #[inline]
    pub const fn bits(self) -> u64 {
        self.0
    }

    /// The 64-bit address, with copies of bit 55 in place of the tag.
    #[inline]
    pub const fn address(self) -> u64 {
        canonical(self.0)
    }

    /// The top byte as recorded. An untagged kernel address may show either 0 or 0xff.
    #[inline]
    pub const fn tag(self) -> u8 {
        (self.0 >> TOP_BYTE) as u8
    }
}

impl fmt::Debug for DataAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DataAddress")
            .field("address", &format_args!("{:#x}", self.address()))
            .field("tag", &self.tag())
            .finish()
    }
}

/// The physical address that a load or store accessed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PhysicalAddress(u64);

impl PhysicalAddress {
    /// A non-secure address whose tag was not checked.
    pub const fn new(address: u64) -> Self {
        Self(address & ADDRESS_MASK | NON_SECURE)
    }

    /// Sets the address space.
    #[must_use]
    pub const fn with_non_secure(self, non_secure: bool) -> Self {
        Self(with_flag(self.0, NON_SECURE, non_secure))
    }

    /// Sets whether the access was tag-checked.
    #[must_use]
    pub const fn with_checked(self, checked: bool) -> Self {
        Self(with_flag(self.0, CHECKED, checked))
    }

    /// Sets the tag, of which the low four bits count.
    #[must_use]
    pub const fn with_tag(self, tag: u8) -> Self {
        Self(self.0 & !PHYSICAL_TAG | (tag as u64) << TOP_BYTE & PHYSICAL_TAG)
    }

    /// The address that a packet's payload holds.
    #[inline]
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    /// The packet's payload.
    #[inline]
    pub const fn bits(self) -> u64 {
        self.0
    }

    /// The address alone.
    #[inline]
    pub const fn address(self) -> u64 {
        self.0 & ADDRESS_MASK
    }

    /// Whether the address lies in the non-secure address space.
    #[inline]
    pub const fn non_secure(self) -> bool {
        self.0 & NON_SECURE != 0
    }

    /// Whether the Memory Tagging Extension checked the access.
    #[inline]
    pub const fn checked(self) -> bool {
        self.0 & CHECKED != 0
    }

    /// The four-bit physical address tag.
    #[inline]
    pub const fn tag(self) -> u8 {
        ((self.0 & PHYSICAL_TAG) >> TOP_BYTE) as u8
    }
}

impl fmt::Debug for PhysicalAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PhysicalAddress")
            .field("address", &format_args!("{:#x}", self.address()))
            .field("non_secure", &self.non_secure())
            .field("checked", &self.checked())
            .field("tag", &self.tag())
            .finish()
    }
}
