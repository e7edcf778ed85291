//! Opens files, and is the only place that maps memory.

use std::{
    fs::{self, File},
    io::Read,
    path::Path,
};

use hwtrace_file::Contents;

use crate::{bytes::Bytes, elf::Elf, error::Cause};

/// Far above any real kallsyms or JIT map, but some files in `/proc` have no end.
const MAX_TEXT_SIZE: u64 = 2 << 30;

/// Looks before opening: a FIFO would block, and merely opening a device can have effects.
pub(super) fn open(path: &Path) -> Result<File, Cause> {
    if !fs::metadata(path)?.is_file() {
        return Err(Cause::NotRegular);
    }
    Ok(File::open(path)?)
}

/// Reads text, which is not mapped because it may be in `/proc` or still being written.
pub(super) fn read(path: &Path) -> Result<Vec<u8>, Cause> {
    let mut text = Vec::new();
    if open(path)?.take(MAX_TEXT_SIZE).read_to_end(&mut text)? as u64 == MAX_TEXT_SIZE {
        return Err(Cause::Io("it is 2 GiB or larger".into()));
    }
    Ok(text)
}

pub(super) fn map_elf(path: &Path) -> Result<Elf, Cause> {
    Elf::parse(Bytes::File(Contents::new(open(path)?, path)?.into()))
}

impl crate::BuildId {
    /// The build id of an ELF file, if that can be read and has one.
    pub fn of_file(path: impl AsRef<Path>) -> Option<Self> {
        map_elf(path.as_ref()).ok()?.build_id()
    }
}
