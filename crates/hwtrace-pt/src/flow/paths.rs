//! Counts by whole paths: up to eight bytes of TNT packets and the address after them at a time.
//!
//! It knows no rule of its own. A path that is not cached is walked by the others, and learnt.

use core::hint::select_unpredictable;

use hwtrace_flow::{BlockId, Counts, Graph, InstructionSet, PathKey, Position};

use super::reader::UntimedPsb;
use super::state::{State, Tracing};
use crate::Ip;
use crate::packet::{TIP, TIP_PGD, TIP_PGE};

const ONES: u64 = u64::MAX / 0xff;
/// A key's bytes, and then room to load a word from any of them.
const WINDOW: usize = 24;
/// No other key begins with this byte.
const PSB_KEY: u64 = 0x02;

/// By header, the length of each packet that may end a key: without starts and stops, and with them.
static LENGTHS: [[u8; 256]; 2] = [lengths(false), lengths(true)];
/// By the form of an address, the bits of the last one that stay.
static KEPT: [u64; 8] = [!0, !0 << 16, !0 << 32, 0, !0 << 48, 0, 0, 0];

const fn lengths(with_stops: bool) -> [u8; 256] {
    let (mut table, mut header) = ([0; 256], 0);
    while header < table.len() {
        let (kind, form) = (header as u8 & 0x1f, (header >> 5) as u8);
        let payload = Ip::length(form);
        let ends_key = match kind {
            TIP => payload > 0,
            TIP_PGE => with_stops && payload > 0,
            TIP_PGD => with_stops && (payload > 0 || form == 0),
            _ => false,
        };
        table[header] = if ends_key { 1 + payload as u8 } else { 0 };
        header += 1;
    }
    table
}

/// The trace that is left, and the last address sent before it.
#[derive(Clone, Copy)]
struct Cursor<'t> {
    rest: &'t [u8],
    last_ip: u64,
}

impl Cursor<'_> {
    /// Reads the next key. Padding is passed even where none follows.
    // With plain `#[inline]` on this path, `report --by edge` of bare PT runs 4% more instructions.
    #[inline(always)]
    fn next_key(&mut self, lengths: &[u8; 256]) -> Option<PathKey> {
        loop {
            let window: &[u8; WINDOW] = self.rest.first_chunk()?;
            let word =
                |at: usize| window[at..].first_chunk().map_or(0, |&it| u64::from_le_bytes(it));
            // Padding and short TNT packets are the even bytes but 2. Find the first other byte.
            let bytes = word(0);
            let twos = bytes ^ (2 * ONES);
            let others = (bytes << 7 | twos.wrapping_sub(ONES) & !bytes) & ONES << 7;
            if others == 0 {
                self.rest = &self.rest[8..];
                if bytes == 0 {
                    continue;
                }
                return Some(PathKey { packets: bytes, target: 0 });
            }
            let (run_bits, through_header) = (others.trailing_zeros() & 56, others ^ (others - 1));
            let (run, header) = (run_bits as usize / 8, (bytes >> run_bits) as u8);
            let length = usize::from(lengths[usize::from(header)] % 16);
            self.rest = &self.rest[run + length..];
            if length == 0 {
                let packets = bytes & through_header >> 8;
                return (packets != 0).then(|| PathKey { packets: unpadded(packets), target: 0 });
            }
            let (payload, form) = (word(run + 1), header >> 5);
            let payload =
                select_unpredictable(form == 3, ((payload << 16) as i64 >> 16) as u64, payload);
            self.last_ip = (self.last_ip ^ payload) & KEPT[usize::from(form)] ^ payload;
            return Some(PathKey {
                packets: unpadded(bytes & through_header),
                target: self.last_ip,
            });
        }
    }
}

#[inline]
fn unpadded(packets: u64) -> u64 {
    packets >> (packets.trailing_zeros() & 56)
}

/// How far a count may go on before the caller hears of an event.
#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    /// A walk goes on through timing packets before this TSC.
    pub(super) until: u64,
    /// Whether it goes on through stops and starts of tracing too.
    pub(super) with_stops: bool,
    /// If so, it also goes on through the PSBs before this position.
    pub(super) psbs_from: u64,
}

impl Limits {
    pub(super) const EVERY_EVENT: Self = Self { until: 0, with_stops: false, psbs_from: 0 };

    #[inline]
    pub(super) fn passes_psb(self, offset: u64) -> bool {
        self.with_stops && offset < self.psbs_from
    }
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

/// Counts cached paths, and takes in timing packets while the time is before the limit.
///
/// If it comes to a path that is not cached, it gives the length of that one's packets.
#[inline(never)]
pub(super) fn follow(
    state: &mut State,
    input: &mut &[u8],
    (graph, counts): (&Graph, &mut Counts),
    limits: Limits,
) -> Option<usize> {
    let (mut position, mut missed) = (position(state, limits.with_stops)?, None);
    while missed.is_none() && state.reader.stamp.is_before(limits.until) {
        if let Some(psb) = state.reader.peek_untimed_psb(input) {
            if !limits.passes_psb(state.reader.position) {
                break;
            }
            missed = follow_psb(state, input, (counts, &mut position), psb);
        } else if state.reader.take_timing(input, position.instructions).is_none() {
            let before = input.len();
            missed = follow_branches(state, input, (counts, &mut position), limits.with_stops);
            if input.len() == before {
                break;
            }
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

#[inline(never)]
fn follow_branches(
    state: &mut State,
    input: &mut &[u8],
    (counts, position): (&mut Counts, &mut Position),
    with_stops: bool,
) -> Option<usize> {
    let (bytes, lengths) =
        (&input[..input.len().min(Counts::MAX_BYTES)], &LENGTHS[usize::from(with_stops)]);
    let mut cursor = Cursor { rest: bytes, last_ip: state.reader.last_ip? };
    let has_missed = counts.follow(
        position,
        &mut state.returns,
        &mut cursor,
        #[inline(always)]
        move |it| it.next_key(lengths),
    );
    let taken;
    (taken, *input) = input.split_at(bytes.len() - cursor.rest.len());
    counts.note_bytes(taken.len());
    if state.reader.skip(taken, 1, cursor.last_ip) {
        state.latched = state.reader.stamp;
    }
    let before = has_missed.then_some(cursor.rest.len())?;
    cursor.next_key(lengths);
    Some(before - cursor.rest.len())
}

/// The way to a PSB's address is a path too. A fuzzer's trace may have a PSB every hundred bytes.
fn follow_psb(
    state: &mut State,
    input: &mut &[u8],
    (counts, position): (&mut Counts, &mut Position),
    psb: UntimedPsb,
) -> Option<usize> {
    // Some cores give an address though tracing is off (BDM70), which a start then makes void.
    let starts_next = || {
        let header = input[psb.length..].iter().take(WINDOW).find(|&&byte| byte != 0);
        header.is_some_and(|&it| it & 0x1f == TIP_PGE && LENGTHS[1][usize::from(it)] > 0)
    };
    if position.block.is_some() || psb.ip.is_some() && !starts_next() {
        let packets = PSB_KEY | u64::from(psb.ip.is_some()) << 8;
        let mut key = Some(PathKey { packets, target: psb.ip.unwrap_or(0) });
        if counts.follow(position, &mut state.returns, &mut key, Option::take) {
            return Some(psb.length);
        }
        counts.note_bytes(psb.length);
    }
    state.returns.clear();
    state.reader.take_untimed_psb(input, psb);
    None
}
