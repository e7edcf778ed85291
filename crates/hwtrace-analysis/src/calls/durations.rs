//! How long each function's calls took.

use std::cmp::Reverse;
use std::ops::RangeInclusive;
use std::time::Duration;

use hwtrace::{Query, Thread, Time};
use rustc_hash::FxHashMap;

use super::observer::Observer;
use super::stack::{Call, Entry, Exit};
use super::tracker::Tracker;
use crate::{Function, GapTally, count};

/// Beyond so many distinct durations in all, they are rounded to fewer and fewer significant bits.
const MAX_DURATIONS: usize = 1 << 20;
const FIRST_ROUNDING: u32 = 14;
const LAST_ROUNDING: u32 = 2;

/// The durations of all functions in a timed trace of PT or ETM.
///
/// A duration leaves out the time that its thread was switched out. It counts if the call began
/// where the query's filter passes, and both of its ends are in the trace.
///
/// ```
/// use hwtrace_analysis::calls::Durations;
/// # let on_disk = hwtrace_testkit::pt::demo().write();
/// # let finder = hwtrace::Finder::new().symfs(on_disk.symfs());
///
/// let recording = hwtrace::Recording::open(&on_disk)?.with_finder(finder);
/// let durations = Durations::of(&recording.query());
/// for it in durations.functions() {
///     println!("{:?}: {} calls, p99 {:?}", it.function().symbol(), it.calls(), it.percentile(99.0));
/// }
/// # assert!(durations.functions().len() > 10);
/// # Ok::<(), hwtrace::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Durations<'r> {
    functions: Vec<FunctionDurations<'r>>,
    partial_calls: u64,
    significant_bits: Option<u32>,
    has_times: bool,
    gaps: GapTally,
}

impl<'r> Durations<'r> {
    /// Times a query's calls. There are none unless the trace [has times](Self::has_times).
    pub fn of(query: &Query<'r>) -> Self {
        let mut timer = Timer::default();
        let gaps = if query.is_of_flow() && !query.recording().has_coarse_times() {
            Tracker::new(query).observe(&mut timer)
        } else {
            count::fold(query, || (), |(), _| {}, |()| ()).1
        };
        let Timer { tallies, partial_calls, significant_bits, has_times, .. } = timer;
        let mut functions = Vec::from_iter(tallies.into_iter().flatten().map(Tally::finish));
        functions.sort_unstable_by_key(|it| (Reverse(it.total), Reverse(it.calls), it.function));
        Self { functions, partial_calls, significant_bits, has_times, gaps }
    }

    /// Whether there was flow, with times that are fine enough to tell calls apart.
    pub fn has_times(&self) -> bool {
        self.has_times
    }

    /// The functions, with the greatest total first.
    pub fn functions(&self) -> &[FunctionDurations<'r>] {
        &self.functions
    }

    /// How many calls are left out, since the trace lacks their beginning, their end or their time.
    pub fn partial_calls(&self) -> u64 {
        self.partial_calls
    }

    /// To how many bits percentiles are rounded down. They are exact up to a million distinct durations.
    pub fn significant_bits(&self) -> Option<u32> {
        self.significant_bits
    }

    /// The gaps that lay among the rows.
    pub fn gaps(&self) -> &GapTally {
        &self.gaps
    }
}

/// One function's calls. There is at least one.
#[derive(Clone, Debug)]
pub struct FunctionDurations<'r> {
    function: Function<'r>,
    calls: u64,
    total: u64,
    off_cpu: u64,
    slowest: SlowestCall,
    /// Each duration in order, and how many calls took no longer.
    ranks: Vec<(u64, u64)>,
}

impl<'r> FunctionDurations<'r> {
    /// The function.
    pub fn function(&self) -> Function<'r> {
        self.function
    }

    /// How many calls there were.
    pub fn calls(&self) -> u64 {
        self.calls
    }

    /// The sum of their durations. Calls that recurse overlap, and each counts.
    pub fn total(&self) -> Duration {
        Duration::from_nanos(self.total)
    }

    /// The sum of their times off the CPU.
    pub fn off_cpu(&self) -> Duration {
        Duration::from_nanos(self.off_cpu)
    }

    /// The least duration that this percentage of the calls stayed within.
    pub fn percentile(&self, percent: f64) -> Duration {
        let rank = (self.calls as f64 * percent / 100.0).ceil() as u64;
        if rank >= self.calls {
            return self.slowest.duration;
        }
        Duration::from_nanos(self.ranks[self.ranks.partition_point(|it| it.1 < rank)].0)
    }

    /// The first of the calls that took longest.
    pub fn slowest(&self) -> &SlowestCall {
        &self.slowest
    }
}

/// Where to find a call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SlowestCall {
    /// How long it ran.
    pub duration: Duration,
    /// When it began and ended.
    pub times: RangeInclusive<Time>,
    /// The thread in which it ended.
    pub thread: Option<Thread>,
}

struct Tally<'r> {
    totals: FunctionDurations<'r>,
    longest: u64,
    /// How many calls had each duration but 0, which is most of them under a slow clock.
    counts: FxHashMap<u64, u64>,
}

impl<'r> Tally<'r> {
    fn finish(self) -> FunctionDurations<'r> {
        let mut ranks = Vec::from_iter(self.counts);
        ranks.push((0, self.totals.calls - ranks.iter().map(|it| it.1).sum::<u64>()));
        ranks.retain(|&(_, count)| count > 0);
        ranks.sort_unstable();
        for index in 1..ranks.len() {
            ranks[index].1 += ranks[index - 1].1;
        }
        FunctionDurations { ranks, ..self.totals }
    }
}

#[derive(Default)]
struct Timer<'r> {
    tallies: Vec<Option<Tally<'r>>>,
    distinct: usize,
    significant_bits: Option<u32>,
    partial_calls: u64,
    has_times: bool,
}

impl<'r> Timer<'r> {
    #[cold]
    fn add_function(&mut self, call: &Call<'_, 'r>, function: Function<'r>) {
        let (index, slowest) = (call.function_index(), slowest(call));
        self.tallies.resize_with(self.tallies.len().max(index + 1), || None);
        let (calls, total, off_cpu, ranks, longest, counts) = Default::default();
        let totals = FunctionDurations { function, calls, total, off_cpu, slowest, ranks };
        self.tallies[index] = Some(Tally { totals, longest, counts });
    }

    #[cold]
    fn round_further(&mut self) {
        while self.distinct > MAX_DURATIONS / 2 && self.significant_bits != Some(LAST_ROUNDING) {
            let bits = Some(self.significant_bits.map_or(FIRST_ROUNDING, |bits| bits - 1));
            (self.significant_bits, self.distinct) = (bits, 0);
            for Tally { counts, .. } in self.tallies.iter_mut().flatten() {
                for (nanos, count) in std::mem::take(counts) {
                    *counts.entry(round(nanos, bits)).or_default() += count;
                }
                self.distinct += counts.len();
            }
        }
    }
}

#[inline]
fn round(nanos: u64, significant_bits: Option<u32>) -> u64 {
    let bits = u64::BITS - nanos.leading_zeros();
    let dropped = significant_bits.map_or(0, |kept| bits.saturating_sub(kept));
    nanos >> dropped << dropped
}

fn slowest(call: &Call<'_, '_>) -> SlowestCall {
    let [start, end] = [call.start(), call.stack().time()].map(|time| time.unwrap_or(Time::MIN));
    let (duration, thread) = (call.duration().unwrap_or_default(), call.stack().thread());
    SlowestCall { duration, times: start..=end, thread }
}

impl<'r> Observer<'r> for Timer<'r> {
    type State = ();

    #[inline]
    fn leave(&mut self, call: Call<'_, 'r>, exit: Exit, (): &mut ()) {
        self.has_times |= call.start().is_some();
        if !call.frame().is_selected {
            return;
        }
        let Some(function) = call.function() else { return };
        let Some(nanos) = call.nanos().filter(|_| call.is_whole(exit)) else {
            self.partial_calls += u64::from(!matches!(call.entry(), Entry::Part | Entry::Jump));
            return;
        };
        if !matches!(self.tallies.get(call.function_index()), Some(Some(_))) {
            self.add_function(&call, function);
        }
        let Some(tally) = &mut self.tallies[call.function_index()] else { return };
        tally.totals.calls += 1;
        tally.totals.off_cpu = tally.totals.off_cpu.saturating_add(call.off_cpu_nanos());
        if nanos == 0 {
            return;
        }
        tally.totals.total = tally.totals.total.saturating_add(nanos);
        if nanos > tally.longest {
            (tally.longest, tally.totals.slowest) = (nanos, slowest(&call));
        }
        let count = tally.counts.entry(round(nanos, self.significant_bits)).or_default();
        *count += 1;
        self.distinct += usize::from(*count == 1);
        if self.distinct > MAX_DURATIONS {
            self.round_further();
        }
    }
}
