use std::io;
use std::path::Path;

/// Why a sink cannot be used. It prints as one line, with the cause and, if there is one, the cure.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The machine shows no CoreSight devices, or no sink or tracer among them.
    NoDevices,
    /// No sink that perf events can use has this name, address or id, or several have.
    NoSuchSink,
    /// A CPU has no tracer, or its tracer does not lead to the sink.
    NoPath,
    /// A trace that was started through sysfs has the sink, or a CPU's tracer.
    InUse,
    /// More CPUs would share the sink than there are trace ids for.
    TooManyCpus,
    /// This kernel can choose a sink only for a trace that follows threads on any CPU.
    PerThreadOnly,
    /// The kernel refused the ioctl, or a write to sysfs.
    Refused,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(crate) fn unwritable(path: &Path, cause: &io::Error) -> Self {
        let is_forbidden = cause.kind() == io::ErrorKind::PermissionDenied;
        let cure = if is_forbidden { "; on this kernel only root can choose a sink" } else { "" };
        Self::new(ErrorKind::Refused, format!("cannot write {}: {cause}{cure}", path.display()))
    }

    /// The cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}
