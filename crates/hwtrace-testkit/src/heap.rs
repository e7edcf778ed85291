//! Measures one thread's heap.

#![allow(unsafe_code, reason = "an allocator cannot be written without it")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

// The bytes that this thread holds, and the most that it has held.
thread_local!(static HEAP: Cell<(isize, isize)> = const { Cell::new((0, 0)) });

/// The system's allocator, with a count. Make it the `#[global_allocator]`.
#[derive(Debug)]
pub struct Measuring;

fn add(bytes: isize) {
    let (now, peak) = HEAP.get();
    HEAP.set((now + bytes, peak.max(now + bytes)));
}

// SAFETY: all the work is left to the system's allocator.
unsafe impl GlobalAlloc for Measuring {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        add(layout.size() as isize);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        add(layout.size() as isize);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        add(size as isize - layout.size() as isize);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.realloc(pointer, layout, size) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        add(-(layout.size() as isize));
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// The most bytes that some work holds at once on this thread.
pub fn peak(work: impl FnOnce()) -> usize {
    let (before, _) = HEAP.get();
    HEAP.set((before, before));
    work();
    (HEAP.get().1 - before) as usize
}
