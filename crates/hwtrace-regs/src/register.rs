use core::fmt;

use crate::Mask;

/// What a register holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Class {
    /// Integers and addresses, with the program counter and the link register.
    General,
    /// Flags and other state of the processor.
    Control,
    /// An x86 segment selector.
    Segment,
    /// Floating-point numbers.
    Float,
    /// Vectors.
    Vector,
    /// The state of the performance monitor.
    Monitor,
}

impl Class {
    /// A lower-case word for the class.
    pub fn name(self) -> &'static str {
        match self {
            Self::General => "general",
            Self::Control => "control",
            Self::Segment => "segment",
            Self::Float => "float",
            Self::Vector => "vector",
            Self::Monitor => "monitor",
        }
    }
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// One register of one architecture. It prints as its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register {
    pub(crate) name: &'static str,
    pub(crate) index: u8,
    pub(crate) mask_bits: u8,
    pub(crate) dwarf: Option<u16>,
    pub(crate) class: Class,
    pub(crate) is_extended: bool,
}

impl Register {
    /// perf's name for it, in lower case.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// The number of its lowest bit in a mask.
    pub fn index(self) -> u8 {
        self.index
    }

    /// How many bits of a mask, and so how many words of a sample, it takes.
    pub fn mask_bits(self) -> u8 {
        self.mask_bits
    }

    /// The mask that selects it alone.
    pub fn mask(self) -> Mask {
        Mask(((1 << self.mask_bits) - 1) << self.index)
    }

    /// Its number in DWARF call frame information, if it has one.
    pub fn dwarf(self) -> Option<u16> {
        self.dwarf
    }

    /// What it holds.
    pub fn class(self) -> Class {
        self.class
    }

    /// Whether only some hardware events can sample it. Software events never can.
    pub fn is_extended(self) -> bool {
        self.is_extended
    }
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name)
    }
}

impl Mask {
    /// Whether it has every bit of this register.
    #[inline]
    pub fn contains(self, register: Register) -> bool {
        self & register.mask() == register.mask()
    }
}

impl FromIterator<Register> for Mask {
    fn from_iter<I: IntoIterator<Item = Register>>(registers: I) -> Self {
        registers.into_iter().fold(Self(0), |mask, register| mask | register.mask())
    }
}
