//! The operation packet: a class, and a byte whose bits depend on it.
//!
//! See the Arm ARM, "Operation Type packet".

use core::{fmt, str::FromStr};

const OTHER: u8 = 0;
const LOAD_STORE: u8 = 1;
const BRANCH: u8 = 2;

/// What sort of operation was sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operation {
    class: u8,
    payload: u8,
}

impl Operation {
    /// An operation that is no load, store or branch.
    pub const OTHER: Self = Self { class: OTHER, payload: 0x00 };
    /// A load to general-purpose registers.
    pub const LOAD: Self = Self { class: LOAD_STORE, payload: 0x00 };
    /// A store from general-purpose registers.
    pub const STORE: Self = Self { class: LOAD_STORE, payload: 0x01 };
    /// An atomic operation that returns a value.
    pub const ATOMIC_LOAD: Self = Self { class: LOAD_STORE, payload: 0x06 };
    /// A direct, unconditional branch.
    pub const BRANCH: Self = Self { class: BRANCH, payload: 0x00 };
    /// A direct, conditional branch.
    pub const CONDITIONAL_BRANCH: Self = Self { class: BRANCH, payload: 0x01 };
    /// An indirect branch.
    pub const INDIRECT_BRANCH: Self = Self { class: BRANCH, payload: 0x02 };
    /// A direct call, on a core that tells calls from other branches.
    pub const CALL: Self = Self { class: BRANCH, payload: 0x08 };
    /// A return, on a core that tells returns from other branches.
    pub const RETURN: Self = Self { class: BRANCH, payload: 0x12 };

    /// The operation with this class and payload, if the class is 0, 1 or 2.
    #[inline]
    pub const fn new(class: u8, payload: u8) -> Option<Self> {
        if class <= BRANCH { Some(Self { class, payload }) } else { None }
    }

    /// The packet's class: 1 for loads and stores, 2 for branches, 0 for the rest.
    #[inline]
    pub const fn class(self) -> u8 {
        self.class
    }

    /// The packet's payload.
    #[inline]
    pub const fn payload(self) -> u8 {
        self.payload
    }

    /// Whether it is a load, a store, a branch or something else.
    #[inline]
    pub const fn kind(self) -> OperationKind {
        use OperationKind::{Branch, Load, Other, Store};
        // Kinds come in no order, so a branch on them would be mispredicted for most records.
        const KINDS: [[OperationKind; 2]; 4] = {
            let mut kinds = [[Other; 2]; 4];
            (kinds[LOAD_STORE as usize], kinds[BRANCH as usize]) = ([Load, Store], [Branch; 2]);
            kinds
        };
        KINDS[self.class as usize & 3][self.payload as usize & 1]
    }

    /// Whether the hardware reported this detail.
    ///
    /// Older cores report few: on Neoverse N1, a return is just an indirect branch.
    #[inline]
    pub const fn has(self, detail: Detail) -> bool {
        let (mask, value) = match (self.class, detail) {
            (OTHER, Detail::Conditional) => (0xf9, 0x01),
            (OTHER, Detail::Simd) => (0xfc, 0x04),
            (OTHER, Detail::Sve) => (0x89, 0x08),
            (OTHER, Detail::Predicated) => (0x8d, 0x0c),
            (OTHER, Detail::Sme) => (0x89, 0x88),
            // The same bit, for scalar operations and for SVE and SME.
            (OTHER, Detail::FloatingPoint) if self.payload & 0x08 == 0 => (0xfa, 0x02),
            (OTHER, Detail::FloatingPoint) => (0x0b, 0x0a),

            (LOAD_STORE, Detail::Atomic) => (0xe6, 0x06),
            (LOAD_STORE, Detail::Exclusive) => (0xea, 0x0a),
            (LOAD_STORE, Detail::AcquireRelease) => (0xf2, 0x12),
            (LOAD_STORE, Detail::GeneralRegister) => (0xfe, 0x00),
            (LOAD_STORE, Detail::SimdFp) => (0xfe, 0x04),
            (LOAD_STORE, Detail::UnspecifiedRegister) => (0xfe, 0x10),
            (LOAD_STORE, Detail::MemoryTag) => (0xfe, 0x14),
            (LOAD_STORE, Detail::Memcpy) => (0xfe, 0x20),
            (LOAD_STORE, Detail::Memset) => (0xff, 0x25),
            (LOAD_STORE, Detail::SystemRegister) => (0xfe, 0x30),
            (LOAD_STORE, Detail::Sve) => (0x0a, 0x08),
            (LOAD_STORE, Detail::Predicated) => (0x0e, 0x0c),
            (LOAD_STORE, Detail::GatherScatter) => (0x8a, 0x88),
            (LOAD_STORE, Detail::Gcs) => (0xfa, 0x40),
            (LOAD_STORE, Detail::GcsComm) => (0xfe, 0x44),

            (BRANCH, Detail::Conditional) => (0x01, 0x01),
            (BRANCH, Detail::Indirect) => (0x02, 0x02),
            (BRANCH, Detail::Gcs) => (0x04, 0x04),
            (BRANCH, Detail::Call) => (0x18, 0x08),
            (BRANCH, Detail::Return) => (0x18, 0x10),
            (BRANCH, Detail::Jump) => (0x18, 0x18),
            _ => return false,
        };
        self.payload & mask == value
    }

    /// The details that it [`has`](Self::has), in the order of [`Detail::ALL`].
    pub fn details(self) -> impl Iterator<Item = Detail> + Clone {
        Detail::ALL.iter().copied().filter(move |&detail| self.has(detail))
    }

    /// The effective vector length of an SVE operation, in bits.
    pub fn vector_length(self) -> Option<u32> {
        self.has(Detail::Sve).then(|| 32 << (self.payload >> 4 & 7))
    }

    /// The effective vector length or tile size of an SME operation, in bits.
    pub fn tile_size(self) -> Option<u32> {
        self.has(Detail::Sme)
            .then(|| 128 << (2 * (self.payload >> 4 & 7) + (self.payload >> 2 & 1)))
    }

    /// The packet's two bytes as a little-endian number, with only the class left of its header.
    #[inline]
    pub(crate) fn bits(self) -> u64 {
        u16::from_le_bytes([self.class, self.payload]).into()
    }

    #[inline]
    pub(crate) fn from_bits(bits: u64) -> Self {
        Self { class: bits as u8, payload: (bits >> 8) as u8 }
    }
}

/// The broad kinds of operation. It prints and parses as its [`name`](Self::name).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum OperationKind {
    /// A read of memory.
    Load,
    /// A write to memory.
    Store,
    /// A branch or an exception return.
    Branch,
    /// Anything else.
    Other,
}

impl OperationKind {
    /// Every kind.
    pub const ALL: &[Self] = &[Self::Load, Self::Store, Self::Branch, Self::Other];

    /// `load`, `store`, `branch` or `other`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Load => "load",
            Self::Store => "store",
            Self::Branch => "branch",
            Self::Other => "other",
        }
    }
}

impl fmt::Display for OperationKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for OperationKind {
    type Err = ParseOperationKindError;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::ALL.iter().copied().find(|kind| kind.name() == name).ok_or(ParseOperationKindError)
    }
}

/// The text is not the name of an [`OperationKind`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected load, store, branch or other")]
#[non_exhaustive]
pub struct ParseOperationKindError;

macro_rules! details {
    ($($variant:ident $name:literal $meaning:literal)*) => {
        /// Something that an [`Operation`] may be, beyond its kind.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Detail {
            $(#[doc = concat!("`", $name, "`: ", $meaning)] $variant,)*
        }

        impl Detail {
            /// Every detail.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The detail's name, such as `gather-scatter`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

impl fmt::Display for Detail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

details! {
    Conditional "conditional" "a conditional branch, or a conditional select or compare."
    Indirect "indirect" "a branch to an address in a register."
    Call "call" "a branch with link."
    Return "return" "a return from a call."
    Jump "jump" "a branch that is known to be neither a call nor a return."
    Atomic "atomic" "an atomic read-modify-write."
    Exclusive "exclusive" "an exclusive load or store."
    AcquireRelease "acquire-release" "an access with acquire or release ordering."
    GeneralRegister "general-register" "a plain load or store of general-purpose registers."
    SimdFp "simd-fp" "a load or store of SIMD and floating-point registers."
    UnspecifiedRegister "unspecified-register" "a load or store that does not say of what."
    SystemRegister "system-register" "a register access that nested virtualization sent to memory."
    MemoryTag "memory-tag" "a load or store of allocation tags."
    Memcpy "memcpy" "part of a memory copy instruction."
    Memset "memset" "part of a memory set instruction."
    Simd "simd" "Advanced SIMD data processing."
    Sve "sve" "SVE data processing, or a load or store of SVE or SME registers."
    Sme "sme" "SME data processing."
    FloatingPoint "floating-point" "floating-point data processing."
    Predicated "predicated" "an SVE operation under a predicate."
    GatherScatter "gather-scatter" "an SVE gather or scatter."
    Gcs "gcs" "an access to the guarded control stack, or a branch that makes one."
    GcsComm "gcs-comm" "an access to the guarded control stack whose COMM bit is set."
}
