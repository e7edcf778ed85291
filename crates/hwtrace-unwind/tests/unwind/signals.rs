//! A handler in `CALLER`'s function returns to a trampoline, which leads to the interrupted code.

use hwtrace_testkit::elf::CfiOp;
use hwtrace_unwind::End;

use crate::support::*;

/// A trampoline's code, and how far above its stack pointer the kernel saves pc, sp and fp.
const FRAMES: [(Target, &[u8], [i32; 3]); 9] = [
    (X86_64, &[0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05], [168, 160, 120]),
    (X86, &[0x58, 0xb8, 0x77, 0, 0, 0, 0xcd, 0x80], [60, 32, 28]),
    (X86, &[0xb8, 0xad, 0, 0, 0, 0xcd, 0x80], [216, 188, 184]),
    (AARCH64, &[0x68, 0x11, 0x80, 0xd2, 1, 0, 0, 0xd4], [568, 560, 544]),
    (ARM, &[0x4f, 0xf0, 0x77, 0x07, 0, 0xdf], [92, 84, 60]),
    (ARM, &[0xad, 0x70, 0xa0, 0xe3, 0, 0, 0, 0xef], [220, 212, 188]),
    (RISCV64, &[0x93, 0x08, 0xb0, 0x08, 0x73, 0, 0, 0], [304, 320, 368]),
    (S390X, &[0x0a, 0x77], [184, 312, 280]),
    (S390X, &[0x0a, 0xad], [344, 472, 440]),
];
const TRAMPOLINE: u64 = SUBJECT + 8;

fn interrupted(sample: Sample, start: i32, [pc, sp, fp]: [i32; 3]) -> Sample {
    let saved =
        sample.word(start + pc, FP_CALLER).word(start + sp, SP + 800).word(start + fp, SP + 896);
    saved.returning(896, ROOT)
}

fn in_handler(target: Target, trampoline: u64, slots: [i32; 3]) -> Sample {
    interrupted(target.sample(CALLER - 4).returning(32, trampoline), 32, slots)
}

#[test]
fn trampolines_are_known_by_their_code() {
    for (target, code, slots) in FRAMES {
        let module = target.with_code(&[&[0; 8], code].concat()).build();
        let (frames, end) = in_handler(target, TRAMPOLINE, slots).frames(&module);
        let frames: Vec<_> = frames.iter().map(|it| it.lookup_address()).collect();
        assert_eq!(
            (&frames[1..], end),
            (&[TRAMPOLINE, FP_CALLER, ROOT - 1][..], End::Root),
            "{code:x?}"
        );
    }
}

#[test]
fn a_trampoline_may_itself_be_sampled() {
    let (target, code, slots) = FRAMES[6];
    for pc in [SUBJECT, SUBJECT + 4, SUBJECT + 8] {
        let callers =
            interrupted(target.sample(pc), 0, slots).callers(&target.with_code(code).build());
        assert_eq!(callers, (vec![FP_CALLER, ROOT], End::Root));
    }
}

#[test]
fn a_return_into_a_missing_vdso_is_to_its_trampoline() {
    // Some kinds of frame are told by a pointer into themselves.
    for (index, [at, to]) in
        [(1, [0, 0]), (2, [4, 12]), (3, [0, 0]), (6, [0, 0]), (7, [168, 176]), (8, [0, 0])]
    {
        let (target, _, slots) = FRAMES[index];
        let sample = in_handler(target, MISSING_VDSO, slots).word(32 + at, SP + 32 + to as u64);
        let expected = (vec![MISSING_VDSO, FP_CALLER, ROOT], End::Root);
        assert_eq!(sample.callers(&target.described([])), expected, "{index}");
    }
}

#[test]
fn a_call_within_a_missing_vdso_is_no_signal() {
    let sample = AARCH64.sample(MISSING_VDSO).register(29, SP).word(8, MISSING_VDSO + 64);
    let sample = interrupted(sample, 16, FRAMES[3].2);
    assert_eq!(
        sample.callers(&AARCH64.described([])),
        (vec![MISSING_VDSO + 64], End::MissingBinary)
    );
}

#[test]
fn a_32_bit_system_call_is_unwound_without_its_vdso() {
    let sample =
        X86.sample(MISSING_VDSO).register(5, 77).word(0, 77).word(12, CALLER).caller_at(16);
    assert_eq!(sample.callers(&X86.described([])), whole());
}

#[test]
fn tables_may_describe_a_signal_frame() {
    // The words at r1, r1 + 4 and r1 + 8
    let ops = [
        CfiOp::CfaExpression(vec![0x71, 0, 0x06]),
        CfiOp::Expression(65, vec![0x71, 4]),
        CfiOp::Expression(31, vec![0x71, 8]),
    ];
    let cfi = PPC.callers().function(SUBJECT..SUBJECT + 16, ops.map(|op| (0, op))).signal_frame();
    let module = PPC.builder().eh_frame(0x8000, cfi.eh_frame(0x8000)).build();
    let (frames, end) = in_handler(PPC, TRAMPOLINE, [4, 0, 8]).frames(&module);
    assert_eq!((frames[2].lookup_address(), frames.len(), end), (FP_CALLER, 4, End::Root));
}

#[test]
fn a_handler_on_another_stack_leads_to_the_interrupted_function_and_no_further() {
    let (target, code, slots) = FRAMES[0];
    let module = target.with_code(&[&[0; 8], code].concat()).build();
    for sp in [SP - 0x10_0000, SP + 0x10_0000] {
        let sample = in_handler(target, TRAMPOLINE, slots).word(32 + slots[1], sp);
        assert_eq!(sample.callers(&module), (vec![TRAMPOLINE, FP_CALLER], End::CopyEnded));
    }
    let looped = in_handler(target, TRAMPOLINE, slots).word(32 + slots[1], SP);
    assert_eq!(looped.callers(&module), (vec![TRAMPOLINE], End::NoProgress));
}
