use std::sync::atomic::Ordering::{Acquire, Release};

use hwtrace_abi::{AuxFlags, Endian, Misc, RawRecord, RecordType};

use super::fake_page;
use crate::mapping::Mapping;
use crate::{AuxRing, DataRing, ErrorKind, Page, SnapshotRing, page_size, ring_size};

const SIZE: usize = 4096;

fn record(kind: RecordType, words: &[u64]) -> Vec<u8> {
    let (body, mut bytes) = (Vec::from_iter(words.iter().flat_map(|w| w.to_ne_bytes())), vec![]);
    RawRecord::new(kind, Misc::empty(), &body, Endian::NATIVE).encode(&mut bytes).unwrap();
    bytes
}

fn data_ring_at(position: u64) -> (Page, DataRing) {
    let page = fake_page(SIZE);
    page.mmap_page().data_head.store(position, Release);
    page.mmap_page().data_tail.store(position, Release);
    (page.clone(), DataRing::new(page))
}

fn append(page: &Page, bytes: &[u8]) {
    page.mapping().write(page_size(), page.mmap_page().data_head.load(Acquire), bytes);
    page.mmap_page().data_head.fetch_add(bytes.len() as u64, Release);
}

#[test]
fn records_are_whole_wherever_the_ring_ends() {
    let written =
        [0, 5, 1, 3].map(|words| record(RecordType::SAMPLE, &vec![words; words as usize]));
    for room in 0..=written.concat().len() {
        let (page, mut ring) = data_ring_at((3 * SIZE - room) as u64);
        append(&page, &written.concat());
        let batch = ring.read().unwrap();
        assert_eq!(batch.chunks().collect::<Vec<_>>().concat(), written.concat());
        let expected = written.iter().map(|bytes| RawRecord::parse(bytes, Endian::NATIVE).unwrap());
        assert!(batch.records().eq(expected), "with {room} bytes before the end");
    }
}

#[test]
fn the_tail_moves_when_the_batch_is_dropped() {
    let (page, mut ring) = data_ring_at(0);
    append(&page, &record(RecordType::SAMPLE, &[1]));
    let batch = ring.read().unwrap();
    append(&page, &record(RecordType::SAMPLE, &[2, 2]));
    assert_eq!(page.mmap_page().data_tail.load(Acquire), 0);
    drop(batch);
    assert_eq!(page.mmap_page().data_tail.load(Acquire), 16);
    assert_eq!(ring.read().unwrap().len(), 24);
    assert!(ring.read().unwrap().is_empty());
}

#[test]
fn a_full_ring_is_not_an_empty_one() {
    let (page, mut ring) = data_ring_at(8);
    append(&page, &record(RecordType::SAMPLE, &[1]).repeat(SIZE / 16));
    assert_eq!(ring.read().unwrap().records().count(), SIZE / 16);
}

#[test]
fn the_head_may_pass_32_bits() {
    let (page, mut ring) = data_ring_at((1 << 32) - 8);
    append(&page, &record(RecordType::SAMPLE, &[1, 2]));
    if cfg!(target_pointer_width = "32") {
        // A 32-bit kernel keeps only the low half.
        page.mmap_page().data_head.store(16, Release);
    }
    assert_eq!(ring.read().unwrap().len(), 24);
    assert!(ring.read().unwrap().is_empty());
}

#[test]
fn losses_and_truncation_are_noticed() {
    let (page, mut ring) = data_ring_at(SIZE as u64 - 16);
    for (lost, flags) in [(5, AuxFlags::TRUNCATED), (7, AuxFlags::COLLISION)] {
        append(&page, &record(RecordType::LOST, &[99, lost]));
        append(&page, &record(RecordType::AUX, &[1, 1, flags.bits()]));
        append(&page, &record(RecordType::AUX, &[1, 1, 0]));
        let batch = ring.read().unwrap();
        assert_eq!((batch.lost(), batch.is_truncated()), (lost, flags == AuxFlags::TRUNCATED));
    }
    assert_eq!(ring.lost(), 12);
}

#[test]
fn damage_is_an_error() {
    let whole = record(RecordType::SAMPLE, &[1, 2, 3]);
    let too_much = whole.repeat(SIZE / whole.len() + 1);
    for bytes in [&[0; 32], &whole[..24], &too_much, &record(RecordType::LOST, &[])] {
        for position in [0, SIZE as u64 - 8] {
            let (page, mut ring) = data_ring_at(position);
            append(&page, bytes);
            assert_eq!(ring.read().unwrap_err().kind(), ErrorKind::Corrupt);
        }
    }
}

#[test]
fn trace_comes_in_two_slices_across_the_end() {
    let (page, mapping, start) = (fake_page(0), Mapping::fake(SIZE), 2 * SIZE as u64 - 3);
    mapping.write(0, start, b"oldnewer");
    page.mmap_page().aux_tail.store(start, Release);
    page.mmap_page().aux_head.store(start + 6, Release);
    let mut ring = AuxRing::new(mapping, page.clone());

    let bytes = ring.read().unwrap();
    assert_eq!((bytes.offset(), bytes.slices()), (start, [&b"old"[..], b"new"]));
    assert_eq!(page.mmap_page().aux_tail.load(Acquire), start);
    drop(bytes);
    assert_eq!(page.mmap_page().aux_tail.load(Acquire), start + 6);

    page.mmap_page().aux_head.store(start + 8, Release);
    assert_eq!(ring.read().unwrap().slices(), [&b"er"[..], b""]);
    page.mmap_page().aux_head.fetch_add(SIZE as u64 + 1, Release);
    assert_eq!(ring.read().unwrap_err().kind(), ErrorKind::Corrupt);
}

fn snapshot_ring(written: &[u8], head: usize) -> (Page, SnapshotRing) {
    let (page, mapping) = (fake_page(0), Mapping::fake(SIZE));
    mapping.write(0, 0, written);
    page.mmap_page().aux_head.store(head as u64, Release);
    (page.clone(), SnapshotRing::new(mapping, page))
}

#[test]
fn a_snapshot_is_the_newest_bytes_oldest_first() {
    for total in [0, 100, SIZE - 1, SIZE, SIZE + 100, 3 * SIZE] {
        let written: Vec<_> = (0..total).map(|n| (n % 251) as u8).collect();
        // The head is a running total or a position, as the PMU likes.
        for head in [total, total % SIZE] {
            let (_page, mut ring) = snapshot_ring(&written, head);
            let snapshot = ring.read();
            assert_eq!(snapshot.bytes(), &written[total.saturating_sub(SIZE)..]);
            assert_eq!((snapshot.head(), snapshot.has_wrapped()), (head as u64, total >= SIZE));
        }
    }
}

#[test]
fn a_head_that_steps_back_has_wrapped_for_good() {
    let (page, mut ring) = snapshot_ring(&[], 0);
    for (head, has_wrapped) in [(200, false), (100, true), (300, true)] {
        page.mmap_page().aux_head.store(head, Release);
        assert_eq!(ring.read().has_wrapped(), has_wrapped);
    }
}

#[test]
fn sizes_round_up_to_a_power_of_two_pages() {
    let page = page_size();
    assert_eq!([0, page, 2 * page + 1].map(ring_size), [Ok(page), Ok(page), Ok(4 * page)]);
    assert_eq!(ring_size(usize::MAX / 2).unwrap_err().kind(), ErrorKind::Invalid);
}

#[test]
fn rings_can_be_read_on_another_thread() {
    let (page, mut data) = data_ring_at(0);
    let mut aux = AuxRing::new(Mapping::fake(SIZE), page.clone());
    let (_page, mut snapshots) = snapshot_ring(b"trace", 5);
    append(&page, &record(RecordType::SAMPLE, &[]));
    page.mmap_page().aux_head.store(3, Release);
    let reader = std::thread::spawn(move || {
        [data.read().unwrap().len(), aux.read().unwrap().len(), snapshots.read().bytes().len()]
    });
    assert_eq!(reader.join().unwrap(), [8, 3, 5]);
}
