//! `.eh_frame` and `.debug_frame`.

use hwtrace_regs::{Arch, Mask, Registers, Width};
use hwtrace_testkit::elf::CfiOp::*;
use hwtrace_unwind::{ByteOrder, Code, End, Mappings, Module, Unwinder};

use crate::support::*;

fn plain(target: Target) -> (Module<'static>, Sample) {
    let sample = target.sample(SUBJECT + 8).returning(48, CALLER).caller_at(48);
    (target.described(target.frame(target.sp, 48)), sample)
}

#[test]
fn every_form_of_table_serves_on_every_architecture() {
    for target in ALL {
        let cfi = target.callers().function(SUBJECT..SUBJECT + 0x100, target.frame(target.sp, 48));
        let (frames, header) = (cfi.eh_frame(0x8000), cfi.eh_frame_hdr(0x7000, 0x8000));
        let forms = [
            target.builder().eh_frame(0x8000, frames.clone()),
            target.builder().eh_frame(0x8000, frames.clone()).eh_frame_hdr(0x7000, header.clone()),
            target
                .builder()
                .eh_frame(0x8000, frames.clone())
                .eh_frame_hdr(0x7000, header[..20].to_vec()),
            target
                .builder()
                .segment(0x7ff0, [&[0; 16], &frames[..]].concat())
                .eh_frame_hdr(0x7000, header),
            target.builder().debug_frame(cfi.debug_frame()),
            target
                .builder()
                .eh_frame(0x8000, target.callers().eh_frame(0x8000))
                .debug_frame(cfi.debug_frame()),
        ];
        for (index, form) in forms.into_iter().enumerate() {
            assert_eq!(plain(target).1.callers(&form.build()), whole(), "{target:?} {index}");
        }
    }
}

#[test]
fn an_entry_that_cannot_be_read_hides_no_later_one() {
    // A CIE with the augmentation "zRB", as code that signs with arm64's second key has.
    let odd = b"\x10\0\0\0\0\0\0\0\x01zRB\0\x04\x78\x1e\x01\x1b\0\0";
    let cfi = AARCH64.callers().function(SUBJECT..SUBJECT + 0x100, AARCH64.frame(31, 48));
    let frames = [&odd[..], &cfi.eh_frame(0x8000 + odd.len() as u64)].concat();
    let module = AARCH64.builder().eh_frame(0x8000, frames).build();
    assert_eq!(plain(AARCH64).1.callers(&module), whole());
}

#[test]
fn a_leaf_or_a_prologue_returns_to_where_the_call_left_it() {
    for target in ALL {
        let sample = match target.arch.return_address() {
            Some(_) => target.sample(SUBJECT).register(target.ra, CALLER).caller_at(0),
            None => target.sample(SUBJECT).word(0, CALLER).caller_at(target.word()),
        };
        assert_eq!(sample.callers(&plain(target).0), whole(), "{target:?}");
    }
}

#[test]
fn a_frame_may_count_from_any_restored_register() {
    for target in ALL {
        for base in [target.fp, 3] {
            let saved = (4, Offset(base, -target.gap() - 48));
            let cfi = (target.callers().function(0x5000..0x5100, target.frame(base, 0))).function(
                SUBJECT..SUBJECT + 0x100,
                [target.frame(target.sp, 48), vec![saved]].concat(),
            );
            let sample = target
                .sample(SUBJECT + 8)
                .word(0, SP + 96)
                .returning(48, 0x5010)
                .returning(96, ROOT);
            let module = target.builder().debug_frame(cfi.debug_frame()).build();
            assert_eq!(sample.callers(&module), (vec![0x5010, ROOT], End::Root), "{target:?}");
        }
    }
}

#[test]
fn a_register_that_an_epilogue_has_popped_keeps_its_value() {
    for base in [X86_64.fp, 3] {
        let cfi = (X86_64.callers().function(0x5000..0x5100, X86_64.frame(base, 0))).function(
            SUBJECT..SUBJECT + 0x100,
            [(1, CfaOffset(16)), (1, Offset(base, -16)), (9, CfaOffset(8))],
        );
        let sample =
            X86_64.sample(SUBJECT + 9).register(base, SP + 64).word(0, 0x5010).returning(64, ROOT);
        let module = X86_64.builder().debug_frame(cfi.debug_frame()).build();
        assert_eq!(sample.callers(&module), (vec![0x5010, ROOT], End::Root));
    }
}

#[test]
fn expressions_read_registers_and_the_stack() {
    // A PLT's: rsp + 8, and 8 more from the 11th byte of each stub.
    let plt = vec![0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22];
    let module = X86_64.described([(0, CfaExpression(plt))]);
    assert_eq!(X86_64.sample(SUBJECT + 6).word(0, CALLER).caller_at(8).callers(&module), whole());
    assert_eq!(X86_64.sample(SUBJECT + 11).word(8, CALLER).caller_at(16).callers(&module), whole());

    // A realigned stack: the CFA is the word at ebp - 4, and the return address that at CFA - 8.
    let ops =
        [(0, CfaExpression(vec![0x75, 0x7c, 0x06])), (0, ValExpression(8, vec![0x38, 0x1c, 0x06]))];
    let sample =
        X86.sample(SUBJECT).register(5, SP + 20).word(16, SP + 64).word(56, CALLER).caller_at(64);
    assert_eq!(sample.callers(&X86.described(ops)), whole());
}

#[test]
fn a_frame_of_scalable_vectors_counts_from_their_sampled_length() {
    // sp + 16 + 8 * vg
    let cfa = CfaExpression(vec![0x8f, 16, 0x92, 46, 0, 0x38, 0x1e, 0x22]);
    let module = AARCH64.described([(0, cfa), (0, Offset(30, -8))]);
    let sample = AARCH64.sample(CALLER - 4).returning(32, SUBJECT + 8);
    let sample = sample.returning(80, CALLER).caller_at(80);
    assert_eq!(sample.callers(&module), (vec![SUBJECT + 8], End::MissingRegister));
    let callers = sample.register(46, 4).callers(&module);
    assert_eq!(callers, (vec![SUBJECT + 8, CALLER, ROOT], End::Root));
}

#[test]
fn a_return_address_may_be_kept_in_another_register() {
    // s390x leaves use floating-point registers so.
    let sample = S390X.sample(SUBJECT).register(16, CALLER).caller_at(0);
    assert_eq!(sample.callers(&S390X.described([(0, Register(14, 16))])), whole());
}

#[test]
fn signatures_are_removed_whatever_the_size_of_an_address() {
    let module = AARCH64.described([vec![(0, NegateRaState)], AARCH64.frame(31, 48)].concat());
    for (bits, sp) in [(39, 0x7f_ffff_0000), (48, 0xffff_ffff_0000), (48, 0x40_0000_0000), (52, SP)]
    {
        let bias = (1u64 << bits) - 0x10_0000;
        let signed = |address: u64| (bias + address) | 0x0055_5555_5555_5555 >> bits << bits;
        let sample = AARCH64.sample(bias + SUBJECT + 8).register(31, sp);
        let sample = sample.returning(48, signed(CALLER)).returning(80, signed(ROOT));
        let space =
            Mappings::new(1).with(bias..bias + 0x8000, Code::Module { module: &module, bias });
        let mut unwinder = Unwinder::new(ByteOrder::Little);
        let backtrace = unwinder.unwind(&sample.registers(), &sample.stack, &space);
        let addresses: Vec<_> = backtrace.frames().iter().map(|it| it.address() - bias).collect();
        assert_eq!((&addresses[1..], backtrace.end()), (&[CALLER, ROOT][..], End::Root), "{bits}");
    }
}

#[test]
fn a_32_bit_task_unwinds_under_a_64_bit_kernel() {
    let stale = 0xdead_beef << 32;
    let x86 = [stale, stale | SP, stale | (SUBJECT + 8)];
    let arm = [stale, stale | SP, SUBJECT + 8, SP, SUBJECT + 8];
    let cases = [
        (X86, Registers::new(Arch::X86_64, Mask(7 << 6), Width::Bits32, x86)),
        (ARM, Registers::new(Arch::Aarch64, Mask(1 << 7 | 5 << 13 | 3 << 31), Width::Bits32, arm)),
    ];
    for (target, registers) in cases {
        let ((module, sample), mut unwinder) = (plain(target), Unwinder::new(ByteOrder::Little));
        let backtrace = unwinder.unwind(&registers, &sample.stack, &process(&module));
        assert_eq!((backtrace.frames().len(), backtrace.end()), (3, End::Root), "{target:?}");
    }
}

#[test]
fn only_its_code_shows_that_a_riscv_task_is_32_bit() {
    // addi sp, sp, 16; ret, and then: lw ra, 12(sp); addi sp, sp, 16; ret
    let code = [0x0141u16, 0x8082, 0x40b2, 0x0141, 0x8082].map(u16::to_le_bytes).concat();
    let module = Module::builder(Arch::Riscv32, ByteOrder::Little)
        .segment(SUBJECT, code)
        .entry(0x3000)
        .build();
    let registers =
        Registers::new(Arch::Riscv64, Mask(7), Width::Bits64, [SUBJECT, SUBJECT + 4, SP]);
    let stack = X86.sample(0).word(28, ROOT).word(32, u64::MAX).stack;
    let mut unwinder = Unwinder::new(ByteOrder::Little);
    let backtrace = unwinder.unwind(&registers, &stack, &process(&module));
    assert_eq!((backtrace.frames()[2].address(), backtrace.end()), (ROOT, End::Root));
}

#[test]
fn a_stack_says_why_it_ends() {
    let (module, sample) = plain(RISCV64);
    let mut cut = sample.clone();
    cut.stack.truncate(79);
    assert_eq!(cut.callers(&module), (vec![CALLER], End::CopyEnded));
    assert_eq!(sample.clone().returning(80, 0).callers(&module), (vec![CALLER], End::Root));
    assert_eq!(
        sample.clone().returning(80, 0x9999).callers(&module),
        (vec![CALLER], End::Unmapped)
    );
    assert_eq!(RISCV64.sample(0x9999).callers(&module), (vec![], End::Unmapped));
    for (address, end) in
        [(0x6000, End::NoTables), (GENERATED, End::NoTables), (MISSING, End::MissingBinary)]
    {
        assert_eq!(sample.clone().returning(48, address).callers(&module), (vec![address], end));
    }
    let ending = |ops| sample.callers(&RISCV64.described(ops));
    assert_eq!(ending(RISCV64.frame(9, 48)), (vec![], End::MissingRegister));
    let endless = vec![0x2f, 0xfd, 0xff];
    assert_eq!(ending(vec![(0, CfaExpression(endless))]), (vec![], End::BadTables));
    let unmoved = RISCV64.sample(SUBJECT + 8).word(0, SUBJECT + 8);
    assert_eq!(
        unmoved.callers(&RISCV64.described([(0, Offset(1, 0))])),
        (vec![SUBJECT + 8], End::NoProgress)
    );
    // A caller's link register is its own pc, and no return address.
    let stale = RISCV64.sample(SUBJECT).register(1, SUBJECT + 2);
    assert_eq!(stale.callers(&module), (vec![SUBJECT + 2], End::MissingRegister));
}

#[test]
fn all_ones_is_no_value_on_x86_64() {
    let sample = X86_64.sample(SUBJECT + 8).register(3, u64::MAX);
    assert_eq!(
        sample.callers(&X86_64.described(X86_64.frame(3, 0))),
        (vec![], End::MissingRegister)
    );
}

#[test]
fn spaces_with_other_ids_share_nothing() {
    let ((module, sample), other) = (plain(X86_64), X86_64.described([(0, Undefined(16))]));
    let mut unwinder = Unwinder::new(ByteOrder::Little);
    for (id, module, depth) in [(1, &module, 3), (2, &other, 1), (1, &module, 3)] {
        let space = Mappings::new(id).with(0..0x8000, Code::Module { module, bias: 0 });
        assert_eq!(
            unwinder.unwind(&sample.registers(), &sample.stack, &space).frames().len(),
            depth
        );
    }
}

#[test]
fn an_unwinder_and_its_modules_may_cross_threads() {
    let ((module, sample), mut unwinder) = (plain(X86_64), Unwinder::new(ByteOrder::Little));
    let space = process(&module);
    let unwind = || unwinder.unwind(&sample.registers(), &sample.stack, &space).end();
    assert_eq!(std::thread::scope(|scope| scope.spawn(unwind).join().unwrap()), End::Root);
}
