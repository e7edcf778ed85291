//! The packets of ETMv4 and ETE instruction trace.

mod address;
mod atoms;
mod encode;
mod fields;
mod parse;
mod stream;
mod text;

pub use address::Address;
pub use atoms::Atoms;
pub use encode::Encoder;
pub use fields::{Context, Exception, Packet, TraceInfo};
pub use stream::{PacketError, Packets, Parser, Span, find_async};
