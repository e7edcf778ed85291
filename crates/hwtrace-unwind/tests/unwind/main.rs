//! Registers and stacks laid out by hand in, frames out.

mod allocation;
mod code;
mod exidx;
mod guesses;
mod link;
mod properties;
mod signals;
mod support;
mod tables;
