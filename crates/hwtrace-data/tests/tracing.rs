//! Tracing data and tracepoints' fields, laid out by hand.

#[macro_use]
mod common;

use std::io::Cursor;

use common::*;
use hwtrace_abi::{Attr, Endian, PmuType};
use hwtrace_data::FieldValue::{Array, Pointer, Signed, Text, Unsigned};
use hwtrace_data::{Event, FieldValue, Header, PerfData, Tracepoint, TracingData, Writer};
use proptest::prelude::*;

/// Each field is its declaration, offset, size and sign.
fn format(name: &str, id: u32, fields: &[(&str, usize, usize, u8)]) -> Vec<u8> {
    let mut text = format!("name: {name}\nID: {id}\nformat:\n");
    text += "\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n";
    for (declaration, offset, size, signed) in fields {
        text +=
            &format!("\tfield:{declaration};\toffset:{offset};\tsize:{size};\tsigned:{signed};\n");
    }
    (text + "\nprint fmt: \"a\nfield: %d\", REC->a\n").into_bytes()
}

/// From a 32-bit tool on a 64-bit kernel.
fn section(e: Endian, formats: &[Vec<u8>]) -> Vec<u8> {
    let file = |text: &[u8]| bytes![e; text.len() as u64, text];
    let page = file(b"\tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;\n");
    let print = file(&format("print", 5, &[("char buf[]", 4, 0, 0)]));
    let listed: Vec<u8> = formats.iter().flat_map(|format| file(format)).collect();
    bytes![e;
        b"\x17\x08Dtracing0.6\0", u8::from(e == Endian::Big), 4u8, 4096u32,
        b"header_page\0", page, b"header_event\0", file(b""),
        1u32, print, 1u32, b"demo\0", formats.len() as u32, listed,
        sized(e, b"kallsyms"), sized(e, b"printk"), 0u64,
    ]
}

fn tracing(e: Endian, fields: &[(&str, usize, usize, u8)]) -> TracingData {
    let data = sound(file(e, &[], &[(1, section(e, &[format("hit", 9, fields)]))]));
    data.metadata().tracing_data.clone().unwrap()
}

fn elements(tracepoint: &Tracepoint, name: &str, raw: &[u8]) -> Vec<FieldValue<'static>> {
    match tracepoint.field(name).unwrap().value(raw) {
        Some(Array(array)) => array.iter().collect(),
        other => panic!("{name} is {other:?}"),
    }
}

#[test]
fn integers_and_text_have_their_values() {
    let fields = [
        ("s8 small", 2, 1, 1),
        ("char letter", 3, 1, 0),
        ("pid_t pid", 4, 4, 1),
        ("unsigned long long big", 8, 8, 0),
        ("const char * name", 16, 8, 0),
        ("char comm[TASK_COMM_LEN]", 24, 4, 1),
        ("__data_loc char[] path", 28, 4, 0),
        ("__rel_loc char[] near", 32, 4, 0),
        ("int beyond", 42, 4, 1),
    ];
    for e in BOTH {
        let raw = bytes![e;
            9u16, 0xfeu8, b'x', u32::MAX, [u64::MAX, 0x1000], b"full",
            [4u32 << 16 | 36, 3 << 16 | 4], b"/ab\0", b"cd\0\0",
        ];
        let tracing = tracing(e, &fields);
        let hit = tracing.tracepoint(9).unwrap();
        let expected = [
            ("small", Some(Signed(-2))),
            ("letter", Some(Unsigned(120))),
            ("pid", Some(Signed(-1))),
            ("big", Some(Unsigned(u64::MAX))),
            ("name", Some(Pointer(0x1000))),
            ("comm", Some(Text(b"full"))),
            ("path", Some(Text(b"/ab"))),
            ("near", Some(Text(b"cd"))),
            ("beyond", None),
        ];
        assert_eq!(hit.values(&raw).collect::<Vec<_>>(), expected);
        assert_eq!(hit.field("common_type").unwrap().value(&raw), Some(Unsigned(9)));
        assert_eq!(hit.field("path").unwrap().value(&raw[..38]), None);

        let print = tracing.tracepoint(5).unwrap();
        assert_eq!((print.system(), print.name(), hit.system()), ("ftrace", "print", "demo"));
        assert_eq!(
            print.values(b"....to the end").next(),
            Some(("buf", Some(Text(b"to the end"))))
        );
    }
}

#[test]
fn arrays_have_the_size_of_their_elements() {
    let fields = [
        ("delta_t counted[2]", 4, 4, 1),
        ("__u8 address[sizeof(struct in_addr)]", 8, 4, 0),
        ("__data_loc unsigned long[] longs", 12, 4, 0),
        ("struct odd whole", 8, 3, 0),
        ("u64 rest[]", 16, 0, 0),
    ];
    for e in BOTH {
        let raw =
            bytes![e; 0u32, 0xffffu16, 2u16, b"\x7f\0\0\x01", 8u32 << 16 | 16, [7u64, 8], 0u32];
        let tracing = tracing(e, &fields);
        let elements = |name| elements(tracing.tracepoint(9).unwrap(), name, &raw);
        assert_eq!(elements("counted"), [Signed(-1), Signed(2)]);
        assert_eq!(elements("address"), [127, 0, 0, 1].map(Unsigned));
        assert_eq!(elements("longs"), [Unsigned(7)]);
        assert_eq!(elements("whole"), [127, 0, 0].map(Unsigned));
        assert_eq!(elements("rest"), [7, 8].map(Unsigned));
    }
}

#[test]
fn damage_costs_only_the_formats_that_it_touches() {
    let e = Endian::Little;
    let formats = [b"name: bad\nID: 8\n\tfield:int a;\n".to_vec(), format("hit", 9, &[])];
    let whole = section(e, &formats);
    let ids = |section: &[u8]| {
        let data = open(file(e, &[], &[(1, section.to_vec())]));
        assert_eq!(warnings(&data).len(), 1);
        let tracing = data.metadata().tracing_data.as_ref().unwrap();
        tracing.tracepoints().iter().map(Tracepoint::id).collect::<Vec<_>>()
    };
    assert_eq!(ids(&whole), [5, 9]);
    assert_eq!(ids(&whole[..whole.len() - 50]), [5]);
}

#[test]
fn a_record_may_hold_its_text_or_be_followed_by_it() {
    for e in BOTH {
        let mut text = section(e, &[format("hit", 9, &[])]);
        text.resize(text.len().next_multiple_of(8), 0);
        let within = bytes![e; sized(e, &text), 0u32];
        let perfs = bytes![e; record(e, 66, &bytes![e; text.len() as u32, 0u32]), text];
        let (old_simpleperfs, simpleperfs) = (record(e, 66, &within), record(e, 32777, &within));
        for first in [perfs, old_simpleperfs, simpleperfs] {
            let data = sound(file(e, &bytes![e; first, samples(e, 0..50)], &[]));
            assert_eq!(ips(&data), range(0..50));
            let attr = Attr::new(PmuType::TRACEPOINT, 9);
            assert_eq!(data.metadata().tracepoint(&attr).unwrap().name(), "hit");
        }
    }
}

#[test]
fn both_forms_keep_what_is_written_and_name_the_event_by_it() {
    for e in BOTH {
        let attr = Attr::new(PmuType::TRACEPOINT, 9);
        let mut header = Header::new(vec![Event::new(attr.clone())]);
        header.endian = e;
        header.metadata.tracing_data = Some(tracing(e, &[("int a", 4, 4, 1)]));
        let pipe = Writer::pipe(Vec::new(), header.clone()).unwrap().finish().unwrap();
        let file = Writer::file(Cursor::new(Vec::new()), header.clone()).unwrap().finish().unwrap();
        for data in [sound(pipe), sound(file.into_inner())] {
            assert_eq!(data.metadata(), &header.metadata);
            assert_eq!(data.events()[0].name.as_deref(), Some("demo:hit"));
            assert_eq!(data.metadata().tracepoint(&attr).unwrap().fields().len(), 1);
            assert_eq!(data.metadata().tracepoint(&Attr::new(PmuType::SOFTWARE, 9)), None);
        }
    }
}

proptest! {
    #[test]
    fn no_damage_makes_a_field_reach_outside_its_sample(
        changes in prop::collection::vec((any::<usize>(), prop::sample::select(b"09 []*;:\0\xff".to_vec())), 0..6),
        raw in prop::collection::vec(0..40u8, 0..64),
    ) {
        let e = Endian::Big;
        let fields = [("u16 a[2]", 4, 4, 1), ("__rel_loc long[] b", 8, 4, 0), ("s8 c", 12, 1, 1)];
        let mut section = section(e, &[format("hit", 9, &fields)]);
        for (place, byte) in changes {
            let place = place % section.len();
            section[place] = byte;
        }
        let data = PerfData::from_vec(file(e, &[], &[(1, section)])).unwrap();
        for tracepoint in data.metadata().tracing_data.iter().flat_map(TracingData::tracepoints) {
            for (_, value) in tracepoint.values(&raw) {
                if let Some(Array(array)) = value {
                    prop_assert!(array.iter().count() <= raw.len());
                }
            }
        }
    }
}
