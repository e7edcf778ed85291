//! Packets and records as bytes.

use crate::packet::header;
use crate::{Packet, Record};

impl Packet {
    /// Appends the packet's shortest encoding. Bits of an index that do not fit are dropped.
    pub fn encode(&self, out: &mut impl Extend<u8>) {
        match *self {
            Self::Pad => out.extend([header::PAD]),
            Self::End => out.extend([header::END]),
            Self::Timestamp(counter) => put(out, header::TIMESTAMP, counter.0),
            Self::Events(events) => put_narrowest(out, header::EVENTS, events.bits()),
            Self::DataSource(source) => put_narrowest(out, header::DATA_SOURCE, source.0),
            Self::Operation(op) => put(out, header::OPERATION | op.class(), op.payload().into()),
            Self::ReservedOperation(payload) => put(out, header::OPERATION | 3, payload.into()),
            Self::Pc(address) => put_indexed(out, header::ADDRESS, 0, address.bits()),
            Self::Target(address) => put_indexed(out, header::ADDRESS, 1, address.bits()),
            Self::DataAddress(address) => put_indexed(out, header::ADDRESS, 2, address.bits()),
            Self::PhysicalAddress(address) => put_indexed(out, header::ADDRESS, 3, address.bits()),
            Self::PreviousTarget(address) => put_indexed(out, header::ADDRESS, 4, address.bits()),
            Self::UnknownAddress { index, payload } => {
                put_indexed(out, header::ADDRESS, index, payload);
            }
            Self::TotalLatency(cycles) => put_indexed(out, header::COUNTER, 0, cycles.into()),
            Self::IssueLatency(cycles) => put_indexed(out, header::COUNTER, 1, cycles.into()),
            Self::TranslationLatency(cycles) => put_indexed(out, header::COUNTER, 2, cycles.into()),
            Self::UnknownCounter { index, payload } => {
                put_indexed(out, header::COUNTER, index, payload.into());
            }
            Self::ContextEl1(id) => put(out, header::CONTEXT, id.into()),
            Self::ContextEl2(id) => put(out, header::CONTEXT | 1, id.into()),
            Self::UnknownContext { index, payload } => {
                put(out, header::CONTEXT | index & 3, payload.into());
            }
        }
    }
}

impl Record {
    /// One packet for each field, with the PC first and a timestamp or an end packet last.
    pub fn packets(&self) -> impl Iterator<Item = Packet> + Clone + use<> {
        let packets = [
            self.pc().map(Packet::Pc),
            self.context_el1().map(Packet::ContextEl1),
            self.context_el2().map(Packet::ContextEl2),
            self.operation().map(Packet::Operation),
            self.events().map(Packet::Events),
            self.issue_latency().map(Packet::IssueLatency),
            self.total_latency().map(Packet::TotalLatency),
            self.target().map(Packet::Target),
            self.previous_target().map(Packet::PreviousTarget),
            self.data_address().map(Packet::DataAddress),
            self.translation_latency().map(Packet::TranslationLatency),
            self.physical_address().map(Packet::PhysicalAddress),
            self.data_source().map(Packet::DataSource),
            Some(self.counter().map_or(Packet::End, Packet::Timestamp)),
        ];
        packets.into_iter().flatten()
    }

    /// Appends the record's [`packets`](Self::packets), without padding.
    pub fn encode(&self, out: &mut impl Extend<u8>) {
        self.packets().for_each(|packet| packet.encode(out));
    }
}

/// Appends a header, and as much of the payload as its size bits ask for.
fn put(out: &mut impl Extend<u8>, header: u8, payload: u64) {
    out.extend([header]);
    out.extend(payload.to_le_bytes().into_iter().take(1 << (header >> 4 & 3)));
}

fn put_narrowest(out: &mut impl Extend<u8>, header: u8, payload: u64) {
    let size = match payload {
        0..=0xff => 0,
        0x100..=0xffff => 1,
        0x1_0000..=0xffff_ffff => 2,
        _ => 3,
    };
    put(out, header | size << 4, payload);
}

fn put_indexed(out: &mut impl Extend<u8>, header: u8, index: u8, payload: u64) {
    if index > 7 {
        out.extend([header::EXTENDED | index >> 3 & 3]);
    }
    put(out, header | index & 7, payload);
}
