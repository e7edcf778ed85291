//! What simpleperf and hiperf do differently.

#[macro_use]
mod common;

use common::*;
use hwtrace_abi::{Body, Endian, EventId};
use hwtrace_data::PerfData;

const E: Endian = Endian::Little;

fn split(record_bytes: &[u8], size: usize) -> Vec<u8> {
    let pieces: Vec<_> = record_bytes.chunks(size).map(|piece| record(E, 32772, piece)).collect();
    bytes![E; pieces, record(E, 32773, &[])]
}

fn tables(data: &PerfData<'_>) -> Vec<String> {
    let tables = data.embedded_symbols().into_iter().map(|table| {
        let symbols = table
            .symbols
            .iter()
            .map(|s| format!(" {}@{}+{}", s.name.escape_ascii(), s.address, s.size));
        let (path, symbols) = (table.path.escape_ascii(), symbols.collect::<String>());
        format!("{path} {} {:?}{symbols}", table.code_address, table.code_offset)
    });
    tables.collect()
}

#[test]
fn split_records_are_joined_even_when_compressed() {
    let text = b"ffffffc000080000 T _text\n".repeat(3000);
    let size = 12 + text.len();
    let long = bytes![E; 32769u32, (size >> 16) as u16, size as u16, sized(E, &text)];
    let records = bytes![E; split(&long, 65527), samples(E, 0..1), split(&samples(E, 1..2), 20)];
    let stream = bytes![E; FRAME, raw_block(&records)];
    let packed: Vec<u8> = stream.chunks(60_000).flat_map(|piece| record(E, 81, piece)).collect();
    for data in [records, packed].map(|records| sound(file(E, &records, &[]))) {
        assert!(data.kallsyms() == Some(&text));
        assert_eq!(ips(&data), [0, 1]);
    }
}

#[test]
fn splitting_does_not_nest() {
    let inner = bytes![E; samples(E, 0..1), split(&samples(E, 1..2), 16)];
    assert_eq!(ips(&open(file(E, &split(&inner, 16), &[]))), [0]);
}

#[test]
fn event_id_records_add_ids() {
    let second = record(E, 64, &attr(E, FIELDS));
    let ids = record(E, 32774, &bytes![E; [2u64, 1, 90, 5, 91]]);
    let data = sound(pipe(E, &bytes![E; second, ids, record(E, 9, &bytes![E; [90u64, 1, 0]])]));
    assert_eq!(data.events()[1].ids, [EventId(90)]);
    assert_eq!(data.event_index(data.entries().last().unwrap().raw()), Some(1));
}

#[test]
fn the_initial_map_holds_records() {
    let comm = record(E, 3, &bytes![E; [1u32, 1], b"zygote\0\0"]);
    let data = sound(file(E, &samples(E, 0..1), &[(134, comm)]));
    let body = data.parse(data.entries().nth(1).unwrap().raw()).unwrap().body;
    assert!(matches!(body, Body::Comm(comm) if comm.name == b"zygote"));
}

#[test]
fn meta_info_names_the_events() {
    let data = sound(file(E, &[], &[(129, b"empty\0\0event_type_info\0a,b:u,1,0\0".to_vec())]));
    assert_eq!(data.metadata().properties[0], ("empty".to_owned(), String::new()));
    assert_eq!(data.events()[0].name.as_deref(), Some("a,b:u"));
}

#[test]
fn symbols_in_file_sections() {
    let symbol = bytes![E; 1u32, 4100u64, 8u32, b"main\0"];
    let tables_in_file = [
        bytes![E; b"/new\0", 2u32, 4096u64, symbol, 512u64],
        bytes![E; b"/old\0", 2u32, 4096u64, symbol],
        bytes![E; b"/dex\0", 3u32, 0u64, 0u32, 1u32, 512u64],
    ];
    let data = sound(file(E, &[], &[(128, tables_in_file.map(|table| sized(E, &table)).concat())]));
    assert_eq!(
        tables(&data),
        ["/new 4096 Some(512) main@4100+8", "/old 4096 None main@4100+8", "/dex 0 None"]
    );
}

#[test]
fn symbols_in_protocol_buffers() {
    let messages: [&[u8]; 3] = [
        b"\x0a\x02/a\x10\x02\x18\x80\x20\x22\x0b\x08\x84\x20\x10\x08\x1a\x04main\x32\x03\x08\x80\x04",
        b"\x0a\x02/b\x32\x00",
        b"\x0a\x02/c\x78\x01",
    ];
    let data = sound(file(E, &[], &[(132, messages.map(|message| sized(E, message)).concat())]));
    assert_eq!(tables(&data), ["/a 4096 Some(512) main@4100+8", "/b 0 Some(0)", "/c 0 None"]);
}

#[test]
fn hiperf_sections() {
    let symbols = bytes![E;
        1u32, sized(E, b"/a\0"), 2u32, [4096u64, 512], sized(E, b"abcd\0"),
        1u32, 4100u64, 8u32, sized(E, b"main\0"),
    ];
    let data = sound(file(E, &[], &[(11, sized(E, b"hiperf record -a\0")), (192, symbols)]));
    assert_eq!(data.metadata().command_line, ["hiperf record -a"]);
    assert_eq!(tables(&data), ["/a 4096 Some(512) main@4100+8"]);
}

#[test]
fn hiperf_does_not_pad_names() {
    let names = (0..8).map(|length| vec![b'n'; length]);
    let named = names.flat_map(|name| {
        [(1, 32), (3, 8), (10, 64)]
            .map(|(kind, head)| record(E, kind, &bytes![E; vec![0u8; head], name, 0u8]))
    });
    let mut records = bytes![E; named.collect::<Vec<_>>(), samples(E, 0..2)];
    let data = sound(file(E, &records, &[]));
    assert_eq!(data.entries().filter(|entry| data.parse(entry.raw()).is_ok()).count(), 26);

    records[..8].fill(0);
    let data = open(file(E, &records, &[]));
    assert_eq!(warnings(&data), [format!("skipped 41 damaged bytes at byte {DATA}")]);
    assert_eq!(data.entries().count(), 25);
}
