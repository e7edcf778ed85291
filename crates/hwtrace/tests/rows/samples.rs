//! Ordinary samples.

use hwtrace::abi::{AttrFlags, Body, CpuMode, Endian, Sample, SampleType};
use hwtrace::{Address, Cpu, Row, SampleRow, Time};
use hwtrace_testkit::{Container, Program, Setup, Story};

use crate::support::*;

const IP: u64 = BIAS + 0x1000;

fn cycles() -> Setup {
    Setup::without_trace().sampling("cycles", 1000, SampleType::empty())
}

fn samples(recording: &Opened) -> Vec<SampleRow> {
    let sample = |row| if let Row::Sample(sample) = row { sample } else { panic!("{row:?}") };
    recording.rows().map(sample).collect()
}

fn ips(recording: &Opened) -> Vec<u64> {
    recording.rows().map(|row| row.ip().unwrap().value()).collect()
}

#[test]
fn each_event_has_its_own_layout_and_period_in_every_container_and_byte_order() {
    let memory = SampleType::ADDR | SampleType::PERIOD | SampleType::WEIGHT_STRUCT;
    let mut setup = cycles().sampling("loads", 1, memory | SampleType::PHYS_ADDR);
    setup = setup.sampling("clock", 4000, SampleType::empty());
    setup.sampled[2].attr.flags |= AttrFlags::FREQ;
    for container in [Container::File, Container::Pipe] {
        for endian in [Endian::Little, Endian::Big] {
            let mut story = Story::new(Setup { container, endian, ..setup.clone() });
            story.at(100).on(3).sample("cycles", WORKER, IP).sample("clock", WORKER, IP);
            story.sample_with("loads", WORKER, IP, |sample| {
                (sample.addr, sample.phys_addr) = (Some(0x8000), Some(0x4000));
                (sample.period, sample.weight) = (Some(17), Some(9 << 32 | 250));
            });
            let recording = open(story.finish());
            let rows = samples(&recording);
            let describe = |row: &SampleRow| {
                let event = recording.event_names()[row.event().unwrap()].as_str();
                (event, row.period(), row.weight(), row.data_address().map(Address::value))
            };
            assert_eq!(
                rows.iter().map(describe).collect::<Vec<_>>(),
                [
                    ("cycles", Some(1000), None, None),
                    ("clock", None, None, None),
                    ("loads", Some(17), Some(250), Some(0x8000)),
                ]
            );
            assert_eq!((rows[2].time(), rows[2].cpu()), (Some(Time(100)), Some(Cpu(3))));
            assert_eq!(threads(&recording), ["10/11 ?"; 3]);
            assert_eq!(recording.sample(&rows[2]).unwrap().phys_addr, Some(0x4000));
        }
    }
}

#[test]
fn many_runs_merge_by_time_and_then_by_their_order_in_the_file() {
    let mut story = Story::new(cycles().sampling("faults", 1, SampleType::ADDR));
    let mut written = Vec::new();
    for round in 0..40 {
        for cpu in 0..8 {
            for step in 0..1 + (round + cpu) % 7 {
                let (time, ip) = (1 + 50 * round + step * (5 + cpu), written.len() as u64);
                let event = if ip % 4 == 0 { "faults" } else { "cycles" };
                story.on(cpu as u32).at(time).sample(event, SERVER, ip).name(CLIENT, "between");
                written.push((time, ip));
            }
        }
    }
    written.sort();
    let recording = open(story.finish());
    assert_eq!(ips(&recording), written.iter().map(|&(_, ip)| ip).collect::<Vec<_>>());
    let (total, faults) = (written.len() as u64, written.len().div_ceil(4) as u64);
    assert_eq!(recording.sample_counts(), [total - faults, faults]);
}

#[test]
fn one_long_run_keeps_its_order_with_or_without_times() {
    for setup in [cycles(), cycles().without_fields(SampleType::TIME)] {
        let mut story = Story::new(setup);
        (0..10_000).for_each(|ip| _ = story.at(1 + ip / 3).sample("cycles", SERVER, ip));
        assert!(ips(&open(story.finish())).into_iter().eq(0..10_000));
    }
}

#[test]
fn a_sample_sees_the_mappings_of_its_time_wherever_they_are_in_the_file() {
    let mut story = Story::new(cycles());
    story.at(300).sample("cycles", SERVER, IP).at(150).sample("cycles", SERVER, IP);
    story.at(200).exec(SERVER, "next").map(SERVER, &program("next"));
    story.at(100).exec(SERVER, "server").map(SERVER, &program("serve"));
    let recording = open(story.finish());
    assert_eq!(functions(&recording), ["serve", "next"]);
    assert_eq!(threads(&recording), ["10/10 server", "10/10 next"]);
    assert_eq!(recording.time_span(), Some((Time(100), Time(300))));
}

#[test]
fn without_times_a_sample_sees_the_records_before_it_in_the_file() {
    let mut story = Story::new(cycles().without_fields(SampleType::TIME | SampleType::CPU));
    story.exec(SERVER, "server").sample("cycles", SERVER, IP);
    story.map(SERVER, &program("serve")).sample("cycles", SERVER, IP).fork(SERVER, CLIENT);
    story.exec(SERVER, "next").map(SERVER, &program("next")).sample("cycles", SERVER, IP);
    story.sample("cycles", CLIENT, IP);
    let recording = open(story.finish());
    assert_eq!(functions(&recording), ["?", "serve", "next", "serve"]);
    assert_eq!(threads(&recording)[1..], ["10/10 server", "10/10 next", "20/20 server"]);
    assert_eq!(times(&recording), [None; 4]);
}

#[test]
fn a_guests_sample_is_not_looked_up_in_the_host() {
    let kernel = Program::kernel(0, &["idle", "schedule"]);
    let mut story = Story::new(cycles());
    story.map_kernel(&kernel).map(SERVER, &program("serve")).at(100);
    let in_kernel = kernel.address("schedule");
    for (mode, ip) in [
        (CpuMode::KERNEL, in_kernel),
        (CpuMode::GUEST_KERNEL, in_kernel),
        (CpuMode::USER, IP),
        (CpuMode::GUEST_USER, IP),
    ] {
        let mut sample = Sample::default();
        sample.ip = Some(ip);
        story.record(SERVER, mode.into(), Body::Sample(sample));
    }
    assert_eq!(functions(&open(story.finish())), ["schedule", "?", "serve", "?"]);
}

#[test]
fn samples_and_spe_records_share_one_order() {
    let mut story = Story::new(Setup::default().sampling("cycles", 1000, SampleType::empty()));
    story.at(2500).sample("cycles", SERVER, IP).at(500).sample("cycles", SERVER, IP);
    write_numbered(&mut story, 1..=3);
    let recording = open(story.finish());
    assert_eq!(outline(recording.rows()), "sample 1 2 sample 3");
    let events: Vec<_> = recording.rows().map(|row| recording.event_of(&row)).collect();
    assert_eq!(events, [1, 0, 0, 1, 0].map(Some));
}
