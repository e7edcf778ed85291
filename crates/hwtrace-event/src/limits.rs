use std::fmt;
use std::path::Path;

use hwtrace_abi::{Attr, AttrFlags, BranchSampleType, PmuType, SampleType};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::files::{parse_hex, read_text};
use crate::{Error, ErrorKind, Sysfs, Target};

// From `include/uapi/linux/capability.h`.
const CAP_IPC_LOCK: u32 = 14;
const CAP_SYS_ADMIN: u32 = 21;
const CAP_PERFMON: u32 = 38;
/// The mode in `/proc/self/status` of a process whose system calls pass through a filter.
const SECCOMP_FILTER: &str = "2";

/// How much a request would see. Each step needs a lower `perf_event_paranoid`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Access {
    /// User space, in one's own processes.
    User,
    /// The kernel too, and physical addresses.
    Kernel,
    /// All that runs on a CPU.
    Cpu,
    /// The raw data of tracepoints.
    RawTracepoints,
}

impl Access {
    /// What opening this event takes. A PMU may ask more for some of its terms.
    pub fn needed(attr: &Attr, target: Target) -> Self {
        let samples = |field| attr.sample_type.contains(field);
        if attr.pmu == PmuType::TRACEPOINT && samples(SampleType::RAW) {
            Self::RawTracepoints
        } else if matches!(target, Target::Cpu(_)) {
            Self::Cpu
        } else if !attr.flags.contains(AttrFlags::EXCLUDE_KERNEL)
            || samples(SampleType::PHYS_ADDR)
            || attr.branch_sample_type.intersects(BranchSampleType::KERNEL | BranchSampleType::HV)
        {
            Self::Kernel
        } else {
            Self::User
        }
    }

    /// The highest `perf_event_paranoid` that grants it to everybody.
    pub fn level(self) -> i32 {
        match self {
            Self::User => 2,
            Self::Kernel => 1,
            Self::Cpu => 0,
            Self::RawTracepoints => -1,
        }
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::User => "watching your own processes",
            Self::Kernel => "watching the kernel",
            Self::Cpu => "watching a whole CPU",
            Self::RawTracepoints => "reading raw tracepoint data",
        })
    }
}

/// The value of a resource limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Limit {
    /// No more than this.
    At(u64),
    /// Any amount.
    Unlimited,
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::At(limit) => limit.fmt(f),
            Self::Unlimited => f.pad("unlimited"),
        }
    }
}

/// The settings and rights that decide what the kernel lets this process do.
///
/// Each `check` gives the [`Error`] that the request itself would, and passes if the setting
/// could not be read.
///
/// ```
/// use hwtrace_event::{Access, Limits};
///
/// let limits = Limits::read();
/// if let Err(why) = limits.check_access(Access::Cpu) {
///     println!("{why}");
/// }
/// assert!(limits.check_open_files(3).is_ok());
/// assert!(limits.check_open_files(u64::MAX).unwrap_err().to_string().contains("RLIMIT_NOFILE"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limits {
    paranoid: Option<i32>,
    kptr_restrict: Option<u64>,
    max_sample_rate: Option<u64>,
    mlock_kb: Option<u64>,
    cpus: Option<u64>,
    memlock: Option<Limit>,
    open_files: Option<Limit>,
    open_files_ceiling: Option<Limit>,
    capabilities: Option<u64>,
    has_seccomp_filter: Option<bool>,
}

impl Limits {
    /// Those of this process, now.
    pub fn read() -> Self {
        let mut limits = Self::read_at("/");
        // With no descriptor left `/proc` cannot be read, and that is when these matter most.
        if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
            (limits.open_files, limits.open_files_ceiling) = (Some(limit(soft)), Some(limit(hard)));
        }
        limits
    }

    /// Those in a tree that holds stand-ins for `proc` and `sys`.
    pub fn read_at(root: impl AsRef<Path>) -> Self {
        let proc = |path: &str| read_text(root.as_ref().join("proc").join(path));
        let sysctl = |name| proc(&format!("sys/kernel/{name}"));
        let number = |name| sysctl(name)?.parse().ok();
        let (status, limits) = (proc("self/status"), proc("self/limits"));
        let status = |name| column(status.as_deref()?, name, 0);
        let rlimit = |name, index| match column(limits.as_deref()?, name, index)? {
            "unlimited" => Some(Limit::Unlimited),
            number => number.parse().ok().map(Limit::At),
        };
        // Capabilities count only in the first user namespace, which maps every id to itself.
        let is_contained = proc("self/uid_map")
            .is_some_and(|map| !map.split_whitespace().eq(["0", "0", "4294967295"]));
        let cpus = Sysfs::at(root.as_ref().join("sys")).online_cpus();
        Self {
            paranoid: sysctl("perf_event_paranoid").and_then(|level| level.parse().ok()),
            kptr_restrict: number("kptr_restrict"),
            max_sample_rate: number("perf_event_max_sample_rate"),
            mlock_kb: number("perf_event_mlock_kb"),
            cpus: cpus.ok().map(|cpus| cpus.len() as u64),
            memlock: rlimit("Max locked memory", 0),
            open_files: rlimit("Max open files", 0),
            open_files_ceiling: rlimit("Max open files", 1),
            capabilities: if is_contained {
                Some(0)
            } else {
                status("CapEff:").and_then(parse_hex)
            },
            has_seccomp_filter: status("Seccomp:").map(|mode| mode == SECCOMP_FILTER),
        }
    }

    /// `kernel.perf_event_paranoid`. A kernel without perf events has none.
    pub fn paranoid(&self) -> Option<i32> {
        self.paranoid
    }

    /// `kernel.kptr_restrict`, which hides the addresses of kernel symbols.
    pub fn kptr_restrict(&self) -> Option<u64> {
        self.kptr_restrict
    }

    /// `kernel.perf_event_max_sample_rate`, in hertz.
    pub fn max_sample_rate(&self) -> Option<u64> {
        self.max_sample_rate
    }

    /// `kernel.perf_event_mlock_kb`: the KiB of rings that each user may have for each CPU.
    pub fn mlock_kb(&self) -> Option<u64> {
        self.mlock_kb
    }

    /// The soft `RLIMIT_MEMLOCK`, in bytes.
    pub fn memlock(&self) -> Option<Limit> {
        self.memlock
    }

    /// The soft `RLIMIT_NOFILE`.
    pub fn open_files(&self) -> Option<Limit> {
        self.open_files
    }

    /// The hard `RLIMIT_NOFILE`, up to which [`raise_open_file_limit`] goes.
    pub fn open_files_ceiling(&self) -> Option<Limit> {
        self.open_files_ceiling
    }

    /// Whether the process has `CAP_PERFMON` or `CAP_SYS_ADMIN`, and so any [`Access`].
    pub fn is_privileged(&self) -> Option<bool> {
        Some(self.has(CAP_PERFMON)? || self.has(CAP_SYS_ADMIN)?)
    }

    /// Whether a seccomp filter, as containers have, may forbid `perf_event_open`.
    pub fn has_seccomp_filter(&self) -> Option<bool> {
        self.has_seccomp_filter
    }

    /// The bytes that all rings may take together, counting one more page for each data ring.
    ///
    /// The user's other processes draw on part of this too.
    pub fn lockable_bytes(&self) -> Option<Limit> {
        if self.has(CAP_IPC_LOCK) == Some(true) || self.paranoid.is_some_and(|level| level < 0) {
            return Some(Limit::Unlimited);
        }
        let Limit::At(memlock) = self.memlock? else { return self.memlock };
        let allowance = self.mlock_kb?.saturating_mul(self.cpus? << 10);
        Some(Limit::At(allowance.saturating_add(memlock)))
    }

    fn has(&self, capability: u32) -> Option<bool> {
        Some(self.capabilities? >> capability & 1 != 0)
    }

    /// Whether `perf_event_paranoid` grants this access.
    pub fn check_access(&self, access: Access) -> Result<(), Error> {
        let needed = access.level();
        let Some(level) = self.paranoid else { return Ok(()) };
        if level <= needed || self.is_privileged() == Some(true) {
            return Ok(());
        }
        let (note, or) = match access {
            _ if level > 2 => (", which on Debian and Ubuntu forbids all events", "run as root"),
            Access::Kernel => ("", "get CAP_PERFMON, or watch user space alone (modifier u)"),
            _ => ("", "get CAP_PERFMON"),
        };
        let message = format!(
            "{access} needs perf_event_paranoid at {needed} or below, and it is {level}{note}; \
             run `sysctl kernel.perf_event_paranoid={needed}`, or {or}"
        );
        Err(Error::new(ErrorKind::Permission, message))
    }

    /// Whether rings of this many bytes in all are within [`lockable_bytes`](Self::lockable_bytes).
    pub fn check_locked_memory(&self, bytes: u64) -> Result<(), Error> {
        refuse_above(self.lockable_bytes(), bytes, || self.locked_memory_error(bytes))
    }

    pub(crate) fn locked_memory_error(&self, bytes: u64) -> Error {
        let memlock = self.memlock.map(|limit| match limit {
            Limit::At(bytes) => format!("{} KiB", bytes >> 10),
            Limit::Unlimited => limit.to_string(),
        });
        let message = format!(
            "the rings need {} KiB of locked memory, which is more than is left of \
             perf_event_mlock_kb ({} KiB for each of {} CPUs, shared by all your processes) and \
             RLIMIT_MEMLOCK ({}); use smaller rings, or raise `ulimit -l` or \
             kernel.perf_event_mlock_kb",
            bytes.div_ceil(1024),
            or_unknown(self.mlock_kb),
            or_unknown(self.cpus),
            or_unknown(memlock),
        );
        Error::new(ErrorKind::LockedMemory, message)
    }

    /// Whether an event may sample this many times a second.
    pub fn check_frequency(&self, hertz: u64) -> Result<(), Error> {
        refuse_above(self.max_sample_rate.map(Limit::At), hertz, || {
            let message = format!(
                "{hertz} samples a second is above perf_event_max_sample_rate, which is {}; ask \
                 for fewer, or run `sysctl kernel.perf_event_max_sample_rate={hertz}`",
                or_unknown(self.max_sample_rate),
            );
            Error::new(ErrorKind::Frequency, message)
        })
    }

    /// Whether the process may have this many files open in all.
    pub fn check_open_files(&self, files: u64) -> Result<(), Error> {
        refuse_above(self.open_files, files, || self.open_files_error())
    }

    pub(crate) fn open_files_error(&self) -> Error {
        let message = format!(
            "too many open files: each event takes one for each thread and CPU, and RLIMIT_NOFILE \
             is {} (hard limit {}); raise `ulimit -n`, or watch fewer threads or CPUs",
            or_unknown(self.open_files),
            or_unknown(self.open_files_ceiling),
        );
        Error::new(ErrorKind::TooManyOpenFiles, message)
    }
}

/// Raises the soft limit on open files to the hard one, and says whether that changed it.
///
/// Processes that start afterwards inherit the new limit.
pub fn raise_open_file_limit() -> Result<bool, Error> {
    let failed = |errno| Error::os("raise RLIMIT_NOFILE", errno);
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).map_err(failed)?;
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard).map_err(failed)?;
    Ok(soft < hard)
}

fn limit(value: impl Into<u64>) -> Limit {
    // The kernel caps the number of files, so it is never infinite.
    Limit::At(value.into())
}

fn refuse_above(limit: Option<Limit>, asked: u64, why: impl Fn() -> Error) -> Result<(), Error> {
    if limit.is_some_and(|limit| Limit::At(asked) > limit) { Err(why()) } else { Ok(()) }
}

/// One of the words after `label`, in the line that starts with it.
fn column<'a>(table: &'a str, label: &str, index: usize) -> Option<&'a str> {
    table.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().nth(index)
}

pub(crate) fn or_unknown(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "unknown".to_owned(), |value| value.to_string())
}
