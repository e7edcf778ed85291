//! A sample's call stack: the kernel's chain, and then user frames from whatever was recorded.

use std::fmt;

use hwtrace_abi::{Attr, Body, BranchSampleType, CpuMode, SampleType, Words};
use hwtrace_regs::Arch;
#[cfg(feature = "dwarf")]
use hwtrace_unwind::{ChainFix, End, Unwinder};

use crate::timeline::CodeSpaces;
#[cfg(feature = "dwarf")]
use crate::user_space::UserSpace;
use crate::{Address, Recording, SampleRow, provenance};

/// A call chain's values from here up are no addresses, but say whose addresses follow.
const FIRST_MARKER: u64 = -4095i64 as u64;
const KERNEL_MARKER: u64 = -128i64 as u64;
const USER_MARKER: u64 = -512i64 as u64;
/// A cookie follows, which names a later record.
const DEFERRED_MARKER: u64 = -640i64 as u64;

/// One call in progress. It may stand for several inlined ones: see [`Location::frames`](crate::Location::frames).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StackFrame {
    ip: Address,
    is_return_address: bool,
}

impl StackFrame {
    /// Where the function was interrupted or, in a caller, where it will go on.
    #[inline]
    pub fn ip(self) -> Address {
        self.ip
    }

    /// Whether [`ip`](Self::ip) follows a call.
    pub fn is_return_address(self) -> bool {
        self.is_return_address
    }

    /// The address to [locate](Recording::locate). What follows a call may be another line or function.
    #[inline]
    pub fn lookup_address(self) -> Address {
        self.ip.with_value(self.ip.value().wrapping_sub(self.is_return_address.into()))
    }
}

/// Why a [`Stack`] goes no further.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StackEnd {
    /// `call-chain`: the kernel walked it, and does not say why it stopped.
    CallChain,
    /// `branch-stack`: it came from the hardware's stack of calls, which has only so many entries.
    BranchStack,
    /// `no-user-stack`: the thread has no user space, as in a kernel thread.
    NoUserStack,
    /// `unknown-arch`: the stack was copied, but its architecture is not known or not supported.
    UnknownArch,
    /// `dwarf-is-off`: the stack was copied, but it is unwound only with the Cargo feature `dwarf`.
    DwarfIsOff,
    /// It was unwound from a copy, up to this end, whose name it has. [`End::Root`] is a whole stack.
    #[cfg(feature = "dwarf")]
    Unwound(End),
}

impl StackEnd {
    /// Its name in rows.
    pub fn name(self) -> &'static str {
        match self {
            Self::CallChain => "call-chain",
            Self::BranchStack => "branch-stack",
            Self::NoUserStack => "no-user-stack",
            Self::UnknownArch => "unknown-arch",
            Self::DwarfIsOff => "dwarf-is-off",
            #[cfg(feature = "dwarf")]
            Self::Unwound(end) => end.name(),
        }
    }
}

impl fmt::Display for StackEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The calls that were in progress at a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stack<'s> {
    frames: &'s [StackFrame],
    end: StackEnd,
}

impl<'s> Stack<'s> {
    /// The frames, innermost first: the kernel's, and then those of user space.
    pub fn frames(&self) -> &'s [StackFrame] {
        self.frames
    }

    /// Why there are no more.
    pub fn end(&self) -> StackEnd {
        self.end
    }
}

impl Recording<'_> {
    /// Whether a sample's event recorded call stacks.
    pub fn has_stack(&self, row: &SampleRow) -> bool {
        let known = row.event().and_then(|event| Some(&self.data().events().get(event)?.attr));
        known.or_else(|| Some(self.parse_sample(row)?.1)).is_some_and(records_stacks)
    }

    /// Whether any of its samples' events did.
    pub fn has_stacks(&self) -> bool {
        let mut events = self.data().events().iter().zip(self.sample_counts());
        events.any(|(event, &count)| count > 0 && records_stacks(&event.attr))
    }

    /// A finder of samples' call stacks. Make one for each thread, and keep it: it learns as it goes.
    pub fn stacks(&self) -> Stacks<'_> {
        let (frames, code_spaces) = Default::default();
        let declared_arch = provenance::declared_arch(self.data());
        Stacks {
            recording: self,
            frames,
            #[cfg(feature = "dwarf")]
            unwinder: None,
            code_spaces,
            declared_arch,
        }
    }
}

fn records_stacks(attr: &Attr) -> bool {
    attr.sample_type.intersects(SampleType::CALLCHAIN | SampleType::STACK_USER)
        || attr.sample_type.contains(SampleType::BRANCH_STACK)
            && attr.branch_sample_type.contains(BranchSampleType::CALL_STACK)
}

/// Draws a copy of a stack into the processor's cache all at once. A walk would wait for each line
/// in turn, since each frame tells where the next is.
fn warm(bytes: &[u8]) {
    const LINE: usize = 64;
    std::hint::black_box(bytes.iter().step_by(LINE).fold(0, |sum, byte| sum ^ byte));
}

/// Finds the call stacks of one recording's samples, from [`Recording::stacks`].
///
/// ```
/// # let on_disk = hwtrace_testkit::specimen::dwarf_stacks().write();
/// # let finder = hwtrace::Finder::new().symfs(on_disk.symfs());
/// let recording = hwtrace::Recording::open(&on_disk)?.with_finder(finder);
/// let (mut stacks, mut deepest) = (recording.stacks(), 0);
/// for row in recording.rows() {
///     let Some(stack) = row.as_sample().and_then(|sample| stacks.of(sample)) else { continue };
///     for frame in stack.frames() {
///         println!("{:?}", recording.symbol(frame.lookup_address()));
///     }
///     deepest = stack.frames().len().max(deepest);
/// }
/// assert!(deepest > 1);
/// # Ok::<(), hwtrace::Error>(())
/// ```
#[derive(Debug)]
pub struct Stacks<'r> {
    recording: &'r Recording<'r>,
    frames: Vec<StackFrame>,
    /// Made when first needed, as its caches are large.
    #[cfg(feature = "dwarf")]
    unwinder: Option<Unwinder>,
    code_spaces: CodeSpaces,
    declared_arch: Option<Arch>,
}

impl<'r> Stacks<'r> {
    /// A sample's stack, if its event recorded one.
    pub fn of(&mut self, row: &SampleRow) -> Option<Stack<'_>> {
        let (sample, attr) =
            self.recording.parse_sample(row).filter(|(_, attr)| records_stacks(attr))?;
        let calls = sample
            .branches
            .filter(|_| attr.branch_sample_type.contains(BranchSampleType::CALL_STACK));
        let copies_stack = attr.sample_type.contains(SampleType::STACK_USER);
        self.frames.clear();
        self.push_chain(row, row.mode, sample.callchain.unwrap_or_default(), true);
        let in_kernel = |frame: &StackFrame| frame.ip.is_kernel();
        let kernel_frames = self.frames.iter().take_while(|frame| in_kernel(frame)).count();

        let end = match calls {
            Some(calls) => {
                self.frames.truncate(kernel_frames + 1);
                self.push_ip_if_empty(row);
                let sites = calls.iter().map(|call| row.address(CpuMode::UNKNOWN, call.ip()));
                self.frames.extend(sites.map(|ip| StackFrame { ip, is_return_address: false }));
                StackEnd::BranchStack
            }
            #[cfg(not(feature = "dwarf"))]
            None if copies_stack => {
                // Some recorders unwind as they go, and keep only the chain.
                let has_copy = sample.user_stack.is_some_and(|it| !it.valid_bytes().is_empty());
                if !has_copy && self.frames.len() > kernel_frames {
                    StackEnd::CallChain
                } else {
                    StackEnd::DwarfIsOff
                }
            }
            #[cfg(feature = "dwarf")]
            None if copies_stack => match self.unwind(row, &sample, attr, kernel_frames) {
                Ok(end) => StackEnd::Unwound(end),
                Err(_) if self.frames.len() > kernel_frames => StackEnd::CallChain,
                Err(end) => end,
            },
            None => {
                #[cfg(feature = "dwarf")]
                self.mend_chain(row, &sample, attr, kernel_frames);
                StackEnd::CallChain
            }
        };
        self.push_ip_if_empty(row);
        Some(Stack { frames: &self.frames, end })
    }

    /// Puts unwound frames after the kernel's, or else leaves the chain as it is and says why.
    #[cfg(feature = "dwarf")]
    fn unwind(
        &mut self,
        row: &SampleRow,
        sample: &hwtrace_abi::Sample<'_>,
        attr: &Attr,
        kernel_frames: usize,
    ) -> Result<End, StackEnd> {
        let recording = self.recording;
        let Some(packed) = sample.user_registers else {
            if sample.damage.is_none() && attr.sample_type.contains(SampleType::REGS_USER) {
                return Err(StackEnd::NoUserStack);
            }
            return Err(StackEnd::Unwound(End::MissingRegister));
        };
        let registers =
            recording.unpack(packed, attr.sample_regs_user).ok_or(StackEnd::UnknownArch)?;
        let bytes = sample.user_stack.map_or(&[][..], |stack| stack.valid_bytes());
        warm(bytes);
        let unwinder =
            self.unwinder.get_or_insert_with(|| Unwinder::new(recording.data().endian()));
        let any_address =
            self.code_spaces.settle(recording.timeline(), row.address(CpuMode::USER, 0));
        let backtrace = unwinder.unwind(&registers, bytes, &UserSpace { recording, any_address });
        // Some recorders unwind as they go, and keep the result as the chain.
        if self.frames.len() > kernel_frames + 1
            && (bytes.is_empty() || backtrace.frames().len() <= 1)
        {
            return Err(StackEnd::CallChain);
        }
        self.frames.truncate(kernel_frames);
        self.frames.extend(backtrace.frames().iter().map(|frame| StackFrame {
            ip: any_address.with_value(frame.address()),
            is_return_address: frame.is_return_address(),
        }));
        Ok(backtrace.end())
    }

    /// Corrects what frame pointers say of the caller of the user frame at `first`.
    #[cfg(feature = "dwarf")]
    fn mend_chain(
        &mut self,
        row: &SampleRow,
        sample: &hwtrace_abi::Sample<'_>,
        attr: &Attr,
        first: usize,
    ) {
        let (recording, Some(pc)) = (self.recording, self.frames.get(first).map(|it| it.ip)) else {
            return;
        };
        let (arch, link) = match (self.declared_arch, sample.user_registers) {
            (Some(arch @ (Arch::Riscv32 | Arch::Riscv64)), _) => (arch, None),
            (None | Some(Arch::Aarch64 | Arch::Arm), Some(packed)) => {
                let Some(registers) = recording.unpack(packed, attr.sample_regs_user) else {
                    return;
                };
                // An arm64 kernel gives a 32-bit task's link register under either index.
                let arches = [registers.task_arch(), registers.arch()];
                let link = arches.iter().find_map(|arch| registers.get(arch.return_address()?));
                (registers.task_arch(), link)
            }
            _ => return,
        };
        let user = row.address(CpuMode::USER, pc.value());
        // A guest's frames have no binaries.
        if pc != user {
            return;
        }
        let any_address = self.code_spaces.settle(recording.timeline(), user);
        let second = self.frames.get(first + 1).map(|frame| frame.ip.value());
        let unwinder =
            self.unwinder.get_or_insert_with(|| Unwinder::new(recording.data().endian()));
        let space = UserSpace { recording, any_address };
        match unwinder.check_chain(arch, pc.value(), second, link, &space) {
            Some(ChainFix::InsertCaller(address)) => {
                let caller = StackFrame { ip: pc.with_value(address), is_return_address: true };
                self.frames.insert(first + 1, caller);
            }
            Some(ChainFix::RemoveSecond) => _ = self.frames.remove(first + 1),
            _ => {}
        }
    }

    fn push_ip_if_empty(&mut self, row: &SampleRow) {
        let ip = row.ip().filter(|_| self.frames.is_empty());
        self.frames.extend(ip.map(|ip| StackFrame { ip, is_return_address: false }));
    }

    fn push_chain(
        &mut self,
        row: &SampleRow,
        mut mode: CpuMode,
        chain: Words<'_>,
        may_defer: bool,
    ) {
        let (mut words, mut is_return_address) = (chain.iter(), false);
        while let Some(word) = words.next() {
            match word {
                // A walk of frame pointers may end on the 0 that marks the outermost frame.
                0 => continue,
                1..FIRST_MARKER => {
                    self.frames.push(StackFrame { ip: row.address(mode, word), is_return_address })
                }
                KERNEL_MARKER => mode = CpuMode::KERNEL,
                USER_MARKER => mode = CpuMode::USER,
                DEFERRED_MARKER => {
                    if let Some(rest) =
                        words.next().filter(|_| may_defer).and_then(|cookie| self.deferred(cookie))
                    {
                        self.push_chain(row, CpuMode::USER, rest, false);
                    }
                }
                _ => mode = CpuMode::GUEST_KERNEL,
            }
            is_return_address = word < FIRST_MARKER;
        }
    }

    fn deferred(&self, cookie: u64) -> Option<Words<'r>> {
        let (data, position) =
            (self.recording.data(), self.recording.side_band.deferred_chains.get(&cookie)?);
        match data.parse(data.entries_from(*position).next()?.raw()).ok()?.body {
            Body::DeferredCallchain(deferred) => Some(deferred.callchain),
            _ => None,
        }
    }
}
