//! Call frame information: `.eh_frame` and `.debug_frame`.
//!
//! See DWARF 5, "Call Frame Information", and the Linux Standard Base, "Exception Frames".

use core::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, DebugFrame, EhFrame, EndianSlice, RegisterRule, RunTimeEndian,
    UnwindExpression, UnwindSection, UnwindTableRow, Vendor,
};
use hwtrace_regs::{Arch, Endian};

use super::index::{Header, Index, entries};
use crate::{
    End,
    abi::{Abi, CFA},
    memory::{Section, gimli_endian},
    rule::{Kind, Rule, Span, Value},
};

/// On s390x the CFA lies above the area in which a caller lets its callee save registers.
const S390X_SAVE_AREA: i32 = 160;

type Reader<'a> = EndianSlice<'a, RunTimeEndian>;

/// Where a function's instructions to the unwinder are run.
pub(crate) type UnwindContext = gimli::UnwindContext<usize>;

#[derive(Clone)]
pub(crate) struct FrameTable<'data> {
    section: Section<'data>,
    is_eh_frame: bool,
    order: Endian,
    index: Index<'data>,
}

/// gimli's two section types have the same setters, but not through a trait.
macro_rules! open {
    ($type:ident, $section:expr, $arch:expr, $order:expr) => {{
        let mut opened = $type::new($section.bytes(), gimli_endian($order));
        opened.set_address_size($arch.width().bytes());
        opened.set_vendor(if $arch == Arch::Aarch64 { Vendor::AArch64 } else { Vendor::Default });
        opened
    }};
}

fn bases(section: &Section<'_>) -> BaseAddresses {
    // Only a personality routine's pointer, which is never followed, may count from the last two.
    BaseAddresses::default().set_eh_frame(section.address).set_text(0).set_got(0)
}

impl<'data> FrameTable<'data> {
    pub(crate) fn eh_frame(
        section: Section<'data>,
        header: Option<Header<'data>>,
        arch: Arch,
        order: Endian,
    ) -> Self {
        let index = match header.filter(|header| header.indexes(section.address)) {
            Some(header) => Index::Header(header),
            None => {
                // An empty entry ends it, and other data may follow.
                let offsets = entries(section.bytes(), order)
                    .map_while(|(offset, length)| (length != 0).then_some(offset));
                Index::build(&open!(EhFrame, section, arch, order), &bases(&section), offsets)
            }
        };
        Self { section, is_eh_frame: true, order, index }
    }

    pub(crate) fn debug_frame(section: Section<'data>, arch: Arch, order: Endian) -> Self {
        let offsets = entries(section.bytes(), order).map(|(offset, _)| offset);
        let index =
            Index::build(&open!(DebugFrame, section, arch, order), &bases(&section), offsets);
        Self { section, is_eh_frame: false, order, index }
    }

    pub(crate) fn rule(
        &self,
        address: u64,
        abi: &Abi,
        context: &mut UnwindContext,
    ) -> Result<Rule, End> {
        if self.is_eh_frame {
            self.rule_in(&open!(EhFrame, self.section, abi.arch, self.order), address, abi, context)
        } else {
            self.rule_in(
                &open!(DebugFrame, self.section, abi.arch, self.order),
                address,
                abi,
                context,
            )
        }
    }

    /// The addresses that the description which covers this one covers.
    pub(crate) fn function_at(&self, address: u64, arch: Arch) -> Option<Range<u64>> {
        let function = if self.is_eh_frame {
            self.function_in(&open!(EhFrame, self.section, arch, self.order), address)
        } else {
            self.function_in(&open!(DebugFrame, self.section, arch, self.order), address)
        };
        function.filter(|function| function.contains(&address))
    }

    /// The register and the offset whose sum is the CFA.
    pub(crate) fn cfa(&self, address: u64, arch: Arch) -> Option<(u16, i64)> {
        if self.is_eh_frame {
            self.cfa_in(&open!(EhFrame, self.section, arch, self.order), address)
        } else {
            self.cfa_in(&open!(DebugFrame, self.section, arch, self.order), address)
        }
    }

    fn cfa_in<'a, S: UnwindSection<Reader<'a>>>(
        &self,
        section: &S,
        address: u64,
    ) -> Option<(u16, i64)> {
        let (offset, bases) = (self.index.find(address)?.into(), bases(&self.section));
        let fde = section.fde_from_offset(&bases, offset, S::cie_from_offset).ok()?;
        match *fde
            .unwind_info_for_address(section, &bases, &mut UnwindContext::new(), address)
            .ok()?
            .cfa()
        {
            CfaRule::RegisterAndOffset { register, offset } => Some((register.0, offset)),
            CfaRule::Expression(_) => None,
        }
    }

    pub(crate) fn next_start(&self, address: u64) -> Option<u64> {
        self.index.next_start(address)
    }

    fn function_in<'a, S: UnwindSection<Reader<'a>>>(
        &self,
        section: &S,
        address: u64,
    ) -> Option<Range<u64>> {
        let offset = self.index.find(address)?.into();
        let fde =
            section.fde_from_offset(&bases(&self.section), offset, S::cie_from_offset).ok()?;
        Some(fde.initial_address()..fde.end_address())
    }

    fn rule_in<'a, S: UnwindSection<Reader<'a>>>(
        &self,
        section: &S,
        address: u64,
        abi: &Abi,
        context: &mut UnwindContext,
    ) -> Result<Rule, End> {
        let (offset, bases) =
            (self.index.find(address).ok_or(End::NoTables)?, bases(&self.section));
        let fde = section.fde_from_offset(&bases, offset.into(), S::cie_from_offset);
        let fde = fde.map_err(|_| End::BadTables)?;
        if !fde.contains(address) {
            return Err(End::NoTables);
        }
        let row = fde.unwind_info_for_address(section, &bases, context, address);
        let row = row.map_err(|_| End::BadTables)?;
        let return_register = fde.cie().return_address_register();
        if row.register(return_register) == Some(RegisterRule::Undefined) {
            return Err(End::Root);
        }
        let kind = if fde.is_signal_trampoline() { Kind::Signal } else { Kind::Call };
        let rule = Rule::new(kind, Value::Unknown, Value::Unknown);
        let translator = Translator { rule, abi, section: self.section.bytes() };
        translator.finish(row, return_register).ok_or(End::BadTables)
    }
}

/// Turns one row of a table into a rule.
struct Translator<'a> {
    rule: Rule,
    abi: &'a Abi,
    section: &'a [u8],
}

impl Translator<'_> {
    fn finish(
        mut self,
        row: &UnwindTableRow<usize>,
        return_register: gimli::Register,
    ) -> Option<Rule> {
        let (abi, is_call) = (self.abi, self.rule.kind == Kind::Call);
        self.rule.cfa = match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                Value::Sum(abi.column(register)?, offset.try_into().ok()?)
            }
            CfaRule::Expression(expression) => Value::Computed(self.keep(expression)?),
        };
        self.rule.return_address = match row.register(return_register) {
            // Without a link register, a return address that stays the same would be the pc.
            None | Some(RegisterRule::SameValue) if abi.link.is_none() => return None,
            rule => self.value(return_register, &rule.unwrap_or(RegisterRule::SameValue))?,
        };
        self.rule.return_column = abi.column(return_register).filter(|_| is_call);
        self.rule.keeps_others = true;
        for (register, rule) in row.registers() {
            let Some(column) = abi.column(*register) else { continue };
            let value = self.value(*register, rule).unwrap_or(Value::Unknown);
            if column != abi.sp {
                self.rule.restored.try_push((column, value)).ok()?;
            } else if !matches!(rule, RegisterRule::SameValue | RegisterRule::Undefined) {
                self.rule.sp = value;
            }
        }
        if abi.arch == Arch::S390x && is_call {
            self.rule.sp = Value::Sum(CFA, -S390X_SAVE_AREA);
        }
        Some(self.rule)
    }

    fn value(&mut self, register: gimli::Register, rule: &RegisterRule<usize>) -> Option<Value> {
        Some(match *rule {
            RegisterRule::SameValue => Value::Sum(self.abi.column(register)?, 0),
            RegisterRule::Register(other) => Value::Sum(self.abi.column(other)?, 0),
            RegisterRule::Offset(offset) => Value::Load(CFA, offset.try_into().ok()?),
            RegisterRule::ValOffset(offset) => Value::Sum(CFA, offset.try_into().ok()?),
            RegisterRule::Expression(expression) => Value::LoadComputed(self.keep(expression)?),
            RegisterRule::ValExpression(expression) => Value::Computed(self.keep(expression)?),
            _ => return None,
        })
    }

    fn keep(&mut self, expression: UnwindExpression<usize>) -> Option<Span> {
        self.rule.keep(self.section.get(expression.offset..)?.get(..expression.length)?)
    }
}
