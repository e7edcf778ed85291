//! Copies of many files in few maps.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use crate::sys::Mapping;

/// What one map of copies holds, unless a single file is larger.
const SPOOL_BYTES: usize = 64 << 20;

/// The spool that has room, if any file has been copied.
static SPOOL: Mutex<Option<Spool>> = Mutex::new(None);

/// A temporary file that only grows, into a map that starts out longer than it.
struct Spool {
    file: File,
    mapping: Arc<Mapping>,
    used: usize,
}

/// The map that holds the copy, and where.
pub(crate) fn copy(file: &mut File, length: usize) -> io::Result<(Arc<Mapping>, Range<usize>)> {
    let mut current = SPOOL.lock().unwrap_or_else(PoisonError::into_inner);
    // It is put back only on success, as a failed write leaves its end unknown.
    let mut spool = match current.take() {
        Some(spool) if length <= spool.mapping.bytes().len() - spool.used => spool,
        _ => {
            let file = tempfile::tempfile()?;
            let mapping = Arc::new(Mapping::new(&file, length.max(SPOOL_BYTES))?);
            Spool { file, mapping, used: 0 }
        }
    };
    file.rewind()?;
    let start = spool.used;
    spool.used += io::copy(&mut file.take(length as u64), &mut spool.file)? as usize;
    let copy = (spool.mapping.clone(), start..spool.used);
    *current = Some(spool);
    Ok(copy)
}
