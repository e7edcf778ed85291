use std::fmt;

/// The smallest page size of any Linux port.
pub(crate) const PAGE_SIZE: u64 = 0x1000;

/// A position in a binary's file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileOffset(pub u64);

impl fmt::LowerHex for FileOffset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for FileOffset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// An address as a binary's own tables state it, wherever the binary was loaded.
///
/// This is what `nm` prints and `addr2line` takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkAddress(pub u64);

impl fmt::LowerHex for LinkAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for LinkAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// Where a part of a binary was in memory: the numbers of an MMAP record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mapping {
    start: u64,
    length: u64,
    offset: u64,
}

impl Mapping {
    /// A mapping of `length` bytes at the address `start`, from `offset` bytes into the file.
    pub fn new(start: u64, length: u64, offset: u64) -> Self {
        Self { start, length, offset }
    }

    /// The run-time address of the first byte.
    pub fn start(&self) -> u64 {
        self.start
    }

    /// The length in bytes.
    pub fn length(&self) -> u64 {
        self.length
    }

    /// The position of the first byte in the file.
    pub fn offset(&self) -> FileOffset {
        FileOffset(self.offset)
    }

    pub(crate) fn contains(&self, address: u64) -> bool {
        address.checked_sub(self.start).is_some_and(|distance| distance < self.length)
    }

    pub(crate) fn file_offset(&self, address: u64) -> Option<FileOffset> {
        address.checked_sub(self.start)?.checked_add(self.offset).map(FileOffset)
    }
}
