//! Rules from the tables that compilers write.

mod dwarf;
pub(crate) mod exidx;
pub(crate) mod go;
mod index;

pub(crate) use dwarf::{FrameTable, Scratch};
pub(crate) use index::Header;
