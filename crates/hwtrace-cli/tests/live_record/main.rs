//! `hwtrace record` and `hwtrace probe` on a real kernel.

#![cfg(target_os = "linux")]

mod coresight;
#[cfg(target_arch = "aarch64")]
mod etm;
mod evidence;
mod files;
#[cfg(target_arch = "aarch64")]
mod flight;
mod hotplug;
mod jit;
mod keeping;
mod kernel_code;
#[cfg(target_arch = "aarch64")]
#[allow(unsafe_code, reason = "its loops are written in assembly, and run before `main`")]
mod loops;
mod options;
mod refusals;
mod rotation;
mod sampling;
mod side_band;
mod signals;
mod spe;
mod stacks;
mod streaming;
mod support;
mod tracepoints;
