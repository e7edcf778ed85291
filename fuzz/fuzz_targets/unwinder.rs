//! The parts are an architecture and a byte order; pc, sp, fp and ra; a stack; code; `.eh_frame`;
//! `.eh_frame_hdr`; `.debug_frame`; and `.ARM.exidx`.
//!
//! A stack must be bounded, and the same whatever was unwound before.

#![no_main]

use std::cell::RefCell;

use hwtrace::regs::{Arch, Registers};
use hwtrace::unwind::{ByteOrder, Code, Mappings, Module, Unwinder};
use hwtrace_fuzz::{padded, parts};

const CODE: u64 = 0x1000;
const ORDERS: [ByteOrder; 2] = [ByteOrder::Little, ByteOrder::Big];

thread_local! {
    /// The last number given to an address space, and an unwinder for each order. They are slow to make.
    static KEPT: RefCell<(u64, [Unwinder; 2])> = RefCell::new((0, ORDERS.map(Unwinder::new)));
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [settings, words, stack, code, eh_frame, header, debug_frame, exidx] = parts(input);
    let [arch, order] = padded(settings).map(usize::from);
    let (arch, order) = (Arch::ALL[arch % Arch::ALL.len()], order % 2);
    let words = padded::<32>(words);
    let [pc, sp, fp, ra] = [0, 8, 16, 24].map(|at| u64::from_le_bytes(padded(&words[at..])));
    let registers = |pc| {
        let value = |register| match register {
            _ if register == arch.pc() => pc,
            _ if register == arch.sp() => sp,
            _ if Some(register) == arch.return_address() => ra,
            _ => fp,
        };
        let mask = arch.unwind_mask();
        Registers::new(arch, mask, arch.width(), mask.registers(arch).map(value))
    };
    let module = || {
        (Module::builder(arch, ORDERS[order]).segment(CODE, code).arm_exidx(0x6000, exidx))
            .eh_frame(0x8000, eh_frame)
            .eh_frame_hdr(0x7000, header)
            .debug_frame(debug_frame)
            .build()
    };
    KEPT.with_borrow_mut(|(id, unwinders)| {
        let mut unwind = |pcs: [u64; 4]| {
            *id += 1;
            let module = module();
            let process = Mappings::new(*id)
                .with(CODE..0x6000, Code::Module { module: &module, bias: 0 })
                .with(0x10_0000..0x20_0000, Code::Generated)
                .with(0x20_0000..0x30_0000, Code::Missing)
                .with(0x30_0000..0x40_0000, Code::MissingVdso);
            pcs.map(|pc| {
                let backtrace = unwinders[order].unwind(&registers(pc), stack, &process);
                assert!((1..=2 * stack.len() + 3).contains(&backtrace.frames().len()));
                (backtrace.frames().to_vec(), backtrace.end())
            })
        };
        let mut forward = unwind([pc, CODE, CODE + 2, pc]);
        forward.reverse();
        assert_eq!(forward, unwind([pc, CODE + 2, CODE, pc]));
    });
});
