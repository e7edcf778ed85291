#![doc = include_str!("../README.md")]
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
