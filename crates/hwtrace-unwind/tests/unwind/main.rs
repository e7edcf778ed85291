//! Registers and stacks laid out by hand in, frames out.

mod allocation;
mod code;
mod exidx;
mod go;
mod guesses;
mod link;
mod properties;
mod signals;
mod support;
mod tables;
mod x86_64;
