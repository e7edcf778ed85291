//! What a recording says of where and when a file was mapped.

use std::time::{Duration, SystemTime};

use hwtrace_data::PerfData;
use hwtrace_symbols::{Host, Provenance};
use hwtrace_time::Time;

use crate::MappedFile;

/// A file's times may lag by a tick of the kernel's slowest timer, and a record's by its writing.
const COARSENESS: Duration = Duration::from_millis(20);
/// perf's clock and the calendar drift apart by less than one part in this many.
const DRIFT: u32 = 1000;

/// `span` is that of the recording's records.
pub(crate) fn of<'a>(
    file: &MappedFile,
    data: &'a PerfData<'_>,
    span: Option<(Time, Time)>,
) -> Provenance<'a> {
    let metadata = data.metadata();
    let by_clock = || {
        let clock = metadata.wall_clock?;
        let date = SystemTime::UNIX_EPOCH.checked_add(Duration::from_nanos(clock.unix_nanos))?;
        latest_date(file.first_mapped().or(span.map(|(first, _)| first))?, (clock.time, date))
    };
    // The last record came before the last write.
    let by_file = || latest_date(file.first_mapped()?, (span?.1, data.modified()?));
    Provenance::new()
        .host(metadata.hostname.as_deref())
        .inode(file.inode())
        .mapped_by([by_clock(), by_file(), data.modified()].into_iter().flatten().min())
        .recording(data.path())
}

/// The latest date that `time` can have had, given the date of another.
fn latest_date(time: Time, (other, date): (Time, SystemTime)) -> Option<SystemTime> {
    let distance = Duration::from_nanos(time.0.abs_diff(other.0));
    let date = date.checked_add(COARSENESS + distance / DRIFT)?;
    if time < other { date.checked_sub(distance) } else { date.checked_add(distance) }
}

pub(crate) fn was_recorded_here(data: &PerfData<'_>) -> bool {
    let (host, metadata) = (Host::new(), data.metadata());
    let same =
        |recorded: &Option<String>, here: Option<String>| recorded.is_some() && *recorded == here;
    same(&metadata.hostname, host.name()) && same(&metadata.os_release, host.release())
}
