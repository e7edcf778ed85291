//! Output takes its name only once it is whole, and is never more open than its recording.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use hwtrace_file::Staged;

/// Who may read what is written.
///
/// There is no level for a group: the new file may get another group, or inherit an access list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Readers {
    Owner,
    /// Those whom the umask allows, or whom the file that is replaced did.
    Any,
}

/// A folder that is being filled.
pub(super) struct Folder {
    staged: Staged,
    readers: Readers,
}

impl Folder {
    pub(super) fn path(&self) -> &Path {
        self.staged.path()
    }

    /// Adds to a file in it, which may be new.
    pub(super) fn append(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let path = self.staged.path().join(name);
        self.readers.file().append(true).create(true).open(path)?.write_all(bytes)
    }
}

pub(super) fn file<T, E: From<io::Error>>(
    path: &Path,
    readers: Readers,
    write: impl FnOnce(&mut File) -> Result<T, E>,
) -> Result<T, E> {
    let existing = fs::metadata(path).ok();
    if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
        return write(&mut File::options().write(true).open(path)?);
    }
    let path = through_links(path);
    // Whoever opens it before its permissions are narrowed could go on reading.
    let mut options = if existing.is_some() { Readers::Owner } else { readers }.file();
    options.write(true).create_new(true);
    let (staged, mut file) = Staged::new(parent(&path), |name| options.open(name))?;
    let value = write(&mut file)?;
    if let Some(existing) = existing {
        file.set_permissions(readers.narrow(&existing))?;
    }
    drop(file);
    staged.rename(&path)?;
    Ok(value)
}

pub(super) fn folder<T, E: From<io::Error>>(
    path: &Path,
    readers: Readers,
    fill: impl FnOnce(&Folder) -> Result<T, E>,
) -> Result<T, E> {
    match fs::read_dir(path).map(|mut entries| entries.next().is_none()) {
        Ok(false) => return Err(io::Error::from(io::ErrorKind::DirectoryNotEmpty).into()),
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
        _ => {}
    }
    let (existing, path) = (fs::metadata(path).ok(), through_links(path));
    let builder = if existing.is_some() { Readers::Owner } else { readers }.folder();
    let (staged, ()) = Staged::new(parent(&path), |name| builder.create(name))?;
    let folder = Folder { staged, readers };
    let value = fill(&folder)?;
    if let Some(existing) = existing {
        fs::set_permissions(folder.staged.path(), readers.narrow(&existing))?;
    }
    folder.staged.rename(&path)?;
    Ok(value)
}

#[cfg(unix)]
impl Readers {
    fn mask(self) -> u32 {
        match self {
            Self::Owner => 0o700,
            Self::Any => 0o777,
        }
    }

    fn file(self) -> OpenOptions {
        use std::os::unix::fs::OpenOptionsExt;

        let mut options = File::options();
        options.mode(self.mask() & 0o666);
        options
    }

    fn folder(self) -> DirBuilder {
        use std::os::unix::fs::DirBuilderExt;

        let mut builder = DirBuilder::new();
        builder.mode(self.mask());
        builder
    }

    fn narrow(self, existing: &Metadata) -> fs::Permissions {
        use std::os::unix::fs::PermissionsExt;

        fs::Permissions::from_mode(existing.permissions().mode() & self.mask())
    }
}

/// Elsewhere a file takes its readers from its folder.
#[cfg(not(unix))]
impl Readers {
    fn file(self) -> OpenOptions {
        File::options()
    }

    fn folder(self) -> DirBuilder {
        DirBuilder::new()
    }

    fn narrow(self, existing: &Metadata) -> fs::Permissions {
        existing.permissions()
    }
}

/// A rename would replace a symbolic link, where the user means what it points to.
fn through_links(path: &Path) -> PathBuf {
    // `canonicalize` alone would follow a stranger's link in /tmp, which the kernel refuses to.
    fs::metadata(path).and_then(|_| fs::canonicalize(path)).unwrap_or_else(|_| path.into())
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."))
}
