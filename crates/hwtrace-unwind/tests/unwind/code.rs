//! Functions that have no tables, sampled at each of their instructions.

use hwtrace_unwind::End;

use crate::support::*;

/// An instruction as a disassembler shows it, the frame's size before it runs, and how far above
/// sp the return address then is, unless it is still in the link register.
type Line = (u32, i32, Option<i32>);

fn assemble(target: Target, lines: &[Line]) -> Vec<Vec<u8>> {
    let is_thumb = target.arch == ARM.arch && lines.iter().any(|line| line.0 <= 0xffff);
    let bytes = |&(op, ..): &Line| match op {
        0..=0xffff => op.to_le_bytes()[..2].to_vec(),
        _ if is_thumb => op.rotate_left(16).to_le_bytes().to_vec(),
        _ => op.to_le_bytes().to_vec(),
    };
    lines.iter().map(bytes).collect()
}

#[track_caller]
fn check(target: Target, lines: &[Line]) {
    let code = assemble(target, lines);
    let (module, mut pc) = (target.with_code(&code.concat()).build(), SUBJECT);
    for (&(op, size, slot), bytes) in lines.iter().zip(&code) {
        let sample = match slot {
            Some(slot) => target.sample(pc).register(target.ra, 0x9999).word(slot, CALLER),
            None => target.sample(pc).register(target.ra, CALLER),
        };
        assert_eq!(sample.caller_at(size).callers(&module), whole(), "at {op:x}");
        pc += bytes.len() as u64;
    }
}

#[test]
fn riscv() {
    #[rustfmt::skip]
    check(RISCV64, &[
        (0x7179, 0, None),           // addi sp, sp, -48
        (0xf406, 48, None),          // sd ra, 40(sp)
        (0x1000_00ef, 48, Some(40)), // jal
        (0xc119, 48, Some(40)),      // beqz a0, +6
        (0x157d, 48, Some(40)),      // addi a0, a0, -1
        (0xbfe5, 48, Some(40)),      // j -8
        (0x0281_3083, 48, Some(40)), // ld ra, 40(sp)
        (0x6145, 48, None),          // addi sp, sp, 48
        (0x0010_0317, 0, None),      // auipc t1, 0x100
        (0x0003_0067, 0, None),      // jr t1
    ]);
}

#[test]
fn aarch64() {
    #[rustfmt::skip]
    check(AARCH64, &[
        (0xd503_233f, 0, None),     // paciasp
        (0xa9be_7bfd, 0, None),     // stp x29, x30, [sp, #-32]!
        (0xd101_03ff, 32, Some(8)), // sub sp, sp, #64
        (0x9400_0100, 96, Some(72)), // bl
        (0xb5ff_ffe0, 96, Some(72)), // cbnz x0, -4
        (0x9101_03ff, 96, Some(72)), // add sp, sp, #64
        (0xa8c2_7bfd, 32, Some(8)), // ldp x29, x30, [sp], #32
        (0xd65f_0bff, 0, None),     // retaa
    ]);
}

#[test]
fn thumb() {
    #[rustfmt::skip]
    check(ARM, &[
        (0xb510, 0, None),           // push {r4, lr}
        (0xed2d_8b02, 8, Some(4)),   // vpush {d8}
        (0xb084, 16, Some(12)),      // sub sp, #16
        (0xf000_f880, 32, Some(28)), // bl
        (0xb004, 32, Some(28)),      // add sp, #16
        (0xecbd_8b02, 16, Some(12)), // vpop {d8}
        (0xe8bd_4010, 8, Some(4)),   // pop {r4, lr}
        (0x4770, 0, None),           // bx lr
    ]);
}

#[test]
fn a32() {
    #[rustfmt::skip]
    check(ARM, &[
        (0xe52d_e004, 0, None),       // push {lr}
        (0xe24d_df41, 4, Some(0)),    // sub sp, sp, #260
        (0xeb00_0100, 264, Some(260)), // bl
        (0xe28d_df41, 264, Some(260)), // add sp, sp, #260
        (0xe49d_f004, 4, Some(0)),    // pop {pc}
    ]);
}

#[test]
fn a_frame_of_variable_size_is_found_through_its_pointer() {
    // addi sp, s0, -16; ld ra, 8(sp); ld s0, 0(sp); addi sp, sp, 16; ret
    let code =
        assemble(RISCV64, &[0xff04_0113, 0x60a2, 0x6402, 0x0141, 0x8082].map(|op| (op, 0, None)));
    let sample =
        RISCV64.sample(SUBJECT).register(8, SP + 96).word(80, SP + 128).word(88, FP_CALLER);
    let (frames, end) =
        sample.returning(128, ROOT).frames(&RISCV64.with_code(&code.concat()).build());
    assert_eq!((frames[2].address(), frames[1].is_guess(), end), (ROOT, false, End::Root));
}

#[test]
fn a_call_that_never_returns_does_not_lend_the_next_functions_frame() {
    // jal; and then addi sp, sp, -16; ld ra, 24(sp); addi sp, sp, 32; ret
    let code =
        assemble(RISCV64, &[0x1000_00ef, 0x1141, 0x60e2, 0x6105, 0x8082].map(|op| (op, 0, None)));
    let sample = RISCV64.sample(SUBJECT).register(1, CALLER).word(8, CALLER).caller_at(16);
    assert_eq!(sample.callers(&RISCV64.with_code(&code.concat()).build()), (vec![], End::NoTables));
}

#[test]
fn constants_after_such_a_call_are_not_run() {
    // bl; and then the word 0x0000b004, which starts as add sp, #16; and then pop {r4, pc}
    let code = [0xf000, 0xf880, 0xb004, 0, 0xbd10u16].map(u16::to_le_bytes).concat();
    let sample = ARM.sample(SUBJECT).word(20, CALLER).caller_at(24);
    assert_eq!(sample.callers(&ARM.with_code(&code).build()), (vec![], End::NoTables));
}

#[test]
fn x86_before_and_after_its_frame_pointer_is_set() {
    // push rbp; mov rbp, rsp; pop rbp; ret
    let module = X86_64.with_code(&[0x55, 0x48, 0x89, 0xe5, 0x5d, 0xc3]).build();
    for (offset, size, fp) in [(0, 8, 0), (1, 16, 0), (4, 16, SP), (5, 8, 0)] {
        let sample = X86_64.sample(SUBJECT + offset).register(6, fp).returning(size, CALLER);
        assert_eq!(sample.caller_at(size).callers(&module), whole(), "{offset}");
    }
}
