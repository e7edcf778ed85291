//! The tracer of one core: instructions in, packets and the truth out.

use fastrand::Rng;
use hwtrace_abi::Tid;
use hwtrace_etm::flow::BranchKind;
use hwtrace_etm::{Address, Context, Exception, Packet};
use hwtrace_time::Counter;

use super::options::{Options, ThreadId};
use super::output::Output;
use crate::listing::{Executed, Op};

/// The first P0 element after so many ticks has a timestamp. An instruction takes one tick.
pub const TIMESTAMP_PERIOD: u64 = 200;
const REMEMBERED_CALLS: usize = 3;

/// A branch that was taken, as a decoder should tell it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branch {
    /// The kind.
    pub kind: BranchKind,
    /// Its address.
    pub ip: Option<u64>,
    /// Its target, if the trace or the code tells that.
    pub target: Option<u64>,
    /// The instructions since the last branch.
    pub instructions: u32,
    /// Whether tracing stopped there.
    pub stops: bool,
}

/// A place in the code, and who is there.
#[derive(Clone, Copy, Debug)]
pub(super) struct Location {
    pub(super) address: Address,
    pub(super) is_kernel: bool,
    pub(super) tid: Tid,
}

#[derive(Clone, Debug)]
pub(super) struct Tracer {
    options: Options,
    is_64_bit: bool,
    out: Output,
    rng: Rng,
    pub(super) now: u64,
    stamped: u64,
    is_synced: bool,
    /// The next instruction.
    location: Location,
    /// The context that was stated last, with all its ids.
    stated: Option<Context>,
    /// The target that has yet to be stated.
    target: Option<Address>,
    /// The N atoms for which a source address may yet stand.
    untaken: usize,
    returns: Vec<Address>,
    /// The instructions since the last P0 element, since the last branch, and in all.
    since_element: u32,
    since_branch: u32,
    pub(super) instructions: u64,
    pub(super) branches: Vec<(Counter, Tid, Branch)>,
}

impl Tracer {
    pub(super) fn new(options: Options, is_64_bit: bool, seed: u64) -> Self {
        Self {
            options,
            is_64_bit,
            out: Output::new(options, !seed),
            rng: Rng::with_seed(seed),
            now: 1 << 40,
            stamped: 0,
            is_synced: false,
            location: Location { address: Address::default(), is_kernel: false, tid: Tid(0) },
            stated: None,
            target: None,
            untaken: 0,
            returns: Vec::new(),
            since_element: 0,
            since_branch: 0,
            instructions: 0,
            branches: Vec::new(),
        }
    }

    /// The driver switches it off, once it has left traced code. Gives its bytes.
    pub(super) fn power_off(&mut self) -> Vec<u8> {
        self.is_synced = false;
        self.out.take()
    }

    /// Control arrives in traced code.
    pub(super) fn enter(&mut self, location: Location) {
        if !self.is_synced || self.out.needs_sync() {
            self.sync();
        }
        self.location = location;
        self.returns.clear();
        self.out.put(Packet::TraceOn);
        self.state_address(location.address, true);
        self.stamp();
        self.note(BranchKind::TraceStart, None, Some(location.address.value()), false);
    }

    /// An instruction other than SVC has run, and `next` is to run.
    pub(super) fn retire(&mut self, step: &Executed, next: Location) {
        let is_element = self.execute(step, next.address, false);
        let is_elsewhere =
            (next.is_kernel, next.tid) != (self.location.is_kernel, self.location.tid);
        self.location = next;
        if !is_element {
            return;
        }
        if is_elsewhere && self.target.is_none() {
            self.flush();
            let context = self.context(false);
            self.out.put(Packet::Context(context));
        }
        if self.out.needs_sync() {
            // The address that goes with a sync may be the only one for the last branch.
            self.target.take_if(|_| self.rng.bool());
            self.sync();
            self.state_address(next.address, true);
            self.stamp();
        } else if is_elsewhere || self.now - self.stamped >= TIMESTAMP_PERIOD {
            self.stamp();
        }
    }

    /// A branch has been taken, and tracing stops.
    pub(super) fn leave(&mut self, step: &Executed, target: Address) {
        self.execute(step, target, true);
        self.flush();
        self.stamp();
    }

    /// A system call or an interrupt. Its handler may be out of the trace.
    pub(super) fn exception(&mut self, call: Option<&Executed>, handler: Option<Location>) {
        let here = self.location.address;
        let (kind, number, resume) = match call {
            Some(call) => {
                self.count();
                (BranchKind::Syscall, Exception::CALL, Address::new(call.end, here.is_t32()))
            }
            None => (BranchKind::Interrupt, Exception::IRQ, here),
        };
        let mut exception = Exception::new(number);
        exception.is_at_target = self.options.merges_addresses && self.target == Some(resume);
        self.target.take_if(|_| exception.is_at_target);
        self.flush();
        let context = if exception.is_at_target { self.context(false) } else { None };
        self.out.element(&[Packet::Exception(exception), Packet::Address(resume, context)]);
        let target = handler.map(|location| location.address);
        self.note(kind, Some(here.value()), target.map(Address::value), target.is_none());
        (self.location, self.target) = (handler.unwrap_or(self.location), target);
        self.stamp();
    }

    /// The transaction that has just started fails, and execution goes on after its TSTART.
    pub(super) fn abort(&mut self) {
        let here = self.location.address;
        self.flush();
        self.out.element(&[Packet::Exception(Exception::new(Exception::TRANSACTION_FAILURE))]);
        self.note(BranchKind::Abort, Some(here.value()), Some(here.value()), false);
        self.target = Some(here);
    }

    /// Says whether the instruction is a P0 element.
    fn execute(&mut self, step: &Executed, next: Address, stops: bool) -> bool {
        self.count();
        match step.op {
            Op::Branch(kind) if step.is_taken => self.branch(step, kind, next, stops),
            Op::Branch(_) => _ = self.element(false, next, true),
            Op::Barrier => _ = self.element(true, next, false),
            Op::Wait if self.options.is_ete => _ = self.element(true, next, false),
            Op::TransactionStart => {
                self.element(true, next, false);
                self.out.element(&[Packet::TransactionStart]);
            }
            Op::TransactionCommit => {
                self.put(Packet::TransactionCommit);
                return false;
            }
            Op::PtWrite => {
                self.put(Packet::Instrumentation { level: 0, value: step.ip });
                return false;
            }
            Op::Plain | Op::Wait => return false,
        }
        true
    }

    fn branch(&mut self, step: &Executed, kind: BranchKind, target: Address, stops: bool) {
        let kind = if kind == BranchKind::Sysret { BranchKind::InterruptReturn } else { kind };
        let is_direct =
            matches!(kind, BranchKind::Conditional | BranchKind::Jump | BranchKind::Call);
        // A Q could not tell a branch to the next instruction from one that was not taken.
        let has_choice = kind != BranchKind::InterruptReturn && target.value() != step.end;
        let is_stated = self.element(true, target, has_choice);
        if kind == BranchKind::InterruptReturn && !self.options.is_ete {
            self.out.put(Packet::ExceptionReturn);
        }
        let is_foreseen = !is_stated
            && kind == BranchKind::Return
            && self.returns.pop_if(|top| *top == target).is_some();
        if kind.is_call() && self.options.has_return_stack() {
            self.returns.push(Address::new(step.end, self.location.address.is_t32()));
            self.returns.drain(..self.returns.len().saturating_sub(REMEMBERED_CALLS));
        }
        let is_known = is_stated || is_foreseen || is_direct && !self.options.branch_broadcast;
        let is_withheld = stops && !is_known && !is_direct && self.rng.bool();
        self.target = (!is_known && !is_withheld).then_some(target);
        self.note(kind, Some(step.ip), (!is_withheld).then_some(target.value()), stops);
    }

    /// Writes an atom or, if it `has_choice`, what may stand for one. Says whether that has the target.
    fn element(&mut self, is_taken: bool, next: Address, has_choice: bool) -> bool {
        let instructions = Some(std::mem::take(&mut self.since_element));
        if self.options.q_elements && has_choice && self.rng.u8(..8) == 0 {
            self.flush();
            let address = Some(next).filter(|_| self.rng.bool());
            self.out.element(&[Packet::Q { instructions, address }]);
            self.target = address.is_none().then_some(next);
            self.flush();
            return true;
        }
        self.state_target();
        if self.options.source_addresses && !is_taken {
            self.untaken += 1;
        } else if self.options.source_addresses && has_choice && self.rng.bool() {
            self.untaken = 0;
            self.out.element(&[Packet::SourceAddress(self.location.address)]);
        } else {
            self.flush();
            self.out.atom(is_taken);
        }
        false
    }

    fn count(&mut self) {
        self.now += 1;
        self.instructions += 1;
        self.since_element += 1;
        self.since_branch += 1;
    }

    fn note(&mut self, kind: BranchKind, ip: Option<u64>, target: Option<u64>, stops: bool) {
        let instructions = std::mem::take(&mut self.since_branch);
        self.since_element = 0;
        if self.options.lists_branches {
            let branch = Branch { kind, ip, target, instructions, stops };
            self.branches.push((Counter(self.now), self.location.tid, branch));
        }
    }

    fn sync(&mut self) {
        self.flush();
        self.out.sync();
        self.returns.clear();
        (self.is_synced, self.stated) = (true, None);
    }

    fn stamp(&mut self) {
        self.stamped = self.now;
        if self.options.timestamps {
            self.put(Packet::Timestamp { value: self.now, cycles: None });
        }
    }

    fn put(&mut self, packet: Packet) {
        self.flush();
        self.out.put(packet);
    }

    fn flush(&mut self) {
        self.state_target();
        for _ in 0..std::mem::take(&mut self.untaken) {
            self.out.atom(false);
        }
    }

    fn state_target(&mut self) {
        if let Some(target) = self.target.take() {
            self.state_address(target, false);
        }
    }

    fn state_address(&mut self, address: Address, needs_context: bool) {
        let context = self.context(needs_context);
        self.out.put(Packet::Address(address, context));
    }

    /// The context to state, if it `is_needed` or has changed. Ids that have not are left out.
    fn context(&mut self, is_needed: bool) -> Option<Context> {
        let (tid, thread_id) = (Some(self.location.tid.0), self.options.thread_id);
        let kernel_level = if thread_id == ThreadId::Vmid { 2 } else { 1 };
        let mut new =
            Context::new(kernel_level * u8::from(self.location.is_kernel), self.is_64_bit);
        new.context_id = tid.filter(|_| thread_id == ThreadId::ContextId);
        new.vmid = tid.filter(|_| thread_id == ThreadId::Vmid);
        let old = self.stated.replace(new);
        let is_due = is_needed || old != Some(new);
        if old.is_some_and(|old| (old.vmid, old.context_id) == (new.vmid, new.context_id)) {
            (new.vmid, new.context_id) = (None, None);
        }
        is_due.then_some(new)
    }
}
