//! The measures of a profile: what its rows add up to.

use std::array;
use std::ops::AddAssign;

use hwtrace::spe::{OperationKind, Record};
use hwtrace::{Row, SampleRow};

use crate::places::Accumulator;
use crate::weight::Weight;

/// The marks of [`Totals`]. Those above are a bit for each kind of operation.
const HAS_PERIOD: u8 = 1;
const IS_FLOW: u8 = 2;
const FIRST_OP: u8 = 4;

/// How often something was so, out of the times that it was known whether.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rate {
    part: u64,
    whole: u64,
}

impl Rate {
    pub(crate) fn of(flag: Option<bool>, weight: u64) -> Self {
        let count = |is: bool| u64::from(is) * weight;
        Self { part: count(flag == Some(true)), whole: count(flag.is_some()) }
    }

    pub(crate) fn new(part: impl Into<u64>, whole: impl Into<u64>) -> Self {
        Self { part: part.into(), whole: whole.into() }
    }

    pub(crate) fn known(self) -> Option<Self> {
        (self.whole > 0).then_some(self)
    }

    /// How often it was so.
    pub fn part(self) -> u64 {
        self.part
    }

    /// How often it was known.
    pub fn whole(self) -> u64 {
        self.whole
    }

    /// Their quotient, from 0 to 1.
    pub fn fraction(self) -> f64 {
        self.part as f64 / self.whole.max(1) as f64
    }
}

impl AddAssign for Rate {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.part = self.part.saturating_add(other.part);
        self.whole = self.whole.saturating_add(other.whole);
    }
}

/// What some samples, SPE records or flow add up to.
///
/// Means and rates count each sample as often as its period says. Sums saturate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// For flow, the calls.
    samples: u64,
    /// A row with no period counts 1, and flow its instructions.
    period: u64,
    latency: u64,
    /// The latencies times their periods, and those periods.
    weighted_latency: Rate,
    /// L1, the last level and the TLB.
    misses: [Rate; 3],
    marks: u8,
}

impl Totals {
    /// How many words [`to_words`](Self::to_words) gives.
    pub(crate) const WORDS: usize = 12;

    /// What they weigh. Flow weighs its instructions, whatever is asked for.
    pub fn weight(&self, weight: Weight) -> u64 {
        match weight {
            Weight::Samples if !self.has(IS_FLOW) => self.samples,
            Weight::Latency if !self.has(IS_FLOW) => self.weighted_latency.part,
            _ => self.period,
        }
    }

    /// How many samples or SPE records there are. Flow has none.
    pub fn samples(&self) -> u64 {
        if self.has(IS_FLOW) { 0 } else { self.samples }
    }

    /// The sum of the samples' periods.
    pub fn period(&self) -> Option<u64> {
        self.has(HAS_PERIOD).then_some(self.period)
    }

    /// How many instructions the flow ran.
    pub fn instructions(&self) -> Option<u64> {
        self.has(IS_FLOW).then_some(self.period)
    }

    /// In flow, the calls that were made to this code, or by this thread or CPU.
    pub fn calls(&self) -> Option<u64> {
        self.has(IS_FLOW).then_some(self.samples)
    }

    /// The plain sum of SPE's total latencies, or of the samples' `weight` fields, in cycles.
    pub fn total_latency(&self) -> Option<u64> {
        self.weighted_latency.known().map(|_| self.latency)
    }

    /// The mean latency of the rows that have one.
    pub fn mean_latency(&self) -> Option<f64> {
        self.weighted_latency.known().map(Rate::fraction)
    }

    /// The misses of the level 1 data cache, out of its accesses.
    pub fn l1_misses(&self) -> Option<Rate> {
        self.misses[0].known()
    }

    /// The misses of the last-level cache, out of the accesses that got as far as that.
    pub fn llc_misses(&self) -> Option<Rate> {
        self.misses[1].known()
    }

    /// The walks of the page tables, out of the accesses to the data TLB.
    pub fn tlb_misses(&self) -> Option<Rate> {
        self.misses[2].known()
    }

    /// The kinds of operation among them. One instruction may be several, such as a load and a store.
    pub fn ops(&self) -> impl Iterator<Item = OperationKind> + use<> {
        let marks = self.marks;
        OperationKind::ALL.iter().copied().filter(move |&op| marks & op_mark(Some(op)) != 0)
    }

    fn has(&self, mark: u8) -> bool {
        self.marks & mark != 0
    }

    pub(crate) fn of_flow(instructions: u64, calls: u64) -> Self {
        Self { samples: calls, period: instructions, marks: IS_FLOW, ..Self::default() }
    }

    #[inline]
    pub(crate) fn of_sample(sample: &SampleRow) -> Self {
        let (period, latency) = (sample.period().unwrap_or(1), sample.weight());
        let access = sample.memory_access();
        let misses = access.map(|it| [it.missed_l1(), it.missed_last_level(), it.missed_tlb()]);
        let weighted = latency.map(|cycles| Rate::new(cycles.saturating_mul(period), period));
        Self {
            samples: 1,
            period,
            latency: latency.unwrap_or(0),
            weighted_latency: weighted.unwrap_or_default(),
            misses: misses.unwrap_or_default().map(|missed| Rate::of(missed, period)),
            marks: sample.period().map_or(0, |_| HAS_PERIOD)
                | op_mark(access.and_then(|it| it.op())),
        }
    }

    /// Adds a sample or an SPE record.
    // With plain `#[inline]` on this path, `report --by node` of SPE runs 60% more instructions.
    #[inline(always)]
    pub(crate) fn add_row(&mut self, row: &Row) {
        match row {
            Row::Spe(op) => *self += Self::from(SpeTotals::from(SpeCost::of(op.record()))),
            Row::Sample(sample) => *self += Self::of_sample(sample),
            _ => {}
        }
    }

    /// As words that add up, for a sort. They leave out the kinds of operation.
    pub(crate) fn to_words(self) -> [u64; Self::WORDS] {
        let [a, b, c] = self.misses;
        let Rate { part, whole } = self.weighted_latency;
        let has_period = self.has(HAS_PERIOD).into();
        let (samples, period, latency) = (self.samples, self.period, self.latency);
        [
            samples, period, latency, has_period, part, whole, a.part, a.whole, b.part, b.whole,
            c.part, c.whole,
        ]
    }

    pub(crate) fn from_words(words: [u64; Self::WORDS]) -> Self {
        let [samples, period, latency, has_period, rates @ ..] = words;
        let [weighted_latency, misses @ ..]: [Rate; 4] =
            array::from_fn(|index| Rate::new(rates[2 * index], rates[2 * index + 1]));
        let marks = if has_period > 0 { HAS_PERIOD } else { 0 };
        Self { samples, period, latency, weighted_latency, misses, marks }
    }
}

impl AddAssign for Totals {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.period = self.period.saturating_add(other.period);
        self.latency = self.latency.saturating_add(other.latency);
        self.weighted_latency += other.weighted_latency;
        self.misses.iter_mut().zip(other.misses).for_each(|(rate, more)| *rate += more);
        self.marks |= other.marks;
    }
}

#[inline]
fn op_mark(op: Option<OperationKind>) -> u8 {
    op.map_or(0, |op| FIRST_OP << op as u8)
}

/// What one SPE record adds.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SpeCost {
    latency: u16,
    /// An index into [`SPE_COUNTS`].
    class: u8,
    marks: u8,
}

impl SpeCost {
    #[inline]
    pub(crate) fn of(record: &Record) -> Self {
        let filled = record.zero_filled();
        // Bits 2 to 5 are the access and the miss of L1 and of the TLB, and 8 and 9 of the last level.
        let events = filled.events().map_or(0, |events| events.bits());
        let class = (events >> 2 & 0xf | events >> 4 & 0x30) as u8;
        Self {
            latency: filled.total_latency().unwrap_or(0),
            class: class | u8::from(record.total_latency().is_some()) << 6,
            marks: op_mark(record.operation().map(|operation| operation.kind())),
        }
    }
}

/// Each count of [`SpeTotals`] has this many bits, and so many latencies fit in 16 bits more.
const COUNT_BITS: u32 = 12;
const MAX_COUNT: u64 = (1 << COUNT_BITS) - 1;
const LATENCY_SHIFT: u32 = 3 * COUNT_BITS;
const OPS_SHIFT: u32 = 5 * COUNT_BITS;

/// For each class of record, what it adds to the counts of [`SpeTotals`]. A miss is an access too.
static SPE_COUNTS: [[u64; 2]; 128] = {
    /// The miss and the access, from their two bits.
    const fn rate(events: u64) -> u64 {
        (events >> 1 & 1) | ((events & 3 != 0) as u64) << COUNT_BITS
    }
    let (mut table, mut class) = ([[0; 2]; 128], 0);
    while class < 128 {
        let (l1, tlb, llc, has_latency) =
            (rate(class), rate(class >> 2), rate(class >> 4), class >> 6);
        table[class as usize] =
            [1 | l1 << COUNT_BITS, llc | tlb << (2 * COUNT_BITS) | has_latency << (4 * COUNT_BITS)];
        class += 1;
    }
    table
};

/// The [`Totals`] of a few thousand SPE records, in two words. After each, ask whether it is full.
///
/// The first counts the records and L1's rate, under the latency. The second counts the last level's
/// rate, the TLB's and the records that have a latency, under a bit for each kind of operation.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SpeTotals([u64; 2]);

impl AddAssign<SpeCost> for SpeTotals {
    #[inline]
    fn add_assign(&mut self, cost: SpeCost) {
        let [first, second] = SPE_COUNTS[usize::from(cost.class) % SPE_COUNTS.len()];
        self.0[0] += first | u64::from(cost.latency) << LATENCY_SHIFT;
        self.0[1] = (self.0[1] + second) | u64::from(cost.marks / FIRST_OP) << OPS_SHIFT;
    }
}

impl Accumulator<SpeCost> for SpeTotals {
    #[inline]
    fn is_full(&self) -> bool {
        self.0[0] & MAX_COUNT == MAX_COUNT
    }
}

impl Accumulator<Self> for Totals {}

impl From<SpeCost> for SpeTotals {
    #[inline]
    fn from(cost: SpeCost) -> Self {
        let mut totals = Self::default();
        totals += cost;
        totals
    }
}

impl From<SpeTotals> for Totals {
    #[inline]
    fn from(SpeTotals([first, second]): SpeTotals) -> Self {
        let count = |word: u64, index| word >> (index * COUNT_BITS) & MAX_COUNT;
        let rate = |word, index| Rate::new(count(word, index), count(word, index + 1));
        let latency = first >> LATENCY_SHIFT;
        Self {
            samples: count(first, 0),
            period: count(first, 0),
            latency,
            weighted_latency: Rate::new(latency, count(second, 4)),
            misses: [rate(first, 1), rate(second, 0), rate(second, 2)],
            marks: (second >> OPS_SHIFT) as u8 * FIRST_OP,
        }
    }
}
