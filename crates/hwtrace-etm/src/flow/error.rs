use core::fmt;

/// A place where control flow was lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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

    /// The offset in the trace of the packet at fault, or of the first in a row of atom packets.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The address that the walk had reached.
    pub fn ip(&self) -> Option<u64> {
        self.ip
    }
}

/// Why control flow was lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The bytes are no packet, or none that may stand there. Decoding resumes at the next A-sync.
    BadPacket,
    /// A packet lacks its end.
    CutPacket,
    /// Trace lies before the first A-sync, as in a buffer that has wrapped.
    NoSync,
    /// The tracer dropped packets, as it made them faster than it could write them.
    Overflow,
    /// The tracer was set up for data trace, so that loads or stores take atoms. That is not followed.
    DataTrace,
    /// No code was lent for the address.
    MissingCode,
    /// The instruction at the address is undefined, yet the trace goes on past it.
    BadInstruction,
    /// The trace cannot have come from this code.
    Mismatch,
    /// The return stack directs a branch, but the call was lost in an earlier error.
    UnknownReturn,
    /// A Q packet counts instructions, and does not say which way their branches went.
    UnknownPath,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.kind {
            ErrorKind::BadPacket => "bad packet",
            ErrorKind::CutPacket => "cut packet",
            ErrorKind::NoSync => "no A-sync to start at",
            ErrorKind::Overflow => "overflow",
            ErrorKind::DataTrace => "data trace, which is not decoded",
            ErrorKind::MissingCode => "no code",
            ErrorKind::BadInstruction => "bad instruction",
            ErrorKind::Mismatch => "trace and code disagree",
            ErrorKind::UnknownReturn => "return from an unknown call",
            ErrorKind::UnknownPath => "path not traced",
        })?;
        self.ip.map_or(Ok(()), |ip| write!(f, " at {ip:#x}"))?;
        write!(f, ", at byte {} of the trace", self.offset)
    }
}

impl core::error::Error for Error {}
