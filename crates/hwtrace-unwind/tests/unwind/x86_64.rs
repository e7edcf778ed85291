//! x86-64 functions that have neither tables nor frame pointers.

use hwtrace_unwind::End;

use crate::support::*;

const RBP: u16 = 6;

/// An instruction, and the size of the frame before it runs, without the return address.
type Line = (&'static [u8], i32);

/// Samples each instruction, and returns to each that follows a call.
#[track_caller]
fn check(lines: &[Line], rest: &[u8]) {
    let code = Vec::from_iter(lines.iter().flat_map(|line| line.0).chain(rest).copied());
    let module = X86_64.with_code(&code).segment(0x5000, [0xc3]).build();
    let mut pc = SUBJECT;
    for &(bytes, size) in lines {
        let sample = X86_64.sample(pc).returning(size + 8, CALLER).caller_at(size + 8);
        assert_eq!(sample.callers(&module), whole(), "at {bytes:02x?}");
        pc += bytes.len() as u64;
        if bytes[0] == 0xe8 {
            let sample = X86_64.sample(0x5000).word(0, pc).returning(size + 16, CALLER);
            let callers = sample.caller_at(size + 16).callers(&module);
            assert_eq!(callers, (vec![pc, CALLER, ROOT], End::Root));
        }
    }
}

#[test]
fn a_leaf_with_a_loop() {
    #[rustfmt::skip]
    check(&[
        (b"\x48\xba\x80\x80\x80\x80\x80\x80\x80\xc3", 0), // movabs
        (b"\xc5\xfd\x74\x0f", 0),                         // vpcmpeqb
        (b"\xf6\x07\xc3", 0),                             // testb
        (b"\x74\x02", 0),                                 // je +2
        (b"\xeb\xf5", 0),                                 // jmp -11
        (b"\xc3", 0),
    ], &[]);
}

#[test]
fn pushes_arguments_and_a_tail_call() {
    #[rustfmt::skip]
    check(&[
        (b"\x41\x54", 0),                       // push r12
        (b"\x55", 8),                           // push rbp
        (b"\x48\x81\xec\x08\x01\0\0", 16),      // sub rsp, 0x108
        (b"\x48\x8d\x6c\x24\x10", 0x118),       // lea rbp, [rsp + 16]
        (b"\x6a\x01", 0x118),                   // push 1
        (b"\xff\x33", 0x120),                   // push [rbx]
        (b"\xe8\0\x70\0\0", 0x128),             // call
        (b"\x48\x8d\xa4\x24\x18\x01\0\0", 0x128), // lea rsp, [rsp + 0x118]
        (b"\x5d", 16),                          // pop rbp
        (b"\x41\x5c", 8),                       // pop r12
    ], b"\xff\xe0"); // jmp rax
}

#[test]
fn a_switch_is_no_tail_call() {
    // push rbx; push 5; and then pop rbp; ja +2; jmp rax; pop rbx; ret
    check(&[(b"\x53", 0), (b"\x6a\x05", 8)], b"\x5d\x77\x02\xff\xe0\x5b\xc3");
}

#[test]
fn a_call_that_never_returns_does_not_lend_the_next_functions_return() {
    // call; and then the next function, push rbx; pop rbx; ret; and then hlt, the callee
    let stuck = b"\xe8\x03\0\0\0\x53\x5b\xc3\xf4";
    let sample = X86_64.sample(SUBJECT).word(0, CALLER).caller_at(8);
    assert_eq!(sample.callers(&X86_64.with_code(stuck).build()), (vec![], End::NoTables));

    // push rbx; je past all that, to pop rbx; ret
    check(&[(b"\x53", 0), (b"\x74\x09", 8)], &[&stuck[..], b"\x5b\xc3"].concat());
}

#[test]
fn a_function_needs_no_frame_to_call_one_that_returns() {
    check(&[(b"\xe8\x03\0\0\0", 0), (b"\xff\xc0", 0), (b"\xc3", 0)], b"\x31\xc0\xc3");
}

#[test]
fn the_callers_frame_pointer_is_found_again() {
    for (code, rbp) in [
        // xor ebp, ebp; mov rbp, [rsp + 16]; add rsp, 24; ret
        (&b"\x31\xed\x48\x8b\x6c\x24\x10\x48\x83\xc4\x18\xc3"[..], 0),
        // sub rsp, rax; leave; ret
        (b"\x48\x29\xc4\xc9\xc3", SP + 16),
        // and rsp, -32; lea rsp, [rbp - 8]; pop rbx; pop rbp; ret
        (b"\x48\x83\xe4\xe0\x48\x8d\x65\xf8\x5b\x5d\xc3", SP + 16),
    ] {
        let sample =
            X86_64.sample(SUBJECT).register(RBP, rbp).word(16, SP + 96).word(24, FP_CALLER);
        let (frames, end) = sample.returning(96, ROOT).frames(&X86_64.with_code(code).build());
        assert_eq!((frames[2].address(), frames[1].is_guess(), end), (ROOT, false, End::Root));
    }
}

#[test]
fn a_loop_that_probes_the_stack_leaves_the_frames_size_unknown() {
    // sub rsp, 64; cmp rsp, r11; jne back; add rsp, 128; ret
    let code = b"\x48\x83\xec\x40\x4c\x39\xdc\x75\xf7\x48\x81\xc4\x80\0\0\0\xc3";
    let sample = X86_64.sample(SUBJECT).word(64, CALLER).caller_at(72);
    assert_eq!(sample.callers(&X86_64.with_code(code).build()), (vec![], End::NoTables));
}
