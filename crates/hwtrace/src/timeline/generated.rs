//! Lays the functions of jitdumps among the recorded mappings.
//!
//! The kernel reports a JIT's memory anew whenever that grows or changes its protection. Such a
//! mapping must not hide the functions in it, so it is made only where there are none.

use hwtrace_abi::Pid;
use hwtrace_time::Time;
use rustc_hash::FxHashMap;

use super::files::{FileKind, MappedFile};
use super::ranges::Ranges;
use super::replay::Change;
use super::spaces::Region;

/// How many ranges all forks together may copy. Past that, new memory hides a child's old functions.
const MAX_INHERITED: usize = 1 << 22;

/// All changes in time order. At any one time, loads come last.
pub(super) fn merge(
    recorded: Vec<(Time, Change)>,
    loads: Vec<(Time, Change)>,
    files: &[MappedFile],
) -> Vec<(Time, Change)> {
    let mut changes = recorded;
    changes.extend(loads);
    changes.sort_by_key(|&(time, _)| time);

    // Each process's functions, and the anonymous memory around them.
    let mut code = FxHashMap::<Pid, Ranges>::default();
    let (mut merged, mut room) = (Vec::with_capacity(changes.len()), MAX_INHERITED);
    for (time, change) in changes {
        match change {
            Change::Name { pid, exec: true, .. } => _ = code.remove(&pid),
            Change::Fork(task) if task.pid != task.parent_pid => {
                code.remove(&task.pid);
                if let Some(parent) = code.get(&task.parent_pid).filter(|it| it.len() <= room) {
                    room -= parent.len();
                    code.insert(task.pid, parent.clone());
                }
            }
            Change::Load { pid, region } => _ = code.entry(pid).or_default().insert(region.range()),
            Change::Map { pid, tid, region } => {
                let is_anonymous =
                    matches!(files[region.file.index()].kind(), FileKind::Anonymous(_));
                match code.get_mut(&pid).filter(|code| code.overlaps(&region.range())) {
                    Some(code) if is_anonymous => {
                        merged.extend(code.insert(region.range()).into_iter().map(|part| {
                            let (start, length) = (part.start, part.end - part.start);
                            let region = Region { start, length, executable: true, ..region };
                            (time, Change::Map { pid, tid, region })
                        }));
                        continue;
                    }
                    Some(code) => code.remove(region.range()),
                    None => {}
                }
            }
            _ => {}
        }
        merged.push((time, change));
    }
    merged
}
