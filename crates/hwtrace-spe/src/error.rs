//! What the decoder reports in place of a record.

/// A record that was lost. Decoding goes on after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("{kind} at offset {offset:#x}")]
pub struct Error {
    kind: ErrorKind,
    offset: u64,
}

/// Why a record was lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// It holds a byte that begins no packet, or an operation of the reserved class.
    #[error("bad SPE packet")]
    BadPacket,
    /// The stream ended, or another record began, before its terminator.
    #[error("unfinished SPE record")]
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
