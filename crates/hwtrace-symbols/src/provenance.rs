//! What a recording says of a file besides its path and build id.

use std::{path::Path, time::SystemTime};

/// Where and when a file was mapped. Without a build id, only this ties it to a file of this host.
///
/// A [`Finder`](crate::Finder) then takes the file at the recorded path if all of these hold:
///
/// - The recording names no other host.
/// - The file has the recorded inode. If none was recorded, the file lies in the recording's own
///   directory, as it does where the two were made together.
/// - The file has not changed since it was mapped, as far as that time is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[must_use]
pub struct Provenance<'a> {
    pub(crate) host: Option<&'a str>,
    pub(crate) inode: Option<Inode>,
    pub(crate) mapped_by: Option<SystemTime>,
    pub(crate) recording: Option<&'a Path>,
    pub(crate) started: Option<SystemTime>,
}

impl<'a> Provenance<'a> {
    /// A file of which nothing is known, and which no file of this host is taken for.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the recorded host's name, as `uname -n` prints it.
    pub fn host(self, host: Option<&'a str>) -> Self {
        Self { host, ..self }
    }

    /// Sets the file's inode.
    ///
    /// Beside a build id, it says that the id was read later from the path. That id is not believed
    /// if it is of another file which lay there at the time, or of one that changed before the
    /// recording ended.
    pub fn inode(self, inode: Option<Inode>) -> Self {
        Self { inode, ..self }
    }

    /// Sets a time by which the file had been mapped. The earliest such is the best.
    pub fn mapped_by(self, time: Option<SystemTime>) -> Self {
        Self { mapped_by: time, ..self }
    }

    /// Sets the time of day that the recording's header gives, exactly.
    ///
    /// The [cache](crate::BuildIdCache) knows by this what was kept for that recording alone.
    pub fn started(self, time: Option<SystemTime>) -> Self {
        Self { started: time, ..self }
    }

    /// Sets where the recording itself is.
    pub fn recording(self, path: Option<&'a Path>) -> Self {
        Self { recording: path, ..self }
    }
}

/// A file's place in a file system, as an MMAP2 record gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Inode {
    /// The device's major and minor number.
    pub device: (u32, u32),
    /// The inode's number.
    pub number: u64,
    /// What tells the file from earlier ones of that number. `/proc/PID/maps` gives none.
    pub generation: Option<u64>,
}

/// Why a binary is taken for the one that ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Evidence {
    /// `build-id`: it has the recorded build id, or is cached under that.
    BuildId,
    /// `inode`: it is the inode that was mapped, and has not changed since.
    Inode,
    /// `same-directory`: it lies beside the recording, and has not changed since.
    SameDirectory,
    /// `saved`: the recorder copied it for this recording.
    Saved,
    /// `running-kernel`: it belongs to the running kernel, which is the recorded one.
    RunningKernel,
    /// `process-id`: it describes the process with the recorded id, in the recorded boot.
    ProcessId,
    /// `given`: you named it, or its symfs.
    Given,
}

impl Evidence {
    /// Its name, such as `build-id`.
    pub fn name(self) -> &'static str {
        match self {
            Self::BuildId => "build-id",
            Self::Inode => "inode",
            Self::SameDirectory => "same-directory",
            Self::Saved => "saved",
            Self::RunningKernel => "running-kernel",
            Self::ProcessId => "process-id",
            Self::Given => "given",
        }
    }
}
