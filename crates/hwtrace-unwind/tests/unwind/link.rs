//! Callers that only the link register knows.

use hwtrace_testkit::elf::CfiOp;
use hwtrace_unwind::{ChainFix, End, Module, Unwinder};

use crate::support::*;

const A64_NOP: u32 = 0xd503_201f;
const A64_RET: u32 = 0xd65f_03c0;
const A64_PUSH_RECORD: u32 = 0xa9bf_7bfd;
const A64_SET_FP: u32 = 0x9100_03fd;
const A64_POP_RECORD: u32 = 0xa8c1_7bfd;
const A64_CALL: u32 = 0x9400_0100;

/// For each target: an instruction that does nothing, a call, a return, and a jump back by two.
const SETS: [(Target, [u32; 4]); 3] = [
    (AARCH64, [A64_NOP, A64_CALL, A64_RET, 0x17ff_fffe]),
    (RISCV64, [0x13, 0x1000_00ef, 0x8067, 0xff9f_f06f]),
    (ARM, [0xe1a0_0000, 0xeb00_0100, 0xe12f_ff1e, 0xeaff_fffc]),
];

fn module(target: Target, code: &[u32], ops: Vec<(u32, CfiOp)>) -> Module<'static> {
    let bytes: Vec<u8> = code.iter().flat_map(|op| op.to_le_bytes()).collect();
    let cfi = target.callers().function(SUBJECT..SUBJECT + bytes.len() as u64, ops);
    target.builder().debug_frame(cfi.debug_frame()).segment(SUBJECT, bytes).build()
}

fn fix(target: Target, module: &Module<'_>, at: u64, second: u64, link: u64) -> Option<ChainFix> {
    let (pc, mut unwinder) = (SUBJECT + at, Unwinder::new(target.order));
    unwinder.check_chain(target.arch, pc, Some(second), Some(link), &process(module))
}

#[test]
fn an_arm_chain_gains_a_leafs_caller_once() {
    for (target, [nop, _, ret, _]) in [SETS[0], SETS[2]] {
        let bytes = [nop, ret].map(u32::to_le_bytes).concat();
        for leaf in [module(target, &[nop, ret], vec![]), target.with_code(&bytes).build()] {
            assert_eq!(fix(target, &leaf, 0, ROOT, CALLER), Some(ChainFix::InsertCaller(CALLER)));
            assert_eq!(fix(target, &leaf, 0, CALLER, CALLER), None);
            assert_eq!(fix(target, &leaf, 0, ROOT, 0x9999_0000), None);
            assert_eq!(fix(target, &leaf, MISSING - SUBJECT, ROOT, CALLER), None);
        }
    }
}

#[test]
fn an_inserted_caller_has_no_signature() {
    let leaf = module(AARCH64, &[A64_RET], vec![]);
    let signed = CALLER | 0x2b << 48;
    assert_eq!(fix(AARCH64, &leaf, 0, ROOT, signed), Some(ChainFix::InsertCaller(CALLER)));
}

#[test]
fn an_arm64_chain_gains_the_caller_just_where_the_frame_pointer_misses_it() {
    let code = [A64_PUSH_RECORD, A64_NOP, A64_SET_FP, A64_CALL, A64_POP_RECORD, A64_RET];
    // As with tables that are meant for exceptions alone, the epilogue is not described.
    let saves = [CfiOp::CfaOffset(16), CfiOp::Offset(29, -16), CfiOp::Offset(30, -8)];
    let function = module(AARCH64, &code, saves.map(|op| (4, op)).into());
    let gains = [0, 4, 8, 12, 16, 20].map(|at| fix(AARCH64, &function, at, ROOT, CALLER).is_some());
    assert_eq!(gains, [true, true, true, false, false, true]);

    let own_call = SUBJECT + 16;
    assert_eq!(fix(AARCH64, &function, 16, CALLER, own_call), None);
    let recursion = fix(AARCH64, &function, 0, own_call, own_call);
    assert_eq!(recursion, Some(ChainFix::InsertCaller(own_call)));
}

#[test]
fn a_riscv_chain_loses_a_stale_link_register() {
    let (target, [nop, call, ret, _]) = SETS[1];
    let function = module(target, &[nop, nop, call, nop, ret], target.frame(target.sp, 16));
    let own_call = SUBJECT + 12;
    assert_eq!(fix(target, &function, 12, own_call, own_call), Some(ChainFix::RemoveSecond));
    assert_eq!(fix(target, &function, 4, own_call, own_call), None);
    assert_eq!(fix(target, &function, 4, CALLER, CALLER), None);
}

fn without_copy(target: Target, module: &Module<'_>, at: u64, link: u64) -> (Vec<u64>, End) {
    let mut sample = target.sample(SUBJECT + at).register(target.ra, link);
    sample.stack.clear();
    sample.callers(module)
}

#[test]
fn a_frame_that_was_not_copied_has_its_caller_until_its_first_call() {
    for (target, [nop, call, ret, jump_back]) in SETS {
        // The frame is as large as its caller's.
        let frame = target.frame(target.sp, 32);
        let straight = module(target, &[nop, nop, call, nop, ret], frame.clone());
        assert_eq!(without_copy(target, &straight, 4, CALLER), (vec![CALLER], End::CopyEnded));
        assert_eq!(without_copy(target, &straight, 4, ROOT), (vec![ROOT], End::Root));
        assert_eq!(without_copy(target, &straight, 12, SUBJECT + 12), (vec![], End::CopyEnded));

        let looping = module(target, &[nop, nop, call, jump_back], frame);
        assert_eq!(without_copy(target, &looping, 4, SUBJECT + 12), (vec![], End::CopyEnded));
    }
}

#[test]
fn without_tables_a_frame_of_another_size_shows_the_link_register_to_be_live() {
    // sub sp, sp, #64; the fault; a call; add sp, sp, #64
    let code =
        [A64_PUSH_RECORD, 0xd101_03ff, A64_NOP, A64_CALL, 0x9101_03ff, A64_POP_RECORD, A64_RET];
    let function = AARCH64.with_code(&code.map(u32::to_le_bytes).concat()).build();
    assert_eq!(without_copy(AARCH64, &function, 8, CALLER), (vec![CALLER], End::CopyEnded));
    assert_eq!(without_copy(AARCH64, &function, 16, SUBJECT + 16), (vec![], End::CopyEnded));
}

#[test]
fn a_leaf_that_a_signal_interrupted_on_another_stack_has_its_caller() {
    // Each trampoline, and how far above its stack pointer the kernel saves pc, sp and the link.
    for ((target, [_, _, ret, _]), trampoline, [pc, sp, link]) in [
        (SETS[0], [0xd280_1168, 0xd400_0001], [568, 560, 552]),
        (SETS[1], [0x08b0_0893, 0x73], [304, 320, 312]),
        (SETS[2], [0xe3a0_70ad, 0xef00_0000], [220, 212, 216]),
    ] {
        let module = module(target, &[trampoline[0], trampoline[1], ret, ret], vec![]);
        for other_stack in [SP - 0x10_0000, SP + 0x10_0000] {
            let sample = target.sample(SUBJECT).word(pc, SUBJECT + 12).word(sp, other_stack);
            let callers = sample.word(link, CALLER).callers(&module);
            assert_eq!(callers, (vec![SUBJECT + 12, CALLER], End::CopyEnded));
        }
    }
}

#[test]
fn tables_limit_a_function() {
    let module = AARCH64.with_code(&[]).build();
    let limits = [0x1000, 0x2000, 0x2010, 0x4100].map(|address| module.function_limit(address));
    assert_eq!(limits, [Some(0x2000), Some(CALLER), Some(0x3000), None]);
}
