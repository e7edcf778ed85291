//! The files in which JIT compilers describe their code, where those go away with a container.
//!
//! They grow for as long as their process runs, so they are held open and copied at its end.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use hwtrace_abi::Pid;
use nix::libc::{O_NOFOLLOW, O_PATH};

use super::round::{Key, Mapped};
use crate::mapped_file::{Inode, MappedFile};
use crate::procfs;

/// Each takes up to two descriptors.
const MAX_WATCHED: usize = 256;
const INTERVAL: Duration = Duration::from_millis(250);

/// A process's perf map, or with its mapping, its jitdump.
pub(super) struct JitFile {
    pub(super) pid: Pid,
    pub(super) dump: Option<Mapped>,
    /// A container's files may be deleted as soon as it has ended.
    file: Option<File>,
    /// The directory and the name of a map. Some runtimes write that only as they exit.
    place: Option<(File, String)>,
}

impl JitFile {
    pub(super) fn take_file(&mut self) -> Option<File> {
        self.open().or(self.file.take())
    }

    fn open(&self) -> Option<File> {
        let (directory, name) = self.place.as_ref()?;
        // A link would lead to a file of ours, and opening a FIFO or a device has effects.
        let handle = open_path(&format!("{}/{name}", path_of(directory)), O_NOFOLLOW)?;
        handle.metadata().ok()?.is_file().then(|| File::open(path_of(&handle)).ok())?
    }
}

#[derive(Default)]
pub(super) struct JitFiles {
    watched: HashMap<(Pid, Option<Key>), JitFile>,
    checked: Option<Instant>,
}

impl JitFiles {
    /// Watches for a process's perf map, unless that is where a reader will look anyway.
    pub(super) fn watch_map(&mut self, pid: Pid) {
        if self.watched.len() >= MAX_WATCHED || self.watched.contains_key(&(pid, None)) {
            return;
        }
        let Some(directory) = open_path(&format!("/proc/{pid}/root/tmp"), 0) else { return };
        let own = procfs::innermost_pid(pid).unwrap_or(pid);
        if own != pid || !is_at(&directory, b"/tmp") {
            let place = Some((directory, format!("perf-{own}.map")));
            self.watched.insert((pid, None), JitFile { pid, dump: None, file: None, place });
        }
    }

    /// The same, for a mapping that announces a jitdump.
    pub(super) fn watch_dump(&mut self, mapped: Mapped) {
        let (Key::Inode(inode, path), pid) = (&mapped.key, mapped.pid) else { return };
        let inode = Inode { device: inode.device, number: inode.number };
        let file = MappedFile::open(pid, &mapped.addresses, path, inode).and_then(|it| it.read());
        // A container's next run has the same process id, and so writes over it even on a shared disk.
        let is_contained = procfs::innermost_pid(pid).is_some_and(|own| own != pid);
        let is_transient = file.as_ref().is_some_and(|file| is_contained || !is_at(file, path));
        if is_transient && self.watched.len() < MAX_WATCHED {
            let key = (pid, Some(mapped.key.clone()));
            self.watched.insert(key, JitFile { pid, dump: Some(mapped), file, place: None });
        }
    }

    /// Gives the files of the processes that have ended.
    pub(super) fn ended(&mut self) -> Vec<JitFile> {
        if self.checked.is_some_and(|checked| checked.elapsed() < INTERVAL) {
            return Vec::new();
        }
        self.checked = Some(Instant::now());
        for watched in self.watched.values_mut().filter(|watched| watched.file.is_none()) {
            watched.file = watched.open();
        }
        let has_ended = |pid: Pid| !Path::new(&format!("/proc/{pid}")).exists();
        self.watched.extract_if(|_, it| has_ended(it.pid)).map(|(_, file)| file).collect()
    }

    pub(super) fn all(&mut self) -> Vec<JitFile> {
        self.watched.drain().map(|(_, file)| file).collect()
    }
}

pub(super) fn is_dump(mapped: &Mapped) -> bool {
    let name = mapped.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    let name = name.strip_suffix(b" (deleted)").unwrap_or(name);
    name.starts_with(b"jit-") && name.ends_with(b".dump")
}

fn is_at(file: &File, path: &[u8]) -> bool {
    let both = file.metadata().ok().zip(fs::metadata(OsStr::from_bytes(path)).ok());
    both.is_some_and(|(a, b)| (a.dev(), a.ino()) == (b.dev(), b.ino()))
}

fn open_path(path: &str, flags: i32) -> Option<File> {
    File::options().read(true).custom_flags(O_PATH | flags).open(path).ok()
}

fn path_of(handle: &File) -> String {
    format!("/proc/self/fd/{}", handle.as_raw_fd())
}
