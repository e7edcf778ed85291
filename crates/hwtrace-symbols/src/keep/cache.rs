use std::{
    env,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    time::SystemTime,
};

use super::{disk, original::Original};
use crate::{
    Binary, BuildId, Host, Request, Target,
    binary::Source,
    bytes::Bytes,
    elf::{Elf, ElfSet},
    find::{files, layout, paths, proc_kcore},
    kallsyms::Kallsyms,
};

/// How many earlier recordings are searched for a copy that can be shared.
const RECORDINGS_TRIED: usize = 64;

/// perf's build-id cache, to be written to. Both perf and a [`Finder`](crate::Finder) read it.
///
/// Only the owner may read what is added, and nothing is a link to its source. What has no build id
/// is kept for one recording, which is known by the time when it [started](crate::Provenance::started).
/// Any number of processes may write at once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BuildIdCache {
    directory: PathBuf,
}

impl BuildIdCache {
    /// The cache in this directory, which is made when it is needed.
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        Self { directory: directory.into() }
    }

    /// `~/.debug`, if there is a home directory.
    pub fn in_home() -> Option<Self> {
        let home = env::home_dir().filter(|home| !home.as_os_str().is_empty())?;
        Some(Self::new(home.join(layout::CACHE)))
    }

    /// Where it is.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Copies the program, library or vDSO that was found for a request, with its debug files.
    ///
    /// One with no build id is copied only if the request's provenance has its inode and a start.
    ///
    /// # Errors
    ///
    /// If the cache cannot be written, or a file changes while it is copied.
    pub fn add(&self, request: &Request<'_>, binary: &Binary) -> io::Result<()> {
        let (Source::Elf(set), Target::User(path) | Target::Vdso(path)) =
            (binary.source(), request.target())
        else {
            return Ok(());
        };
        if let Some((id, supplement)) = set.supplement_with_id()
            && let Some(id) = BuildId::new(id)
        {
            refresh(&self.entry(b"[dwz]", id)?, "debug", supplement)?;
        }
        let name = match request.target() {
            _ if !set.main.has_code() => "debug",
            Target::Vdso(_) => "vdso",
            _ => "elf",
        };
        let Some(id) = request.expected_build_id() else {
            return self.add_by_inode(request, set, binary.path());
        };
        let entry = self.entry(path, id)?;
        refresh(&entry, name, &set.main)?;
        set.debug.iter().try_for_each(|debug| refresh(&entry, "debug", debug))
    }

    /// Removes the copy that was added for a request with no build id.
    pub fn remove(&self, request: &Request<'_>) {
        if let Some((stamp, entry)) = by_inode(request) {
            _ = fs::remove_dir_all(layout::recordings(&self.directory).join(stamp).join(entry));
        }
    }

    /// Copies a JIT's map or dump as it is now, if the request's provenance has a start and, for a
    /// dump, its inode.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, or the cache cannot be written.
    pub fn add_jit_file(&self, request: &Request<'_>, file: &File) -> io::Result<()> {
        let started = request.recorded_provenance().and_then(|it| it.started);
        let (stamp, place) = match (request.target(), started, by_inode(request)) {
            (Target::Jit(pid), Some(started), _) => {
                (layout::stamp(started), layout::jit_map(Path::new(""), pid))
            }
            (Target::JitDump(_), _, Some((stamp, entry))) => (stamp, entry.join("dump")),
            _ => return Ok(()),
        };
        let place = layout::recordings(&self.directory).join(stamp).join(place);
        let mut written = file.take(file.metadata()?.len());
        disk::write(&place, |copy| io::copy(&mut written, copy).map(drop))
    }

    /// Copies the running kernel's symbols, unless those of its build are there already.
    ///
    /// # Errors
    ///
    /// If the kernel hides them, or the cache cannot be written.
    pub fn add_kernel_symbols(&self, host: &Host) -> io::Result<()> {
        let Some(id) = host.kernel_build_id() else { return Ok(()) };
        let link = paths::by_build_id(&self.directory, id.as_bytes(), "");
        if link.is_file() || link.join("kallsyms").is_file() {
            return Ok(());
        }
        let text = files::read(&host.root().join("proc/kallsyms"));
        let symbols = text.and_then(|text| Kallsyms::parse(Bytes::new(text)));
        let symbols = symbols.map_err(io::Error::other)?;
        disk::copy(&self.entry(b"[kernel.kallsyms]", id)?.join("kallsyms"), symbols.text())
    }

    /// Copies the running kernel's code, symbols and list of modules, for the recording that
    /// started then. That is a `kcore_dir`, where `perf buildid-cache --kcore` would put it.
    ///
    /// # Errors
    ///
    /// If `/proc/kcore` may not be read, or the cache cannot be written.
    pub fn add_kernel_code(&self, host: &Host, started: SystemTime) -> io::Result<()> {
        let copy = proc_kcore::copy(&host.root().join("proc")).map_err(io::Error::other)?;
        let copies = layout::kernel_copies(&self.directory, host.kernel_build_id());
        let earlier = layout::newest_first(&copies).into_iter().next();
        let directory = copies.join(layout::stamp(started));
        // perf takes a directory for whole once it has the symbols.
        let modules = Bytes::new(copy.modules);
        let files = [("kcore", copy.kcore), ("modules", modules), ("kallsyms", copy.kallsyms)];
        files.iter().try_for_each(|(name, bytes)| {
            let earlier = earlier.as_ref().map(|it| it.join(name));
            disk::share(&directory.join(name), bytes, earlier.as_deref())
        })
    }

    fn add_by_inode(
        &self,
        request: &Request<'_>,
        set: &ElfSet,
        path: Option<&Path>,
    ) -> io::Result<()> {
        let Some((stamp, entry)) = by_inode(request) else { return Ok(()) };
        let recordings = layout::recordings(&self.directory);
        let others = layout::newest_first(&recordings).into_iter().take(RECORDINGS_TRIED);
        let earlier = others.map(|it| it.join(&entry)).find(|it| it.is_dir());
        let own = recordings.join(stamp).join(entry);
        let earlier = |name| earlier.as_ref().map(|it| it.join(name));
        if let Some(debug) = &set.debug {
            disk::share(&own.join("debug"), debug.bytes(), earlier("debug").as_deref())?;
        }
        let (copy, bytes, earlier) = (own.join("elf"), set.main.bytes(), earlier("elf"));
        match path.and_then(|path| Original::at(path, request)) {
            Some(original) => original.share(&copy, bytes, earlier.as_deref()),
            None => disk::share(&copy, bytes, earlier.as_deref()),
        }
    }

    /// `.build-id/ab/cdef…`, which is made to lead to the directory `PATH/abcdef…` if it leads nowhere.
    fn entry(&self, path: &[u8], id: BuildId) -> io::Result<PathBuf> {
        let link = paths::by_build_id(&self.directory, id.as_bytes(), "");
        if link.is_dir() {
            return Ok(link);
        }
        link.parent().map(disk::make_directory).transpose()?;
        // It dangles, or is the file itself, as in old caches.
        _ = fs::remove_file(&link);
        #[cfg(unix)]
        {
            let named = paths::under(Path::new(""), path).join(id.to_string());
            _ = disk::make_directory(&self.directory.join(&named))
                .and_then(|()| std::os::unix::fs::symlink(Path::new("../..").join(named), &link));
        }
        #[cfg(not(unix))]
        let _ = path;
        // Where the path or a link cannot be made, the entry is the directory itself.
        disk::make_directory(&link).map(|()| link)
    }
}

/// The recording's directory, and the entry in that.
fn by_inode(request: &Request<'_>) -> Option<(String, PathBuf)> {
    let (Target::User(path) | Target::JitDump(path)) = request.target() else { return None };
    let provenance = request.recorded_provenance()?;
    let entry = layout::by_inode(Path::new(""), path, provenance.inode?);
    Some((layout::stamp(provenance.started?), entry))
}

/// Copies a file, unless the entry has a safe copy that is as good. Stripping leaves the id as it is.
fn refresh(entry: &Path, name: &str, file: &Elf) -> io::Result<()> {
    let path = entry.join(name);
    let cached = files::map_elf(&path).ok().filter(|it| it.build_id() == file.build_id());
    match cached.filter(|cached| !file.adds_to(cached)) {
        // perf links to the file that ran, where it can.
        Some(cached) if disk::is_linked(&path) => disk::copy(&path, cached.bytes()),
        Some(_) => Ok(()),
        None => disk::copy(&path, file.bytes()),
    }
}
