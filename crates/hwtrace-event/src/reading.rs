use hwtrace_abi::{Counts, EventId};

/// A counter's value, with whatever the event's `read_format` adds to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    value: u64,
    time_enabled: Option<u64>,
    time_running: Option<u64>,
    id: Option<EventId>,
    lost: Option<u64>,
}

impl Reading {
    pub(crate) fn new(value: u64, times: Option<(u64, u64)>) -> Self {
        let (time_enabled, time_running) = times.unzip();
        Self { value, time_enabled, time_running, id: None, lost: None }
    }

    pub(crate) fn each(counts: Counts<'_>) -> impl Iterator<Item = Self> {
        counts.iter().map(move |count| Self {
            value: count.value,
            time_enabled: counts.time_enabled(),
            time_running: counts.time_running(),
            id: count.id,
            lost: count.lost,
        })
    }

    /// The events counted.
    pub fn value(&self) -> u64 {
        self.value
    }

    /// An estimate of the count had the event never had to share the PMU.
    ///
    /// It is `None` without both times, or if the event never ran.
    pub fn scaled(&self) -> Option<u64> {
        let product = u128::from(self.value) * u128::from(self.time_enabled?);
        product.checked_div(self.time_running?.into())?.try_into().ok()
    }

    /// The nanoseconds for which the event was enabled.
    pub fn time_enabled(&self) -> Option<u64> {
        self.time_enabled
    }

    /// The nanoseconds for which it was on the PMU.
    pub fn time_running(&self) -> Option<u64> {
        self.time_running
    }

    /// The event's id.
    pub fn id(&self) -> Option<EventId> {
        self.id
    }

    /// The records that it could not write.
    pub fn lost(&self) -> Option<u64> {
        self.lost
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scaling_makes_up_for_time_off_the_pmu() {
        assert_eq!(Reading::new(1 << 60, Some((3 << 40, 1 << 40))).scaled(), Some(3 << 60));
        assert_eq!(Reading::new(0, Some((100, 0))).scaled(), None);
        assert_eq!(Reading::new(7, None).scaled(), None);
    }
}
