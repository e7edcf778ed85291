//! What forks, execs, names and mappings do to threads and processes.

use hwtrace_abi::{Pid, Task, Tid};
use hwtrace_time::Time;
use rustc_hash::{FxHashMap, FxHashSet};

use super::files::FileId;
use super::history::History;
use super::spaces::{Region, Space, SpacesBuilder};
use super::thread::{NameId, Thread};

#[derive(Clone, Copy, Debug)]
pub(super) enum Change {
    Seen {
        pid: Pid,
        tid: Tid,
    },
    Fork(Task),
    Exit {
        pid: Pid,
        tid: Tid,
    },
    Name {
        pid: Pid,
        tid: Tid,
        name: NameId,
        exec: bool,
    },
    Map {
        pid: Pid,
        tid: Tid,
        region: Region,
    },
    MapKernel(Region),
    /// A JIT compiler has logged a function.
    Load {
        pid: Pid,
        region: Region,
    },
    /// The kernel has patched itself, by the poke of this number.
    Poke(u32),
}

#[derive(Debug)]
pub(super) struct Replay {
    /// An entry whose `tid` is not its key says that the thread now goes by that other id.
    pub(super) threads: FxHashMap<Tid, History<Thread>>,
    pub(super) processes: FxHashMap<Pid, History<Space>>,
    pub(super) kernel: History<Space>,
    pub(super) spaces: SpacesBuilder,
    /// Each poke's number, and the state that it made.
    pub(super) pokes: Vec<(u32, Space)>,
    kernel_file: FileId,
    /// The living threads of each process, other than its first.
    later_threads: FxHashMap<Pid, FxHashSet<Tid>>,
}

impl Replay {
    pub(super) fn new(idle_name: NameId, kernel_file: FileId) -> Self {
        let (threads, processes, kernel, spaces, pokes, later_threads) = Default::default();
        let mut replay =
            Self { threads, processes, kernel, spaces, pokes, kernel_file, later_threads };
        replay.set(Time::MIN, Thread { pid: Pid(0), tid: Tid(0), name: idle_name });
        replay
    }

    pub(super) fn apply(&mut self, time: Time, change: Change) {
        match change {
            Change::Seen { pid, tid } => self.see(pid, tid),
            Change::Fork(task) => self.fork(time, task),
            // Names and mappings stay, as a thread still runs in the kernel after its EXIT record.
            Change::Exit { pid, tid } => {
                self.see(pid, tid);
                self.later_threads.get_mut(&pid).map(|threads| threads.remove(&tid));
            }
            Change::Name { pid, tid, name, exec } => {
                self.see(pid, tid);
                self.set(time, Thread { pid, tid, name });
                if exec {
                    self.exec(time, pid);
                }
            }
            Change::Map { pid, tid, region } => {
                self.see(pid, tid);
                self.map(time, pid, region);
            }
            Change::Load { pid, region } => self.map(time, pid, region),
            Change::MapKernel(region) => _ = self.map_kernel(time, region),
            Change::Poke(number) => {
                let file = self.kernel_file;
                // Two states that hide nothing stand for the code before and after.
                let nothing = Region {
                    start: u64::MAX,
                    length: 1,
                    offset: 0,
                    file,
                    executable: true,
                    shared: None,
                };
                self.map_kernel(time, nothing);
                let state = self.map_kernel(time, nothing);
                self.pokes.push((number, state));
            }
        }
    }

    fn map(&mut self, time: Time, pid: Pid, region: Region) {
        let history = self.processes.entry(pid).or_default();
        history.set(time, self.spaces.map(history.latest().unwrap_or(Space::EMPTY), region));
    }

    fn map_kernel(&mut self, time: Time, region: Region) -> Space {
        let space = self.spaces.map(self.kernel.latest().unwrap_or(Space::EMPTY), region);
        self.kernel.set(time, space);
        space
    }

    /// A thread that turns up without a fork was there from the start.
    pub(super) fn see(&mut self, pid: Pid, tid: Tid) {
        if pid != Pid::NONE && !self.threads.contains_key(&tid) {
            self.set(Time::MIN, Thread { pid, tid, name: NameId::NONE });
        }
    }

    fn set(&mut self, time: Time, thread: Thread) {
        if thread.tid == Tid::NONE {
            return;
        }
        self.threads.entry(thread.tid).or_default().set(time, thread);
        if thread.tid.0 != thread.pid.0 {
            self.later_threads.entry(thread.pid).or_default().insert(thread.tid);
        }
    }

    fn fork(&mut self, time: Time, Task { pid, tid, parent_pid, parent_tid, .. }: Task) {
        let parent = self.threads.get(&parent_tid).and_then(History::latest);
        let name =
            parent.filter(|parent| parent.pid == parent_pid).map_or(NameId::NONE, |p| p.name);
        if pid != parent_pid && pid.0 == tid.0 {
            let space = self.processes.get(&parent_pid).and_then(History::latest);
            self.processes.entry(pid).or_default().set(time, space.unwrap_or(Space::EMPTY));
            self.later_threads.remove(&pid);
        }
        self.set(time, Thread { pid, tid, name });
    }

    fn exec(&mut self, time: Time, pid: Pid) {
        self.processes.entry(pid).or_default().set(time, Space::EMPTY);
        // All other threads have exited by now, so one that has not is the one that called exec.
        // It has taken the process's id, though hardware and switch records may show its old one.
        for old in self.later_threads.remove(&pid).unwrap_or_default() {
            let history = self.threads.entry(old).or_default();
            if history.latest().is_some_and(|thread| thread.pid == pid) {
                history.set(time, Thread { pid, tid: Tid(pid.0), name: NameId::NONE });
            }
        }
    }
}
