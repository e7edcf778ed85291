//! Frames laid out by hand, and by a model of the formatter.

use hwtrace_etm::{Deformatter, Formatter, Item, TraceId};
use proptest::collection::vec;
use proptest::prelude::*;

const SYNC: [u8; 4] = [0xff, 0xff, 0xff, 0x7f];
/// Stand for an id in what [`split`] gives.
const UNOWNED: u8 = 0xfe;
const BARRIER: u8 = 0xff;

/// Each byte with its source, after feeding pieces of this size.
fn split(frames: &[u8], piece: usize) -> Vec<(u8, u8)> {
    let (mut deformatter, mut out) = (Deformatter::new(), Vec::new());
    for bytes in frames.chunks(piece) {
        deformatter.feed(bytes, |item| match item {
            Item::Trace(id, bytes) => out.extend(from(id.get(), bytes)),
            Item::Unowned(bytes) => out.extend(from(UNOWNED, bytes)),
            _ => out.push((BARRIER, 0)),
        });
    }
    out
}

fn from(id: u8, bytes: &[u8]) -> Vec<(u8, u8)> {
    bytes.iter().map(|&byte| (id, byte)).collect()
}

/// Packs bytes as the hardware does, and ends with filler.
fn format(trace: &[(u8, u8)]) -> Vec<u8> {
    let (mut frames, mut source, mut next) = (Vec::new(), None, 0);
    let at = |index: usize| trace.get(index).copied().unwrap_or((0, 0));
    while next < trace.len() {
        let mut flags = 0;
        for slot in 0..8 {
            let ((id, byte), (next_id, next_byte), is_last) = (at(next), at(next + 1), slot == 7);
            let (pair, flag, used) = if source != Some(id) {
                source = Some(id);
                ([id << 1 | 1, byte], 0, usize::from(!is_last))
            } else if next_id != id && !is_last {
                source = Some(next_id);
                ([next_id << 1 | 1, byte], 1, 1)
            } else {
                ([byte & !1, next_byte], byte & 1, 1 + usize::from(!is_last))
            };
            flags |= flag << slot;
            frames.extend(if is_last { [pair[0], flags] } else { pair });
            next += used;
        }
    }
    frames
}

#[test]
fn flags_restore_low_bits_and_delay_ids() {
    let frame = [0x21, 1, 2, 3, 0x25, 4, 6, 7, 0x21, 8, 0xfe, 9, 10, 11, 12, 0b1010_0110];
    let expected =
        [from(0x10, &[1, 3, 3, 4]), from(0x12, &[6, 7]), from(0x10, &[8, 0xff, 9, 10, 11, 13])];
    assert_eq!(split(&frame, 16), expected.concat());
}

#[test]
fn an_id_in_the_last_place_holds_for_the_next_frame() {
    for flags in [0, 0x80] {
        let mut frames = [0; 32];
        (frames[14], frames[15], frames[17]) = (0x21, flags, 5);
        let expected = [from(UNOWNED, &[0; 14]), from(0x10, &[0, 5]), from(0x10, &[0; 13])];
        assert_eq!(split(&frames, 32), expected.concat());
    }
}

#[test]
fn filler_and_reserved_ids_are_no_trace() {
    let trace = [(0x6f, 1), (0, 2), (0x7d, 3), (0x70, 4), (1, 5)];
    assert_eq!(split(&format(&trace), 16), [(0x6f, 1), (1, 5)]);
    assert_eq!([0, 1, 0x6f, 0x70].map(|id| TraceId::new(id).is_some()), [false, true, true, false]);
    assert_eq!(TraceId::new(1).unwrap().to_string(), "0x01");
}

#[test]
fn a_barrier_forgets_the_source_and_fewer_syncs_do_not() {
    let first = format(&[(0x10, 2); 14]);
    let after = |syncs| split(&[&first[..], &SYNC.repeat(syncs), &[2; 15], &[0]].concat(), 64);
    assert_eq!(after(3), from(0x10, &[2; 29]));
    assert_eq!(
        after(4),
        [from(0x10, &[2; 14]), vec![(BARRIER, 0)], from(UNOWNED, &[2; 15])].concat()
    );
}

#[test]
fn the_start_of_a_frame_waits_for_its_end() {
    let mut deformatter = Deformatter::new();
    deformatter.feed(&format(&[(0x10, 2); 14])[..15], |item| panic!("{item:?}"));
    assert_eq!(deformatter.pending(), 15);
}

proptest! {
    #[test]
    fn what_was_packed_comes_back(
        runs in vec((1..0x70u8, vec(any::<u8>(), 1..20)), 0..30),
        piece in 1..50usize,
    ) {
        let trace: Vec<_> = runs.iter().flat_map(|(id, bytes)| from(*id, bytes)).collect();
        prop_assert_eq!(split(&format(&trace), piece), trace);
    }

    #[test]
    fn the_formatter_packs_what_comes_back(
        runs in vec((1..5u8, vec(any::<u8>(), 0..20), prop::bool::weighted(0.1)), 0..30),
    ) {
        let (mut formatter, mut frames) = (Formatter::new(), Vec::new());
        for (id, bytes, flushes) in &runs {
            formatter.write(TraceId::new(*id).unwrap(), bytes, &mut frames);
            if *flushes {
                formatter.flush(&mut frames);
            }
        }
        formatter.flush(&mut frames);
        let trace: Vec<_> = runs.iter().flat_map(|(id, bytes, _)| from(*id, bytes)).collect();
        prop_assert_eq!((frames.len() % 16, split(&frames, 16)), (0, trace));
    }

    #[test]
    fn one_source_is_extracted_as_it_is_fed(
        words in vec(prop_oneof![Just(SYNC), any::<[u8; 4]>(), [0..8u8, 0..8, 0..8, 0..8]], 0..200),
        (id, piece, enough) in (1..4u8, 1..100usize, 1..40usize),
    ) {
        let (frames, mut deformatter, mut found) = (words.concat(), Deformatter::new(), Vec::new());
        for mut input in frames.chunks(piece) {
            while !input.is_empty() {
                let take = |bytes: &[u8]| found.extend(from(id, bytes));
                if deformatter.extract(TraceId::new(id).unwrap(), &mut input, enough, take) {
                    found.push((BARRIER, 0));
                }
            }
        }
        let fed = split(&frames, usize::MAX).into_iter().filter(|it| [id, BARRIER].contains(&it.0));
        prop_assert_eq!(found, Vec::from_iter(fed));
    }

    #[test]
    fn any_bytes_split_alike_however_they_are_cut(
        words in vec(prop_oneof![Just(SYNC), any::<[u8; 4]>()], 0..60),
        piece in 1..50usize,
    ) {
        prop_assert_eq!(split(&words.concat(), piece), split(&words.concat(), usize::MAX));
    }
}
