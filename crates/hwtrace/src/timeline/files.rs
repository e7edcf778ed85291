//! What a recording's mappings are mappings of.

use hwtrace_abi::{Mmap, Pid};
use hwtrace_symbols::BuildId;
use rustc_hash::FxHashMap;

/// The name under which perf maps the kernel. The name of a symbol follows it.
pub(crate) const KERNEL: &str = "[kernel.kallsyms]";

/// The name under which perf lists and caches a [`FileKind::CompatVdso`].
pub(crate) const COMPAT_VDSO: &[u8] = b"[vdso32]";

/// How the names of memory with no file behind it begin. Code there was generated at run time.
const ANONYMOUS: [&[u8]; 8] = [
    b"//anon",
    b"/anon_hugepage",
    b"/dev/zero",
    b"/memfd:",
    b"/SYSV",
    b"[anon",
    b"[heap]",
    b"[stack",
];

/// Stands for one [`MappedFile`] of a timeline, and is cheap to compare and hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId(u32);

impl FileId {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// Where the symbols of a [`MappedFile`] come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FileKind {
    /// A program, a library or the vDSO.
    User,
    /// The vDSO of a 32-bit process on a 64-bit kernel.
    CompatVdso,
    /// Memory with no file, whose code this process may describe in `/tmp/perf-PID.map`.
    Anonymous(Pid),
    /// The kernel.
    Kernel,
    /// A kernel module.
    Module,
    /// One function that the kernel made at run time, such as a BPF program. The path is its name.
    KernelFunction,
}

/// A file that was mapped, as the recording describes it.
#[derive(Clone, Debug)]
pub struct MappedFile {
    id: FileId,
    identity: Identity,
    name: Box<str>,
    executable: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Identity {
    path: Box<[u8]>,
    kind: FileKind,
    build_id: Option<BuildId>,
}

impl MappedFile {
    pub(super) fn new(
        index: usize,
        path: &[u8],
        kind: FileKind,
        build_id: Option<BuildId>,
        executable: bool,
    ) -> Self {
        let (identity, name) =
            (Identity { path: path.into(), kind, build_id }, String::from_utf8_lossy(path));
        Self { id: FileId(index as u32), identity, name: name.into(), executable }
    }

    /// Its id.
    pub fn id(&self) -> FileId {
        self.id
    }

    /// The path as recorded. The kernel's is `[kernel.kallsyms]`.
    pub fn path(&self) -> &[u8] {
        &self.identity.path
    }

    /// The path as text, with U+FFFD for bytes that are not UTF-8.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What kind of file it is.
    pub fn kind(&self) -> FileKind {
        self.identity.kind
    }

    /// The build id that it had when recorded.
    pub fn build_id(&self) -> Option<BuildId> {
        self.identity.build_id
    }

    /// Whether any of its mappings holds code.
    pub fn is_executable(&self) -> bool {
        self.executable
    }
}

#[derive(Debug, Default)]
pub(crate) struct FileTable {
    pub(crate) files: Vec<MappedFile>,
    ids: FxHashMap<Identity, FileId>,
    /// The build ids that the recording lists apart from its mappings.
    pub(crate) listed_ids: FxHashMap<Box<[u8]>, BuildId>,
}

impl FileTable {
    pub(crate) fn mapped(&mut self, mmap: &Mmap<'_>, in_kernel: bool, executable: bool) -> FileId {
        let is_anonymous =
            mmap.path.is_empty() || ANONYMOUS.iter().any(|a| mmap.path.starts_with(a));
        let (path, kind) = match in_kernel {
            true if mmap.path.starts_with(KERNEL.as_bytes()) => {
                (KERNEL.as_bytes(), FileKind::Kernel)
            }
            true => (mmap.path, FileKind::Module),
            false if is_anonymous => (mmap.path, FileKind::Anonymous(mmap.pid)),
            false => (mmap.path, FileKind::User),
        };
        self.intern(path, kind, mmap.build_id().and_then(BuildId::new), executable)
    }

    pub(crate) fn intern(
        &mut self,
        path: &[u8],
        kind: FileKind,
        build_id: Option<BuildId>,
        executable: bool,
    ) -> FileId {
        let build_id = build_id.or_else(|| {
            self.listed_ids
                .get(if kind == FileKind::CompatVdso { COMPAT_VDSO } else { path })
                .copied()
        });
        let id =
            *self.ids.entry(Identity { path: path.into(), kind, build_id }).or_insert_with(|| {
                self.files.push(MappedFile::new(
                    self.files.len(),
                    path,
                    kind,
                    build_id,
                    executable,
                ));
                FileId(self.files.len() as u32 - 1)
            });
        self.files[id.index()].executable |= executable;
        id
    }
}
