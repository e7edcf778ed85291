use std::{
    io,
    path::{Path, PathBuf},
};

use crate::BuildId;

/// Why a binary cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// There is no such file.
    NotFound,
    /// The file is from another build: its build id differs, or a kernel's anchor does not fit.
    WrongBuildId,
    /// Nothing shows that the file is the one that ran.
    Unverified,
    /// The file is for another architecture than the recording.
    WrongArch,
    /// The file cannot be opened, or is not a regular file.
    Unreadable,
    /// The file is damaged, or not of the expected format.
    Malformed,
    /// The kernel replaced the addresses in its kallsyms with zeros.
    HiddenAddresses,
    /// Reading it takes a Cargo feature that is off.
    FeatureOff,
}

/// A binary that cannot be used. It prints as one line: the file, the cause, and what to do.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", one_line(.path.as_deref(), .cause))]
pub struct Error {
    path: Option<PathBuf>,
    cause: Cause,
}

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error("{1}")]
    Custom(ErrorKind, String),
    #[error("not found; check the path")]
    Absent,
    #[error("not found{}; {advice}", with_id(.build_id))]
    Exhausted { build_id: Option<BuildId>, advice: &'static str },
    #[error("has {}, but {expected} is needed; supply the file of that build", id_or_none(.found))]
    WrongBuildId { expected: BuildId, found: Option<BuildId> },
    #[error(
        "may not be the file that ran: no build id was recorded, and {0}; supply a symfs \
         directory that holds the right one (/ if this is it)"
    )]
    Unverified(Doubt),
    #[error(
        "is not the file that ran, which had another inode, as in a container, and the recorded \
         build id may have been read from this one; supply a symfs directory that holds the right \
         one (/ if they are alike)"
    )]
    Hidden,
    #[error(
        "changed while it was being recorded, and the recorded build id may have been read after \
         that; supply a symfs directory that holds the one that ran (/ if they are alike)"
    )]
    ChangedMeanwhile,
    #[error(
        "has no symbol `{0}` to place the kernel by; supply its unstripped vmlinux or kallsyms"
    )]
    NoAnchor(String),
    #[error(
        "has `{0}` where the recorded kernel cannot have had it; supply that kernel's kallsyms"
    )]
    MisplacedAnchor(String),
    #[error("cannot be read: {0}; check the path and its permissions")]
    Io(String),
    #[error("is not a regular file; supply a copy that is")]
    NotRegular,
    #[error("is not a usable ELF file ({0}); supply an intact copy")]
    NotElf(String),
    #[error("is not a usable jitdump ({0}); let the runtime exit, so that it writes the file out")]
    NotJitDump(&'static str),
    #[error("is damaged or cut off at byte {0}; only its whole records are used")]
    DamagedJitDump(usize),
    #[error("passes the limit of {0} functions; the rest are left out")]
    LongJitDump(usize),
    #[error("its {0} cannot be used ({1}); supply an intact copy")]
    Damaged(&'static str, String),
    #[error(
        "is from another build than its binary, so inlined calls are left out; supply that build's"
    )]
    OtherSplitUnit,
    #[error(
        "shares DWARF in {0}, which is missing or from another build; supply it to name inlined calls"
    )]
    NoSupplement(String),
    #[error("lists no kernel symbols; supply an unstripped vmlinux or a copy of /proc/kallsyms")]
    NoKernelSymbols,
    #[error("shows every address as zero; read it as root, or lower sysctl kernel.kptr_restrict")]
    HiddenAddresses,
    #[error("has {0}, which need the Cargo feature `{1}`")]
    #[allow(dead_code, reason = "no feature may be off")]
    FeatureOff(&'static str, &'static str),
}

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Doubt {
    #[error("the recording is from the host `{0}`")]
    OtherHost(String),
    #[error("that one had another inode, as in a container or before a rebuild")]
    OtherInode,
    #[error("no inode either")]
    NoInode,
    #[error("it has changed since")]
    Changed,
    #[error("it was written in another boot")]
    OtherBoot,
}

impl Error {
    /// An error for your own [`Find`](crate::Find). The message should name the file.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Cause::Custom(kind, message.into()).into()
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        match self.cause {
            Cause::Custom(kind, _) => kind,
            Cause::Absent | Cause::Exhausted { .. } | Cause::NoSupplement(_) => ErrorKind::NotFound,
            Cause::WrongBuildId { .. }
            | Cause::OtherSplitUnit
            | Cause::NoAnchor(_)
            | Cause::MisplacedAnchor(_) => ErrorKind::WrongBuildId,
            Cause::Unverified(_) | Cause::Hidden | Cause::ChangedMeanwhile => ErrorKind::Unverified,
            Cause::Io(_) | Cause::NotRegular => ErrorKind::Unreadable,
            Cause::NotJitDump(_) | Cause::DamagedJitDump(_) | Cause::LongJitDump(_) => {
                ErrorKind::Malformed
            }
            Cause::NotElf(_) | Cause::Damaged(..) | Cause::NoKernelSymbols => ErrorKind::Malformed,
            Cause::HiddenAddresses => ErrorKind::HiddenAddresses,
            Cause::FeatureOff(..) => ErrorKind::FeatureOff,
        }
    }

    /// The file at fault, or the name that was sought.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// Says which file is at fault.
    #[must_use]
    pub fn in_file(self, path: impl Into<PathBuf>) -> Self {
        Self { path: Some(path.into()), ..self }
    }
}

impl From<Cause> for Error {
    fn from(cause: Cause) -> Self {
        Self { path: None, cause }
    }
}

impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Self::Absent,
            _ => Self::Io(error.to_string()),
        }
    }
}

impl From<object::Error> for Cause {
    fn from(error: object::Error) -> Self {
        Self::NotElf(error.to_string())
    }
}

fn one_line(path: Option<&Path>, cause: &Cause) -> String {
    let message = match (path, cause) {
        (Some(path), cause) => format!("{}: {cause}", path.display()),
        (None, Cause::Custom(_, message)) => message.clone(),
        (None, cause) => format!("the file {cause}"),
    };
    // A recorded name may hold a newline or a terminal's escape codes.
    let mut line = String::new();
    for c in message.chars() {
        if c.is_control() { line.extend(c.escape_default()) } else { line.push(c) }
    }
    line
}

fn with_id(id: &Option<BuildId>) -> String {
    id.map_or_else(String::new, |id| format!(" with build id {id}"))
}

fn id_or_none(id: &Option<BuildId>) -> String {
    id.map_or_else(|| "no build id".into(), |id| format!("build id {id}"))
}
