//! A finished ELF file.

use std::{collections::HashMap, fs, path::Path};

/// A finished file, and where things are in it.
#[derive(Clone, Debug)]
pub struct Elf {
    pub(super) bytes: Vec<u8>,
    pub(super) addresses: HashMap<String, u64>,
    pub(super) text: Segment,
    pub(super) data: Segment,
}

impl Elf {
    /// The file's contents.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Writes the file, and any directories that lead to it.
    pub fn write_to(&self, path: impl AsRef<Path>) {
        let path = path.as_ref();
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, &self.bytes).unwrap();
    }

    /// The link address of a symbol, `NAME@plt` or `NAME@got`. Panics if there is none.
    ///
    /// In a relocatable file this is the offset in the symbol's section.
    pub fn address(&self, name: &str) -> u64 {
        *self.addresses.get(name).unwrap_or_else(|| panic!("no symbol is named {name}"))
    }

    /// The executable segment.
    pub fn text(&self) -> Segment {
        self.text
    }

    /// The writable segment. Zeroed variables may lie past its end.
    pub fn data(&self) -> Segment {
        self.data
    }
}

/// The whole pages of the file that hold a segment, as an MMAP record describes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    /// The link address of the first page. Add the load bias for a position-independent file.
    pub address: u64,
    /// The length in bytes.
    pub length: u64,
    /// The file offset of the first page.
    pub offset: u64,
}
