use core::fmt;

/// A place where control flow was lost. Decoding goes on where the trace next gives an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("{kind}{}, at byte {offset} of the trace", At(*.ip))]
pub struct Error {
    pub(crate) kind: ErrorKind,
    pub(crate) offset: u64,
    pub(crate) ip: Option<u64>,
}

impl Error {
    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// An offset in the trace that lies in the last packet that had been read.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The address that the walk had reached.
    pub fn ip(&self) -> Option<u64> {
        self.ip
    }
}

/// Why control flow was lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The bytes are no packet, or none that may stand there. Decoding resumes at the next PSB.
    #[error("bad packet")]
    BadPacket,
    /// The core dropped packets, as it made them faster than it could write them.
    #[error("overflow")]
    Overflow,
    /// No code was lent for the address.
    #[error("no code")]
    MissingCode,
    /// The bytes at the address are no instruction.
    #[error("bad instruction")]
    BadInstruction,
    /// The packet cannot have come from this code.
    #[error("trace and code disagree")]
    Mismatch,
    /// A compressed return belongs to a call that was lost in an earlier error.
    #[error("return from an unknown call")]
    UnknownReturn,
    /// The code jumps in a circle, though the trace goes on.
    #[error("endless loop")]
    EndlessLoop,
    /// A whole trace has no PSB, so that none of it can be decoded.
    #[error("no PSB to start at")]
    NoPsb,
}

/// Prints an address, if there is one.
struct At(Option<u64>);

impl fmt::Display for At {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(ip) => write!(f, " at {ip:#x}"),
            None => Ok(()),
        }
    }
}
