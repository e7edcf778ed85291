//! Builders and simulators for hwtrace's own tests.

pub mod elf;
