//! The measures of a branch, from SPE records and from branch stacks.

use std::ops::AddAssign;

use hwtrace::spe::{Events, OperationKind, Record};
use hwtrace::{Address, Recording, SampleRow};

use super::group::Measures;
use super::totals::Rate;
use crate::places::Accumulator;

/// How a branch went, and how well that was predicted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Predictions {
    samples: u64,
    taken: Rate,
    mispredicted: Rate,
    /// These two count each sample as often as its period says.
    pub(super) weight: u64,
    pub(super) missed_weight: Rate,
    has_period: bool,
}

impl Predictions {
    /// How often it was sampled.
    pub fn samples(&self) -> u64 {
        self.samples
    }

    /// The sum of those samples' periods.
    pub fn period(&self) -> Option<u64> {
        self.has_period.then_some(self.weight)
    }

    /// How often it was taken. A branch stack holds only taken branches, so it does not tell.
    pub fn taken(&self) -> Option<Rate> {
        self.taken.known()
    }

    /// How many of its samples were mispredicted.
    pub fn mispredicted(&self) -> Option<u64> {
        self.mispredicted.known().map(Rate::part)
    }

    /// The mispredictions, with each sample counted as often as its period says.
    pub fn miss_rate(&self) -> Option<Rate> {
        self.missed_weight.known()
    }
}

impl AddAssign for Predictions {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.taken += other.taken;
        self.mispredicted += other.mispredicted;
        self.weight = self.weight.saturating_add(other.weight);
        self.missed_weight += other.missed_weight;
        self.has_period |= other.has_period;
    }
}

/// SPE's branches, those that have events, and of those the taken and the mispredicted ones.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SpeBranches([u16; 4]);

impl AddAssign<[bool; 4]> for SpeBranches {
    #[inline]
    fn add_assign(&mut self, flags: [bool; 4]) {
        self.0.iter_mut().zip(flags).for_each(|(count, is)| *count += u16::from(is));
    }
}

impl Accumulator<[bool; 4]> for SpeBranches {
    #[inline]
    fn is_full(&self) -> bool {
        self.0[0] == u16::MAX
    }
}

impl Accumulator<Self> for Predictions {}

impl From<SpeBranches> for Predictions {
    fn from(SpeBranches([samples, known, taken, missed]): SpeBranches) -> Self {
        let (samples, mispredicted) = (samples.into(), Rate::new(missed, known));
        let (taken, missed_weight) = (Rate::new(taken, known), mispredicted);
        Self { samples, taken, mispredicted, weight: samples, missed_weight, has_period: false }
    }
}

impl Measures for Predictions {
    type Cost = [bool; 4];
    type Spe = SpeBranches;

    const OP: Option<OperationKind> = Some(OperationKind::Branch);

    #[inline]
    fn of_spe(record: &Record) -> [bool; 4] {
        let is_known = record.events().is_some();
        let has = |event| record.zero_filled().events().is_some_and(|it| it.contains(event));
        [true, is_known, is_known & !has(Events::NOT_TAKEN), is_known & has(Events::MISPREDICTED)]
    }

    fn of_sample(
        recording: &Recording<'_>,
        sample: &SampleRow,
        mut add: impl FnMut(Option<Address>, Self),
    ) {
        let weight = sample.period().unwrap_or(1);
        for branch in recording.branches(sample).into_iter().flatten().filter(|it| !it.is_frame()) {
            let missed = branch.entry().mispredicted();
            let one = Self {
                samples: 1,
                taken: Rate::default(),
                mispredicted: Rate::of(missed, 1),
                weight,
                missed_weight: Rate::of(missed, weight),
                has_period: sample.period().is_some(),
            };
            add(Some(branch.ip()), one);
        }
    }
}
