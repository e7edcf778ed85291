//! Go's frame sizes.

use hwtrace_unwind::{End, GoFrame};

use crate::support::*;

#[test]
fn an_injected_call_leads_to_the_interrupted_instruction() {
    const FRAMED: u64 = SUBJECT + 0x80;
    // The instruction before the interrupted one had a frame.
    let frames = |pc| match pc {
        SUBJECT => Some(GoFrame::Injected(32)),
        FRAMED => Some(GoFrame::Called(0)),
        ..0x2000 => Some(GoFrame::Called(64)),
        _ => None,
    };
    for (target, sample) in [
        (X86_64, X86_64.sample(SUBJECT).word(32, FRAMED).word(40, CALLER).caller_at(48)),
        (AARCH64, AARCH64.sample(SUBJECT).word(0, FRAMED).word(32, CALLER).caller_at(48)),
        (RISCV64, RISCV64.sample(SUBJECT).word(0, FRAMED).word(32, CALLER).caller_at(40)),
    ] {
        let module = target.with_code(&[]).go_frames(frames).build();
        assert_eq!(sample.callers(&module), (vec![FRAMED, CALLER, ROOT], End::Root), "{target:?}");
    }
}

#[test]
fn a_c_caller_gets_its_frame_pointer_back() {
    let frames = |pc| (pc == SUBJECT).then_some(GoFrame::Called(24));
    let sample = X86_64.sample(SUBJECT).word(16, SP + 96).word(24, FP_CALLER).returning(96, ROOT);
    let callers = sample.callers(&X86_64.with_code(&[]).go_frames(frames).build());
    assert_eq!(callers, (vec![FP_CALLER, ROOT], End::Root));
}
