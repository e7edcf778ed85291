#![cfg_attr(feature = "flow", doc = include_str!("../README.md"))]
//!
//! # Overview
//!
//! A core writes only what its code cannot tell: one bit for each conditional branch, and the
//! target of each indirect one. Walking the code beside those [`Packet`]s gives back every branch.
//!
//! | to | use |
//! |---|---|
//! | see every packet, as `perf report -D` does | [`Packets`] |
//! | find where decoding can start | [`find_psb`] |
//! | make trace for a test or a simulator | [`Packet::encode`] |
//! | tell the time from packets | [`Clock`] |
//! | list the blocks and branches that ran | `flow::Edges` |
//! | count edges for a fuzzer | `flow::EdgeCounts` |
//! | follow a live buffer, or code that changes | `flow::Decoder` |
//!
//! The format is that of Intel's Software Developer's Manual (the SDM), volume 3, chapter "Intel
//! Processor Trace". Comments cite its sections by title, since their numbers change with each edition.

#![no_std]
#![forbid(unsafe_code)]

mod clock;
mod config;
mod errata;
mod error;
#[cfg(feature = "flow")]
pub mod flow;
mod packet;
mod psb;

pub use clock::{Clock, Reading};
pub use config::Config;
pub use errata::Errata;
pub use error::{Error, ErrorKind};
#[cfg(feature = "flow")]
pub use hwtrace_flow::BranchKind;
pub use packet::{CoreRatio, PowerEntry, PowerExit, WaitRequest};
pub use packet::{ExecMode, Ip, Outcomes, Packet, Packets, Payload, Span, Transaction};
pub use psb::find_psb;
