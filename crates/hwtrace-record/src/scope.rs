//! Whose work is recorded, and the targets that this gives each ring.

use hwtrace_abi::{Cpu, Pid, Tid};
use hwtrace_event::{CpuList, Target};

use crate::options::Options;
use crate::{Error, procfs};

#[derive(Debug)]
pub(crate) enum Scope {
    System,
    /// A command that is held before its exec.
    Command(Tid),
    Running {
        processes: Vec<Pid>,
        threads: Vec<Tid>,
    },
}

impl Scope {
    pub(crate) fn of(options: &Options, command: Option<Pid>) -> Result<Self, Error> {
        let names_tasks = !options.processes.is_empty() || !options.threads.is_empty();
        let refuse = |why: &str| Err(Error::Options(why.to_owned()));
        if options.per_thread && (options.system_wide || options.cpus.is_some()) {
            return refuse("a ring for each thread cannot be combined with a choice of CPUs");
        } else if names_tasks && options.system_wide {
            return refuse("record either the whole system or some processes, not both");
        } else if !names_tasks {
            return match command {
                _ if options.system_wide || options.cpus.is_some() => Ok(Self::System),
                Some(Pid(pid)) => Ok(Self::Command(Tid(pid))),
                None => refuse("nothing to record; give a command, a process or the whole system"),
            };
        }
        let process_of = |tid| procfs::process_of(tid).ok_or(Error::NoSuchTask(tid));
        let whole: Vec<Pid> =
            options.processes.iter().map(|pid| process_of(Tid(pid.0))).collect::<Result<_, _>>()?;
        let mut threads: Vec<Tid> = whole.iter().flat_map(|&pid| procfs::threads(pid)).collect();
        threads.extend(&options.threads);
        threads.sort_unstable();
        threads.dedup();
        let others = options.threads.iter().map(|&tid| process_of(tid));
        let mut processes: Vec<Pid> =
            whole.into_iter().map(Ok).chain(others).collect::<Result<_, _>>()?;
        processes.sort_unstable();
        processes.dedup();
        Ok(Self::Running { processes, threads })
    }

    /// A ring for each recorded thread.
    pub(crate) fn thread_rings(&self) -> Vec<RingTargets> {
        let ring = |&tid| RingTargets { recorded: vec![Target::Thread(tid)], tracked: Vec::new() };
        self.threads().iter().map(ring).collect()
    }

    /// A ring for each online CPU, with the recorded ones first.
    ///
    /// The kernel reports a mapping only to the events of the thread and the CPU that made it. So
    /// tracking is on every CPU and in every thread of a process, whichever of them are recorded.
    pub(crate) fn cpu_rings(&self, recorded: &[Cpu], online: &CpuList) -> Vec<RingTargets> {
        let mut siblings = self.threads().to_vec();
        if let Self::Running { processes, .. } = self {
            siblings.extend(processes.iter().flat_map(|&pid| procfs::threads(pid)));
            siblings.sort_unstable();
            siblings.dedup();
        }
        let on = |cpu, threads: &[Tid]| match self {
            Self::System => vec![Target::Cpu(cpu)],
            _ => threads.iter().map(|&tid| Target::ThreadOnCpu(tid, cpu)).collect(),
        };
        let others = online.iter().filter(|cpu| !recorded.contains(cpu));
        let first = recorded.iter().map(|&cpu| RingTargets {
            recorded: on(cpu, self.threads()),
            tracked: on(cpu, &siblings),
        });
        let rest =
            others.map(|&cpu| RingTargets { recorded: Vec::new(), tracked: on(cpu, &siblings) });
        first.chain(rest).collect()
    }

    /// The recorded processes that run already. A command that is held has yet to map anything.
    pub(crate) fn processes(&self) -> Vec<Pid> {
        match self {
            Self::System => procfs::processes(),
            Self::Command(_) => Vec::new(),
            Self::Running { processes, .. } => processes.clone(),
        }
    }

    fn threads(&self) -> &[Tid] {
        match self {
            Self::System => &[],
            Self::Command(tid) => std::slice::from_ref(tid),
            Self::Running { threads, .. } => threads,
        }
    }
}

/// The targets whose events share a ring.
#[derive(Clone, Debug)]
pub(crate) struct RingTargets {
    /// Those of the user's events.
    pub(crate) recorded: Vec<Target>,
    /// Those of the event that tracks tasks and mappings.
    pub(crate) tracked: Vec<Target>,
}
