//! What a recording says of how its trace was made.

use hwtrace_data::{PerfData, PtInfo};
use hwtrace_pt::{Config, Errata};
use hwtrace_regs::Width;
use hwtrace_time::{Counter, Time};

use crate::machine::Machine;
use crate::provenance::declared_arch;

/// The bit of an SPE event's config that asks for timestamps.
pub(crate) const TS_ENABLE: u64 = 1;
/// The bit of a PT event's config that leaves out TNT packets. Its mask is not recorded.
const NO_TNT: u64 = 1 << 55;
const BUS_HZ: u64 = 100_000_000;
/// A 32-bit kernel takes the top one, two or three of these.
const GIB: u64 = 1 << 30;

/// What a recording says of how its PT trace was made.
#[derive(Debug)]
pub(crate) struct PtSetup {
    pub(crate) has_timestamps: bool,
    pub(crate) has_outcomes: bool,
    pub(super) config: Config,
    pub(super) kernel_start: u64,
    /// A TSC from the time of the recording.
    pub(super) reference: Option<Counter>,
}

impl PtSetup {
    /// `end` is the time of the last record.
    pub(crate) fn of(data: &PerfData<'_>, machine: &Machine, end: Option<Time>) -> Self {
        let info = data.pt_info();
        let is_pt = |event: &hwtrace_data::Event| Some(event.attr.pmu) == info.map(|it| it.pmu);
        let event = data.events().iter().position(is_pt);
        let bits = event.map_or(0, |event| data.events()[event].attr.config);
        let setting = |mask: fn(&PtInfo) -> u64| {
            let mask = info.map_or(0, mask);
            (bits & mask).checked_shr(mask.trailing_zeros()).unwrap_or(0)
        };
        let (numerator, denominator) = info.and_then(|it| it.tsc_per_crystal).unwrap_or_default();
        let nominal_ratio = info.and_then(|info| info.nominal_ratio).or_else(|| {
            (data.conversion()?.frequency().saturating_add(BUS_HZ / 2) / BUS_HZ).try_into().ok()
        });
        let config = Config::new()
            .return_compression(setting(|info| info.noretcomp_mask) == 0)
            .mtc(
                setting(|it| it.mtc_period_mask).try_into().unwrap_or(u8::MAX),
                numerator,
                denominator,
            )
            .nominal_ratio(nominal_ratio.unwrap_or(0))
            .errata(data.metadata().cpu_id.as_deref().and_then(errata).unwrap_or_default());
        let kernel_start = match declared_arch(data).map(|arch| arch.width()) {
            Some(Width::Bits32) => {
                machine.recorded.kernel_anchor().map_or(3 * GIB, |it| it.1 / GIB * GIB)
            }
            _ => 1 << 63,
        };
        let has_timestamps = event.is_none() || setting(|info| info.tsc_mask) != 0;
        let reference = machine.conversion.zip(end).map(|(clock, end)| clock.counter(end));
        let has_outcomes = bits & NO_TNT == 0;
        Self { has_timestamps, has_outcomes, config, kernel_start, reference }
    }
}

/// perf writes the CPU as `GenuineIntel,6,78,3`, and later as `GenuineIntel-6-4E-3`.
fn errata(cpu_id: &str) -> Option<Errata> {
    let numbers = cpu_id.strip_prefix("GenuineIntel")?;
    let radix = if numbers.starts_with('-') { 16 } else { 10 };
    let mut numbers = numbers.split([',', '-']).skip(1);
    let family = numbers.next()?.parse().ok()?;
    Some(Errata::of(family, u32::from_str_radix(numbers.next()?, radix).ok()?))
}

/// The index of the event that asked for SPE trace.
pub(crate) fn spe_event(data: &PerfData<'_>) -> Option<usize> {
    data.events().iter().position(|event| {
        data.spe_info().is_some_and(|info| info.pmu == event.attr.pmu)
            || event.display_name(data.metadata()).starts_with("arm_spe")
    })
}
