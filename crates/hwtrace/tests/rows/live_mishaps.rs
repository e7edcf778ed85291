//! Streams that are long, late, damaged or compressed.

use std::io::{self, Cursor, Read};
use std::time::Duration;

use hwtrace::abi::{ReadFormat, SampleType};
use hwtrace::data::{ErrorKind, Header, PerfData, Writer};
use hwtrace::{Finder, GapReason, Live, Recording};
use hwtrace_testkit::{Container, Setup, Story, Task, demo, pt, specimen, streamed};
use proptest::prelude::*;

use crate::live::{described, parts};
use crate::support::*;

fn sampling() -> Story {
    Story::new(Setup::without_trace().sampling("cycles", 100, SampleType::empty()))
}

fn all(parts: &[Recording<'_>]) -> Vec<String> {
    parts.iter().flat_map(described).collect()
}

fn whole(bytes: &[u8]) -> Vec<String> {
    described(&Recording::from_bytes(bytes).unwrap())
}

#[test]
fn the_past_is_forgotten_but_for_what_living_processes_have_from_it() {
    let (mut story, daemon, shell) = (sampling(), Task::process(30), Task::process(31));
    let [serve, work] = ["serve", "work"].map(program);
    story.at(1).exec(shell, "starter").map(shell, &serve).at(2).fork(shell, daemon);
    story.at(3).fork(daemon, daemon.thread(32)).at(4).exit(shell).exit(daemon);
    for index in 1..6000 {
        let (time, job) = (u64::from(index) * 10_000_000, Task::process(100 + index % 5000));
        story.at(time).fork(SERVER, job).at(time + 1).exec(job, format!("job{index}"));
        story.map(job, &work).at(time + 2).sample("cycles", job, BIAS + 0x1000);
        story.at(time + 3).exit(job).sample("cycles", daemon.thread(32), BIAS + 0x1000);
    }
    let bytes = streamed(&story.finish().bytes(), 1_000_000_000);
    let parts = parts(Live::new(), &bytes, &[200_000]);
    assert!(all(&parts) == whole(&bytes));
    let last = parts.last().unwrap();
    assert!(last.timeline().threads().len() < 2500);
    assert!(described(last).last().unwrap().contains(r#"Some("starter") /bin/serve"#));
}

/// A stream in which CPU 1 runs the client, and reports that only after so many switches of CPU 0.
fn overdue(switches: u64) -> Vec<u8> {
    let mut story = Story::default();
    story.at(10).on(1).switch(Task::IDLE, CLIENT).at(20).spe(work());
    story.at(30).switch(CLIENT, WORKER).on(0);
    for index in 1..=switches {
        story.at(1000 * index).switch(Task::IDLE, SERVER).spe(work());
        if index % 1000 == 0 {
            story.drain(SOUND);
        }
    }
    story.on(1).spe(work()).drain(SOUND);
    streamed(&story.finish().bytes(), 1_000_000)
}

#[test]
fn a_pause_does_not_cost_a_part_for_each_short_interval() {
    let mut story = Story::default();
    story.at(10).switch(Task::IDLE, SERVER);
    story.at(1_000_000_000).spe(work()).drain(SOUND);
    for index in 1..4 {
        story.at(1_000_000_000 + index * 100_000).switch(SERVER, CLIENT).switch(CLIENT, SERVER);
    }
    let bytes = streamed(&story.finish().bytes(), 50_000);
    let parts = parts(Live::new().interval(Duration::from_micros(100)), &bytes, &[64]);
    assert_eq!(all(&parts), whole(&bytes));
    assert!(parts.len() < 2000, "{} parts", parts.len());
}

#[test]
fn late_trace_has_its_thread_while_that_is_known_and_then_is_a_gap() {
    let on_second_cpu = |switches| {
        let parts = parts(Live::new(), &overdue(switches), &[100_000]);
        let rows = parts.iter().flat_map(|it| it.rows()).filter(|it| it.cpu().unwrap().0 == 1);
        let mut rows = Vec::from_iter(rows.map(|it| (it.as_gap().map(|it| it.reason()), it.tid())));
        rows.sort();
        rows
    };
    assert_eq!(on_second_cpu(3000), [(None, Some(WORKER.tid)), (None, Some(CLIENT.tid))]);
    assert_eq!(on_second_cpu(9000), [(None, Some(WORKER.tid)), (Some(GapReason::Late), None)]);
}

#[test]
fn rows_wait_for_a_cpu_that_is_tracing_but_not_for_ever() {
    let mut story = Story::default();
    story.at(10).on(1).start_trace(CLIENT).at(20).spe(numbered(0));
    for number in 1..10 {
        write_numbered(story.on(0), [number]).drain(SOUND);
    }
    let bytes = streamed(&story.finish().bytes(), 1000);
    let order = |nanos| {
        let parts = parts(Live::new().patience(Duration::from_nanos(nanos)), &bytes, &[8]);
        outline(parts.iter().flat_map(|part| part.rows()))
    };
    assert!(order(1_000_000).starts_with("0 1 2 3"));
    assert!(order(2000).starts_with("1 2 3") && order(2000).contains('0'));
}

#[test]
fn side_band_that_misses_its_round_is_a_gap() {
    let mut story = Story::new(Setup { container: Container::Pipe, ..Setup::default() });
    for number in 1..6 {
        write_numbered(&mut story, [number]).drain(SOUND);
    }
    story.at(1500).on(1).name(SERVER, "late");
    let parts = parts(Live::new(), &story.finish().bytes(), &[8]);
    assert_eq!(outline(parts.iter().flat_map(|part| part.rows())), "1 2 3 4 late 5");
}

#[test]
fn losses_of_trace_are_told_once() {
    let mut story = Story::default();
    for number in 1..20 {
        write_numbered(&mut story, [number]);
        match number % 4 {
            0 => story.drain(hwtrace::abi::AuxFlags::TRUNCATED),
            1 => story
                .drain(SOUND)
                .at(1000 * u64::from(number) + 500)
                .report(hwtrace::abi::AuxFlags::PARTIAL),
            _ => story.drain(SOUND),
        };
    }
    let bytes = streamed(&story.finish().bytes(), 700);
    assert_eq!(all(&parts(Live::new(), &bytes, &[8])), whole(&bytes));
}

#[test]
fn snapshots_repeat_no_row() {
    let mut story = Story::new(Setup { container: Container::Pipe, ..Setup::default() });
    for round in 0..12 {
        write_numbered(&mut story, 1 + 5 * round..6 + 5 * round).snapshot(8 * RECORD_SIZE);
    }
    let bytes = story.finish().bytes();
    let parts = parts(Live::new(), &bytes, &[8]);
    assert_eq!(all(&parts), whole(&bytes));
    assert!(parts.len() > 5);
}

#[test]
fn counts_are_differences_from_a_sample_of_an_earlier_part() {
    let mut setup = Setup::without_trace().sampling("cycles", 100, SampleType::READ);
    setup.sampled[0].attr.read_format = ReadFormat::empty();
    let mut story = Story::new(setup);
    for index in 1..20u64 {
        let value = Vec::leak((index * index).to_le_bytes().to_vec());
        let mut reader = hwtrace::abi::Reader::new(value, hwtrace::abi::Endian::Little);
        let counts = hwtrace::abi::Counts::parse(&mut reader, ReadFormat::empty()).unwrap();
        story.at(1000 * index).sample_with("cycles", SERVER, BIAS, |it| it.counts = Some(counts));
    }
    let bytes = streamed(&story.finish().bytes(), 2000);
    let rows = all(&parts(Live::new(), &bytes, &[8]));
    assert_eq!(rows, whole(&bytes));
    assert!(rows[10].contains("period: 21"));
}

#[test]
fn trace_with_no_times_waits_for_the_end_or_a_flush() {
    let bytes =
        streamed(&specimen::spe(Setup { timestamps: false, ..Setup::default() }).bytes(), 50);
    let mut live = Live::new();
    live.push(&bytes).unwrap();
    assert!(live.take().is_none());
    live.flush();
    assert_eq!(described(&live.take().unwrap()), whole(&bytes));
    live.end().unwrap();
    assert_eq!(live.take().unwrap().rows().count(), 0);
}

#[test]
fn code_is_decoded_once_while_the_mappings_stay() {
    let disk = pt::demo().write();
    let live = Live::new().with_finder(Finder::new().symfs(disk.symfs()));
    let parts = parts(live, &streamed(&pt::demo().bytes(), 3000), &[2000]);
    let mut places = std::collections::HashMap::new();
    for part in &parts {
        let Ok(()) = part
            .query()
            .threads(1.try_into().unwrap())
            .fold_batches(
                Vec::new,
                |all, batch| {
                    batch.try_for_each_run(|run| {
                        if let hwtrace::Run::Branches(branches) = run {
                            all.extend(branches.iter().map(|it| (it.id(), it.row().ip())));
                        }
                        Ok::<(), std::convert::Infallible>(())
                    })
                },
                |one, other| [one, other].concat(),
            )
            .map(|all| {
                all.into_iter().for_each(|(id, ip)| assert_eq!(*places.entry(id).or_insert(ip), ip))
            });
    }
    assert!(parts.len() > 3 && places.len() > 50);
}

/// The same stream, with the kernel's records compressed.
fn compressed(bytes: &[u8]) -> Vec<u8> {
    let data = PerfData::from_bytes(bytes).unwrap();
    let mut header = Header::new(data.events().to_vec());
    header.is_compressed = true;
    let mut writer = Writer::pipe(Vec::new(), header).unwrap();
    for entry in data.entries() {
        if entry.raw().kind().is_kernel() {
            let mut record = Vec::new();
            entry.raw().encode(&mut record).unwrap();
            writer.records(&record).unwrap();
        } else if entry.raw().kind() == hwtrace::abi::RecordType::FINISHED_ROUND {
            writer.finish_round().unwrap();
        }
    }
    writer.finish().unwrap()
}

#[test]
fn compressed_records_come_before_the_end() {
    let mut story = sampling();
    story.name(SERVER, "server");
    (1..500).for_each(|it| _ = story.at(100 * it).on(it as u32 % 3).sample("cycles", SERVER, it));
    let bytes = compressed(&streamed(&story.finish().bytes(), 2000));
    for size in [1, 37, 900] {
        let parts = parts(Live::new(), &bytes, &[size]);
        assert!(all(&parts) == whole(&bytes) && parts.len() > 3);
    }
}

#[test]
fn a_reader_may_give_a_file_or_fail() {
    let read = |bytes: Vec<u8>| Vec::from_iter(Live::new().read(Cursor::new(bytes)));
    let file = Vec::from_iter(read(demo().bytes()).into_iter().flatten());
    assert_eq!(all(&file), whole(&demo().bytes()));
    assert!(
        matches!(&read(Vec::new())[..], [Err(error)] if matches!(error.kind(), ErrorKind::Empty))
    );
    assert!(matches!(Live::new().push(&demo().bytes()).unwrap_err().kind(), ErrorKind::NotPipe));

    struct Broken;
    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::ErrorKind::ConnectionReset.into())
        }
    }
    let bytes = streamed(&demo().bytes(), 1000);
    let mut parts = Vec::from_iter(Live::new().read(Cursor::new(bytes.clone()).chain(Broken)));
    assert!(parts.pop().unwrap().is_err());
    assert_eq!(all(&Vec::from_iter(parts.into_iter().flatten())), whole(&bytes));
}

#[test]
fn reading_resumes_after_damage() {
    let mut story = sampling();
    (1..400).for_each(|it| _ = story.at(100 * it).sample("cycles", SERVER, it));
    let mut bytes = streamed(&story.finish().bytes(), 2000);
    let middle = bytes.len() / 2;
    bytes[middle..middle + 300].fill(0xff);
    let (mut ours, mut theirs) = (all(&parts(Live::new(), &bytes, &[100])), whole(&bytes));
    ours.sort();
    theirs.sort();
    assert!(ours.len() > 380 && ours.iter().any(|row| row.contains("damaged")));
    assert_eq!(ours, theirs);
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(200))]

    #[test]
    fn no_damage_makes_it_panic_or_hang(
        specimen in any::<prop::sample::Index>(),
        changes in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..12),
        size in 1..600usize,
        interval in prop::option::of(1..100_000u64),
    ) {
        static STREAMS: std::sync::LazyLock<Vec<Vec<u8>>> = std::sync::LazyLock::new(|| {
            specimen::all().iter().map(|(_, it)| streamed(&it.bytes(), 300)).collect()
        });
        let mut bytes = specimen.get(&STREAMS).clone();
        changes.iter().for_each(|(place, value)| *place.get_mut(&mut bytes) = *value);
        let live = Live::new().with_finder(Finder::new().symfs("/nonexistent"));
        let mut live = interval.map(Duration::from_nanos).into_iter().fold(live, Live::interval);
        let mut rows = 0;
        for bytes in bytes.chunks(size).map(Some).chain([None]) {
            if bytes.map_or_else(|| None, |it| Some(live.push(it))).unwrap_or_else(|| live.end()).is_err() {
                break;
            }
            rows += std::iter::from_fn(|| live.take()).map(|part| part.rows().count()).sum::<usize>();
        }
        prop_assert!(rows <= 8 * bytes.len());
    }
}
