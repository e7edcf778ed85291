//! Names and mappings through forks, execs and exits.

use hwtrace::abi::{self, Body, Misc};
use hwtrace::{Pid, Time};
use hwtrace_testkit::{Story, Task, op};

use crate::support::*;

fn running_server() -> Story {
    let mut story = Story::default();
    story.name(SERVER, "server").map(SERVER, &program("serve"));
    story
}

#[test]
fn a_thread_has_the_name_that_it_had_then() {
    let mut story = running_server();
    story.at(199).spe(work_by(SERVER)).at(200).name(SERVER, "ready").spe(work_by(SERVER));
    assert_eq!(threads(&open(story.finish())), ["10/10 server", "10/10 ready"]);
}

#[test]
fn a_new_thread_takes_its_parent_threads_name_and_shares_later_mappings() {
    let helper = SERVER.thread(12);
    let mut story = running_server();
    story.at(100).fork(SERVER, WORKER).at(110).name(WORKER, "worker");
    story.at(200).fork(WORKER, helper).at(210).name(WORKER, "renamed").spe(work_by(helper));
    story.at(300).map(SERVER, &program("reloaded")).spe(work_by(helper));
    let recording = open(story.finish());
    assert_eq!(threads(&recording), ["10/12 worker"; 2]);
    assert_eq!(functions(&recording), ["serve", "reloaded"]);
}

#[test]
fn a_new_process_has_its_parents_mappings_as_of_the_fork() {
    let mut story = running_server();
    story.at(100).fork(SERVER, CLIENT);
    story.at(200).map(SERVER, &program("parents")).spe(work_by(CLIENT));
    story.at(300).map(CLIENT, &program("childs")).spe(work_by(CLIENT)).spe(work_by(SERVER));
    let recording = open(story.finish());
    assert_eq!(functions(&recording), ["serve", "childs", "parents"]);
    assert_eq!(threads(&recording), ["20/20 server", "20/20 server", "10/10 server"]);
}

#[test]
fn a_fork_that_the_recorder_made_up_passes_on_no_mappings() {
    let (pid, tid, parent_pid, parent_tid) = (CLIENT.pid, CLIENT.tid, SERVER.pid, SERVER.tid);
    let fork = Body::Fork(abi::Task { pid, tid, parent_pid, parent_tid, time: Time(0) });
    let mut story = running_server();
    story.record(CLIENT, Misc::FORK_EXEC, fork).name(CLIENT, "client").at(100).spe(work_by(CLIENT));
    assert_eq!(places(&open(story.finish())), ["?"]);
}

#[test]
fn exec_renames_and_drops_every_mapping() {
    let mut story = running_server();
    story.at(99).spe(work_by(SERVER));
    story.at(100).exec(SERVER, "next").spe(work_by(SERVER));
    story.at(200).map(SERVER, &program("next")).spe(work_by(SERVER));
    let recording = open(story.finish());
    assert_eq!(threads(&recording), ["10/10 server", "10/10 next", "10/10 next"]);
    assert_eq!(places(&recording), ["/bin/serve serve+0x0", "?", "/bin/next next+0x0"]);
}

#[test]
fn a_second_thread_that_execs_becomes_the_first_though_its_old_id_lingers() {
    for record in [work(), work_by(WORKER)] {
        let mut story = running_server();
        story.at(100).fork(SERVER, WORKER).switch_in(WORKER).spe(record);
        story.at(200).exit(SERVER).at(210).exec(SERVER, "next").map(SERVER, &program("next"));
        story.at(300).spe(record).at(400).name(SERVER, "renamed").spe(record);
        story.at(500).name(CLIENT, "client").fork(CLIENT, CLIENT.thread(11));
        story.switch_in(CLIENT.thread(11)).spe(record);
        let recording = open(story.finish());
        assert_eq!(
            threads(&recording),
            ["10/11 server", "10/10 next", "10/10 renamed", "20/11 client"]
        );
        assert_eq!(functions(&recording), ["serve", "next", "next", "?"]);
    }
}

#[test]
fn a_thread_that_exited_before_an_exec_keeps_its_own_id() {
    let mut story = running_server();
    story.at(100).fork(SERVER, WORKER).at(200).exit(WORKER).at(210).exec(SERVER, "next");
    story.at(220).spe(work_by(WORKER));
    assert_eq!(threads(&open(story.finish())), ["10/11 server"]);
}

#[test]
fn names_and_mappings_outlive_exit() {
    let mut story = running_server();
    story.at(100).exit(SERVER).at(200).spe(work_by(SERVER));
    let recording = open(story.finish());
    assert_eq!(threads(&recording), ["10/10 server"]);
    assert_eq!(functions(&recording), ["serve"]);
}

#[test]
fn a_reused_pid_keeps_nothing_of_its_last_holder() {
    let mut story = running_server();
    story.name(CLIENT, "client").map(CLIENT, &program("ask"));
    story.map_range(SERVER, "/lib/own.so", 0x1000..0x2000);
    let in_library = op::other(0x1800).with_context_el1(10);
    story.at(100).spe(work_by(SERVER)).spe(in_library).at(200).exit(SERVER);
    story.at(300).fork(CLIENT, SERVER).spe(work_by(SERVER)).spe(in_library);
    let recording = open(story.finish());
    assert_eq!(
        places(&recording),
        ["/bin/serve serve+0x0", "/lib/own.so ?", "/bin/ask ask+0x0", "?"]
    );
    assert_eq!(threads(&recording)[1..3], ["10/10 server", "10/10 client"]);
}

#[test]
fn an_id_reused_by_a_fork_that_was_lost_gets_no_strangers_name() {
    let mut story = running_server();
    story.name(WORKER, "worker").at(100).exit(WORKER);
    story.at(200).switch_in(Task::process(11)).spe(work());
    let recording = open(story.finish());
    assert_eq!(threads(&recording), ["11/11 ?"]);
    assert_eq!(places(&recording), ["?"]);
}

#[test]
fn a_new_mapping_hides_only_the_addresses_that_it_covers() {
    let mut story = Story::default();
    story.at(100).map_range(SERVER, "old", 0x1000..0x4000);
    story.at(200).map_range(SERVER, "new", 0x2000..0x3000);
    let recording = open(story.finish());
    let timeline = recording.timeline();
    let files_at = |time| {
        [0xfff, 0x1000, 0x1fff, 0x2000, 0x2fff, 0x3000, 0x3fff, 0x4000].map(|address| {
            let mapping = timeline.mapping(timeline.user_address(Pid(10), Time(time), address));
            mapping.map_or("-", |mapping| mapping.file().name())
        })
    };
    assert_eq!(files_at(99), ["-"; 8]);
    assert_eq!(files_at(199), ["-", "old", "old", "old", "old", "old", "old", "-"]);
    assert_eq!(files_at(200), ["-", "old", "old", "new", "new", "old", "old", "-"]);
}

#[test]
fn the_same_instruction_is_a_new_address_once_it_is_remapped() {
    let mut story = running_server();
    story.at(100).spe(work_by(SERVER)).at(199).spe(work_by(SERVER));
    story.at(200).map(SERVER, &program("plugin")).spe(work_by(SERVER));
    let recording = open(story.finish());
    assert_eq!(functions(&recording), ["serve", "serve", "plugin"]);
    let ips: Vec<_> = recording.rows().map(|row| row.ip()).collect();
    assert_eq!(ips[0], ips[1]);
    assert_ne!(ips[1], ips[2]);
}
