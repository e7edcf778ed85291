//! Opens the chosen files. A file that is mapped into our memory outlasts its container.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::sync::mpsc::{Receiver, Sender};
use std::time::SystemTime;
use std::{fs, io};

use hwtrace_symbols::{Binary, BuildId, BuildIdCache, Find, Finder, Provenance, Request};

use super::jit::{self, JitFile, JitFiles};
use super::round::{Key, Mapped, Round};
use super::selector::Selector;
use crate::Note;

pub(super) type Job = Box<dyn FnOnce(&BuildIdCache) -> io::Result<()> + Send>;

pub(super) struct Opener {
    selector: Selector,
    jit_files: JitFiles,
    finder: Finder,
    started: Option<SystemTime>,
    jobs: Sender<Job>,
    /// The time of modification with which each file that has no build id was taken.
    taken: HashMap<Key, Option<SystemTime>>,
    /// The path of each file that has one, but could not be opened.
    missed: HashMap<Key, Vec<u8>>,
}

impl Opener {
    pub(super) fn new(
        cache: &BuildIdCache,
        started: Option<SystemTime>,
        needs_all: bool,
        jobs: Sender<Job>,
    ) -> Self {
        // With a symfs, debuginfod's downloads are not copied a second time.
        let finder = Finder::new().symfs("/").build_id_cache(cache.directory());
        let (jit_files, taken, missed) = Default::default();
        Self { selector: Selector::new(needs_all), jit_files, finder, started, jobs, taken, missed }
    }

    pub(super) fn run(mut self, rounds: &Receiver<Round>) -> Option<Note> {
        for mut round in rounds {
            for dump in round.mappings.extract_if(.., |mapped| jit::is_dump(mapped)) {
                self.jit_files.watch_dump(dump);
            }
            for &pid in &round.jit_processes {
                self.jit_files.watch_map(pid);
            }
            for mapped in &round.mappings {
                self.drop_if_overwritten(mapped);
            }
            for mappings in self.selector.advance(round, is_transient) {
                self.take(mappings);
            }
            for file in self.jit_files.ended() {
                self.take_jit_file(file);
            }
        }
        for file in self.jit_files.all() {
            self.take_jit_file(file);
        }
        let example = String::from_utf8_lossy(self.missed.values().min()?).into_owned();
        Some(Note::BinariesGone { count: self.missed.len(), example })
    }

    fn take(&mut self, mut mappings: Vec<Mapped>) {
        let (started, first) = (self.started, mappings[0].clone());
        // The newest process is the likeliest to live.
        mappings.reverse();
        let mapped = mappings.iter().find_map(|it| {
            let request = request(it, first.seen, started);
            self.finder.open_mapped(&request, it.pid.0, &it.addresses).ok()
        });
        let Some(binary) = mapped.or_else(|| self.open_by_path(&first)) else {
            if let Key::BuildId(_) = first.key {
                self.selector.forget(&first.key);
                self.missed.insert(first.key, first.path);
            }
            return;
        };
        self.missed.remove(&first.key);
        if let Key::Inode(..) = first.key {
            let mut files =
                binary.path().into_iter().chain([OsStr::from_bytes(&first.path).as_ref()]);
            let written = files.find_map(|file| fs::metadata(file).ok()?.modified().ok());
            self.taken.insert(first.key.clone(), written);
        }
        self.send(move |cache| cache.add(&request(&first, first.seen, started), &binary));
    }

    fn open_by_path(&self, mapped: &Mapped) -> Option<Binary> {
        match mapped.key {
            // This leads to the cache too, where perf may have left a link to the file.
            Key::BuildId(_) => self.finder.find(&request(mapped, mapped.seen, None)).ok(),
            // With the process gone, the file may have been written to at any time since.
            Key::Inode(..) => Finder::new().find(&request(mapped, mapped.since?, None)).ok(),
        }
    }

    /// Nothing tells apart two programs that were run from one inode, so neither may be kept.
    fn drop_if_overwritten(&mut self, mapped: &Mapped) {
        let (Some(&taken), Key::Inode(inode, path)) = (self.taken.get(&mapped.key), &mapped.key)
        else {
            return;
        };
        let inside = [format!("/proc/{}/root", mapped.pid).as_bytes(), path].concat();
        let files = [&inside, path].map(|path| fs::metadata(OsStr::from_bytes(path)));
        let file = files.into_iter().flatten().find(|it| it.ino() == inode.number);
        // `cp -p` sets the time back.
        if file.is_some_and(|it| it.modified().ok() != taken) {
            self.taken.remove(&mapped.key);
            let (mapped, started) = (mapped.clone(), self.started);
            self.send(move |cache| {
                cache.remove(&request(&mapped, mapped.seen, started));
                Ok(())
            });
        }
    }

    fn take_jit_file(&self, mut jit: JitFile) {
        let Some(file) = jit.take_file().filter(|_| self.selector.has_run(jit.pid)) else { return };
        let provenance = Provenance::new().started(self.started);
        self.send(move |cache| {
            let request = match &jit.dump {
                Some(Mapped { key: Key::Inode(inode, path), .. }) => {
                    Request::jitdump(path).provenance(provenance.inode(Some(*inode)))
                }
                _ => Request::jit(jit.pid.0).provenance(provenance),
            };
            cache.add_jit_file(&request, &file)
        });
    }

    fn send(&self, job: impl FnOnce(&BuildIdCache) -> io::Result<()> + Send + 'static) {
        _ = self.jobs.send(Box::new(job));
    }
}

/// For a file that has not changed since `unchanged`.
fn request(mapped: &Mapped, unchanged: SystemTime, started: Option<SystemTime>) -> Request<'_> {
    let request = Request::user(&mapped.path);
    match mapped.key {
        Key::BuildId(id) => request.build_id(Some(id)),
        Key::Inode(inode, _) => {
            let provenance = Provenance::new().inode(Some(inode)).mapped_by(Some(unchanged));
            request.provenance(provenance.started(started))
        }
    }
}

fn is_transient(mapped: &Mapped) -> bool {
    let at_path = || BuildId::of_file(OsStr::from_bytes(&mapped.path));
    !matches!(mapped.key, Key::BuildId(id) if at_path() == Some(id))
}
