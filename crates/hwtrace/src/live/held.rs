use hwtrace_data::SharedRecord;
use hwtrace_time::Time;

use crate::excerpt::Horizon;

/// A record that is kept until no row needs it.
#[derive(Debug)]
pub(super) struct Held {
    /// Its number in the stream.
    pub(super) number: u64,
    /// Where records have no times, it is that number.
    pub(super) time: Time,
    pub(super) record: SharedRecord,
}

impl Held {
    pub(super) fn is_due(&self, horizon: Horizon) -> bool {
        self.time < horizon.until || horizon == Horizon::END
    }

    pub(super) fn file_offset(&self) -> Option<u64> {
        self.record.entry().position().file_offset()
    }
}

/// Records that each give a row, and wait for their time.
#[derive(Debug, Default)]
pub(super) struct Rows {
    all: Vec<Held>,
    first: Option<Time>,
}

impl Rows {
    pub(super) fn push(&mut self, held: Held) {
        self.first = Some(self.first.map_or(held.time, |first| first.min(held.time)));
        self.all.push(held);
    }

    pub(super) fn first(&self) -> Option<Time> {
        self.first
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Held> {
        self.all.iter()
    }

    pub(super) fn take_due(&mut self, horizon: Horizon) -> impl Iterator<Item = Held> {
        self.first = self.iter().filter(|held| !held.is_due(horizon)).map(|held| held.time).min();
        self.all.extract_if(.., move |held| held.is_due(horizon))
    }
}
