//! The files from which running processes have mapped code, by `/proc/PID/maps`.

use std::{
    collections::HashMap,
    fmt, fs,
    ops::Range,
    path::Path,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use super::{files, paths};
use crate::text::{self, Line, hex_number};

/// How long one reading of every process's mappings serves.
const FRESH: Duration = Duration::from_secs(2);
pub(super) const DELETED: &[u8] = b" (deleted)";

pub(super) struct Mapped {
    pub(super) pid: u32,
    pub(super) addresses: Range<u64>,
    pub(super) device: (u32, u32),
    pub(super) inode: u64,
}

/// One mapping of each file that holds code, by its name. A chroot changes the rest of a path.
type ByName = HashMap<Vec<u8>, Vec<Mapped>>;

#[derive(Default)]
pub(super) struct Processes(Mutex<Option<(Instant, Arc<ByName>)>>);

impl Processes {
    pub(super) fn clear(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }

    pub(super) fn mappings(&self, proc: &Path) -> Arc<ByName> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.take_if(|(read, _)| read.elapsed() > FRESH);
        let read = || {
            let mappings = Arc::new(read_mappings(proc));
            (Instant::now(), mappings)
        };
        known.get_or_insert_with(read).1.clone()
    }
}

impl fmt::Debug for Processes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Processes").finish_non_exhaustive()
    }
}

fn read_mappings(proc: &Path) -> ByName {
    let mut by_name = ByName::new();
    for entry in fs::read_dir(proc).into_iter().flatten().flatten() {
        let Some(pid) = entry.file_name().to_str().and_then(|it| it.parse().ok()) else { continue };
        let maps = files::read(&entry.path().join("maps")).unwrap_or_default();
        for (path, mapped) in text::lines(&maps).filter_map(|line| code_mapping(pid, line, &maps)) {
            let known = by_name.entry(file_name(path).into()).or_default();
            if !known.iter().any(|it| (it.device, it.inode) == (mapped.device, mapped.inode)) {
                known.push(mapped);
            }
        }
    }
    by_name
}

fn code_mapping<'a>(pid: u32, mut line: Line<'a>, maps: &'a [u8]) -> Option<(&'a [u8], Mapped)> {
    let [range, access, _offset, device, inode] = [(); 5].map(|()| line.word());
    let pair = |word: &[u8], separator| {
        let mut numbers = word.split(|&byte| byte == separator).map(hex_number);
        numbers.next()?.zip(numbers.next()?)
    };
    let inode = str::from_utf8(inode).ok()?.parse().ok()?;
    if inode == 0 || !access.contains(&b'x') {
        return None;
    }
    let ((start, end), (major, minor)) = (pair(range, b'-')?, pair(device, b':')?);
    let device = (major as u32, minor as u32);
    Some((&maps[line.rest_range()], Mapped { pid, addresses: start..end, device, inode }))
}

pub(super) fn file_name(path: &[u8]) -> &[u8] {
    let path = path.strip_suffix(DELETED).unwrap_or(path);
    &path[paths::directory_of(path).len()..]
}
