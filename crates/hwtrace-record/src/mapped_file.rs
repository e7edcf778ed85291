//! Finds the very file that a process has mapped, which the one at its path may not be.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::time::{Duration, SystemTime};

use hwtrace_abi::Pid;
use hwtrace_symbols::BuildId;
use nix::libc::O_PATH;
use nix::sys::stat::makedev;

use crate::procfs;

/// A file, as the kernel's records and `/proc/PID/maps` identify it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Inode {
    pub(crate) device: (u32, u32),
    pub(crate) number: u64,
}

#[derive(Debug)]
pub(crate) struct MappedFile {
    /// It only names the file, so opening it had no effect on a device or a FIFO.
    handle: File,
    metadata: Metadata,
}

impl MappedFile {
    pub(crate) fn open(pid: Pid, range: &Range<u64>, path: &[u8], inode: Inode) -> Option<Self> {
        let open = |path: &[u8]| {
            let mut options = File::options();
            let handle =
                options.read(true).custom_flags(O_PATH).open(OsStr::from_bytes(path)).ok()?;
            let file = Self { metadata: handle.metadata().ok()?, handle };
            file.is(inode, pid).then_some(file)
        };
        let in_proc = |rest: &[u8]| open(&[format!("/proc/{pid}/").as_bytes(), rest].concat());
        // `map_files` and `exe` lead even to a deleted file, but the first takes privilege.
        in_proc(format!("map_files/{:x}-{:x}", range.start, range.end).as_bytes())
            .or_else(|| in_proc(&[b"root", path].concat()))
            .or_else(|| in_proc(b"exe"))
            .or_else(|| open(path))
    }

    fn is(&self, inode: Inode, pid: Pid) -> bool {
        let (major, minor) = inode.device;
        // On btrfs and overlayfs, `stat` gives another device than the mount and its mappings have.
        self.metadata.ino() == inode.number
            && (self.metadata.dev() == makedev(major.into(), minor.into())
                || procfs::mount_device(&self.handle, pid) == Some(inode.device))
    }

    /// When it was last written, renamed or made.
    pub(crate) fn changed(&self) -> SystemTime {
        let seconds = self.metadata.ctime().try_into().unwrap_or(0);
        SystemTime::UNIX_EPOCH + Duration::new(seconds, self.metadata.ctime_nsec() as u32)
    }

    pub(crate) fn build_id(&self) -> Option<BuildId> {
        BuildId::of_file(self.link())
    }

    pub(crate) fn read(&self) -> Option<File> {
        self.metadata.is_file().then(|| File::open(self.link()).ok())?
    }

    fn link(&self) -> String {
        format!("/proc/self/fd/{}", self.handle.as_raw_fd())
    }
}
