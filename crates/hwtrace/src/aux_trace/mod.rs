//! AUX and AUXTRACE records, as streams of trace. No format has its own way to do this.
//!
//! Windows allows no folder named `aux`.

mod buffer;
mod record;
mod snapshot;
mod stream;

pub(crate) use buffer::Buffers;
pub use buffer::TraceBuffer;
pub(crate) use stream::{End, Slice, Stream};
