//! What a sample must hold for its call stack, its branch stack and its registers.

use std::str::FromStr;

use hwtrace_abi::{Attr, AttrFlags, PmuType, SampleType};
use hwtrace_regs::{Arch, Mask};

use crate::{BranchFilter, Error, Note};

const DEFAULT_STACK: u32 = 8192;
/// The largest multiple of 8 that the kernel takes.
const MAX_STACK: u32 = 65528;

/// How a sample's call stack is found. It parses as perf's `fp`, `dwarf`, `dwarf,BYTES` and `lbr`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CallGraph {
    /// The kernel follows frame pointers. That is cheap, but all code must keep them.
    FramePointers,
    /// Each sample copies the registers and this many bytes of the stack, to be unwound later.
    Dwarf(u32),
    /// An Intel CPU's last branch records hold the innermost calls of user space, up to 32.
    Lbr,
}

impl CallGraph {
    /// [`Dwarf`](Self::Dwarf) with 8 KiB of stack.
    pub const DWARF: Self = Self::Dwarf(DEFAULT_STACK);
}

impl FromStr for CallGraph {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let size =
            |digits: &str| digits.parse().ok().filter(|bytes| (1..=MAX_STACK).contains(bytes));
        let graph = match text.split_once(',') {
            None if text == "fp" => Some(Self::FramePointers),
            None if text == "dwarf" => Some(Self::DWARF),
            None if text == "lbr" => Some(Self::Lbr),
            Some(("dwarf", bytes)) => size(bytes).map(Self::Dwarf),
            _ => None,
        };
        graph.ok_or_else(|| {
            Error::Options(format!(
                "expected fp, lbr, dwarf, or dwarf,BYTES with at most {MAX_STACK}"
            ))
        })
    }
}

/// The running kernel's architecture, which numbers the registers even for a 32-bit program.
pub fn kernel_arch() -> Result<Arch, Error> {
    let name = nix::sys::utsname::uname().map(|name| name.machine().to_string_lossy().into_owned());
    name.unwrap_or_default().parse::<Arch>().map_err(|error| Error::Options(error.to_string()))
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Stacks {
    pub(crate) call_graph: Option<CallGraph>,
    pub(crate) user_registers: Option<Mask>,
    pub(crate) branches: Option<BranchFilter>,
}

impl Stacks {
    pub(crate) fn copies_stack(self) -> bool {
        matches!(self.call_graph, Some(CallGraph::Dwarf(_)))
    }

    pub(crate) fn apply(
        self,
        attr: &mut Attr,
        event: &str,
        notes: &mut Vec<Note>,
    ) -> Result<(), Error> {
        attr.sample_type.set(SampleType::CALLCHAIN, self.call_graph.is_some());
        self.apply_branches(attr, event)?;
        let arch = match kernel_arch() {
            Ok(arch) => arch,
            Err(_) if self.user_registers.is_none() && !self.copies_stack() => return Ok(()),
            Err(error) => return Err(error),
        };
        self.apply_registers(arch, attr, event, notes)
    }

    fn apply_branches(self, attr: &mut Attr, event: &str) -> Result<(), Error> {
        let filter = match (self.call_graph, self.branches) {
            (Some(CallGraph::Lbr), Some(_)) => {
                let why = "the branch records can hold a call stack or a branch stack, not both";
                return Err(Error::Options(why.to_owned()));
            }
            (Some(CallGraph::Lbr), _) if attr.flags.contains(AttrFlags::EXCLUDE_USER) => {
                let why = format!("`{event}` leaves out user space, whose calls alone LBR holds");
                return Err(Error::Options(why));
            }
            (Some(CallGraph::Lbr), _) => BranchFilter::CALL_STACK,
            (_, Some(filter)) => filter,
            (_, None) => return Ok(()),
        };
        attr.sample_type |= SampleType::BRANCH_STACK;
        attr.branch_sample_type = filter.0;
        Ok(())
    }

    fn apply_registers(
        self,
        arch: Arch,
        attr: &mut Attr,
        event: &str,
        notes: &mut Vec<Note>,
    ) -> Result<(), Error> {
        let asked = self.user_registers.map(|mask| mask.validate(arch)).transpose();
        let mut mask = asked.map_err(|error| Error::Options(error.to_string()))?.unwrap_or(Mask(0));
        if matches!(attr.pmu, PmuType::SOFTWARE | PmuType::TRACEPOINT | PmuType::BREAKPOINT) {
            for register in mask.registers(arch).filter(|register| register.is_extended()) {
                mask.0 &= !register.mask().0;
                notes.push(Note::RegisterLeftOut {
                    event: event.to_owned(),
                    register: register.name(),
                });
            }
        }
        // A leaf saves no frame record, so Arm's chains lack its caller. RISC-V's start with `ra`.
        if self.call_graph == Some(CallGraph::FramePointers)
            && matches!(arch, Arch::Aarch64 | Arch::Arm)
            && let Some(link_register) = arch.return_address()
        {
            mask = mask | link_register.mask();
        }
        if let Some(CallGraph::Dwarf(bytes)) = self.call_graph {
            mask = mask | arch.unwind_mask();
            attr.sample_type |= SampleType::STACK_USER;
            attr.sample_stack_user = bytes.clamp(1, MAX_STACK).next_multiple_of(8);
            attr.flags |= AttrFlags::EXCLUDE_CALLCHAIN_USER;
        }
        attr.sample_type.set(SampleType::REGS_USER, mask != Mask(0));
        attr.sample_regs_user = mask.0;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lbr_keeps_the_kernels_chain_and_asks_for_the_calls_of_user_space() {
        let lbr = Stacks { call_graph: "lbr".parse().ok(), ..Stacks::default() };
        let mut attr = Attr::default();
        lbr.apply(&mut attr, "", &mut Vec::new()).unwrap();
        assert_eq!(attr.sample_type, SampleType::CALLCHAIN | SampleType::BRANCH_STACK);
        assert_eq!(attr.branch_sample_type.bits(), 0xc801);
    }

    #[test]
    fn frame_pointers_come_with_the_link_register_where_chains_lack_it() {
        let stacks = Stacks { call_graph: Some(CallGraph::FramePointers), ..Stacks::default() };
        let sampled = |arch| {
            let mut attr = Attr::default();
            stacks.apply_registers(arch, &mut attr, "", &mut Vec::new()).unwrap();
            attr.sample_type.contains(SampleType::REGS_USER).then_some(attr.sample_regs_user)
        };
        let masks = [Arch::Aarch64, Arch::Arm, Arch::Riscv64, Arch::X86_64].map(sampled);
        assert_eq!(masks, [Some(1 << 30), Some(1 << 14), None, None]);
    }
}
