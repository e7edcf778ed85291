use core::fmt;

/// A place where control flow was lost.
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

    /// The offset in the trace of the packet at fault, or of the first in a sequence of atom packets.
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
    /// The bytes are no packet, or none that may stand there. Decoding resumes at the next A-sync.
    #[error("bad packet")]
    BadPacket,
    /// A packet lacks its end.
    #[error("cut packet")]
    CutPacket,
    /// Trace lies before the first A-sync, as in a buffer that has wrapped.
    #[error("no A-sync to start at")]
    NoSync,
    /// The tracer dropped packets, as it made them faster than it could write them.
    #[error("overflow")]
    Overflow,
    /// The tracer was set up for data trace, so that loads or stores take atoms. That is not followed.
    #[error("data trace, which is not decoded")]
    DataTrace,
    /// No code was lent for the address.
    #[error("no code")]
    MissingCode,
    /// The instruction at the address is undefined, yet the trace goes on past it.
    #[error("bad instruction")]
    BadInstruction,
    /// The trace cannot have come from this code.
    #[error("trace and code disagree")]
    Mismatch,
    /// The return stack directs a branch, but the call was lost in an earlier error.
    #[error("return from an unknown call")]
    UnknownReturn,
    /// A Q packet counts instructions, and does not say which way their branches went.
    #[error("path not traced")]
    UnknownPath,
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
