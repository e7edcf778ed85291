//! From counters to times, and what is left without them.

use hwtrace::abi::SampleType;
use hwtrace::{Conversion, Counter, Warning};
use hwtrace_testkit::{Clock, Setup, Story};

use crate::support::*;

/// 25 MHz, from a time of 5 s.
fn slow_counter() -> Conversion {
    Conversion::new(21, 40 << 21, 5_000_000_000).unwrap()
}

#[track_caller]
fn assert_timeless_because(recording: &Opened, words: &str) {
    match &recording.warnings()[..] {
        [Warning::Timeless(cause)] => assert!(cause.to_string().contains(words), "{cause}"),
        warnings => panic!("{warnings:?}"),
    }
}

#[test]
fn counters_become_times_by_time_conv_or_by_the_seven_word_header() {
    for clock in [Clock::TimeConv, Clock::InSpeHeader] {
        let mut story = Story::new(Setup { clock, conversion: slow_counter(), ..Setup::default() });
        story.spe(work().with_counter(Counter(1))).spe(work().with_counter(Counter(1 << 45)));
        let recording = open(story.finish());
        assert_eq!(times(&recording), [Some(5_000_000_040), Some(5_000_000_000 + (40 << 45))]);
        assert!(recording.warnings().is_empty());
    }
}

#[test]
fn a_short_counter_keeps_order_and_mappings_across_its_wrap() {
    const WRAP: u64 = 5_000_000_000 + (40 << 32);
    let conversion = slow_counter().with_short_counter(Counter(0xffff_0000), 0xffff_ffff).unwrap();
    for clock in [Clock::TimeConv, Clock::InSpeHeader] {
        let mut story = Story::new(Setup { clock, conversion, ..Setup::default() });
        story.map(SERVER, &program("before")).at(WRAP).map(SERVER, &program("after"));
        story.on(0).spe(work_by(SERVER).with_counter(Counter(2)));
        story.on(1).spe(work_by(SERVER).with_counter(Counter(0xffff_ffff)));
        story.spe(work_by(SERVER).with_counter(Counter(3)));
        let recording = open(story.finish());
        assert_eq!(times(&recording), [WRAP - 40, WRAP + 80, WRAP + 120].map(Some));
        assert_eq!(functions(&recording), ["before", "after", "after"]);
    }
}

#[test]
fn a_counter_of_zero_is_no_time() {
    let mut story = Story::default();
    story.at(100).spe(work()).spe(work().with_counter(Counter(0))).at(200).spe(work());
    assert_eq!(times(&open(story.finish())), [Some(100), None, Some(200)]);
}

#[test]
fn without_a_usable_clock_rows_have_no_times_but_keep_the_counters_order() {
    for (clock, cause) in [(Clock::Unstated, "counter"), (Clock::Monotonic, "another clock")] {
        let mut story = Story::new(Setup { clock, ..Setup::default() });
        write_numbered(story.on(0), [2, 3]);
        write_numbered(story.on(1), [1, 4]);
        let recording = open(story.finish());
        assert_eq!(outline(recording.rows()), "1 2 3 4");
        assert_eq!(times(&recording), [None; 4]);
        assert_eq!(recording.conversion(), None);
        assert_timeless_because(&recording, cause);
    }
}

#[test]
fn a_record_without_a_time_is_not_given_a_thread_by_switches() {
    let mut story = Story::new(Setup { clock: Clock::Monotonic, ..Setup::default() });
    story.at(100).switch_in(SERVER).spe(work()).at(200).switch_in(CLIENT);
    assert_eq!(threads(&open(story.finish())), ["?/? ?"]);
}

#[test]
fn buffers_without_timestamps_follow_one_another_by_index() {
    let mut story = Story::new(Setup { timestamps: false, ..Setup::default() });
    write_numbered(story.on(1), [1, 2]).drain(SOUND);
    write_numbered(story.on(0), [3]).drain(SOUND);
    write_numbered(story.on(1), [4]).drain(SOUND);
    write_numbered(story.on(0), [5]).drain(SOUND);
    let recording = open(story.finish());
    assert_eq!(outline(recording.rows()), "3 5 1 2 4");
    assert_eq!(times(&recording), [None; 5]);
    assert_timeless_because(&recording, "ts_enable");
}

#[test]
fn a_timeless_thread_has_its_final_mappings_and_a_warning_where_they_changed() {
    let untimed = SampleType::TIME | SampleType::CPU;
    let mut story =
        Story::new(Setup { timestamps: false, ..Setup::default() }.without_fields(untimed));
    story.following(CLIENT).exec(CLIENT, "client").map(CLIENT, &program("ask")).spe(work());
    story.following(SERVER).exec(SERVER, "shell").map(SERVER, &program("shell")).spe(work());
    story.exec(SERVER, "server").map(SERVER, &program("serve")).spe(work());
    let recording = open(story.finish());
    assert_eq!(threads(&recording), ["20/20 client", "10/10 server", "10/10 server"]);
    assert_eq!(functions(&recording), ["ask", "serve", "serve"]);
    match recording.warnings()[..] {
        [Warning::Timeless(_), Warning::Remapped { pid, address, .. }] => {
            assert_eq!((pid, address), (SERVER.pid, BIAS + 0x1000));
        }
        ref warnings => panic!("{warnings:?}"),
    }
}

#[test]
fn timed_trace_beside_an_untimed_side_band_has_times_and_final_names() {
    let mut story = Story::new(Setup::default().without_fields(SampleType::TIME));
    story.name(SERVER, "first").at(1).spe(work_by(SERVER)).at(200).name(SERVER, "last");
    let recording = open(story.finish());
    assert_eq!(times(&recording), [Some(1)]);
    assert_eq!(threads(&recording), ["10/10 last"]);
    assert_timeless_because(&recording, "have no times");
}

#[test]
fn a_buffer_keeps_its_order_where_time_steps_back_and_ties_go_by_index() {
    let mut story = Story::default();
    story.on(1).at(100).spe(numbered(2)).at(250).spe(numbered(3)).at(300).spe(numbered(6));
    story.drain(SOUND);
    story.on(0).at(100).spe(numbered(1)).at(300).spe(numbered(4)).at(200).spe(numbered(5));
    assert_eq!(outline(open(story.finish()).rows()), "1 2 3 4 5 6");
}
