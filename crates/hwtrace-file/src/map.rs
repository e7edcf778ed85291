//! Tells whether a map still shows what it first did.

use std::fs::{self, File, Metadata};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fmt, io};

use crate::Identity;
use crate::sys::Mapping;

/// A file is compared with its former self at this many places, spread from its start to its end.
const PLACES: usize = 32;
const PLACE_BYTES: usize = 1024;

/// A file's bytes, in memory and read-only.
///
/// If another program overwrites or shortens the file, the map shows the new bytes or zeros. So
/// [`check`](Self::check) after reading, before you trust what you read.
pub struct Map {
    mapping: Mapping,
    handle: Handle,
    identity: Option<Identity>,
    modified: Option<SystemTime>,
    /// The length and the checksum of a header that may be rewritten.
    header: (usize, u32),
    /// Of the bytes after that header.
    fingerprint: u32,
}

enum Handle {
    Open(File),
    Closed(PathBuf),
}

/// What became of a mapped file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Change {
    /// It has fewer bytes than were mapped.
    #[error("it was shortened while being read")]
    Shortened,
    /// It was written to, other than at its end.
    #[error("it was overwritten while being read")]
    Overwritten,
    /// The system could not supply a page, though the file shows no change.
    #[error("it was shortened, or its storage failed, while being read")]
    Unreadable,
}

impl Map {
    /// Maps all of a regular file, and keeps it open.
    ///
    /// # Errors
    ///
    /// If the system cannot map it.
    pub fn new(file: File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        let length = usize::try_from(metadata.len()).map_err(|_| io::ErrorKind::FileTooLarge)?;
        let mapping = Mapping::new(&file, length)?;
        Ok(Self {
            handle: Handle::Open(file),
            identity: Identity::of(&metadata),
            modified: metadata.modified().ok(),
            header: (0, crc32fast::hash(&[])),
            fingerprint: fingerprint(mapping.bytes()),
            mapping,
        })
    }

    /// Gives up the descriptor, of which a process has few, and watches the file by its path.
    #[must_use]
    pub fn closed(self, path: impl Into<PathBuf>) -> Self {
        Self { handle: Handle::Closed(path.into()), ..self }
    }

    /// The path by which it is watched, if it is [closed](Self::closed).
    pub fn path(&self) -> Option<&Path> {
        match &self.handle {
            Handle::Open(_) => None,
            Handle::Closed(path) => Some(path),
        }
    }

    /// Lets the first bytes change, as they do when a writer completes its header.
    pub fn release_header(&mut self, length: usize) {
        let (header, rest) = self.split_at(length.min(self.len()));
        (self.header, self.fingerprint) =
            ((header.len(), crc32fast::hash(header)), fingerprint(rest));
    }

    /// Takes up to `length` bytes out of this process's page tables. They can still be read.
    pub fn evict(&self, offset: usize, length: usize) {
        if offset < self.len() {
            self.mapping.evict(offset, length.min(self.len() - offset));
        }
    }

    /// Whether the bytes have stayed as they were mapped. The file may grow, move or be deleted.
    ///
    /// It takes one system call and a checksum of 32 KiB, whatever the file's size. So it misses
    /// a small change to a file that also grew, or was both [closed](Self::closed) and moved.
    ///
    /// # Errors
    ///
    /// If they have not. A new time of modification with the same size counts as a change.
    pub fn check(&self) -> Result<(), Change> {
        let (header, rest) = self.split_at(self.header.0);
        let has_same_header = crc32fast::hash(header) == self.header.1;
        let has_same_rest = fingerprint(rest) == self.fingerprint;
        if let Some(now) = self.metadata() {
            let length = self.len() as u64;
            if now.len() < length {
                return Err(Change::Shortened);
            }
            // Growth or a new header would explain the new time.
            if now.modified().ok() != self.modified && now.len() == length && has_same_header {
                return Err(Change::Overwritten);
            }
        }
        if self.mapping.has_faulted() {
            Err(Change::Unreadable)
        } else if has_same_rest {
            Ok(())
        } else {
            Err(Change::Overwritten)
        }
    }

    fn metadata(&self) -> Option<Metadata> {
        match &self.handle {
            Handle::Open(file) => file.metadata().ok(),
            Handle::Closed(path) => {
                fs::metadata(path).ok().filter(|now| Identity::of(now) == self.identity)
            }
        }
    }
}

fn fingerprint(bytes: &[u8]) -> u32 {
    if bytes.len() <= PLACES * PLACE_BYTES {
        return crc32fast::hash(bytes);
    }
    let last = bytes.len() - PLACE_BYTES;
    let mut hasher = crc32fast::Hasher::new();
    for start in (0..PLACES - 1).map(|place| place * (last / (PLACES - 1))).chain([last]) {
        hasher.update(&bytes[start..][..PLACE_BYTES]);
    }
    hasher.finalize()
}

impl Deref for Map {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.mapping.bytes()
    }
}

impl AsRef<[u8]> for Map {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for Map {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{} mapped bytes]", self.len())
    }
}
