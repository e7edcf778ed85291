#![doc = include_str!("../README.md")]
//!
//! # Overview
//!
//! A [`Binary`] answers questions about one program, library, kernel, module or JIT map. It opens
//! no files, and reads ELF of any class, byte order and architecture on any host. A [`Finder`] does
//! the I/O: it looks where perf and the distributions keep files, and checks their build ids. To
//! get binaries from elsewhere, implement [`Find`]. A [`BuildIdCache`] and an [`Archive`] keep
//! copies for it to find.
//!
//! The features are all on by default: `dwarf` for lines, types and unwind tables, `demangle`,
//! `unpack` for compressed modules and MiniDebugInfo, and `archive` for keeping copies.

#![cfg_attr(not(all(feature = "archive", feature = "unpack")), allow(dead_code))]

mod address;
mod apk;
mod binary;
mod build_id;
mod bytes;
#[cfg_attr(not(feature = "dwarf"), path = "debug_info_off.rs")]
mod debug_info;
#[cfg(feature = "demangle")]
mod demangle;
#[cfg(feature = "dwarf")]
mod dwarf;
mod elf;
mod error;
mod find;
mod frames;
mod jitdump;
mod kallsyms;
mod kcore;
#[cfg(feature = "archive")]
mod keep;
mod perf_map;
mod placement;
mod provenance;
mod request;
mod symbolizer;
mod table;
mod text;
#[cfg(feature = "dwarf")]
mod types;
mod unpack;
mod warnings;

pub use address::{FileOffset, LinkAddress, Mapping};
pub use binary::Binary;
pub use build_id::BuildId;
pub use error::{Error, ErrorKind};
pub use find::{Find, Finder, Host};
pub use frames::Frame;
pub use hwtrace_file::Change;
pub use jitdump::{JitDump, JitLoad};
#[cfg(feature = "archive")]
pub use keep::{Archive, BuildIdCache};
pub use provenance::{Evidence, Inode, Provenance};
pub use request::{KernelIdentity, Request, Target};
pub use symbolizer::Symbolizer;
pub use table::Symbol;
#[cfg(feature = "dwarf")]
pub use types::{Field, FrameBase, Function, Storage, Type, Types, Variable};

#[cfg(not(feature = "demangle"))]
mod demangle {
    pub(crate) fn demangle(_: &str) -> Option<String> {
        None
    }
}
