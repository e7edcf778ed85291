//! The input is an ELF file, which may have Go's table, PLT stubs or MiniDebugInfo.

#![no_main]

use std::cell::RefCell;

use hwtrace::regs::Registers;
use hwtrace::symbols::Binary;
use hwtrace::unwind::{ByteOrder, Code, Mappings, Unwinder};

thread_local! {
    /// The last number given to an address space, and an unwinder, which is slow to make.
    static KEPT: RefCell<(u64, Unwinder)> = RefCell::new((0, Unwinder::new(ByteOrder::Little)));
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(binary) = Binary::from_elf(input.to_vec()) else { return };
    hwtrace_fuzz::look_up(&binary);

    let Some(module) = binary.unwind_module() else { return };
    let (arch, mask) = (module.arch(), module.arch().unwind_mask());
    let values = mask.registers(arch).map(|_| 0x40_1050);
    let registers = Registers::new(arch, mask, arch.width(), values);
    let stack = 0x40_1060u64.to_le_bytes().repeat(16);
    KEPT.with_borrow_mut(|(id, unwinder)| {
        *id += 1;
        let process = Mappings::new(*id).with(0..u64::MAX, Code::Module { module, bias: 0 });
        assert!(
            unwinder.unwind(&registers, &stack, &process).frames().len() <= 2 * stack.len() + 3
        );
    });
});
