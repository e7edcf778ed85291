//! What all decoders of instruction trace share. It knows no instruction set and no packet.
//!
//! Control flow is a sequence of [`Edge`]s. A decoder finds them by walking [`Code`], one [`Block`]
//! at a time, and numbers them in a [`Graph`] so that each block is decoded once.
//!
//! ```
//! use hwtrace_flow::{Block, BranchKind, Counts, End, Graph};
//!
//! let mut block = Block::new(0x1000);
//! block.push(2, End::Plain);
//! block.push(2, End::Conditional(0x1000));
//!
//! let (mut graph, mut counts) = (Graph::new(), Counts::new());
//! let back = graph.add_edge(block.taken(Some(0x1000)), [0, 0]);
//! counts.add(&[back, back]);
//! let (id, count) = counts.iter().next().unwrap();
//! assert_eq!((graph.edge(id).kind(), count), (Some(BranchKind::Conditional), 2));
//! ```
//!
//! | to | use |
//! |---|---|
//! | lend code to a decoder | [`Image`], or your own [`Code`] |
//! | count edges for a fuzzer | [`EdgeCounts`] |
//! | decode on many threads | a [`Cache`] for each, on one [`Graph`] |
//! | write a decoder | [`InstructionSet`], [`Cache::link`], [`ReturnStack`], [`Counts::follow`] |

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod block;
mod branch;
mod cache;
mod code;
mod counts;
mod coverage;
mod edge;
mod graph;
mod id;
mod paths;
mod returns;

pub use block::{Block, End, InstructionSet};
pub use branch::BranchKind;
pub use cache::{Cache, Exit, Links};
pub use code::{Code, Image, Region};
pub use counts::Counts;
pub use coverage::{EdgeCounts, Protocol};
pub use edge::Edge;
pub use graph::Graph;
pub use id::{BlockId, EdgeId};
pub use paths::{PathKey, Position};
pub use returns::ReturnStack;
