//! The kernel's side-band records, and the trailer that they share.

#[macro_use]
mod common;

use common::{BOTH, both_ways, parse, record, sampling};
use hwtrace_abi::*;
use hwtrace_time::Time;

const PID: Pid = Pid(1);
const TID: Tid = Tid(2);
/// TID, TIME, ID, CPU, STREAM_ID and IDENTIFIER.
const WHOLE_TRAILER: u64 = 0x1_02c6;

fn with_trailer(sample_type: u64) -> Attr {
    let mut attr = sampling(sample_type);
    attr.flags = AttrFlags::SAMPLE_ID_ALL;
    attr
}

/// Checks a body both ways, without a trailer and with one.
#[track_caller]
fn check(e: Endian, kind: u32, misc: u16, body: Vec<u8>, expected: Body<'_>) {
    assert_eq!(
        both_ways(&record(e, kind, misc, &body), &sampling(WHOLE_TRAILER), e).body,
        expected
    );

    let bytes =
        record(e, kind, misc, &bytes![e; body, [91u32, 92], [93u64, 94, 95], [96u32, 0], 94u64]);
    let Record { origin: o, body, .. } = both_ways(&bytes, &with_trailer(WHOLE_TRAILER), e);
    assert_eq!(body, expected);
    assert_eq!((o.pid, o.tid, o.time), (Some(Pid(91)), Some(Tid(92)), Some(Time(93))));
    assert_eq!((o.id, o.stream_id, o.cpu), (Some(EventId(94)), Some(EventId(95)), Some(Cpu(96))));
}

#[test]
fn mappings() {
    for e in BOTH {
        let head = bytes![e; [1u32, 2], [3u64, 4, 5]];
        let mmap = Mmap {
            pid: PID,
            tid: TID,
            start: 3,
            length: 4,
            offset: 5,
            details: None,
            path: b"/bin/cat",
        };
        let with = |file| {
            Body::Mmap(Mmap {
                details: Some(MmapDetails { file, protection: 10, flags: 11 }),
                ..mmap
            })
        };
        let path = b"/bin/cat\0\0\0\0\0\0\0\0";
        check(e, 1, 2, bytes![e; head, path], Body::Mmap(mmap));

        let inode = FileIdentity::Inode { major: 6, minor: 7, inode: 8, generation: 9 };
        check(e, 10, 2, bytes![e; head, [6u32, 7], [8u64, 9], [10u32, 11], path], with(inode));

        let body = bytes![e; head, [16u8, 0, 0, 0], b"0123456789abcdef\0\0\0\0", [10u32, 11], path];
        check(e, 10, 0x4002, body, with(FileIdentity::BuildId(b"0123456789abcdef")));
    }
}

#[test]
fn tasks() {
    for e in BOTH {
        let comm = Comm { pid: PID, tid: TID, name: b"cat" };
        check(e, 3, 0x2000, bytes![e; [1u32, 2], b"cat\0\0\0\0\0"], Body::Comm(comm));
        let task =
            Task { pid: PID, parent_pid: Pid(3), tid: TID, parent_tid: Tid(4), time: Time(5) };
        check(e, 4, 0, bytes![e; [1u32, 3, 2, 4], 5u64], Body::Exit(task));
        check(e, 7, 0, bytes![e; [1u32, 3, 2, 4], 5u64], Body::Fork(task));
        check(e, 14, 0x2000, Vec::new(), Body::Switch);
        check(
            e,
            15,
            0,
            bytes![e; [1u32, 2]],
            Body::SwitchCpuWide(SwitchCpuWide { pid: PID, tid: TID }),
        );
        let links = bytes![e; [3u64, 4, 5, 6]];
        let namespaces = Namespaces { pid: PID, tid: TID, links: Words::new(&links, e) };
        check(e, 16, 0, bytes![e; [1u32, 2], 2u64, links], Body::Namespaces(namespaces));
        check(
            e,
            19,
            0,
            bytes![e; 1u64, b"/system\0"],
            Body::Cgroup(Cgroup { id: 1, path: b"/system" }),
        );
    }
}

#[test]
fn losses_and_trace() {
    for e in BOTH {
        check(e, 2, 0, bytes![e; [1u64, 2]], Body::Lost(Lost { id: EventId(1), count: 2 }));
        check(e, 13, 0, bytes![e; 1u64], Body::LostSamples(LostSamples { count: 1 }));
        let throttle = Throttle { time: Time(1), id: EventId(2), stream_id: EventId(3) };
        check(e, 5, 0, bytes![e; [1u64, 2, 3]], Body::Throttle(throttle));
        check(e, 6, 0, bytes![e; [1u64, 2, 3]], Body::Unthrottle(throttle));
        let aux = Aux { offset: 1, size: 2, flags: AuxFlags::TRUNCATED | AuxFlags::COLLISION };
        check(e, 11, 0, bytes![e; [1u64, 2, 9]], Body::Aux(aux));
        check(
            e,
            12,
            0,
            bytes![e; [1u32, 2]],
            Body::ItraceStart(ItraceStart { pid: PID, tid: TID }),
        );
        check(e, 21, 0, bytes![e; 1u64], Body::AuxHardwareId(AuxHardwareId { id: 1 }));
        let frames = bytes![e; [3u64, 4]];
        let deferred = DeferredCallchain { cookie: 1, callchain: Words::new(&frames, e) };
        check(e, 22, 0, bytes![e; [1u64, 2], frames], Body::DeferredCallchain(deferred));
    }
}

#[test]
fn kernel_code() {
    for e in BOTH {
        let symbol = Ksymbol { address: 1, length: 2, kind: 3, flags: 4, name: b"bpf_abc" };
        check(e, 17, 0, bytes![e; 1u64, 2u32, [3u16, 4], b"bpf_abc\0"], Body::Ksymbol(symbol));
        let program = BpfEvent { kind: 1, flags: 2, id: 3, tag: *b"abcdefgh" };
        check(e, 18, 0, bytes![e; [1u16, 2], 3u32, b"abcdefgh"], Body::BpfEvent(program));
        let poke = TextPoke { address: 1, old: b"ab", new: b"cde" };
        check(e, 20, 0, bytes![e; 1u64, [2u16, 3], b"abcde", [0u8; 7]], Body::TextPoke(poke));
    }
}

#[test]
fn only_kernel_records_have_a_trailer() {
    for e in BOTH {
        check(e, 40, 0, b"newer!!!".into(), Body::Other(RecordType(40), b"newer!!!"));
        let bytes = record(e, 74, 0, b"cpu map!");
        let parsed = both_ways(&bytes, &with_trailer(WHOLE_TRAILER), e);
        assert_eq!(parsed, Record::new(Body::Other(RecordType::CPU_MAP, b"cpu map!")));
    }
}

#[test]
fn minus_one_is_unknown() {
    let bytes = record(Endian::Big, 14, 0, &[0xff; 24]);
    assert_eq!(parse(&bytes, &with_trailer(0x86), Endian::Big).origin, Origin::default());
}

#[test]
fn the_event_id_is_found_wherever_the_attr_puts_it() {
    for e in BOTH {
        let id = |kind, body: &[u8], attr: Attr| {
            RawRecord::parse(&record(e, kind, 0, body), e).unwrap().event_id(&attr).map(|id| id.0)
        };
        let words = bytes![e; [1u64, 2, 3, 4, 5, 6, 7, 8]];
        assert_eq!(id(9, &words, sampling(0x1_02cf)), Some(1));
        assert_eq!(id(9, &words, sampling(0x02cf)), Some(5));
        assert_eq!(id(9, &words, sampling(0x0f)), None);
        assert_eq!(id(3, &words, with_trailer(0x1_02cf)), Some(8));
        assert_eq!(id(3, &words, with_trailer(0x02cf)), Some(6));
        assert_eq!(id(3, &words, sampling(0x02cf)), None);
        assert_eq!(id(68, &words, with_trailer(0x02cf)), None);
        assert_eq!(id(3, &bytes![e; b"odd\0", words], with_trailer(0x02cf)), Some(6));
    }
}

#[test]
fn a_short_record_names_the_missing_field() {
    let raw = RawRecord::new(RecordType::FORK, Misc::empty(), &[0; 16], Endian::Big);
    assert_eq!(Record::parse(&raw, &sampling(0)), Err(Error::Cut("time")));
    assert_eq!(Record::parse(&raw, &with_trailer(WHOLE_TRAILER)), Err(Error::Cut("sample_id")));
}

#[test]
fn only_simpleperf_has_records_over_64_kib() {
    for e in BOTH {
        let (body, mut out) = (vec![7; 0x2_0008], Vec::new());
        let bytes = bytes![e; 32769u32, [2u16, 0x10], body];
        let raw = RawRecord::parse(&bytes, e).unwrap();
        assert_eq!((raw.misc(), raw.size()), (Misc::empty(), 0x2_0010));
        raw.encode(&mut out).unwrap();
        assert!(out == bytes);
        let sample = RawRecord::new(RecordType::SAMPLE, Misc::empty(), &body, e);
        assert_eq!(sample.encode(&mut out), Err(Error::TooLong(0x2_0010)));
    }
}

#[test]
fn a_size_below_the_header_is_refused() {
    let error = RawRecord::parse(&[9, 0, 0, 0, 0, 0, 7, 0], Endian::Little).unwrap_err();
    assert_eq!(error, Error::Invalid { field: "size", value: 7 });
}
