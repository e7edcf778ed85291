//! Frame pointers.

use hwtrace_unwind::End;

use crate::support::*;

#[test]
fn records_lead_through_code_without_tables() {
    // The frame pointer's number, and how far it points above the record.
    for (target, fp, above) in [(X86_64, 6, 0), (X86, 5, 0), (ARM, 11, 0), (RISCV64, 8, 16)] {
        let (pointer, size) = (|record: u64| SP + record + above, 2 * target.word());
        let sample = target.sample(GENERATED).register(fp, pointer(16)).word(16, pointer(64));
        let sample =
            sample.returning(16 + size, MISSING).returning(64 + size, CALLER).caller_at(64 + size);
        let (frames, end) = sample.frames(&target.described([]));
        let frames: Vec<_> = frames.iter().map(|it| (it.address(), it.is_guess())).collect();
        let expected = [(GENERATED, false), (MISSING, true), (CALLER, true), (ROOT, false)];
        assert_eq!((&frames[..], end), (&expected[..], End::Root), "{target:?}");
    }
}

#[test]
fn an_arm64_record_need_not_end_its_frame() {
    use hwtrace_testkit::elf::CfiOp::*;
    let module =
        AARCH64.described([(0, CfaOffset(48)), (0, Offset(29, -48)), (0, Offset(30, -40))]);
    let sample = AARCH64.sample(GENERATED).register(29, SP).word(0, SP + 96).word(8, SUBJECT + 8);
    let callers = sample.word(104, CALLER).caller_at(144).callers(&module);
    assert_eq!(callers, (vec![SUBJECT + 8, CALLER, ROOT], End::Root));
}

#[test]
fn powerpc_has_a_back_chain() {
    let sample = PPC.sample(GENERATED).word(0, SP + 64).word(68, CALLER).caller_at(64);
    assert_eq!(sample.callers(&PPC.described([])), whole());
}

#[test]
fn a_pointer_that_makes_no_sense_gives_no_frame() {
    for (fp, address) in
        [(0, CALLER), (SP - 16, CALLER), (SP + 4096, CALLER), (SP, 0x9999), (SP, 0)]
    {
        let sample = X86_64.sample(MISSING).register(6, fp).word(8, address);
        assert_eq!(sample.callers(&X86_64.described([])), (vec![], End::MissingBinary), "{fp:x}");
    }
}

#[test]
fn start_up_code_is_the_root_without_a_table() {
    let module = X86_64.with_code(&[]).entry(SUBJECT).build();
    let sample = X86_64.sample(CALLER - 4).returning(32, SUBJECT + 33);
    assert_eq!(sample.callers(&module), (vec![SUBJECT + 33], End::Root));
}

#[test]
fn what_follows_described_start_up_code_is_no_root() {
    // C's start-up files put helpers that have no tables right after `_start`.
    let start = [(0, hwtrace_testkit::elf::CfiOp::Undefined(X86_64.ra))];
    let cfi = X86_64.callers().function(SUBJECT..SUBJECT + 34, start);
    let module = X86_64.builder().debug_frame(cfi.debug_frame()).entry(SUBJECT).build();
    let sample = X86_64.sample(SUBJECT + 48).register(6, SP).word(8, CALLER).caller_at(16);
    assert_eq!(sample.callers(&module), whole());
}
