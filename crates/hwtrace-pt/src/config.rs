use core::num::{NonZeroU8, NonZeroU32};

use crate::Errata;

/// How the trace was recorded, which its packets do not say.
///
/// The default follows control flow well. Times finer than TSC packets need the rest.
///
/// ```
/// use hwtrace_pt::{Clock, Config, Errata, Packet};
///
/// let skylake = Config::new().errata(Errata::of(6, 0x4e)).mtc(3, 200, 2).nominal_ratio(24);
///
/// // With an MTC period, a clock counts the crystal's ticks.
/// let mut clock = Clock::new(skylake);
/// for packet in [Packet::Tsc(1000), Packet::Tma { crystal: 0, fast: 0 }, Packet::Mtc(1)] {
///     clock.update(&packet);
/// }
/// assert_eq!(clock.reading().unwrap().counter().0, 1000 + 8 * 100);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Config {
    /// IA32_RTIT_CTL.DisRETC.
    pub(crate) disables_ret_compression: bool,
    pub(crate) filters_cr3: bool,
    pub(crate) errata: Errata,
    pub(crate) crystal: Option<CrystalRate>,
    pub(crate) nominal_ratio: Option<NonZeroU8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CrystalRate {
    pub(crate) mtc_period: u8,
    pub(crate) numerator: NonZeroU32,
    pub(crate) denominator: NonZeroU32,
}

impl Config {
    /// Return compression, no CR3 filter, no errata, and no rates for the clock.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether a return to just after its call is one TNT bit. perf's `noretcomp` turns that off.
    pub fn return_compression(self, is_on: bool) -> Self {
        Self { disables_ret_compression: !is_on, ..self }
    }

    /// Whether only one address space was traced, so that a write to CR3 can stop tracing.
    pub fn cr3_filter(self, is_on: bool) -> Self {
        Self { filters_cr3: is_on, ..self }
    }

    /// The faults of the recording CPU to work around.
    pub fn errata(self, errata: Errata) -> Self {
        Self { errata, ..self }
    }

    /// An MTC comes every `2^period` crystal ticks, each `numerator / denominator` TSC ticks long.
    ///
    /// If the ratio has a 0 or the period is over 15, MTC packets are ignored.
    pub fn mtc(self, period: u8, numerator: u32, denominator: u32) -> Self {
        let ratio = NonZeroU32::new(numerator).zip(NonZeroU32::new(denominator));
        let crystal = ratio.filter(|_| period < 16).map(|(numerator, denominator)| CrystalRate {
            mtc_period: period,
            numerator,
            denominator,
        });
        Self { crystal, ..self }
    }

    /// The TSC's rate over the bus clock's, which is the highest ratio without turbo. 0 is unknown.
    pub fn nominal_ratio(self, ratio: u8) -> Self {
        Self { nominal_ratio: NonZeroU8::new(ratio), ..self }
    }
}
