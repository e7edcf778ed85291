use std::collections::BTreeMap;
use std::fmt;

use hwtrace::{Gap, GapReason};

/// How many gaps were met, by reason.
///
/// It prints as one line, such as `3 gaps: 2 truncated, 1 lost-records (90 lost)`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GapTally(BTreeMap<GapReason, Totals>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Totals {
    gaps: u64,
    lost: u64,
}

impl GapTally {
    /// Whether there were none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each reason that was met, and how often.
    pub fn iter(&self) -> impl Iterator<Item = (GapReason, u64)> {
        self.0.iter().map(|(&reason, totals)| (reason, totals.gaps))
    }

    /// How many records or samples were lost for this reason, if the kernel counted them.
    pub fn lost(&self, reason: GapReason) -> Option<u64> {
        self.0.get(&reason).map(|totals| totals.lost).filter(|&lost| lost > 0)
    }

    /// Counts one more.
    pub fn add(&mut self, gap: &Gap) {
        self.add_totals(gap.reason(), Totals { gaps: 1, lost: gap.count().unwrap_or(0) });
    }

    /// Adds those of another tally.
    pub fn merge(&mut self, other: &Self) {
        for (&reason, &more) in &other.0 {
            self.add_totals(reason, more);
        }
    }

    fn add_totals(&mut self, reason: GapReason, more: Totals) {
        let totals = self.0.entry(reason).or_default();
        totals.gaps += more.gaps;
        totals.lost = totals.lost.saturating_add(more.lost);
    }
}

impl FromIterator<Gap> for GapTally {
    fn from_iter<I: IntoIterator<Item = Gap>>(gaps: I) -> Self {
        let mut tally = Self::default();
        for gap in gaps {
            tally.add(&gap);
        }
        tally
    }
}

impl fmt::Display for GapTally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.iter().map(|(_, gaps)| gaps).sum::<u64>() {
            0 => return f.write_str("no gaps"),
            1 => f.write_str("1 gap")?,
            total => write!(f, "{total} gaps")?,
        }
        for (index, (reason, gaps)) in self.iter().enumerate() {
            write!(f, "{} {gaps} {reason}", if index == 0 { ':' } else { ',' })?;
            if let Some(lost) = self.lost(reason) {
                write!(f, " ({lost} lost)")?;
            }
        }
        Ok(())
    }
}
