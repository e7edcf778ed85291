//! Decodes and encodes Intel Processor Trace (PT).
//!
//! A core writes only what its code cannot tell: one bit for each conditional branch, and the
//! target of each indirect one. Walking the code beside those [`Packet`]s gives back every branch.
//!
//! ```
//! # #[cfg(feature = "flow")] {
//! use hwtrace_pt::flow::{Edges, Image};
//! use hwtrace_pt::{Config, ExecMode, Ip, Packet};
//!
//! let mut image = Image::new();
//! image.add(0x1000, &[0xff, 0xc9, 0x75, 0xfc, 0x0f, 0x05]); // dec ecx; jnz 0x1000; syscall
//! let mut trace = Vec::new();
//! for packet in [
//!     Packet::Psb,
//!     Packet::PsbEnd,
//!     Packet::ModeExec { mode: ExecMode::Bits64, interrupts: true },
//!     Packet::TipPge(Ip::Low16(0x1000)),
//!     Packet::Tnt([true, true, false].into_iter().collect()),
//!     Packet::TipPgd(Ip::Suppressed),
//! ] {
//!     packet.encode(&mut trace);
//! }
//!
//! let edges: Vec<_> = Edges::new(Config::new(), &trace, &image).collect::<Result<_, _>>()?;
//! let branches: Vec<_> = edges.iter().filter_map(|edge| Some(edge.kind()?.name())).collect();
//! assert_eq!(branches, ["trace-start", "conditional", "conditional", "syscall"]);
//! assert_eq!(edges.iter().map(|edge| edge.instructions()).sum::<u32>(), 7);
//! # }
//! # Ok::<(), hwtrace_pt::Error>(())
//! ```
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
//! Nothing here does I/O, and only `flow` allocates. That module needs an x86 decoder, and so sits
//! behind the default feature `flow`. The decoder uses `std` on any target that has an operating system.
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
