//! CoreSight's metadata, its trace ids, and the stretches of its trace.

use hwtrace_abi::{Aux, AuxFlags, AuxHardwareId, Body, Cpu, Misc, PmuType, SampleType};
use hwtrace_data::{AuxInfo, AuxKind, CoreSightInfo, PerfData, TraceSource, TracerKind};
use hwtrace_testkit::{Setup, Story, Task};
use proptest::collection::vec;
use proptest::prelude::*;

const ETM3: u64 = 0x3030_3030_3030_3030;
const ETM4: u64 = 0x4040_4040_4040_4040;
const ETE: u64 = 0x5050_5050_5050_5050;
const RAW: AuxFlags = AuxFlags::from_bits_retain(0x100);
const NO_FLAGS: AuxFlags = AuxFlags::empty();
const TASK: Task = Task::process(7);

/// Version 0, with an ETMv4 on CPU 3 and an ETMv3 on CPU 1.
fn old_words() -> Vec<u64> {
    [&[0, 9 << 32 | 2, 1][..], &[ETM4, 3, 0x40, 0x16, 1, 2, 3, 4, 5], &[ETM3, 1, 6, 0x12, 7, 8]]
        .concat()
}

fn story() -> Story {
    let mut story = Story::new(Setup::without_trace().sampling("cs_etm//", 1, SampleType::empty()));
    story.aux_info(&AuxInfo::new(AuxKind::CORESIGHT, old_words()));
    story
}

fn aux(offset: u64, size: u64, flags: AuxFlags) -> Body<'static> {
    Body::Aux(Aux { offset, size, flags })
}

/// Each stretch's CPU and text, after `+` if it is a continuation and `raw` if it is not frames.
fn stretches(story: Story) -> Vec<String> {
    let data = PerfData::from_vec(story.finish().bytes()).unwrap();
    let trace = data.coresight_trace().unwrap();
    let shown = trace.stretches().iter().map(|it| {
        let marks = [(it.is_continuation, "+"), (!it.is_formatted, "raw ")];
        let marks: String = marks.iter().filter(|mark| mark.0).map(|mark| mark.1).collect();
        format!("{marks}{}:{}", it.cpu.unwrap_or(Cpu::NONE), it.bytes.escape_ascii())
    });
    shown.collect()
}

#[test]
fn version_0_has_blocks_of_fixed_sizes() {
    let info = CoreSightInfo::parse(&old_words()).unwrap();
    assert_eq!((info.version, info.pmu, info.is_snapshot), (0, PmuType(9), true));
    let [etm4, etm3] = &info.tracers[..] else { panic!("{info:?}") };
    assert_eq!(
        (etm4.cpu, etm4.kind, etm4.register("TRCAUTHSTATUS")),
        (Cpu(3), TracerKind::ETM4, Some(5))
    );
    assert_eq!(
        (etm3.cpu, etm3.register("ETMIDR"), etm3.register("TRCIDR0")),
        (Cpu(1), Some(8), None)
    );
    assert_eq!(CoreSightInfo::parse(&info.to_aux_info().words).unwrap().tracers, info.tracers);
}

#[test]
fn later_versions_step_over_what_they_do_not_know() {
    for version in 1..=3 {
        let words = [
            &[version, 9 << 32 | 4, 0][..],
            &[ETE, 0, 10, 0, 1 << 31 | 0x10, 0, 0, 0, 0, 0, 0x4770_5a13, 1, 0xdead],
            &[0x6060_6060_6060_6060, 1, 2, 0, 0x12],
            &[ETM4, 2, 8, 0, 0x14, 0, 0, 0, 0, 0, u64::MAX],
            &[ETM4, 48, 8, 0, 0x70, 0, 0, 0, 0, 0, 2],
        ]
        .concat();
        let info = CoreSightInfo::parse(&words).unwrap();
        let facts =
            info.tracers.iter().map(|it| (it.expected_trace_id(), it.has_virtual_timestamps()));
        let expected =
            [(Some(0x10), Some(true)), (None, None), (Some(0x14), None), (None, Some(false))];
        assert_eq!(facts.collect::<Vec<_>>(), expected);
        assert_eq!(info.tracers[0].register("TRCDEVARCH"), Some(0x4770_5a13));
        assert_eq!(info.to_aux_info().words, words);
    }
}

#[test]
fn damaged_metadata_is_a_warning_and_keeps_the_trace() {
    let words = old_words();
    assert!((0..words.len()).all(|length| CoreSightInfo::parse(&words[..length]).is_err()));
    assert!(CoreSightInfo::parse(&[0, 1, 0, 0x6060, 0]).is_err());
    let mut story = Story::new(Setup::without_trace().sampling("cs_etm//", 1, SampleType::empty()));
    let endless = vec![1, u32::MAX.into(), 0, ETM4, 0, u64::MAX];
    story.aux_info(&AuxInfo::new(AuxKind::CORESIGHT, endless)).trace(b"abc");
    let data = PerfData::from_vec(story.finish().bytes()).unwrap();
    assert_eq!((data.coresight_info(), data.warnings().len()), (None, 1));
    assert_eq!(data.coresight_trace().unwrap().stretches()[0].bytes, b"abc");
}

#[test]
fn reported_ids_replace_all_the_expected_ones() {
    let sources = |story: Story| {
        let data = PerfData::from_vec(story.finish().bytes()).unwrap();
        let trace = data.coresight_trace().unwrap();
        [1, 3].map(|cpu| trace.source(Cpu(cpu)).map(|it| (it.trace_id, it.sink, it.is_reported)))
    };
    assert_eq!(sources(story()), [Some((0x12, None, false)), Some((0x16, None, false))]);
    for (id, sink) in [(0x0100_00f8_ca7f_7f02, Some(0xf8ca_7f7f)), (0x02, None)] {
        let mut story = story();
        story.on(3).record(TASK, Misc::empty(), Body::AuxHardwareId(AuxHardwareId { id }));
        assert_eq!(sources(story), [None, Some((2, sink, true))]);
    }
    assert_eq!([1 << 60 | 0x10, 0, 0x70].map(TraceSource::from_hardware_id), [None; 3]);
}

#[test]
fn the_rings_are_merged_in_the_order_in_which_the_sink_was_emptied() {
    let mut story = story();
    story.on(1).at(10).trace(b"first").report(NO_FLAGS).at(30).trace(b"third").drain(NO_FLAGS);
    story.on(3).at(20).trace(b"second").drain(NO_FLAGS);
    assert_eq!(stretches(story), ["1:first", "3:second", "1:third"]);
}

#[test]
fn a_stretch_that_two_chunks_share_has_no_padding_in_it() {
    let mut story = story();
    story.trace(b"abcde").report(RAW).copy(3).copy(2);
    assert_eq!(stretches(story), ["raw 0:abc", "+raw 0:de"]);
}

#[test]
fn a_threads_raw_trace_is_of_the_cpu_that_each_record_names() {
    let mut story = story();
    story.on(1).record(TASK, Misc::empty(), aux(0, 3, RAW));
    story.on(3).record(TASK, Misc::empty(), aux(7, 5, RAW));
    story.following(TASK).trace(b"onelostthree").copy(12);
    assert_eq!(stretches(story), ["raw 1:one", "raw -1:lost", "raw 3:three"]);
}

#[test]
fn the_record_of_a_snapshot_gives_its_end() {
    let mut story = story();
    story
        .trace(b"old new ")
        .record(TASK, Misc::empty(), aux(4, 4, AuxFlags::OVERWRITE))
        .snapshot(16);
    assert_eq!(stretches(story), ["0:old ", "0:new "]);
}

proptest! {
    #[test]
    fn no_records_make_a_byte_appear_twice_or_not_at_all(
        marks in vec((prop_oneof![0..80u64, any::<u64>()], prop_oneof![0..40u64, any::<u64>()], 0..4u64), 0..8),
    ) {
        let (mut story, text) = (story(), "0123456789abcdef".repeat(4));
        for (offset, size, flags) in marks {
            story.record(TASK, Misc::empty(), aux(offset, size, AuxFlags::from_bits_retain(flags)));
        }
        story.trace(text.as_bytes()).copy(24).copy(40);
        let joined: String = stretches(story).iter().map(|it| it.split_once(':').unwrap().1).collect();
        prop_assert_eq!(joined, text);
    }
}
