use std::{
    collections::HashSet,
    io,
    path::{Path, PathBuf},
};

use super::disk;
use crate::{
    Binary, Request, Target,
    binary::Source,
    bytes::Bytes,
    elf::ElfSet,
    find::{layout, paths},
};

/// A new directory that is filled with binaries, to serve as a [symfs](crate::Finder::symfs) on any host.
///
/// It has no links, and only its owner may read it.
#[derive(Debug)]
pub struct Archive {
    directory: PathBuf,
    shared_paths: HashSet<PathBuf>,
}

impl Archive {
    /// An archive for a recording whose mapped files have these paths, one for each file.
    ///
    /// A symfs is trusted, so files that share a path are kept by build id or inode instead.
    pub fn new<'a>(
        directory: impl Into<PathBuf>,
        recorded_paths: impl IntoIterator<Item = &'a [u8]>,
    ) -> Self {
        let (directory, mut seen) = (directory.into(), HashSet::new());
        let places = recorded_paths
            .into_iter()
            .map(|path| paths::under(&directory, path.strip_suffix(b" (deleted)").unwrap_or(path)));
        let shared_paths = places.filter(|place| !seen.insert(place.clone())).collect();
        Self { directory, shared_paths }
    }

    /// Copies all the files of a binary to where the same request will find them.
    ///
    /// # Errors
    ///
    /// If the directory cannot be written, or a file changes while it is copied.
    pub fn add(&self, request: &Request<'_>, binary: &Binary) -> io::Result<()> {
        let kernel = self.directory.join(layout::KCORE_DIR);
        if let Some(image) = binary.kcore().and_then(|kcore| kcore.image()) {
            put(&kernel.join("kcore"), image.elf.bytes())?;
            put(&kernel.join("modules"), &Bytes::new(image.modules.clone()))?;
        }
        match (binary.source(), request.target()) {
            (Source::Elf(set), _) => self.add_elf(request, set),
            (Source::Kallsyms(symbols, _), _) => put(&kernel.join("kallsyms"), symbols.text()),
            (Source::PerfMap(text), Target::Jit(pid)) => {
                put(&layout::jit_map(&self.directory, pid), text)
            }
            _ => Ok(()),
        }
    }

    fn add_elf(&self, request: &Request<'_>, set: &ElfSet) -> io::Result<()> {
        let (root, debug_root) = (&self.directory, self.directory.join("usr/lib/debug"));
        let entry = self.entry(request);
        let in_entry = |name| entry.as_ref().map(|entry| entry.join(name));
        let places = match request.target() {
            Target::User(path) => {
                let place = paths::under(root, path);
                let is_own = !self.shared_paths.contains(&place) && place != *root;
                [is_own.then_some(place), in_entry("elf")]
            }
            Target::Vdso(name) => [in_entry("vdso"), Some(paths::under(root, name))],
            Target::Kernel => [Some(root.join("vmlinux")), in_entry("elf")],
            _ => [in_entry("elf"), request.module_name().map(|name| layout::module(root, &name))],
        };
        let main = put_at_first_free(places.into_iter().flatten(), set.main.bytes())?;

        let by_id = |id| paths::by_build_id(&debug_root, id, ".debug");
        if let Some(supplement) = &set.supplement
            && let Some(id) = supplement.full_build_id()
        {
            put(&by_id(id), supplement.bytes())?;
        }
        let (Some(debug), Some(main)) = (&set.debug, main) else { return Ok(()) };
        let mirror = debug_root.join(main.strip_prefix(root).unwrap_or(&main));
        let place = match (debug.full_build_id(), set.main.debug_link()) {
            (Some(id), _) if set.main.full_build_id() == Some(id) => by_id(id),
            _ if main.ends_with("elf") => main.with_file_name("debug"),
            (_, Some((name, _))) => paths::under(&mirror.with_file_name(""), name),
            (_, None) => mirror,
        };
        put(&place, debug.bytes())
    }

    /// The directory for a file that its path does not identify.
    fn entry(&self, request: &Request<'_>) -> Option<PathBuf> {
        if let Some(id) = request.expected_build_id() {
            let cache = self.directory.join(layout::CACHE);
            return Some(paths::by_build_id(&cache, id.as_bytes(), ""));
        }
        let Target::User(path) = request.target() else { return None };
        let inode = request.recorded_provenance()?.inode?;
        Some(layout::by_inode(&self.directory.join(layout::INODES), path, inode))
    }
}

fn put(path: &Path, bytes: &Bytes) -> io::Result<()> {
    if path.is_file() { Ok(()) } else { disk::copy(path, bytes) }
}

/// A recorded path may be taken, lie below a file, or be no path at all on this host.
fn put_at_first_free(
    places: impl Iterator<Item = PathBuf>,
    bytes: &Bytes,
) -> io::Result<Option<PathBuf>> {
    let mut outcome = Ok(None);
    for place in places.filter(|place| !place.exists()) {
        outcome = disk::copy(&place, bytes).map(|()| Some(place));
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}
