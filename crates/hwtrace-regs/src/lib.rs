//! The registers that Linux perf_event samples: names, masks and DWARF numbers, by architecture.
//!
//! ```
//! use hwtrace_regs::{Arch, Mask, Registers, Width};
//!
//! let arch: Arch = "riscv64".parse()?;
//! let mask = Mask::parse(arch, "sp,PC,ra")?;
//! assert_eq!(mask, Mask(0b111));
//! assert_eq!(mask.display(arch).to_string(), "pc,ra,sp");
//!
//! // A sample holds one word for each bit of the mask, lowest first.
//! let registers = Registers::new(arch, mask, Width::Bits64, [0x1_0500, 0x1_0620, 0x3f_ffff_e000]);
//! assert_eq!(registers.sp(), Some(0x3f_ffff_e000));
//! assert_eq!(registers.get(arch.register_named("ra").unwrap()), Some(0x1_0620));
//! assert_eq!(registers.get(arch.register_named("a0").unwrap()), None);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Numbering follows the architecture of the kernel that took the sample, whatever the task's or
//! this host's. Nothing here depends on the build target.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod arch;
mod endian;
mod list;
mod mask;
mod register;
mod sample;
mod tables;

pub use arch::{Arch, UnknownArch, Width};
pub use endian::Endian;
pub use list::InvalidMask;
pub use mask::Mask;
pub use register::{Class, Register};
pub use sample::Registers;
