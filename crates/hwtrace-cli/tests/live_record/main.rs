//! `hwtrace record` and `hwtrace probe` on a real kernel.

#![cfg(target_os = "linux")]

mod coresight;
mod evidence;
mod files;
mod jit;
mod refusals;
mod sampling;
mod side_band;
mod signals;
mod spe;
mod stacks;
mod support;
mod tracepoints;
