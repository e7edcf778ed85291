//! Rules from the tables that compilers write.

mod dwarf;
pub(crate) mod exidx;
mod exidx_index;
pub(crate) mod go;
mod index;

pub(crate) use dwarf::{FrameTable, UnwindContext};
pub(crate) use exidx_index::ExidxIndex;
pub(crate) use index::Header;
