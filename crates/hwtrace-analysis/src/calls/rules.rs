//! How each step changes a thread's stack.
//!
//! The trace has no stack pointer, and programs do not always return to where they called from. So
//! control goes to the frame that is waiting at its target, on this stack or on a suspended one.

use std::collections::VecDeque;
use std::mem;

use hwtrace::{Pid, Thread};
use rustc_hash::FxHashMap;

use super::observer::Observer;
use super::stack::{Call, CallStack, Counters, Entry, Exit, Frame, NOWHERE, Runner, is_next};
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
    runner: Runner,
    pid: Option<Pid>,
    /// A bit for each function that is searched, modulo 128.
    functions: u128,
}

/// A thread under all its names.
#[derive(Default)]
pub(super) struct Lane<S> {
    pub(super) runner: Runner,
    pub(super) stack: Stack<S>,
    /// Whether its present time, CPU and name pass the filter.
    pub(super) is_selected: bool,
    /// The instructions since its last step, those of them that passed, and their function.
    pending: (u64, u64, FunctionId),
    steps: u64,
    /// As it was named when it last left user space.
    user_name: Option<Thread>,
}

impl<S> Lane<S> {
    #[inline]
    pub(super) fn add_instructions(&mut self, count: u32, function: FunctionId) {
        self.pending.0 += u64::from(count);
        self.pending.1 += u64::from(count) * u64::from(self.is_selected);
        self.pending.2 = function;
    }

    fn pid(&self) -> Option<Pid> {
        self.runner.thread.and_then(Thread::pid)
    }

    fn top(&mut self) -> Option<&mut Frame> {
        self.stack.frames.last_mut()
    }

    /// The depth of the innermost frame that is not a part of another.
    #[inline]
    fn owner(&self) -> usize {
        self.stack.frames.iter().rposition(|frame| frame.entry != Entry::Part).unwrap_or(0)
    }

    #[inline]
    fn find(&self, reach: usize, is_wanted: impl FnMut(&Frame) -> bool) -> Option<usize> {
        let frames = &self.stack.frames;
        let from_top = frames.iter().rev().take(reach).position(is_wanted)?;
        Some(frames.len() - 1 - from_top)
    }

    /// The stack as an observer sees it, and the observer's state.
    #[inline]
    pub(super) fn show<'s, 'r>(
        &'s mut self,
        callees: &'s [Callee<'r>],
    ) -> (CallStack<'s, 'r>, &'s mut S) {
        let Stack { frames, counters, state, .. } = &mut self.stack;
        (CallStack { runner: &self.runner, counters, frames, callees }, state)
    }

    #[inline]
    fn show_top<'s, 'r>(&'s mut self, callees: &'s [Callee<'r>]) -> (Call<'s, 'r>, &'s mut S) {
        let (stack, state) = self.show(callees);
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
    pub(super) fn follow(&mut self, lane: &mut Lane<O::State>, step: &Step) {
        lane.steps += 1;
        if step.from != UNTRACED {
            lane.add_instructions(step.instructions, step.from);
            self.settle(lane);
        } else if lane.pending.0 != 0 {
            self.settle(lane);
        }
        // Comparisons are predicted better than a table of jumps.
        if step.transfer == Transfer::Call {
            return self.call(lane, step, Entry::Call);
        }
        if step.transfer == Transfer::Return
            && let [.., caller, _] = &mut lane.stack.frames[..]
            && caller.goes_on_at(step.to, step.address)
        {
            caller.waits_at = NOWHERE;
            return self.pop(lane, Exit::Return);
        }
        self.follow_rare(lane, step);
    }

    #[inline(never)]
    fn follow_rare(&mut self, lane: &mut Lane<O::State>, step: &Step) {
        match step.transfer {
            Transfer::Local => {}
            Transfer::Call => self.call(lane, step, Entry::Call),
            Transfer::LocalCall => self.call(lane, step, Entry::Jump),
            Transfer::Trap => {
                if self.callees[step.from as usize].is_user() {
                    lane.user_name = lane.runner.thread;
                }
                self.call(lane, step, Entry::External);
            }
            Transfer::TailCall => self.take_over(lane, step.to, Entry::TailCall),
            Transfer::ToPart => {
                self.truncate(lane, lane.owner() + 1, Exit::TailCall);
                self.push(lane, step.to, Entry::Part);
            }
            Transfer::Jump => self.jump(lane, step, lane.stack.frames.len() - lane.owner()),
            Transfer::IndirectJump => self.jump(lane, step, SEARCH_DEPTH),
            Transfer::Return => self.go_back(lane, step),
            Transfer::Switch => self.switch(lane, step),
            Transfer::Resume => self.resume(lane, step),
        }
    }

    /// Gives the pending instructions to their function, which control may have fallen into.
    #[inline]
    fn settle(&mut self, lane: &mut Lane<O::State>) {
        let (all, selected, function) = mem::take(&mut lane.pending);
        if lane.top().is_none_or(|top| top.function != function) {
            self.fall_into(lane, function);
        }
        let selected = if self.callees[function as usize].is_selected { selected } else { 0 };
        lane.runner.instructions += all;
        lane.stack.counters.instructions += all;
        lane.stack.counters.selected += selected;
        let (call, state) = lane.show_top(&self.callees);
        self.observer.run(call, selected, state);
    }

    #[cold]
    fn fall_into(&mut self, lane: &mut Lane<O::State>, function: FunctionId) {
        let Some(entry) = lane.top().map(|top| top.entry) else {
            return self.begin(lane, function, Entry::Unseen);
        };
        self.pop(lane, Exit::TailCall);
        self.push(lane, function, if entry == Entry::Part { entry } else { Entry::Jump });
    }

    #[inline]
    fn call(&mut self, lane: &mut Lane<O::State>, step: &Step, entry: Entry) {
        if let Some(top) = lane.top() {
            top.waits_at = step.address;
            if step.role == Role::SetJump {
                top.setjmp_at = step.address;
            } else if step.role == Role::ResumeUnwind {
                let owner = lane.owner();
                lane.stack.frames[owner..].iter_mut().for_each(|frame| frame.is_unwound = true);
            }
        }
        if lane.stack.frames.len() >= MAX_DEPTH {
            return self.begin_again(lane, step.to, entry);
        }
        self.push(lane, step.to, entry);
    }

    fn take_over(&mut self, lane: &mut Lane<O::State>, function: FunctionId, entry: Entry) {
        self.truncate(lane, lane.owner(), Exit::TailCall);
        self.push(lane, function, entry);
    }

    /// A jump to the middle of an open call leaves the frames above that.
    fn jump(&mut self, lane: &mut Lane<O::State>, step: &Step, reach: usize) {
        match lane.find(reach, |frame| frame.function == step.to && !frame.is_unwound) {
            Some(depth) => self.return_to(lane, depth),
            None => self.take_over(lane, step.to, Entry::Jump),
        }
    }

    /// A return that does not simply go one frame down.
    fn go_back(&mut self, lane: &mut Lane<O::State>, step: &Step) {
        let owner = lane.owner();
        if step.to == UNTRACED {
            self.truncate(lane, owner, Exit::Return);
            return self.push(lane, UNTRACED, Entry::External);
        }
        if step.is_to_start {
            // A retpoline's target, or the code that ends a signal handler.
            return self.take_over(lane, step.to, Entry::TailCall);
        }
        if self.go_on(lane, step) {
            return;
        }
        if owner == 0 {
            self.infer(lane, step);
        } else if lane.stack.frames[owner].entry == Entry::External {
            self.truncate(lane, owner, Exit::Return);
            self.push(lane, step.to, Entry::Jump);
        } else {
            self.unwind(lane, step);
        }
    }

    fn switch(&mut self, lane: &mut Lane<O::State>, step: &Step) {
        if step.is_to_start {
            self.suspend(lane);
            return self.begin(lane, step.to, Entry::TailCall);
        }
        let is_setjmp = |it: &Frame| it.function == step.to && is_next(it.setjmp_at, step.address);
        // Most switches are to another stack, even where this one waits at the same place.
        if let Some(depth) = lane.find(usize::MAX, is_setjmp) {
            self.return_to(lane, depth);
        } else if !self.wake(lane, step) {
            self.unwind(lane, step);
        }
    }

    /// No frame waits at a step's target. So an exception lands there, or the stack is a new one.
    fn unwind(&mut self, lane: &mut Lane<O::State>, step: &Step) {
        if let Some(depth) = lane.find(usize::MAX, |it| it.function == step.to && !it.is_unwound) {
            return self.return_to(lane, depth);
        }
        self.suspend(lane);
        self.begin(lane, step.to, Entry::Unseen);
    }

    fn resume(&mut self, lane: &mut Lane<O::State>, step: &Step) {
        let user = lane.find(SEARCH_DEPTH, |it| self.callees[it.function as usize].is_user());
        if step.to == UNTRACED && step.from != UNTRACED {
            self.truncate(lane, lane.owner(), Exit::Return);
            return self.push(lane, UNTRACED, Entry::External);
        }
        let is_waiting = |frame: &Frame| frame.goes_on_at(step.to, step.address);
        if let Some(depth) = lane.find(SEARCH_DEPTH, is_waiting) {
            return self.return_to(lane, depth);
        }
        let entry = if step.is_to_start { Entry::External } else { Entry::Unseen };
        if !self.callees[step.to as usize].is_user() && step.from != UNTRACED {
            // The kernel returns to itself, and not to where it was interrupted.
            return match lane.find(SEARCH_DEPTH, |frame| frame.function == step.to) {
                Some(depth) => self.return_to(lane, depth),
                None if lane.owner() == 0 && !step.is_to_start => self.infer(lane, step),
                None => self.take_over(lane, step.to, Entry::Jump),
            };
        }
        // An exec renames the thread.
        let is_renamed = lane.user_name.is_some_and(|it| Some(it) != lane.runner.thread);
        let is_new = is_renamed || step.role == Role::ProgramStart || user >= Some(MAX_DEPTH);
        let function_at = |depth: usize| lane.stack.frames[depth].function;
        match user {
            // A signal handler or a callback runs above the frames that wait.
            Some(depth) if step.is_to_start && !is_new => {
                self.truncate(lane, depth + 1, Exit::Return);
                self.push(lane, step.to, Entry::External);
            }
            Some(depth) if function_at(depth) == step.to && !is_new => self.return_to(lane, depth),
            None if step.from != UNTRACED && !step.is_to_start => self.infer(lane, step),
            _ if is_new => self.begin_again(lane, step.to, entry),
            _ if self.wake(lane, step) => {}
            Some(_) => {
                self.suspend(lane);
                self.begin(lane, step.to, entry);
            }
            None => self.begin_again(lane, step.to, entry),
        }
    }

    /// Goes on in the frame that waits at a step's target, if any does.
    fn go_on(&mut self, lane: &mut Lane<O::State>, step: &Step) -> bool {
        let depth = lane.find(usize::MAX, |frame| frame.goes_on_at(step.to, step.address));
        depth.map(|depth| self.return_to(lane, depth)).is_some() || self.wake(lane, step)
    }

    /// Switches to the suspended stack that waits at a step's target, if any does.
    fn wake(&mut self, lane: &mut Lane<O::State>, step: &Step) -> bool {
        let (pid, bit) = (lane.pid(), 1 << (step.to % u128::BITS));
        let is_waiting = |frame: &Frame| frame.goes_on_at(step.to, step.address);
        let index = self.suspended.iter().position(|it| {
            let mut frames = it.stack.frames.iter().rev().take(SUSPENDED_SEARCH_DEPTH);
            it.functions & bit != 0 && it.pid == pid && frames.any(is_waiting)
        });
        let Some(Suspended { mut stack, .. }) = index.and_then(|it| self.suspended.remove(it))
        else {
            return false;
        };
        self.suspended_frames -= stack.frames.len();
        self.suspend(lane);
        let (then, now) = (stack.counters.now, lane.stack.counters.now.max(stack.counters.now));
        stack.counters.off_cpu += if then == 0 { 0 } else { now - then };
        stack.counters.now = now;
        lane.stack = stack;
        let (stack, state) = lane.show(&self.callees);
        self.observer.resume(stack, state);
        lane.find(SUSPENDED_SEARCH_DEPTH, is_waiting).inspect(|&it| self.return_to(lane, it));
        true
    }

    /// Sets a thread's stack aside, and leaves it an empty one.
    fn suspend(&mut self, lane: &mut Lane<O::State>) {
        if lane.stack.frames.is_empty() {
            return self.end(lane);
        }
        let (stack, state) = lane.show(&self.callees);
        self.observer.suspend(stack, state);
        let stack = take_stack(lane);
        let searched = stack.frames.iter().rev().take(SUSPENDED_SEARCH_DEPTH);
        let functions = searched.fold(0, |bits, it| bits | 1 << (it.function % u128::BITS));
        self.suspended_frames += stack.frames.len();
        self.suspended.push_back(Suspended {
            stack,
            runner: lane.runner,
            pid: lane.pid(),
            functions,
        });
        while self.suspended.len() > MAX_SUSPENDED || self.suspended_frames > MAX_SUSPENDED_FRAMES {
            self.forget_oldest();
        }
    }

    fn forget_oldest(&mut self) {
        if let Some(Suspended { stack, runner, .. }) = self.suspended.pop_front() {
            self.suspended_frames -= stack.frames.len();
            self.end(&mut Lane { stack, runner, ..Lane::default() });
        }
    }

    /// Forgets a thread's stack, and those that it may have switched to unseen.
    pub(super) fn lose(&mut self, lane: &mut Lane<O::State>) {
        self.end(lane);
        for _ in 0..self.suspended.len() {
            if self.suspended[0].pid == lane.pid() {
                self.forget_oldest();
            } else {
                self.suspended.rotate_left(1);
            }
        }
    }

    fn end(&mut self, lane: &mut Lane<O::State>) {
        if lane.pending.0 != 0 {
            self.settle(lane);
        }
        self.truncate(lane, 0, Exit::Unseen);
        if let Stack { origin: Some(_), state, .. } = take_stack(lane) {
            self.observer.finish(state);
        }
    }

    #[cold]
    fn begin_again(&mut self, lane: &mut Lane<O::State>, function: FunctionId, entry: Entry) {
        self.end(lane);
        self.begin(lane, function, entry);
    }

    /// Gives a new stack its first frame, above the callers that an earlier pass found.
    fn begin(&mut self, lane: &mut Lane<O::State>, function: FunctionId, entry: Entry) {
        let origin = (lane.runner.index, lane.steps);
        lane.stack.origin = Some((origin, lane.stack.counters.now));
        let callers = self.known_callers.remove(&origin).unwrap_or_default();
        for (caller, waits_at) in callers.into_iter().rev() {
            self.push(lane, caller, Entry::Unseen);
            lane.top().into_iter().for_each(|top| top.waits_at = waits_at);
        }
        self.push(lane, function, entry);
    }

    /// The outermost known call returns, which shows its caller.
    fn infer(&mut self, lane: &mut Lane<O::State>, step: &Step) {
        let Some((origin, now)) = lane.stack.origin else {
            return self.begin(lane, step.to, Entry::Unseen);
        };
        self.truncate(lane, 0, Exit::Return);
        if let Some(callers) = self.found_callers.as_mut().map(|it| it.entry(origin).or_default())
            && callers.len() < MAX_DEPTH / 2
        {
            callers.push((step.to, step.address));
        }
        let frame = self.frame(lane, step.to, Entry::Unseen);
        lane.stack.frames.push(Frame { start: Counters { now, ..Counters::default() }, ..frame });
        let (call, state) = lane.show_top(&self.callees);
        self.observer.infer(call, state);
    }

    fn return_to(&mut self, lane: &mut Lane<O::State>, depth: usize) {
        let exit = if lane.owner() <= depth + 1 { Exit::Return } else { Exit::Unwind };
        self.truncate(lane, depth + 1, exit);
        lane.stack.frames[depth].waits_at = NOWHERE;
    }

    #[inline]
    fn frame(&self, lane: &Lane<O::State>, function: FunctionId, entry: Entry) -> Frame {
        // What is not traced is wanted if its caller is.
        let caller = || lane.stack.frames.last().map_or(UNTRACED, |caller| caller.function);
        let judged = if function == UNTRACED { caller() } else { function };
        let is_selected = lane.is_selected && self.callees[judged as usize].is_selected;
        let (waits_at, setjmp_at, start) = (NOWHERE, NOWHERE, lane.stack.counters);
        Frame { function, entry, is_selected, is_unwound: false, waits_at, setjmp_at, start }
    }

    #[inline]
    fn push(&mut self, lane: &mut Lane<O::State>, function: FunctionId, entry: Entry) {
        let frame = self.frame(lane, function, entry);
        lane.stack.frames.push(frame);
        let (call, state) = lane.show_top(&self.callees);
        self.observer.enter(call, state);
    }

    #[inline]
    fn pop(&mut self, lane: &mut Lane<O::State>, exit: Exit) {
        let (call, state) = lane.show_top(&self.callees);
        self.observer.leave(call, exit, state);
        lane.stack.frames.pop();
    }

    fn truncate(&mut self, lane: &mut Lane<O::State>, depth: usize, exit: Exit) {
        while lane.stack.frames.len() > depth {
            self.pop(lane, exit);
        }
    }
}

fn take_stack<S: Default>(lane: &mut Lane<S>) -> Stack<S> {
    let counters = Counters { now: lane.stack.counters.now, ..Counters::default() };
    mem::replace(&mut lane.stack, Stack { counters, ..Stack::default() })
}
