//! Notes which file a copy was made of, so that the next recording need not compare all their bytes.

use std::{
    fs::{self, Metadata},
    io::{self, Write},
    path::Path,
    time::{Duration, SystemTime},
};

use super::disk;
use crate::{Request, bytes::Bytes, find::files};

/// A younger file may still be written through a mapping, or within one tick of its disk's clock.
const SETTLED: Duration = Duration::from_secs(60);
/// Even with a note, a block is compared in each stride.
const BLOCK: usize = 1 << 10;
const STRIDE: usize = 4 << 20;
/// These bits of a device's number are 0 for a file system that is no disk's.
const MAJOR: u64 = 0xfff << 8;

/// Where a mapped file lies, and what a recording knows of it.
pub(super) struct Original<'a> {
    path: &'a Path,
    inode: u64,
    started: SystemTime,
}

impl<'a> Original<'a> {
    pub(super) fn at(path: &'a Path, request: &Request<'_>) -> Option<Self> {
        let provenance = request.recorded_provenance()?;
        Some(Self { path, inode: provenance.inode?.number, started: provenance.started? })
    }

    /// As [`disk::share`], but takes an earlier copy's note for proof that it is the same.
    pub(super) fn share(
        &self,
        copy: &Path,
        bytes: &Bytes,
        earlier: Option<&Path>,
    ) -> io::Result<()> {
        let entry = copy.parent().ok_or(io::ErrorKind::InvalidInput)?;
        disk::make_directory(entry)?;
        let status_now = || self.status(bytes, entry);
        let Some(status) = status_now() else { return disk::share(copy, bytes, earlier) };
        let earlier_note = |earlier: &Path| fs::read_to_string(earlier.with_extension("source"));
        let is_linked = earlier.is_some_and(|earlier| {
            earlier_note(earlier).is_ok_and(|it| Some(it) == note(&status, earlier))
                && files::map(earlier).is_ok_and(|it| looks_the_same(&it, bytes))
                && fs::hard_link(earlier, copy).is_ok()
        });
        if !is_linked {
            disk::share(copy, bytes, earlier)?;
        }
        let Some(note) = note(&status, copy).filter(|_| status_now() == Some(status)) else {
            return Ok(());
        };
        disk::write(&copy.with_extension("source"), |file| file.write_all(note.as_bytes()))
    }

    /// Words that any change of the file will change, if there are such.
    fn status(&self, bytes: &Bytes, entry: &Path) -> Option<String> {
        let metadata = fs::metadata(self.path).ok().filter(|it| it.len() == bytes.len() as u64)?;
        let (device, inode, changed) = identity(&metadata)?;
        let age = self.started.duration_since(SystemTime::UNIX_EPOCH.checked_add(changed)?).ok()?;
        // Whole seconds are the mark of an image, whose times need not tell its builds apart. But one
        // that also holds the cache is replaced only with that, unless it is an overlay's layer.
        let holds_cache = || {
            fs::metadata(entry).ok().and_then(|it| identity(&it)).is_some_and(|it| it.0 == device)
        };
        let is_unique = changed.subsec_nanos() != 0 || device & MAJOR != 0 && holds_cache();
        let is_telling = inode == self.inode && age >= SETTLED && is_unique;
        is_telling.then(|| format!("{device} {inode} {}", changed.as_nanos()))
    }
}

/// It holds only while neither the source nor the copy is written to.
fn note(status: &str, copy: &Path) -> Option<String> {
    let written = fs::metadata(copy).ok()?.modified().ok()?;
    Some(format!("{status} {}\n", written.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_nanos()))
}

fn looks_the_same(a: &[u8], b: &[u8]) -> bool {
    let mut strides = a.chunks(STRIDE).zip(b.chunks(STRIDE));
    a.len() == b.len() && strides.all(|(a, b)| a.chunks(BLOCK).next() == b.chunks(BLOCK).next())
}

/// The device, the inode and the time of the last change of status, unless the file is deleted.
#[cfg(unix)]
fn identity(metadata: &Metadata) -> Option<(u64, u64, Duration)> {
    use std::os::unix::fs::MetadataExt;

    let changed = Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec() as u32);
    (metadata.nlink() > 0).then_some((metadata.dev(), metadata.ino(), changed))
}

#[cfg(not(unix))]
fn identity(_: &Metadata) -> Option<(u64, u64, Duration)> {
    None
}
