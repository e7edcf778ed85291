//! Copies the binaries that have rows into the build-id cache, while their processes live.
//!
//! The rings must never wait for that. One thread opens files, which is urgent, and another copies.

mod jit;
mod kernel;
mod opener;
mod round;
mod selector;

use std::io;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use hwtrace_abi::{Body, Misc, Mmap, Pid, RawRecord, Record};
use hwtrace_symbols::{BuildId, BuildIdCache};

pub(crate) use self::kernel::KeptKernel;
use self::opener::{Job, Opener};
use self::round::{Mapped, PAGE_SIZE, Round};
use crate::Note;
use crate::plan::Plan;
use crate::scope::Scope;

/// Programs come in bursts, as when a container starts. This is how long another is expected.
const BURST: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(crate) struct Keeper {
    round: Round,
    rounds: Sender<Round>,
    opener: JoinHandle<Option<Note>>,
    copier: JoinHandle<Option<Note>>,
    has_trace: bool,
    is_system_wide: bool,
    last_program: Instant,
}

impl Keeper {
    pub(crate) fn start(
        cache: &BuildIdCache,
        started: Option<SystemTime>,
        plan: &Plan,
        kernel: KeptKernel,
    ) -> io::Result<Self> {
        let (jobs, waiting_jobs) = mpsc::channel::<Job>();
        let (rounds, waiting_rounds) = mpsc::channel();
        let has_trace = plan.trace().is_some();
        // Otherwise a sample has one address, which shows the one file that it needs.
        let needs_all = has_trace || plan.maps_data() || plan.stacks.call_graph.is_some();
        let (opener, cache) = (Opener::new(cache, started, needs_all, jobs), cache.clone());
        let copy_all = move || {
            let mut failure = kernel.save_rest(&cache).err();
            for job in waiting_jobs {
                let outcome = job(&cache);
                failure = failure.or(outcome.err());
            }
            failure.map(|cause| Note::not_kept(&cache, &cause))
        };
        let named = |name: &str| thread::Builder::new().name(name.into());
        Ok(Self {
            round: Round::default(),
            rounds,
            copier: named("hwtrace-copier").spawn(copy_all)?,
            opener: named("hwtrace-opener").spawn(move || opener.run(&waiting_rounds))?,
            has_trace,
            is_system_wide: matches!(plan.scope, Scope::System),
            last_program: Instant::now(),
        })
    }

    /// Takes in a mapping. One that the kernel reported was made after `since`.
    pub(crate) fn mapping(
        &mut self,
        mmap: &Mmap<'_>,
        misc: Misc,
        id: Option<BuildId>,
        since: Option<SystemTime>,
    ) {
        if misc.contains(Misc::MMAP_DATA) {
            return;
        }
        let is_likely = since.is_some() || !self.is_system_wide;
        if is_likely && self.has_trace {
            self.ran(mmap.pid);
        }
        match Mapped::of(mmap, id, since, is_likely) {
            Some(mapped) => {
                self.last_program = Instant::now();
                self.round.mappings.push(mapped);
            }
            None if mmap.is_anonymous() => _ = self.round.jit_processes.insert(mmap.pid),
            None => {}
        }
    }

    pub(crate) fn sample(&mut self, raw: &RawRecord<'_>) {
        // Every event's samples start with these.
        let mut r = raw.reader();
        if let (Ok(_), Ok(ip), Ok(pid)) = (r.u64("identifier"), r.u64("ip"), r.u32("pid")) {
            let page = ip - ip % PAGE_SIZE;
            if self.round.pages.last() != Some(&page) {
                self.round.pages.push(page);
            }
            self.ran(Pid(pid));
        }
    }

    /// Takes in a fork, or a record that shows a process to have been traced.
    pub(crate) fn task(&mut self, record: &Record<'_>) {
        match record.body {
            Body::Fork(task) if task.pid != task.parent_pid => {
                self.round.forks.push((task.pid, task.parent_pid));
            }
            Body::Fork(_) => {}
            _ => {
                if let Some(pid) = record.origin.pid {
                    self.ran(pid);
                }
            }
        }
    }

    fn ran(&mut self, pid: Pid) {
        if self.round.ran.last() != Some(&pid) {
            self.round.ran.push(pid);
        }
    }

    /// Whether a program may be about to start, which could be gone again in a moment.
    pub(crate) fn expects_programs(&self) -> bool {
        self.last_program.elapsed() < BURST
    }

    pub(crate) fn end_round(&mut self) {
        _ = self.rounds.send(std::mem::take(&mut self.round));
    }

    /// Waits for the copies, and says what is missing from them.
    pub(crate) fn finish(mut self) -> impl Iterator<Item = Note> {
        self.end_round();
        drop(self.rounds);
        [self.opener, self.copier].map(|thread| thread.join().ok()?).into_iter().flatten()
    }
}
