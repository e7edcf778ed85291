//! Builds this host's paths from recorded ones.

use std::path::{Component, Path, PathBuf};

use crate::build_id::hex;

/// The place of a recorded path below `root`. As in a chroot, `..` stops there.
pub(crate) fn under(root: &Path, recorded: impl AsRef<[u8]>) -> PathBuf {
    let mut below = PathBuf::new();
    for component in from_bytes(recorded.as_ref()).components() {
        match component {
            Component::Normal(name) if !has_prefix(name.as_ref()) => below.push(name),
            Component::ParentDir => drop(below.pop()),
            _ => {}
        }
    }
    root.join(below)
}

/// On Windows, pushing a name such as `C:` would replace the whole path.
fn has_prefix(name: &Path) -> bool {
    matches!(name.components().next(), Some(Component::Prefix(_)))
}

#[cfg(unix)]
pub(super) fn from_bytes(bytes: &[u8]) -> PathBuf {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};
    OsStr::from_bytes(bytes).into()
}

#[cfg(not(unix))]
pub(super) fn from_bytes(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}

/// `DIRECTORY/.build-id/ab/cdef…`, with a suffix.
pub(crate) fn by_build_id(directory: &Path, id: &[u8], suffix: &str) -> PathBuf {
    let (first, rest) = id.split_at(id.len().min(1));
    directory.join(".build-id").join(hex(first)).join(hex(rest) + suffix)
}

/// The directory of a recorded path, with its last slash.
pub(super) fn directory_of(path: &[u8]) -> &[u8] {
    &path[..memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1)]
}
