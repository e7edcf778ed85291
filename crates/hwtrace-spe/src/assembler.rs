//! Packets into records: where a record begins and ends, and what damage costs.
//!
//! See the Arm ARM, "Records" and "Protocol framing packets and forwards compatibility".

use core::mem;

use crate::{Error, ErrorKind, Packet, Record};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum State {
    /// Nothing but padding has followed the last terminator.
    #[default]
    Idle,
    /// A sound record began at this offset.
    Open(u64),
    /// The record was reported as bad, and is followed only to find its end.
    Damaged,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Assembler {
    state: State,
    record: Record,
}

impl Assembler {
    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        matches!(self.state, State::Idle)
    }

    /// Takes the packet at `offset`, which may complete a record or show that one is lost.
    #[inline]
    pub(crate) fn push(&mut self, packet: Packet, offset: u64) -> Option<Result<Record, Error>> {
        match packet {
            Packet::Pad => None,
            Packet::ReservedOperation(_) => self.damage(offset).map(Err),
            Packet::End | Packet::Timestamp(_) => {
                let whole = self.state != State::Damaged && !self.record.is_empty();
                self.add(packet, offset);
                let record = mem::take(self).record;
                whole.then_some(Ok(record))
            }
            // A record has one PC, so this begins the next, and the terminator was lost.
            Packet::Pc(_) if self.record.pc().is_some() => {
                let cut = self.cut();
                self.add(packet, offset);
                cut.map(Err)
            }
            _ => {
                self.add(packet, offset);
                None
            }
        }
    }

    #[inline]
    fn add(&mut self, packet: Packet, offset: u64) {
        self.begin(offset);
        if let Some((field, value)) = packet.field() {
            self.record.set(field, value);
        }
    }

    /// Notes a packet at `offset`, which begins a record unless one is under way.
    #[inline]
    pub(crate) fn begin(&mut self, offset: u64) {
        if self.is_idle() {
            self.state = State::Open(offset);
        }
    }

    /// Notes a bad packet at `offset`. Only a record's first is an error.
    pub(crate) fn damage(&mut self, offset: u64) -> Option<Error> {
        let before = mem::replace(&mut self.state, State::Damaged);
        (before != State::Damaged).then(|| Error::new(ErrorKind::BadPacket, offset))
    }

    /// Drops any unfinished record, which is an error unless it has been reported already.
    pub(crate) fn cut(&mut self) -> Option<Error> {
        match mem::take(self).state {
            State::Open(start) => Some(Error::new(ErrorKind::CutRecord, start)),
            State::Idle | State::Damaged => None,
        }
    }
}
