//! The records that tell of losses, with each loss counted once.

use hwtrace_abi::{Body, Misc, ReadFormat, Record, Tid};
use hwtrace_data::{Entry, PerfData};
use hwtrace_time::Time;

use crate::{Gap, GapReason};

/// The kernel writes LOST once a full ring has room again. As it ends, perf also reads how many records
/// each event could not write, and saves that as LOST_SAMPLES. Those totals hold the same losses, and
/// any that came too late for a LOST.
#[derive(Debug, Default)]
pub(crate) struct Losses {
    reported: u64,
    total: u64,
    total_offset: Option<u64>,
}

impl Losses {
    /// So many records have been reported lost already.
    pub(crate) fn after(reported: u64) -> Self {
        Self { reported, ..Self::default() }
    }

    /// The gap that a record tells of, if that is news.
    pub(crate) fn note(
        &mut self,
        data: &PerfData<'_>,
        entry: &Entry<'_>,
        record: &Record<'_>,
    ) -> Option<Gap> {
        let offset = entry.position().file_offset();
        let (reason, count) = match record.body {
            Body::Lost(lost) => {
                self.reported = self.reported.saturating_add(lost.count);
                (GapReason::LostRecords, lost.count)
            }
            // With this flag, perf counts the samples that the user's own filter dropped.
            Body::LostSamples(_) if record.misc.contains(Misc::LOST_SAMPLES_BPF) => return None,
            Body::LostSamples(lost) if is_total(data, entry, record) => {
                self.total = self.total.saturating_add(lost.count);
                self.total_offset = self.total_offset.or(offset);
                return None;
            }
            Body::LostSamples(lost) => (GapReason::LostSamples, lost.count),
            _ => return None,
        };
        let time = record.origin.time.filter(|&time| time != Time::MIN);
        let gap =
            Gap { time, cpu: record.origin.cpu, count: Some(count), ..Gap::new(reason, offset) };
        (count > 0).then_some(gap)
    }

    /// What the totals hold beyond the losses that were reported as they happened.
    pub(crate) fn unreported(self) -> Option<Gap> {
        let count = self.total.saturating_sub(self.reported);
        let gap = Gap::new(GapReason::LostRecords, self.total_offset);
        (count > 0).then_some(Gap { count: Some(count), ..gap })
    }
}

/// perf leaves all but the id of its own records zero.
pub(crate) fn is_total(data: &PerfData<'_>, entry: &Entry<'_>, record: &Record<'_>) -> bool {
    if let Some(time) = record.origin.time {
        return time == Time::MIN;
    }
    record.origin.tid.is_none_or(|tid| tid == Tid(0))
        && data.layout(entry.raw()).is_ok_and(|attr| attr.read_format.contains(ReadFormat::LOST))
}
