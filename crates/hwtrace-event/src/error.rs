use std::fmt::Display;
use std::io;

/// Why a request failed. It prints as one line, with the cause and, if there is one, the cure.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    errno: Option<i32>,
    message: String,
}

/// The cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// `perf_event_paranoid`, a seccomp filter or the target's owner forbids it.
    Permission,
    /// The rings need more memory than this user may lock.
    LockedMemory,
    /// The kernel could not allocate it.
    OutOfMemory,
    /// No PMU has this name, or offers this event.
    NoSuchPmu,
    /// The PMU is in use.
    Busy,
    /// No file descriptor is left.
    TooManyOpenFiles,
    /// The thread does not exist, or has ended.
    NoSuchProcess,
    /// The CPU does not exist, or is offline.
    NoSuchCpu,
    /// The frequency is above `perf_event_max_sample_rate`.
    Frequency,
    /// The kernel has no `perf_event_open`.
    NoPerfEvents,
    /// The kernel, the PMU or the architecture lacks a feature.
    Unsupported,
    /// The request makes no sense to the kernel, or a value does not fit.
    Invalid,
    /// Some text is not an event or a list of CPUs.
    Syntax,
    /// The kernel does not relate the CPU's counter to perf time. Many machines are like that.
    NoConversion,
    /// The kernel kept changing the [`Page`](crate::Page) during a read. Another try may succeed.
    Contended,
    /// A ring holds something that the kernel cannot have written.
    Corrupt,
    /// Some other failure of a system call.
    Io,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, errno: None, message: message.into() }
    }

    /// A failure for which there is no better explanation than the system's own.
    pub(crate) fn os(action: impl Display, error: impl Into<io::Error>) -> Self {
        let error = error.into();
        let kind = match error.kind() {
            io::ErrorKind::PermissionDenied => ErrorKind::Permission,
            io::ErrorKind::OutOfMemory => ErrorKind::OutOfMemory,
            io::ErrorKind::ResourceBusy => ErrorKind::Busy,
            io::ErrorKind::Unsupported => ErrorKind::Unsupported,
            io::ErrorKind::InvalidInput => ErrorKind::Invalid,
            _ => ErrorKind::Io,
        };
        Self { kind, errno: error.raw_os_error(), message: format!("cannot {action}: {error}") }
    }

    pub(crate) fn with_errno(self, errno: i32) -> Self {
        Self { errno: Some(errno), ..self }
    }

    /// The cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The kernel's error number, if a system call failed.
    pub fn errno(&self) -> Option<i32> {
        self.errno
    }
}
