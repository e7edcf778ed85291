//! What a recording keeps of the kernel: its vDSO, its symbols and, for trace, its code.

use std::fs::File;
use std::io;
use std::time::SystemTime;

use hwtrace_abi::CpuMode;
use hwtrace_data::BuildIdEntry;
use hwtrace_symbols::{Binary, BuildIdCache, Find, Finder, Host, Request};

use crate::{Note, kernel_arch};

const VDSO: &[u8] = b"[vdso]";

#[derive(Debug)]
pub(crate) struct KeptKernel {
    vdso: Option<Binary>,
    has_symbols: bool,
    has_code: bool,
}

impl KeptKernel {
    /// `is_seen` says whether rows may be the kernel's, and its addresses are not hidden.
    pub(crate) fn plan(is_seen: bool, is_traced: bool, notes: &mut Vec<Note>) -> Self {
        // A 32-bit recorder on a 64-bit kernel has another vDSO than most processes.
        let is_native =
            kernel_arch().is_ok_and(|arch| usize::from(arch.width().bytes()) == size_of::<usize>());
        let own = || Finder::new().find(&Request::user(VDSO).recorded_here(true)).ok();
        let mut has_code = false;
        if is_traced {
            match File::open("/proc/kcore") {
                Ok(_) if is_seen => has_code = true,
                Ok(_) => notes.push(Note::NoKernelCode("its addresses are hidden".to_owned())),
                Err(error) => notes.push(Note::NoKernelCode(format!("/proc/kcore: {error}"))),
            }
        }
        Self { vdso: if is_native { own() } else { None }, has_symbols: is_seen, has_code }
    }

    /// No record of a mapping has the vDSO's build id.
    pub(crate) fn listed_vdso(&self) -> Option<BuildIdEntry> {
        Some(BuildIdEntry::new(VDSO, self.vdso.as_ref()?.build_id()?.as_bytes(), CpuMode::USER))
    }

    /// It must come after the kernel has begun to report its patches, and before any trace.
    pub(crate) fn save_code(
        &self,
        cache: &BuildIdCache,
        started: Option<SystemTime>,
    ) -> Option<Note> {
        if !self.has_code {
            return None;
        }
        let outcome = cache.add_kernel_code(&Host::new(), started.unwrap_or_else(SystemTime::now));
        outcome.err().map(|cause| Note::NoKernelCode(cause.to_string()))
    }

    pub(crate) fn save_rest(self, cache: &BuildIdCache) -> io::Result<()> {
        if let Some(vdso) = &self.vdso {
            cache.add(&Request::user(VDSO).build_id(vdso.build_id()), vdso)?;
        }
        if self.has_symbols { cache.add_kernel_symbols(&Host::new()) } else { Ok(()) }
    }
}
