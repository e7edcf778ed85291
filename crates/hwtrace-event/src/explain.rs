//! Turns the kernel's error numbers into causes and cures.

use hwtrace_abi::{Attr, AttrFlags, BranchSampleType, PmuType, SampleType};
use nix::errno::Errno;
use nix::libc::{CLOCK_BOOTTIME, CLOCK_MONOTONIC, CLOCK_MONOTONIC_RAW, CLOCK_REALTIME, CLOCK_TAI};

use crate::limits::or_unknown;
use crate::{Access, Error, ErrorKind, Limits, Pmu, Sysfs, Target};

/// Terms that show physical addresses or time, and so need the right to watch the kernel.
const PRIVILEGED_TERMS: [&str; 2] = ["pa_enable", "pct_enable"];
const SECCOMP_CURE: &str = "a seccomp filter is active, and those of containers forbid \
     perf_event_open; start the container with `--cap-add PERFMON` or a profile that allows it";

/// Why `perf_event_open` failed.
pub(crate) fn open(
    errno: Errno,
    attr: &Attr,
    target: Target,
    limits: &Limits,
    sysfs: &Sysfs,
) -> Error {
    let pmu = sysfs.pmus().into_iter().find(|pmu| pmu.kind() == attr.pmu);
    let refusal = Refusal { errno, attr, target, limits, sysfs, pmu };
    refusal.explain().with_errno(errno as i32)
}

struct Refusal<'a> {
    errno: Errno,
    attr: &'a Attr,
    target: Target,
    limits: &'a Limits,
    sysfs: &'a Sysfs,
    pmu: Option<Pmu>,
}

impl Refusal<'_> {
    fn explain(&self) -> Error {
        let pmu = match &self.pmu {
            Some(pmu) => format!("the PMU {}", pmu.name()),
            None => "the PMU".to_owned(),
        };
        if let Some(error) = self.wrong_cpu().or_else(|| self.wrong_frequency()) {
            return error;
        }
        if let Some(message) = self.wrong_clock().or_else(|| self.no_branch_stack()) {
            return Error::new(ErrorKind::Unsupported, message);
        }
        let (kind, message) = match self.errno {
            Errno::EACCES | Errno::EPERM => return self.forbidden(),
            Errno::EMFILE => return self.limits.open_files_error(),
            Errno::ENFILE => (
                ErrorKind::TooManyOpenFiles,
                "the whole system has too many open files; raise the sysctl fs.file-max".to_owned(),
            ),
            Errno::ENOSYS => (ErrorKind::NoPerfEvents, self.no_system_call()),
            Errno::ESRCH => (
                ErrorKind::NoSuchProcess,
                format!("thread {} does not exist, or has ended", or_unknown(self.target.thread())),
            ),
            Errno::ENOENT | Errno::ENODEV | Errno::ENXIO => (ErrorKind::NoSuchPmu, self.missing()),
            Errno::EBUSY => (
                ErrorKind::Busy,
                format!(
                    "{pmu} is in use, and takes one event at a time for each CPU or thread; stop \
                     the other profiler, or name the PMU only once"
                ),
            ),
            Errno::E2BIG => (
                ErrorKind::Unsupported,
                format!(
                    "this kernel is too old for an attr of {} bytes, or the group is too large; \
                     leave out the newer terms, such as those in config3 and config4",
                    self.attr.size()
                ),
            ),
            Errno::EOPNOTSUPP => (ErrorKind::Unsupported, self.unsupported(&pmu)),
            Errno::EINVAL => (ErrorKind::Invalid, self.invalid(&pmu)),
            errno => return Error::os("open the event", errno),
        };
        Error::new(kind, message)
    }

    fn wrong_cpu(&self) -> Option<Error> {
        let is_plausible = matches!(self.errno, Errno::EINVAL | Errno::ENODEV | Errno::ENOENT);
        let cpu = self.target.cpu().filter(|_| is_plausible)?;
        let online = self.sysfs.online_cpus().ok()?;
        let message = if online.contains(&cpu) {
            let pmu = self.pmu.as_ref()?;
            let cpus = pmu.cpus().filter(|cpus| !cpus.contains(&cpu))?;
            format!("the PMU {} is not on CPU {cpu}; use one of {cpus}", pmu.name())
        } else {
            format!("CPU {cpu} is not online; use one of {online}")
        };
        Some(Error::new(ErrorKind::NoSuchCpu, message))
    }

    fn wrong_frequency(&self) -> Option<Error> {
        let is_plausible = self.errno == Errno::EINVAL && self.has_frequency();
        self.limits.check_frequency(self.attr.sample_period).err().filter(|_| is_plausible)
    }

    fn wrong_clock(&self) -> Option<String> {
        let clock = self.attr.clockid;
        if self.errno != Errno::EINVAL || !self.attr.flags.contains(AttrFlags::USE_CLOCKID) {
            return None;
        }
        let why = match clock {
            CLOCK_MONOTONIC | CLOCK_MONOTONIC_RAW => return None,
            CLOCK_REALTIME | CLOCK_BOOTTIME | CLOCK_TAI if self.is_software() => return None,
            CLOCK_REALTIME | CLOCK_BOOTTIME | CLOCK_TAI => "cannot be read in a PMU's interrupt",
            _ => "is none that events can use",
        };
        Some(format!("clock {clock} {why}; use monotonic or monotonic_raw"))
    }

    fn no_branch_stack(&self) -> Option<String> {
        let is_plausible = matches!(self.errno, Errno::EOPNOTSUPP | Errno::EINVAL);
        if !is_plausible || !self.attr.sample_type.contains(SampleType::BRANCH_STACK) {
            return None;
        }
        let is_call_stack = self.attr.branch_sample_type.contains(BranchSampleType::CALL_STACK);
        let (what, hardware) = if is_call_stack {
            ("call stacks from branch records", "Intel's LBR, from Haswell on")
        } else {
            ("branch stacks", "Intel's or AMD's LBR, or Arm's BRBE")
        };
        let why = if self.is_software() {
            "a software event or tracepoint has none"
        } else {
            "this PMU has none, or none with this event and filter"
        };
        Some(format!(
            "cannot record {what}: {why}; they need a hardware event such as cycles, on \
             {hardware}, which most virtual machines hide"
        ))
    }

    fn is_software(&self) -> bool {
        matches!(self.attr.pmu, PmuType::SOFTWARE | PmuType::TRACEPOINT)
    }

    fn has_frequency(&self) -> bool {
        self.attr.flags.contains(AttrFlags::FREQ)
    }

    fn forbidden(&self) -> Error {
        let refused = |message: String| Error::new(ErrorKind::Permission, message);
        // The paranoid level answers EACCES, and the filters of containers EPERM.
        if self.errno == Errno::EPERM && self.limits.has_seccomp_filter() == Some(true) {
            return refused(format!("the event is not permitted: {SECCOMP_CURE}"));
        }
        if let Err(error) = self.limits.check_access(Access::needed(self.attr, self.target)) {
            return error;
        }
        let is_on = |term| self.pmu.as_ref().and_then(|pmu| pmu.get(self.attr, term)) > Some(0);
        if let Some(term) = PRIVILEGED_TERMS.into_iter().find(|term| is_on(term))
            && self.limits.check_access(Access::Kernel).is_err()
        {
            return refused(format!(
                "the term {term} needs perf_event_paranoid at 1 or below, and it is {}; leave it \
                 out, run `sysctl kernel.perf_event_paranoid=1`, or get CAP_PERFMON",
                or_unknown(self.limits.paranoid())
            ));
        }
        refused(match self.target.thread() {
            Some(thread) if self.limits.is_privileged() != Some(true) => format!(
                "you may not watch thread {thread}, which may be another user's or setuid; run as \
                 its owner, or get CAP_PERFMON"
            ),
            _ => format!(
                "the event is not permitted, though perf_event_paranoid is {}; it may need \
                 CAP_SYS_ADMIN, or SELinux, AppArmor or kernel lockdown may forbid it",
                or_unknown(self.limits.paranoid())
            ),
        })
    }

    fn no_system_call(&self) -> String {
        let why = match (self.limits.paranoid(), self.limits.has_seccomp_filter()) {
            (None, _) => "use a kernel that was built with CONFIG_PERF_EVENTS",
            (_, Some(true)) => SECCOMP_CURE,
            _ => "an emulator or sandbox such as qemu-user or gVisor hides it; use a real kernel",
        };
        format!("there is no perf_event_open here: {why}")
    }

    fn missing(&self) -> String {
        let Attr { pmu: kind, config, .. } = *self.attr;
        let is_hardware = matches!(kind, PmuType::HARDWARE | PmuType::HW_CACHE | PmuType::RAW);
        match &self.pmu {
            _ if is_hardware => "no hardware PMU here offers this event, as is usual in a virtual \
                 machine; use cpu-clock, or give the machine a virtual PMU"
                .to_owned(),
            Some(pmu) => format!("the PMU {} has no event with config {config:#x}", pmu.name()),
            None => format!("no PMU has the type {kind}; its module may not be loaded"),
        }
    }

    fn unsupported(&self, pmu: &str) -> String {
        match self.attr {
            Attr { precise_ip: 1.., .. } => format!("{pmu} is not that precise; use fewer `p`"),
            Attr { pmu: PmuType::HARDWARE, sample_period: 1.., .. } => {
                format!("{pmu} cannot sample this event in this way; try cpu-clock")
            }
            _ => format!("{pmu} lacks a filter, modifier or sample field that the event asks for"),
        }
    }

    fn invalid(&self, pmu: &str) -> String {
        let levels = AttrFlags::EXCLUDE_USER | AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV;
        let cure = if self.has_frequency() && self.attr.pmu > PmuType::BREAKPOINT {
            "it may need a period in place of a frequency"
        } else if self.attr.flags.intersects(levels) && self.attr.pmu != PmuType::SOFTWARE {
            "check its terms and sample fields, and that its group fits; some PMUs cannot leave \
             out a privilege level, and need the modifiers ukh"
        } else {
            "check its terms, modifiers and sample fields, and that its group fits"
        };
        format!("the kernel or {pmu} finds the event invalid; {cure}")
    }
}
