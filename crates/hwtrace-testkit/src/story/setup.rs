use hwtrace_abi::{Attr, AttrFlags, Cpu, Endian, EventId, PmuType, SampleType};
use hwtrace_data::{AuxInfo, AuxKind, Event, Header, PtSwitches, SpeCpu, SpeInfo};
use hwtrace_spe::Midr;
use hwtrace_time::{Conversion, Counter};

use super::Task;
use crate::etm::Hardware;
use crate::pt::Options as PtOptions;

const SPE_PMU: PmuType = PmuType(9);
const CLOCK_MONOTONIC: i32 = 1;

/// The form in which a recording is left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Container {
    /// A finished file.
    File,
    /// What `perf record -o -` writes.
    Pipe,
    /// A file whose recorder never wrote its size or its closing sections.
    Killed,
}

/// How a recording relates the trace's counter to the times of its records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// By a TIME_CONV record.
    TimeConv,
    /// By the seven-word form of AUXTRACE_INFO.
    InSpeHeader,
    /// Not at all.
    Unstated,
    /// By a TIME_CONV record that is of no use, as the records follow `-k monotonic`.
    Monotonic,
}

/// What the trace was opened for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// User space of some processes, with a buffer for each CPU and per-task switch records.
    Tasks,
    /// User space of each thread, with a buffer for each.
    Threads,
    /// User space of whole CPUs.
    Cpus,
    /// Whole CPUs, kernel and all.
    CpusAndKernel,
}

/// The machine and the recorder's options. The default is timed SPE trace of whole CPUs.
#[derive(Clone, Debug)]
pub struct Setup {
    /// The form of the recording.
    pub container: Container,
    /// The machine's byte order.
    pub endian: Endian,
    /// What the recording says of the counter.
    pub clock: Clock,
    /// How the counter runs. By default it is 1,000,000 more than the time.
    pub conversion: Conversion,
    /// Whether there is an SPE event. If so it is the first, and is named `arm_spe_0//`.
    pub spe: bool,
    /// Intel PT in its place, which is named `intel_pt//`, on x86-64.
    pub pt: Option<(PtOptions, PtSwitches)>,
    /// CoreSight in its place, which is named `cs_etm//`.
    pub etm: Option<Hardware>,
    /// PT's address filters.
    pub filter: String,
    /// Whether SPE records end with timestamps.
    pub timestamps: bool,
    /// The kind of each CPU. If there are none, AUXTRACE_INFO has two words.
    pub cores: Vec<Midr>,
    /// The CPUID section.
    pub cpu_id: Option<Midr>,
    /// The thread for which the CPUs' buffers were opened.
    pub target: Option<Task>,
    /// The fields that the records of all events have.
    pub fields: SampleType,
    /// The events that write ordinary samples.
    pub sampled: Vec<Event>,
    /// The host's name, and its kernel's release.
    pub host: [String; 2],
    /// Which NUMA node has which memory.
    pub memory: Option<hwtrace_data::MemoryTopology>,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            container: Container::File,
            endian: Endian::Little,
            clock: Clock::TimeConv,
            conversion: Conversion::new(10, 1 << 10, 1_000_000u64.wrapping_neg()).unwrap(),
            spe: true,
            pt: None,
            etm: None,
            filter: String::new(),
            timestamps: true,
            cores: Vec::new(),
            cpu_id: None,
            target: None,
            fields: SampleType::IDENTIFIER
                | SampleType::IP
                | SampleType::TID
                | SampleType::TIME
                | SampleType::CPU,
            sampled: Vec::new(),
            memory: None,
            host: ["simulated", "6.12.0-simulated"].map(String::from),
        }
    }
}

impl Setup {
    /// A recording with no trace.
    pub fn without_trace() -> Self {
        Self { spe: false, clock: Clock::Unstated, ..Self::default() }
    }

    /// A recording of Intel PT.
    pub fn pt(options: PtOptions, switches: PtSwitches) -> Self {
        Self { spe: false, pt: Some((options, switches)), ..Self::default() }
    }

    /// A recording of CoreSight trace.
    pub fn etm(hardware: Hardware) -> Self {
        Self { spe: false, etm: Some(hardware), ..Self::default() }
    }

    /// Adds an event that takes a sample in every `period`, with these further fields.
    #[must_use]
    pub fn sampling(mut self, name: &str, period: u64, fields: SampleType) -> Self {
        let mut attr = Attr::new(PmuType::RAW, self.sampled.len() as u64);
        (attr.sample_period, attr.sample_type) = (period, fields);
        self.sampled.push(named(name, attr));
        self
    }

    /// Takes fields out of all records.
    #[must_use]
    pub fn without_fields(self, fields: SampleType) -> Self {
        Self { fields: self.fields - fields, ..self }
    }

    pub(super) fn header(&self) -> Header {
        let mut spe = Attr::new(SPE_PMU, self.timestamps.into());
        spe.sample_period = 1024;
        let spe = self.spe.then(|| named("arm_spe_0//", spe));
        let pt = self.pt.map(|(options, _)| named("intel_pt//", options.attr()));
        let etm = self.etm.map(|hardware| named("cs_etm//", hardware.attr()));
        let mut events: Vec<Event> =
            spe.or(pt).or(etm).into_iter().chain(self.sampled.clone()).collect();
        for (index, event) in events.iter_mut().enumerate() {
            event.ids = vec![event_id(index)];
            event.attr.sample_type |= self.fields;
            event.attr.flags |= AttrFlags::SAMPLE_ID_ALL;
            if self.pt.is_some_and(|(_, switches)| switches != PtSwitches::NONE) {
                event.attr.flags |= AttrFlags::CONTEXT_SWITCH;
            }
            if self.clock == Clock::Monotonic {
                event.attr.flags |= AttrFlags::USE_CLOCKID;
                event.attr.clockid = CLOCK_MONOTONIC;
            }
        }
        let mut header = Header::new(events);
        header.endian = self.endian;
        [header.metadata.hostname, header.metadata.os_release] = self.host.clone().map(Some);
        header.metadata.arch = Some(if self.pt.is_some() { "x86_64" } else { "aarch64" }.into());
        header.metadata.memory_topology = self.memory.clone();
        header.metadata.cpu_id = self.cpu_id.map(|midr| format!("{:#018x}", midr.0));
        header
    }

    pub(super) fn has_trace(&self) -> bool {
        self.spe || self.pt.is_some() || self.etm.is_some()
    }

    pub(super) fn aux_info(&self) -> AuxInfo {
        if let Some(hardware) = self.etm {
            return hardware.info().to_aux_info();
        }
        if let Some((_, switches)) = self.pt {
            return PtOptions::aux_info(|info| {
                info.conversion = (self.clock != Clock::Unstated).then_some(Ok(self.conversion));
                (info.switches, info.is_per_cpu) =
                    (switches, self.fields.contains(SampleType::CPU));
                info.filter = self.filter.clone().into();
            });
        }
        if self.clock == Clock::InSpeHeader {
            let clock = &self.conversion;
            let (Counter(cycles), mask) = clock.short_counter().unwrap_or((Counter(0), 0));
            let (pmu, shift, mult) = (SPE_PMU.0.into(), clock.shift().into(), clock.mult().into());
            let words = vec![pmu, 1, shift, mult, clock.zero(), cycles, mask];
            return AuxInfo::new(AuxKind::ARM_SPE, words);
        }
        let mut info = SpeInfo::new(SPE_PMU);
        for (number, midr) in (0..).zip(&self.cores) {
            let mut cpu = SpeCpu::new(Cpu(number));
            (cpu.midr, cpu.pmu) = (Some(midr.0), Some(SPE_PMU));
            info.cpus.push(cpu);
        }
        info.to_aux_info()
    }

    pub(super) fn event_index(&self, name: &str) -> usize {
        let index = self.sampled.iter().position(|event| event.name.as_deref() == Some(name));
        usize::from(self.has_trace()) + index.unwrap_or_else(|| panic!("no event is named {name}"))
    }
}

pub(super) fn event_id(index: usize) -> EventId {
    EventId(500 + index as u64)
}

fn named(name: &str, attr: Attr) -> Event {
    let mut event = Event::new(attr);
    event.name = Some(name.into());
    event
}
