//! Links each sample that read counters to the last one that read the same.
//!
//! Counters only grow, so a sample stands for the difference. Only the links between runs of samples
//! are kept. Those within a run are found again as it is read, on whichever thread.

use hwtrace_abi::{Attr, AttrFlags, EventId, Origin, Sample, Tid};
use hwtrace_data::Position;
use hwtrace_time::Time;
use rustc_hash::FxHashMap;

/// Counters that are read together. Each CPU's have their own ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Group {
    leader: u64,
    /// Inherited counters keep their parent's id, and count for one thread.
    pub(crate) thread: Option<Tid>,
}

impl Group {
    /// `None` if the sample read nothing, or does not say whose counters it read.
    pub(crate) fn of(sample: &Sample<'_>, origin: &Origin, attr: &Attr) -> Option<Self> {
        let EventId(leader) = sample.counts?.iter().next()?.id.or(origin.id)?;
        Some(Self {
            leader,
            thread: origin.tid.filter(|_| attr.flags.contains(AttrFlags::INHERIT)),
        })
    }
}

/// A group's reads within one run.
#[derive(Debug)]
struct Stretch {
    group: Group,
    start: Time,
    run: u64,
    last: Position,
}

#[derive(Debug, Default)]
pub(crate) struct Linker {
    stretches: Vec<Stretch>,
    /// Each group's latest stretch.
    latest: FxHashMap<Group, usize>,
}

/// By run and group, the last read before that run.
pub(crate) type Links = FxHashMap<(u64, Group), Position>;

impl Linker {
    pub(crate) fn push(&mut self, group: Group, run: u64, time: Time, position: Position) {
        match self.latest.get(&group).map(|&index| &mut self.stretches[index]) {
            Some(stretch) if stretch.run == run => stretch.last = position,
            _ => {
                self.latest.insert(group, self.stretches.len());
                self.stretches.push(Stretch { group, start: time, run, last: position });
            }
        }
    }

    pub(crate) fn finish(mut self) -> Links {
        // A ring that is written backward leaves its newest samples first.
        self.stretches.sort_unstable_by_key(|it| (it.group, it.start, it.run));
        let pairs = self.stretches.windows(2).filter(|pair| pair[0].group == pair[1].group);
        pairs.map(|pair| ((pair[1].run, pair[1].group), pair[0].last)).collect()
    }
}
