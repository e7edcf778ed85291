//! Control flow: walks the code that you lend, as the packets direct.
//!
//! The flow is a sequence of [`Edge`]s. Each is a straight run of instructions, and the way that
//! control left it. [`Edges`] lists them and [`EdgeCounts`] counts them. Both are a few lines over
//! [`Decoder`], which takes trace in pieces, and lets the code change between any two [`Event`]s.
//!
//! A fuzzer keeps one `EdgeCounts`, so that each run costs only what its own trace costs:
//!
//! ```
//! use hwtrace_etm::flow::EdgeCounts;
//! # let program = hwtrace_testkit::etm::Program::random(1);
//! # let runs = [program.run(1, 1_000), program.run(2, 9_000)];
//! # let (traces, image) = (runs.each_ref().map(|run| run.trace()), program.image());
//! # let config = runs[0].config();
//!
//! let mut counts = EdgeCounts::new();
//! for trace in traces {
//!     counts.reset();
//!     counts.add(config, trace, &image, |error| eprintln!("{error}"));
//!     let mut map = [0; 1 << 16];
//!     counts.add_to_map(&mut map);
//! #   assert!(map.iter().any(|&hits| hits > 0));
//! }
//! ```
//!
//! # Wrong code
//!
//! Atoms fit any code for a while. So the edges of a *row* of them are given only once all of it has
//! fitted. A row ends at the next packet of another kind, such as an address, or after some 4,000
//! atoms. If it does not fit, there is one [`Mismatch`](ErrorKind::Mismatch), and that
//! [region](Code::region) of code gives no edges until three more rows have fitted, or until the next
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
