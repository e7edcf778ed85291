//! The command, as a shell sees it.

mod archive;
mod export;
#[cfg(target_os = "linux")]
mod files;
mod guide;
mod input;
mod libraries;
mod mishaps;
mod options;
mod perf_flags;
mod pt;
mod status;
mod stream;
mod support;
mod threads;
mod views;
