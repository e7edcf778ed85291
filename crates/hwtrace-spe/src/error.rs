//! What the decoder reports in place of a record.

use core::fmt;

/// A record that was lost. Decoding goes on after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Error {
    kind: ErrorKind,
    offset: u64,
}

/// Why a record was lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// It holds a byte that begins no packet, or an operation of the reserved class.
    BadPacket,
    /// The stream ended, or another record began, before its terminator.
    CutRecord,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, offset: u64) -> Self {
        Self { kind, offset }
    }

    /// Why the record was lost.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The offset in the stream of the first bad packet, or of a cut record's first packet.
    pub fn offset(&self) -> u64 {
        self.offset
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let offset = self.offset;
        match self.kind {
            ErrorKind::BadPacket => write!(f, "bad SPE packet at offset {offset:#x}"),
            ErrorKind::CutRecord => write!(f, "the SPE record at offset {offset:#x} has no end"),
        }
    }
}

impl core::error::Error for Error {}
