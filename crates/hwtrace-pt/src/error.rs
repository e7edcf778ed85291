use core::fmt;

/// A place where control flow was lost. Decoding goes on where the trace next gives an address.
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The bytes are no packet, or none that may stand there. Decoding resumes at the next PSB.
    BadPacket,
    /// The core dropped packets, as it made them faster than it could write them.
    Overflow,
    /// No code was lent for the address.
    MissingCode,
    /// The bytes at the address are no instruction.
    BadInstruction,
    /// The packet cannot have come from this code.
    Mismatch,
    /// A compressed return belongs to a call that was lost in an earlier error.
    UnknownReturn,
    /// The code jumps in a circle, though the trace goes on.
    EndlessLoop,
    /// A whole trace has no PSB, so that none of it can be decoded.
    NoPsb,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.kind {
            ErrorKind::BadPacket => "bad packet",
            ErrorKind::Overflow => "overflow",
            ErrorKind::MissingCode => "no code",
            ErrorKind::BadInstruction => "bad instruction",
            ErrorKind::Mismatch => "trace and code disagree",
            ErrorKind::UnknownReturn => "return from an unknown call",
            ErrorKind::EndlessLoop => "endless loop",
            ErrorKind::NoPsb => "no PSB to start at",
        })?;
        self.ip.map_or(Ok(()), |ip| write!(f, " at {ip:#x}"))?;
        write!(f, ", at byte {} of the trace", self.offset)
    }
}

impl core::error::Error for Error {}
