//! A compressed block: its literals, as they are, and its sequences. See RFC 8878, 3.1.1.3.

use super::fse::{Bits, Table};

/// Raw literals, whose count takes 20 bits.
const RAW_LITERALS: u32 = 0b1100;
const SHORTEST_MATCH: u32 = 3;
/// Offset values up to this stand for earlier offsets.
const REPEATS: u32 = 3;
/// The extra bits of the codes of literals' lengths from 16, and of matches' lengths from 32.
const LITERALS_BITS: [u8; 20] = [1, 1, 1, 1, 2, 2, 3, 3, 4, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16];
const MATCH_BITS: [u8; 21] = [1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16];

/// So many literal bytes, and then a copy of `length` bytes from `offset` bytes back.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sequence {
    pub(super) literals: u32,
    pub(super) length: u32,
    pub(super) offset: u32,
}

/// A number as a symbol and some extra bits.
#[derive(Clone, Copy)]
struct Code {
    symbol: u8,
    width: u8,
    extra: u32,
}

impl Code {
    /// Lengths below `direct` are their own symbols.
    fn of_length(length: u32, direct: u32, widths: &[u8]) -> Self {
        let Some(mut extra) = length.checked_sub(direct) else {
            return Self { symbol: length as u8, width: 0, extra: 0 };
        };
        let mut index = 0;
        while extra >> widths[index] != 0 {
            extra -= 1 << widths[index];
            index += 1;
        }
        Self { symbol: direct as u8 + index as u8, width: widths[index], extra }
    }

    fn of_offset(value: u32) -> Self {
        let width = value.ilog2() as u8;
        Self { symbol: width, width, extra: value - (1 << width) }
    }
}

/// There must be at least one sequence, and fewer than 0x7f00.
pub(super) fn encode(
    plain: &[u8],
    sequences: &[Sequence],
    mut last_offset: Option<u32>,
    out: &mut Vec<u8>,
) {
    let matched: u32 = sequences.iter().map(|sequence| sequence.length).sum();
    out.extend(&((plain.len() as u32 - matched) << 4 | RAW_LITERALS).to_le_bytes()[..3]);
    let (mut rest, mut codes) = (plain, Vec::with_capacity(sequences.len()));
    for &Sequence { literals, length, offset } in sequences {
        out.extend_from_slice(&rest[..literals as usize]);
        rest = &rest[(literals + length) as usize..];
        // After no literals, the value 1 would mean the offset before the last.
        let is_repeat = last_offset.replace(offset) == Some(offset) && literals > 0;
        codes.push([
            Code::of_length(literals, 16, &LITERALS_BITS),
            Code::of_offset(if is_repeat { 1 } else { offset + REPEATS }),
            Code::of_length(length - SHORTEST_MATCH, 32, &MATCH_BITS),
        ]);
    }
    out.extend_from_slice(rest);

    match codes.len() as u16 {
        count @ ..0x80 => out.push(count as u8),
        count => out.extend((count | 0x8000).to_be_bytes()),
    }
    let tables = [0, 1, 2].map(|field| Table::new(codes.iter().map(|it| it[field].symbol)));
    out.push(tables.iter().fold(0, |modes, table| (modes | table.mode()) << 2));
    tables.iter().for_each(|table| table.describe(out));
    write_codes(&codes, &tables, Bits::new(out));
}

/// The decoder reads backward, so all goes in the opposite order.
fn write_codes(codes: &[[Code; 3]], tables: &[Table; 3], mut bits: Bits<'_>) {
    const LITERALS: usize = 0;
    const OFFSET: usize = 1;
    const MATCH: usize = 2;

    let Some((last, earlier)) = codes.split_last() else { return };
    let write_extras = |codes: &[Code; 3], bits: &mut Bits<'_>| {
        for field in [LITERALS, MATCH, OFFSET] {
            bits.push(codes[field].extra, codes[field].width.into());
        }
    };
    let mut states = [0, 1, 2].map(|field| tables[field].first_state(last[field].symbol));
    write_extras(last, &mut bits);
    for codes in earlier.iter().rev() {
        for field in [OFFSET, MATCH, LITERALS] {
            states[field] = tables[field].step(states[field], codes[field].symbol, &mut bits);
        }
        write_extras(codes, &mut bits);
    }
    for field in [MATCH, OFFSET, LITERALS] {
        tables[field].write_state(states[field], &mut bits);
    }
    bits.push(1, 1);
    bits.finish();
}
