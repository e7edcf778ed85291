//! Packets in, and text, time and control flow out.

mod clock;
mod packets;

#[cfg(feature = "flow")]
mod branches;
#[cfg(feature = "flow")]
mod case;
#[cfg(feature = "flow")]
mod counts;
#[cfg(feature = "flow")]
mod errata;
#[cfg(feature = "flow")]
mod losses;
#[cfg(feature = "flow")]
mod programs;

use hwtrace_pt::Packet;

fn encode(packets: &[Packet]) -> Vec<u8> {
    let mut bytes = Vec::new();
    packets.iter().for_each(|packet| packet.encode(&mut bytes));
    bytes
}

/// As in `tnt("TTN")`.
fn tnt(outcomes: &str) -> Packet {
    Packet::Tnt(outcomes.chars().map(|outcome| outcome == 'T').collect())
}
