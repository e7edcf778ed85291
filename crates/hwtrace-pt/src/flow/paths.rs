//! Counts by whole paths: up to eight bytes of TNT packets and the address after them at a time.
//!
//! It knows no rule of its own. A path that is not cached is walked by the others, and learnt.

use hwtrace_flow::{BlockId, Counts, Graph, InstructionSet, PathKey, Position};

use super::state::{State, Tracing};
use crate::Ip;
use crate::packet::{TIP, TIP_PGD, TIP_PGE};

const ONES: u64 = u64::MAX / 0xff;
/// A key's bytes, and then room to load a word from any of them.
const WINDOW: usize = 24;

/// How to read the address of a packet that may end a key.
#[derive(Clone, Copy)]
struct Form {
    /// The bits of the last address that stay.
    kept: u64,
    /// How far to shift the payload up and down again, to extend its sign.
    shift: u8,
    /// The packet's length, or 0 if it cannot end a key.
    length: u8,
}

/// By header: without starts and stops, and with them.
static FORMS: [[Form; 256]; 2] = [forms(false), forms(true)];

const fn forms(with_stops: bool) -> [Form; 256] {
    let (mut table, mut header) = ([Form { kept: 0, shift: 0, length: 0 }; 256], 0);
    while header < table.len() {
        let (kind, form) = (header as u8 & 0x1f, (header >> 5) as u8);
        let payload = Ip::length(form);
        let ends_key = match kind {
            TIP => payload > 0,
            TIP_PGE => with_stops && payload > 0,
            TIP_PGD => with_stops && (payload > 0 || form == 0),
            _ => false,
        };
        if ends_key {
            let is_signed = form == 3;
            let kept = if is_signed || payload == 8 { 0 } else { u64::MAX << (8 * payload) };
            let shift = if is_signed { 16 } else { 0 };
            table[header] = Form { kept, shift, length: 1 + payload as u8 };
        }
        header += 1;
    }
    table
}

#[inline]
fn word(window: &[u8; WINDOW], start: usize) -> u64 {
    window[start..].first_chunk().map_or(0, |&bytes| u64::from_le_bytes(bytes))
}

/// A place in the trace, and the last address sent before it.
#[derive(Clone, Copy)]
struct Cursor {
    offset: usize,
    last_ip: u64,
}

impl Cursor {
    /// Reads the next key, and sets `start` to where that begins. Padding before none is passed.
    #[inline(always)]
    fn next_key(&mut self, start: &mut Self, input: &[u8], forms: &[Form; 256]) -> Option<PathKey> {
        loop {
            let window = input.get(self.offset..)?.first_chunk()?;
            *start = *self;
            // Padding and short TNT packets are the even bytes but 2. Find the first other byte.
            let bytes = word(window, 0);
            let twos = bytes ^ (2 * ONES);
            let others = (bytes << 7 | twos.wrapping_sub(ONES) & !twos) & ONES << 7;
            if others == 0 {
                self.offset += 8;
                if bytes == 0 {
                    continue;
                }
                return Some(PathKey { packets: bytes, target: 0 });
            }
            let run = others.trailing_zeros() as usize / 8;
            let form = forms[usize::from(window[run])];
            let through_header = others ^ (others - 1);
            self.offset += run + usize::from(form.length);
            if form.length == 0 {
                let packets = bytes & through_header >> 8;
                return (packets != 0).then(|| PathKey { packets: unpadded(packets), target: 0 });
            }
            let payload = ((word(window, run + 1) << form.shift) as i64 >> form.shift) as u64;
            self.last_ip = self.last_ip & form.kept | payload & !form.kept;
            let packets = unpadded(bytes & through_header);
            return Some(PathKey { packets, target: self.last_ip });
        }
    }
}

#[inline]
fn unpadded(packets: u64) -> u64 {
    packets >> (packets.trailing_zeros() & 56)
}

/// Where the walk stands, if the next packets alone decide how it goes on.
pub(super) fn position(state: &State, with_stops: bool) -> Option<Position> {
    let block = match state.tracing {
        Tracing::On if state.block.is_some() => state.block,
        Tracing::Off if with_stops => BlockId::outside(state.context.mode.number()),
        _ => return None,
    };
    state.plain_last_ip().filter(|_| state.outcomes.is_empty())?;
    Some(Position { block, space: state.space, instructions: state.instructions })
}

/// Counts cached paths, and takes in timing packets while the time is before `until`.
///
/// If it comes to a path that is not cached, it gives the length of that one's packets.
#[inline(never)]
pub(super) fn follow(
    state: &mut State,
    input: &mut &[u8],
    (graph, counts): (&Graph, &mut Counts),
    until: u64,
    with_stops: bool,
) -> Option<usize> {
    let (mut position, forms) = (position(state, with_stops)?, &FORMS[usize::from(with_stops)]);
    let mut missed = None;
    while state.reader.stamp.is_before(until)
        && let Some(last_ip) = state.reader.last_ip
    {
        let bytes = &input[..input.len().min(Counts::MAX_BYTES)];
        let mut cursor = Cursor { offset: 0, last_ip };
        let mut start = cursor;
        let next = || cursor.next_key(&mut start, bytes, forms);
        if counts.follow(&mut position, &mut state.returns, next) {
            (missed, cursor) = (Some(cursor.offset - start.offset), start);
        }
        let taken;
        (taken, *input) = input.split_at(cursor.offset);
        counts.note_bytes(taken.len());
        if state.reader.skip(taken, 1, cursor.last_ip) {
            state.latched = state.reader.stamp;
        }
        if missed.is_some() || state.reader.take_timing(input, position.instructions).is_none() {
            break;
        }
    }
    state.instructions = position.instructions;
    if position.block.is_some() {
        (state.tracing, state.block) = (Tracing::On, position.block);
        state.ip = graph.block(position.block).start();
    } else {
        (state.tracing, state.block) = (Tracing::Off, BlockId::NONE);
    }
    missed
}
