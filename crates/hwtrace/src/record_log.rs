//! The side band as lines of the debug log.

use hwtrace_abi::{Body, Misc, Mmap, Origin, Record};
use hwtrace_data::PerfData;
use hwtrace_time::Time;

/// With its time as the trace counts it, to set beside the decoder's own lines.
pub(crate) fn log_record(record: &Record<'_>, data: &PerfData<'_>) {
    if !log::log_enabled!(log::Level::Debug) {
        return;
    }
    let Origin { time, cpu, tid, .. } = record.origin;
    let counter = data.conversion().zip(time.filter(|&time| time != Time::MIN));
    let place = [
        time.map(|time| format!(" at {time} s")),
        counter.map(|(clock, time)| format!(" (counter {:#x})", clock.counter(time).0)),
        cpu.map(|cpu| format!(", CPU {cpu}")),
        tid.map(|tid| format!(", thread {tid}")),
    ];
    let direction = if record.misc.contains(Misc::SWITCH_OUT) { "out" } else { "in" };
    let what = match record.body {
        Body::Mmap(Mmap { start, length, path, .. }) => {
            format!("maps {} at {start:#x}, {length:#x} bytes", String::from_utf8_lossy(path))
        }
        Body::Comm(comm) => format!("names {} {}", comm.tid, String::from_utf8_lossy(comm.name)),
        Body::Switch | Body::SwitchCpuWide(_) => format!("switches {direction}"),
        body => format!("{body:?}"),
    };
    log::debug!("side band{}: {what}", place.into_iter().flatten().collect::<String>());
}
