//! Packets, from bytes and to them.

mod encode;
mod fields;
mod ip;
mod outcomes;
mod packets;
mod parse;
mod power;
mod text;
mod usual;

pub use fields::{ExecMode, Packet, Payload, Transaction};
pub use ip::Ip;
pub use outcomes::Outcomes;
pub use packets::{Packets, Span};
#[cfg(feature = "flow")]
pub(crate) use parse::{MAX_LENGTH, MTC, NoPacket, Parser, TIP, TIP_PGD, TIP_PGE};
pub use power::{CoreRatio, PowerEntry, PowerExit, WaitRequest};
