//! The effects of x86-64 instructions.

use iced_x86::{
    CodeSize, Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic,
    OpAccess, OpKind, UsedMemory,
};

use super::effect::{Access, Effect, Flow, Register, Source, Sum};

pub(super) const SP: Register = 7;
pub(super) const FP: Register = 6;
/// rax, rdx, rcx, rsi, rdi, and r8 to r11.
const CALLER_SAVED: u32 = 0x0f37;

/// Each instruction's address and effect, up to any that cannot be decoded.
pub(super) fn decode(code: &[u8], start: u64) -> impl Iterator<Item = (u64, Effect)> {
    let mut factory = InstructionInfoFactory::new();
    let instructions = Decoder::with_ip(64, code, start, DecoderOptions::NONE).into_iter();
    instructions
        .take_while(|it| !it.is_invalid())
        .map(move |it| (it.ip(), effect(&it, &mut factory)))
}

fn number(register: iced_x86::Register) -> Option<Register> {
    let full = register.full_register();
    let number = full.is_gpr64().then(|| full.number())?;
    Some([0, 2, 1, 3, 7, 6, 4, 5].get(number).copied().unwrap_or(number as Register))
}

fn effect(instruction: &Instruction, factory: &mut InstructionInfoFactory) -> Effect {
    let (info, mut effect) = (factory.info(instruction), Effect::default());
    for used in info.used_registers() {
        if !matches!(used.access(), OpAccess::Read | OpAccess::CondRead | OpAccess::None)
            && let Some(it) = number(used.register())
        {
            effect.clobber(it);
        }
    }
    if let ([memory], false) = (info.used_memory(), instruction.is_string_instruction()) {
        effect.access = access(memory);
    }
    let target = instruction.near_branch_target();
    match instruction.flow_control() {
        FlowControl::Next if instruction.mnemonic() == Mnemonic::Nop => effect.flow = Flow::Padding,
        FlowControl::Next => {}
        FlowControl::Call | FlowControl::IndirectCall => effect.clobbers = CALLER_SAVED,
        FlowControl::UnconditionalBranch => effect.flow = Flow::Jump(target),
        FlowControl::ConditionalBranch => effect.flow = Flow::Conditional(target),
        FlowControl::XbeginXabortXend if target != 0 => effect.flow = Flow::Conditional(target),
        FlowControl::XbeginXabortXend => {}
        // One through the GOT is a tail call.
        FlowControl::IndirectBranch if !instruction.is_ip_rel_memory_operand() => {
            effect.flow = Flow::Indirect;
        }
        FlowControl::Interrupt => (effect.flow, effect.clobbers) = (Flow::Padding, CALLER_SAVED),
        _ => effect.flow = Flow::Exit,
    }
    if let Some((register, source)) = assignment(instruction, effect.access.is_some()) {
        effect.clobbers &= !(1 << register);
        effect.write(register, source);
    }
    effect.is_push = instruction.mnemonic() == Mnemonic::Push;
    effect
}

/// There is none for thread-local and per-CPU data, whose segment's base is unknown.
fn access(memory: &UsedMemory) -> Option<Access> {
    let is_flat = !matches!(memory.segment(), iced_x86::Register::FS | iced_x86::Register::GS);
    let is_plain = is_flat && memory.address_size() == CodeSize::Code64 && memory.vsib_size() == 0;
    let index = number(memory.index()).map(|it| (it, memory.scale().into()));
    let address =
        Sum { base: number(memory.base()), index, constant: memory.displacement() as i64 };
    is_plain.then(|| Access { address, width: memory.memory_size().size() as u64 })
}

fn assignment(instruction: &Instruction, has_access: bool) -> Option<(Register, Source)> {
    use Mnemonic::*;
    match instruction.mnemonic() {
        Push | Pop if instruction.op0_register() != iced_x86::Register::RSP => {
            let amount = instruction.stack_pointer_increment().into();
            return Some((SP, Source::Sum(Sum::offset(SP, amount))));
        }
        Cdqe => return Some((0, Source::Narrow(Sum::offset(0, 0)))),
        _ => {}
    }
    let register = |operand| {
        let register = instruction.op_register(operand);
        let is_whole = instruction.op_kind(operand) == OpKind::Register && register.size() >= 4;
        number(register).filter(|_| is_whole)
    };
    let (own, other, is_wide) = (register(0)?, register(1), instruction.op0_register().is_gpr64());
    let immediate = instruction.try_immediate(instruction.op_count().checked_sub(1)?).ok();
    let immediate = immediate.map(|it| if is_wide { it as i64 } else { (it as i32).into() });
    let plus = |scale| Some(Sum { base: Some(own), index: Some((other?, scale)), constant: 0 });
    let sum = match (instruction.mnemonic(), immediate) {
        (Mov, Some(value)) => Sum::constant(value),
        (Mov | Xchg, None) if is_wide && has_access => return Some((own, Source::Load(0))),
        (Mov, None) => Sum::offset(other?, 0),
        (Movsxd, _) => return Some((own, Source::Narrow(Sum::offset(other?, 0)))),
        (Lea, _) if instruction.is_ip_rel_memory_operand() => {
            Sum::constant(instruction.ip_rel_memory_address() as i64)
        }
        (Lea, _) => Sum {
            base: number(instruction.memory_base()),
            index: number(instruction.memory_index())
                .map(|it| (it, instruction.memory_index_scale().into())),
            constant: instruction.memory_displacement64() as i64,
        },
        (Xor, None) if other == Some(own) => Sum::constant(0),
        (Add, Some(amount)) => Sum::offset(own, amount),
        (Sub, Some(amount)) => Sum::offset(own, amount.wrapping_neg()),
        (Add, None) if has_access => return Some((own, Source::AddLoad(own))),
        (Add, None) => plus(1)?,
        (Sub, None) => plus(-1)?,
        (Inc, _) => Sum::offset(own, 1),
        (Dec, _) => Sum::offset(own, -1),
        (Shl | Sal, Some(shift @ 0..32)) => Sum::scaled(own, 1 << shift),
        (Imul, Some(factor)) => Sum::scaled(other?, factor),
        (And, Some(mask)) => return Some((own, Source::Masked(own, mask.trailing_zeros()))),
        (Cmova | Cmovae | Cmovb | Cmovbe | Cmove | Cmovne, _)
        | (Cmovg | Cmovge | Cmovl | Cmovle | Cmovs | Cmovns, _)
            if is_wide =>
        {
            return Some((own, Source::Either(own, other?)));
        }
        _ => return None,
    };
    Some((own, if is_wide { Source::Sum(sum) } else { Source::Narrow(sum) }))
}
