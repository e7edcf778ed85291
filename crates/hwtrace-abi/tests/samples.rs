//! Every field of a sample.

#[macro_use]
mod common;

use common::{BOTH, both_ways, encode, parse, record, sampling};
use hwtrace_abi::*;
use hwtrace_time::Time;

fn sample<'a>(record: Record<'a>) -> Sample<'a> {
    let Body::Sample(sample) = record.body else { panic!("{record:?}") };
    sample
}

fn list(words: Words<'_>) -> Vec<u64> {
    words.iter().collect()
}

fn everything() -> Attr {
    let mut attr = sampling((1 << 24) - 1);
    (attr.sample_regs_user, attr.sample_regs_intr) = (0b101, 1 << 40);
    attr
}

/// Each field's bit and bytes, in the kernel's order.
fn fields(e: Endian) -> [(u32, Vec<u8>); 24] {
    [
        (16, bytes![e; 6u64]),
        (0, bytes![e; 1u64]),
        (1, bytes![e; [2u32, 3]]),
        (2, bytes![e; 4u64]),
        (3, bytes![e; 5u64]),
        (6, bytes![e; 6u64]),
        (9, bytes![e; 7u64]),
        (7, bytes![e; [8u32, 0]]),
        (8, bytes![e; 9u64]),
        (4, bytes![e; 10u64]),
        (5, bytes![e; [2u64, 11, 12]]),
        (10, bytes![e; 12u32, b"tracepoint\0\0"]),
        (11, bytes![e; [1u64, 13, 14, 0]]),
        (12, bytes![e; [2u64, 15, 16]]),
        (13, bytes![e; 8u64, b"thestack", 3u64]),
        (14, bytes![e; 17u64]),
        (15, bytes![e; 18u64]),
        (17, bytes![e; 19u64]),
        (18, bytes![e; [1u64, 20]]),
        (19, bytes![e; 21u64]),
        (21, bytes![e; 22u64]),
        (22, bytes![e; 23u64]),
        (23, bytes![e; 24u64]),
        (20, bytes![e; 8u64, b"thetrace"]),
    ]
}

fn whole_body(e: Endian) -> Vec<u8> {
    fields(e).map(|(_, bytes)| bytes).concat()
}

#[test]
fn all_fields_at_once() {
    for e in BOTH {
        let bytes = record(e, 9, 2, &whole_body(e));
        let parsed = both_ways(&bytes, &everything(), e);
        let (o, s) = (parsed.origin, sample(parsed));
        assert_eq!(Origin::parse(&RawRecord::parse(&bytes, e).unwrap(), &everything()), Ok(o));
        assert_eq!(parsed.misc.cpu_mode(), CpuMode::USER);
        assert_eq!((o.pid, o.tid, o.time), (Some(Pid(2)), Some(Tid(3)), Some(Time(4))));
        assert_eq!((o.id, o.stream_id, o.cpu), (Some(EventId(6)), Some(EventId(7)), Some(Cpu(8))));
        assert_eq!([s.ip, s.addr, s.period], [1, 5, 9].map(Some));
        assert_eq!(s.counts.unwrap().iter().map(|count| count.value).collect::<Vec<_>>(), [10]);
        assert_eq!(list(s.callchain.unwrap()), [11, 12]);
        assert_eq!(s.raw.unwrap(), b"tracepoint\0\0");
        let branches: Vec<_> = s.branches.unwrap().iter().map(|b| (b.ip(), b.target())).collect();
        assert_eq!(branches, [(13, 14)]);
        let (user, interrupt) = (s.user_registers.unwrap(), s.interrupt_registers.unwrap());
        assert_eq!((user.abi, list(user.values)), (RegisterAbi::BITS_64, vec![15, 16]));
        assert_eq!((interrupt.abi, list(interrupt.values)), (RegisterAbi::BITS_32, vec![20]));
        assert_eq!(s.user_stack, Some(UserStack { bytes: b"thestack", valid: 3 }));
        assert_eq!(s.user_stack.unwrap().valid_bytes(), b"the");
        assert_eq!([s.weight, s.data_source, s.transaction], [17, 18, 19].map(Some));
        assert_eq!(
            [s.phys_addr, s.cgroup, s.data_page_size, s.code_page_size],
            [21, 22, 23, 24].map(Some)
        );
        assert_eq!((s.aux.unwrap(), s.damage), (&b"thetrace"[..], None));
    }
}

#[test]
fn each_field_has_its_own_bit() {
    for e in BOTH {
        for (bit, body) in fields(e) {
            let mut attr = everything();
            attr.sample_type = SampleType::from_bits_retain(1 << bit);
            assert_eq!(sample(both_ways(&record(e, 9, 0, &body), &attr, e)).damage, None);
        }
        let bytes = record(e, 9, 0, &bytes![e; 3u64 << 48 | 2 << 32 | 1]);
        assert_eq!(
            sample(both_ways(&bytes, &sampling(1 << 24), e)).weight,
            Some(0x3_0002_0000_0001)
        );
    }
}

#[test]
fn a_kernel_thread_has_no_user_registers_or_stack() {
    let e = Endian::Big;
    let bytes = record(e, 9, 0, &bytes![e; [0u64, 0, 17]]);
    let mut attr = sampling(0x7000);
    attr.sample_regs_user = 0xff;
    let s = sample(both_ways(&bytes, &attr, e));
    assert_eq!((s.user_registers, s.user_stack, s.weight), (None, None, Some(17)));
}

#[test]
fn a_cut_sample_keeps_the_fields_before_the_cut() {
    let (e, attr) = (Endian::Little, everything());
    let body = whole_body(e);
    for length in 0..body.len() {
        let raw = RawRecord::new(RecordType::SAMPLE, Misc::empty(), &body[..length], e);
        match Sample::parse(&raw, &attr) {
            Err(error) => assert!(length < 64, "{length}: {error}"),
            Ok((_, s)) => {
                assert!(matches!(s.damage, Some(Error::Cut(_))), "{length}");
                assert_eq!((s.ip, s.callchain.is_some(), s.aux), (Some(1), length >= 104, None));
            }
        }
    }
}

#[test]
fn counts_in_every_format() {
    for (e, format) in BOTH.into_iter().flat_map(|e| (0..32u64).map(move |format| (e, format))) {
        let given = |bit: u64, value: u64| (format & bit != 0).then_some(value);
        let members = [10, 20].map(|value| (value, given(4, value + 1), given(16, value + 2)));
        let (enabled, running, group) = (given(1, 100), given(2, 50), format & 8 != 0);
        let [(a, a_id, a_lost), (b, b_id, b_lost)] = members;
        let words = if group {
            vec![Some(2), enabled, running, Some(a), a_id, a_lost, Some(b), b_id, b_lost]
        } else {
            vec![Some(a), enabled, running, a_id, a_lost]
        };
        let words: Vec<u64> = words.into_iter().flatten().collect();
        let mut attr = sampling(0);
        attr.read_format = ReadFormat::from_bits_retain(format);

        let bytes = record(e, 8, 0, &bytes![e; [1u32, 2], words]);
        let Body::Read(Read { pid, tid, counts }) = both_ways(&bytes, &attr, e).body else {
            panic!("not READ")
        };
        assert_eq!((pid, tid), (Pid(1), Tid(2)));
        assert_eq!((counts.time_enabled(), counts.time_running()), (enabled, running));
        let found: Vec<_> = counts.iter().map(|c| (c.value, c.id.map(|id| id.0), c.lost)).collect();
        assert_eq!(found, members[..1 + usize::from(group)]);
    }
}

#[test]
fn branch_bitfields_run_from_the_other_end_on_big_endian() {
    let mut attr = sampling(1 << 11);
    attr.branch_sample_type = BranchSampleType::HW_INDEX | BranchSampleType::COUNTERS;
    let laid_out = |e| {
        let flags: [u64; 2] = match e {
            Endian::Little => {
                [1 | 4 | 0x1234 << 4 | 15 << 20 | 1 << 24 | 3 << 26 | 1 << 30, 2 | 8 | 4 << 20]
            }
            Endian::Big => [
                1 << 63 | 1 << 61 | 0x1234 << 44 | 15 << 40 | 1 << 38 | 3 << 34 | 1 << 31,
                1 << 62 | 1 << 60 | 4 << 40,
            ],
        };
        record(e, 9, 0, &bytes![e; [2, 31, 1, 2, flags[0], 3, 4, flags[1], 5, 6]])
    };
    for e in BOTH {
        let bytes = laid_out(e);
        let parsed = parse(&bytes, &attr, e);
        let stack = sample(parsed).branches.unwrap();
        let [a, b] = stack.iter().collect::<Vec<_>>()[..] else { panic!("{stack:?}") };
        assert_eq!([stack.hardware_index(), a.counters(), b.counters()], [31, 5, 6].map(Some));
        let flags = |b: Branch| (b.mispredicted(), b.in_transaction(), b.is_abort());
        assert_eq!([a, b].map(flags), [(Some(true), true, false), (Some(false), false, true)]);
        let numbers =
            |b: Branch| [b.cycles(), b.kind(), b.speculation(), b.extended_kind(), b.privilege()];
        assert_eq!(numbers(a), [0x1234, 15, 1, 3, 1].map(Some));
        assert_eq!(numbers(b), [None, Some(4), None, None, None]);
        for target in BOTH {
            assert_eq!(encode(&parsed, &attr, target), laid_out(target));
        }
    }
}

#[test]
fn a_sample_that_does_not_match_its_attr_is_not_written() {
    let e = Endian::Little;
    let bytes = record(e, 9, 0, &whole_body(e));
    let parsed = parse(&bytes, &everything(), e);
    let (mut registers, mut counts, mut out) = (everything(), everything(), Vec::new());
    registers.sample_regs_user = 0b111;
    counts.read_format = ReadFormat::ID;
    assert_eq!(parsed.encode(&registers, e, &mut out), Err(Error::Mismatch("sample_regs")));
    assert_eq!(parsed.encode(&counts, e, &mut out), Err(Error::Mismatch("read_format")));
    assert_eq!(out, []);
}
