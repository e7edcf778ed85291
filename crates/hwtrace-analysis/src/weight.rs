use std::fmt;

use hwtrace::Row;

/// What a row counts for, in a ranking or in the width of a flame graph.
///
/// Flow always weighs its instructions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Weight {
    /// The events that a sample stands for. An SPE record counts 1.
    #[default]
    Period,
    /// Every sample and SPE record counts 1.
    Samples,
    /// An SPE record's total latency, or a sample's weight times its period, in cycles.
    Latency,
}

impl Weight {
    /// Every kind of weight.
    pub const ALL: &[Self] = &[Self::Period, Self::Samples, Self::Latency];

    /// Its name in lower case, as it prints.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Period => "period",
            Self::Samples => "samples",
            Self::Latency => "latency",
        }
    }

    /// What a row weighs. By latency, a row that has none weighs 0.
    #[inline]
    pub fn of(self, row: &Row) -> u64 {
        match (self, row) {
            (Self::Samples, Row::Spe(_) | Row::Sample(_)) => 1,
            (Self::Latency, Row::Spe(op)) => op.total_latency().map_or(0, u64::from),
            (Self::Latency, Row::Sample(sample)) => {
                sample.weight().unwrap_or(0).saturating_mul(row.profile_weight())
            }
            _ => row.profile_weight(),
        }
    }
}

impl fmt::Display for Weight {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
