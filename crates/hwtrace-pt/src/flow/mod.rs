//! Control flow: walks the code that you lend, as the packets direct.
//!
//! The flow is a sequence of [`Edge`]s. Each is a straight run of instructions, and the way that
//! control left it. So they are at once the blocks that ran and the branches that were taken.
//!
//! [`Edges`] lists them and [`EdgeCounts`] counts them. Both are a few lines over [`Decoder`], which
//! takes trace in pieces, and lets the code change between any two [`Event`]s.
//!
//! A fuzzer keeps one `EdgeCounts`, so that each run costs only what its own trace costs:
//!
//! ```
//! use hwtrace_pt::Config;
//! use hwtrace_pt::flow::EdgeCounts;
//! # let program = hwtrace_testkit::pt::Program::random(1);
//! # let runs = [program.run(1, 1_000), program.run(2, 9_000)];
//! # let (traces, image) = (runs.each_ref().map(|run| run.trace()), runs[0].image());
//!
//! let (mut counts, mut seen) = (EdgeCounts::new(), std::collections::HashSet::new());
//! for trace in traces {
//!     counts.reset();
//!     counts.add(Config::new(), trace, &image, |error| eprintln!("{error}"));
//!     // A branch that was not taken is one too. Its target is the next instruction.
//!     let branches = counts.iter().filter(|(edge, _)| edge.is_branch());
//!     let new = branches.filter(|(edge, _)| seen.insert((edge.ip(), edge.target()))).count();
//!     println!("{new} new edges");
//! #   assert!(new > 0);
//!
//!     // Or as AFL's map of hit counts.
//!     let mut map = [0; 1 << 16];
//!     counts.add_to_map(&mut map);
//! #   assert!(map.iter().any(|&hits| hits > 0));
//! }
//! ```

mod decoder;
mod edges;
mod event;
mod fast;
mod follow;
mod paths;
mod reader;
mod rules;
mod state;
mod walk;
mod x86;

pub use decoder::Decoder;
pub use edges::Edges;
pub use event::Event;
pub use hwtrace_flow::{Cache, Code, Counts, Edge, EdgeCounts, EdgeId, Graph, Image, Region};
