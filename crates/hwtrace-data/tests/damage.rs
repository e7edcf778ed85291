//! Killed, cut and damaged recordings yield their whole records, and a warning.

#[macro_use]
mod common;

use common::*;
use hwtrace_abi::{Endian, RecordType};
use hwtrace_data::{Feature, PerfData, Warning};

fn losses(data: &PerfData<'_>) -> Vec<usize> {
    let offset = |warning: &Warning| Some(warning.loss()?.file_offset()? as usize);
    data.warnings().iter().filter_map(offset).collect()
}

#[test]
fn a_killed_file_that_ends_at_any_byte() {
    for e in BOTH {
        let records = samples(e, 0..5);
        for length in 0..=records.len() {
            let (data, whole) = (open(killed(e, &records[..length])), length / SAMPLE_SIZE);
            assert_eq!(ips(&data), range(0..whole as u64));
            assert!(matches!(data.warnings(), [Warning::Unfinished(_)]), "{length}");
            assert_eq!(
                (losses(&data), data.features().count()),
                (vec![DATA + whole * SAMPLE_SIZE], 0)
            );
        }
    }
}

#[test]
fn a_finished_file_with_no_records_was_not_killed() {
    let e = Endian::Little;
    let data = sound(file(e, &[], &[(3, string(e, "host"))]));
    assert_eq!((data.entries().count(), data.features().count()), (0, 1));
}

#[test]
fn a_file_cut_at_any_byte() {
    for e in BOTH {
        let bytes = file(e, &samples(e, 0..5), &[(3, string(e, "host")), (6, string(e, "s390x"))]);
        for length in 0..bytes.len() {
            let Ok(data) = PerfData::from_bytes(&bytes[..length]) else {
                assert!(length < DATA - 8, "{length}");
                continue;
            };
            let whole = (length.saturating_sub(DATA) / SAMPLE_SIZE).min(5);
            assert_eq!(ips(&data), range(0..whole as u64));
            match data.warnings().last() {
                Some(Warning::Cut(_)) => assert!(whole < 5),
                Some(Warning::BadFeature(Feature::ARCH, _)) => assert_eq!(whole, 5),
                other => panic!("{length}: {other:?}"),
            }
            assert_eq!(data.metadata().hostname.is_some(), length >= bytes.len() - 68);
        }
    }
}

#[test]
fn a_pipe_cut_at_any_byte() {
    for e in BOTH {
        let records = samples(e, 0..5);
        for length in 0..records.len() {
            let (data, whole) = (open(pipe(e, &records[..length])), length / SAMPLE_SIZE);
            assert_eq!(ips(&data), range(0..whole as u64));
            let cut = (length % SAMPLE_SIZE != 0).then_some(PIPE_DATA + whole * SAMPLE_SIZE);
            assert_eq!(losses(&data), Vec::from_iter(cut));
        }
    }
}

#[test]
fn cut_trace_is_kept_even_if_it_looks_like_records() {
    for e in BOTH {
        let trace = samples(e, 0..6);
        let chunk = auxtrace(e, &trace);
        for length in 0..trace.len() {
            for bytes in [killed(e, &chunk[..48 + length]), pipe(e, &chunk[..48 + length])] {
                let (end, data) = (bytes.len(), open(bytes));
                assert_eq!(data.trace(&data.aux_chunks()[0]), &trace[..length]);
                assert_eq!((ips(&data), losses(&data)), (vec![], vec![end]));
            }
        }
    }
}

#[test]
fn reading_resumes_after_junk_of_any_length() {
    for e in BOTH {
        for (fill, length) in
            [0, 0xff, b'x'].into_iter().flat_map(|fill| (4..40).map(move |n| (fill, n)))
        {
            let records = bytes![e; samples(e, 0..2), vec![fill; length], samples(e, 2..6)];
            for (bytes, start) in [(file(e, &records, &[]), DATA), (pipe(e, &records), PIPE_DATA)] {
                let data = open(bytes);
                assert_eq!(ips(&data), range(0..6), "{e:?} {fill} {length}");
                assert_eq!(
                    warnings(&data),
                    [format!("skipped {length} damaged bytes at byte {}", start + 64)]
                );
            }
        }
    }
}

#[test]
fn a_ruined_header_costs_one_record() {
    for e in BOTH {
        for victim in 0..6 {
            let mut records = samples(e, 0..6);
            records[victim * SAMPLE_SIZE + 6..][..2].fill(0);
            let data = open(file(e, &records, &[]));
            assert_eq!(ips(&data), Vec::from_iter((0..6).filter(|&ip| ip != victim as u64)));
            assert_eq!(losses(&data), [DATA + victim * SAMPLE_SIZE]);
        }
    }
}

#[test]
fn an_absurd_trace_size_does_not_swallow_later_records() {
    for e in BOTH {
        let mut chunk = auxtrace(e, &[0x55; 16]);
        chunk[8..16].fill(0xf8);
        let records = bytes![e; chunk, samples(e, 0..3)];
        for data in [file(e, &records, &[]), pipe(e, &records)].map(open) {
            assert_eq!((ips(&data), losses(&data).len()), (range(0..3), 1));
            assert_eq!(data.trace(&data.aux_chunks()[0]), [0x55; 16]);
        }
    }
}

#[test]
fn junk_after_a_pipe_is_no_loss() {
    for e in BOTH {
        let data =
            open(pipe(e, &bytes![e; samples(e, 0..2), b"[ perf record: Woken up 1 times ]\n"]));
        assert!(matches!(data.warnings(), [Warning::TrailingBytes(_)]), "{:?}", data.warnings());
        assert_eq!((ips(&data), losses(&data)), (range(0..2), vec![]));
    }
}

#[test]
fn an_unknown_record_costs_one_warning_for_its_type() {
    for e in BOTH {
        let unknown = [40, 99, 99, 70_000].map(|kind| record(e, kind, b"whatever"));
        let data = open(file(e, &bytes![e; samples(e, 0..1), unknown, samples(e, 1..2)], &[]));
        assert_eq!((ips(&data), data.entries().count()), (range(0..2), 6));
        assert_eq!(
            data.warnings(),
            [40, 99, 70_000].map(|kind| Warning::UnknownRecord(RecordType(kind)))
        );
    }
}

#[test]
fn a_bad_tool_record_or_list_of_ids_costs_a_warning() {
    let e = Endian::Big;
    let mut bytes = file(e, &bytes![e; record(e, 69, &[0xff; 8]), samples(e, 0..2)], &[]);
    bytes[176..184].fill(0xff);
    let data = open(bytes);
    assert_eq!(ips(&data), range(0..2));
    assert!(matches!(
        data.warnings(),
        [Warning::BadIds(0), Warning::BadRecord { kind: RecordType::ID_INDEX, .. }]
    ));
}
