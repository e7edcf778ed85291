//! The files that a recording was read from: who may read them, and which they are.

use std::fs::{self, File, Metadata};
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use hwtrace_file::{Identity, Map};

use crate::Error;
use crate::storage::Bytes;
use crate::wrapper::Wrapper;

pub(crate) const MAIN_FILE: &str = "data";
pub(crate) const KCORE_DIR: &str = "kcore_dir";

/// The number of a directory's file `data.N`.
pub(crate) fn thread_file_number(path: &Path) -> Option<u16> {
    path.file_name()?.to_str()?.strip_prefix("data.")?.parse().ok()
}

/// By default, that of bytes or of a stream, of which nothing is known.
#[derive(Debug, Default)]
pub(crate) struct Origin {
    /// Of the file, or of the directory.
    pub(crate) path: Option<PathBuf>,
    /// The regular files, and their directory.
    files: Vec<Known>,
}

#[derive(Debug)]
struct Known {
    identity: Option<Identity>,
    is_public: bool,
    modified: Option<SystemTime>,
}

impl Origin {
    pub(crate) fn at(path: &Path) -> Self {
        Self { path: Some(path.to_owned()), files: Vec::new() }
    }

    pub(crate) fn add(&mut self, metadata: &Metadata) {
        self.files.push(Known {
            identity: Identity::of(metadata),
            is_public: is_public(metadata),
            modified: metadata.modified().ok(),
        });
    }

    /// What a file has from its present offset on: mapped, or else copied by `spool`.
    pub(crate) fn read(
        &mut self,
        mut file: File,
        spool: impl FnOnce(File) -> Result<Bytes<'static>, Error>,
    ) -> Result<Bytes<'static>, Error> {
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return spool(file);
        }
        self.add(&metadata);
        // The files of /proc and the like claim to be empty, and cannot be mapped.
        if metadata.len() == 0 || file.stream_position()? > 0 {
            return spool(file);
        }
        Ok(Bytes::Mapped(Map::new(file)?))
    }

    /// Maps one of a directory's files. There may be more of them than descriptors.
    pub(crate) fn map(&mut self, path: &Path) -> Result<Bytes<'static>, Error> {
        let mut map = || {
            let file = File::open(path)?;
            self.add(&file.metadata()?);
            Map::new(file)
        };
        let map = map().map_err(|error| Error::from(error).in_file(path))?;
        Ok(Bytes::Mapped(map.closed(path)))
    }

    pub(crate) fn stored_path(&self) -> Option<&Path> {
        self.path.as_deref().filter(|_| !self.files.is_empty())
    }

    pub(crate) fn modified(&self) -> Option<SystemTime> {
        self.files.iter().filter_map(|file| file.modified).max()
    }

    pub(crate) fn is_public(&self) -> bool {
        !self.files.is_empty() && self.files.iter().all(|file| file.is_public)
    }

    /// Whether a path leads to the recording, whose main file has these contents.
    pub(crate) fn includes(&self, path: &Path, contents: &[u8]) -> bool {
        if self.files.is_empty() {
            return has_contents(path, contents).unwrap_or(false);
        }
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path));
        let Ok(path) = path else { return false };
        let is_named = |path: &Path, name: &str| path.file_name().is_some_and(|it| it == name);
        let is_member = |path: &Path| {
            (is_named(path, MAIN_FILE)
                || is_named(path, KCORE_DIR)
                || thread_file_number(path).is_some())
                && path.parent().is_some_and(|parent| self.is(parent))
        };
        self.is(&path) || path.ancestors().any(is_member)
    }

    fn is(&self, path: &Path) -> bool {
        let Ok(metadata) = fs::metadata(path) else { return false };
        match Identity::of(&metadata) {
            None => self.path.as_ref().is_some_and(|own| {
                fs::canonicalize(own).is_ok_and(|own| fs::canonicalize(path).ok() == Some(own))
            }),
            identity => self.files.iter().any(|file| file.identity == identity),
        }
    }
}

/// Whether a file holds just these bytes, wrapped or not.
fn has_contents(path: &Path, mut contents: &[u8]) -> io::Result<bool> {
    if !fs::metadata(path)?.is_file() {
        return Ok(false);
    }
    let mut file = BufReader::new(File::open(path)?);
    let mut file: Box<dyn Read> = match Wrapper::of(file.fill_buf()?) {
        Some(wrapper) => Box::new(wrapper.contents(file)),
        None => Box::new(file),
    };
    let mut buffer = vec![0; 1 << 16];
    loop {
        let length = file.read(&mut buffer)?;
        match contents.strip_prefix(&buffer[..length]) {
            Some(rest) if length > 0 => contents = rest,
            rest => return Ok(rest.is_some_and(<[u8]>::is_empty)),
        }
    }
}

#[cfg(unix)]
fn is_public(metadata: &Metadata) -> bool {
    use std::os::unix::fs::PermissionsExt;

    let needed = if metadata.is_dir() { 0o011 } else { 0o044 };
    metadata.permissions().mode() & needed == needed
}

#[cfg(not(unix))]
fn is_public(_: &Metadata) -> bool {
    false
}
