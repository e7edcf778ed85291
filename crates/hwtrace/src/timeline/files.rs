//! What a recording's mappings are mappings of.

use std::hash::BuildHasher;
use std::num::NonZeroU64;

use hwtrace_abi::{FileIdentity, Mmap, Pid};
use hwtrace_symbols::{BuildId, Inode};
use hwtrace_time::Time;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

/// The name under which perf maps the kernel. The name of a symbol follows it.
pub(crate) const KERNEL: &str = "[kernel.kallsyms]";

/// The name under which perf lists and caches a [`FileKind::CompatVdso`].
pub(crate) const COMPAT_VDSO: &[u8] = b"[vdso32]";

/// What perf calls each CPU's alias of the system call entry, on x86-64 with Linux 4.15 to 4.19.
const ENTRY_TRAMPOLINE: &[u8] = b"__entry_SYSCALL_64_trampoline";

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
    /// A JIT compiler's `jit-PID.dump`. Each function in it is a mapping, from its load on.
    JitDump,
}

impl FileKind {
    /// Whether its code was made by a process as it ran, so that only the names are lasting.
    pub fn is_generated(self) -> bool {
        matches!(self, Self::Anonymous(_) | Self::JitDump)
    }
}

/// A file that was mapped, as the recording describes it.
#[derive(Clone, Debug)]
pub struct MappedFile {
    id: FileId,
    identity: Identity,
    name: Box<str>,
    executable: bool,
    first_mapped: Option<Time>,
    /// The one inode whose build id was taken from the list, which the identity then leaves out.
    listed_inode: Option<Inode>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    path: Box<[u8]>,
    kind: FileKind,
    build_id: Option<BuildId>,
    inode: Option<Inode>,
}

impl Identity {
    fn new(path: &[u8], kind: FileKind) -> Self {
        Self { path: path.into(), kind, build_id: None, inode: None }
    }

    /// The name under which a recording lists its build id.
    fn listed_path(&self) -> &[u8] {
        if self.kind == FileKind::CompatVdso { COMPAT_VDSO } else { &self.path }
    }
}

impl MappedFile {
    /// A program that no record maps.
    pub(super) fn unmapped(index: usize, path: &[u8]) -> Self {
        Self { executable: true, ..Self::new(index, Identity::new(path, FileKind::User)) }
    }

    fn new(index: usize, identity: Identity) -> Self {
        let name = String::from_utf8_lossy(&identity.path).into();
        let id = FileId(index as u32);
        Self { id, identity, name, executable: false, first_mapped: None, listed_inode: None }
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

    pub(crate) fn identity(&self) -> &Identity {
        &self.identity
    }

    /// Whether any of its mappings holds code.
    pub fn is_executable(&self) -> bool {
        self.executable
    }

    /// Whether it is one of the nameless files that libhugetlbfs and its like get huge pages from.
    pub(super) fn is_on_hugetlbfs(&self) -> bool {
        self.build_id().is_none() && self.name.ends_with(" (deleted)") && self.name.contains("huge")
    }

    /// Whether it is a memfd that no build id shows to be a binary.
    pub(super) fn is_bare_memfd(&self) -> bool {
        self.build_id().is_none() && self.name.starts_with("/memfd:")
    }

    /// There is none where a mapping has the build id itself.
    pub(crate) fn inode(&self) -> Option<Inode> {
        self.identity.inode.or(self.listed_inode)
    }

    /// The time of its first mapping that has one.
    pub(crate) fn first_mapped(&self) -> Option<Time> {
        self.first_mapped
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct FileTable {
    pub(crate) files: Vec<MappedFile>,
    ids: FxHashMap<Identity, FileId>,
    /// The build ids that the recording lists apart from its mappings.
    pub(crate) listed_ids: FxHashMap<Box<[u8]>, Vec<BuildId>>,
}

impl FileTable {
    pub(crate) fn mapped(
        &mut self,
        mmap: &Mmap<'_>,
        in_kernel: bool,
        executable: bool,
        time: Option<Time>,
    ) -> FileId {
        let kind = if in_kernel && mmap.path.starts_with(KERNEL.as_bytes()) {
            FileKind::Kernel
        } else if in_kernel && mmap.path == ENTRY_TRAMPOLINE {
            FileKind::KernelFunction
        } else if in_kernel {
            FileKind::Module
        } else if executable && is_jitdump(mmap.path) {
            FileKind::JitDump
        } else if mmap.is_anonymous() {
            FileKind::Anonymous(mmap.pid)
        } else {
            FileKind::User
        };
        let path = if kind == FileKind::Kernel { KERNEL.as_bytes() } else { mmap.path };
        let build_id = mmap.build_id().and_then(BuildId::new);
        let inode = inode(mmap).filter(|_| matches!(kind, FileKind::User | FileKind::JitDump));
        self.add(Identity { path: path.into(), kind, build_id, inode }, executable, time)
    }

    pub(crate) fn intern(&mut self, path: &[u8], kind: FileKind, executable: bool) -> FileId {
        self.add(Identity::new(path, kind), executable, None)
    }

    fn add(&mut self, identity: Identity, executable: bool, time: Option<Time>) -> FileId {
        let id = *self.ids.entry(identity).or_insert_with_key(|identity| {
            self.files.push(MappedFile::new(self.files.len(), identity.clone()));
            FileId(self.files.len() as u32 - 1)
        });
        let file = &mut self.files[id.index()];
        file.executable |= executable;
        file.first_mapped = file.first_mapped.into_iter().chain(time).min();
        id
    }

    /// Keeps only these files, and gives them their new ids.
    pub(crate) fn retain<'a>(&mut self, ids: impl Iterator<Item = &'a mut FileId>) {
        let mut ids = Vec::from_iter(ids);
        ids.sort_by_key(|id| **id);
        let old = std::mem::take(&mut self.files);
        self.ids = FxHashMap::default();
        for same in ids.chunk_by_mut(|one, other| one == other) {
            let file = &old[same[0].index()];
            let id = self.add(file.identity.clone(), file.executable, file.first_mapped);
            same.iter_mut().for_each(|old| **old = id);
        }
    }

    /// Hands out the listed build ids, and joins the entries that are then of one file.
    ///
    /// It returns the files, and each former id's successor.
    pub(crate) fn finish(mut self) -> (Vec<MappedFile>, Vec<FileId>) {
        self.unify_inodes();
        let mut inodes = FxHashMap::<&[u8], FxHashSet<Inode>>::default();
        for file in self.files.iter().filter(|file| file.executable) {
            inodes.entry(file.path()).or_default().extend(file.inode());
        }
        // The list has paths alone. Where one led to several files, as it does in containers or
        // across a rebuild, it tells whose an id is only by giving them all the same.
        let count = |path: &[u8]| inodes.get(path).map_or(0, FxHashSet::len);
        self.listed_ids.retain(|path, ids| match count(path) {
            0 | 1 => true,
            files => ids.len() >= files && ids.iter().all(|id| id.matches(&ids[0])),
        });

        let mut joined = Self::default();
        let mut successors = Vec::with_capacity(self.files.len());
        for file in self.files {
            let mut identity = file.identity;
            let listed = || self.listed_ids.get(identity.listed_path())?.first().copied();
            identity.build_id = identity.build_id.or_else(listed);
            let listed_inode = identity.inode.take_if(|_| identity.build_id.is_some());
            let known = joined.files.len();
            let id = joined.add(identity, file.executable, file.first_mapped);
            // Another entry with this id bears it out.
            joined.files[id.index()].listed_inode = listed_inode.filter(|_| id.index() == known);
            successors.push(id);
        }
        (joined.files, successors)
    }

    /// A mapping that was read from `/proc` has no generation, and on overlayfs another device.
    /// It takes those of the kernel's first record of that inode.
    fn unify_inodes(&mut self) {
        let key = |file: &MappedFile| Some((file.identity.path.clone(), file.inode()?.number));
        let mut by_time = Vec::from_iter(&self.files);
        by_time.sort_by_key(|file| {
            (file.inode().is_none_or(|inode| inode.generation.is_none()), file.first_mapped)
        });
        let entries = by_time.into_iter().rev().filter_map(|file| key(file).zip(file.inode()));
        let first: FxHashMap<_, _> = entries.collect();
        for file in &mut self.files {
            if file.inode().is_some_and(|inode| inode.generation.is_none()) {
                file.identity.inode = key(file).and_then(|key| first.get(&key).copied());
            }
        }
    }
}

/// The number in the name is the process's id in its own namespace, which need not be the recorded.
fn is_jitdump(path: &[u8]) -> bool {
    let path = path.strip_suffix(b" (deleted)").unwrap_or(path);
    let name = path.strip_suffix(b".dump").and_then(|it| it.rsplit(|&byte| byte == b'/').next());
    matches!(name, Some([b'j', b'i', b't', b'-', b'0'..=b'9', ..]))
}

/// See [`Mapping::shared_id`](super::Mapping::shared_id). Shared memory with no file has an inode too.
pub(super) fn shared_id(mmap: &Mmap<'_>) -> Option<NonZeroU64> {
    const MAP_SHARED: u32 = 1;
    let details = mmap.details.filter(|details| details.flags & MAP_SHARED != 0)?;
    let FileIdentity::Inode { major, minor, inode, .. } = details.file else { return None };
    // A System V segment has its id, which may be 0, in place of its inode's number.
    let is_segment = mmap.path.starts_with(b"/SYSV");
    let hash = FxBuildHasher.hash_one((major, minor, is_segment, inode));
    NonZeroU64::new(hash).filter(|_| inode != 0 || is_segment)
}

/// Recorders write 0 for what they do not know.
fn inode(mmap: &Mmap<'_>) -> Option<Inode> {
    let FileIdentity::Inode { major, minor, inode, generation } = mmap.details?.file else {
        return None;
    };
    let generation = (generation != 0).then_some(generation);
    (inode != 0).then_some(Inode { device: (major, minor), number: inode, generation })
}
