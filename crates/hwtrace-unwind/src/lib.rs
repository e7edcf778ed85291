#![doc = include_str!("../README.md")]
//!
//! # Overview
//!
//! A frame's caller is found by the first of these that applies:
//!
//! | source | architectures |
//! |---|---|
//! | the kernel's signal frame, known by the code that returns from it | x86, Arm, RISC-V, s390x |
//! | Go's [frame sizes](ModuleBuilder::go_frames) | all |
//! | `.eh_frame`, then `.debug_frame` | all |
//! | `.ARM.exidx`, which goes after the next in a function that was interrupted | 32-bit Arm |
//! | the function's own instructions, followed to its return | x86-64, Arm, RISC-V |
//! | the frame pointer, which is a [guess](Frame::is_guess) | all but s390x and MIPS |
//!
//! The answer for each address is cached. Unwinding reads nothing outside the copy of the stack,
//! always ends, and allocates only when a stack is deeper than any before it.
//!
//! This crate opens no files. `hwtrace-symbols` makes a [`Module`] of an ELF file, and `hwtrace`
//! unwinds the samples of a recording.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod abi;
mod backtrace;
mod cache;
mod code;
mod compact;
mod expression;
mod fast;
mod link;
mod lookup;
mod memory;
mod module;
mod rule;
mod signal;
mod site;
mod space;
mod tables;
mod unwinder;
mod vdso;
mod walk;

pub use backtrace::{Backtrace, End, Frame};
pub use hwtrace_regs::Endian as ByteOrder;
pub use link::ChainFix;
pub use module::{Module, ModuleBuilder};
pub use space::{AddressSpace, Code, Mappings};
pub use tables::go::GoFrame;
pub use unwinder::Unwinder;
