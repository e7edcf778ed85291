//! The six formats of atom packet (Arm ARM, "Atom packets").

use core::fmt::{self, Write};

/// Whether each of up to 63 P0 instructions was taken. It prints as in `ENNE`, oldest first.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Atoms {
    /// The oldest is lowest, and above the newest is a 1.
    pub(crate) marked: u64,
}

impl Atoms {
    /// The most that it holds.
    pub const MAX: usize = 63;
    /// No atoms.
    pub const NONE: Self = Self { marked: 1 };

    #[inline]
    pub(crate) const fn new(bits: u64, count: u32) -> Self {
        Self { marked: bits | 1 << count }
    }

    /// How many there are.
    #[inline]
    pub fn len(self) -> usize {
        (self.marked | 1).ilog2() as usize
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.marked == 1
    }

    /// The atoms in the low [`len`](Self::len) bits, with the oldest lowest and 1 for E.
    #[inline]
    pub fn bits(self) -> u64 {
        self.marked ^ 1 << self.len()
    }

    /// Whether each was taken, oldest first.
    pub fn iter(self) -> impl ExactSizeIterator<Item = bool> {
        (0..self.len()).map(move |bit| self.marked >> bit & 1 == 1)
    }

    /// Those of an atom packet, whose headers are `0xc0` and above.
    #[inline]
    pub(crate) fn of_header(header: u8) -> Self {
        static PACKETS: [u32; 64] = {
            let (mut table, mut index) = ([0; 64], 0);
            while index < table.len() {
                table[index] = Atoms::in_format(index as u8 | 0xc0).1.marked as u32;
                index += 1;
            }
            table
        };
        Self { marked: PACKETS[usize::from(header % 64)].into() }
    }

    /// The number of an atom packet's format, and its atoms.
    pub(super) const fn in_format(header: u8) -> (u8, Self) {
        let bits = header as u64;
        match header {
            0xf6 | 0xf7 => (1, Self::new(bits & 1, 1)),
            0xd8..=0xdb => (2, Self::new(bits & 3, 2)),
            0xf8..=0xff => (3, Self::new(bits & 7, 3)),
            0xdc..=0xdf => (4, Self::new([0b1110, 0, 0b1010, 0b0101][header as usize % 4], 4)),
            0xd5..=0xd7 | 0xf5 => {
                let pattern = if header == 0xf5 { 0 } else { header as usize % 4 };
                (5, Self::new([0b11110, 0, 0b01010, 0b10101][pattern], 5))
            }
            _ => {
                let taken = (header & 0x1f) as u32 + 3;
                (6, Self::new(((1 << taken) - 1) | (!bits >> 5 & 1) << taken, taken + 1))
            }
        }
    }

    /// Takes the oldest atoms that fit one packet, and gives its header.
    pub(super) fn take_packet(&mut self) -> Option<u8> {
        let (count, taken) = (self.len(), (self.bits().trailing_ones() as usize).min(24));
        let format_6 = match taken {
            24 => 0xd4,
            3.. if taken < count => 0xe0 + (taken - 3) as u8,
            4.. => 0xc0 + (taken - 4) as u8,
            _ => 0xf5,
        };
        let low = self.marked as u8;
        let headers = [format_6, 0xd5, 0xd6, 0xd7, 0xdc, 0xdd, 0xde, 0xdf];
        let mut headers = headers.into_iter().chain([0xf8 | low, 0xd8 | low & 3, 0xf6 | low & 1]);
        let header = headers.find(|&header| {
            let atoms = Self::of_header(header);
            atoms.len() <= count && self.marked % (1 << atoms.len()) == atoms.bits()
        })?;
        self.marked >>= Self::of_header(header).len();
        Some(header)
    }
}

/// Takes up to [`MAX`](Self::MAX) atoms, and leaves the rest in the iterator.
impl FromIterator<bool> for Atoms {
    fn from_iter<I: IntoIterator<Item = bool>>(atoms: I) -> Self {
        let add = |(bits, count), is_taken| (bits | u64::from(is_taken) << count, count + 1);
        let (bits, count) = atoms.into_iter().take(Self::MAX).fold((0, 0), add);
        Self::new(bits, count)
    }
}

impl fmt::Display for Atoms {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().try_for_each(|is_taken| f.write_char(if is_taken { 'E' } else { 'N' }))
    }
}

impl fmt::Debug for Atoms {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
