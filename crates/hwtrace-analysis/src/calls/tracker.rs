//! Sorts the flow, which comes merged by time, back into each thread's, and follows that.

use std::collections::HashMap;
use std::ops::{ControlFlow, Range};

use hwtrace::{Batch, Cpu, Filter, Gap, GapReason, Pid, Query, Thread, Tid, Time};
use rustc_hash::FxHashMap;

use super::observer::Observer;
use super::rules::{Callers, Lane, Rules};
use super::stack::{Call, Exit};
use super::steps::{Functions, Reducer, Step, Stretch, Window};
use crate::GapTally;

const WINDOW_ROWS: usize = 16 << 10;

/// Follows every thread's call stack through a trace of PT or ETM.
///
/// A filter never spoils a stack. The whole trace is followed, and the filter only says which calls
/// are [selected](Call::is_selected). What is heard does not depend on the number of threads.
///
/// ```
/// use hwtrace_analysis::calls::Tracker;
/// # let on_disk = hwtrace_testkit::pt::demo().write();
/// # let finder = hwtrace::Finder::new().symfs(on_disk.symfs());
///
/// let recording = hwtrace::Recording::open(&on_disk)?.with_finder(finder);
/// let mut deepest = 0;
/// Tracker::new(&recording.query()).for_each(|call, _| deepest = call.depth().max(deepest));
/// assert!(deepest > 2);
/// # Ok::<(), hwtrace::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Tracker<'q, 'r> {
    query: &'q Query<'r>,
    finds_callers_first: bool,
}

impl<'q, 'r> Tracker<'q, 'r> {
    /// A tracker for a query's flow, which reads the trace once.
    pub fn new(query: &'q Query<'r>) -> Self {
        Self { query, finds_callers_first: false }
    }

    /// Reads the trace twice, so that the callers from before it began are on each stack from the
    /// start. Otherwise each is [inferred](Observer::infer) when it is returned to.
    pub fn callers_first(self) -> Self {
        Self { finds_callers_first: true, ..self }
    }

    /// Visits each selected call as it ends, and gives the gaps that were met.
    pub fn for_each(&self, visit: impl FnMut(Call<'_, 'r>, Exit) + Send) -> GapTally {
        struct Visitor<F>(F);
        impl<'r, F: FnMut(Call<'_, 'r>, Exit) + Send> Observer<'r> for Visitor<F> {
            type State = ();

            #[inline]
            fn leave(&mut self, call: Call<'_, 'r>, exit: Exit, (): &mut ()) {
                if call.is_selected() {
                    self.0(call, exit);
                }
            }
        }
        self.observe(&mut Visitor(visit))
    }

    /// Tells an observer of all that happens, and gives the gaps that were met.
    ///
    /// All threads decode the trace and pick out the branches between functions. One at a time
    /// follows those, and calls the observer.
    pub fn observe(&self, observer: &mut impl Observer<'r>) -> GapTally {
        let (functions, off_cpu) = (Functions::new(), self.query.recording().off_cpu_times());
        let mut callers = Callers::default();
        if self.finds_callers_first {
            let mut nobody = ();
            let mut first = Pass::new(Rules::new(&mut nobody, Callers::default()), &off_cpu);
            first.rules.found_callers = Some(callers);
            first.run(self.query, &functions);
            callers = first.rules.found_callers.unwrap_or_default();
        }
        let mut pass = Pass::new(Rules::new(observer, callers), &off_cpu);
        pass.run(self.query, &functions);
        pass.gaps
    }
}

/// A thread under all its names. Each CPU has its own idle thread, and its own unknown one.
type Owner = (Option<Pid>, Option<Tid>, Option<Cpu>);

fn owner(thread: Option<Thread>, cpu: Option<Cpu>) -> Owner {
    let tid = thread.map(Thread::tid);
    (thread.and_then(Thread::pid), tid, cpu.filter(|_| tid.is_none_or(|tid| tid == Tid(0))))
}

/// A thread's time, as far as it has yet to pass.
#[derive(Clone, Copy)]
struct Schedule<'t> {
    off_cpu: &'t [Range<Time>],
    /// How many losses of trace there had been when it last ran.
    losses: u64,
}

struct Pass<'t, 'o, 'r, O: Observer<'r>> {
    rules: Rules<'o, 'r, O>,
    off_cpu: &'t HashMap<Tid, Vec<Range<Time>>>,
    lanes: Vec<(Lane<O::State>, Schedule<'t>)>,
    by_owner: FxHashMap<Owner, usize>,
    /// The lane that ran last on each CPU.
    by_cpu: FxHashMap<Option<Cpu>, usize>,
    losses: u64,
    gaps: GapTally,
}

impl<'t, 'o, 'r, O: Observer<'r>> Pass<'t, 'o, 'r, O> {
    fn new(rules: Rules<'o, 'r, O>, off_cpu: &'t HashMap<Tid, Vec<Range<Time>>>) -> Self {
        let (lanes, by_owner, by_cpu, losses, gaps) = Default::default();
        Self { rules, off_cpu, lanes, by_owner, by_cpu, losses, gaps }
    }

    fn run(&mut self, query: &Query<'r>, functions: &Functions<'r>) {
        let outcome = query.clone().filter(Filter::new()).map_ordered(
            WINDOW_ROWS,
            || Reducer::new(query, functions),
            |reducer, batch, window| reducer.reduce(batch, window),
            |_: &Batch<'_>, window: &mut Window| {
                functions.update(&mut self.rules.callees);
                self.follow_window(window);
                if self.rules.observer.poll() == ControlFlow::Break(()) { Err(()) } else { Ok(()) }
            },
        );
        if outcome.is_ok() {
            self.lanes.iter_mut().for_each(|(lane, _)| self.rules.lose(lane));
        }
    }

    fn follow_window(&mut self, window: &Window) {
        let (mut steps, mut done) = (&window.steps[..], 0);
        let gaps =
            window.gaps.iter().map(|(end, gap, is_selected)| (*end, Some((gap, *is_selected))));
        for (end, gap) in gaps.chain([(window.stretches.len(), None)]) {
            for stretch in &window.stretches[done..end] {
                let own;
                (own, steps) = steps.split_at(stretch.steps as usize);
                self.follow(stretch, own);
            }
            done = end;
            gap.inspect(|&(gap, is_selected)| self.gap(gap, is_selected));
        }
    }

    fn follow(&mut self, stretch: &Stretch, steps: &[Step]) {
        let index = self.lane(stretch);
        let (lane, schedule) = &mut self.lanes[index];
        let (then, now) = (lane.stack.counters.now, stretch.time.map_or(0, |time| time.0));
        let (mut off_cpu, mut switches) = (0, 0);
        while let Some(off) = schedule.off_cpu.first().filter(|off| off.start.0 < now) {
            off_cpu += off.end.0.min(now).saturating_sub(off.start.0.max(then));
            if off.end.0 > now {
                break;
            }
            (schedule.off_cpu, switches) = (&schedule.off_cpu[1..], switches + 1);
        }
        // A whole turn on a CPU has left no trace, and some was lost meanwhile.
        if std::mem::replace(&mut schedule.losses, self.losses) != self.losses && switches > 1 {
            self.rules.lose(lane);
        } else if then != 0 {
            lane.stack.counters.off_cpu += off_cpu;
        }
        lane.stack.counters.now = then.max(now);
        (lane.runner.thread, lane.runner.cpu) = (stretch.thread, stretch.cpu);
        lane.is_selected = stretch.is_selected;
        for step in steps {
            self.rules.follow(lane, step);
        }
        if let (instructions @ 1.., function) = stretch.rest {
            lane.add_instructions(instructions, function);
        }
    }

    #[inline]
    fn lane(&mut self, &Stretch { thread, cpu, .. }: &Stretch) -> usize {
        match self.by_cpu.get(&cpu) {
            Some(&index) if self.lanes[index].0.runner.thread == thread => index,
            _ => self.switch(thread, cpu),
        }
    }

    #[inline(never)]
    fn switch(&mut self, thread: Option<Thread>, cpu: Option<Cpu>) -> usize {
        let index = *self.by_owner.entry(owner(thread, cpu)).or_insert(self.lanes.len());
        if index == self.lanes.len() {
            let mut lane = Lane::default();
            lane.runner.index = index;
            let off_cpu =
                thread.and_then(|it| self.off_cpu.get(&it.tid())).map_or(&[][..], |it| it);
            self.lanes.push((lane, Schedule { off_cpu, losses: self.losses }));
        }
        self.by_cpu.insert(cpu, index);
        index
    }

    fn gap(&mut self, gap: &Gap, is_selected: bool) {
        use GapReason::{BadRecord, LostRecords, LostSamples};
        let breaks_flow = !matches!(gap.reason(), BadRecord | LostRecords | LostSamples);
        self.losses += u64::from(breaks_flow);
        let index = match gap.thread() {
            None => self.by_cpu.get(&gap.cpu()),
            thread => self.by_owner.get(&owner(thread, gap.cpu())),
        };
        let mut lane = index.filter(|_| breaks_flow).map(|&index| &mut self.lanes[index].0);
        if let Some(lane) = &mut lane {
            self.rules.lose(lane);
        }
        if is_selected {
            self.gaps.add(gap);
            self.rules.observer.gap(gap, lane.map(|lane| lane.show(&self.rules.callees).0));
        }
    }
}
