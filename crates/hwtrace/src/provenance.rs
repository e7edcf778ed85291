//! What a recording says of where and when a file was mapped.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use hwtrace_data::{AuxKind, PerfData};
use hwtrace_regs::Arch;
use hwtrace_symbols::{Host, Provenance};
use hwtrace_time::Time;

use crate::timeline::MappedFile;

/// A file's times may lag by a tick of the kernel's slowest timer, and a record's by its writing.
const COARSENESS: Duration = Duration::from_millis(20);
/// perf's clock and the calendar drift apart by less than one part in this many.
const DRIFT: u32 = 1000;
/// perf's clock and the monotonic one start within this much of each other, early in the boot.
const START_SKEW: Duration = Duration::from_secs(1);

/// Where and when a recording was made, as far as that bears on which files ran.
#[derive(Debug)]
pub(crate) struct Origin {
    host: Option<String>,
    pub(crate) release: Option<String>,
    /// The kernel's, if that is known without any binary.
    pub(crate) arch: Option<Arch>,
    pub(crate) kcore_dir: Option<PathBuf>,
    path: Option<PathBuf>,
    modified: Option<SystemTime>,
    /// One moment by both clocks.
    wall_clock: Option<(Time, SystemTime)>,
    /// The times of the first and the last record.
    span: Option<(Time, Time)>,
    is_here: OnceLock<bool>,
    clock_start: OnceLock<Option<SystemTime>>,
}

pub(crate) fn declared_arch(data: &PerfData<'_>) -> Option<Arch> {
    data.metadata().arch.as_ref()?.parse().ok()
}

impl Origin {
    pub(crate) fn of(
        data: &PerfData<'_>,
        trace: Option<AuxKind>,
        span: Option<(Time, Time)>,
    ) -> Self {
        let metadata = data.metadata();
        let wall_clock = metadata.wall_clock.and_then(|clock| {
            let date =
                SystemTime::UNIX_EPOCH.checked_add(Duration::from_nanos(clock.unix_nanos))?;
            Some((clock.time, date))
        });
        Self {
            host: metadata.hostname.clone(),
            release: metadata.os_release.clone(),
            arch: declared_arch(data).or(match trace {
                Some(AuxKind::ARM_SPE) => Some(Arch::Aarch64),
                Some(AuxKind::INTEL_PT) => Some(Arch::X86_64),
                _ => None,
            }),
            kcore_dir: data.kcore_dir().map(Path::to_owned),
            path: data.path().map(Path::to_owned),
            modified: data.modified(),
            wall_clock,
            span,
            is_here: OnceLock::new(),
            clock_start: OnceLock::new(),
        }
    }

    pub(crate) fn provenance(&self, file: &MappedFile) -> Provenance<'_> {
        let (first, last) = self.span.unzip();
        let known = self.wall_clock.or_else(|| Some((Time(0), self.clock_start()?)));
        let by_clock = || latest_date(file.first_mapped().or(first)?, known?);
        // The last record came before the last write.
        let by_file = || latest_date(file.first_mapped()?, (last?, self.modified?));
        Provenance::new()
            .host(self.host.as_deref())
            .inode(file.inode())
            .mapped_by([by_clock(), by_file(), self.modified].into_iter().flatten().min())
            .started(self.wall_clock.map(|(_, date)| date))
            .recording(self.path.as_deref())
    }

    /// A date from which the records' times can be counted, with none coming out too early.
    ///
    /// perf's clock stops in suspend, as the monotonic one does. Times of a clock that runs on, or
    /// of an earlier boot, only come out later than they were.
    fn clock_start(&self) -> Option<SystemTime> {
        let start = || self.is_here().then(Host::new)?.clock_start()?.checked_add(START_SKEW);
        *self.clock_start.get_or_init(start)
    }

    /// Whether it is this host, with the kernel that runs now.
    pub(crate) fn is_here(&self) -> bool {
        *self.is_here.get_or_init(|| {
            let host = Host::new();
            self.host.is_some()
                && self.release.is_some()
                && (&self.host, &self.release) == (&host.name(), &host.release())
        })
    }
}

/// The latest date that `time` can have had, given the date of another.
fn latest_date(time: Time, (other, date): (Time, SystemTime)) -> Option<SystemTime> {
    let distance = Duration::from_nanos(time.0.abs_diff(other.0));
    let date = date.checked_add(COARSENESS + distance / DRIFT)?;
    if time < other { date.checked_sub(distance) } else { date.checked_add(distance) }
}
