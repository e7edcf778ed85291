use std::fmt;

const CAPACITY: usize = 20;
/// The lengths that linkers write: SHA-1, MD5 or UUID, and lld's fast hash.
const USUAL_LENGTHS: [usize; 3] = [CAPACITY, 16, 8];

/// The hash that a linker stamps on a binary, cut to the 20 bytes that perf keeps.
///
/// It prints as hexadecimal. Compare ids from different sources with [`matches`](Self::matches).
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BuildId {
    padded: [u8; CAPACITY],
    length: u8,
}

impl BuildId {
    /// The id that starts with these bytes, or `None` if they are empty or all zero.
    pub fn new(bytes: &[u8]) -> Option<Self> {
        let length = bytes.len().min(CAPACITY);
        let mut padded = [0; CAPACITY];
        padded[..length].copy_from_slice(&bytes[..length]);
        (padded != [0; CAPACITY]).then_some(Self { padded, length: length as u8 })
    }

    /// The id's bytes.
    pub fn as_bytes(&self) -> &[u8] {
        &self.padded[..self.length.into()]
    }

    /// Whether both name the same build. Old perf files pad a short id with zeros.
    pub fn matches(&self, other: &BuildId) -> bool {
        self.padded == other.padded
    }

    /// The forms in which a file name may hold this id, with and without padding.
    pub(crate) fn spellings(&self) -> impl Iterator<Item = &[u8]> {
        let others = USUAL_LENGTHS.into_iter().filter(|&length| {
            length != usize::from(self.length)
                && self.padded[length..].iter().all(|&byte| byte == 0)
        });
        [self.as_bytes()].into_iter().chain(others.map(|length| &self.padded[..length]))
    }
}

impl fmt::Display for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex(self.as_bytes()))
    }
}

impl fmt::Debug for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "BuildId({self})")
    }
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
