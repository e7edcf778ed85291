//! Where the `.dwo` and `.dwp` files of a binary may be.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{files, layout, paths};
use crate::{
    elf::{Elf, SplitFiles},
    error::Cause,
};

pub(super) struct SplitPlaces {
    pub(super) root: PathBuf,
    /// Where the binary and its debug file are, and where they were or would be installed.
    pub(super) binaries: Vec<PathBuf>,
}

impl SplitPlaces {
    /// With the real files behind links, such as those in `.build-id`.
    fn binaries(&self) -> Vec<PathBuf> {
        let mut all = Vec::new();
        let real = self.binaries.iter().filter_map(|path| fs::canonicalize(path).ok());
        for path in self.binaries.iter().cloned().chain(real) {
            if !all.contains(&path) {
                all.push(path);
            }
        }
        all
    }
}

impl SplitFiles for SplitPlaces {
    fn packages(&self) -> Vec<PathBuf> {
        let mut packages = Vec::new();
        for binary in self.binaries() {
            if binary.extension().is_some_and(|it| it == "debug") {
                packages.push(binary.with_extension("dwp"));
            }
            let mut name = binary.into_os_string();
            name.push(".dwp");
            packages.push(name.into());
        }
        packages
    }

    fn objects(&self, directory: &[u8], name: &[u8], id: u64) -> Vec<PathBuf> {
        let directory = if name.starts_with(b"/") { &[] } else { directory };
        let mut objects = vec![paths::under(&self.root, [directory, b"/", name].concat())];
        // The build may have moved, or have hidden its directory with -fdebug-prefix-map.
        let last = &name[paths::directory_of(name).len()..];
        for beside in self.binaries().iter().filter_map(|binary| binary.parent()) {
            objects.extend([name, last].map(|name| paths::under(beside, name)));
        }
        objects.push(layout::split_unit(&self.root, id));
        objects.dedup();
        objects
    }

    fn open(&self, path: &Path) -> Result<Elf, Cause> {
        files::map_elf(path)
    }
}
