//! What `record` keeps in the build-id cache, and `archive` gathers.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use hwtrace_testkit::live::{self, Need};
use serde_json::Value;

use crate::support::*;

/// Spins for a while: in `grind`, or with an argument in generated code.
const PROGRAM: &str = r#"
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#ifndef SECONDS
#define SECONDS 0.4
#endif
extern char __start_spin[], __stop_spin[];
__attribute__((noinline, section("spin"))) void grind(void) {
    for (volatile long i = 0; i < 3000000; i++) {}
}
int main(int argc, char **argv) {
    void (*run)(void) = grind;
    char *mode = argc > 1 ? argv[1] : "", path[64], bytes[1 << 16];
    long size = __stop_spin - __start_spin;
    if (!strcmp(mode, "memfd")) {
        int copy = memfd_create("app", 0), self = open(argv[0], O_RDONLY);
        while ((size = read(self, bytes, sizeof bytes)) > 0) write(copy, bytes, size);
        unlink(argv[0]);
        argv[1] = 0;
        fexecve(copy, argv, environ);
    }
    if (*mode) {
        run = memcpy(mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), grind, size);
        __builtin___clear_cache((char *)run, (char *)run + size);
    }
    if (!strcmp(mode, "dump")) {
        struct { uint32_t words[6]; uint64_t time, flags; } head = {{0x4a695444, 1, 40}};
        sprintf(path, "%s/jit-%d.dump", argc > 2 ? argv[2] : "/tmp", getpid());
        int dump = open(path, O_CREAT | O_RDWR, 0600);
        write(dump, &head, sizeof head);
        mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, dump, 0);
        struct { uint32_t kind, size; uint64_t time; uint32_t pid, tid; uint64_t at[2], length, index; }
            load = {0, 56 + 10 + size, 1, getpid(), getpid(), {(uintptr_t)run, (uintptr_t)run}, size, 1};
        write(dump, &load, sizeof load), write(dump, "generated", 10), write(dump, run, size);
    }
    while (clock() < CLOCKS_PER_SEC * SECONDS) run();
    if (!strcmp(mode, "map")) {
        sprintf(path, "/tmp/perf-%d.map", getpid());
        fprintf(fopen(path, "w"), "%lx %lx generated\n", (long)run, size);
    }
    return 0;
}
"#;

/// A bench with the program built as `app`. `None` where there is no C compiler, as in a guest.
fn built(flags: &str) -> Option<Bench> {
    let bench = Bench::new()?;
    fs::write(bench.path("app.c"), PROGRAM).unwrap();
    live::or_skip(Need::Compiler, Command::new("cc").arg("--version").output())?;
    shell(&bench, &format!("cc -w -g -O1 -D_GNU_SOURCE -fno-stack-protector {flags} app.c -o app"));
    Some(bench)
}

#[track_caller]
fn shell(bench: &Bench, script: &str) {
    expect(0, bench.limited(&format!("{script}; exit"), "", "").output().unwrap());
}

/// A script that moves `app` to a container's own `/tmp` and runs it there, as process 1.
fn contained(bench: &Bench, arguments: &str) -> Option<String> {
    let unshare = "unshare -Urmpf";
    let probe = bench.limited(&format!("exec {unshare} mount -t tmpfs none /tmp"), "", "").output();
    let is_allowed = probe.unwrap().status.success();
    live::or_skip(
        Need::Namespaces,
        is_allowed.then_some(()).ok_or("there are no user namespaces"),
    )?;
    let inside = format!("mount -t tmpfs none /tmp && mv app* /tmp && exec /tmp/app {arguments}");
    Some(format!("{unshare} sh -c '{inside}'"))
}

/// The busiest function and its first source file.
fn busiest(bench: &Bench) -> (Value, Value) {
    let symbol = bench.json("report")[0]["symbol"].clone();
    let script = bench.json("script --lines");
    (symbol.clone(), script.iter().find(|row| row["symbol"] == symbol).unwrap()["file"].clone())
}

/// Requires the name with no flag, and then the same rows from an archive with an empty home.
#[track_caller]
fn assert_is_named(bench: &Bench, name: &str) {
    let (symbol, file) = busiest(bench);
    assert_eq!(symbol, name);
    assert_eq!(file.as_str().is_some_and(|it| it.ends_with("app.c")), name == "grind");
    let before = bench.json("script --lines");
    expect(0, bench.command("archive -o kept", "").output().unwrap());
    fs::remove_dir_all(bench.home().join(".debug")).unwrap();
    assert_eq!(busiest(bench).0, Value::Null);
    assert_eq!(bench.json("script --lines --symfs kept"), before);
    let mode = fs::metadata(bench.path("kept")).unwrap().permissions().mode();
    assert_eq!(mode & 0o077, 0);
}

#[test]
fn a_program_that_is_rebuilt_in_place_keeps_its_names() {
    for flags in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let Some(bench) = built(flags) else { return };
        bench.record("-e cpu-clock:u", "./app");
        shell(&bench, "cat /bin/sh > app");
        assert_is_named(&bench, "grind");
    }
}

#[test]
fn a_containers_program_and_its_debug_file_outlive_it() {
    for flags in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let Some(bench) = built(flags) else { return };
        let Some(script) = contained(&bench, "") else { return };
        shell(
            &bench,
            "objcopy --only-keep-debug app app.dbg && objcopy -S --add-gnu-debuglink=app.dbg app",
        );
        bench.record("-e cpu-clock:u --call-graph dwarf -F 500", &script);
        assert_is_named(&bench, "grind");
    }
}

#[test]
fn a_program_that_ran_from_a_memfd_is_kept() {
    for flags in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let Some(bench) = built(flags) else { return };
        bench.record("-e cpu-clock:u", "./app memfd");
        assert_is_named(&bench, "grind");
    }
}

#[test]
fn a_containers_jit_map_outlives_it_though_it_is_written_last() {
    let Some(bench) = built("") else { return };
    let Some(script) = contained(&bench, "map") else { return };
    bench.record("-e cpu-clock:u", &script);
    assert_is_named(&bench, "generated");
}

#[test]
fn a_containers_jitdump_outlives_it() {
    let Some(bench) = built("") else { return };
    let Some(script) = contained(&bench, "dump") else { return };
    bench.record("-e cpu-clock:u", &script);
    assert_is_named(&bench, "generated");
}

#[test]
fn a_containers_jitdump_on_a_shared_disk_outlives_the_next_run() {
    let Some(bench) = built("") else { return };
    let Some(_) = contained(&bench, "") else { return };
    bench.record("-e cpu-clock:u", "unshare -Urpf ./app dump .");
    let mut next = fs::read(bench.path("jit-1.dump")).unwrap();
    // Its header's time, and its function's name.
    (next[24], next[96]) = (1, b'v');
    fs::write(bench.path("jit-1.dump"), next).unwrap();
    assert_eq!(busiest(&bench).0, "generated");
}

#[test]
fn two_programs_that_ran_from_one_inode_with_no_id_get_no_names() {
    for overwrite in ["cat new > app", "touch -t 200001010000 new; cp -p new app; chmod +x app"] {
        let Some(bench) = built("-Wl,--build-id=none") else { return };
        let script = format!("./app; sed s/grind/other/g app > new; {overwrite}; ./app");
        bench.record("-e cpu-clock:u", &script);
        assert_eq!(busiest(&bench).0, Value::Null);
    }
}

#[test]
fn with_the_cache_declined_a_running_container_still_has_its_names() {
    let Some(bench) = built("-Wl,--build-id -DSECONDS=60") else { return };
    let Some(script) = contained(&bench, "") else { return };
    let running = Background::shell(&format!("cd {}; exec {script}", bench.path("").display()));
    let children = format!("/proc/{0}/task/{0}/children", running.id());
    let child = || fs::read_to_string(&children).unwrap().trim().to_owned();
    let is_app = || fs::read(format!("/proc/{}/comm", child())).is_ok_and(|it| it == b"app\n");
    wait_until("the program runs", is_app);
    bench.record(&format!("-N -e cpu-clock:u -p {}", child()), "sleep 0.5");
    assert_eq!(fs::read_dir(bench.home()).unwrap().count(), 0);
    let info = bench.json("info");
    let app = info.iter().find(|row| row["kind"] == "binary" && row["dso"] == "/tmp/app").unwrap();
    assert_eq!(app["path"], format!("/proc/{}/root/tmp/app", child()));
    assert_eq!(bench.json("report")[0]["symbol"], "grind");
}

#[test]
fn perf_finds_what_was_kept() {
    let Some(bench) = built("-Wl,--build-id") else { return };
    bench.record("-e cpu-clock:u", "./app");
    fs::remove_file(bench.path("app")).unwrap();
    let mut perf = Command::new("perf");
    perf.args(["script", "-F", "ip,sym"]).current_dir(bench.path("")).env("HOME", bench.home());
    let Some(output) = live::or_skip(Need::Perf, perf.output()) else { return };
    assert!(String::from_utf8_lossy(&output.stdout).contains("grind"), "{output:?}");
}

#[test]
fn a_cache_that_cannot_be_written_costs_only_a_note() {
    let Some(bench) = Bench::new().map(Bench::with_empty_cache) else { return };
    fs::write(bench.home().join(".debug"), "in the way").unwrap();
    let said = expect(0, bench.command("record -e cpu-clock:u", BUSY).output().unwrap());
    assert!(said.contains("cannot copy binaries to"), "{said}");
    assert_shell_is_attributed(&bench.open());
}

#[test]
fn a_later_file_of_a_series_has_its_binaries_too() {
    for flags in ["", "-Wl,--build-id=none"] {
        let Some(bench) = built(&format!("-DSECONDS=600 {flags}")) else { return };
        let mut recorder = bench.start("-e cpu-clock:u -F 500 --switch-output", "exec ./app");
        crate::rotation::switch(&bench, &recorder);
        wait_until("there are samples", || bench.rows_so_far() > 200);
        recorder.signal_group("TERM");
        recorder.code();
        fs::rename(bench.path(&bench.rotated()[1]), bench.path("perf.data")).unwrap();
        fs::remove_file(bench.path("app")).unwrap();
        assert_is_named(&bench, "grind");
    }
}
