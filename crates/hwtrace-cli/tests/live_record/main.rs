//! `hwtrace record` and `hwtrace probe` on a real kernel.

#![cfg(target_os = "linux")]

mod coresight;
mod files;
mod refusals;
mod sampling;
mod spe;
mod stacks;
mod support;
