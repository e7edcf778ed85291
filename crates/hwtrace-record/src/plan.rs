//! From what the user asked for to the attrs and the places at which to open them.

use hwtrace_abi::{Attr, AttrFlags, Cpu, Pid, PmuType, ReadFormat, SampleType};
use hwtrace_event::{
    Access, AttrBuilder, CpuList, ErrorKind, Event, Limits, Pmu, Spec, Sysfs, Target,
};

use crate::cs_etm::CoreSight;
use crate::filter::{AddressFilters, Tracing};
use crate::options::Options;
use crate::scope::{RingTargets, Scope};
use crate::stacks::Stacks;
use crate::trace::{Switches, TraceKind};
use crate::windows::Windows;
use crate::{Clock, Error, Note, Rate};

const FREQUENCY: u64 = 4000;

/// Every event has these, so that one ring can take all their records, and those can be placed.
const ORIGIN: SampleType = SampleType::IDENTIFIER
    .union(SampleType::IP)
    .union(SampleType::TID)
    .union(SampleType::TIME)
    .union(SampleType::CPU);

/// One event of the recording.
#[derive(Debug)]
pub(crate) struct PlannedEvent {
    pub(crate) name: String,
    pub(crate) attr: Attr,
    pub(crate) pmu: Option<Pmu>,
    pub(crate) trace: Option<TraceKind>,
    /// Its list, and its pair of braces in that.
    pub(crate) group: Option<(usize, usize)>,
}

impl PlannedEvent {
    pub(crate) fn runs_on(&self, cpu: Option<Cpu>) -> bool {
        self.pmu.as_ref().and_then(Pmu::cpus).zip(cpu).is_none_or(|(cpus, cpu)| cpus.contains(&cpu))
    }

    /// Whether the two are in one group. Each kind of core has a group of its own.
    pub(crate) fn is_grouped_with(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|event| event.pmu.as_ref().and_then(Pmu::cpus));
        let meet = own.zip(others).is_none_or(|(own, others)| !own.intersection(others).is_empty());
        self.group.is_some() && self.group == other.group && meet
    }
}

#[derive(Debug)]
pub(crate) struct Plan {
    /// The user's events, the one that tracks tasks and mappings, and any for the kernel's patches.
    pub(crate) events: Vec<PlannedEvent>,
    /// The index of the event that reports, on every CPU, how the kernel changes its code.
    pub(crate) patches: Option<usize>,
    pub(crate) scope: Scope,
    /// Those of threads and online CPUs, and then from `first_offline` those of the other CPUs.
    rings: Vec<RingTargets>,
    first_offline: usize,
    pub(crate) cpus: CpuList,
    pub(crate) clock: Option<Clock>,
    pub(crate) windows: Windows,
    pub(crate) switches: Switches,
    pub(crate) snapshots: bool,
    data_addresses: bool,
    pub(crate) stacks: Stacks,
    pub(crate) coresight: Option<CoreSight>,
    pub(crate) filters: AddressFilters,
    pub(crate) notes: Vec<Note>,
}

impl Plan {
    pub(crate) fn new(
        options: &Options,
        command: Option<Pid>,
        sysfs: &Sysfs,
    ) -> Result<Self, Error> {
        let (scope, online) = (Scope::of(options, command)?, sysfs.online_cpus()?);
        let cpus = options.cpus.clone().unwrap_or_else(|| online.clone());
        if cpus.is_empty() || cpus.intersection(&online) != cpus {
            return Err(Error::Options(format!(
                "cannot record on CPUs {cpus}; those online are {online}"
            )));
        }
        let (rings, switches) = if options.per_thread {
            (scope.thread_rings(), Switches::None)
        } else if matches!(scope, Scope::System) {
            (scope.cpu_rings(&cpus, &online), Switches::CpuWide)
        } else {
            (scope.cpu_rings(&cpus, &online), Switches::PerTask)
        };
        let mut plan = Self {
            events: Vec::new(),
            patches: None,
            scope,
            rings,
            first_offline: 0,
            cpus,
            clock: options.clock,
            windows: Windows::new(options.windows.clone())?,
            switches,
            snapshots: options.snapshots,
            data_addresses: options.data_addresses,
            stacks: options.stacks,
            coresight: None,
            filters: AddressFilters::default(),
            notes: Vec::new(),
        };

        let limits = Limits::read();
        let default =
            options.events.is_empty().then(|| default_event(sysfs, &mut plan.notes).to_owned());
        for (number, list) in options.events.iter().chain(&default).enumerate() {
            for spec in Spec::parse_list(list, sysfs)? {
                plan.add(spec, number, options, &limits, sysfs)?;
            }
        }
        plan.check(options)?;
        if !options.address_filters.is_empty() {
            plan.filters = AddressFilters::new(&options.address_filters, &plan.tracing()?)?;
        }
        plan.add_tracking();
        let is_arm = matches!(plan.trace(), Some(TraceKind::Spe | TraceKind::CoreSight));
        if options.per_thread && is_arm && options.is_untimed {
            plan.remove_times();
        } else if options.per_thread {
            // Only a CPU's ring can follow the threads that start later, and their mappings.
            plan.rings.extend(plan.scope.cpu_rings(&[], &online));
        }
        if plan.traces_kernel_flow() {
            plan.add_patches(&limits);
        }
        plan.add_offline_rings(options, &online, sysfs);
        Ok(plan)
    }

    fn add_offline_rings(&mut self, options: &Options, online: &CpuList, sysfs: &Sysfs) {
        self.first_offline = self.rings.len();
        let present = sysfs.present_cpus().unwrap_or_default();
        let offline: CpuList = present.iter().copied().filter(|it| !online.contains(it)).collect();
        if !offline.is_empty() && self.cpu_rings().next().is_some() {
            let is_recorded = options.cpus.is_none() && !options.per_thread;
            let recorded = if is_recorded { &offline[..] } else { &[] };
            self.rings.extend(self.scope.cpu_rings(recorded, &offline));
        }
    }

    /// The rings that must be open from the start.
    pub(crate) fn rings(&self) -> &[RingTargets] {
        &self.rings[..self.first_offline]
    }

    /// The index and the CPU of each ring that has one.
    pub(crate) fn cpu_rings(&self) -> impl Iterator<Item = (u32, Cpu)> {
        let rings = (0..).zip(&self.rings);
        rings.filter_map(|(index, ring)| Some((index, ring.tracked.first()?.cpu()?)))
    }

    /// The same, for the CPUs that were offline at the start.
    pub(crate) fn offline_rings(&self) -> impl Iterator<Item = (u32, Cpu)> {
        self.cpu_rings().filter(|&(index, _)| index as usize >= self.first_offline)
    }

    /// Whether a ring's CPU is online when the ring is opened. Those of tasks do not wait for that.
    pub(crate) fn can_watch_cpu(&self, ring: u32) -> bool {
        (ring as usize) < self.first_offline || matches!(self.scope, Scope::System)
    }

    /// What can be opened of a ring whose CPU is or was offline.
    pub(crate) fn late_ring(&self, index: u32) -> RingTargets {
        let mut ring = self.rings[index as usize].clone();
        if self.trace() == Some(TraceKind::CoreSight) {
            ring.recorded.clear();
        }
        ring
    }

    /// Whether the user's events should run on this CPU.
    pub(crate) fn wants(&self, cpu: Cpu) -> bool {
        self.targets().any(|target| target.cpu() == Some(cpu))
    }

    /// Why they do not, in its [late ring](Self::late_ring).
    pub(crate) fn why_unrecorded(&self, cpu: Cpu) -> Option<String> {
        let why = if self.trace() == Some(TraceKind::CoreSight) {
            "CoreSight's tracers and sinks are settled at the start"
        } else if !self.events[..self.tracking()].iter().any(|event| event.runs_on(Some(cpu))) {
            "no PMU of the events listed it"
        } else {
            return None;
        };
        self.wants(cpu).then(|| why.to_owned())
    }

    /// A PMU may list only the CPUs that are online.
    pub(crate) fn find_pmus_again(&mut self, sysfs: &Sysfs) {
        for pmu in self.events.iter_mut().filter_map(|event| event.pmu.as_mut()) {
            if let Some(found) = sysfs.find_pmus(pmu.name()).ok().and_then(|mut it| it.pop()) {
                *pmu = found;
            }
        }
    }

    /// Records without times are in order only within a ring, so each thread tracks itself.
    fn remove_times(&mut self) {
        for event in &mut self.events {
            event.attr.sample_type -= SampleType::TIME;
            event.attr.flags -= AttrFlags::INHERIT;
        }
        for ring in &mut self.rings {
            ring.tracked.clone_from(&ring.recorded);
        }
    }

    /// The index of the event that tracks tasks and mappings.
    pub(crate) fn tracking(&self) -> usize {
        self.patches.unwrap_or(self.events.len()) - 1
    }

    /// Whether the trace can be followed only with the kernel's code.
    pub(crate) fn traces_kernel_flow(&self) -> bool {
        self.events.iter().any(|event| {
            matches!(event.trace, Some(TraceKind::Pt | TraceKind::CoreSight))
                && !event.attr.flags.contains(AttrFlags::EXCLUDE_KERNEL)
        })
    }

    fn targets(&self) -> impl Iterator<Item = Target> {
        self.rings.iter().flat_map(|ring| ring.recorded.iter().copied())
    }

    pub(crate) fn trace(&self) -> Option<TraceKind> {
        self.events.iter().find_map(|event| event.trace)
    }

    fn tracing(&self) -> Result<Tracing<'_>, Error> {
        let tracing = self.events.iter().find_map(|event| {
            Some(Tracing {
                kind: event.trace?,
                pmu: event.pmu.as_ref()?,
                attr: &event.attr,
                scope: &self.scope,
                comparator_pairs: self.coresight.as_ref().and_then(|it| it.comparator_pairs),
            })
        });
        let why = "address filters need a trace of instructions, such as intel_pt// or cs_etm//";
        tracing.ok_or_else(|| Error::Options(why.to_owned()))
    }

    /// perf's unwinder finds a binary's tables through its mappings of data.
    pub(crate) fn maps_data(&self) -> bool {
        self.data_addresses || self.stacks.copies_stack()
    }

    fn add(
        &mut self,
        mut spec: Spec,
        list: usize,
        options: &Options,
        limits: &Limits,
        sysfs: &Sysfs,
    ) -> Result<(), Error> {
        let (trace, rate) = (TraceKind::of(&spec)?, options.rate);
        match trace {
            Some(trace) => trace.apply_defaults(&mut spec, rate)?,
            None => self.apply_sampling_defaults(&mut spec, rate, limits),
        }
        if let (Some(TraceKind::CoreSight), Some(pmu)) = (trace, spec.pmu().cloned()) {
            let (targets, is_timed): (Vec<_>, _) = (self.targets().collect(), !options.is_untimed);
            self.coresight = Some(CoreSight::prepare(&mut spec, &pmu, &targets, is_timed, sysfs)?);
        }
        let (mut name, mut attr) = (spec.name().to_owned(), spec.attr().clone());
        if trace.is_none() {
            self.stacks.apply(&mut attr, &name, &mut self.notes)?;
        }
        if trace.is_none() && options.weights {
            attr.sample_type |= SampleType::WEIGHT_STRUCT;
            if is_software(&attr) {
                self.notes.push(Note::NoWeight(name.clone()));
            }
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
        attr = AttrBuilder::from(attr).build();
        if attr.sample_type.contains(SampleType::RAW) && self.is_raw_data_refused(&attr, limits) {
            attr.sample_type -= SampleType::RAW;
            self.notes.push(Note::FieldsForbidden(name.clone()));
        }
        let group = spec.group().map(|group| (list, group));
        let mut event = PlannedEvent {
            name,
            attr: self.with_common_settings(attr),
            pmu: spec.pmu().cloned(),
            trace,
            group,
        };
        if !self.windows.is_open() {
            event.attr.flags -= AttrFlags::ENABLE_ON_EXEC;
        }
        self.apply_reading(&mut event, spec.has_rate());
        if spec.wants_highest_precision()
            && let Some(target) = self.targets().find(|target| event.runs_on(target.cpu()))
        {
            event.attr.precise_ip = Event::highest_precision(&event.attr, target);
        }

        let cpus = || self.targets().map(Target::cpu);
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

    /// The modifier `S`: the first of a group that can sample does so, and reads the others' counts.
    fn apply_reading(&mut self, event: &mut PlannedEvent, has_own_rate: bool) {
        let reads = |event: &PlannedEvent| event.attr.sample_type.contains(SampleType::READ);
        let sampler = self.events.iter().find(|it| it.trace.is_none() && it.is_grouped_with(event));
        if event.trace.is_some() {
            event.attr.sample_type -= SampleType::READ;
        } else if let Some(sampler) = sampler.filter(|sampler| reads(sampler)) {
            event.attr.sample_type |= SampleType::READ;
            if !has_own_rate {
                // perf takes each count for a sample of its event, with the sampler's fields.
                event.attr.sample_type = sampler.attr.sample_type;
                event.attr.branch_sample_type = sampler.attr.branch_sample_type;
                event.attr.sample_regs_user = sampler.attr.sample_regs_user;
                event.attr.sample_period = 0;
                event.attr.flags -= AttrFlags::FREQ;
            }
        }
        if !reads(event) {
            return;
        }
        event.attr.read_format.set(ReadFormat::GROUP, event.group.is_some());
        if event.attr.flags.contains(AttrFlags::INHERIT) && !can_inherit_reading() {
            event.attr.flags -= AttrFlags::INHERIT;
            self.notes.push(Note::NotInherited(event.name.clone()));
        }
    }

    /// Whatever the level, anybody may see the fields of their own system calls and uprobes.
    fn is_raw_data_refused(&self, attr: &Attr, limits: &Limits) -> bool {
        let attr = AttrBuilder::from(attr.clone()).disabled().build();
        let refusal = |target| Event::open(&attr, target).err();
        limits.check_access(Access::RawTracepoints).is_err()
            && self
                .targets()
                .next()
                .and_then(refusal)
                .is_some_and(|error| error.kind() == ErrorKind::Permission)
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
        // Without it, a tracepoint whose hit counts as n events would give n samples.
        let is_tracepoint = attr.pmu == PmuType::TRACEPOINT;
        attr.sample_type.set(SampleType::PERIOD, is_frequency || (is_tracepoint && period == 1));
        attr.sample_type.set(SampleType::RAW, is_tracepoint);
        attr.sample_type.set(SampleType::ADDR, self.data_addresses);
        attr.sample_type.set(SampleType::DATA_SRC, self.data_addresses && !is_software(attr));
    }

    fn with_common_settings(&self, mut attr: Attr) -> Attr {
        attr.sample_type |= ORIGIN;
        attr.read_format |= ReadFormat::ID | ReadFormat::LOST;
        attr.flags |= AttrFlags::DISABLED | AttrFlags::SAMPLE_ID_ALL;
        attr.flags.set(AttrFlags::INHERIT, self.switches == Switches::PerTask);
        attr.flags.set(AttrFlags::ENABLE_ON_EXEC, matches!(self.scope, Scope::Command(_)));
        if let Some(clock) = self.clock {
            clock.apply(&mut attr);
        }
        attr
    }

    fn check(&self, options: &Options) -> Result<(), Error> {
        let only_trace = self.events.iter().all(|event| event.trace.is_some());
        let why = if self.events.is_empty() {
            format!("none of the events exists on CPUs {}", self.cpus)
        } else if self.snapshots && self.trace().is_none() {
            "snapshots need hardware trace, such as arm_spe// or intel_pt//".to_owned()
        } else if only_trace
            && (self.stacks.call_graph.is_some() || self.stacks.user_registers.is_some())
        {
            "hardware trace has no call stacks or registers; add an event that samples, such as cycles".to_owned()
        } else if only_trace && (self.stacks.branches.is_some() || options.weights) {
            "branch stacks and weights are those of samples; add an event such as cycles".to_owned()
        } else if self.clock.is_some() && self.trace().is_some() {
            "hardware trace can be timed only by perf's own clock, so choose no other".to_owned()
        } else if only_trace && matches!(options.rate, Some(Rate::Frequency(_))) {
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
        attr.flags.set(Flag::INHERIT, !matches!(self.scope, Scope::System));
        // That time stands still once the CPU has been offline.
        let is_system = matches!(self.scope, Scope::System);
        attr.read_format.set(ReadFormat::TOTAL_TIME_ENABLED, is_system);
        attr.flags.set(Flag::MMAP_DATA, self.maps_data());
        attr.flags
            .set(Flag::CONTEXT_SWITCH, self.trace().is_some() && self.switches != Switches::None);
        self.events.push(PlannedEvent {
            name: "dummy:u".to_owned(),
            attr,
            pmu: None,
            trace: None,
            group: None,
        });
    }

    /// The kernel reports a patch only to the thread and the CPU that made it, whoever runs it later.
    fn add_patches(&mut self, limits: &Limits) {
        use AttrFlags as Flag;
        let has_cpu_rings =
            self.rings.iter().flat_map(|ring| &ring.tracked).any(|target| target.cpu().is_some());
        let tracking = self.tracking();
        if !has_cpu_rings || limits.check_access(Access::Cpu).is_err() {
            self.events[tracking].attr.flags |= Flag::TEXT_POKE;
            return;
        }
        self.events[tracking].attr.flags -= Flag::KSYMBOL;
        let mut attr = self.with_common_settings(AttrBuilder::dummy().user_only().build());
        attr.sample_period = 1;
        attr.flags -= Flag::INHERIT | Flag::ENABLE_ON_EXEC;
        attr.flags |= Flag::TEXT_POKE | Flag::KSYMBOL;
        self.patches = Some(self.events.len());
        let name = "dummy:u".to_owned();
        self.events.push(PlannedEvent { name, attr, pmu: None, trace: None, group: None });
    }
}

fn is_software(attr: &Attr) -> bool {
    matches!(attr.pmu, PmuType::SOFTWARE | PmuType::TRACEPOINT | PmuType::BREAKPOINT)
}

fn can_inherit_reading() -> bool {
    let attr = AttrBuilder::dummy().user_only().disabled().flags(AttrFlags::INHERIT);
    let attr = attr.sample(SampleType::READ | SampleType::TID).build();
    !Event::open(&attr, Target::ThisThread).is_err_and(|error| error.kind() == ErrorKind::Invalid)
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Recorder;
    use crate::trace::tests::tree;

    #[test]
    fn each_kind_of_core_has_its_own_group_and_sampler() {
        let root = tempfile::tempdir().unwrap();
        tree(root.path(), "devices/system/cpu", &[("online", "0-1")]);
        let pmus = [
            ("cpu_atom/type", "10"),
            ("cpu_atom/cpus", "1"),
            ("cpu_core/type", "4"),
            ("cpu_core/cpus", "0"),
        ];
        tree(root.path(), "bus/event_source/devices", &pmus);
        let recorder = Recorder::new().events("{cycles,instructions}:uS").system_wide(true);
        let plan = Plan::new(&recorder.options, None, &Sysfs::at(root.path())).unwrap();
        let [atom, core, atom_member, core_member, _tracking] = &plan.events[..] else {
            panic!("{:?}", plan.events);
        };
        for (cpu, leader, member, other) in
            [(1, atom, atom_member, core), (0, core, core_member, atom)]
        {
            assert!(leader.runs_on(Some(Cpu(cpu))) && !other.runs_on(Some(Cpu(cpu))));
            assert!(member.is_grouped_with(leader) && !member.is_grouped_with(other));
            assert!(leader.attr.sample_period > 0 && member.attr.sample_period == 0);
            assert!(leader.attr.read_format.contains(ReadFormat::GROUP));
        }
    }
}
