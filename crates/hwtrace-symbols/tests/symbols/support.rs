use std::{fs, path::PathBuf};

use hwtrace_symbols::{Binary, BuildId, Finder, Host, LinkAddress, Mapping};
use hwtrace_testkit::elf::{Elf, ElfBuilder, Machine, Segment};
use tempfile::TempDir;

pub(crate) const RELEASE: &str = "6.1.0-test";

pub(crate) fn id(byte: u8) -> Option<BuildId> {
    BuildId::new(&[byte; 20])
}

/// `.build-id/ab/abab…` for the id made of this byte.
pub(crate) fn id_path(byte: u8) -> String {
    format!(".build-id/{byte:02x}/{}", format!("{byte:02x}").repeat(19))
}

pub(crate) fn x86() -> ElfBuilder {
    ElfBuilder::new(Machine::X86_64)
}

pub(crate) fn load(elf: &Elf) -> Binary {
    Binary::from_elf(elf.bytes().to_vec()).unwrap()
}

pub(crate) fn mapped(segment: Segment, bias: u64) -> Mapping {
    Mapping::new(segment.address + bias, segment.length, segment.offset)
}

pub(crate) fn name_at(binary: &Binary, address: u64) -> Option<&str> {
    binary.symbol(LinkAddress(address)).map(|symbol| symbol.name())
}

/// The symbol at a run-time address, and the offset in it.
pub(crate) fn resolve(binary: &Binary, mapping: Mapping, address: u64) -> Option<(&str, u64)> {
    let address = binary.link_address(mapping, address)?;
    binary.symbol(address).map(|symbol| (symbol.name(), address.0 - symbol.address().0))
}

/// A directory that serves as a symfs or as a host's root.
pub(crate) struct Tree(TempDir);

impl Tree {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// The root of a host whose running kernel has the id made of this byte.
    pub(crate) fn running_kernel(byte: u8) -> Self {
        let note = |name: &[u8; 4], value: &[u8]| {
            [[4, value.len() as u32, 3].map(u32::to_ne_bytes).as_flattened(), name, value].concat()
        };
        let tree = Self::new();
        tree.put(
            "sys/kernel/notes",
            [note(b"Xen\0", &[9; 8]), note(b"GNU\0", &[byte; 20])].concat(),
        );
        tree.put("proc/sys/kernel/osrelease", format!("{RELEASE}\n"));
        tree
    }

    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    pub(crate) fn put(&self, path: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        // A binary may still map the old file.
        fs::remove_file(&path).ok();
        fs::write(&path, contents).unwrap();
        path
    }

    pub(crate) fn as_symfs(&self) -> Finder {
        Finder::new().symfs(self.0.path())
    }

    pub(crate) fn as_host(&self) -> Finder {
        Finder::new().host(Host::rooted_at(self.0.path()))
    }
}
