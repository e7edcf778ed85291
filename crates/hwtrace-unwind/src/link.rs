//! What the link register of an interrupted function holds.
//!
//! A call leaves the return address there, and the function's own first call overwrites it. From
//! then on it is stale: it points back into the function.

use core::ops::Range;

use hwtrace_regs::Arch;

use crate::{
    AddressSpace, Code, End, Module,
    abi::Abi,
    code, lookup,
    rule::{Kind, Rule, Value},
    site::Site,
    tables::UnwindContext,
};

/// How to correct a chain that the kernel found by following frame pointers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ChainFix {
    /// The sampled function has no frame record, so the chain lacks this return address. It goes
    /// second.
    InsertCaller(u64),
    /// The second entry is a stale link register, and no caller.
    RemoveSecond,
}

/// What is known of the link register at one instruction.
#[derive(Clone, Debug, Default)]
pub(crate) struct LinkRegister {
    /// The function, at run-time addresses. It is empty if no table gives its bounds.
    pub(crate) function: Range<u64>,
    /// The register holds the return address, which the frame pointer does not lead to.
    pub(crate) is_unrecorded: bool,
    /// The register holds the return address, though the stack may too.
    pub(crate) is_live: bool,
    /// The instructions have been followed, and return through the register as it is.
    pub(crate) is_returned_to: bool,
}

impl LinkRegister {
    pub(crate) fn at(
        pc: u64,
        space: &dyn AddressSpace,
        abi: &Abi,
        context: &mut UnwindContext,
    ) -> Self {
        let site = Site { address: pc, is_interrupted: true };
        let (Some(Code::Module { module, bias }), Ok(rule @ Rule { kind: Kind::Call, .. })) =
            (space.code(pc), lookup::rule(site, space, abi, context))
        else {
            return Self::default();
        };
        let site = Site { address: pc.wrapping_sub(bias), ..site };
        let function = module.function_at(site.address).unwrap_or_default();
        let is_saved = matches!(rule.return_address, Value::Load(..));
        let is_unrecorded = returns_by_link(&rule, abi)
            || is_saved
                && abi.arch == Arch::Aarch64
                && code::aarch64::is_outside_record(module, site.address, &rule, abi);
        let is_live = is_unrecorded
            || is_saved
                && is_entry(module, function.start, abi, context)
                && code::precedes_calls(module, &function, site.address, abi);
        Self {
            function: function.start.wrapping_add(bias)..function.end.wrapping_add(bias),
            is_unrecorded,
            is_live,
            is_returned_to: is_unrecorded
                && code::rule(module, site, abi).is_some_and(|it| returns_by_link(&it, abi)),
        }
    }

    /// `second` is what the chain has after the sampled address, and `caller` the register's value.
    pub(crate) fn fix(
        &self,
        arch: Arch,
        second: Option<u64>,
        caller: Option<u64>,
    ) -> Option<ChainFix> {
        let is_inside = |address: u64| self.function.contains(&address.wrapping_sub(1));
        // This kernel always lists the register second: see `arch_stack_walk_user`.
        if matches!(arch, Arch::Riscv32 | Arch::Riscv64) {
            return (!self.is_live && is_inside(second?)).then_some(ChainFix::RemoveSecond);
        }
        let caller = caller.filter(|_| self.is_unrecorded)?;
        // Only a function that calls itself has the same return address twice in a row.
        let is_listed = second == Some(caller) && !(is_inside(caller) && self.is_returned_to);
        (!is_listed).then_some(ChainFix::InsertCaller(caller))
    }
}

fn returns_by_link(rule: &Rule, abi: &Abi) -> bool {
    matches!(rule.return_address, Value::Sum(column, 0) if Some(column) == abi.link)
}

/// A function's cold part has an entry of its own in the tables, but begins with a frame.
fn is_entry(module: &Module<'_>, address: u64, abi: &Abi, context: &mut UnwindContext) -> bool {
    let mut rules = module.frame_tables.iter().map(|table| table.rule(address, abi, context));
    rules.find_map(Result::ok).is_some_and(|rule| returns_by_link(&rule, abi))
}

/// Whether a function whose frame ends at `cfa` cannot be the one that `other` describes at a call.
pub(crate) fn is_another_frame(cfa: Value, other: Result<&Rule, End>) -> bool {
    match (cfa, other.map(|rule| (rule.kind, rule.cfa))) {
        (_, Err(End::Root)) => true,
        (Value::Sum(base, size), Ok((Kind::Call, Value::Sum(other_base, other_size)))) => {
            base == other_base && size != other_size
        }
        _ => false,
    }
}
