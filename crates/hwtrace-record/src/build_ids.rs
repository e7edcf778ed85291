//! The header's list of build ids, which has one id for each path.

use std::collections::BTreeMap;
use std::time::SystemTime;

use hwtrace_abi::{CpuMode, FileIdentity, Misc, Mmap};
use hwtrace_data::BuildIdEntry;
use hwtrace_symbols::BuildId;

use crate::mapped_file::{Inode, MappedFile};

/// What was mapped as code at each path.
///
/// A reader gives the listed id to every mapping of the path that has none of its own. So a path
/// is listed only if all its mappings are known to be of one build.
#[derive(Debug, Default)]
pub(crate) struct BuildIds(BTreeMap<Vec<u8>, Option<BuildId>>);

impl BuildIds {
    /// Takes in a mapping that the kernel reported, and that was made after `since`. Gives its id.
    ///
    /// Where that has no id, as before Linux 5.12, the id is read from the file, if it is still there.
    pub(crate) fn reported(
        &mut self,
        mmap: &Mmap<'_>,
        misc: Misc,
        since: SystemTime,
    ) -> Option<BuildId> {
        if !is_code_of_file(mmap, misc) || self.0.get(mmap.path) == Some(&None) {
            return mmap.build_id().and_then(BuildId::new);
        }
        let id = match mmap.details.map(|details| details.file) {
            Some(FileIdentity::Inode { major, minor, inode, .. }) => {
                let inode = Inode { device: (major, minor), number: inode };
                let range = mmap.start..mmap.start.saturating_add(mmap.length);
                let file = MappedFile::open(mmap.pid, &range, mmap.path, inode);
                // A new file often gets the inode of the one that it replaces.
                file.filter(|file| file.changed() < since).and_then(|file| file.build_id())
            }
            _ => mmap.build_id().and_then(BuildId::new),
        };
        self.note(mmap.path, id);
        id
    }

    /// Takes in a mapping that has all the id that can be found for it.
    pub(crate) fn synthesized(&mut self, mmap: &Mmap<'_>, misc: Misc) {
        if is_code_of_file(mmap, misc) {
            self.note(mmap.path, mmap.build_id().and_then(BuildId::new));
        }
    }

    /// The id of a deleted file, if all that was mapped at its path, with or without it, was one build.
    pub(crate) fn of_deleted(&self, path: &[u8]) -> Option<BuildId> {
        let paths = [path.strip_suffix(b" (deleted)")?, path];
        let mut ids = paths.into_iter().filter_map(|path| self.0.get(path).copied());
        let first = ids.next()?;
        first.filter(|_| ids.all(|id| id == first))
    }

    fn note(&mut self, path: &[u8], id: Option<BuildId>) {
        match self.0.get_mut(path) {
            Some(listed) if *listed != id => *listed = None,
            Some(_) => {}
            None => _ = self.0.insert(path.to_vec(), id),
        }
    }

    pub(crate) fn into_entries(self) -> impl Iterator<Item = BuildIdEntry> {
        self.0
            .into_iter()
            .filter_map(|(path, id)| Some(BuildIdEntry::new(path, id?.as_bytes(), CpuMode::USER)))
    }
}

fn is_code_of_file(mmap: &Mmap<'_>, misc: Misc) -> bool {
    mmap.path.starts_with(b"/") && !mmap.path.starts_with(b"//") && !misc.contains(Misc::MMAP_DATA)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::ffi::OsStrExt;
    use std::time::Duration;

    use hwtrace_abi::{MmapDetails, Pid, Tid};
    use nix::sys::stat::{major, minor, stat};

    use super::*;

    /// The ids that are listed after a process that has ended has mapped these files at one path.
    fn listed(path: &[u8], files: &[FileIdentity<'_>], since: SystemTime) -> Vec<Vec<u8>> {
        let mut ids = BuildIds::default();
        for &file in files {
            let details = Some(MmapDetails { file, protection: 5, flags: 2 });
            let (pid, tid) = (Pid(1 << 30), Tid(1 << 30));
            let mmap = Mmap { pid, tid, start: 0x1000, length: 0x1000, offset: 0, details, path };
            ids.reported(&mmap, Misc::empty(), since);
        }
        ids.into_entries().map(|entry| entry.id).collect()
    }

    #[test]
    fn a_path_that_had_two_files_is_not_listed() {
        let [old, new] = [b"old", b"new"].map(|id| FileIdentity::BuildId(id));
        let unknown = FileIdentity::Inode { major: 0, minor: 0, inode: 1, generation: 0 };
        let listed = |files: &[_]| listed(b"/absent/app", files, SystemTime::now());
        assert_eq!(listed(&[old, old]), [b"old"]);
        assert!(listed(&[old, new, old]).is_empty());
        assert!(listed(&[old, unknown]).is_empty() && listed(&[unknown, old]).is_empty());
    }

    #[test]
    fn a_deleted_file_has_its_paths_id_unless_that_had_two() {
        let (mut ids, [old, new]) =
            (BuildIds::default(), [b"old", b"new"].map(|id| BuildId::new(id)));
        ids.note(b"/lib", old);
        assert_eq!((ids.of_deleted(b"/lib (deleted)"), ids.of_deleted(b"/lib")), (old, None));
        ids.note(b"/lib (deleted)", new);
        assert_eq!(ids.of_deleted(b"/lib (deleted)"), None);
    }

    #[test]
    fn a_file_lends_its_id_only_if_it_is_the_mapped_inode_and_older_than_the_mapping() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, elf_with_build_id(b"12345678")).unwrap();
        let (path, stat) = (file.path().as_os_str().as_bytes(), stat(file.path()).unwrap());
        let (major, minor) = (major(stat.st_dev) as u32, minor(stat.st_dev) as u32);
        let inode = std::os::unix::fs::MetadataExt::ino(&file.as_file().metadata().unwrap());
        let at = |minor, inode| [FileIdentity::Inode { major, minor, inode, generation: 0 }];
        let minute = Duration::from_secs(60);
        let (later, earlier) = (SystemTime::now() + minute, SystemTime::now() - minute);
        assert_eq!(listed(path, &at(minor, inode), later), [b"12345678"]);
        assert!(listed(path, &at(minor, inode), earlier).is_empty());
        assert!(listed(path, &at(minor, inode + 1), later).is_empty());
        assert!(listed(path, &at(minor + 1, inode), later).is_empty());
    }

    /// An ELF64 header, a PT_NOTE, and the note.
    fn elf_with_build_id(id: &[u8; 8]) -> Vec<u8> {
        let mut bytes = b"\x7fELF\x02\x01\x01".to_vec();
        let out = &mut hwtrace_abi::Encoder::new(&mut bytes, hwtrace_abi::Endian::Little);
        out.padded(b"", 9).u16(3).u16(62).u32(1).words([0, 64, 0]).u32(0);
        out.u16(64).u16(56).u16(1).u16(64).u16(0).u16(0);
        out.u32(4).u32(4).words([120, 0, 0, 24, 24, 4]);
        out.u32(4).u32(8).u32(3).bytes(b"GNU\0").bytes(id);
        bytes
    }
}
