//! 32-bit Arm's own tables.

use hwtrace_unwind::{End, Module};

use crate::support::*;

const EXIDX: u64 = 0x6000;
const EXTAB: u64 = 0x7000;

fn offset(from: u64, to: u64) -> u32 {
    to.wrapping_sub(from) as u32 & 0x7fff_ffff
}

/// One word is the entry itself, and more go in `.ARM.extab`.
fn module(words: &[u32], code: &[u8]) -> Module<'static> {
    let own = if let [only] = *words { only } else { offset(EXIDX + 12, EXTAB) };
    let index =
        [offset(EXIDX, 0x800), 1, offset(EXIDX + 8, SUBJECT), own, offset(EXIDX + 16, 0x1100), 1];
    let bytes =
        |words: &[u32]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
    ARM.with_code(code).arm_exidx(EXIDX, bytes(&index)).segment(EXTAB, bytes(words)).build()
}

#[test]
fn each_instruction_undoes_its_part_of_a_frame() {
    let frames: [(&[u32], i32); 9] = [
        (&[0x80a8_b0b0], 8),                             // pop {r4, lr}
        (&[0x8025_aeb0], 152 + 32),                      // add; pop {r4-r10, lr}
        (&[0x8003_40a9], 16 - 4 + 12),                   // add; sub; pop {r4, r5, lr}
        (&[0x8101_b109, 0x8400_b0b0], 12),               // pop {r0, r3}; pop {lr}
        (&[0x8101_b201, 0xa8b0_b0b0], 0x208 + 8),        // a long add
        (&[0x8101_c983, 0xd1b8_a8b0], 32 + 16 + 12 + 8), // three forms of vpop
        (&[0x8097_8408], 64 + 8),                        // sp = r7; pop {r7, lr}
        (&[0x0000_1234, 0x0001_a8b0], 8 + 8),            // after a personality routine
        (&[0x0000_1234, 0x0100_0000, 0x00a8_b0b0], 16 + 8),
    ];
    for (words, size) in frames {
        let sample = ARM.sample(SUBJECT + 8).register(7, SP + 64).returning(size, CALLER | 1);
        assert_eq!(sample.caller_at(size).callers(&module(words, &[])), whole(), "{words:x?}");
    }
}

#[test]
fn an_entry_may_refuse_or_be_damaged() {
    let cases = [
        (1, End::NoTables),
        (0x8080_00b0, End::NoTables),
        (0x80b1_00b0, End::BadTables),
        (0x8105_0000, End::BadTables),
    ];
    for (word, end) in cases {
        assert_eq!(ARM.sample(SUBJECT).callers(&module(&[word], &[])), (vec![], end), "{word:x}");
    }
}

#[test]
fn the_code_overrules_the_table_in_a_prologue() {
    // push {r4, lr}; pop {r4, pc}
    let module = module(&[0x80a8_b0b0], &[0x10, 0xb5, 0x10, 0xbd]);
    assert_eq!(ARM.sample(SUBJECT).register(14, CALLER | 1).caller_at(0).callers(&module), whole());
}
