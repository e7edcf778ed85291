//! Reduces a window of branches to those that leave a function. All threads do this at once.

use std::convert::Infallible;
use std::sync::{Mutex, MutexGuard, PoisonError};

use hwtrace::pt::BranchKind;
use hwtrace::{
    Address, Batch, Branch, BranchId, BranchRow, Branches, Cpu, Gap, Query, Row, Run, Thread, Time,
};
use rustc_hash::FxHashMap;

use super::transfer::{End, Transfer};
use crate::Function;

/// How many branches that have no id are remembered at once.
const MAX_BRANCHES_BY_ENDS: usize = 1 << 16;

/// An index of [`Functions`]. Threads hand them out as they come, so their order means nothing.
pub(super) type FunctionId = u32;
pub(super) const UNTRACED: FunctionId = 0;

#[derive(Clone, Copy, Debug)]
pub(super) struct Callee<'r> {
    pub(super) function: Function<'r>,
    /// Somewhere in it, unless it stands for the code that was not traced.
    pub(super) address: Option<Address>,
    /// Whether it passes the filter on binaries and symbols.
    pub(super) is_selected: bool,
}

impl Callee<'_> {
    pub(super) fn is_user(&self) -> bool {
        self.address.is_some_and(|address| !address.is_kernel())
    }
}

/// The functions that any thread has met.
pub(super) struct Functions<'r>(Mutex<Table<'r>>);

/// As one `IndexMap`, `report --by duration` runs 0.4% more instructions, all under the lock.
struct Table<'r> {
    callees: Vec<Callee<'r>>,
    ids: FxHashMap<(Function<'r>, bool), FunctionId>,
}

impl<'r> Functions<'r> {
    pub(super) fn new() -> Self {
        let untraced = Callee { function: Function::default(), address: None, is_selected: true };
        Self(Mutex::new(Table { callees: vec![untraced], ids: FxHashMap::default() }))
    }

    /// Adds the latest to a copy.
    pub(super) fn update(&self, copy: &mut Vec<Callee<'r>>) {
        copy.extend_from_slice(&self.lock().callees[copy.len()..]);
    }

    fn id(&self, query: &Query<'r>, end: Option<End<'r>>) -> FunctionId {
        let Some(End { address, location }) = end else { return UNTRACED };
        let function = Function::located(query.recording(), Some(address), location).whole_binary();
        let Table { callees, ids } = &mut *self.lock();
        *ids.entry((function, address.is_kernel())).or_insert_with(|| {
            let is_selected = query.matches_code(Some(address));
            callees.push(Callee { function, address: Some(address), is_selected });
            callees.len() as FunctionId - 1
        })
    }

    fn lock(&self) -> MutexGuard<'_, Table<'r>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A branch, and the instructions that ran in its function since the step before.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Step {
    /// Where a call or a trap came from, or where anything else went.
    pub(super) address: u64,
    pub(super) from: FunctionId,
    pub(super) to: FunctionId,
    pub(super) instructions: u32,
    pub(super) transfer: Transfer,
    pub(super) is_to_start: bool,
    pub(super) role: Role,
}

/// What is special about a step's target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Role {
    #[default]
    None,
    SetJump,
    /// An exception goes on after a frame has cleaned up.
    ResumeUnwind,
    ProgramStart,
}

/// Steps with one time, CPU and thread.
#[derive(Clone, Copy, Debug)]
pub(super) struct StepRun {
    pub(super) thread: Option<Thread>,
    pub(super) cpu: Option<Cpu>,
    pub(super) time: Option<Time>,
    /// Whether those pass the filter.
    pub(super) is_selected: bool,
    pub(super) steps: u32,
    /// The instructions that ran after its last step, and their function.
    pub(super) rest: (u32, FunctionId),
}

#[derive(Debug, Default)]
pub(super) struct Window {
    pub(super) runs: Vec<StepRun>,
    /// Only the first `step_count` mean anything. The others are spare.
    pub(super) steps: Vec<Step>,
    step_count: usize,
    /// Each with the number of runs before it, and whether it passes the filter.
    pub(super) gaps: Vec<(usize, Gap, bool)>,
}

impl Window {
    fn spare_steps(&mut self, steps: usize) -> &mut [Step] {
        let end = self.step_count + steps;
        if self.steps.len() < end {
            self.steps.resize(end, Step::default());
        }
        &mut self.steps[self.step_count..end]
    }
}

/// One thread's memory of what each branch does.
pub(super) struct Reducer<'q, 'r> {
    query: &'q Query<'r>,
    functions: &'q Functions<'r>,
    by_id: Vec<Option<(BranchId, Step)>>,
    by_ends: FxHashMap<(BranchKind, Option<Address>, Option<Address>), Step>,
}

impl<'q, 'r> Reducer<'q, 'r> {
    pub(super) fn new(query: &'q Query<'r>, functions: &'q Functions<'r>) -> Self {
        Self { query, functions, by_id: Vec::new(), by_ends: FxHashMap::default() }
    }

    pub(super) fn reduce(&mut self, batch: &Batch<'_>, window: &mut Window) {
        window.runs.clear();
        window.gaps.clear();
        window.step_count = 0;
        let Ok(()) = batch.try_for_each_run(|run| {
            match run {
                Run::Branches(branches) => self.add_branches(&branches, window),
                Run::Row(Row::Branch(row)) => self.add_row(row, window),
                Run::Row(row @ Row::Gap(gap)) => {
                    window.gaps.push((window.runs.len(), *gap, self.query.matches_context(row)))
                }
                Run::Row(_) => {}
            }
            Ok::<(), Infallible>(())
        });
    }

    fn add_branches(&mut self, branches: &Branches<'_>, window: &mut Window) {
        let spare = window.spare_steps(branches.iter().len());
        let (mut count, mut instructions, mut function) = (0, 0u32, UNTRACED);
        // Every branch is written, and only a step is kept. That leaves nothing to mispredict.
        for branch in branches.iter() {
            let step = match self.by_id.get(branch.id().index()) {
                Some(Some((id, step))) if *id == branch.id() => step,
                _ => self.classify_and_cache(&branch),
            };
            let is_local = step.transfer == Transfer::Local;
            instructions = instructions.saturating_add(branch.instructions());
            spare[count] = *step;
            spare[count].instructions = instructions;
            count += usize::from(!is_local);
            instructions *= u32::from(is_local);
            function = step.from;
        }
        self.add_run(branches.first(), count, (instructions, function), window);
    }

    #[cold]
    fn classify_and_cache(&mut self, branch: &Branch<'_>) -> &Step {
        let (id, step) = (branch.id(), self.classify(&branch.row()));
        self.by_id.resize(self.by_id.len().max(id.index() + 1), None);
        &self.by_id[id.index()].insert((id, step)).1
    }

    fn add_row(&mut self, row: &BranchRow, window: &mut Window) {
        let key = (row.kind(), row.ip(), row.target());
        let step = match self.by_ends.get(&key) {
            Some(&step) => step,
            None => {
                if self.by_ends.len() >= MAX_BRANCHES_BY_ENDS {
                    self.by_ends.clear();
                }
                let step = self.classify(row);
                self.by_ends.insert(key, step);
                step
            }
        };
        if step.transfer == Transfer::Local {
            return self.add_run(*row, 0, (row.instructions(), step.from), window);
        }
        window.spare_steps(1)[0] = Step { instructions: row.instructions(), ..step };
        self.add_run(*row, 1, (0, UNTRACED), window);
    }

    #[inline]
    fn add_run(&self, row: BranchRow, steps: usize, rest: (u32, u32), window: &mut Window) {
        let (thread, cpu, time) = (row.thread(), row.cpu(), row.time());
        let is_selected = self.query.matches_context(&Row::Branch(row));
        window.step_count += steps;
        window.runs.push(StepRun { thread, cpu, time, is_selected, steps: steps as u32, rest });
    }

    fn classify(&self, row: &BranchRow) -> Step {
        let recording = self.query.recording();
        let [from, to] = [row.ip(), row.target()].map(|address| End::at(recording, address));
        let transfer = Transfer::of(recording, row.kind(), from, to);
        let waits = matches!(transfer, Transfer::Call | Transfer::LocalCall | Transfer::Trap);
        let role = match to.filter(End::is_start).map_or("", |to| to.name()) {
            "_start" => Role::ProgramStart,
            name if name.contains("setjmp") => Role::SetJump,
            "_Unwind_Resume" | "_Unwind_Resume@plt" => Role::ResumeUnwind,
            _ => Role::None,
        };
        Step {
            address: if waits { row.ip() } else { row.target() }.map_or(0, Address::value),
            from: self.functions.id(self.query, from),
            to: self.functions.id(self.query, to),
            instructions: 0,
            transfer,
            is_to_start: to.is_some_and(|to| to.is_start()),
            role,
        }
    }
}
