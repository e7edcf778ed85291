//! Control flow: walks the code that you lend, as the packets direct.
//!
//! The flow is a sequence of [`Edge`]s. Each is a straight run of instructions, and the way that
//! control left it. So they are at once the blocks that ran and the branches that were taken.
//!
//! [`Edges`] lists them and [`EdgeCounts`] counts them. Both are a few lines over [`Decoder`], which
//! takes trace in pieces, and lets the code change between any two [`Event`]s.

mod block;
mod cache;
mod code;
mod counts;
mod decoder;
mod edge;
mod edges;
mod event;
mod indirect;
mod plan;
mod reader;
mod returns;
mod sprint;
mod step;
mod steps;

pub use cache::Cache;
pub use code::{Code, Image};
pub use counts::EdgeCounts;
pub use decoder::Decoder;
pub use edge::Edge;
pub use edges::Edges;
pub use event::Event;
pub use step::Step;
