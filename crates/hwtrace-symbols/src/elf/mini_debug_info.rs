//! MiniDebugInfo: a small ELF file, packed with xz into a stripped binary's `.gnu_debugdata`.
//!
//! It has the functions that `.dynsym` lacks and, on Android, a `.debug_frame`.

use object::ObjectSection;

use super::{Elf, sections};
use crate::{bytes::Bytes, error::Cause, unpack};

pub(super) fn load(binary: &Elf) -> Result<Option<Elf>, Cause> {
    let damaged = |why: String| Cause::Damaged(".gnu_debugdata", why);
    let Some(file) = binary.file() else { return Ok(None) };
    let Some(section) = sections::find(&file, ".gnu_debugdata") else { return Ok(None) };
    let packed = section.data().map_err(|error| damaged(error.to_string()))?;
    let bytes =
        Bytes::new(unpack::elf(packed, damaged)?.ok_or_else(|| damaged("it is not xz".into()))?);
    let mini = Elf::parse(bytes).map_err(|_| damaged("its ELF headers are damaged".into()))?;
    if mini.build_id.is_some() && binary.build_id.is_some() && mini.build_id != binary.build_id {
        return Err(damaged("it is from another build".into()));
    }
    Ok(Some(mini))
}
