//! Finds binaries on disk.

mod apk;
mod debug_files;
#[cfg(feature = "dwarf")]
mod dwarf_files;
mod evidence;
pub(crate) mod files;
mod host;
mod jitdump;
mod kernel;
mod kernel_caches;
mod kernel_code;
pub(crate) mod layout;
pub(crate) mod paths;
pub(crate) mod proc_kcore;
mod proc_maps;
mod process;
mod search;
#[cfg(feature = "dwarf")]
mod split_dwarf;
mod user;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

pub use host::Host;

use self::{
    kernel_caches::{KallsymsCache, RunningCode},
    proc_maps::Processes,
};
use crate::{
    Binary, BuildId, Error, ErrorKind, Evidence, Provenance, Request, Target, build_id::hex,
};

/// A source of binaries. [`Finder`] is the standard one.
pub trait Find: Send + Sync {
    /// The binary that the request describes. Callers keep it, so there is no need to cache it.
    ///
    /// # Errors
    ///
    /// If no usable file is found. Make one with [`Error::new`].
    fn find(&self, request: &Request<'_>) -> Result<Binary, Error>;

    /// Forgets whatever it has read that may have changed since, such as the running kernel's
    /// symbols. One that serves many recordings is told so before each.
    fn refresh(&self) {}
}

impl<T: Find + ?Sized> Find for &T {
    fn find(&self, request: &Request<'_>) -> Result<Binary, Error> {
        (**self).find(request)
    }

    fn refresh(&self) {
        (**self).refresh();
    }
}

impl<T: Find + ?Sized> Find for Box<T> {
    fn find(&self, request: &Request<'_>) -> Result<Binary, Error> {
        (**self).find(request)
    }

    fn refresh(&self) {
        (**self).refresh();
    }
}

impl<T: Find + ?Sized> Find for Arc<T> {
    fn find(&self, request: &Request<'_>) -> Result<Binary, Error> {
        (**self).find(request)
    }

    fn refresh(&self) {
        (**self).refresh();
    }
}

/// Finds binaries where perf and the distributions keep them.
///
/// Below, `ROOT` is the [symfs](Self::symfs) or else `/`. `CACHE` is the entry for the build id in
/// the [build-id cache](Self::build_id_cache), and `SAVED` what a recorder or an
/// [`Archive`](crate::Archive) kept for this one recording. `DEBUG` is
/// `ROOT/usr/lib/debug/.build-id/ab/cdef….debug`, and then debuginfod's local cache. The first
/// file that fits is used; one with the wrong build id is passed over.
///
/// | for | in this order |
/// |---|---|
/// | a program or library | `ROOT/PATH`, `CACHE/elf`, `SAVED`, [a process that still maps it](Self::open_mapped), `CACHE/debug`, `DEBUG` |
/// | a vDSO | `CACHE/vdso`, `ROOT/[vdso]` in a symfs, this process's own, `DEBUG` |
/// | the kernel | the given [vmlinux](Self::vmlinux), the given [kallsyms](Self::kallsyms), the [kcore_dir](Self::kcore_dir), `ROOT/vmlinux` and the distributions' places for it, `CACHE/elf`, `CACHE/debug`, `DEBUG`, `SAVED`, `/proc/kallsyms`, `CACHE/kallsyms` |
/// | a module | the kcore_dir, the given kallsyms, `ROOT/PATH` (for `[name]`, from `modules.dep`), `ROOT/usr/lib/debug/PATH`, `CACHE/elf`, `CACHE/debug`, `DEBUG`, `SAVED`, `/proc/kallsyms`, the kernel's `CACHE/kallsyms` |
/// | their code | the kcore_dir, `SAVED`, `/proc/kcore` in the recorded boot, the cache's other copies of a kernel at that address, the vmlinux |
/// | generated code | the map in the process's own namespaces, `SAVED`, `ROOT/tmp/perf-PID.map` |
/// | a jitdump | `ROOT/PATH`, a process that still maps it, `SAVED` |
/// | a stripped file's debug file | `DEBUG`, `CACHE/debug`, `CACHE/elf`; its `.gnu_debuglink` beside it, in `.debug` there, and below `ROOT/usr/lib/debug`; `ROOT/usr/lib/debug/PATH.debug`, `ROOT/usr/lib/debug/PATH` |
///
/// Where a request has a [`Provenance`] and no build id, a program or library of
/// this host must fit that. A symfs is taken on your word.
///
/// This host's kallsyms, vmlinux, modules and vDSO are used only if the file's own build id
/// matches, or the running kernel's does, or the kernel's is unknown and the request is
/// [recorded here](Request::recorded_here) since the last boot. Its JIT maps are used only if
/// recorded here, and in the boot that wrote them.
///
/// If the kernel's anchor is unknown, a vmlinux cannot be placed, so `/proc/kallsyms` goes before
/// any that was not given. With a provenance it must be of the recorded boot, and nothing else of
/// this host is used.
///
/// Only regular files are opened. ELF files are mapped into memory, and [`Binary::changed_file`]
/// tells if one has been rewritten in place since. Past the first thousands, they are
/// [copied](hwtrace_file::Contents) into a temporary file.
#[derive(Debug, Default)]
#[must_use]
pub struct Finder {
    host: Host,
    symfs: Option<PathBuf>,
    vmlinux: Option<PathBuf>,
    kallsyms: Option<PathBuf>,
    kcore_dir: Option<PathBuf>,
    build_id_cache: Option<PathBuf>,
    parsed_kallsyms: KallsymsCache,
    running_code: RunningCode,
    processes: Processes,
}

impl Finder {
    /// A finder that searches this host.
    pub fn new() -> Self {
        Self::default()
    }

    /// Searches this copy of the recorded machine's files, and nothing of this host.
    ///
    /// A recorded path cannot climb out with `..`, but symbolic links in the copy are followed.
    pub fn symfs(self, directory: impl Into<PathBuf>) -> Self {
        Self { symfs: Some(directory.into()), ..self }
    }

    /// Takes the kernel from this file. If it does not fit, that is an error.
    pub fn vmlinux(self, file: impl Into<PathBuf>) -> Self {
        Self { vmlinux: Some(file.into()), ..self }
    }

    /// Takes the kernel and its modules from this file. If it does not fit, that is an error.
    pub fn kallsyms(self, file: impl Into<PathBuf>) -> Self {
        Self { kallsyms: Some(file.into()), ..self }
    }

    /// Takes the symbols and the [code](Binary::code) of the kernel and its modules from the
    /// `kcore_dir` that `perf record --kcore` wrote, which holds `kallsyms` and `kcore`.
    ///
    /// A given [vmlinux](Self::vmlinux) or [kallsyms](Self::kallsyms) still names the kernel's
    /// addresses. If one of the two files cannot be read, the other is used without it.
    pub fn kcore_dir(self, directory: impl Into<PathBuf>) -> Self {
        Self { kcore_dir: Some(directory.into()), ..self }
    }

    /// Uses this as perf's build-id cache, in place of `.debug` in the symfs or the home directory.
    pub fn build_id_cache(self, directory: impl Into<PathBuf>) -> Self {
        Self { build_id_cache: Some(directory.into()), ..self }
    }

    /// Uses another host, such as a stand-in for tests.
    pub fn host(self, host: Host) -> Self {
        Self { host, ..self }
    }

    /// Opens one ELF file by its path on this host, and finds its debug file.
    ///
    /// # Errors
    ///
    /// If it cannot be read, or is not a regular ELF file. A missing debug file is no error.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Binary, Error> {
        Ok(self.open_elf(path.as_ref(), None, None)?.with_evidence(Evidence::Given))
    }

    fn open_elf(
        &self,
        path: &Path,
        recorded_path: Option<&[u8]>,
        build_id: Option<BuildId>,
    ) -> Result<Binary, Error> {
        let elf = match files::checked_elf(path, build_id) {
            Err(error) if error.kind() == ErrorKind::Malformed && build_id.is_none() => {
                return self.open_apk(path).unwrap_or(Err(error));
            }
            elf => elf?,
        };
        Ok(Binary::from_elf_set(self.with_debug_files(elf, Some(path), recorded_path))
            .with_path(path))
    }

    fn root(&self) -> &Path {
        self.symfs.as_deref().unwrap_or(self.host.root())
    }

    fn debug_root(&self) -> PathBuf {
        paths::under(self.root(), "usr/lib/debug")
    }

    fn cache(&self) -> Option<PathBuf> {
        let default = || Some(self.symfs.as_deref().or(self.host.home())?.join(layout::CACHE));
        self.build_id_cache.clone().or_else(default)
    }

    /// The directory of what the recorder kept for this recording alone.
    fn saved(&self, request: &Request<'_>) -> Option<PathBuf> {
        let stamp = layout::stamp(request.recorded_provenance()?.started?);
        Some(layout::recordings(&self.cache()?).join(stamp))
    }

    /// The files of these names that perf may have cached for a build id.
    fn cached(&self, build_id: Option<BuildId>, names: &[&str]) -> Vec<PathBuf> {
        let (Some(cache), Some(id)) = (self.cache(), build_id) else { return Vec::new() };
        let mut files = Vec::new();
        for entry in id.spellings().map(|id| paths::by_build_id(&cache, id, "")) {
            // In old caches the entry is the file itself.
            if entry.is_file() {
                files.push(entry);
            } else {
                files.extend(names.iter().map(|name| entry.join(name)));
            }
        }
        files
    }

    /// The files of this name that a client of debuginfod has fetched.
    fn downloaded(&self, build_id: &[u8], name: &str) -> impl Iterator<Item = PathBuf> {
        let caches = self.host.debuginfod_caches().iter().filter(|_| self.symfs.is_none());
        let files = caches.map(move |cache| cache.join(hex(build_id)).join(name));
        // An empty one records that no server had it.
        files.filter(|file| file.metadata().is_ok_and(|it| it.len() > 0))
    }

    /// Where a distribution installs the debug file for a build id, or serves it.
    fn installed_debug_files(&self, build_id: &[u8]) -> impl Iterator<Item = PathBuf> {
        let installed = paths::by_build_id(&self.debug_root(), build_id, ".debug");
        [installed].into_iter().chain(self.downloaded(build_id, "debuginfo"))
    }

    /// Every ELF file that a build id alone leads to. Those with code come first.
    fn copies(&self, build_id: Option<BuildId>) -> Vec<PathBuf> {
        let spellings = || build_id.iter().flat_map(BuildId::spellings);
        let mut files = self.cached(build_id, &["elf"]);
        files.extend(spellings().flat_map(|id| self.downloaded(id, "executable")));
        files.extend(self.cached(build_id, &["debug"]));
        files.extend(spellings().flat_map(|id| self.installed_debug_files(id)));
        files
    }

    /// The evidence for a binary that was found in the usual places.
    fn usual_evidence(&self, request: &Request<'_>, binary: &Binary) -> Evidence {
        if request.expected_build_id().is_some() && binary.build_id().is_some() {
            return Evidence::BuildId;
        }
        match (request.target(), request.recorded_provenance()) {
            _ if self.symfs.is_some() => Evidence::Given,
            (Target::User(_) | Target::JitDump(_), None) => Evidence::Given,
            (Target::User(_) | Target::JitDump(_), Some(provenance)) => {
                provenance.inode.map_or(Evidence::SameDirectory, |_| Evidence::Inode)
            }
            (Target::Vdso(_) | Target::Kernel | Target::Module(_), _) => Evidence::RunningKernel,
            (Target::Jit(_), _) => Evidence::ProcessId,
        }
    }

    /// Whether the running kernel may stand in for the recorded one.
    fn runs_kernel_of(&self, request: &Request<'_>) -> bool {
        self.symfs.is_none()
            && match request.expected_kernel().known_build_id() {
                Some(id) => self.host.kernel_build_id().is_some_and(|host| host.matches(&id)),
                None => request.is_recorded_here() && self.fits_this_boot(request),
            }
    }

    fn fits_this_boot(&self, request: &Request<'_>) -> bool {
        request.recorded_provenance().is_none_or(|it| evidence::fits_this_boot(it, &self.host))
    }

    /// What a file at a recorded path must fit, as neither a build id nor the user vouches for it.
    fn needed_provenance<'a>(&self, request: &'a Request<'a>) -> Option<&'a Provenance<'a>> {
        let is_vouched_for = self.symfs.is_some() || request.expected_build_id().is_some();
        request.recorded_provenance().filter(|_| !is_vouched_for)
    }
}

impl Find for Finder {
    fn refresh(&self) {
        self.parsed_kallsyms.clear();
        self.running_code.clear();
        self.processes.clear();
    }

    fn find(&self, request: &Request<'_>) -> Result<Binary, Error> {
        let binary = match request.target() {
            Target::User(path) => self.find_user(request, path),
            Target::Vdso(name) => self.find_vdso(request, name),
            Target::Kernel => self.find_kernel(request),
            Target::Module(path) => self.find_module(request, path),
            Target::Jit(pid) => self.find_jit(request, pid),
            Target::JitDump(path) => self.find_jitdump(request, path),
        }?;
        let evidence = binary.evidence().unwrap_or_else(|| self.usual_evidence(request, &binary));
        Ok(binary.with_evidence(evidence))
    }
}
