//! Keeps time from timing packets (SDM, "Tracking Time").

use core::num::NonZeroU8;

use hwtrace_time::Counter;

use crate::config::CrystalRate;
use crate::{Config, Packet};

const TSC_BITS: u32 = 56;
const TMA_BITS: u8 = 16;
/// Rates are kept in fixed point, with this many bits of fraction.
const FRACTION_BITS: u32 = 32;
const GUESSED_CYCLES_PER_INSTRUCTION: u64 = 2;

/// The time that a trace's packets tell, in TSC ticks.
///
/// TSC packets set it, MTC packets step it with the crystal clock, and CYC packets fill in between.
/// It never runs back, except that each PSB starts it afresh. So it reads the same wherever
/// decoding began, and a damaged packet does no lasting harm.
///
/// ```
/// use hwtrace_pt::{Clock, Config, Packet};
///
/// let mut clock = Clock::new(Config::new().mtc(3, 100, 1));
/// clock.update(&Packet::Tsc(1_000_050));
/// clock.update(&Packet::Tma { crystal: 0x10, fast: 50 });
/// clock.update(&Packet::Mtc(3)); // Crystal tick 0x18.
/// assert_eq!(clock.reading().unwrap().counter().0, 1_000_800);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    rate: Option<CrystalRate>,
    nominal_ratio: Option<NonZeroU8>,
    reference: Option<u64>,
    now: Option<u64>,
    last_tsc: Option<u64>,
    crystal: Option<Crystal>,
    core_ratio: Option<NonZeroU8>,
    /// A known time, and the core's cycles since then.
    anchor: u64,
    cycles: u64,
    ticks_per_cycle: Option<u64>,
    follows_cyc: bool,
}

/// The crystal clock, as a TMA packet aligned it with the TSC.
#[derive(Clone, Copy, Debug)]
struct Crystal {
    /// The TSC at the last MTC period before the TMA, and the crystal ticks since then.
    base: u64,
    ticks: u64,
    last_mtc: u8,
}

impl Clock {
    /// A clock that has no time until a TSC packet comes.
    pub fn new(config: Config) -> Self {
        Self::stopped(config.crystal, config.nominal_ratio, None)
    }

    fn stopped(
        rate: Option<CrystalRate>,
        nominal_ratio: Option<NonZeroU8>,
        reference: Option<u64>,
    ) -> Self {
        let (now, last_tsc, crystal, core_ratio, ticks_per_cycle) = Default::default();
        let (anchor, cycles, follows_cyc) = (0, 0, false);
        Self {
            rate,
            nominal_ratio,
            reference,
            now,
            last_tsc,
            crystal,
            core_ratio,
            anchor,
            cycles,
            ticks_per_cycle,
            follows_cyc,
        }
    }

    /// Gives a TSC value from within some months of the trace, for the top byte that packets lack.
    pub fn set_reference(&mut self, reference: Counter) {
        self.reference = Some(reference.0);
    }

    /// The time, once there is one.
    #[inline]
    pub fn reading(&self) -> Option<Reading> {
        let ratios = self.nominal_ratio.zip(self.core_ratio);
        self.now.map(|now| Reading { counter: Counter(now), ratios })
    }

    /// Takes in the next packet, of any kind.
    #[inline]
    pub fn update(&mut self, packet: &Packet) {
        match *packet {
            Packet::Pad => return,
            Packet::Psb => {
                *self = Self::stopped(self.rate, self.nominal_ratio, self.reference);
            }
            Packet::Tsc(low) => self.tsc(low),
            Packet::Tma { crystal, fast } => self.tma(crystal, fast),
            Packet::Mtc(value) => self.mtc(value),
            Packet::Cbr(ratio) => self.cbr(NonZeroU8::new(ratio.ratio())),
            Packet::Cyc(cycles) => self.cyc(cycles),
            _ => {}
        }
        self.follows_cyc = matches!(packet, Packet::Cyc(_));
    }

    /// Takes in a packet that tells nothing of time, and is no padding.
    #[cfg(feature = "flow")]
    #[inline]
    pub(crate) fn pass_packet(&mut self) {
        self.follows_cyc = false;
    }

    fn advance(&mut self, time: u64) {
        self.now = self.now.max(Some(time));
    }

    fn tsc(&mut self, low: u64) {
        let near = self.now.or(self.reference).unwrap_or(low);
        let spare = u64::BITS - TSC_BITS;
        let distance = (low.wrapping_sub(near) << spare) as i64 >> spare;
        let tsc = near.checked_add_signed(distance).unwrap_or(low);
        (self.last_tsc, self.crystal) = (Some(tsc), None);
        (self.anchor, self.cycles) = (tsc, 0);
        self.advance(tsc);
    }

    fn tma(&mut self, crystal: u16, fast: u16) {
        let Some((rate, tsc)) = self.rate.zip(self.last_tsc) else { return };
        let into_period = u64::from(crystal) % (1 << rate.mtc_period);
        let base = tsc.saturating_sub(u64::from(fast) + rate.tsc_ticks(into_period));
        let last_mtc = (crystal >> rate.mtc_period) as u8;
        self.crystal = Some(Crystal { base, ticks: 0, last_mtc });
    }

    fn mtc(&mut self, value: u8) {
        let Some((rate, crystal)) = self.rate.zip(self.crystal.as_mut()) else { return };
        // With a long period, a TMA lacks the upper bits of the first MTC's predecessor.
        let known_bits = if crystal.ticks == 0 { (TMA_BITS - rate.mtc_period).min(8) } else { 8 };
        let missed = value.wrapping_sub(crystal.last_mtc).wrapping_sub(1);
        let periods = u64::from(missed) % (1 << known_bits) + 1;
        crystal.ticks = crystal.ticks.saturating_add(periods << rate.mtc_period);
        crystal.last_mtc = value;
        let time = crystal.base.saturating_add(rate.tsc_ticks(crystal.ticks));
        self.advance(time);
        if self.follows_cyc {
            if self.nominal_ratio.and(self.core_ratio).is_none() {
                let ticks = u32::try_from(time.saturating_sub(self.anchor)).ok();
                self.ticks_per_cycle = ticks
                    .and_then(|ticks| (u64::from(ticks) << FRACTION_BITS).checked_div(self.cycles));
            }
            // Counting from the MTC's own time keeps an error in the rate from adding up.
            (self.anchor, self.cycles) = (time, 0);
        }
    }

    fn cbr(&mut self, ratio: Option<NonZeroU8>) {
        if ratio != self.core_ratio {
            self.core_ratio = ratio;
            self.ticks_per_cycle = self.nominal_ratio.zip(ratio).map(|(nominal, core)| {
                (u64::from(nominal.get()) << FRACTION_BITS).div_ceil(core.get().into())
            });
            (self.anchor, self.cycles) = (self.now.unwrap_or(0), 0);
        }
    }

    #[inline]
    fn cyc(&mut self, cycles: u64) {
        self.cycles = self.cycles.saturating_add(cycles);
        if let Some(rate) = self.now.and(self.ticks_per_cycle) {
            let ticks = (u128::from(self.cycles) * u128::from(rate)) >> FRACTION_BITS;
            self.advance(self.anchor.saturating_add(ticks.try_into().unwrap_or(u64::MAX)));
        }
    }
}

impl CrystalRate {
    fn tsc_ticks(self, crystal_ticks: u64) -> u64 {
        crystal_ticks.saturating_mul(self.numerator.get().into())
            / u64::from(self.denominator.get())
    }
}

/// What a [`Clock`] showed at one packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    counter: Counter,
    /// The nominal ratio and the core's.
    ratios: Option<(NonZeroU8, NonZeroU8)>,
}

impl Reading {
    /// The TSC. The true time is no earlier, and may be as late as the next timing packet.
    #[inline]
    pub fn counter(self) -> Counter {
        self.counter
    }

    /// A guess at the TSC this many instructions later, at two cycles for each.
    pub fn estimate(self, instructions: u64) -> Counter {
        let cycles = instructions.saturating_mul(GUESSED_CYCLES_PER_INSTRUCTION);
        let ticks = self.ratios.map_or(cycles, |(nominal, core)| {
            cycles.saturating_mul(nominal.get().into()) / u64::from(core.get())
        });
        Counter(self.counter.0.saturating_add(ticks))
    }
}
