//! Finds the files that hold parts of a binary's DWARF: dwz's shared file, and split units.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{Finder, files, paths, split_dwarf::SplitPlaces};
use crate::{
    BuildId,
    elf::{Elf, ElfSet},
};

impl Finder {
    /// The paths are where the binary and its debug file were found.
    pub(super) fn add_dwarf_files(
        &self,
        set: &mut ElfSet,
        [path, debug_path]: [Option<&Path>; 2],
        recorded_path: Option<&[u8]>,
    ) {
        let Some(file) = set.file_with_dwarf() else { return };
        set.supplement = self.supplement(file, debug_path.or(path)).map(Box::new);
        let roots = [self.root().into(), self.debug_root()];
        let installed = roots.iter().filter_map(|root| Some(paths::under(root, recorded_path?)));
        let binaries = path.into_iter().chain(debug_path).map(PathBuf::from).chain(installed);
        set.set_split_files(SplitPlaces { root: self.root().into(), binaries: binaries.collect() });
    }

    fn supplement(&self, file: &Elf, path: Option<&Path>) -> Option<Elf> {
        let (name, id) = file.supplement_link()?;
        let named = if name.starts_with(b"/") {
            Some(paths::under(self.root(), name))
        } else {
            // The name is relative to the real file, not to a link in `.build-id`.
            let real = path.and_then(|path| fs::canonicalize(path).ok());
            real.map(|real| real.with_file_name(paths::from_bytes(name)))
        };
        let cached = self.cached(BuildId::new(id), &["debug"]);
        let candidates = self.installed_debug_files(id).chain(cached);
        let mut found = candidates.chain(named).filter_map(|path| files::map_elf(&path).ok());
        found.find(|supplement| supplement.is_supplement(id))
    }
}
