//! CPUs that come online. Only a guest's are switched.

use std::fs;

use hwtrace::{Cpu, Recording, Row};
use hwtrace_testkit::live::{self, Need};

use crate::support::*;

const ONLINE: &str = "/sys/devices/system/cpu/cpu1/online";

/// The shell's rows in user space on the second CPU, which must all have their mappings.
fn rows_on_second_cpu(bench: &Bench) -> usize {
    let bytes = fs::read(bench.path("perf.data")).unwrap();
    let Ok(recording) = Recording::from_bytes(&bytes) else { return 0 };
    let is_wanted = |row: &Row| {
        row.cpu() == Some(Cpu(1))
            && recording.thread_name(row.thread()) == Some("sh")
            && row
                .ip()
                .is_some_and(|ip| !ip.is_kernel() && recording.timeline().mapping(ip).is_some())
    };
    recording.rows().filter(is_wanted).count()
}

#[test]
fn a_command_is_recorded_on_a_cpu_that_comes_online() {
    let Some(bench) = Bench::guest() else { return };
    let _offline = Setting::new(ONLINE, "0");
    let script = format!("echo 1 > {ONLINE}; taskset 2 sh -c \"{}\"", BUSY.replace('$', "\\$"));
    let recording = bench.record("-e cpu-clock:u -F 500", &script);
    assert_ne!(rows_on_second_cpu(&bench), 0);
    assert_shell_is_attributed(&recording);
}

#[test]
fn the_whole_system_gains_a_cpu_and_regains_it() {
    let Some(bench) = Bench::guest() else { return };
    let _offline = Setting::new(ONLINE, "0");
    let spe = if live::is_promised(Need::Spe) { "-e arm_spe//u" } else { "" };
    let mut recorder = bench.start(&format!("-e cpu-clock -F 200 {spe} -a -N"), "");
    for _ in 0..2 {
        // The recorder sees neither the CPU go, nor the shell start there.
        recorder.signal("STOP");
        fs::write(ONLINE, "0").unwrap();
        fs::write(ONLINE, "1").unwrap();
        let started = bench.path("started");
        let spin = format!("exec taskset 2 sh -c ': > {}; {ENDLESS}'", started.display());
        let busy = Background::shell(&spin);
        wait_until("the shell has started", || fs::remove_file(&started).is_ok());
        recorder.signal("CONT");
        wait_until("that shell has rows", || {
            let bytes = fs::read(bench.path("perf.data")).unwrap();
            let recording = Recording::from_bytes(&bytes).unwrap();
            let named = recording.rows().filter(|row| {
                row.pid().is_some_and(|pid| pid.0 == busy.id())
                    && row.cpu() == Some(Cpu(1))
                    && row.as_spe().is_some() != spe.is_empty()
                    && row.ip().is_some_and(|ip| {
                        !ip.is_kernel() && recording.timeline().mapping(ip).is_some()
                    })
            });
            named.count() > 0
        });
    }
    recorder.signal("TERM");
    assert_eq!(recorder.code(), Some(0));
    let recording = bench.open();
    assert_eq!((recording.data().warnings(), gap_reasons(&recording)), (&[][..], vec![]));
    bench.keep_for_perf("hotplug", recording.rows().count());
}
