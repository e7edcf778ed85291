use hwtrace_data::SharedRecord;
use hwtrace_time::Time;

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
    pub(super) fn file_offset(&self) -> Option<u64> {
        self.record.entry().position().file_offset()
    }
}
