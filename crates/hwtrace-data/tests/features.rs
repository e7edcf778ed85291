//! The optional sections.

#[macro_use]
mod common;

use common::*;
use hwtrace_abi::{CpuMode, Endian, PmuType};
use hwtrace_data::{BuildIdEntry, Feature, WallClock, Warning};
use hwtrace_time::Time;

#[test]
fn every_section_that_has_a_field() {
    for e in BOTH {
        let build_id = |misc: u16, path: &[u8; 4]| {
            bytes![e;
                0u32, misc, 40u16, u32::MAX, [7u8; 20], [16u8, 0, 0, 0], path,
            ]
        };
        let sections = [
            (2, bytes![e; build_id(0x8002, b"/a\0\0"), build_id(1, b"/b\0\0")]),
            (3, string(e, "host")),
            (4, string(e, "6.1")),
            (5, string(e, "7.3")),
            (6, string(e, "aarch64")),
            (7, bytes![e; [8u32, 6]]),
            (8, string(e, "Neoverse")),
            (9, string(e, "0x410fd0c0")),
            (10, bytes![e; 1u64 << 33]),
            (11, bytes![e; 2u32, string(e, "perf"), string(e, "record")]),
            (12, bytes![e; [1u32, 64], attr(e, FIELDS), 1u32, string(e, "clock:u"), 77u64]),
            (14, bytes![e; [1u32, 3], [100u64, 40], string(e, "0-7")]),
            (16, bytes![e; [1u32, 8], string(e, "arm_spe_0")]),
            (17, bytes![e; 1u32, string(e, "pair"), [0u32, 2]]),
            (21, bytes![e; [5u64, 9]]),
            (29, bytes![e; [1u32, 4], [1000u64, 7]]),
            (33, bytes![e; [183u32, 1]]),
            (34, bytes![e; 128u32]),
        ];
        let in_records =
            sections.iter().map(|(bit, body)| record(e, 80, &bytes![e; *bit as u64, body]));
        let piped = pipe(e, &in_records.flatten().collect::<Vec<_>>());
        for data in [file(e, &[], &sections), piped].map(sound) {
            let m = data.metadata();
            let texts = [
                &m.hostname,
                &m.os_release,
                &m.tool_version,
                &m.arch,
                &m.cpu_description,
                &m.cpu_id,
            ];
            assert_eq!(
                texts.map(Option::as_deref),
                ["host", "6.1", "7.3", "aarch64", "Neoverse", "0x410fd0c0"].map(Some)
            );
            assert_eq!([m.cpus_available, m.cpus_online, m.cache_line_size], [8, 6, 128].map(Some));
            assert_eq!((m.memory_kib, m.elf_machine), (Some(1 << 33), Some((183, 1))));
            assert_eq!(m.command_line, ["perf", "record"]);
            assert_eq!(m.pmus, [(PmuType(8), "arm_spe_0".to_owned())]);
            let (node, group) = (&m.numa_nodes[0], &m.groups[0]);
            assert_eq!(
                (node.number, node.memory_kib, node.free_kib, &*node.cpus),
                (3, 100, 40, "0-7")
            );
            assert_eq!((&*group.name, group.leader, group.members), ("pair", 0, 2));
            assert_eq!(m.sample_times, Some((Time(5), Time(9))));
            assert_eq!(m.wall_clock, Some(WallClock::new(4, 1000, Time(7))));
            assert_eq!(
                m.build_ids,
                [
                    BuildIdEntry::new("/a", [7; 16], CpuMode::USER),
                    BuildIdEntry::new("/b", [7; 20], CpuMode::KERNEL)
                ]
            );
            assert_eq!(data.events()[0].name.as_deref(), Some("clock:u"));
        }
    }
}

#[test]
fn what_the_tool_did_not_know_is_none() {
    let e = Endian::Little;
    let sections =
        [(7, vec![0; 8]), (8, string(e, "")), (9, vec![]), (10, vec![0; 8]), (21, vec![0; 16])];
    assert_eq!(*sound(file(e, &[], &sections)).metadata(), Default::default());
}

#[test]
fn a_big_endian_map_may_have_words_of_either_width() {
    let e = Endian::Big;
    for bits in [&[3, 6][..], &[6], &[2], &[12, 33, 34], &[3, 6, 35], &[6, 129]] {
        let sections: Vec<_> = bits.iter().map(|&bit| (bit, Vec::new())).collect();
        let wide = file(e, &samples(e, 0..1), &sections);
        let (mut narrow, mut map) = (wide.clone(), [0u32; 8]);
        bits.iter().for_each(|bit| map[bit / 32] |= 1 << (bit % 32));
        narrow[72..104].copy_from_slice(&map.lay(e));
        for data in [wide, narrow].map(sound) {
            assert_eq!(data.features().map(|feature| feature.0 as usize).collect::<Vec<_>>(), bits);
        }
    }
}

#[test]
fn an_unknown_section_keeps_its_place_in_the_table() {
    let e = Endian::Big;
    let data = sound(file(
        e,
        &[],
        &[(3, string(e, "host")), (100, b"new".to_vec()), (129, b"k\0v\0".to_vec())],
    ));
    assert_eq!(data.feature(Feature(100)).unwrap().rest(), b"new");
    assert_eq!(data.metadata().properties, [("k".to_owned(), "v".to_owned())]);
}

#[test]
fn a_bad_section_costs_only_itself() {
    for bit in [2, 3, 7, 11, 12, 14, 16, 17, 29, 128, 132, 192] {
        let e = Endian::Little;
        let mut sections = [(bit, vec![0xff; 7]), (6, string(e, "arm"))];
        sections.sort();
        let data = open(file(e, &samples(e, 0..2), &sections));
        assert!(
            matches!(data.warnings(), [Warning::BadFeature(bad, _)] if bad.0 == bit as u64),
            "{bit}"
        );
        assert_eq!((ips(&data), data.metadata().arch.as_deref()), (range(0..2), Some("arm")));
    }
}
