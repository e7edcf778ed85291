//! Control flow: walks the code that you lend, as the packets direct.
//!
//! The flow is a sequence of [`Edge`]s. Each is a straight run of instructions, and the way that
//! control left it. [`Edges`] lists them and [`EdgeCounts`] counts them. Both are a few lines over
//! [`Decoder`], which takes trace in pieces, and lets the code change between any two [`Event`]s.
//!
//! A fuzzer keeps one `EdgeCounts`, so that each run costs only what its own trace costs:
//!
//! ```
//! use hwtrace_etm::Config;
//! use hwtrace_etm::flow::{EdgeCounts, Image};
//!
//! // subs x0, x0, #1; b.ne 0x1000; ret
//! let code = [0xf100_0400u32, 0x54ff_ffe1, 0xd65f_03c0].map(u32::to_le_bytes).concat();
//! let mut image = Image::new();
//! image.add(0x1000, &code);
//! let mut start = vec![0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80]; // A-sync
//! start.extend([0x01, 0x00, 0x04]); // Trace Info, Trace On
//! start.extend([0x82, 0x00, 0x08, 0x00, 0x00, 0x30]); // 0x1000, at EL0 in AArch64
//!
//! let mut counts = EdgeCounts::new();
//! // The atoms NE and then ENE, each before the address 0x2000.
//! for (atoms, branches) in [(0xda, 2), (0xfd, 3)] {
//!     let trace = [&start[..], &[atoms, 0x95, 0x80, 0x10]].concat();
//!     counts.reset();
//!     counts.add(Config::new(), &trace, &image, |error| panic!("{error}"));
//!     let mut map = [0; 1 << 16];
//!     counts.add_to_map(&mut map);
//!     assert_eq!(map.iter().sum::<u8>(), branches);
//! }
//! ```
//!
//! # Wrong code
//!
//! Atoms fit any code for a while. So the edges of a *sequence* of them are given only once all of it has
//! fitted. A sequence ends at the next packet of another kind, such as an address, or after some 4,000
//! atoms. If it does not fit, there is one [`Mismatch`](ErrorKind::Mismatch), and that
//! [region](Code::region) of code gives no edges until three more sequences have fitted, or until the next
//! A-sync. Each further mismatch doubles that number.

mod decoder;
mod edges;
mod element;
mod error;
mod event;
mod fast;
mod follow;
mod isa;
mod queue;
mod reader;
mod rules;
mod speculation;
mod state;
mod sync;

pub use decoder::Decoder;
pub use edges::Edges;
pub use error::{Error, ErrorKind};
pub use event::Event;
pub use hwtrace_flow::{BranchKind, Cache, Code, Edge, EdgeCounts, EdgeId, Graph, Image, Region};
