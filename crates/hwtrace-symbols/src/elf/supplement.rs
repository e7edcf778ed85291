//! Links to the file into which dwz moves the DWARF that several binaries share.

use gimli::{EndianSlice, Reader};
use object::{Object, ObjectSection};

use super::{Elf, debug_sections, sections};

/// The contents of `.debug_sup` (DWARF 5, 7.3.6), which both ends of the link have.
struct Sup<'a> {
    is_supplementary: bool,
    name: &'a [u8],
    checksum: &'a [u8],
}

impl Elf {
    /// The path and id of the shared file, in GNU's form or in DWARF 5's.
    pub(crate) fn supplement_link(&self) -> Option<(&[u8], &[u8])> {
        self.file()?.gnu_debugaltlink().ok()?.or_else(|| {
            let sup = self.sup().filter(|sup| !sup.is_supplementary)?;
            Some((sup.name, sup.checksum))
        })
    }

    /// Whether this is the shared file that has this id.
    pub(crate) fn is_supplement(&self, id: &[u8]) -> bool {
        self.full_build_id() == Some(id)
            || self.sup().is_some_and(|sup| sup.is_supplementary && sup.checksum == id)
    }

    fn sup(&self) -> Option<Sup<'_>> {
        let file = self.file()?;
        let stored = sections::find(&file, ".debug_sup")?.data().ok()?;
        let mut reader = EndianSlice::new(stored, debug_sections::endian(&file));
        reader.read_u16().ok().filter(|&version| version == 5)?;
        let is_supplementary = reader.read_u8().ok()? != 0;
        let name = reader.read_null_terminated_slice().ok()?.slice();
        let length = reader.read_uleb128().ok()?.try_into().ok()?;
        Some(Sup { is_supplementary, name, checksum: reader.slice().get(..length)? })
    }
}
