//! What was taken from each recording.

use hwtrace::Recording;

use crate::events::Event;
use crate::gaps::GapTally;

/// The kind of data that a profile's counts come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Basis {
    /// PT or ETM. Counts are exact.
    Flow,
    /// SPE records. Each counts 1.
    Spe,
    /// Samples with the branches that led to them.
    BranchStacks,
    /// Samples with only an address.
    Samples,
}

/// One recording's part in a [`Profile`](super::Profile).
#[derive(Clone, Debug)]
pub struct Input<'r> {
    pub(super) recording: &'r Recording<'r>,
    pub(super) basis: Basis,
    pub(super) events: Vec<Event>,
    pub(super) other_events: Vec<Event>,
    /// The summed period of the ordinary samples that were counted, and their number.
    pub(super) period: u128,
    pub(super) samples: u64,
    pub(super) is_counted: bool,
    pub(super) gaps: GapTally,
}

impl<'r> Input<'r> {
    pub(super) fn new(recording: &'r Recording<'r>, basis: Basis, gaps: GapTally) -> Self {
        let (events, other_events, period, samples, is_counted) = Default::default();
        Self { recording, basis, events, other_events, period, samples, is_counted, gaps }
    }

    /// The recording.
    pub fn recording(&self) -> &'r Recording<'r> {
        self.recording
    }

    /// Whether it has rows in the profile's build of the binary. If not, it added nothing.
    pub fn is_counted(&self) -> bool {
        self.is_counted
    }

    /// The kind of its data that was read.
    pub fn basis(&self) -> Basis {
        self.basis
    }

    /// The sampled event that was read, on each PMU that it was opened on. Flow lists none.
    ///
    /// It is the first with branches, or else the first.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// The sampled events that were passed over for that one.
    pub fn other_events(&self) -> &[Event] {
        &self.other_events
    }

    /// The gaps that lay among its rows.
    pub fn gaps(&self) -> &GapTally {
        &self.gaps
    }

    /// What its counts count. Only equal units add up.
    pub(super) fn unit(&self) -> (Basis, Option<&'r str>) {
        let event = self.events.first().filter(|_| self.basis != Basis::Spe);
        (self.basis, event.and_then(|event| event.name(self.recording)).map(bare_name))
    }
}

/// `cycles`, for `cycles:Pu` and `cpu_core/cycles/u`, which count the same in one binary.
fn bare_name(event: &str) -> &str {
    let name = event.split('/').nth(1).filter(|terms| !terms.is_empty()).unwrap_or(event);
    match name.rsplit_once(':') {
        Some((name, modifiers)) if modifiers.chars().all(|it| "ukhpPGHI".contains(it)) => name,
        _ => name,
    }
}
