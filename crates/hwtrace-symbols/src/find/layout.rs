//! Where things lie in a build-id cache and in an archive.

use std::{
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use super::paths;
use crate::{BuildId, Inode};

/// The cache's name, in a home directory or a symfs.
pub(crate) const CACHE: &str = ".debug";
/// Where an archive has the kernel's symbols and code.
pub(crate) const KCORE_DIR: &str = "kcore_dir";
/// Where an archive has files that share a path, and that no build id tells apart.
pub(crate) const INODES: &str = "[inodes]";

/// What names a recording's own directories in the cache.
pub(crate) fn stamp(started: SystemTime) -> String {
    started.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_micros().to_string()
}

/// It has a directory for each recording, with the files that have no build id.
pub(crate) fn recordings(cache: &Path) -> PathBuf {
    cache.join("[hwtrace]")
}

/// It has a directory for each copy, as `perf buildid-cache --kcore` makes them.
pub(crate) fn kernel_copies(cache: &Path, kernel: Option<BuildId>) -> PathBuf {
    cache.join("[kernel.kcore]").join(kernel.map_or_else(|| "unknown".into(), |id| id.to_string()))
}

/// The directory for the `elf` and `debug`, or the `dump`, of a file with no build id.
pub(crate) fn by_inode(root: &Path, path: &[u8], inode: Inode) -> PathBuf {
    paths::under(root, path).join(format!("{}.{}", inode.number, inode.generation.unwrap_or(0)))
}

pub(crate) fn jit_map(root: &Path, pid: u32) -> PathBuf {
    root.join("tmp").join(format!("perf-{pid}.map"))
}

/// Where an archive has a module that has no build id.
pub(crate) fn module(root: &Path, name: &[u8]) -> PathBuf {
    paths::under(root, [b"[", name, b"]"].concat())
}

/// Where an archive has a `.dwo` file, whose own path may be that of another build's.
pub(crate) fn split_unit(root: &Path, id: u64) -> PathBuf {
    root.join("[dwo]").join(format!("{id:016x}.dwo"))
}

/// The entries of a directory whose names are times.
pub(crate) fn newest_first(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort_by(|a, b| b.cmp(a));
    paths
}
