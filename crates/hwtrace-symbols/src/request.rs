use std::path::Path;

use crate::{BuildId, Provenance};

const VDSO_NAMES: [&[u8]; 3] = [b"[vdso]", b"[vdso32]", b"[vdsox32]"];

/// The binary that a [`Request`] asks for. Paths are as recorded, and need not be UTF-8.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Target<'a> {
    /// A program or library, by its path less any ` (deleted)`.
    User(&'a [u8]),
    /// A vDSO: `[vdso]`, `[vdso32]` or `[vdsox32]`.
    Vdso(&'a [u8]),
    /// The kernel.
    Kernel,
    /// A kernel module, by its path or its name in brackets.
    Module(&'a [u8]),
    /// The code that the process with this id generated.
    Jit(u32),
    /// A `jit-PID.dump`, by its path less any ` (deleted)`.
    JitDump(&'a [u8]),
}

/// What to find, and what is known that can tell the right file from a wrong one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Request<'a> {
    target: Target<'a>,
    build_id: Option<BuildId>,
    kernel: KernelIdentity<'a>,
    provenance: Option<Provenance<'a>>,
    deleted: bool,
    recorded_here: bool,
    kcore_dir: Option<&'a Path>,
}

impl<'a> Request<'a> {
    /// A program, library or vDSO, by the name in its MMAP record.
    ///
    /// The kernel calls every vDSO `[vdso]`. Ask for `[vdso32]` if the process is a 32-bit one on
    /// a 64-bit kernel.
    pub fn user(path: &'a [u8]) -> Self {
        match path.strip_suffix(b" (deleted)") {
            Some(path) => Self { deleted: true, ..Self::new(Target::User(path)) },
            None if VDSO_NAMES.contains(&path) => Self::new(Target::Vdso(path)),
            None => Self::new(Target::User(path)),
        }
    }

    /// The kernel. Describe it with [`kernel_identity`](Self::kernel_identity).
    pub fn kernel() -> Self {
        Self::new(Target::Kernel)
    }

    /// A kernel module, as `/lib/modules/6.1.0/kernel/fs/xfs/xfs.ko` or as `[xfs]`.
    pub fn module(path_or_name: &'a [u8]) -> Self {
        Self::new(Target::Module(path_or_name))
    }

    /// The map in which a JIT compiler lists its code, `/tmp/perf-PID.map`.
    pub fn jit(pid: u32) -> Self {
        Self::new(Target::Jit(pid))
    }

    /// The log of a JIT compiler, by the name in the MMAP record with which it announces that.
    pub fn jitdump(path: &'a [u8]) -> Self {
        let stem = path.strip_suffix(b" (deleted)");
        Self { deleted: stem.is_some(), ..Self::new(Target::JitDump(stem.unwrap_or(path))) }
    }

    fn new(target: Target<'a>) -> Self {
        let kernel = KernelIdentity::new();
        Self {
            target,
            build_id: None,
            kernel,
            provenance: None,
            deleted: false,
            recorded_here: false,
            kcore_dir: None,
        }
    }

    /// Sets the build id that the file must have.
    pub fn build_id(self, build_id: Option<BuildId>) -> Self {
        Self { build_id, ..self }
    }

    /// Says that the path is a recording's, so a file of this host needs evidence to stand for it.
    ///
    /// Without this and without a build id, the file at the path is taken on your word.
    pub fn provenance(self, provenance: Provenance<'a>) -> Self {
        Self { provenance: Some(provenance), ..self }
    }

    /// Says which kernel ran. This matters for the kernel, its modules and its vDSO.
    pub fn kernel_identity(self, kernel: KernelIdentity<'a>) -> Self {
        Self { kernel, ..self }
    }

    /// Names the [`kcore_dir`](crate::Finder::kcore_dir) that came with the recording.
    pub fn kcore_dir(self, directory: Option<&'a Path>) -> Self {
        Self { kcore_dir: directory, ..self }
    }

    /// Says that the addresses are from this host, so its kernel and JIT maps need no build id.
    pub fn recorded_here(self, recorded_here: bool) -> Self {
        Self { recorded_here, ..self }
    }

    /// What is asked for.
    pub fn target(&self) -> Target<'a> {
        self.target
    }

    /// The build id that the file must have. For the kernel, it may come from its identity.
    pub fn expected_build_id(&self) -> Option<BuildId> {
        self.build_id.or(self.kernel.build_id.filter(|_| self.target == Target::Kernel))
    }

    /// What is known of the kernel.
    pub fn expected_kernel(&self) -> KernelIdentity<'a> {
        match self.target {
            Target::Kernel => self.kernel.build_id(self.expected_build_id()),
            _ => self.kernel,
        }
    }

    pub(crate) fn recorded_provenance(&self) -> Option<&Provenance<'a>> {
        self.provenance.as_ref()
    }

    /// Whether the file had been deleted, so that a file now at its path is another.
    pub fn is_deleted(&self) -> bool {
        self.deleted
    }

    /// The `kcore_dir` that came with the recording.
    pub fn recorded_kcore_dir(&self) -> Option<&'a Path> {
        self.kcore_dir
    }

    /// Whether the addresses are from this host.
    pub fn is_recorded_here(&self) -> bool {
        self.recorded_here
    }

    /// A module's name as kallsyms spells it, such as `snd_pcm` for `snd-pcm.ko.xz`.
    pub fn module_name(&self) -> Option<Vec<u8>> {
        let Target::Module(path) = self.target else { return None };
        Some(module_name(path))
    }
}

pub(crate) fn module_name(path: &[u8]) -> Vec<u8> {
    let file = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
    let name = match file {
        [b'[', name @ .., b']'] => name,
        _ => &file[..memchr::memmem::rfind(file, b".ko").unwrap_or(file.len())],
    };
    name.iter().map(|&byte| if byte == b'-' { b'_' } else { byte }).collect()
}

/// Which kernel ran, and where in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[must_use]
pub struct KernelIdentity<'a> {
    build_id: Option<BuildId>,
    release: Option<&'a str>,
    anchor: Option<(&'a str, u64)>,
}

impl<'a> KernelIdentity<'a> {
    /// A kernel of which nothing is known.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the kernel's build id.
    pub fn build_id(self, build_id: Option<BuildId>) -> Self {
        Self { build_id, ..self }
    }

    /// Sets the release, as `uname -r` prints it.
    pub fn release(self, release: Option<&'a str>) -> Self {
        Self { release, ..self }
    }

    /// Sets the run-time address of one symbol, such as `_text`, which places all the others.
    ///
    /// An address of 0 counts as unknown: perf writes that when the kernel hides its addresses.
    pub fn anchor(self, symbol: &'a str, address: u64) -> Self {
        Self { anchor: (address != 0 && !symbol.is_empty()).then_some((symbol, address)), ..self }
    }

    /// The kernel's build id.
    pub fn known_build_id(&self) -> Option<BuildId> {
        self.build_id
    }

    /// The kernel's release.
    pub fn known_release(&self) -> Option<&'a str> {
        self.release
    }

    /// The anchor's name and run-time address.
    pub fn known_anchor(&self) -> Option<(&'a str, u64)> {
        self.anchor
    }
}
