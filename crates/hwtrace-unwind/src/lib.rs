//! Unwinds sampled registers and stack bytes into call stacks, for any architecture on any host.
//!
//! ```
//! use hwtrace_regs::{Arch, Mask, Registers, Width};
//! use hwtrace_unwind::{ByteOrder, Code, End, Mappings, Module, Unwinder};
//! # use hwtrace_testkit::elf::{Cfi, CfiOp::*, Machine};
//! # let eh_frame = Cfi::new(Machine::Riscv64)
//! #     .function(0x1000..0x1100, [(0, Undefined(1))])
//! #     .function(0x1100..0x1200, [(4, CfaOffset(16)), (8, Offset(1, -8))])
//! #     .function(0x1200..0x1300, [])
//! #     .eh_frame(0x2000);
//!
//! let program = Module::builder(Arch::Riscv64, ByteOrder::Little).eh_frame(0x2000, eh_frame).build();
//! let process = Mappings::new(1).with(0x5_1000..0x5_2000, Code::Module { module: &program, bias: 0x5_0000 });
//!
//! // A sample holds registers, here pc, ra and sp, and the bytes from sp upward.
//! let registers = Registers::new(Arch::Riscv64, Mask(0b111), Width::Bits64, [0x5_1210, 0x5_1120, 0x7000]);
//! let stack = [0, 0x5_1040u64].map(u64::to_le_bytes).concat();
//!
//! let mut unwinder = Unwinder::new(ByteOrder::Little);
//! let backtrace = unwinder.unwind(&registers, &stack, &process);
//! let addresses: Vec<u64> = backtrace.frames().iter().map(|frame| frame.address()).collect();
//! assert_eq!(addresses, [0x5_1210, 0x5_1120, 0x5_1040]);
//! assert_eq!(backtrace.end(), End::Root);
//! ```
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
