//! IP compression (SDM, "IP Compression"). The *form* of an address is its packet's IPBytes field.

/// The payload's length in each form. Forms 5 and 7 are reserved.
const LENGTHS: [u8; 8] = [0, 2, 4, 6, 6, 0, 8, 0];

/// An address as a packet carries it: only the part that differs from the last one sent.
///
/// ```
/// use hwtrace_pt::Ip;
///
/// let ip = Ip::compress(0x7f12_0000_1234, 0x7f12_0000_9999);
/// assert_eq!(ip, Ip::Low16(0x1234));
/// assert_eq!(ip.expand(Some(0x7f12_0000_9999)), Some(0x7f12_0000_1234));
/// assert_eq!(ip.expand(None), None);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ip {
    /// None, as it lies outside what is traced.
    Suppressed,
    /// The low 16 bits.
    Low16(u16),
    /// The low 32 bits.
    Low32(u32),
    /// The low 48 bits, above which all repeat bit 47.
    SignExtended(u64),
    /// The low 48 bits.
    Low48(u64),
    /// All of it.
    Full(u64),
}

impl Ip {
    /// The shortest form of an address, given the last one sent. After a PSB that is 0.
    pub fn compress(address: u64, last: u64) -> Self {
        let low = address & low_bytes(6);
        match address ^ last {
            0..0x1_0000 => Self::Low16(address as u16),
            0x1_0000..0x1_0000_0000 => Self::Low32(address as u32),
            _ if sign_extend(low) == address => Self::SignExtended(low),
            0x1_0000_0000..0x1_0000_0000_0000 => Self::Low48(low),
            _ => Self::Full(address),
        }
    }

    /// The address, unless it is suppressed or needs a last one that is unknown.
    #[inline]
    pub fn expand(self, last: Option<u64>) -> Option<u64> {
        match self {
            Self::Suppressed => None,
            Self::SignExtended(low) => Some(sign_extend(low)),
            Self::Full(address) => Some(address),
            _ => {
                let (form, payload) = self.parts();
                Some(last? & !low_bytes(Self::length(form)) | payload)
            }
        }
    }

    /// From the top three bits of a packet's header, and the eight bytes after that.
    #[inline]
    pub(super) fn from_parts(form: u8, payload: u64) -> Option<Self> {
        Some(match form {
            0 => Self::Suppressed,
            1 => Self::Low16(payload as u16),
            2 => Self::Low32(payload as u32),
            3 => Self::SignExtended(payload & low_bytes(6)),
            4 => Self::Low48(payload & low_bytes(6)),
            6 => Self::Full(payload),
            _ => return None,
        })
    }

    #[inline]
    pub(super) fn parts(self) -> (u8, u64) {
        match self {
            Self::Suppressed => (0, 0),
            Self::Low16(low) => (1, low.into()),
            Self::Low32(low) => (2, low.into()),
            Self::SignExtended(low) => (3, low & low_bytes(6)),
            Self::Low48(low) => (4, low & low_bytes(6)),
            Self::Full(address) => (6, address),
        }
    }

    #[inline]
    pub(crate) const fn length(form: u8) -> usize {
        LENGTHS[form as usize & 7] as usize
    }

    /// As [`expand`](Self::expand) for a form whose length is not 0, with no branch to mispredict.
    #[cfg(feature = "flow")]
    #[inline]
    pub(crate) fn expand_parts(form: u8, payload: u64, last: u64) -> u64 {
        let kept = u64::MAX << 1 << (8 * Self::length(form) - 1);
        core::hint::select_unpredictable(
            form == 3,
            sign_extend(payload),
            last & kept | payload & !kept,
        )
    }
}

#[inline]
fn sign_extend(low: u64) -> u64 {
    ((low << 16) as i64 >> 16) as u64
}

/// A mask of the low `count` bytes, which is from 0 to 8.
#[inline]
pub(super) const fn low_bytes(count: usize) -> u64 {
    ((1u128 << (8 * count)) - 1) as u64
}
