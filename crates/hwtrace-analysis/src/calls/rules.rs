//! How each step changes a thread's stack.
//!
//! The trace has no stack pointer, and programs do not always return to where they called from. So
//! control goes to the frame that is waiting at its target, on this stack or on a suspended one.

use std::collections::VecDeque;
use std::mem;

use hwtrace::{Pid, Thread};
use rustc_hash::FxHashMap;

use super::observer::Observer;
use super::stack::{Call, CallStack, Context, Counters, Entry, Exit, Frame, NO_ADDRESS, is_next};
use super::steps::{Callee, FunctionId, Role, Step, UNTRACED};
use super::transfer::Transfer;

/// How far down a frame is sought where not finding it leaves the stack as it is.
const SEARCH_DEPTH: usize = 256;
/// A stack this deep has lost its returns, and is begun again.
const MAX_DEPTH: usize = 1 << 16;
/// The stacks that are kept suspended, their frames in all, and how far down each is searched.
const MAX_SUSPENDED: usize = 1024;
const MAX_SUSPENDED_FRAMES: usize = 1 << 18;
const SUSPENDED_SEARCH_DEPTH: usize = 32;

/// Where a stack began: its thread's index, and how many steps that had made.
type Origin = (usize, u64);

/// The callers that returns showed for each stack, from the innermost out, and where each waited.
pub(super) type Callers = FxHashMap<Origin, Vec<(FunctionId, u64)>>;

#[derive(Default)]
pub(super) struct Stack<S> {
    frames: Vec<Frame>,
    pub(super) counters: Counters,
    /// With the time at which it began. There is none until it has had a frame.
    origin: Option<(Origin, u64)>,
    state: S,
}

struct Suspended<S> {
    stack: Stack<S>,
    context: Context,
    pid: Option<Pid>,
    /// A bit for each function that is searched, modulo 128.
    functions: u128,
}

/// A thread under all its names.
#[derive(Default)]
pub(super) struct Task<S> {
    pub(super) context: Context,
    pub(super) stack: Stack<S>,
    /// Whether its present time, CPU and name pass the filter.
    pub(super) is_selected: bool,
    /// The instructions since its last step, those of them that passed, and their function.
    pending: (u64, u64, FunctionId),
    steps: u64,
    /// As it was named when it last left user space.
    user_name: Option<Thread>,
}

impl<S> Task<S> {
    #[inline]
    pub(super) fn add_instructions(&mut self, count: u32, function: FunctionId) {
        self.pending.0 += u64::from(count);
        self.pending.1 += u64::from(count) * u64::from(self.is_selected);
        self.pending.2 = function;
    }

    fn pid(&self) -> Option<Pid> {
        self.context.thread.and_then(Thread::pid)
    }

    fn top(&mut self) -> Option<&mut Frame> {
        self.stack.frames.last_mut()
    }

    /// The depth of the innermost frame that is not a part of another.
    #[inline]
    fn function_depth(&self) -> usize {
        self.stack.frames.iter().rposition(|frame| frame.entry != Entry::Part).unwrap_or(0)
    }

    #[inline]
    fn find(&self, max_frames: usize, is_wanted: impl FnMut(&Frame) -> bool) -> Option<usize> {
        let frames = &self.stack.frames;
        let from_top = frames.iter().rev().take(max_frames).position(is_wanted)?;
        Some(frames.len() - 1 - from_top)
    }

    /// The stack as an observer sees it, and the observer's state.
    #[inline]
    pub(super) fn view<'s, 'r>(
        &'s mut self,
        callees: &'s [Callee<'r>],
    ) -> (CallStack<'s, 'r>, &'s mut S) {
        let Stack { frames, counters, state, .. } = &mut self.stack;
        (CallStack { context: &self.context, counters, frames, callees }, state)
    }

    #[inline]
    fn top_call<'s, 'r>(&'s mut self, callees: &'s [Callee<'r>]) -> (Call<'s, 'r>, &'s mut S) {
        let (stack, state) = self.view(callees);
        (Call { stack, depth: stack.frames.len() - 1 }, state)
    }
}

/// What all threads share.
pub(super) struct Rules<'o, 'r, O: Observer<'r>> {
    pub(super) observer: &'o mut O,
    pub(super) callees: Vec<Callee<'r>>,
    /// Those that an earlier pass found, and those that this one does.
    known_callers: Callers,
    pub(super) found_callers: Option<Callers>,
    /// The oldest is first, and the likeliest to be scheduled next.
    suspended: VecDeque<Suspended<O::State>>,
    suspended_frames: usize,
}

impl<'o, 'r, O: Observer<'r>> Rules<'o, 'r, O> {
    pub(super) fn new(observer: &'o mut O, known_callers: Callers) -> Self {
        let (callees, found_callers, suspended, suspended_frames) = Default::default();
        Self { observer, callees, known_callers, found_callers, suspended, suspended_frames }
    }

    #[inline]
    pub(super) fn follow(&mut self, task: &mut Task<O::State>, step: &Step) {
        task.steps += 1;
        if step.from != UNTRACED {
            task.add_instructions(step.instructions, step.from);
            self.flush_instructions(task);
        } else if task.pending.0 != 0 {
            self.flush_instructions(task);
        }
        // Comparisons are predicted better than a table of jumps.
        if step.transfer == Transfer::Call {
            return self.call(task, step, Entry::Call);
        }
        if step.transfer == Transfer::Return
            && let [.., caller, _] = &mut task.stack.frames[..]
            && caller.resumes_at(step.to, step.address)
        {
            caller.waits_at = NO_ADDRESS;
            return self.pop(task, Exit::Return);
        }
        self.follow_rare(task, step);
    }

    #[inline(never)]
    fn follow_rare(&mut self, task: &mut Task<O::State>, step: &Step) {
        match step.transfer {
            Transfer::Local => {}
            Transfer::Call => self.call(task, step, Entry::Call),
            Transfer::LocalCall => self.call(task, step, Entry::Jump),
            Transfer::Trap => {
                if self.callees[step.from as usize].is_user() {
                    task.user_name = task.context.thread;
                }
                self.call(task, step, Entry::External);
            }
            Transfer::TailCall => self.replace_frame(task, step.to, Entry::TailCall),
            Transfer::ToPart => {
                self.truncate(task, task.function_depth() + 1, Exit::TailCall);
                self.push(task, step.to, Entry::Part);
            }
            Transfer::Jump => {
                self.jump(task, step, task.stack.frames.len() - task.function_depth())
            }
            Transfer::IndirectJump => self.jump(task, step, SEARCH_DEPTH),
            Transfer::Return => self.unmatched_return(task, step),
            Transfer::Switch => self.switch(task, step),
            Transfer::Resume => self.resume(task, step),
        }
    }

    /// Gives the pending instructions to their function, which control may have fallen into.
    #[inline]
    fn flush_instructions(&mut self, task: &mut Task<O::State>) {
        let (all, selected, function) = mem::take(&mut task.pending);
        if task.top().is_none_or(|top| top.function != function) {
            self.fall_into(task, function);
        }
        let selected = if self.callees[function as usize].is_selected { selected } else { 0 };
        task.context.instructions += all;
        task.stack.counters.instructions += all;
        task.stack.counters.selected += selected;
        let (call, state) = task.top_call(&self.callees);
        self.observer.run(call, selected, state);
    }

    #[cold]
    fn fall_into(&mut self, task: &mut Task<O::State>, function: FunctionId) {
        let Some(entry) = task.top().map(|top| top.entry) else {
            return self.begin(task, function, Entry::Unseen);
        };
        self.pop(task, Exit::TailCall);
        self.push(task, function, if entry == Entry::Part { entry } else { Entry::Jump });
    }

    #[inline]
    fn call(&mut self, task: &mut Task<O::State>, step: &Step, entry: Entry) {
        if let Some(top) = task.top() {
            top.waits_at = step.address;
            if step.role == Role::SetJump {
                top.setjmp_at = step.address;
            } else if step.role == Role::ResumeUnwind {
                let base = task.function_depth();
                for frame in &mut task.stack.frames[base..] {
                    frame.is_unwound = true;
                }
            }
        }
        if task.stack.frames.len() >= MAX_DEPTH {
            return self.restart_stack(task, step.to, entry);
        }
        self.push(task, step.to, entry);
    }

    fn replace_frame(&mut self, task: &mut Task<O::State>, function: FunctionId, entry: Entry) {
        self.truncate(task, task.function_depth(), Exit::TailCall);
        self.push(task, function, entry);
    }

    /// A jump to the middle of an open call leaves the frames above that.
    fn jump(&mut self, task: &mut Task<O::State>, step: &Step, max_frames: usize) {
        match task.find(max_frames, |frame| frame.function == step.to && !frame.is_unwound) {
            Some(depth) => self.return_to(task, depth),
            None => self.replace_frame(task, step.to, Entry::Jump),
        }
    }

    /// A return that does not simply go one frame down.
    fn unmatched_return(&mut self, task: &mut Task<O::State>, step: &Step) {
        let base = task.function_depth();
        if step.to == UNTRACED {
            self.truncate(task, base, Exit::Return);
            return self.push(task, UNTRACED, Entry::External);
        }
        if step.is_to_start {
            // A retpoline's target, or the code that ends a signal handler.
            return self.replace_frame(task, step.to, Entry::TailCall);
        }
        if self.resume_waiting(task, step) {
            return;
        }
        if base == 0 {
            self.infer(task, step);
        } else if task.stack.frames[base].entry == Entry::External {
            self.truncate(task, base, Exit::Return);
            self.push(task, step.to, Entry::Jump);
        } else {
            self.unwind(task, step);
        }
    }

    fn switch(&mut self, task: &mut Task<O::State>, step: &Step) {
        if step.is_to_start {
            self.suspend(task);
            return self.begin(task, step.to, Entry::TailCall);
        }
        let is_setjmp = |it: &Frame| it.function == step.to && is_next(it.setjmp_at, step.address);
        // Most switches are to another stack, even where this one waits at the same place.
        if let Some(depth) = task.find(usize::MAX, is_setjmp) {
            self.return_to(task, depth);
        } else if !self.resume_suspended(task, step) {
            self.unwind(task, step);
        }
    }

    /// No frame waits at a step's target. So an exception lands there, or the stack is a new one.
    fn unwind(&mut self, task: &mut Task<O::State>, step: &Step) {
        if let Some(depth) = task.find(usize::MAX, |it| it.function == step.to && !it.is_unwound) {
            return self.return_to(task, depth);
        }
        self.suspend(task);
        self.begin(task, step.to, Entry::Unseen);
    }

    fn resume(&mut self, task: &mut Task<O::State>, step: &Step) {
        let user = task.find(SEARCH_DEPTH, |it| self.callees[it.function as usize].is_user());
        if step.to == UNTRACED && step.from != UNTRACED {
            self.truncate(task, task.function_depth(), Exit::Return);
            return self.push(task, UNTRACED, Entry::External);
        }
        let is_waiting = |frame: &Frame| frame.resumes_at(step.to, step.address);
        if let Some(depth) = task.find(SEARCH_DEPTH, is_waiting) {
            return self.return_to(task, depth);
        }
        let entry = if step.is_to_start { Entry::External } else { Entry::Unseen };
        if !self.callees[step.to as usize].is_user() && step.from != UNTRACED {
            // The kernel returns to itself, and not to where it was interrupted.
            return match task.find(SEARCH_DEPTH, |frame| frame.function == step.to) {
                Some(depth) => self.return_to(task, depth),
                None if task.function_depth() == 0 && !step.is_to_start => self.infer(task, step),
                None => self.replace_frame(task, step.to, Entry::Jump),
            };
        }
        // An exec renames the thread.
        let is_renamed = task.user_name.is_some_and(|it| Some(it) != task.context.thread);
        let is_new = is_renamed || step.role == Role::ProgramStart || user >= Some(MAX_DEPTH);
        let function_at = |depth: usize| task.stack.frames[depth].function;
        match user {
            // A signal handler or a callback runs above the frames that wait.
            Some(depth) if step.is_to_start && !is_new => {
                self.truncate(task, depth + 1, Exit::Return);
                self.push(task, step.to, Entry::External);
            }
            Some(depth) if function_at(depth) == step.to && !is_new => self.return_to(task, depth),
            None if step.from != UNTRACED && !step.is_to_start => self.infer(task, step),
            _ if is_new => self.restart_stack(task, step.to, entry),
            _ if self.resume_suspended(task, step) => {}
            Some(_) => {
                self.suspend(task);
                self.begin(task, step.to, entry);
            }
            None => self.restart_stack(task, step.to, entry),
        }
    }

    /// Goes on in the frame that waits at a step's target, if any does.
    fn resume_waiting(&mut self, task: &mut Task<O::State>, step: &Step) -> bool {
        let Some(depth) = task.find(usize::MAX, |it| it.resumes_at(step.to, step.address)) else {
            return self.resume_suspended(task, step);
        };
        self.return_to(task, depth);
        true
    }

    /// Switches to the suspended stack that waits at a step's target, if any does.
    fn resume_suspended(&mut self, task: &mut Task<O::State>, step: &Step) -> bool {
        let (pid, bit) = (task.pid(), 1 << (step.to % u128::BITS));
        let is_waiting = |frame: &Frame| frame.resumes_at(step.to, step.address);
        let index = self.suspended.iter().position(|it| {
            let mut frames = it.stack.frames.iter().rev().take(SUSPENDED_SEARCH_DEPTH);
            it.functions & bit != 0 && it.pid == pid && frames.any(is_waiting)
        });
        let Some(Suspended { mut stack, .. }) = index.and_then(|it| self.suspended.remove(it))
        else {
            return false;
        };
        self.suspended_frames -= stack.frames.len();
        self.suspend(task);
        let (then, now) = (stack.counters.now, task.stack.counters.now.max(stack.counters.now));
        stack.counters.off_cpu += if then == 0 { 0 } else { now - then };
        stack.counters.now = now;
        task.stack = stack;
        let (stack, state) = task.view(&self.callees);
        self.observer.resume(stack, state);
        if let Some(it) = task.find(SUSPENDED_SEARCH_DEPTH, is_waiting) {
            self.return_to(task, it);
        }
        true
    }

    /// Sets a thread's stack aside, and leaves it an empty one.
    fn suspend(&mut self, task: &mut Task<O::State>) {
        if task.stack.frames.is_empty() {
            return self.end(task);
        }
        let (stack, state) = task.view(&self.callees);
        self.observer.suspend(stack, state);
        let stack = take_stack(task);
        let searched = stack.frames.iter().rev().take(SUSPENDED_SEARCH_DEPTH);
        let functions = searched.fold(0, |bits, it| bits | 1 << (it.function % u128::BITS));
        self.suspended_frames += stack.frames.len();
        self.suspended.push_back(Suspended {
            stack,
            context: task.context,
            pid: task.pid(),
            functions,
        });
        while self.suspended.len() > MAX_SUSPENDED || self.suspended_frames > MAX_SUSPENDED_FRAMES {
            self.evict_oldest();
        }
    }

    fn evict_oldest(&mut self) {
        if let Some(Suspended { stack, context, .. }) = self.suspended.pop_front() {
            self.suspended_frames -= stack.frames.len();
            self.end(&mut Task { stack, context, ..Task::default() });
        }
    }

    /// Forgets a thread's stack, and those that it may have switched to unseen.
    pub(super) fn discard_stacks(&mut self, task: &mut Task<O::State>) {
        self.end(task);
        for _ in 0..self.suspended.len() {
            if self.suspended[0].pid == task.pid() {
                self.evict_oldest();
            } else {
                self.suspended.rotate_left(1);
            }
        }
    }

    fn end(&mut self, task: &mut Task<O::State>) {
        if task.pending.0 != 0 {
            self.flush_instructions(task);
        }
        self.truncate(task, 0, Exit::Unseen);
        if let Stack { origin: Some(_), state, .. } = take_stack(task) {
            self.observer.finish(state);
        }
    }

    #[cold]
    fn restart_stack(&mut self, task: &mut Task<O::State>, function: FunctionId, entry: Entry) {
        self.end(task);
        self.begin(task, function, entry);
    }

    /// Gives a new stack its first frame, above the callers that an earlier pass found.
    fn begin(&mut self, task: &mut Task<O::State>, function: FunctionId, entry: Entry) {
        let origin = (task.context.index, task.steps);
        task.stack.origin = Some((origin, task.stack.counters.now));
        let callers = self.known_callers.remove(&origin).unwrap_or_default();
        for (caller, waits_at) in callers.into_iter().rev() {
            self.push(task, caller, Entry::Unseen);
            if let Some(top) = task.top() {
                top.waits_at = waits_at;
            }
        }
        self.push(task, function, entry);
    }

    /// The outermost known call returns, which shows its caller.
    fn infer(&mut self, task: &mut Task<O::State>, step: &Step) {
        let Some((origin, now)) = task.stack.origin else {
            return self.begin(task, step.to, Entry::Unseen);
        };
        self.truncate(task, 0, Exit::Return);
        if let Some(callers) = self.found_callers.as_mut().map(|it| it.entry(origin).or_default())
            && callers.len() < MAX_DEPTH / 2
        {
            callers.push((step.to, step.address));
        }
        let frame = self.frame(task, step.to, Entry::Unseen);
        task.stack.frames.push(Frame { start: Counters { now, ..Counters::default() }, ..frame });
        let (call, state) = task.top_call(&self.callees);
        self.observer.infer(call, state);
    }

    fn return_to(&mut self, task: &mut Task<O::State>, depth: usize) {
        let exit = if task.function_depth() <= depth + 1 { Exit::Return } else { Exit::Unwind };
        self.truncate(task, depth + 1, exit);
        task.stack.frames[depth].waits_at = NO_ADDRESS;
    }

    #[inline]
    fn frame(&self, task: &Task<O::State>, function: FunctionId, entry: Entry) -> Frame {
        // What is not traced is wanted if its caller is.
        let caller = || task.stack.frames.last().map_or(UNTRACED, |caller| caller.function);
        let judged = if function == UNTRACED { caller() } else { function };
        let is_selected = task.is_selected && self.callees[judged as usize].is_selected;
        let (waits_at, setjmp_at, start) = (NO_ADDRESS, NO_ADDRESS, task.stack.counters);
        Frame { function, entry, is_selected, is_unwound: false, waits_at, setjmp_at, start }
    }

    #[inline]
    fn push(&mut self, task: &mut Task<O::State>, function: FunctionId, entry: Entry) {
        let frame = self.frame(task, function, entry);
        task.stack.frames.push(frame);
        let (call, state) = task.top_call(&self.callees);
        self.observer.enter(call, state);
    }

    #[inline]
    fn pop(&mut self, task: &mut Task<O::State>, exit: Exit) {
        let (call, state) = task.top_call(&self.callees);
        self.observer.leave(call, exit, state);
        task.stack.frames.pop();
    }

    fn truncate(&mut self, task: &mut Task<O::State>, depth: usize, exit: Exit) {
        while task.stack.frames.len() > depth {
            self.pop(task, exit);
        }
    }
}

fn take_stack<S: Default>(task: &mut Task<S>) -> Stack<S> {
    let counters = Counters { now: task.stack.counters.now, ..Counters::default() };
    mem::replace(&mut task.stack, Stack { counters, ..Stack::default() })
}
