//! Intel PT's AUXTRACE_INFO record, whose words perf's `util/intel-pt.h` lists.

use std::ops::Range;

use hwtrace_abi::{Error, PmuType};
use hwtrace_time::{Conversion, InvalidConversion};

use crate::{AuxInfo, AuxKind};

/// The words of the oldest layout, and those that come before the filter's text in the newest.
const FEWEST_WORDS: usize = 10;
const FIXED_WORDS: usize = 17;

/// The AUXTRACE_INFO of Intel PT, in any of its lengths.
///
/// The masks say which bits of the PT event's `config` hold each setting. They are 0 where the
/// CPU lacks the setting, or the recorder did not know of it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PtInfo {
    /// The PMU.
    pub pmu: PmuType,
    /// The clock, if the kernel offered it.
    pub conversion: Option<Result<Conversion, InvalidConversion>>,
    /// The mask of `tsc`.
    pub tsc_mask: u64,
    /// The mask of `noretcomp`.
    pub noretcomp_mask: u64,
    /// The mask of `mtc`.
    pub mtc_mask: u64,
    /// The mask of `mtc_period`.
    pub mtc_period_mask: u64,
    /// The mask of `cyc`.
    pub cyc_mask: u64,
    /// How switches of threads were recorded.
    pub switches: PtSwitches,
    /// Whether the trace was taken in snapshots.
    pub is_snapshot: bool,
    /// Whether there is a buffer for each CPU, and not for each thread.
    pub is_per_cpu: bool,
    /// The TSC's rate over the crystal clock's, as a numerator and a denominator.
    pub tsc_per_crystal: Option<(u32, u32)>,
    /// The TSC's rate over the bus clock's.
    pub nominal_ratio: Option<u8>,
    /// The address filters, as the kernel was given them. See [`traced_ranges`](Self::traced_ranges).
    pub filter: Vec<u8>,
    /// Whether the CPU has event trace.
    pub has_event_trace: bool,
}

hwtrace_abi::constants! {
    /// How a recording of Intel PT tells of switches between threads.
    PtSwitches(u64) {
        NONE = 0,
        TRACEPOINT = 1,
        PER_TASK = 2,
        CPU_WIDE = 3,
    }
}

impl PtInfo {
    /// A record that states nothing but the PMU.
    pub fn new(pmu: PmuType) -> Self {
        Self::from_words(pmu, |_| 0, Vec::new(), false)
    }

    /// Reads the words of an AUXTRACE_INFO record.
    ///
    /// # Errors
    ///
    /// If they are fewer than the oldest layout has, or end within the address filter.
    pub fn parse(words: &[u64]) -> Result<Self, Error> {
        if words.len() < FEWEST_WORDS {
            return Err(Error::Invalid { field: "PT header length", value: words.len() as u64 });
        }
        let word = |index: usize| words.get(index).copied().unwrap_or(0);
        let (length, rest) = (word(FIXED_WORDS - 1), words.get(FIXED_WORDS..).unwrap_or_default());
        let text_words = if length == 0 { 0 } else { length / 8 + 1 };
        let halves = usize::try_from(text_words).ok().and_then(|at| rest.split_at_checked(at));
        let (text, last) = halves.ok_or(Error::Cut("PT address filter"))?;
        let filter =
            text.iter().flat_map(|word| word.to_le_bytes()).take(length as usize).collect();
        let has_event_trace = last.first().is_some_and(|&word| word != 0);
        Ok(Self::from_words(PmuType(word(0) as u32), word, filter, has_event_trace))
    }

    fn from_words(
        pmu: PmuType,
        word: impl Fn(usize) -> u64,
        filter: Vec<u8>,
        has_event_trace: bool,
    ) -> Self {
        let rate = |index| u32::try_from(word(index)).ok().filter(|&rate| rate != 0);
        Self {
            pmu,
            conversion: (word(4) != 0).then(|| Conversion::new(word(1), word(2), word(3))),
            tsc_mask: word(5),
            noretcomp_mask: word(6),
            switches: PtSwitches(word(7)),
            is_snapshot: word(8) != 0,
            is_per_cpu: word(9) != 0,
            mtc_mask: word(10),
            mtc_period_mask: word(11),
            tsc_per_crystal: rate(12).zip(rate(13)),
            cyc_mask: word(14),
            nominal_ratio: rate(15).and_then(|ratio| ratio.try_into().ok()),
            filter,
            has_event_trace,
        }
    }

    /// The record, in the newest layout.
    pub fn to_aux_info(&self) -> AuxInfo {
        let clock = self.conversion.and_then(Result::ok);
        let clock = clock.map(|it| [it.shift().into(), it.mult().into(), it.zero(), 1]);
        let (numerator, denominator) = self.tsc_per_crystal.unwrap_or_default();
        let mut words = vec![self.pmu.0.into()];
        words.extend(clock.unwrap_or([0; 4]));
        words.extend([self.tsc_mask, self.noretcomp_mask, self.switches.0]);
        words.extend([self.is_snapshot, self.is_per_cpu].map(u64::from));
        words.extend([self.mtc_mask, self.mtc_period_mask, numerator.into(), denominator.into()]);
        words.extend([self.cyc_mask, self.nominal_ratio.unwrap_or(0).into()]);
        words.push(self.filter.len() as u64);
        if !self.filter.is_empty() {
            let padded = [&self.filter[..], &[0; 8]].concat();
            words.extend(padded.as_chunks().0.iter().copied().map(u64::from_le_bytes));
        }
        words.push(self.has_event_trace.into());
        AuxInfo::new(AuxKind::INTEL_PT, words)
    }

    /// The only code that was traced, unless there is none of it.
    ///
    /// A range with a path holds offsets in that file. One without holds the kernel's addresses.
    pub fn traced_ranges(&self) -> impl Iterator<Item = (Range<u64>, Option<&[u8]>)> {
        let hex = |text: &[u8]| {
            u64::from_str_radix(str::from_utf8(text).ok()?.trim().strip_prefix("0x")?, 16).ok()
        };
        self.filter.split(|&byte| byte == b',').filter_map(move |filter| {
            let mut parts = filter.trim_ascii().strip_prefix(b"filter ")?.splitn(2, |&b| b == b'@');
            let mut numbers = parts.next()?.split(|&byte| byte == b'/').map(hex);
            let (start, size) = (numbers.next()??, numbers.next()??);
            Some((start..start.saturating_add(size), parts.next()))
        })
    }
}
