use core::fmt;

/// One call in progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub(crate) address: u64,
    pub(crate) is_return_address: bool,
    pub(crate) is_guess: bool,
}

impl Frame {
    /// Where the function was interrupted or, in a caller, where it will go on.
    ///
    /// It has no pointer signature and no Thumb bit.
    #[inline]
    pub fn address(self) -> u64 {
        self.address
    }

    /// Whether the address follows a call. It does not in the sampled function, in a signal's
    /// trampoline, or in the function that the signal interrupted.
    #[inline]
    pub fn is_return_address(self) -> bool {
        self.is_return_address
    }

    /// The address whose function and line to look up. What follows a call may be another's.
    #[inline]
    pub fn lookup_address(self) -> u64 {
        self.address.wrapping_sub(self.is_return_address.into())
    }

    /// Whether it was found through a frame pointer, for want of anything better.
    ///
    /// If the function before it keeps no frame pointer, then calls are missing between the two.
    #[inline]
    pub fn is_guess(self) -> bool {
        self.is_guess
    }
}

/// Why a [`Backtrace`] goes no further.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum End {
    /// `root`: the last frame has no caller, so the stack is whole.
    Root,
    /// `copy-ended`: the rest lies outside the copy of the stack.
    CopyEnded,
    /// `missing-binary`: the last frame's binary was not found.
    MissingBinary,
    /// `no-tables`: nothing describes the last frame's function.
    NoTables,
    /// `bad-tables`: what describes the last frame's function is damaged or not supported.
    BadTables,
    /// `missing-register`: the next step needs a register that was not sampled, or not saved.
    MissingRegister,
    /// `unmapped`: the sampled address or the next return address is in no known code.
    Unmapped,
    /// `no-progress`: the next frame would not lie above the last.
    NoProgress,
}

impl End {
    /// Its name, in lower-case words joined by hyphens.
    pub fn name(self) -> &'static str {
        match self {
            Self::Root => "root",
            Self::CopyEnded => "copy-ended",
            Self::MissingBinary => "missing-binary",
            Self::NoTables => "no-tables",
            Self::BadTables => "bad-tables",
            Self::MissingRegister => "missing-register",
            Self::Unmapped => "unmapped",
            Self::NoProgress => "no-progress",
        }
    }
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The calls that were in progress at a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Backtrace<'u> {
    pub(crate) frames: &'u [Frame],
    pub(crate) end: End,
}

impl<'u> Backtrace<'u> {
    /// The frames, innermost first. There are none only if the program counter was not sampled.
    #[inline]
    pub fn frames(&self) -> &'u [Frame] {
        self.frames
    }

    /// Why there are no more.
    #[inline]
    pub fn end(&self) -> End {
        self.end
    }
}
