//! Writes copies that only their owner may read, and that take their names once they are whole.
//!
//! None is a link to its source, which a rebuild could change in place.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    path::Path,
};

use crate::{bytes::Bytes, find::files};

pub(super) fn make_directory(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

pub(super) fn write(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let directory = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    make_directory(directory)?;
    let mut file = tempfile::Builder::new().prefix(".hwtrace-").tempfile_in(directory)?;
    fill(file.as_file_mut())?;
    file.persist(path)?;
    Ok(())
}

pub(super) fn copy(path: &Path, bytes: &Bytes) -> io::Result<()> {
    write(path, |file| {
        let outcome = file.write_all(bytes);
        match bytes.changed_file() {
            Some((source, _)) => {
                Err(io::Error::other(format!("{} changed meanwhile", source.display())))
            }
            None => outcome,
        }
    })
}

/// Copies, unless an earlier copy of ours has the same bytes and can be linked to.
pub(super) fn share(path: &Path, bytes: &Bytes, earlier: Option<&Path>) -> io::Result<()> {
    let is_same = |earlier: &&Path| files::map(earlier).is_ok_and(|it| *it == **bytes);
    path.parent().map(make_directory).transpose()?;
    match earlier.filter(is_same).map(|earlier| fs::hard_link(earlier, path)) {
        Some(Ok(())) => Ok(()),
        _ => copy(path, bytes),
    }
}

/// Whether the file has another name, through which it might be changed.
#[cfg(unix)]
pub(super) fn is_linked(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|it| std::os::unix::fs::MetadataExt::nlink(&it) > 1)
}

#[cfg(not(unix))]
pub(super) fn is_linked(_: &Path) -> bool {
    false
}
