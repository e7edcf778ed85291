//! What a recording keeps for a reader to tell which files ran, and where and when.

use std::fs;
use std::process::Command;
use std::time::SystemTime;

use hwtrace::symbols::BuildId;
use hwtrace::{FileKind, Recording};

use crate::support::*;

/// Copies the shell to `sh` with its build id changed, and gives the new one.
fn rebuild_shell(bench: &Bench, change: u8) -> BuildId {
    let (mut bytes, id) = (fs::read("/bin/sh").unwrap(), BuildId::of_file("/bin/sh").unwrap());
    let place = bytes.windows(id.as_bytes().len()).position(|it| it == id.as_bytes()).unwrap();
    bytes[place] ^= change;
    let name = bench.path(&format!("sh.{change}"));
    fs::write(bench.path("bytes"), bytes).unwrap();
    // A file that this process had open for writing could be busy, in another test's fork.
    let install = ["-c", "cp bytes \"$0\" && chmod +x \"$0\""];
    let status = Command::new("sh").args(install).arg(&name).current_dir(bench.path("")).status();
    assert!(status.unwrap().success());
    BuildId::of_file(name).unwrap()
}

fn ids_of(recording: &Recording<'_>, ending: &str) -> Vec<Option<BuildId>> {
    let files = recording.timeline().files().iter();
    files.filter(|file| file.name().contains(ending)).map(|file| file.build_id()).collect()
}

#[test]
fn a_path_that_is_rebuilt_while_recording_lends_neither_build_the_others_id() {
    let Some(bench) = Bench::new() else { return };
    let [old, new] = [1, 2].map(|change| Some(rebuild_shell(&bench, change)));
    let script = "mkdir app; for build in sh.1 sh.2; do mv $build app/sh; app/sh -c :; done";
    let recording = bench.record("-e cpu-clock", script);
    assert_eq!(ids_of(&recording, "/app/sh"), [old, new]);
    let listed = &recording.data().metadata().build_ids;
    assert!(listed.len() > 1 && listed.iter().all(|entry| !entry.path.ends_with(b"/app/sh")));
}

#[test]
fn a_running_program_has_its_own_id_and_not_that_of_the_file_now_at_its_path() {
    let Some(bench) = Bench::new() else { return };
    let [old, _] = [1, 2].map(|change| rebuild_shell(&bench, change));
    let running = Background::shell(&format!(
        "cd {}; mkdir app; mv sh.1 app/sh; exec app/sh -c 'mv sh.2 app/sh; : > ready; {ENDLESS}'",
        bench.path("").display()
    ));
    wait_until("the file is replaced", || bench.path("ready").exists());
    let words = format!("record -e cpu-clock:u -o - -p {}", running.id());
    let output = bench.command(&words, ":").output().unwrap();
    assert_eq!(ids_of(&Recording::from_bytes(&output.stdout).unwrap(), "/app/sh"), [Some(old)]);
}

#[test]
fn a_killed_recording_and_a_pipe_know_their_host_and_their_time_of_day() {
    let Some(bench) = Bench::new() else { return };
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as i128;
    let start = now();
    let pipe = bench.command("record -e cpu-clock -F 1000 -o -", BUSY).output().unwrap().stdout;
    let mut recorder = bench.start("-e cpu-clock -F 1000", ENDLESS);
    wait_until("there are samples", || bench.rows_so_far() > 10);
    recorder.signal_group("KILL");
    recorder.code();
    let (end, host) = (now(), fs::read_to_string("/proc/sys/kernel/hostname").unwrap());

    for recording in [Recording::from_bytes(&pipe).unwrap(), bench.open()] {
        let metadata = recording.data().metadata();
        assert_eq!(metadata.hostname.as_deref(), Some(host.trim()));
        assert!(recording.event_names()[0].starts_with("cpu-clock"));
        let (clock, time) = (metadata.wall_clock.unwrap(), recording.time_span().unwrap().0);
        let first_row =
            i128::from(clock.unix_nanos) + i128::from(time.0) - i128::from(clock.time.0);
        assert!((start..end).contains(&first_row), "{start} {first_row} {end}");
        let mut programs =
            recording.timeline().files().iter().filter(|it| it.name().starts_with('/'));
        assert!(programs.all(|file| file.build_id().is_some()));
    }
}

#[test]
fn loaded_modules_have_their_build_ids() {
    let Some(bench) = Bench::guest() else { return };
    let recording = bench.record("-e cpu-clock -a", ":");
    let files = recording.timeline().files().iter();
    let with_ids = files.filter(|it| it.kind() == FileKind::Module && it.build_id().is_some());
    let loaded = fs::read_to_string("/proc/modules").unwrap().lines().count();
    assert_eq!(with_ids.count(), loaded);
}
