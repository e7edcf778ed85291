use std::{
    collections::{HashMap, HashSet},
    io,
    path::{Path, PathBuf},
};

use super::disk;
use crate::{
    Binary, BuildId, Request, Target,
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
    /// An archive for a recording whose mapped files have these paths and build ids.
    ///
    /// A file lies at its own path. But a symfs is trusted, so those that share a path lie by
    /// build id or inode instead, as does one that has several paths.
    pub fn new<'a>(
        directory: impl Into<PathBuf>,
        files: impl IntoIterator<Item = (&'a [u8], Option<BuildId>)>,
    ) -> Self {
        let directory = directory.into();
        let (mut places, mut by_id) = (HashSet::new(), HashMap::new());
        let mut shared_paths = HashSet::from([directory.clone()]);
        for (path, id) in files {
            let place = paths::under(&directory, path.strip_suffix(b" (deleted)").unwrap_or(path));
            let twin = id.and_then(|id| by_id.insert(id, place.clone()));
            if !places.insert(place.clone()) || twin.is_some() {
                shared_paths.extend(twin.into_iter().chain([place]));
            }
        }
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
            (Source::JitDump(dump), _) => self.put_main(request, dump.bytes()).map(drop),
            (Source::Archive(members), _) => {
                self.add_apk(request, members.iter().filter_map(|(_, it)| it.as_ref().ok()))
            }
            _ => Ok(()),
        }
    }

    fn add_elf(&self, request: &Request<'_>, set: &ElfSet) -> io::Result<()> {
        let main = self.put_main(request, set.main.bytes())?;
        main.map_or(Ok(()), |main| self.add_debug_files(set, &main))
    }

    fn add_apk<'a>(
        &self,
        request: &Request<'_>,
        libraries: impl Iterator<Item = &'a Binary>,
    ) -> io::Result<()> {
        let mut place = None;
        for library in libraries {
            let Source::Elf(set) = library.source() else { continue };
            if let (None, Bytes::Part(part)) = (&place, set.main.bytes()) {
                place = self.put_main(request, &part.0)?;
            }
            place.iter().try_for_each(|place| self.add_debug_files(set, place))?;
        }
        Ok(())
    }

    /// Says where the file now is, unless it was there before.
    fn put_main(&self, request: &Request<'_>, bytes: &Bytes) -> io::Result<Option<PathBuf>> {
        let (root, entry) = (&self.directory, self.entry(request));
        let in_entry = |name| entry.as_ref().map(|entry| entry.join(name));
        let places = match request.target() {
            Target::User(path) => [self.own_place(path), in_entry("elf")],
            Target::JitDump(path) => [self.own_place(path), in_entry("dump")],
            Target::Vdso(name) => [in_entry("vdso"), Some(paths::under(root, name))],
            Target::Kernel => [Some(root.join("vmlinux")), in_entry("elf")],
            _ => [in_entry("elf"), request.module_name().map(|name| layout::module(root, &name))],
        };
        // A recorded path may be taken, lie below a file, or be no path at all on this host.
        let mut outcome = Ok(None);
        for place in places.into_iter().flatten().filter(|place| !place.exists()) {
            outcome = disk::copy(&place, bytes).map(|()| Some(place));
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    fn add_debug_files(&self, set: &ElfSet, main: &Path) -> io::Result<()> {
        let (root, debug_root) = (&self.directory, self.directory.join("usr/lib/debug"));
        let by_id = |id| paths::by_build_id(&debug_root, id, ".debug");
        if let Some((id, supplement)) = set.supplement_with_id() {
            put(&by_id(id), supplement.bytes())?;
        }
        let mut package = main.as_os_str().to_owned();
        package.push(".dwp");
        for (unit, bytes) in set.split_files() {
            let object = unit.map(|id| layout::split_unit(root, id));
            put(object.as_deref().unwrap_or(package.as_ref()), &bytes)?;
        }
        let Some(debug) = &set.debug else { return Ok(()) };
        let mirror = debug_root.join(main.strip_prefix(root).unwrap_or(main));
        let place = match (debug.full_build_id(), set.main.debug_link()) {
            (Some(id), _) if set.main.full_build_id() == Some(id) => by_id(id),
            _ if main.ends_with("elf") => main.with_file_name("debug"),
            (_, Some((name, _))) => paths::under(&mirror.with_file_name(""), name),
            (_, None) => mirror,
        };
        put(&place, debug.bytes())
    }

    fn own_place(&self, path: &[u8]) -> Option<PathBuf> {
        Some(paths::under(&self.directory, path)).filter(|it| !self.shared_paths.contains(it))
    }

    /// The directory for a file that its path does not identify.
    fn entry(&self, request: &Request<'_>) -> Option<PathBuf> {
        if let Some(id) = request.expected_build_id() {
            let cache = self.directory.join(layout::CACHE);
            return Some(paths::by_build_id(&cache, id.as_bytes(), ""));
        }
        let (Target::User(path) | Target::JitDump(path)) = request.target() else { return None };
        let inode = request.recorded_provenance()?.inode?;
        Some(layout::by_inode(&self.directory.join(layout::INODES), path, inode))
    }
}

fn put(path: &Path, bytes: &Bytes) -> io::Result<()> {
    if path.is_file() { Ok(()) } else { disk::copy(path, bytes) }
}
