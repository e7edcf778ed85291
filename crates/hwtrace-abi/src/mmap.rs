//! In `perf_event.h`: `PERF_RECORD_MMAP` and `PERF_RECORD_MMAP2`.

use crate::{Encoder, Error, Misc, Pid, Reader, Tid};

const BUILD_ID_ROOM: usize = 20;

/// An MMAP or MMAP2 record: a process mapped something. The kernel reports no unmapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mmap<'a> {
    /// The process, or [`Pid::NONE`] for the kernel and its modules.
    pub pid: Pid,
    /// The thread.
    pub tid: Tid,
    /// The first address.
    pub start: u64,
    /// The length in bytes.
    pub length: u64,
    /// The offset in the file or, for the kernel, the address of the symbol that ends its path.
    pub offset: u64,
    /// What MMAP2 adds.
    pub details: Option<MmapDetails<'a>>,
    /// The file's path, or a name such as `[vdso]` or `//anon`.
    pub path: &'a [u8],
}

/// What an MMAP2 record has and an MMAP record lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MmapDetails<'a> {
    /// Which file was mapped.
    pub file: FileIdentity<'a>,
    /// `PROT_*` bits.
    pub protection: u32,
    /// `MAP_*` bits.
    pub flags: u32,
}

/// What tells a mapped file from another of the same path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FileIdentity<'a> {
    /// Its place in a file system.
    Inode {
        /// The device's major number.
        major: u32,
        /// The device's minor number.
        minor: u32,
        /// The inode's number.
        inode: u64,
        /// The inode's generation.
        generation: u64,
    },
    /// Its build id, of at most 20 bytes.
    BuildId(&'a [u8]),
}

impl<'a> Mmap<'a> {
    /// The file's build id, if the record has it.
    pub fn build_id(&self) -> Option<&'a [u8]> {
        match self.details?.file {
            FileIdentity::BuildId(id) => Some(id),
            FileIdentity::Inode { .. } => None,
        }
    }

    /// Whether it is of memory with no binary behind it, so that any code there was generated.
    ///
    /// A memfd may hold either. A loader maps a program's code privately and read-only, while a
    /// JIT compiler must share the pages with the view through which it writes them.
    pub fn is_anonymous(&self) -> bool {
        const MEMFD: &[u8] = b"/memfd:";
        const NAMES: [&[u8]; 8] = [
            b"//anon",
            b"/anon_hugepage",
            b"/dev/zero",
            MEMFD,
            b"/SYSV",
            b"[anon",
            b"[heap]",
            b"[stack",
        ];
        const PROT_WRITE: u32 = 2;
        const PROT_EXEC: u32 = 4;
        const MAP_PRIVATE: u32 = 2;

        let is_loaded = |it: MmapDetails<'_>| {
            it.flags & MAP_PRIVATE != 0 && it.protection & (PROT_WRITE | PROT_EXEC) == PROT_EXEC
        };
        (self.path.is_empty() || NAMES.iter().any(|name| self.path.starts_with(name)))
            && self.build_id().is_none()
            && !(self.path.starts_with(MEMFD) && self.details.is_some_and(is_loaded))
    }

    pub(crate) fn parse(r: &mut Reader<'a>, detailed: bool, misc: Misc) -> Result<Self, Error> {
        Ok(Self {
            pid: Pid(r.u32("pid")?),
            tid: Tid(r.u32("tid")?),
            start: r.u64("start")?,
            length: r.u64("length")?,
            offset: r.u64("offset")?,
            details: if detailed { Some(MmapDetails::parse(r, misc)?) } else { None },
            path: r.string(),
        })
    }

    pub(crate) fn encode(&self, out: &mut Encoder<'_>) {
        out.u32(self.pid.0).u32(self.tid.0).words([self.start, self.length, self.offset]);
        if let Some(MmapDetails { file, protection, flags }) = self.details {
            match file {
                FileIdentity::Inode { major, minor, inode, generation } => {
                    out.u32(major).u32(minor).u64(inode).u64(generation)
                }
                FileIdentity::BuildId(id) => {
                    out.padded(&[id.len().min(BUILD_ID_ROOM) as u8], 4).padded(id, BUILD_ID_ROOM)
                }
            };
            out.u32(protection).u32(flags);
        }
        out.string(self.path);
    }
}

impl<'a> MmapDetails<'a> {
    fn parse(r: &mut Reader<'a>, misc: Misc) -> Result<Self, Error> {
        let file = if misc.contains(Misc::MMAP_BUILD_ID) {
            let length = usize::from(r.bytes(4, "build id")?[0]).min(BUILD_ID_ROOM);
            FileIdentity::BuildId(&r.bytes(BUILD_ID_ROOM as u64, "build id")?[..length])
        } else {
            FileIdentity::Inode {
                major: r.u32("major")?,
                minor: r.u32("minor")?,
                inode: r.u64("inode")?,
                generation: r.u64("generation")?,
            }
        };
        Ok(Self { file, protection: r.u32("protection")?, flags: r.u32("flags")? })
    }
}
