//! The cores that we know, and which data source codes each uses.

const ARM: u8 = 0x41;
const HISILICON: u8 = 0x48;
const NVIDIA: u8 = 0x4e;
const AMPERE: u8 = 0xc0;

/// Implementer, architecture and part: all but the variant and revision.
const CORE_MASK: u64 = 0xff0f_fff0;
/// The architecture field of every 64-bit core.
const ARCHITECTURE: u64 = 0xf << 16;

/// A set of data source codes that a family of cores shares.
#[derive(Clone, Copy)]
pub(crate) enum Codes {
    Common,
    AmpereOne,
    Hip12,
}

/// The value of a core's `MIDR_EL1` register, which says what core it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Midr(pub u64);

impl Midr {
    /// Arm Neoverse N1, as in Graviton2 and Ampere Altra.
    pub const NEOVERSE_N1: Self = Self::new(ARM, 0xd0c);
    /// Arm Neoverse N2.
    pub const NEOVERSE_N2: Self = Self::new(ARM, 0xd49);
    /// Arm Neoverse V1, as in Graviton3.
    pub const NEOVERSE_V1: Self = Self::new(ARM, 0xd40);
    /// Arm Neoverse V2, as in Graviton4 and Grace.
    pub const NEOVERSE_V2: Self = Self::new(ARM, 0xd4f);
    /// AmpereOne AC04.
    pub const AMPERE_ONE: Self = Self::new(AMPERE, 0xac4);
    /// HiSilicon HIP12.
    pub const HIP12: Self = Self::new(HISILICON, 0xd06);

    /// The first revision of a core. The low twelve bits of `part` count.
    pub const fn new(implementer: u8, part: u16) -> Self {
        Self((implementer as u64) << 24 | ARCHITECTURE | (part as u64 & 0xfff) << 4)
    }

    /// The code of the company that designed the core.
    #[inline]
    pub const fn implementer(self) -> u8 {
        (self.0 >> 24) as u8
    }

    /// The implementer's number for the core.
    #[inline]
    pub const fn part(self) -> u16 {
        (self.0 >> 4) as u16 & 0xfff
    }

    /// Whether the two differ at most in variant and revision.
    pub const fn same_core(self, other: Self) -> bool {
        (self.0 ^ other.0) & CORE_MASK == 0
    }

    /// The core's name, such as `Neoverse N1`, if we know it.
    pub fn name(self) -> Option<&'static str> {
        self.core().map(|(name, _)| name)
    }

    #[inline]
    pub(crate) fn source_codes(self) -> Option<Codes> {
        self.core()?.1
    }

    #[inline]
    fn core(self) -> Option<(&'static str, Option<Codes>)> {
        if self.0 & ARCHITECTURE != ARCHITECTURE {
            return None;
        }
        let common = Some(Codes::Common);
        Some(match (self.implementer(), self.part()) {
            (ARM, 0xd0c) => ("Neoverse N1", common),
            (ARM, 0xd49) => ("Neoverse N2", common),
            (ARM, 0xd40) => ("Neoverse V1", common),
            (ARM, 0xd4f) => ("Neoverse V2", common),
            (ARM, 0xd84) => ("Neoverse V3", common),
            (ARM, 0xd4b) => ("Cortex-A78C", common),
            (ARM, 0xd4d) => ("Cortex-A715", common),
            (ARM, 0xd81) => ("Cortex-A720", common),
            (ARM, 0xd89) => ("Cortex-A720AE", common),
            (ARM, 0xd87) => ("Cortex-A725", common),
            (ARM, 0xd44) => ("Cortex-X1", common),
            (ARM, 0xd4c) => ("Cortex-X1C", common),
            (ARM, 0xd4e) => ("Cortex-X3", common),
            (ARM, 0xd82) => ("Cortex-X4", common),
            (ARM, 0xd85) => ("Cortex-X925", common),
            (NVIDIA, 0x010) => ("NVIDIA Olympus", common),
            (AMPERE, 0xac3) => ("AmpereOne AC03", None),
            (AMPERE, 0xac4) => ("AmpereOne AC04", Some(Codes::AmpereOne)),
            (HISILICON, 0xd06) => ("HiSilicon HIP12", Some(Codes::Hip12)),
            _ => return None,
        })
    }
}
