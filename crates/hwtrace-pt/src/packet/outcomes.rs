use core::fmt::{self, Write};

/// A TNT packet's bits: whether each of up to 47 branches was taken. It prints as in `TNNT`, oldest first.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Outcomes {
    /// As in a packet: a 1, and below it the outcomes, with the oldest highest.
    marked: u64,
}

impl Outcomes {
    /// The most that a packet holds.
    pub const MAX: usize = 47;

    /// How many there are.
    #[inline]
    pub fn len(self) -> usize {
        (self.marked | 1).ilog2() as usize
    }

    /// Whether there are none.
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// The outcomes in the low [`len`](Self::len) bits, with the oldest highest and 1 for taken.
    #[inline]
    pub fn bits(self) -> u64 {
        self.marked ^ 1 << self.len()
    }

    /// Whether each was taken, oldest first.
    pub fn iter(self) -> impl ExactSizeIterator<Item = bool> {
        (0..self.len()).rev().map(move |bit| self.marked >> bit & 1 == 1)
    }

    #[inline]
    pub(super) fn from_marked(marked: u64) -> Self {
        Self { marked }
    }

    pub(super) fn marked(self) -> u64 {
        self.marked
    }
}

/// Takes up to [`MAX`](Self::MAX) outcomes, and leaves the rest in the iterator.
impl FromIterator<bool> for Outcomes {
    fn from_iter<I: IntoIterator<Item = bool>>(outcomes: I) -> Self {
        let outcomes = outcomes.into_iter().take(Self::MAX);
        Self { marked: outcomes.fold(1, |marked, taken| marked << 1 | u64::from(taken)) }
    }
}

impl fmt::Display for Outcomes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().try_for_each(|taken| f.write_char(if taken { 'T' } else { 'N' }))
    }
}

impl fmt::Debug for Outcomes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
