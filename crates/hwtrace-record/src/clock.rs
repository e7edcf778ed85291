//! The clocks that records can be dated by.

use std::str::FromStr;

use hwtrace_abi::{Attr, AttrFlags};
use nix::libc;

use crate::Error;

/// A clock of `clock_gettime`. It parses as perf's `-k`: `monotonic`, `CLOCK_TAI`, `raw` or a number.
///
/// Hardware events can use only the two monotonic ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(i32)]
pub enum Clock {
    /// The clock of `std::time::Instant`.
    Monotonic = libc::CLOCK_MONOTONIC,
    /// The same, without NTP's corrections.
    MonotonicRaw = libc::CLOCK_MONOTONIC_RAW,
    /// The time of day.
    Realtime = libc::CLOCK_REALTIME,
    /// Monotonic time that runs on in suspend.
    Boottime = libc::CLOCK_BOOTTIME,
    /// The time of day, without leap seconds.
    Tai = libc::CLOCK_TAI,
}

const NAMES: [(Clock, [&str; 2]); 5] = [
    (Clock::Monotonic, ["monotonic", "mono"]),
    (Clock::MonotonicRaw, ["monotonic_raw", "raw"]),
    (Clock::Realtime, ["realtime", "real"]),
    (Clock::Boottime, ["boottime", "boot"]),
    (Clock::Tai, ["tai", "tai"]),
];

impl Clock {
    pub(crate) fn apply(self, attr: &mut Attr) {
        attr.flags |= AttrFlags::USE_CLOCKID;
        attr.clockid = self as i32;
    }
}

impl FromStr for Clock {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.to_ascii_lowercase();
        let name = text.strip_prefix("clock_").unwrap_or(&text);
        for (clock, names) in NAMES {
            if names.contains(&name) || text.parse() == Ok(clock as i32) {
                return Ok(clock);
            }
        }
        Err(Error::Options(format!("expected {}", NAMES.map(|(_, names)| names[0]).join(", "))))
    }
}
