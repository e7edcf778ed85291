use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

/// A file to record to, which takes its name only once recording has begun.
///
/// So a mistyped command or event leaves earlier recordings as they were. The file is readable by
/// its owner alone, as it shows other programs' names and addresses.
#[derive(Debug)]
pub struct OutputFile {
    path: PathBuf,
    /// `None` for a device or a pipe, which is written in place.
    temporary: Option<TempPath>,
}

impl OutputFile {
    /// Makes the file under a temporary name beside `path`. A device or named pipe is just opened.
    ///
    /// It fails if a directory has the name under which [`commit`](Self::commit) would keep an
    /// earlier recording.
    pub fn create(path: impl Into<PathBuf>) -> io::Result<(Self, File)> {
        let path = path.into();
        if fs::metadata(&path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir()) {
            let file = File::options().write(true).open(&path)?;
            return Ok((Self { path, temporary: None }, file));
        }
        if path.is_dir() && !path.join("data").is_file() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        let old = old_name(&path);
        if path.exists() && old.is_dir() && !old.is_symlink() {
            let why = format!("the directory {} is in the way; move or remove it", old.display());
            return Err(io::Error::new(io::ErrorKind::AlreadyExists, why));
        }
        Self::beside(path)
    }

    /// The same without the checks, for a file that will have moved by the time of the commit.
    pub(crate) fn beside(path: PathBuf) -> io::Result<(Self, File)> {
        let directory =
            path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
        // Finding it first gives an error that does not speak of the temporary name.
        fs::metadata(directory)?;
        let (file, temporary) =
            tempfile::Builder::new().prefix(".hwtrace-").tempfile_in(directory)?.into_parts();
        Ok((Self { path, temporary: Some(temporary) }, file))
    }

    /// Whether it is a regular file, which can take the file form. Anything else takes the pipe form.
    pub fn is_seekable(&self) -> bool {
        self.temporary.is_some()
    }

    /// Gives the file its name. A recording that had the name is kept, with `.old` added.
    pub fn commit(self) -> io::Result<()> {
        let Some(temporary) = self.temporary else { return Ok(()) };
        if fs::metadata(&self.path).is_ok_and(|metadata| metadata.len() > 0) {
            let old = old_name(&self.path);
            // A directory cannot be renamed over a file.
            if self.path.is_dir() {
                _ = fs::remove_file(&old);
            }
            fs::rename(&self.path, old)?;
        }
        Ok(temporary.persist(&self.path)?)
    }
}

fn old_name(path: &Path) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(".old");
    name.into()
}
