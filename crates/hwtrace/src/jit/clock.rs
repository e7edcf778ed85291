//! From a jitdump's timestamps to a recording's times.

use hwtrace_abi::AttrFlags;
use hwtrace_data::PerfData;
use hwtrace_symbols::JitDump;
use hwtrace_time::{Conversion, Counter, Time};

const CLOCK_MONOTONIC: i32 = 1;
/// perf's clock and the monotonic one are taken to drift apart by less than one part in this many.
const DRIFT: u64 = 10_000;
/// A runtime maps its dump within this many nanoseconds of dating the header.
const HEADER_SKEW: u64 = 500_000;
/// A header that is dated more than an hour before the first function is on some other clock.
const LONGEST_IDLE: u64 = 3_600_000_000_000;

/// What a recording says of its clock.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clocks {
    is_monotonic: bool,
    /// One moment by the monotonic clock and by the recording's.
    pair: Option<(u64, Time)>,
    conversion: Option<Conversion>,
}

/// How one dump's timestamps become times.
#[derive(Clone, Copy, Debug)]
pub(super) enum Clock {
    Same,
    Counter(Conversion),
    /// By one moment on both clocks, which the recorder measured.
    Measured(u64, Time),
    /// By the moment at which the dump was begun and mapped.
    Inferred(u64, Time),
    /// Both clocks count from the boot, and nothing more is known.
    Assumed,
    /// The timestamps cannot be used.
    Unrelated,
}

impl Clocks {
    pub(crate) fn of(data: &PerfData<'_>, conversion: Option<Conversion>) -> Self {
        let is_monotonic = data.events().iter().any(|event| {
            event.attr.flags.contains(AttrFlags::USE_CLOCKID)
                && event.attr.clockid == CLOCK_MONOTONIC
        });
        let pair = data.metadata().wall_clock.and_then(|it| Some((it.monotonic_nanos?, it.time)));
        Self { is_monotonic, pair, conversion }
    }

    /// `mapped` is when the dump was mapped, unless that was before the recording.
    pub(super) fn for_dump(&self, dump: &JitDump, mapped: Option<Time>) -> Clock {
        match (self.conversion, self.pair, mapped) {
            (Some(conversion), ..) if dump.has_arch_timestamps() => Clock::Counter(conversion),
            _ if dump.has_arch_timestamps() => Clock::Unrelated,
            _ if self.is_monotonic => Clock::Same,
            (_, Some((timestamp, time)), _) => Clock::Measured(timestamp, time),
            (.., Some(mapped)) => Clock::Inferred(latest_mapping(dump), mapped),
            _ => Clock::Assumed,
        }
    }
}

/// The latest timestamp at which a dump can have been mapped.
fn latest_mapping(dump: &JitDump) -> u64 {
    let first = dump.loads().first().map_or(0, |load| load.timestamp);
    match first.checked_sub(dump.timestamp()) {
        Some(idle @ ..LONGEST_IDLE) if dump.timestamp() != 0 => {
            dump.timestamp() + idle.min(HEADER_SKEW)
        }
        _ => first,
    }
}

impl Clock {
    pub(super) fn is_exact(self) -> bool {
        matches!(self, Self::Same | Self::Counter(_))
    }

    /// Whether the recording relates the clocks, so that the dump's times can be held against it.
    pub(super) fn is_stated(self) -> bool {
        self.is_exact() || matches!(self, Self::Measured(..))
    }

    pub(super) fn time(self, timestamp: u64) -> Time {
        match self {
            Self::Same | Self::Assumed => Time(timestamp),
            Self::Counter(conversion) => conversion.time(Counter(timestamp)),
            Self::Measured(known, Time(time)) | Self::Inferred(known, Time(time)) => {
                Time(time.saturating_add(timestamp).saturating_sub(known))
            }
            Self::Unrelated => Time::MIN,
        }
    }

    /// The same, less as much as the clocks may have drifted.
    pub(super) fn earliest_time(self, timestamp: u64) -> Time {
        let drift = match self {
            Self::Measured(known, _) | Self::Inferred(known, _) => {
                timestamp.abs_diff(known) / DRIFT
            }
            _ => 0,
        };
        Time(self.time(timestamp).0.saturating_sub(drift))
    }
}
