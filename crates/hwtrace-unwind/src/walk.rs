//! The general walk, which follows every register and every kind of rule.

use alloc::vec::Vec;

use hwtrace_regs::{Arch, Registers};

use crate::{
    AddressSpace, Code, End, Frame,
    abi::{Abi, CFA, COLUMNS, Column},
    cache::Cache,
    expression, link,
    memory::Stack,
    rule::{Kind, Rule, Value},
    site::Site,
    vdso,
};

#[inline]
pub(crate) fn sampled(registers: &Registers, column: Column, abi: &Abi) -> Option<u64> {
    let value = registers.get(abi.sampled[usize::from(column)]?)?;
    // When an NMI lands in the kernel, x86-64 gives all ones for the registers that it cannot find.
    (value != u64::MAX || abi.arch != Arch::X86_64).then(|| abi.arch.width().truncate(value))
}

/// Only an interrupted function may have no frame of its own. This is why no walk can loop.
// With plain `#[inline]` on this path, the walk over frames runs 4% more instructions.
#[inline(always)]
pub(crate) fn advances(sp: u64, caller_sp: u64, site: Site) -> bool {
    caller_sp > sp || caller_sp == sp && site.is_interrupted
}

/// What a walk reads, and where it leaves its frames.
pub(crate) struct Walk<'a> {
    pub(crate) registers: &'a Registers,
    pub(crate) stack: Stack<'a>,
    pub(crate) space: &'a dyn AddressSpace,
    pub(crate) abi: &'a Abi,
    pub(crate) cache: &'a mut Cache,
    pub(crate) frames: &'a mut Vec<Frame>,
}

#[inline(never)]
pub(crate) fn walk(Walk { registers, stack, space, abi, cache, frames }: Walk<'_>) -> End {
    let Some(pc) = registers.pc() else { return End::MissingRegister };
    let mut state = State::sampled(registers, pc, stack, abi);
    let address_masks = abi.address_masks(pc | stack.start);
    let (mut is_guess, mut was_in_missing_vdso) = (false, false);
    loop {
        let site = state.site;
        let mut rule = cache.rule(site, space, abi);
        let is_missing = matches!(
            rule.map(|rule| rule.kind),
            Ok(Kind::Guess(End::MissingBinary)) | Err(End::MissingBinary)
        );
        let in_missing_vdso =
            is_missing && matches!(space.code(site.inside()), Some(Code::MissingVdso));
        let inferred;
        if in_missing_vdso {
            inferred = state.rule_in_missing_vdso(was_in_missing_vdso);
            rule = inferred.as_ref().map_or(rule, Ok);
        }
        let is_return_address =
            !site.is_interrupted && !rule.is_ok_and(|it| it.kind == Kind::Signal);
        frames.push(Frame { address: site.address, is_return_address, is_guess });

        let kind = rule.map(|rule| rule.kind);
        let cfa = rule.map_or(Value::Unknown, |rule| rule.cfa);
        let stepped = rule.and_then(|rule| state.step(rule));
        let is_mapped = |site: &Site| cache.rule(*site, space, abi).err() != Some(End::Unmapped);
        let next = stepped.and_then(|pointer| {
            let is_interrupted = kind == Ok(Kind::Signal);
            let mut sites =
                address_masks.iter().map(|mask| Site { address: pointer & mask, is_interrupted });
            sites.find(is_mapped).ok_or(End::Unmapped)
        });
        match (next, kind) {
            (Ok(next), _) => state.site = next,
            (Err(_), Ok(Kind::Guess(reason))) => return reason,
            (Err(End::CopyEnded), Ok(Kind::Call)) if site.is_interrupted => {
                let Some(caller) = state.caller_by_link(cfa, address_masks, space, cache) else {
                    return End::CopyEnded;
                };
                let rule = cache.rule(caller, space, abi);
                let is_return_address = !rule.is_ok_and(|it| it.kind == Kind::Signal);
                frames.push(Frame { address: caller.address, is_return_address, is_guess: false });
                return if rule.err() == Some(End::Root) { End::Root } else { End::CopyEnded };
            }
            (Err(end), _) => return end,
        }
        (is_guess, was_in_missing_vdso) = (matches!(kind, Ok(Kind::Guess(_))), in_missing_vdso);
    }
}

/// One frame's registers.
struct State<'a> {
    abi: &'a Abi,
    stack: Stack<'a>,
    site: Site,
    /// Each value, or how the stack would end for want of it.
    columns: [Result<u64, End>; COLUMNS],
    /// An arm64 frame record may be anywhere in its frame, so it gives only a least stack pointer.
    sp_may_be_higher: bool,
}

impl<'a> State<'a> {
    fn sampled(registers: &Registers, pc: u64, stack: Stack<'a>, abi: &'a Abi) -> Self {
        let mut columns = [Err(End::MissingRegister); COLUMNS];
        for (column, value) in (0..CFA).zip(&mut columns) {
            *value = sampled(registers, column, abi).ok_or(End::MissingRegister);
        }
        let site = Site { address: abi.sampled_address(pc), is_interrupted: true };
        Self { abi, stack, site, columns, sp_may_be_higher: false }
    }

    /// Takes on the caller's registers, and gives the return address as it was stored.
    fn step(&mut self, rule: &Rule) -> Result<u64, End> {
        let (abi, sp) = (self.abi, self.get(self.abi.sp)?);
        if !self.stack.reaches(sp) {
            return Err(End::CopyEnded);
        }
        if let Some(pc) = abi.pc {
            self.columns[usize::from(pc)] = Ok(self.site.address);
        }
        self.columns[usize::from(CFA)] = Err(End::BadTables);
        self.columns[usize::from(CFA)] = Ok(self.evaluate(self.cfa_of(rule), rule)?);

        let link = rule.return_column.filter(|&column| Some(column) == abi.link);
        let return_address = self.restore(link, rule.return_address, rule)?;
        if return_address == 0 && rule.kind != Kind::Signal {
            return Err(End::Root);
        }
        let caller_sp = self.evaluate(rule.sp, rule)?;
        let advances = match rule.kind {
            // A handler may run on a stack of its own, which can lie above the interrupted one.
            Kind::Signal => caller_sp > sp || !self.stack.reaches(caller_sp),
            Kind::Guess(_) => caller_sp > sp && caller_sp.is_multiple_of(abi.word() as u64),
            Kind::Call => advances(sp, caller_sp, self.site),
        };
        if !advances {
            return Err(End::NoProgress);
        }

        let mut caller =
            if rule.keeps_others { self.columns } else { [Err(End::MissingRegister); COLUMNS] };
        for &(column, value) in &rule.restored {
            caller[usize::from(column)] = self.restore(Some(column), value, rule);
        }
        if let Some(column) = rule.return_column {
            caller[usize::from(column)] = Err(End::MissingRegister);
        }
        caller[usize::from(abi.sp)] = Ok(caller_sp);
        self.columns = caller;
        self.sp_may_be_higher = abi.arch == Arch::Aarch64 && matches!(rule.kind, Kind::Guess(_));
        Ok(return_address)
    }

    /// The caller of an interrupted function whose frame, which ends at `cfa`, was not copied.
    fn caller_by_link(
        &self,
        cfa: Value,
        masks: &[u64],
        space: &dyn AddressSpace,
        cache: &mut Cache,
    ) -> Option<Site> {
        let abi = self.abi;
        let caller = cache.return_site(self.get(abi.link?).ok()?, masks, space, abi)?;
        let known = cache.link(self.site.address, space, abi);
        if known.is_live {
            return Some(caller);
        }
        // An empty copy means a page that is yet to be touched, so the frame is not being undone,
        // and has the size that it had at any call that the function has made.
        let is_elsewhere = self.stack.bytes.is_empty()
            && !known.function.contains(&caller.inside())
            && link::is_another_frame(cfa, cache.rule(caller, space, abi));
        is_elsewhere.then_some(caller)
    }

    fn rule_in_missing_vdso(&self, callee_is_there_too: bool) -> Option<Rule> {
        let (abi, sp) = (self.abi, self.get(self.abi.sp).ok()?);
        if self.site.is_interrupted {
            vdso::rule_in_system_call(sp, self.get(abi.fp).ok()?, &self.stack, abi)
        } else if callee_is_there_too {
            None
        } else {
            vdso::rule_after_handler(sp, &self.stack, abi)
        }
    }

    /// Where the stack pointer is in doubt, the frame pointer shows where the record was saved.
    fn cfa_of(&self, rule: &Rule) -> Value {
        if self.sp_may_be_higher
            && matches!(rule.cfa, Value::Sum(base, _) if base == self.abi.sp)
            && let Value::Load(CFA, offset) = rule.value_of(self.abi.fp)
        {
            return Value::Sum(self.abi.fp, offset.wrapping_neg());
        }
        rule.cfa
    }

    fn get(&self, column: Column) -> Result<u64, End> {
        self.columns[usize::from(column)]
    }

    /// In an epilogue, tables may still give the slot of a register that has been popped. That is
    /// below the copy, but the register has its value back.
    fn restore(&self, column: Option<Column>, value: Value, rule: &Rule) -> Result<u64, End> {
        if self.site.is_interrupted
            && let (Some(column), Value::Load(base, offset)) = (column, value)
            && self.stack.offset(self.get(base)?, offset) < self.stack.start
        {
            return self.get(column);
        }
        self.evaluate(value, rule)
    }

    fn evaluate(&self, value: Value, rule: &Rule) -> Result<u64, End> {
        let sum = |base, offset| Ok(self.stack.offset(self.get(base)?, offset));
        let load = |address| self.stack.word(address).ok_or(End::CopyEnded);
        let compute = |span| {
            let register = |number| self.get(self.abi.column(number).ok_or(End::MissingRegister)?);
            expression::evaluate(rule.expression(span), self.get(CFA).ok(), &self.stack, register)
        };
        match value {
            Value::Unknown => Err(End::MissingRegister),
            Value::Constant(value) => Ok(self.stack.offset(0, value)),
            Value::Sum(base, offset) => sum(base, offset),
            Value::Load(base, offset) => load(sum(base, offset)?),
            Value::Computed(span) => compute(span),
            Value::LoadComputed(span) => load(compute(span)?),
        }
    }
}
