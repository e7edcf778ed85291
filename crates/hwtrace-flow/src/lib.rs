#![doc = include_str!("../README.md")]
//!
//! # Overview
//!
//! Control flow is a sequence of [`Edge`]s. A decoder finds them by walking [`Code`], one [`Block`]
//! at a time, and numbers them in a [`Graph`] so that each block is decoded once.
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
