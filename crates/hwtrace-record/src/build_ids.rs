use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use hwtrace_abi::{CpuMode, Misc, Mmap};
use hwtrace_data::BuildIdEntry;
use hwtrace_symbols::BuildId;

/// The files whose code was mapped, with the build id that their first mapping gave.
#[derive(Debug, Default)]
pub(crate) struct BuildIds(BTreeMap<Vec<u8>, Option<BuildId>>);

impl BuildIds {
    pub(crate) fn note(&mut self, mmap: &Mmap<'_>, misc: Misc) {
        let is_file = mmap.path.starts_with(b"/") && !mmap.path.starts_with(b"//");
        if is_file && !misc.contains(Misc::MMAP_DATA) && !self.0.contains_key(mmap.path) {
            self.0.insert(mmap.path.to_vec(), mmap.build_id().and_then(BuildId::new));
        }
    }

    /// Where the kernel gave no id, as before Linux 5.12, it is read from the file as that is now.
    pub(crate) fn into_entries(self) -> impl Iterator<Item = BuildIdEntry> {
        self.0.into_iter().filter_map(|(path, id)| {
            let id = id.or_else(|| BuildId::of_file(OsStr::from_bytes(&path)))?;
            Some(BuildIdEntry::new(path, id.as_bytes(), CpuMode::USER))
        })
    }
}
