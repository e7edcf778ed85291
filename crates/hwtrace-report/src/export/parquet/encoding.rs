//! Parquet's encodings, as Encodings.md of parquet-format names them.
//!
//! The parquet crate's are private to its column writer, with which PT takes five times as long.

const DELTA_BLOCK: usize = 128;
const MINIBLOCK: usize = 32;

fn varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn zigzag(value: i64, out: &mut Vec<u8>) {
    varint(((value << 1) ^ (value >> 63)).cast_unsigned(), out);
}

/// The bits that it takes to write a value.
pub(super) fn width(value: u64) -> u32 {
    u64::BITS - value.leading_zeros()
}

pub(super) fn plain_string(string: &str, out: &mut Vec<u8>) {
    out.extend((string.len() as u32).to_le_bytes());
    out.extend_from_slice(string.as_bytes());
}

/// Packs values from the lowest bit up, in eights. The last eight is filled with zeros.
pub(super) fn bit_pack<T: Copy + Default + Into<u64>>(values: &[T], width: u32, out: &mut Vec<u8>) {
    let ((eights, rest), mut last) = (values.as_chunks::<8>(), [T::default(); 8]);
    last[..rest.len()].copy_from_slice(rest);
    for eight in eights.iter().chain((!rest.is_empty()).then_some(&last)) {
        let end = out.len() + width as usize;
        if width <= 16 {
            let four = |four: &[T]| four.iter().rfold(0, |bits, &it| bits << width | it.into());
            let (low, high) = (u128::from(four(&eight[..4])), u128::from(four(&eight[4..])));
            out.extend_from_slice(&(low | high << (4 * width)).to_le_bytes());
        } else {
            let (mut bits, mut count) = (0u128, 0);
            for &value in eight {
                bits |= u128::from(value.into()) << count;
                count += width;
                if count >= 64 {
                    out.extend_from_slice(&(bits as u64).to_le_bytes());
                    (bits, count) = (bits >> 64, count - 64);
                }
            }
            out.extend_from_slice(&(bits as u64).to_le_bytes());
        }
        out.truncate(end);
    }
}

/// One run of the RLE and bit-packing hybrid.
pub(super) fn run(value: u32, count: usize, width: u32, out: &mut Vec<u8>) {
    varint((count as u64) << 1, out);
    out.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8) as usize]);
}

/// The RLE and bit-packing hybrid.
pub(super) fn hybrid(mut values: &[u32], width: u32, out: &mut Vec<u8>) {
    let is_run = |eight: &[u32; 8]| eight.iter().fold(0, |bits, it| bits | (it ^ eight[0])) == 0;
    while !values.is_empty() {
        let start = values.as_chunks().0.iter().position(is_run).map_or(values.len(), |it| 8 * it);
        let (packed, rest) = values.split_at(start);
        if !packed.is_empty() {
            varint((packed.len().div_ceil(8) as u64) << 1 | 1, out);
            bit_pack(packed, width, out);
        }
        let Some(&value) = rest.first() else { return };
        let whole = 8 * rest.as_chunks().0.iter().take_while(|&it| *it == [value; 8]).count();
        let count = whole + rest[whole..].iter().take_while(|&&it| it == value).count();
        run(value, count, width, out);
        values = &rest[count..];
    }
}

/// `DELTA_BINARY_PACKED`, of what `number` gives for each of the keys.
pub(super) fn delta(keys: &[u32], number: impl Fn(u32) -> u64, out: &mut Vec<u8>) {
    for size in [DELTA_BLOCK, DELTA_BLOCK / MINIBLOCK, keys.len()] {
        varint(size as u64, out);
    }
    let mut last = keys.first().map_or(0, |&key| number(key));
    zigzag(last.cast_signed(), out);
    for block in keys.get(1..).unwrap_or_default().chunks(DELTA_BLOCK) {
        let deltas = &mut [0; DELTA_BLOCK][..block.len()];
        for (delta, &key) in deltas.iter_mut().zip(block) {
            let next = number(key);
            (*delta, last) = (next.wrapping_sub(last), next);
        }
        let least = deltas.iter().map(|delta| delta.cast_signed()).min().unwrap_or(0);
        zigzag(least, out);
        let widths = out.len();
        out.extend([0; DELTA_BLOCK / MINIBLOCK]);
        for (index, deltas) in deltas.chunks(MINIBLOCK).enumerate() {
            let mut padded = [0; MINIBLOCK];
            for (rest, delta) in padded.iter_mut().zip(deltas) {
                *rest = delta.wrapping_sub(least.cast_unsigned());
            }
            let width = width(padded.iter().fold(0, |bits, rest| bits | rest));
            if width > 0 {
                out[widths + index] = width as u8;
                bit_pack(&padded, width, out);
            }
        }
    }
}
