//! Opens files, and is the only place that maps memory.

use std::{
    fs::{self, File},
    io::Read,
    path::Path,
};

use hwtrace_file::Contents;

use super::paths;
use crate::{BuildId, Error, apk, bytes::Bytes, elf::Elf, error::Cause, unpack};

/// Far above any real kallsyms or JIT map, but some files in `/proc` have no end.
const MAX_TEXT_SIZE: u64 = 2 << 30;

/// Maps an ELF file, unless it has another build id.
pub(super) fn checked_elf(path: &Path, build_id: Option<BuildId>) -> Result<Elf, Error> {
    let elf = map_elf(path).and_then(|elf| elf.check_build_id(build_id).map(|()| elf));
    elf.map_err(|cause| Error::from(cause).in_file(path))
}

/// Looks before opening: a FIFO would block, and merely opening a device can have effects.
pub(crate) fn open(path: &Path) -> Result<File, Cause> {
    if !fs::metadata(path)?.is_file() {
        return Err(Cause::NotRegular);
    }
    Ok(File::open(path)?)
}

/// Reads text, which is not mapped because it may be in `/proc` or still being written.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>, Cause> {
    let mut text = Vec::new();
    if open(path)?.take(MAX_TEXT_SIZE).read_to_end(&mut text)? as u64 == MAX_TEXT_SIZE {
        return Err(Cause::Io("it is 2 GiB or larger".into()));
    }
    Ok(text)
}

pub(crate) fn map(path: &Path) -> Result<Bytes, Cause> {
    Ok(Bytes::File(Contents::new(open(path)?, path)?.into()))
}

/// The file may be compressed, as kernel modules are, or be `ARCHIVE!/ENTRY`.
pub(crate) fn map_elf(path: &Path) -> Result<Elf, Cause> {
    let bytes = match (map(path), apk::split_path(path.as_os_str().as_encoded_bytes())) {
        (Err(Cause::Absent), Some((archive, name))) => {
            let archive = map(&paths::from_bytes(archive))?;
            let library = apk::libraries(&archive)?.into_iter().find(|it| it.name == name);
            archive.part(library.ok_or(Cause::Absent)?.range)
        }
        (bytes, _) => bytes?,
    };
    let unpacked = unpack::elf(&bytes, Cause::NotElf)?;
    Elf::parse(unpacked.map_or(bytes, Bytes::new))
}

impl crate::BuildId {
    /// The build id of an ELF file, if that can be read and has one.
    pub fn of_file(path: impl AsRef<Path>) -> Option<Self> {
        map_elf(path.as_ref()).ok()?.build_id()
    }
}

impl crate::Binary {
    /// A copy of memory, which has code and no symbols: a file's bytes from `offset`, as they lay at
    /// `address`. It ends after `length` bytes, or with the file.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, or is not a regular one.
    pub fn open_memory(
        path: &Path,
        offset: u64,
        length: Option<u64>,
        address: u64,
    ) -> Result<Self, crate::Error> {
        let file = map(path).map_err(|cause| crate::Error::from(cause).in_file(path))?;
        let [start, end] = [offset, offset.saturating_add(length.unwrap_or(u64::MAX))]
            .map(|at| at.min(file.len() as u64) as usize);
        Ok(Self::from_memory(file, start..end, address).with_path(path))
    }
}
