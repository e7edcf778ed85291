//! From what the user asked for to the attrs and the places at which to open them.

use hwtrace_abi::{Attr, AttrFlags, Cpu, Pid, PmuType, ReadFormat, SampleType, Tid};
use hwtrace_event::{
    Access, AttrBuilder, CpuList, ErrorKind, Event, Limits, Pmu, Spec, Sysfs, Target,
};

use crate::cs_etm::CoreSight;
use crate::stacks::Stacks;
use crate::trace::{Switches, Trace};
use crate::{Error, Note, Rate, Recorder, procfs};

const FREQUENCY: u64 = 4000;

/// Every event has these, so that one ring can take all their records, and those can be placed.
const ORIGIN: SampleType = SampleType::IDENTIFIER
    .union(SampleType::IP)
    .union(SampleType::TID)
    .union(SampleType::TIME)
    .union(SampleType::CPU);

/// Whose work is recorded.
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
    fn of(recorder: &Recorder, command: Option<Pid>) -> Result<Self, Error> {
        let names_tasks = !recorder.processes.is_empty() || !recorder.threads.is_empty();
        let refuse = |why: &str| Err(Error::Options(why.to_owned()));
        if recorder.per_thread && (recorder.system_wide || recorder.cpus.is_some()) {
            return refuse("a ring for each thread cannot be combined with a choice of CPUs");
        } else if names_tasks && recorder.system_wide {
            return refuse("record either the whole system or some processes, not both");
        } else if !names_tasks {
            return match command {
                _ if recorder.system_wide || recorder.cpus.is_some() => Ok(Self::System),
                Some(Pid(pid)) => Ok(Self::Command(Tid(pid))),
                None => refuse("nothing to record; give a command, a process or the whole system"),
            };
        }
        let process_of = |tid| procfs::process_of(tid).ok_or(Error::NoSuchTask(tid));
        let whole: Vec<Pid> = recorder
            .processes
            .iter()
            .map(|pid| process_of(Tid(pid.0)))
            .collect::<Result<_, _>>()?;
        let mut threads: Vec<Tid> = whole.iter().flat_map(|&pid| procfs::threads(pid)).collect();
        threads.extend(&recorder.threads);
        threads.sort_unstable();
        threads.dedup();
        let others = recorder.threads.iter().map(|&tid| process_of(tid));
        let mut processes: Vec<Pid> =
            whole.into_iter().map(Ok).chain(others).collect::<Result<_, _>>()?;
        processes.sort_unstable();
        processes.dedup();
        Ok(Self::Running { processes, threads })
    }

    fn threads(&self) -> &[Tid] {
        match self {
            Self::System => &[],
            Self::Command(tid) => std::slice::from_ref(tid),
            Self::Running { threads, .. } => threads,
        }
    }
}

/// One event of the recording.
#[derive(Debug)]
pub(crate) struct Planned {
    pub(crate) name: String,
    pub(crate) attr: Attr,
    pub(crate) pmu: Option<Pmu>,
    pub(crate) trace: Option<Trace>,
    /// Its list, and its pair of braces in that.
    pub(crate) group: Option<(usize, usize)>,
}

impl Planned {
    pub(crate) fn runs_on(&self, cpu: Option<Cpu>) -> bool {
        self.pmu.as_ref().and_then(Pmu::cpus).zip(cpu).is_none_or(|(cpus, cpu)| cpus.contains(&cpu))
    }
}

#[derive(Debug)]
pub(crate) struct Plan {
    /// The user's events, and last the one that tracks tasks and mappings.
    pub(crate) events: Vec<Planned>,
    pub(crate) scope: Scope,
    /// The targets whose events share each ring.
    pub(crate) rings: Vec<Vec<Target>>,
    pub(crate) cpus: CpuList,
    pub(crate) switches: Switches,
    pub(crate) snapshots: bool,
    data_addresses: bool,
    pub(crate) stacks: Stacks,
    pub(crate) coresight: Option<CoreSight>,
    pub(crate) notes: Vec<Note>,
}

impl Plan {
    pub(crate) fn new(
        recorder: &Recorder,
        command: Option<Pid>,
        sysfs: &Sysfs,
    ) -> Result<Self, Error> {
        let (scope, online) = (Scope::of(recorder, command)?, sysfs.online_cpus()?);
        let cpus = recorder.cpus.clone().unwrap_or_else(|| online.clone());
        if cpus.is_empty() || cpus.intersection(&online) != cpus {
            return Err(Error::Options(format!(
                "cannot record on CPUs {cpus}; those online are {online}"
            )));
        }
        let on_cpu = |&cpu| match scope {
            Scope::System => vec![Target::Cpu(cpu)],
            _ => scope.threads().iter().map(|&tid| Target::ThreadOnCpu(tid, cpu)).collect(),
        };
        let (rings, switches) = match (recorder.per_thread, &scope) {
            (true, _) => (
                scope.threads().iter().map(|&tid| vec![Target::Thread(tid)]).collect(),
                Switches::None,
            ),
            (false, Scope::System) => (cpus.iter().map(on_cpu).collect(), Switches::CpuWide),
            (false, _) => (cpus.iter().map(on_cpu).collect(), Switches::PerTask),
        };
        let Recorder { snapshots, data_addresses, stacks, .. } = *recorder;
        let (events, coresight, notes) = Default::default();
        let mut plan = Self {
            events,
            scope,
            rings,
            cpus,
            switches,
            snapshots,
            data_addresses,
            stacks,
            coresight,
            notes,
        };

        let limits = Limits::read();
        let default =
            recorder.events.is_empty().then(|| default_event(sysfs, &mut plan.notes).to_owned());
        for (number, list) in recorder.events.iter().chain(&default).enumerate() {
            for spec in Spec::parse_list(list, sysfs)? {
                plan.add(spec, number, recorder.rate, &limits, sysfs)?;
            }
        }
        plan.check(recorder)?;
        plan.add_tracking();
        // perf 6.1 fails on SPE's context packets in a timed buffer that belongs to no CPU, and
        // waits for timestamps that such CoreSight trace does not have.
        let is_arm = matches!(plan.trace(), Some(Trace::Spe | Trace::CoreSight));
        if recorder.per_thread && is_arm && !recorder.timestamps {
            plan.events.iter_mut().for_each(|event| event.attr.sample_type -= SampleType::TIME);
        }
        Ok(plan)
    }

    pub(crate) fn trace(&self) -> Option<Trace> {
        self.events.iter().find_map(|event| event.trace)
    }

    /// perf's unwinder finds a binary's tables through its mappings of data.
    pub(crate) fn maps_data(&self) -> bool {
        self.data_addresses || self.stacks.copies_stack()
    }

    fn add(
        &mut self,
        mut spec: Spec,
        list: usize,
        rate: Option<Rate>,
        limits: &Limits,
        sysfs: &Sysfs,
    ) -> Result<(), Error> {
        let trace = Trace::of(&spec)?;
        match trace {
            Some(trace) => trace.apply_defaults(&mut spec, rate)?,
            None => self.apply_sampling_defaults(&mut spec, rate, limits),
        }
        if let (Some(Trace::CoreSight), Some(pmu)) = (trace, spec.pmu().cloned()) {
            self.coresight =
                Some(CoreSight::prepare(&mut spec, &pmu, &self.rings.concat(), sysfs)?);
        }
        let (mut name, mut attr) = (spec.name().to_owned(), spec.attr().clone());
        if trace.is_none() {
            self.stacks.apply(&mut attr, &name, &mut self.notes)?;
        }
        let only_user_allowed = limits.check_access(Access::Kernel).is_err()
            && limits.check_access(Access::User).is_ok();
        if !spec.has_privilege_modifiers()
            && only_user_allowed
            && !matches!(self.scope, Scope::System)
        {
            attr.flags |= AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV;
            self.notes.push(Note::UserOnly(name.clone()));
            name += if name.ends_with('/') { "u" } else { ":u" };
        }
        let group = spec.group().map(|group| (list, group));
        let event = Planned {
            name,
            attr: self.with_common_settings(attr),
            pmu: spec.pmu().cloned(),
            trace,
            group,
        };

        let cpus = || self.rings.iter().flatten().map(|target| target.cpu());
        let rival = self.events.iter().find(|other| {
            other.trace.is_some() && trace.is_some() && {
                other.trace != trace || cpus().any(|cpu| other.runs_on(cpu) && event.runs_on(cpu))
            }
        });
        match rival {
            Some(rival)
                if self.switches == Switches::None
                    && rival.trace == trace
                    && rival.pmu != event.pmu =>
            {
                self.notes.push(Note::PmuLeftOut(event.name));
            }
            Some(rival) => {
                return Err(Error::Options(format!(
                    "`{}` and `{}` cannot both be traced",
                    rival.name, event.name
                )));
            }
            None if cpus().any(|cpu| event.runs_on(cpu)) => self.events.push(event),
            None => {}
        }
        Ok(())
    }

    fn apply_sampling_defaults(&self, spec: &mut Spec, rate: Option<Rate>, limits: &Limits) {
        let (period, is_frequency) = match rate {
            _ if spec.has_rate() => {
                (spec.attr().sample_period, spec.attr().flags.contains(AttrFlags::FREQ))
            }
            Some(Rate::Period(period)) => (period.get(), false),
            Some(Rate::Frequency(hertz)) => (hertz.get(), true),
            None if spec.attr().pmu == PmuType::TRACEPOINT => (1, false),
            None => (limits.max_sample_rate().map_or(FREQUENCY, |most| most.min(FREQUENCY)), true),
        };
        let attr = spec.attr_mut();
        attr.sample_period = period;
        attr.flags.set(AttrFlags::FREQ, is_frequency);
        // With a fixed period, asking for the field makes software events sample every occurrence.
        attr.sample_type.set(SampleType::PERIOD, is_frequency);
        attr.sample_type.set(SampleType::ADDR, self.data_addresses);
    }

    fn with_common_settings(&self, mut attr: Attr) -> Attr {
        attr.sample_type |= ORIGIN;
        attr.read_format |= ReadFormat::ID | ReadFormat::LOST;
        attr.flags |= AttrFlags::DISABLED | AttrFlags::SAMPLE_ID_ALL;
        attr.flags.set(AttrFlags::INHERIT, self.switches == Switches::PerTask);
        attr.flags.set(AttrFlags::ENABLE_ON_EXEC, matches!(self.scope, Scope::Command(_)));
        attr
    }

    fn check(&self, recorder: &Recorder) -> Result<(), Error> {
        let only_trace = self.events.iter().all(|event| event.trace.is_some());
        let why = if self.events.is_empty() {
            format!("none of the events exists on CPUs {}", self.cpus)
        } else if self.snapshots && self.trace().is_none() {
            "snapshots need hardware trace, such as arm_spe// or intel_pt//".to_owned()
        } else if only_trace
            && (self.stacks.call_graph.is_some() || self.stacks.user_registers.is_some())
        {
            "hardware trace has no call stacks or registers; add an event that samples, such as cycles".to_owned()
        } else if only_trace && matches!(recorder.rate, Some(Rate::Frequency(_))) {
            "hardware trace takes a period, not a frequency".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::Options(why))
    }

    fn add_tracking(&mut self) {
        use AttrFlags as Flag;
        let mut attr = self.with_common_settings(AttrBuilder::dummy().user_only().build());
        attr.sample_period = 1;
        attr.flags |= Flag::MMAP
            | Flag::MMAP2
            | Flag::BUILD_ID
            | Flag::COMM
            | Flag::COMM_EXEC
            | Flag::TASK
            | Flag::KSYMBOL;
        attr.flags.set(Flag::MMAP_DATA, self.maps_data());
        attr.flags
            .set(Flag::CONTEXT_SWITCH, self.trace().is_some() && self.switches != Switches::None);
        self.events.push(Planned {
            name: "dummy:u".to_owned(),
            attr,
            pmu: None,
            trace: None,
            group: None,
        });
    }
}

fn default_event(sysfs: &Sysfs, notes: &mut Vec<Note>) -> &'static str {
    let specs = Spec::parse_list("cycles/period=1000000/u", sysfs).unwrap_or_default();
    let refusal =
        specs.first().and_then(|cycles| Event::open(cycles.attr(), Target::ThisThread).err());
    if refusal
        .is_some_and(|error| matches!(error.kind(), ErrorKind::NoSuchPmu | ErrorKind::Unsupported))
    {
        notes.push(Note::NoCycles);
        return "cpu-clock";
    }
    "cycles"
}
