//! Finds the debug information that was split from a binary.

use std::path::{self, Path, PathBuf};

use super::{Finder, files, paths};
use crate::elf::{Elf, ElfSet};

/// What shows that a file belongs to a binary, besides having the same build id or none.
#[derive(Clone, Copy)]
enum Proof {
    Checksum(u32),
    Identity,
}

impl Finder {
    /// `path` is where the binary was found, and `recorded_path` where it was when it ran.
    pub(super) fn with_debug_files(
        &self,
        main: Elf,
        path: Option<&Path>,
        recorded_path: Option<&[u8]>,
    ) -> ElfSet {
        #[cfg_attr(not(feature = "dwarf"), allow(unused_variables))]
        let (debug_path, debug) = self.debug_file(&main, path, recorded_path).unzip();
        let mut set = ElfSet::new(main);
        set.debug = debug.map(Box::new);
        #[cfg(feature = "dwarf")]
        self.add_dwarf_files(&mut set, [path, debug_path.as_deref()], recorded_path);
        set
    }

    fn debug_file(
        &self,
        main: &Elf,
        path: Option<&Path>,
        recorded_path: Option<&[u8]>,
    ) -> Option<(PathBuf, Elf)> {
        if !main.is_stripped() {
            return None;
        }
        let mut candidates = self.debug_candidates(main, path, recorded_path).into_iter();
        candidates.find_map(|(path, proof)| {
            let debug = files::map_elf(&path).ok()?;
            let fits = debug.adds_to(main)
                && match (proof, main.full_build_id(), debug.full_build_id()) {
                    (_, Some(ours), Some(theirs)) if ours != theirs => false,
                    (Proof::Checksum(checksum), ..) => debug.checksum() == checksum,
                    (Proof::Identity, None, None) => debug.has_layout_of(main),
                    (Proof::Identity, ours, theirs) => ours == theirs,
                };
            fits.then_some((path, debug))
        })
    }

    fn debug_candidates(
        &self,
        main: &Elf,
        path: Option<&Path>,
        recorded_path: Option<&[u8]>,
    ) -> Vec<(PathBuf, Proof)> {
        let debug_root = self.debug_root();
        let absolute = path.and_then(|path| path::absolute(path).ok());
        let below_root = absolute.as_ref().and_then(|path| {
            let below = path.strip_prefix(path::absolute(self.root()).ok()?).ok()?;
            Some(below.as_os_str().as_encoded_bytes())
        });
        let original = recorded_path.or(below_root);
        let link = main.debug_link();

        let installed =
            main.full_build_id().into_iter().flat_map(|it| self.installed_debug_files(it));
        let by_id = installed.chain(self.cached(main.build_id(), &["debug", "elf"]));
        let mut candidates: Vec<_> = by_id.map(|path| (path, Proof::Identity)).collect();

        if let Some((name, checksum)) = link {
            let mut directories = Vec::from_iter(path.and_then(Path::parent).map(PathBuf::from));
            directories.extend(directories.first().map(|beside| beside.join(".debug")));
            // A copy from the cache may still have its debug file where it ran.
            for root in [&debug_root, self.root()] {
                directories.extend(original.map(|it| paths::under(root, paths::directory_of(it))));
            }
            let linked = directories.iter().map(|directory| paths::under(directory, name));
            candidates.extend(linked.map(|path| (path, Proof::Checksum(checksum))));
        }

        let proof = link.map_or(Proof::Identity, |(_, checksum)| Proof::Checksum(checksum));
        if let Some(original) = original {
            let proof = if main.build_id().is_some() { Proof::Identity } else { proof };
            let names = [[original, b".debug"].concat(), original.into()];
            candidates.extend(names.map(|name| (paths::under(&debug_root, name), proof)));
        }
        // A copy that is kept by its inode has no id to lead to its debug file.
        let copy = path.filter(|path| path.ends_with("elf"));
        candidates.extend(copy.map(|copy| (copy.with_file_name("debug"), proof)));
        candidates
    }
}
