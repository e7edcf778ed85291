//! Holds more files than a process may have maps.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::Arc;

use crate::sys::{self, Mapping};
use crate::{Change, Map};

/// Linux allows a process 65,530 maps by default, and the allocator and the threads need some.
const MAPS_FOR_ANY_FILE: usize = 16_384;
const MAPS_FOR_LARGE_FILES: usize = 49_152;
const LARGE_FILE: usize = 256 << 10;

/// The bytes of one file among any number. They take no descriptor, and no heap.
///
/// The first thousands are [mapped](Map). Later ones are copied into unlinked temporary files,
/// where many share a map. If that fails, or the feature `tempfile` is off, they are read into the heap.
pub struct Contents(Storage);

enum Storage {
    Mapped(Box<Map>),
    Spooled(Arc<Mapping>, Range<usize>),
    Read(Vec<u8>),
}

impl Contents {
    /// Takes all of a regular file, which was opened by this path.
    ///
    /// # Errors
    ///
    /// If it cannot be mapped or read.
    pub fn new(mut file: File, path: &Path) -> io::Result<Self> {
        if sys::live_maps() >= MAPS_FOR_ANY_FILE {
            let length = usize::try_from(file.metadata()?.len()).unwrap_or(usize::MAX);
            if length < LARGE_FILE || sys::live_maps() >= MAPS_FOR_LARGE_FILES {
                #[cfg(feature = "tempfile")]
                if let Ok((mapping, range)) = crate::spool::copy(&mut file, length) {
                    return Ok(Self(Storage::Spooled(mapping, range)));
                }
                return read(&mut file, length).map(Self);
            }
        }
        Ok(Self(Storage::Mapped(Box::new(Map::new(file)?.closed(path)))))
    }

    /// The file's path and what became of it, if the bytes have not [stayed](Map::check) the same.
    pub fn change(&self) -> Option<(&Path, Change)> {
        let Storage::Mapped(map) = &self.0 else { return None };
        map.path().zip(map.check().err())
    }
}

fn read(file: &mut File, length: usize) -> io::Result<Storage> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(length)?;
    file.rewind()?;
    file.take(length as u64).read_to_end(&mut bytes)?;
    Ok(Storage::Read(bytes))
}

impl Deref for Contents {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Storage::Mapped(map) => map,
            Storage::Spooled(mapping, range) => &mapping.bytes()[range.clone()],
            Storage::Read(bytes) => bytes,
        }
    }
}

impl AsRef<[u8]> for Contents {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for Contents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{} bytes of a file]", self.len())
    }
}
