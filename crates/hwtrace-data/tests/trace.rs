//! Hardware trace, its description and its clock.

#[macro_use]
mod common;

use common::*;
use hwtrace_abi::{Cpu, Endian, PmuType, RecordType};
use hwtrace_data::{AuxKind, BareTrace, ErrorKind, Form, PerfData, SpeInfo, Warning};
use hwtrace_time::{Conversion, Counter};

const CPU_MAGIC: u64 = 0x1010_1010_1010_1010;

fn spe_info(e: Endian, words: &[u64]) -> Vec<u8> {
    record(e, 70, &bytes![e; [4u32, 0], words])
}

fn plain() -> Conversion {
    Conversion::new(21, 1000, 5).unwrap()
}

fn short() -> Conversion {
    plain().with_short_counter(Counter(6), 0xffff).unwrap()
}

#[test]
fn chunks_lend_the_bytes_after_their_record() {
    for e in BOTH {
        let records = bytes![e; auxtrace(e, b"thetrace"), auxtrace(e, &[]), samples(e, 0..1)];
        let data = sound(file(e, &records, &[]));
        let [chunk, empty] = data.aux_chunks() else { panic!("{:?}", data.aux_chunks()) };
        assert_eq!((chunk.buffer, chunk.offset, chunk.reference), (1, 4096, 99));
        assert_eq!((chunk.cpu, chunk.tid), (Some(Cpu(3)), None));
        assert_eq!(chunk.position().unwrap().file_offset(), Some(DATA as u64 + 48));
        assert_eq!((data.trace(chunk), data.trace(empty)), (&b"thetrace"[..], &[][..]));
        assert_eq!(
            (data.entries().next().unwrap().payload(), ips(&data)),
            (&b"thetrace"[..], vec![0])
        );
    }
}

#[test]
fn time_conv_in_both_lengths() {
    for e in BOTH {
        let long = |zero: u8, short: u8| bytes![e; [6u64, 0xffff], [zero, short], [0u8; 6]];
        for (tail, expected) in [
            (vec![], Some(plain())),
            (long(1, 0), Some(plain())),
            (long(1, 1), Some(short())),
            (long(0, 0), None),
        ] {
            let data = sound(pipe(e, &record(e, 79, &bytes![e; [21u64, 1000, 5], tail])));
            assert_eq!(data.conversion(), expected);
        }
    }
}

#[test]
fn an_impossible_clock_costs_a_warning() {
    let e = Endian::Big;
    for record in [record(e, 79, &bytes![e; [64u64, 1, 0]]), spe_info(e, &[8, 0, 64, 1, 0, 0, 0])] {
        let data = open(pipe(e, &record));
        assert!(matches!((data.conversion(), data.warnings()), (None, [Warning::BadClock(_)])));
    }
}

#[test]
fn spe_in_two_words() {
    for e in BOTH {
        let data = sound(pipe(e, &spe_info(e, &[2, 4])));
        assert_eq!(data.aux_info().unwrap().kind, AuxKind::ARM_SPE);
        assert_eq!((data.spe_info(), data.conversion()), (Some(&SpeInfo::new(PmuType(2))), None));
    }
}

#[test]
fn spe_in_seven_words_has_a_clock_that_time_conv_overrides() {
    for e in BOTH {
        let clock = |words| sound(pipe(e, &spe_info(e, words))).conversion();
        assert_eq!(clock(&[8, 0, 21, 1000, 5, 6, 0xffff]), Some(short()));
        assert_eq!(clock(&[2, 4, 21, 1000, 5, 0, 0]), Some(plain()));
        assert_eq!(clock(&[8, 0, 0, 0, 0, 0, 0]), None);

        let time_conv = record(e, 79, &bytes![e; [21u64, 1000, 5]]);
        let data = sound(pipe(e, &bytes![e; spe_info(e, &[8, 0, 1, 1, 1, 0, 0]), time_conv]));
        assert_eq!((data.spe_info().unwrap().pmu, data.conversion()), (PmuType(8), Some(plain())));
    }
}

#[test]
fn spe_version_2_steps_by_each_blocks_own_length() {
    let words = [
        &[2, 4, 8, 3][..],
        &[CPU_MAGIC, 0, 3, 0xd0c, 8, 256],
        &[CPU_MAGIC, 1, 5, 0xd40, 9, 1024, 0xaa, 1],
        &[CPU_MAGIC, 4, 4, 0xd05, u64::MAX, 0, 0],
    ];
    for e in BOTH {
        let data = sound(pipe(e, &spe_info(e, &words.concat())));
        let info = data.spe_info().unwrap();
        let cpus =
            info.cpus.iter().map(|c| (c.cpu.0, c.midr, c.pmu, c.min_interval, c.event_filter));
        assert_eq!(
            cpus.collect::<Vec<_>>(),
            [
                (0, Some(0xd0c), Some(PmuType(8)), Some(256), None),
                (1, Some(0xd40), Some(PmuType(9)), Some(1024), Some(0xaa)),
                (4, Some(0xd05), None, None, None),
            ]
        );
        assert_eq!(info.pmu, PmuType(8));
        assert_eq!(SpeInfo::parse(&info.to_aux_info().words).as_ref(), Ok(info));
    }
}

#[test]
fn a_bad_spe_description_leaves_the_trace_readable() {
    let e = Endian::Little;
    for words in [
        &[8][..],
        &[2, 4, 8, u64::MAX],
        &[2, u64::MAX, 8, 0],
        &[2, 4, 8, 1, 7, 0, 1, 0],
        &[2, 4, 8, 1, CPU_MAGIC, 0, u64::MAX, 0],
    ] {
        let data = open(pipe(e, &bytes![e; spe_info(e, words), auxtrace(e, &[1; 8])]));
        assert!(
            matches!(data.warnings(), [Warning::BadRecord { kind: RecordType::AUXTRACE_INFO, .. }]),
            "{words:?}"
        );
        assert_eq!(
            (data.spe_info(), data.aux_info().unwrap().kind, data.aux_chunks().len()),
            (None, AuxKind::ARM_SPE, 1)
        );
    }
}

fn bare(bytes: &[u8]) -> Result<PerfData<'static>, hwtrace_data::Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let data = BareTrace::open(&file)?.into_perf_data(AuxKind::ARM_SPE);
    data.inspect_err(|error| assert_eq!(error.path(), Some(file.path())))
}

#[test]
fn bare_trace_is_one_chunk() {
    let others = [BareTrace::from_bytes(b"trace"), BareTrace::from_reader(&b"trace"[..]).unwrap()];
    for data in others
        .map(|trace| trace.into_perf_data(AuxKind::ARM_SPE))
        .into_iter()
        .chain([bare(b"trace")])
    {
        let data = data.unwrap();
        assert_eq!((data.form(), data.entries().count()), (Form::BareTrace, 0));
        assert_eq!(
            data.aux_chunks().iter().map(|chunk| data.trace(chunk)).collect::<Vec<_>>(),
            [b"trace"]
        );
    }
}

#[test]
fn bare_trace_is_neither_empty_nor_another_kind_of_file() {
    assert!(matches!(bare(&[]).unwrap_err().kind(), ErrorKind::Empty));
    let cause = |bytes: &[u8]| bare(bytes).unwrap_err().kind().to_string();
    assert_eq!(cause(&pipe(Endian::Big, &[])), "not bare trace: it is a whole perf.data");
    assert!(cause(b"\x1f\x8b\x08\0\0\0\0\0").contains("gzip"));
    assert!(cause(b".  00000000:  b0 40 10 40 00 00 00 00 80     PC 0x401040").contains("text"));
}

#[test]
fn bare_trace_may_start_like_text() {
    // Intel PT's TIP packets from a loop, and then a PSB
    let trace = [b"-@A".repeat(40), [0x02, 0x82].repeat(8)].concat();
    let data = bare(&trace).unwrap();
    assert_eq!(data.trace(&data.aux_chunks()[0]), trace);
}
