//! CPUs that come online. Only a guest's are switched.

use std::fs;

use hwtrace::{Cpu, Pid, Recording, Row};
use hwtrace_testkit::live::{self, Need};

use crate::support::*;

const ONLINE: &str = "/sys/devices/system/cpu/cpu1/online";

/// How many of some rows lie in user space on the second CPU, and have their mappings.
fn mapped_rows(recording: &Recording<'_>, is_wanted: impl Fn(&Row) -> bool) -> usize {
    let is_mapped = |ip| recording.timeline().mapping(ip).is_some();
    let rows = recording.rows().filter(|row| row.cpu() == Some(Cpu(1)) && is_wanted(row));
    rows.filter(|row| row.ip().is_some_and(|ip| !ip.is_kernel() && is_mapped(ip))).count()
}

#[test]
fn a_command_is_recorded_on_a_cpu_that_comes_online() {
    let Some(bench) = Bench::guest() else { return };
    let _offline = Setting::new(ONLINE, "0");
    let script = format!("echo 1 > {ONLINE}; taskset 2 sh -c \"{}\"", BUSY.replace('$', "\\$"));
    let recording = bench.record("-e cpu-clock:u -F 500", &script);
    assert_ne!(mapped_rows(&recording, |_| true), 0);
    assert_shell_is_attributed(&recording);
}

#[test]
fn the_whole_system_gains_a_cpu_and_regains_it() {
    let Some(bench) = Bench::guest() else { return };
    let _offline = Setting::new(ONLINE, "0");
    let spe = if live::is_promised(Need::Spe) { "-e arm_spe//u" } else { "" };
    let mut recorder = bench.start(&format!("-e cpu-clock -F 200 {spe} -a -N"), "");
    let shells = [(); 2].map(|()| {
        // The recorder sees neither the CPU go, nor the shell start there.
        recorder.signal("STOP");
        fs::write(ONLINE, "0").unwrap();
        fs::write(ONLINE, "1").unwrap();
        let started = bench.path("started");
        let spin = format!("exec taskset 2 sh -c ': > {}; {ENDLESS}'", started.display());
        let busy = Background::shell(&spin);
        wait_until("the shell has started", || fs::remove_file(&started).is_ok());
        recorder.signal("CONT");
        let pid = Some(Pid(busy.id()));
        wait_until("that shell has samples", || {
            let bytes = fs::read(bench.path("perf.data")).unwrap();
            mapped_rows(&Recording::from_bytes(&bytes).unwrap(), |row| row.pid() == pid) > 20
        });
        pid
    });
    recorder.signal("TERM");
    assert_eq!(recorder.code(), Some(0));
    let recording = bench.open();
    bench.keep_for_perf("hotplug", recording.rows().count());
    for pid in shells {
        let traced = mapped_rows(&recording, |row| row.pid() == pid && row.as_spe().is_some());
        assert_eq!(traced == 0, spe.is_empty());
    }
    assert_eq!((recording.data().warnings(), gap_reasons(&recording)), (&[][..], vec![]));
}
