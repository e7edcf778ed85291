//! Which thread an SPE record belongs to.

use std::num::NonZeroUsize;

use hwtrace::abi::{Body, Misc, SampleType, SwitchCpuWide};
use hwtrace::{Conversion, Counter, Cpu, Row};
use hwtrace_testkit::{Setup, Story, Task};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::support::*;

fn story(setup: Setup) -> Story {
    let mut story = Story::new(setup);
    story.name(SERVER, "server").name(WORKER, "worker").name(CLIENT, "client");
    story
}

#[test]
fn a_context_packet_of_either_level_names_the_thread() {
    let mut story = story(Setup::default());
    story.at(100).spe(work().with_context_el1(11)).spe(work().with_context_el2(20));
    story.spe(work().with_context_el1(0)).spe(work().with_context_el2(0));
    assert_eq!(
        threads(&open(story.finish())),
        ["10/11 worker", "20/20 client", "0/0 swapper", "0/0 swapper"]
    );
}

#[test]
fn the_hosts_context_outranks_a_guests_unless_it_is_unset() {
    let mut story = story(Setup::default());
    story.at(100).spe(work_by(WORKER).with_context_el2(20));
    story.spe(work_by(WORKER).with_context_el2(0));
    assert_eq!(threads(&open(story.finish())), ["20/20 client", "10/11 worker"]);
}

#[test]
fn context_outranks_switches_which_outrank_the_buffer() {
    let mut story = story(Setup { target: Some(SERVER), ..Setup::default() });
    story.at(100).spe(work());
    story.at(200).switch_in(WORKER);
    story.at(300).spe(work()).spe(work_by(CLIENT)).spe(work());
    assert_eq!(
        threads(&open(story.finish())),
        ["10/10 server", "10/11 worker", "20/20 client", "10/11 worker"]
    );
}

#[test]
fn what_no_record_tells_is_unknown() {
    let mut story = story(Setup::default());
    story.at(100).spe(work()).spe(work().with_context_el1(99));
    assert_eq!(threads(&open(story.finish())), ["?/? ?", "?/99 ?"]);
}

#[test]
fn each_cpu_follows_its_own_switches() {
    let mut story = story(Setup::default());
    story.at(100).on(0).switch(Task::IDLE, SERVER).on(1).switch(Task::IDLE, CLIENT);
    story.at(200).on(0).spe(work()).on(1).spe(work());
    story.at(300).on(0).switch(SERVER, Task::IDLE).on(1).switch(CLIENT, SERVER);
    story.at(400).on(0).spe(work()).on(1).spe(work());
    assert_eq!(
        threads(&open(story.finish())),
        ["10/10 server", "20/20 client", "0/0 swapper", "10/10 server"]
    );
}

#[test]
fn a_switch_of_either_kind_takes_effect_at_its_very_tick() {
    let cpu_wide: fn(&mut Story) -> &mut Story = |story| story.switch(SERVER, CLIENT);
    for switch in [cpu_wide, |story| story.switch_out(SERVER).switch_in(CLIENT)] {
        let mut story = story(Setup::default());
        story.at(100).start_trace(SERVER).at(499).spe(work());
        switch(story.at(500)).spe(work()).at(501).spe(work());
        assert_eq!(
            threads(&open(story.finish())),
            ["10/10 server", "20/20 client", "20/20 client"]
        );
    }
}

#[test]
fn before_the_first_cpu_wide_switch_runs_the_thread_that_it_switches_out() {
    let mut story = story(Setup::default());
    story.at(100).spe(work()).at(200).switch(WORKER, CLIENT).at(300).spe(work());
    assert_eq!(threads(&open(story.finish())), ["10/11 worker", "20/20 client"]);
}

#[test]
fn before_the_first_per_task_switch_runs_the_thread_that_it_switches_out() {
    let mut story = story(Setup { target: Some(SERVER), ..Setup::default() });
    story.at(100).spe(work()).at(200).switch_out(WORKER).at(300).switch_in(SERVER).spe(work());
    assert_eq!(threads(&open(story.finish())), ["10/11 worker", "10/10 server"]);
}

#[test]
fn a_switch_out_names_the_next_thread_if_its_switch_in_is_missing() {
    let next = Body::SwitchCpuWide(SwitchCpuWide { pid: CLIENT.pid, tid: CLIENT.tid });
    let mut story = story(Setup::default());
    story.at(100).record(SERVER, Misc::SWITCH_OUT, next).at(200).spe(work());
    assert_eq!(threads(&open(story.finish())), ["20/20 client"]);
}

#[test]
fn between_the_two_records_of_a_cpu_wide_switch_the_old_thread_still_runs() {
    let naming = |Task { pid, tid }| Body::SwitchCpuWide(SwitchCpuWide { pid, tid });
    let mut story = story(Setup::default());
    story.at(100).record(SERVER, Misc::SWITCH_OUT, naming(CLIENT)).at(150).spe(work());
    story.at(200).record(CLIENT, Misc::empty(), naming(SERVER)).spe(work());
    assert_eq!(threads(&open(story.finish())), ["10/10 server", "20/20 client"]);
}

#[test]
fn a_thread_keeps_the_cpu_from_its_switch_out_to_the_next_switch_in() {
    let mut story = story(Setup::default());
    story.at(100).switch_in(WORKER).at(200).switch_out(WORKER);
    story.at(250).spe(work()).at(300).switch_in(CLIENT).spe(work());
    assert_eq!(threads(&open(story.finish())), ["10/11 worker", "20/20 client"]);
}

#[test]
fn itrace_start_counts_as_a_switch_in() {
    let mut story = story(Setup { target: Some(SERVER), ..Setup::default() });
    story.at(100).start_trace(WORKER).at(150).spe(work());
    story.at(200).start_trace(CLIENT).at(250).spe(work());
    assert_eq!(threads(&open(story.finish())), ["10/11 worker", "20/20 client"]);
}

#[test]
fn switches_count_by_their_times_and_not_their_place_in_the_file() {
    let mut story = story(Setup::default());
    story.at(150).spe(work()).at(250).spe(work()).drain(SOUND);
    story.at(200).switch_in(CLIENT).at(100).switch_in(WORKER);
    assert_eq!(threads(&open(story.finish())), ["10/11 worker", "20/20 client"]);
}

#[test]
fn a_per_thread_buffer_names_its_thread_and_no_cpu() {
    let mut story = story(Setup::default().without_fields(SampleType::CPU));
    story.following(WORKER).at(100).spe(work()).at(300).spe(work());
    story.following(CLIENT).at(200).spe(work());
    let recording = open(story.finish());
    assert_eq!(threads(&recording), ["10/11 worker", "20/20 client", "10/11 worker"]);
    assert_eq!(recording.rows().filter_map(|row| row.cpu()).collect::<Vec<Cpu>>(), []);
}

#[test]
fn in_a_pid_namespace_threads_come_from_switches_though_a_hosts_id_is_one_of_ours() {
    let mut story = Story::default();
    story.name(SERVER, "server").name(CLIENT, "client");
    // To the side band, a task outside the namespace is 0.
    for (time, task, global) in [(100, SERVER, 20), (200, CLIENT, 30), (300, Task::IDLE, 40)] {
        story.at(time).switch_in(task).at(time + 10).spe(work().with_context_el1(global));
    }
    assert_eq!(threads(&open(story.finish())), ["10/10 server", "20/20 client", "?/? ?"]);
}

proptest! {
    /// Records are attributed a run at a time, by their counters.
    #[test]
    fn each_record_has_the_thread_that_the_timeline_gives_for_it_alone(
        (shift, mult) in (0..11u64, 500..50_000u64),
        is_short: bool,
        switches in vec((1..3000u64, 0..3usize), 0..30),
        records in vec((-3..40i64, 0..40u32), 100..300),
    ) {
        let mut conversion = Conversion::new(shift, mult >> (10 - shift) | 1, 1000).unwrap();
        if is_short {
            conversion = conversion.with_short_counter(Counter(0), 0x3ff).unwrap();
        }
        let mut story = story(Setup { conversion, timestamps: false, ..Setup::default() });
        let mut tick = 0;
        for (pause, task) in switches {
            tick += pause % 200 + 1;
            let time = 1000 + ((tick * u64::from(conversion.mult())) >> shift) + pause % 3;
            story.at(time).switch_in([SERVER, WORKER, CLIENT][task]);
        }
        let mut counter = 1u64;
        for (step, kind) in records {
            counter = counter.saturating_add_signed(step);
            story.spe(match kind {
                0 => work(),
                1 => work().with_counter(Counter(0)),
                2 => work_by(Task::process(0)).with_counter(Counter(counter)),
                _ => work().with_counter(Counter(counter)),
            });
        }
        let recording = open(story.finish());
        let (rows, mut moment) = (operations(&recording), None);
        for op in &rows {
            moment = op.time().or(moment);
            let scheduled = moment.and_then(|time| recording.timeline().thread_on(Cpu(0), time));
            let tid = op.record().context_el1().or(scheduled.map(|thread| thread.tid().0));
            prop_assert_eq!(op.tid().map(|tid| tid.0), tid);
        }
        prop_assert!(moment.is_some());
        let collect = |all: &mut Vec<_>, row: &Row| all.extend(row.as_spe().copied());
        let folded = recording.query().threads(NonZeroUsize::MIN).fold(Vec::new, collect, |all, _| all);
        prop_assert_eq!(folded, rows);
    }
}
