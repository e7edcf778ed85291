use std::path::{Path, PathBuf};
use std::{fs, io};

use hwtrace_abi::Cpu;

use crate::files::{file_names, parse_hex, parse_number, read_text};
use crate::{CpuList, Error, ErrorKind, Pmu};

const PMUS: &str = "bus/event_source/devices";
const CPUS: &str = "devices/system/cpu";

/// What the kernel says of its CPUs and PMUs under `/sys`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sysfs {
    root: PathBuf,
}

impl Default for Sysfs {
    fn default() -> Self {
        Self::new()
    }
}

impl Sysfs {
    /// This machine's.
    pub fn new() -> Self {
        Self::at("/sys")
    }

    /// A tree that stands in for `/sys`.
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// The top of the tree.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The CPUs that are running.
    pub fn online_cpus(&self) -> Result<CpuList, Error> {
        self.cpu_list("online")
    }

    /// The CPUs that the machine has, running or not.
    pub fn present_cpus(&self) -> Result<CpuList, Error> {
        self.cpu_list("present")
    }

    fn cpu_list(&self, name: &str) -> Result<CpuList, Error> {
        let path = self.root.join(CPUS).join(name);
        fs::read_to_string(&path).map_err(|error| unreadable(&path, error))?.parse()
    }

    /// The register that names an arm64 CPU's maker, part and revision.
    pub fn midr(&self, cpu: Cpu) -> Option<u64> {
        parse_hex(&self.text(format!("{CPUS}/cpu{cpu}/regs/identification/midr_el1"))?)
    }

    /// Every PMU, by name, with `x_2` before `x_10`.
    pub fn pmus(&self) -> Vec<Pmu> {
        self.pmus_where(|_| true)
    }

    /// The PMU with this name or, failing that, all of the [family](Pmu::family).
    ///
    /// If there is none, the error says why that may be.
    pub fn find_pmus(&self, name: &str) -> Result<Vec<Pmu>, Error> {
        let mut pmus = self.pmus_where(|candidate| candidate.starts_with(name));
        if pmus.iter().any(|pmu| pmu.name() == name) {
            pmus.retain(|pmu| pmu.name() == name);
        } else {
            pmus.retain(|pmu| pmu.family() == name);
        }
        if pmus.is_empty() {
            let message = format!("this machine has no PMU `{name}`: {}", self.why_missing(name));
            return Err(Error::new(ErrorKind::NoSuchPmu, message));
        }
        Ok(pmus)
    }

    /// The PMUs of the kinds of core. Only those list their CPUs in a file called `cpus`.
    pub(crate) fn core_pmus(&self) -> Vec<Pmu> {
        let devices = self.root.join(PMUS);
        self.pmus_where(|name| name.starts_with("cpu_") || devices.join(name).join("cpus").exists())
    }

    pub(crate) fn pmus_where(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<Pmu> {
        let devices = self.root.join(PMUS);
        let names = file_names(&devices).into_iter().filter(|name| is_wanted(name));
        let mut pmus: Vec<_> = names.filter_map(|name| Pmu::load(&devices, &name)).collect();
        pmus.sort_by_cached_key(|pmu| (pmu.family().to_owned(), pmu.name().len()));
        pmus
    }

    fn why_missing(&self, name: &str) -> String {
        let known = file_names(&self.root.join(PMUS));
        let has = |family| known.iter().any(|name| name.starts_with(family));
        if known.is_empty() {
            let path = self.root.join(PMUS);
            format!("{} lists none; mount sysfs, or enable CONFIG_PERF_EVENTS", path.display())
        } else if name.starts_with("arm_spe") && !has("arm_spe") {
            self.why_no_spe().to_owned()
        } else if name == "intel_pt" {
            "it needs an Intel CPU from Broadwell on, and most virtual machines hide it; \
             use bare metal"
                .to_owned()
        } else if name == "cs_etm" {
            "it needs CoreSight hardware, which virtual machines hide, and its driver; \
             try `modprobe coresight-etm4x`"
                .to_owned()
        } else {
            format!("it has {}; a virtual machine may hide others", known.join(", "))
        }
    }

    fn why_no_spe(&self) -> &'static str {
        let meltdown = self.text(format!("{CPUS}/vulnerabilities/meltdown"));
        if self.online_cpus().is_ok_and(|cpus| cpus.iter().all(|&cpu| self.midr(cpu).is_none())) {
            "SPE is a feature of arm64 CPUs, and this machine has none"
        } else if meltdown.is_some_and(|state| state.contains("PTI")) {
            "the SPE driver cannot work with kernel page-table isolation; boot with kpti=off"
        } else if !self.root.join("bus/platform/drivers/arm_spe_pmu").exists() {
            "its driver is not loaded; try `modprobe arm_spe_pmu`, on bare metal, since virtual \
             machines hide SPE"
        } else {
            "arm_spe_pmu is loaded and found no SPE; virtual machines hide it, the CPU or its \
             firmware may lack it, and if dmesg says that the buffer is inaccessible, boot with \
             kpti=off"
        }
    }

    /// The `config` of a tracepoint, such as `sched_switch` of the system `sched`.
    pub fn tracepoint(&self, system: &str, name: &str) -> Result<u64, Error> {
        let Some(events) = self.tracefs()?.map(|tracefs| tracefs.join("events")) else {
            let cure = "mount -t tracefs nodev /sys/kernel/tracing";
            let message = format!("the tracepoint {system}:{name} needs tracefs; run `{cure}`");
            return Err(Error::new(ErrorKind::Unsupported, message));
        };
        let path = events.join(system).join(name).join("id");
        let id = match fs::read_to_string(&path) {
            Ok(text) => parse_number(text.trim()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(unreadable(&path, error)),
        };
        let message = format!("no tracepoint {system}:{name} is in {}", events.display());
        id.ok_or_else(|| Error::new(ErrorKind::Syntax, message))
    }

    /// Where tracefs is mounted, if it is. It fails if this user may not look there.
    pub fn tracefs(&self) -> Result<Option<PathBuf>, Error> {
        for tracefs in ["kernel/tracing", "kernel/debug/tracing"].map(|path| self.root.join(path)) {
            let events = tracefs.join("events");
            if events.try_exists().map_err(|error| unreadable(&events, error))? {
                return Ok(Some(tracefs));
            }
        }
        Ok(None)
    }

    fn text(&self, path: impl AsRef<Path>) -> Option<String> {
        read_text(self.root.join(path))
    }
}

fn unreadable(path: &Path, error: io::Error) -> Error {
    Error::os(format_args!("read {}", path.display()), error)
}
