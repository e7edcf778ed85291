use std::collections::BTreeMap;
use std::fmt;

use hwtrace::{Gap, GapReason};

/// How many gaps were met, by reason. It prints as one line, such as `3 gaps: 2 truncated, 1 bad-packet`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GapTally(BTreeMap<GapReason, u64>);

impl GapTally {
    /// Whether there were none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each reason that was met, and how often.
    pub fn iter(&self) -> impl Iterator<Item = (GapReason, u64)> {
        self.0.iter().map(|(&reason, &count)| (reason, count))
    }

    pub(crate) fn add(&mut self, reason: GapReason, count: u64) {
        *self.0.entry(reason).or_default() += count;
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        other.iter().for_each(|(reason, count)| self.add(reason, count));
    }
}

impl FromIterator<Gap> for GapTally {
    fn from_iter<I: IntoIterator<Item = Gap>>(gaps: I) -> Self {
        let mut tally = Self::default();
        gaps.into_iter().for_each(|gap| tally.add(gap.reason(), 1));
        tally
    }
}

impl fmt::Display for GapTally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.values().sum::<u64>() {
            0 => return f.write_str("no gaps"),
            1 => f.write_str("1 gap: ")?,
            total => write!(f, "{total} gaps: ")?,
        }
        let reasons: Vec<_> =
            self.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
        f.write_str(&reasons.join(", "))
    }
}
