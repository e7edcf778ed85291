//! When each thread was waiting or asleep.

use std::collections::HashMap;
use std::ops::Range;

use hwtrace_abi::{Misc, RecordType, Tid};
use hwtrace_time::Time;

use crate::Recording;

impl Recording<'_> {
    /// The times from each switch of a thread out of a CPU to its next switch in, in order.
    ///
    /// It reads the side band again. It is empty unless context switches were recorded.
    pub fn off_cpu_times(&self) -> HashMap<Tid, Vec<Range<Time>>> {
        let (data, mut switches) = (self.data(), Vec::new());
        for entry in data.entries() {
            if matches!(entry.raw().kind(), RecordType::SWITCH | RecordType::SWITCH_CPU_WIDE)
                && let Ok(record) = data.parse(entry.raw())
                && let Some((tid, time)) = record.origin.tid.zip(record.origin.time)
                // Each CPU has an idle thread of this id.
                && tid != Tid(0)
            {
                switches.push((tid, time, record.misc.contains(Misc::SWITCH_OUT)));
            }
        }
        switches.sort_by_key(|&(tid, time, _)| (tid, time));
        let mut times = HashMap::<Tid, Vec<_>>::new();
        for pair in switches.windows(2) {
            if let &[(tid, left, true), (next, arrived, false)] = pair
                && tid == next
            {
                times.entry(tid).or_default().push(left..arrived);
            }
        }
        times
    }
}
