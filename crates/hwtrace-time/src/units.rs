use core::{fmt, iter, str::FromStr};

const NANOS_PER_SECOND: u64 = 1_000_000_000;
const FRACTION_DIGITS: usize = 9;

/// A raw reading of the CPU's counter, in ticks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Counter(pub u64);

impl fmt::Display for Counter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A moment on the clock of perf's records, in nanoseconds.
///
/// It prints and parses as seconds, as in `2231.755083020`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub u64);

impl Time {
    /// The earliest time.
    pub const MIN: Time = Time(0);
    /// The latest time.
    pub const MAX: Time = Time(u64::MAX);
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:09}", self.0 / NANOS_PER_SECOND, self.0 % NANOS_PER_SECOND)
    }
}

impl FromStr for Time {
    type Err = ParseTimeError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (seconds, fraction) = text.split_once('.').unwrap_or((text, ""));
        let padding = FRACTION_DIGITS.checked_sub(fraction.len()).ok_or(ParseTimeError)?;
        if seconds.is_empty() && fraction.is_empty() {
            return Err(ParseTimeError);
        }
        let mut nanos = 0u64;
        for digit in seconds.chars().chain(fraction.chars()).chain(iter::repeat_n('0', padding)) {
            let digit = digit.to_digit(10).ok_or(ParseTimeError)?;
            let sum = nanos.checked_mul(10).and_then(|tens| tens.checked_add(digit.into()));
            nanos = sum.ok_or(ParseTimeError)?;
        }
        Ok(Time(nanos))
    }
}

/// The text is not a number of seconds that a [`Time`] can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected seconds with at most nine decimals, such as 2231.755")]
#[non_exhaustive]
pub struct ParseTimeError;
