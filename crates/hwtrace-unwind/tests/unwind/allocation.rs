#![allow(unsafe_code, reason = "an allocator cannot be written without it")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use hwtrace_testkit::elf::CfiOp;
use hwtrace_unwind::{ByteOrder, Code, Mappings, Unwinder};

use crate::support::*;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: all the work is left to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn nothing_is_allocated_even_for_rules_that_are_not_cached() {
    let module = X86_64.described([(0, CfiOp::CfaExpression(vec![0x77, 8]))]);
    let sample = X86_64.sample(SUBJECT).word(0, CALLER).caller_at(8);
    let (registers, mut unwinder) = (sample.registers(), Unwinder::new(ByteOrder::Little));
    let allocations = [1, 2].map(|id| {
        let space = Mappings::new(id).with(0..0x8000, Code::Module { module: &module, bias: 0 });
        let before = ALLOCATIONS.get();
        assert_eq!(unwinder.unwind(&registers, &sample.stack, &space).frames().len(), 3);
        ALLOCATIONS.get() - before
    });
    assert!(allocations[0] > 0 && allocations[1] == 0, "{allocations:?}");
}
