//! Boils a side band down to what held at its end, so that a stream's does not grow.

use hwtrace_abi::{Pid, Task, Tid};
use hwtrace_time::Time;
use rustc_hash::FxHashMap;

use super::files::{FileKind, MappedFile};
use super::ranges::Ranges;
use super::replay::Change;
use super::spaces::Region;
use super::thread::NameId;

/// A change's time, and its place among those of that time.
type Order = (Time, usize);

#[derive(Default)]
struct Process {
    regions: Vec<(Order, Region)>,
    threads: FxHashMap<Tid, Life>,
}

#[derive(Clone, Copy)]
struct Life {
    since: Order,
    name: NameId,
    exited: Option<Order>,
}

#[derive(Default)]
struct State {
    processes: FxHashMap<Pid, Process>,
    owners: FxHashMap<Tid, Pid>,
    kernel: Vec<(Order, Region)>,
    pokes: Vec<(Order, Change)>,
}

/// Changes that lead to the same end, less the threads that had exited by a time and their processes.
pub(super) fn condense(
    mut changes: Vec<(Time, Change)>,
    files: &[MappedFile],
    gone_by: Time,
) -> Vec<(Time, Change)> {
    changes.sort_by_key(|&(time, _)| time);
    let mut state = State::default();
    for (index, (time, change)) in changes.into_iter().enumerate() {
        state.apply((time, index), change, files);
    }
    let mut kept = state.pokes;
    kept.extend(visible(state.kernel, files).map(|(at, region)| (at, Change::MapKernel(region))));
    for (pid, Process { regions, mut threads }) in state.processes {
        threads.retain(|_, life| life.exited.is_none_or(|(time, _)| time > gone_by));
        for (&tid, &Life { since, name, exited }) in &threads {
            kept.push((since, Change::Name { pid, tid, name, exec: false }));
            kept.extend(exited.map(|at| (at, Change::Exit { pid, tid })));
        }
        if !threads.is_empty() {
            let map = |(at, region)| (at, Change::Map { pid, tid: Tid::NONE, region });
            kept.extend(visible(regions, files).map(map));
        }
    }
    kept.sort_by_key(|&(at, _)| at);
    kept.into_iter().map(|((time, _), change)| (time, change)).collect()
}

impl State {
    fn apply(&mut self, at: Order, change: Change, files: &[MappedFile]) {
        match change {
            Change::Seen { pid, tid } => self.see(at, pid, tid),
            Change::Fork(task) => self.fork(at, task, files),
            Change::Exit { pid, tid } => {
                self.see(at, pid, tid);
                self.life(pid, tid).into_iter().for_each(|life| life.exited = Some(at));
            }
            Change::Name { pid, tid, name, exec } => {
                if exec && let Some(process) = self.processes.remove(&pid) {
                    process.threads.keys().for_each(|tid| _ = self.owners.remove(tid));
                }
                self.start(at, pid, tid, name);
            }
            Change::Map { pid, tid, region } => {
                self.see(at, pid, tid);
                self.processes.entry(pid).or_default().regions.push((at, region));
            }
            Change::MapKernel(region) => self.kernel.push((at, region)),
            Change::Poke(_) | Change::Load { .. } => self.pokes.push((at, change)),
        }
    }

    fn life(&mut self, pid: Pid, tid: Tid) -> Option<&mut Life> {
        self.processes.get_mut(&pid)?.threads.get_mut(&tid)
    }

    fn see(&mut self, at: Order, pid: Pid, tid: Tid) {
        // The timeline names the idle task itself.
        if pid != Pid::NONE && tid != Tid(0) && !self.owners.contains_key(&tid) {
            self.start(at, pid, tid, NameId::NONE);
        }
    }

    fn start(&mut self, since: Order, pid: Pid, tid: Tid, name: NameId) {
        if tid == Tid::NONE {
            return;
        }
        if let Some(owner) = self.owners.insert(tid, pid) {
            self.processes.entry(owner).or_default().threads.remove(&tid);
        }
        let life = Life { since, name, exited: None };
        self.processes.entry(pid).or_default().threads.insert(tid, life);
    }

    fn fork(&mut self, at: Order, task: Task, files: &[MappedFile]) {
        let Task { pid, tid, parent_pid, parent_tid, .. } = task;
        let name = self.life(parent_pid, parent_tid).map_or(NameId::NONE, |parent| parent.name);
        if pid != parent_pid && pid.0 == tid.0 {
            let inherited = self.processes.get(&parent_pid).into_iter().flat_map(|it| &it.regions);
            // A mapping of a jitdump would announce it as the child's own.
            let inherited =
                inherited.filter(|it| files[it.1.file.index()].kind() != FileKind::JitDump);
            let regions = inherited.map(|&(_, region)| (at, region)).collect();
            self.processes.entry(pid).or_default().regions = regions;
        }
        self.start(at, pid, tid, name);
    }
}

/// The mappings that later ones do not hide whole. A file's code stays beneath memory, which may
/// hold a [copy](super::moved) of it.
fn visible(
    mut regions: Vec<(Order, Region)>,
    files: &[MappedFile],
) -> impl Iterator<Item = (Order, Region)> {
    let (mut mapped, mut code) = (Ranges::default(), Ranges::default());
    regions.reverse();
    regions.retain(|(_, region)| {
        let file = &files[region.file.index()];
        let is_seen = region.range().is_empty() || !mapped.insert(region.range()).is_empty();
        let is_code = region.executable && !super::moved::is_memory(file);
        is_code && !code.insert(region.range()).is_empty() || is_seen
    });
    regions.into_iter().rev()
}
