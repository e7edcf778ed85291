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
//! use std::collections::HashSet;
//!
//! use hwtrace_pt::Config;
//! use hwtrace_pt::flow::{EdgeCounts, Image};
//!
//! let mut image = Image::new();
//! image.add(0x1000, &[0xff, 0xc9, 0x75, 0xfc, 0x0f, 0x05]); // dec ecx; jnz 0x1000; syscall
//! // PSB, PSBEND, TIP.PGE 0x1000, a TNT, and TIP.PGD. The loop runs once, twice and three times.
//! let psb = [0x02, 0x82].repeat(8);
//! let traces = [0b100, 0b1100, 0b11100]
//!     .map(|tnt| [&psb[..], &[0x02, 0x23, 0x31, 0x00, 0x10, tnt, 0x01]].concat());
//!
//! let (mut counts, mut seen, mut new) = (EdgeCounts::new(), HashSet::new(), Vec::new());
//! for trace in &traces {
//!     counts.reset();
//!     counts.add(Config::new(), trace, &image, |error| panic!("{error}"));
//!     // A branch that was not taken is one too. Its target is the next instruction.
//!     let branches = counts.iter().filter(|(edge, _)| edge.is_branch());
//!     new.push(branches.filter(|(edge, _)| seen.insert((edge.ip(), edge.target()))).count());
//! }
//! assert_eq!(new, [2, 1, 0]);
//!
//! // Or the last run as AFL's map of hit counts.
//! let mut map = [0; 1 << 16];
//! counts.add_to_map(&mut map);
//! assert_eq!(map.iter().sum::<u8>(), 4);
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
