//! The formulas in the comments on `struct perf_event_mmap_page`, in the kernel's `perf_event.h`.

use crate::{Counter, Time};

const MAX_SHIFT: u64 = 32;

/// The kernel's parameters for turning a [`Counter`] into a [`Time`] and back.
///
/// All arithmetic wraps modulo 2^64, as the kernel's does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Conversion {
    shift: u32,
    mult: u32,
    zero: u64,
    // A full-width counter has cycles 0 and all mask bits set, which makes unwrapping a no-op.
    cycles: u64,
    mask: u64,
}

impl Conversion {
    /// A conversion from `time_shift`, `time_mult` and `time_zero`, for a counter that never wraps.
    ///
    /// The parameters are as wide as files store them, so that damage is refused and not cut off.
    ///
    /// # Errors
    ///
    /// If `shift` is above 32, or `mult` is 0 or does not fit in 32 bits.
    pub fn new(shift: u64, mult: u64, zero: u64) -> Result<Self, InvalidConversion> {
        if shift > MAX_SHIFT {
            return Err(InvalidConversion::Shift(shift));
        }
        match u32::try_from(mult) {
            Ok(0) | Err(_) => Err(InvalidConversion::Mult(mult)),
            Ok(mult) => Ok(Self { shift: shift as u32, mult, zero, cycles: 0, mask: u64::MAX }),
        }
    }

    /// Adds `time_cycles` and `time_mask`, for a counter that is narrower than 64 bits.
    ///
    /// Call this only where the kernel sets `cap_user_time_short`. Readings are then taken to lie
    /// less than one wrap *after* `cycles`, so read the parameters before the counter.
    ///
    /// # Errors
    ///
    /// If `mask` is not a run of ones from bit 0.
    pub fn with_short_counter(self, cycles: Counter, mask: u64) -> Result<Self, InvalidConversion> {
        if mask == 0 || mask & mask.wrapping_add(1) != 0 {
            return Err(InvalidConversion::Mask(mask));
        }
        Ok(Self { cycles: cycles.0, mask, ..self })
    }

    /// The time at which the counter had this value, rounded down.
    #[inline]
    pub fn time(&self, counter: Counter) -> Time {
        // The remainder changes nothing, and spares the shift a test.
        let shift = self.shift % u64::BITS;
        let scaled = (u128::from(self.extend(counter).0) * u128::from(self.mult)) >> shift;
        Time(self.zero.wrapping_add(scaled as u64))
    }

    /// The count at this time, rounded down, so a round trip may come out a few ticks low.
    ///
    /// The count does not wrap with a short counter. Compare it with readings only after passing
    /// those through [`extend`](Self::extend).
    #[inline]
    pub fn counter(&self, time: Time) -> Counter {
        // Dividing in two steps avoids a 128-bit division.
        let (elapsed, mult) = (time.0.wrapping_sub(self.zero), u64::from(self.mult));
        let whole = (elapsed / mult) << self.shift;
        Counter(whole.wrapping_add(((elapsed % mult) << self.shift) / mult))
    }

    /// The count that a reading would show if the counter were 64 bits wide.
    #[inline]
    pub fn extend(&self, counter: Counter) -> Counter {
        Counter(self.cycles.wrapping_add(counter.0.wrapping_sub(self.cycles) & self.mask))
    }

    /// The counter's frequency in hertz, to the nearest whole number.
    pub fn frequency(&self) -> u64 {
        let mult = u64::from(self.mult);
        ((1_000_000_000 << self.shift) + mult / 2) / mult
    }

    /// The kernel's `time_shift`.
    pub fn shift(&self) -> u32 {
        self.shift
    }

    /// The kernel's `time_mult`.
    pub fn mult(&self) -> u32 {
        self.mult
    }

    /// The kernel's `time_zero`.
    pub fn zero(&self) -> u64 {
        self.zero
    }

    /// The kernel's `time_cycles` and `time_mask`, if it gave them.
    pub fn short_counter(&self) -> Option<(Counter, u64)> {
        ((self.cycles, self.mask) != (0, u64::MAX)).then_some((Counter(self.cycles), self.mask))
    }
}

/// A parameter that no kernel publishes, with its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidConversion {
    /// `time_shift` is above 32.
    #[error("time_shift is {0}, but must be at most 32")]
    Shift(u64),
    /// `time_mult` is 0, or does not fit in 32 bits.
    #[error("time_mult is {0}, but must be from 1 to 2^32 - 1")]
    Mult(u64),
    /// `time_mask` is not a run of ones from bit 0.
    #[error("time_mask is {0:#x}, but must be 2^n - 1 for n > 0")]
    Mask(u64),
}
