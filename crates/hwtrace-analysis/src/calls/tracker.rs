//! Sorts the flow, which comes merged by time, back into each thread's, and follows that.

use std::collections::HashMap;
use std::ops::{ControlFlow, Range};

use hwtrace::{Batch, Cpu, Filter, Gap, Query, Thread, Tid, Time};
use rustc_hash::FxHashMap;

use super::observer::Observer;
use super::rules::{Callers, Rules, Task};
use super::stack::{Call, Exit};
use super::steps::{Functions, Reducer, Step, StepRun, Window};
use crate::GapTally;
use crate::task::{self, TaskId};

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
    /// As one `IndexMap` with `by_id`, the serial pass runs 5% more instructions.
    tasks: Vec<(Task<O::State>, Schedule<'t>)>,
    by_id: FxHashMap<TaskId, usize>,
    /// The task that ran last on each CPU.
    by_cpu: FxHashMap<Option<Cpu>, usize>,
    losses: u64,
    gaps: GapTally,
}

impl<'t, 'o, 'r, O: Observer<'r>> Pass<'t, 'o, 'r, O> {
    fn new(rules: Rules<'o, 'r, O>, off_cpu: &'t HashMap<Tid, Vec<Range<Time>>>) -> Self {
        let (tasks, by_id, by_cpu, losses, gaps) = Default::default();
        Self { rules, off_cpu, tasks, by_id, by_cpu, losses, gaps }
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
            for (task, _) in &mut self.tasks {
                self.rules.discard_stacks(task);
            }
        }
    }

    fn follow_window(&mut self, window: &Window) {
        let (mut steps, mut done) = (&window.steps[..], 0);
        let gaps =
            window.gaps.iter().map(|(end, gap, is_selected)| (*end, Some((gap, *is_selected))));
        for (end, gap) in gaps.chain([(window.runs.len(), None)]) {
            for run in &window.runs[done..end] {
                let own;
                (own, steps) = steps.split_at(run.steps as usize);
                self.follow(run, own);
            }
            done = end;
            if let Some((gap, is_selected)) = gap {
                self.gap(gap, is_selected);
            }
        }
    }

    fn follow(&mut self, run: &StepRun, steps: &[Step]) {
        let index = self.task(run);
        let (task, schedule) = &mut self.tasks[index];
        let (then, now) = (task.stack.counters.now, run.time.map_or(0, |time| time.0));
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
            self.rules.discard_stacks(task);
        } else if then != 0 {
            task.stack.counters.off_cpu += off_cpu;
        }
        task.stack.counters.now = then.max(now);
        (task.context.thread, task.context.cpu) = (run.thread, run.cpu);
        task.is_selected = run.is_selected;
        for step in steps {
            self.rules.follow(task, step);
        }
        if let (instructions @ 1.., function) = run.rest {
            task.add_instructions(instructions, function);
        }
    }

    #[inline]
    fn task(&mut self, &StepRun { thread, cpu, .. }: &StepRun) -> usize {
        match self.by_cpu.get(&cpu) {
            Some(&index) if self.tasks[index].0.context.thread == thread => index,
            _ => self.switch(thread, cpu),
        }
    }

    #[inline(never)]
    fn switch(&mut self, thread: Option<Thread>, cpu: Option<Cpu>) -> usize {
        let index = *self.by_id.entry(TaskId::new(thread, cpu)).or_insert(self.tasks.len());
        if index == self.tasks.len() {
            let mut task = Task::default();
            task.context.index = index;
            let off_cpu =
                thread.and_then(|it| self.off_cpu.get(&it.tid())).map_or(&[][..], |it| it);
            self.tasks.push((task, Schedule { off_cpu, losses: self.losses }));
        }
        self.by_cpu.insert(cpu, index);
        index
    }

    fn gap(&mut self, gap: &Gap, is_selected: bool) {
        let breaks_flow = task::breaks_flow(gap);
        self.losses += u64::from(breaks_flow);
        let index = match gap.thread() {
            None => self.by_cpu.get(&gap.cpu()),
            thread => self.by_id.get(&TaskId::new(thread, gap.cpu())),
        };
        let mut task = index.filter(|_| breaks_flow).map(|&index| &mut self.tasks[index].0);
        if let Some(task) = &mut task {
            self.rules.discard_stacks(task);
        }
        if is_selected {
            self.gaps.add(gap);
            self.rules.observer.gap(gap, task.map(|task| task.view(&self.rules.callees).0));
        }
    }
}
