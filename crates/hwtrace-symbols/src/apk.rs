//! The libraries in an Android package, which is a zip archive (PKWARE's APPNOTE.TXT, 4.3).
//!
//! The loader maps a library straight from the archive, so only stored entries can have run.

use std::ops::Range;

use object::elf::ELFMAG;

use crate::error::Cause;

const LOCAL_HEADER: &[u8] = b"PK\x03\x04";
const DIRECTORY_HEADER: &[u8] = b"PK\x01\x02";
const DIRECTORY_END: &[u8] = b"PK\x05\x06";
/// The last record, and the longest comment that can follow it.
const MAX_END_SIZE: usize = 22 + 0xffff;
const STORED: usize = 0;
/// Each is opened, and the largest apps have a few hundred.
const MAX_LIBRARIES: usize = 4096;

pub(crate) struct Library<'a> {
    pub(crate) name: &'a [u8],
    pub(crate) range: Range<usize>,
}

pub(crate) fn is_archive(bytes: &[u8]) -> bool {
    bytes.starts_with(LOCAL_HEADER)
}

/// Splits simpleperf's name for a library, `ARCHIVE!/ENTRY`.
pub(crate) fn split_path(path: &[u8]) -> Option<(&[u8], &[u8])> {
    let mark = memchr::memmem::rfind(path, b"!/")?;
    Some((&path[..mark], &path[mark + 2..]))
}

/// The stored ELF files, in order of offset. They do not overlap.
pub(crate) fn libraries(archive: &[u8]) -> Result<Vec<Library<'_>>, Cause> {
    let damaged = |why: &str| Cause::Damaged("zip directory", why.into());
    let (count, mut directory) = directory(archive).ok_or_else(|| damaged("it is not found"))?;
    let mut libraries = Vec::new();
    for _ in 0..count {
        let (name, header) = next_entry(&mut directory).ok_or_else(|| damaged("it ends early"))?;
        libraries.extend(stored_elf(archive, header).map(|range| Library { name, range }));
    }
    if libraries.len() > MAX_LIBRARIES {
        return Err(damaged("it lists more than the limit of 4,096 libraries"));
    }
    libraries.sort_by_key(|library| library.range.start);
    if libraries.windows(2).any(|pair| pair[0].range.end > pair[1].range.start) {
        return Err(damaged("its libraries overlap"));
    }
    Ok(libraries)
}

/// The number of entries, and the bytes from the first on.
fn directory(archive: &[u8]) -> Option<(usize, &[u8])> {
    let tail = &archive[archive.len().saturating_sub(MAX_END_SIZE)..];
    // A comment may hold the signature too.
    let mut ends = memchr::memmem::rfind_iter(tail, DIRECTORY_END).map(|start| &tail[start..]);
    let end = ends.find(|end| field::<2>(end, 20).is_some_and(|it| 22 + it == end.len()))?;
    Some((field::<2>(end, 10)?, archive.get(field::<4>(end, 16)?..)?))
}

/// An entry's name and its header.
fn next_entry<'a>(directory: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let (header, rest) = directory.split_at_checked(46)?;
    let (name, rest) = rest.split_at_checked(field::<2>(header, 28)?)?;
    *directory = rest.get(field::<2>(header, 30)? + field::<2>(header, 32)?..)?;
    header.starts_with(DIRECTORY_HEADER).then_some((name, header))
}

fn stored_elf(archive: &[u8], header: &[u8]) -> Option<Range<usize>> {
    if field::<2>(header, 10)? != STORED {
        return None;
    }
    let offset = field::<4>(header, 42)?;
    // zipalign pads the local header, so its lengths are not those of the directory.
    let local = archive.get(offset..).filter(|local| local.starts_with(LOCAL_HEADER))?;
    let start = offset.checked_add(30 + field::<2>(local, 26)? + field::<2>(local, 28)?)?;
    let range = start..start.checked_add(field::<4>(header, 20)?)?;
    archive.get(range.clone())?.starts_with(&ELFMAG).then_some(range)
}

/// A little-endian number of `N` bytes.
fn field<const N: usize>(record: &[u8], offset: usize) -> Option<usize> {
    let bytes = record.get(offset..)?.first_chunk::<N>()?;
    Some(bytes.iter().rfold(0, |value, &byte| value << 8 | usize::from(byte)))
}
