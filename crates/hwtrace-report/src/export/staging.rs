//! Output takes its name only once it is whole.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::Outcome;

pub(super) fn file(path: &Path, write: impl FnOnce(&mut File) -> Outcome) -> Outcome {
    let existing = fs::metadata(path).ok();
    if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
        return write(&mut File::options().write(true).open(path)?);
    }
    let path = through_links(path);
    let create = |name: &Path| File::create_new(name);
    let mut staged = temporary().make_in(parent(&path)?, create)?;
    if let Some(metadata) = existing {
        staged.as_file().set_permissions(metadata.permissions())?;
    }
    let remarks = write(staged.as_file_mut())?;
    staged.persist(path).map_err(io::Error::from)?;
    Ok(remarks)
}

pub(super) fn folder(path: &Path, fill: impl FnOnce(&Path) -> Outcome) -> Outcome {
    match fs::read_dir(path).map(|mut entries| entries.next().is_none()) {
        Ok(false) => return Err(io::Error::from(io::ErrorKind::DirectoryNotEmpty).into()),
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
        _ => {}
    }
    let path = through_links(path);
    let mut staged = temporary().tempdir_in(parent(&path)?)?;
    let remarks = fill(staged.path())?;
    fs::rename(&staged, path)?;
    staged.disable_cleanup(true);
    Ok(remarks)
}

fn temporary() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".hwtrace-");
    builder
}

/// A rename would replace a symbolic link, where the user means what it points to.
fn through_links(path: &Path) -> PathBuf {
    // `canonicalize` alone would follow a stranger's link in /tmp, which the kernel refuses to.
    fs::metadata(path).and_then(|_| fs::canonicalize(path)).unwrap_or_else(|_| path.into())
}

/// Finding it first gives an error that does not speak of the temporary name.
fn parent(path: &Path) -> io::Result<&Path> {
    let parent = path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
    fs::metadata(parent).map(|_| parent)
}
