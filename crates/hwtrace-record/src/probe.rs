//! What a machine can record, and why not.

use std::fmt::{self, Display};

use hwtrace_coresight::{Device, Role, Topology};
use hwtrace_event::{Access, AttrBuilder, Event, Limit, Limits, Pmu, Spec, Sysfs, Target};

use crate::trace::TraceKind;

/// Whether something can be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Status {
    /// It works, or for a limit, leaves room.
    Yes,
    /// It does not.
    No,
    /// It is listed, but was not tried.
    Present,
}

impl Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Yes => "yes",
            Self::No => "no",
            Self::Present => "present",
        })
    }
}

/// One thing that [`probe`] found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// What it is about, such as `arm_spe_0` or `locked-memory`.
    pub subject: String,
    /// Whether that can be used.
    pub status: Status,
    /// What it offers or, if it cannot be used, the cause and the cure.
    pub detail: String,
}

impl Finding {
    fn new(subject: &str, outcome: Result<impl Display, impl Display>) -> Self {
        let (status, detail) = match outcome {
            Ok(detail) => (Status::Yes, detail.to_string()),
            Err(why) => (Status::No, why.to_string()),
        };
        Self { subject: subject.to_owned(), status, detail }
    }
}

/// Finds what this process may record, by trying events on itself.
///
/// Where `sysfs` is a copy of some machine's, it lists that machine's trace hardware and tries nothing.
pub fn probe(sysfs: &Sysfs) -> Vec<Finding> {
    let is_here = sysfs.root() == Sysfs::new().root();
    let mut findings = Vec::new();
    for family in ["arm_spe", "intel_pt", "cs_etm"] {
        match sysfs.find_pmus(family) {
            Ok(pmus) => findings.extend(pmus.iter().map(|pmu| trace(pmu, sysfs, is_here))),
            Err(why) => findings.push(Finding::new(family, Err::<&str, _>(why))),
        }
    }
    if let Ok(topology) = Topology::discover(sysfs) {
        findings.extend(topology.devices().iter().map(|it| coresight_device(&topology, it)));
    }
    if is_here {
        findings.extend(events(sysfs));
        findings.extend(limits(sysfs));
    }
    let names: Vec<_> = sysfs.pmus().iter().map(|pmu| pmu.name().to_owned()).collect();
    findings.push(if names.is_empty() {
        Finding::new("pmus", Err::<&str, _>(format!("{} lists none", sysfs.root().display())))
    } else {
        Finding { subject: "pmus".to_owned(), status: Status::Present, detail: names.join(" ") }
    });
    findings
}

fn trace(pmu: &Pmu, sysfs: &Sysfs, is_here: bool) -> Finding {
    let terms: Vec<_> = pmu.terms().iter().map(|term| term.name()).collect();
    let cpus = pmu.cpus().map_or_else(|| "all CPUs".to_owned(), |cpus| format!("CPUs {cpus}"));
    let detail = format!("on {cpus}, with the terms {}", terms.join(" "));
    if pmu.name() == "cs_etm"
        && let Err(why) = Topology::discover(sysfs).and_then(|it| any_sink_works(&it))
    {
        return Finding::new(pmu.name(), Err::<&str, _>(why));
    } else if !is_here {
        return Finding { subject: pmu.name().to_owned(), status: Status::Present, detail };
    }
    let open = || -> Result<_, crate::Error> {
        for mut spec in Spec::parse_list(&format!("{}//u", pmu.name()), sysfs)? {
            if let Some(trace) = TraceKind::of(&spec)? {
                trace.apply_defaults(&mut spec, None)?;
            }
            Event::open(spec.attr(), Target::ThisThread)?;
        }
        Ok(detail)
    };
    Finding::new(pmu.name(), open())
}

/// A sink is named, since an old kernel has no default.
fn any_sink_works(topology: &Topology) -> Result<(), hwtrace_coresight::Error> {
    let check = |sink| topology.check(sink, &[Target::ThisThread]).map(drop);
    topology.sinks().map(|sink| check(Some(sink))).reduce(Result::or).unwrap_or_else(|| check(None))
}

fn coresight_device(topology: &Topology, device: &Device) -> Finding {
    let role = match device.role() {
        Role::Tracer(cpu) => format!("CoreSight tracer of CPU {cpu}"),
        Role::Source => "CoreSight source".to_owned(),
        Role::Link => "CoreSight link".to_owned(),
        _ if device.is_sink() => "CoreSight sink".to_owned(),
        _ => "CoreSight helper".to_owned(),
    };
    let reaching = device.is_sink().then(|| topology.cpus_reaching(device)).flatten();
    let outputs = device.outputs().filter(|outputs| !outputs.is_empty());
    let refusal = device.is_sink().then(|| {
        let usable = topology.sink(device.name());
        usable.and_then(|sink| topology.check(Some(sink), &[Target::ThisThread])).err()
    });
    let refusal = refusal.flatten();
    let facts = [
        Some(role),
        device.hardware_name().filter(|&name| name != device.name()).map(str::to_owned),
        device.address().map(|address| format!("address {address:#x}")),
        device.id().map(|id| format!("id {id}")),
        reaching.filter(|cpus| !cpus.is_empty()).map(|cpus| format!("reached from CPUs {cpus}")),
        outputs.map(|outputs| format!("feeds {}", outputs.join(" "))),
    ];
    let facts = facts.into_iter().flatten().collect::<Vec<_>>().join(", ");
    let (status, detail) = match refusal {
        Some(why) => (Status::No, format!("{facts}: {why}")),
        None => (Status::Present, facts),
    };
    Finding { subject: device.name().to_owned(), status, detail }
}

fn events(sysfs: &Sysfs) -> Vec<Finding> {
    let open = |text: &str, target| {
        let specs = Spec::parse_list(text, sysfs)?;
        match specs.first() {
            Some(spec) => Event::open(spec.attr(), target).map(drop),
            None => Ok(()),
        }
    };
    let first_cpu = sysfs.online_cpus().ok().and_then(|cpus| cpus.first().copied());
    let dummy = Event::open(&AttrBuilder::dummy().user_only().build(), Target::ThisThread);
    let conversion = dummy.and_then(|event| event.page()?.conversion());
    let own = Target::ThisThread;
    let mut findings = vec![
        Finding::new(
            "cycles",
            open("cycles/period=1000000/u", own).map(|()| "hardware counters can be sampled"),
        ),
        Finding::new(
            "cpu-clock",
            open("cpu-clock/period=1000000/u", own).map(|()| "your own processes can be sampled"),
        ),
        Finding::new("kernel", open("cpu-clock:k", own).map(|()| "the kernel can be watched too")),
    ];
    findings.extend(first_cpu.map(|cpu| {
        Finding::new(
            "system-wide",
            open("cpu-clock:u", Target::Cpu(cpu)).map(|()| "whole CPUs can be watched"),
        )
    }));
    let conversion = conversion
        .map(|it| format!("the counter runs at {} Hz, and converts to perf time", it.frequency()));
    findings.push(Finding::new("time-conversion", conversion));
    findings
}

fn limits(sysfs: &Sysfs) -> Vec<Finding> {
    /// For each CPU, the least with which trace can be recorded without constant loss.
    const USEFUL_RINGS: u64 = 256 << 10;
    /// For each CPU, an event and the one that tracks tasks, and some for everything else.
    const USEFUL_FILES: (u64, u64) = (2, 16);
    let (limits, cpus) = (Limits::read(), sysfs.online_cpus().map_or(1, |cpus| cpus.len() as u64));
    let paranoid = limits.paranoid().map(|level| {
        let privilege = if limits.is_privileged() == Some(true) {
            ", which your privileges override"
        } else {
            ""
        };
        Finding::new(
            "perf_event_paranoid",
            limits.check_access(Access::User).map(|()| format!("{level}{privilege}")),
        )
    });
    let memory = limits.lockable_bytes().map(|limit| {
        let detail = match limit {
            Limit::At(bytes) => format!("rings may take {} KiB in all", bytes >> 10),
            Limit::Unlimited => "rings may be of any size".to_owned(),
        };
        Finding::new(
            "locked-memory",
            limits.check_locked_memory(USEFUL_RINGS * cpus).map(|()| detail),
        )
    });
    let files = limits.open_files_ceiling().map(|most| {
        let needed = USEFUL_FILES.0 * cpus + USEFUL_FILES.1;
        let outcome =
            if most >= Limit::At(needed) { Ok(()) } else { limits.check_open_files(needed) };
        Finding::new(
            "open-files",
            outcome.map(|()| format!("{most}; each event takes one for each thread and CPU")),
        )
    });
    [paranoid, memory, files].into_iter().flatten().collect()
}
