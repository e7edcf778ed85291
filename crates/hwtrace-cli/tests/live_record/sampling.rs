//! Ordinary samples, for each kind of target.

use std::collections::BTreeSet;
use std::process::Command;

use hwtrace::{Cpu, FileKind, GapReason, Pid, Recording};
use hwtrace_testkit::live::{self, Need};

use crate::support::*;

fn pids(recording: &Recording<'_>) -> BTreeSet<Option<Pid>> {
    recording.rows().map(|row| row.pid()).collect()
}

#[test]
fn a_command_is_recorded_from_its_exec_with_its_children() {
    let Some(bench) = Bench::new() else { return };
    let recording = bench.record(
        "-e cpu-clock -F 1000",
        &format!("sh -c \"$0\"; {BUSY}").replace("$0", &BUSY.replace('$', "\\$")),
    );
    assert_shell_is_attributed(&recording);
    assert!(pids(&recording).len() >= 2);
    assert_eq!(gap_reasons(&recording), []);
    assert_eq!(recording.data().warnings(), []);
    let mut programs =
        recording.timeline().files().iter().filter(|file| file.name().starts_with('/'));
    assert!(programs.all(|file| file.build_id().is_some() && recording.binary(file).is_ok()));
    bench.keep_for_perf("cpu-clock", recording.rows().count());
}

#[test]
fn perf_reads_the_same_samples() {
    let Some(bench) = Bench::new() else { return };
    // What a guest records is given to the host's perf.
    if live::is_promised(Need::Guest)
        || live::or_skip(Need::Perf, Command::new("perf").arg("version").output()).is_none()
    {
        return;
    }
    let recording = bench.record("-e cpu-clock", BUSY);
    let fields = ["script", "--ns", "-F", "comm,pid,tid,cpu,time,period,ip,dso", "-i"];
    let perf = Command::new("perf").args(fields).arg(bench.path("perf.data")).output().unwrap();
    let lines = str::from_utf8(&perf.stdout).unwrap().lines();
    let mut theirs: Vec<_> =
        lines.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    let describe = |row: hwtrace::Row| {
        let (name, ip) = (recording.thread_name(row.thread())?, row.ip()?);
        let (pid, tid, Cpu(cpu), time) = (row.pid()?, row.tid()?, row.cpu()?, row.time()?);
        let (period, file) = (row.as_sample()?.period()?, recording.timeline().mapping(ip));
        let file = file.map_or("[unknown]", |mapping| mapping.file().name());
        Some(format!("{name} {pid}/{tid} [{cpu:03}] {time}: {period} {ip:x} ({file})"))
    };
    let mut ours: Vec<_> = recording.rows().map(|row| describe(row).unwrap()).collect();
    assert!(!ours.is_empty());
    theirs.sort();
    ours.sort();
    assert_eq!(theirs, ours, "{}", String::from_utf8_lossy(&perf.stderr));
}

#[test]
fn a_running_process_is_recorded_with_what_it_had_mapped_until_it_ends() {
    let Some(bench) = Bench::new() else { return };
    let busy = Background::shell(ENDLESS);
    let mut recorder = bench.start(&format!("-e cpu-clock:u -F 1000 -p {}", busy.id()), "");
    wait_until("there are samples", || bench.rows_so_far() > 10);
    busy.signal("KILL");
    assert_eq!(recorder.code(), Some(0));
    let recording = bench.open();
    assert_shell_is_attributed(&recording);
    assert_eq!(pids(&recording), [Some(Pid(busy.id()))].into());
}

#[test]
fn every_thread_of_a_process_is_recorded_with_either_kind_of_ring() {
    let Some(bench) = Bench::new() else { return };
    for rings in ["", "--per-thread"] {
        let done = std::sync::atomic::AtomicBool::new(false);
        let output = std::thread::scope(|scope| {
            for name in ["left", "right"] {
                let spin = || {
                    while !done.load(std::sync::atomic::Ordering::Relaxed) {
                        std::hint::spin_loop()
                    }
                };
                std::thread::Builder::new()
                    .name(name.to_owned())
                    .spawn_scoped(scope, spin)
                    .unwrap();
            }
            let words = format!("record -e cpu-clock:u -F 500 {rings} -p {}", std::process::id());
            let output = bench.command(&words, "sleep 0.4").output();
            done.store(true, std::sync::atomic::Ordering::Relaxed);
            output
        });
        expect(0, output.unwrap());
        let recording = bench.open();
        let names: BTreeSet<_> =
            recording.rows().filter_map(|row| recording.thread_name(row.thread())).collect();
        assert!(names.is_superset(&["left", "right"].into()), "{rings}: {names:?}");
    }
}

#[test]
fn the_whole_system_is_recorded_with_its_kernel() {
    let Some(bench) = Bench::system_wide() else { return };
    let busy = Background::shell("while :; do read line < /proc/uptime; done");
    let recording = bench.record("-e cpu-clock -F 500 -a", "sleep 0.5");
    assert!(pids(&recording).contains(&Some(Pid(busy.id()))));
    let in_kernel =
        recording.rows().filter_map(|row| recording.locate(row.ip().filter(|ip| ip.is_kernel())));
    let named =
        in_kernel.filter(|at| at.file().kind() == FileKind::Kernel && at.symbol().is_some());
    assert_ne!(named.count(), 0, "{:?}", recording.warnings());
    bench.keep_for_perf("cpu-clock-system", recording.rows().count());
}

#[test]
fn only_the_chosen_cpu_is_recorded() {
    let Some(bench) = Bench::system_wide() else { return };
    let recording = bench.record("-e cpu-clock -F 500 -C 0", "sleep 0.3");
    assert_eq!(
        recording.rows().map(|row| row.cpu()).collect::<BTreeSet<_>>(),
        [Some(Cpu(0))].into()
    );
}

#[test]
fn each_event_of_a_group_keeps_its_name_and_rate() {
    let Some(bench) = Bench::new() else { return };
    let recording = bench.record("-e {cpu-clock/period=2000000/,page-faults}:u -c 1 -d", BUSY);
    let periods: BTreeSet<_> = recording
        .rows()
        .filter_map(|row| Some((recording.event_of(&row)?, row.as_sample()?.period()?)))
        .collect();
    assert_eq!(periods, [(0, 2_000_000), (1, 1)].into());
    assert!(recording.event_names()[1].starts_with("page-faults"));
    let faults = recording.rows().filter_map(|row| row.as_sample()?.data_address());
    assert_ne!(
        faults.filter(|&address| recording.timeline().mapping(address).is_some()).count(),
        0
    );
}

#[test]
fn records_lost_at_the_very_end_are_a_gap() {
    let Some(bench) = Bench::new() else { return };
    // The recorder sleeps while the command fills the ring, and wakes when that has no more to say.
    let script = "kill -STOP $PPID; for i in 1 2 3 4 5 6 7 8 9; do sh -c 'sh -c :'; done; : > done";
    let mut command = bench.command("record -e page-faults:u -c 1 -m 1", script);
    let recorder = command.spawn().unwrap();
    wait_until("the command is done", || bench.path("done").exists());
    Background::shell(&format!("sleep 0.3; kill -CONT {}", recorder.id())).code();
    assert!(expect(0, recorder.wait_with_output().unwrap()).contains("records were lost"));
    assert_eq!(gap_reasons(&bench.open()), [GapReason::LostRecords]);
}
