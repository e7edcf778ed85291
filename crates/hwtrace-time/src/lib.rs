//! Converts between a CPU's hardware counter and perf time.
//!
//! Trace hardware stamps its output with a raw [`Counter`]: the TSC on x86, the architected timer
//! on Arm, the `time` register on RISC-V. The kernel stamps its own records with a [`Time`] in
//! nanoseconds, and publishes the parameters that relate the two. The formula is the same on every
//! architecture, and a [`Conversion`] holds it.
//!
//! ```
//! use hwtrace_time::{Conversion, Counter, Time};
//!
//! // A 50 MHz timer. `time_zero` is often "negative", as here.
//! let conversion = Conversion::new(21, 41_943_040, 0xffff_fff8_f8c6_6628)?;
//! let time = conversion.time(Counter(113_097_053_477));
//! assert_eq!(time, Time(2_231_755_083_020));
//! assert_eq!(time.to_string(), "2231.755083020");
//! assert_eq!(conversion.counter(time), Counter(113_097_053_477));
//! # Ok::<(), hwtrace_time::InvalidConversion>(())
//! ```

#![no_std]
#![forbid(unsafe_code)]

mod conversion;
mod units;

pub use conversion::{Conversion, InvalidConversion};
pub use units::{Counter, ParseTimeError, Time};
