//! Instructions as text, much as `objdump` prints them.

use hwtrace::Recording;
use hwtrace_analysis::{Instruction, InstructionSet};
use iced_x86::{Decoder, DecoderOptions, Formatter, GasFormatter};
use yaxpeax_arch::{Decoder as _, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Opcode, Operand};

/// An instruction's text as if it lay at `address`, with the name of any place that it refers to.
///
/// There is none for AArch32.
pub(crate) fn text(
    recording: &Recording<'_>,
    instruction: &Instruction,
    address: u64,
) -> Option<String> {
    let (text, target) = disassemble(instruction.set(), instruction.bytes(), address)?;
    let name = target.and_then(|target| {
        let ran_at = instruction.address();
        let target = ran_at.with_value(ran_at.value().wrapping_add(target.wrapping_sub(address)));
        let location = recording.locate(target)?;
        Some((location.symbol()?.name(), location.offset()?))
    });
    Some(match name {
        Some((name, 0)) => format!("{text} <{name}>"),
        Some((name, offset)) => format!("{text} <{name}+{offset:#x}>"),
        None => text,
    })
}

/// The text, and the target of a direct branch.
fn disassemble(set: InstructionSet, bytes: &[u8], address: u64) -> Option<(String, Option<u64>)> {
    match set {
        InstructionSet::X86(bits) => Some(x86(bits, bytes, address)),
        InstructionSet::A64 => Some(a64(bytes.try_into().ok()?, address)),
        InstructionSet::RiscV(bits) => {
            let isa = if bits == 32 { disc_v::Isa::Rv32 } else { disc_v::Isa::Rv64 };
            let text = disc_v::disassemble(isa, address, bytes).next()?.to_string();
            let last = text.rsplit([' ', ',']).next().filter(|_| text.starts_with(['b', 'j']));
            let is_bit_operation =
                ["bset", "bclr", "binv", "bext"].iter().any(|it| text.starts_with(it));
            let target = last.and_then(|it| u64::from_str_radix(it.strip_prefix("0x")?, 16).ok());
            Some((text, target.filter(|_| !is_bit_operation)))
        }
        _ => None,
    }
}

fn x86(bits: u32, bytes: &[u8], address: u64) -> (String, Option<u64>) {
    let instruction = Decoder::with_ip(bits, bytes, address, DecoderOptions::NONE).decode();
    let (mut formatter, mut text) = (GasFormatter::new(), String::new());
    let options = formatter.options_mut();
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_rip_relative_addresses(true);
    options.set_small_hex_numbers_in_decimal(false);
    formatter.format(&instruction, &mut text);
    (text, Some(instruction.near_branch_target()).filter(|&target| target != 0))
}

fn a64(bytes: [u8; 4], address: u64) -> (String, Option<u64>) {
    let Ok(instruction) = InstDecoder::default().decode(&mut U8Reader::new(&bytes)) else {
        return (format!(".inst {:#010x}", u32::from_le_bytes(bytes)), None);
    };
    let text = instruction.to_string();
    let offset = instruction.operands.iter().find_map(|operand| match *operand {
        Operand::PCOffset(offset) => Some(offset),
        _ => None,
    });
    // The offset comes last, as in `$+0x10`.
    let Some((offset, (start, _))) = offset.zip(text.rsplit_once('$')) else { return (text, None) };
    let is_page = instruction.opcode == Opcode::ADRP;
    let target = if is_page { address & !0xfff } else { address }.wrapping_add_signed(offset);
    (format!("{start}{target:#x}"), (!is_page).then_some(target))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::InstructionSet::{A64, RiscV, X86};
    use super::disassemble;

    #[test]
    fn each_set_is_printed_with_its_targets() {
        for (set, bytes, text, target) in [
            (X86(64), &[0x48, 0x8b, 0x47, 0x18][..], "mov 0x18(%rdi),%rax", None),
            (X86(32), &[0x75, 0xfc], "jne 0x100e", Some(0x100e)),
            (A64, &0xf940_0c20u32.to_le_bytes(), "ldr x0, [x1, #0x18]", None),
            (A64, &0xb4ff_ffe0u32.to_le_bytes(), "cbz x0, 0x100c", Some(0x100c)),
            (A64, &0xb000_0000u32.to_le_bytes(), "adrp x0, 0x2000", None),
            (RiscV(64), &[0x08, 0x6d], "ld a0,24(a0)", None),
            (RiscV(64), &[0xef, 0x00, 0x80, 0x00], "jal 0x1018", Some(0x1018)),
        ] {
            assert_eq!(disassemble(set, bytes, 0x1010), Some((text.to_owned(), target)));
        }
    }

    proptest! {
        #[test]
        fn any_word_has_a_text(word: u32, address: u64) {
            for set in [A64, X86(64), RiscV(64)] {
                // These bits begin a RISC-V instruction that is longer than a word.
                let is_cut = set == RiscV(64) && word & 0x1f == 0x1f;
                prop_assert!(disassemble(set, &word.to_le_bytes(), address).is_some() || is_cut);
            }
        }
    }
}
