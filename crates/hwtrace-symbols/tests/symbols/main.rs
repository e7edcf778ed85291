//! Binaries built by the testkit, found and read through the public interface.

mod addresses;
mod code;
mod damage;
mod debug_files;
mod evidence;
mod finder;
mod frames;
mod go;
mod jitdump;
mod keep;
mod kernel;
mod kernel_code;
mod lists;
mod modules;
mod names;
mod packed;
#[cfg(target_os = "linux")]
mod processes;
mod split_dwarf;
mod stubs;
mod support;
mod symbolizer;
mod types;
mod unwind;
