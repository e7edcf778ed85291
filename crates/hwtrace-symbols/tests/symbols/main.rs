//! Binaries built by the testkit, found and read through the public interface.

mod addresses;
mod code;
mod damage;
mod debug_files;
mod evidence;
mod finder;
mod frames;
mod jitdump;
mod kernel;
mod lists;
mod modules;
mod names;
mod support;
mod symbolizer;
mod unwind;
