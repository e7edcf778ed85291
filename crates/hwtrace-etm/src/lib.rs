#![cfg_attr(feature = "flow", doc = include_str!("../README.md"))]
//!
//! # Overview
//!
//! A tracer writes only what its core's code cannot tell: an *atom* for each branch, which says whether
//! it was taken, and the target of each indirect one. Walking the code beside those [`Packet`]s gives
//! back every branch.
//!
//! A sink such as an ETR or an ETF takes the trace of many CPUs at once. Its formatter packs their
//! bytes into frames of 16, and marks each change of source. A [`Deformatter`] undoes that. A TRBE
//! holds the bytes of one CPU, and needs none.
//!
//! ```
//! use hwtrace_etm::{Deformatter, Item};
//!
//! // Three bytes from id 0x10, one from 0x12, and filler.
//! let frame = [0x21, 0xaa, 0xba, 0xcc, 0x25, 0xdd, 0x01, 0, 0, 0, 0, 0, 0, 0, 0, 0b10];
//! let mut runs = Vec::new();
//! Deformatter::new().feed(&frame, |item| {
//!     if let Item::Trace(id, bytes) = item {
//!         runs.push((id.get(), bytes.to_vec()));
//!     }
//! });
//! assert_eq!(runs, [(0x10, vec![0xaa, 0xbb, 0xcc]), (0x12, vec![0xdd])]);
//! ```
//!
//! | to | use |
//! |---|---|
//! | describe a tracer, by its registers | [`Config`] |
//! | see every packet | [`Packets`], or [`Parser`] for trace that comes in pieces |
//! | find where decoding can start | [`find_async`] |
//! | make trace for a test or a simulator | [`Encoder`] and [`Formatter`] |
//! | list the blocks and branches that ran | `flow::Edges` |
//! | count edges for a fuzzer | `flow::EdgeCounts` |
//! | follow contexts and time, or code that changes | `flow::Decoder` |
//!
//! ETE is specified in the Arm Architecture Reference Manual for A-profile (the Arm ARM), whose sections
//! comments cite by title. It shares most of its packets with ETMv4, which Arm IHI 0064 specifies.

#![no_std]
#![forbid(unsafe_code)]

#[cfg(feature = "flow")]
extern crate alloc;

mod config;
mod deformatter;
#[cfg(feature = "flow")]
pub mod flow;
mod formatter;
mod id;
mod packet;

pub use config::Config;
pub use deformatter::{Deformatter, FRAME_BYTES, Item};
pub use formatter::Formatter;
pub use id::TraceId;
pub use packet::{Address, Atoms, Context, Exception, Packet, TraceInfo};
pub use packet::{Encoder, PacketError, Packets, Parser, Span, find_async};
