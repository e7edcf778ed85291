//! Triggers on real programs. With no trace hardware there are no snapshots, but they still fire.

use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use hwtrace_abi::{Pid, Tid};
use hwtrace_event::{AttrBuilder, Event, Target};
use hwtrace_testkit::live::{self, Need};
use tempfile::TempDir;

use crate::{Clock, Error, Note, Recorder, Summary, Trigger};

const LIBRARY: &str = "#include <unistd.h>
    void in_library(void) {}
    void descend(int depth, int ms) { if (depth) descend(depth - 1, 0); usleep(1000 * ms); }";

/// It calls `in_program` and `in_library` once each, on a new thread whose id it prints.
const PROGRAM: &str = r#"#define _GNU_SOURCE
    #include <pthread.h>
    #include <stdio.h>
    #include <unistd.h>
    void in_library(void), descend(int, int);
    void in_program(void) {}
    void never(void) {}
    static void *work(void *none) {
        printf("%d\n", gettid());
        in_program(), in_library(), descend(100, 300);
        return none;
    }
    int main(int count, char **words) {
        pthread_t thread;
        if (count > 1) puts("ready"), fflush(stdout), getchar();
        pthread_create(&thread, 0, work, 0);
        return pthread_join(thread, 0) + 7;
    }"#;

/// Its stack is moved many times during the one slow call, which panics have gone before.
const GO: &str = r#"package main
    import ("os"; "time")
    //go:noinline
    func descend(depth int, pause time.Duration) int {
        var room [4096]byte
        if pause < 0 { panic(room[depth]) }
        if depth > 0 { room[depth] = byte(descend(depth - 1, 0)) }
        time.Sleep(pause)
        return int(room[depth / 2])
    }
    func fail() { defer func() { recover() }(); descend(0, -1) }
    func main() { fail(); fail(); os.Exit(7 + descend(50, 100 * time.Millisecond)) }"#;

struct Program(TempDir);

impl Program {
    fn build() -> Option<Self> {
        let commands = [
            "cc -shared -fPIC lib.c -o libown.so",
            "cc -pie -fPIE -pthread app.c -o app -L. -lown -Wl,-rpath,$ORIGIN",
        ];
        Self::from(&[("lib.c", LIBRARY), ("app.c", PROGRAM)], Need::Compiler, &commands)
    }

    fn from(sources: &[(&str, &str)], need: Need, commands: &[&str]) -> Option<Self> {
        let attr = AttrBuilder::cpu_clock().user_only().build();
        live::or_skip(Need::Events, Event::open(&attr, Target::ThisThread))?;
        let directory = tempfile::tempdir().unwrap();
        for (name, text) in sources {
            fs::write(directory.path().join(name), text).unwrap();
        }
        for line in commands {
            let (tool, words) = line.split_once(' ').unwrap();
            let status = Command::new(tool).args(words.split(' ')).current_dir(&directory).status();
            assert!(live::or_skip(need, status)?.success());
        }
        Some(Self(directory))
    }

    fn in_cpp() -> Option<Self> {
        let sources = [("app.cc", include_str!("timed.cc"))];
        Self::from(&sources, Need::Compiler, &["g++ -O2 app.cc -o app"])
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Also gives the thread that made the calls.
    fn record(&self, trigger: Trigger, mut command: Command) -> Option<(Summary, Tid)> {
        command.stdout(fs::File::create(self.path("out")).unwrap());
        let summary = record(trigger, Recorder::new().command(command), || {})?;
        assert_eq!(summary.status.unwrap().code(), Some(7));
        Some((summary, fs::read_to_string(self.path("out")).unwrap().trim().parse().unwrap()))
    }
}

/// Gives `None` if the machine has no breakpoints or uprobes for this user.
fn record(trigger: Trigger, mut recorder: Recorder, started: impl FnOnce()) -> Option<Summary> {
    recorder.options.trigger = Some(trigger);
    let ready = match recorder.events("cpu-clock:u").open() {
        Err(error @ (Error::Trigger { .. } | Error::UprobesForbidden(_))) => {
            return live::or_skip(Need::Probes, Err(error));
        }
        ready => ready.unwrap(),
    };
    let session = ready.start_pipe(io::sink()).unwrap();
    started();
    Some(session.run().unwrap().1)
}

fn threads(summary: &Summary) -> Vec<Tid> {
    summary.firings.iter().map(|firing| firing.tid).collect()
}

#[test]
fn the_first_call_fires_in_a_pie_or_its_library_on_a_new_thread() {
    let Some(program) = Program::build() else { return };
    let record = |name| program.record(Trigger::call_of(name), Command::new(program.path("app")));
    for name in ["in_program", "in_library"] {
        let Some((summary, tid)) = record(name) else { return };
        assert_eq!((threads(&summary), summary.notes), (vec![tid], vec![]), "{name}");
    }
    let Some((summary, _)) = record("never") else { return };
    assert_eq!(
        (threads(&summary), summary.notes),
        (vec![], vec![Note::NeverFired("never".into())])
    );
}

#[test]
fn a_running_process_is_watched() {
    let Some(program) = Program::build() else { return };
    let mut command = Command::new(program.path("app"));
    let mut app = command.arg("wait").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(app.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "ready");
    let (recorder, mut input) = (Recorder::new().processes([Pid(app.id())]), app.stdin.take());
    let go = move || input.take().unwrap().write_all(b"\n").unwrap();
    let summary = record(Trigger::call_of("in_library"), recorder, go);
    app.wait().unwrap();
    let Some(summary) = summary else { return };
    assert_eq!(threads(&summary), [lines.next().unwrap().parse().unwrap()]);
}

#[test]
fn the_outermost_of_a_deep_recursion_is_timed_in_the_recorded_process_alone() {
    let Some(program) = Program::build() else { return };
    let limit = Duration::from_millis(300);
    let name = format!("descend @ {}", program.path("libown.so").display());
    let mut through_shell = Command::new("sh");
    through_shell.args(["-c", "\"$0\"; exit $?"]).arg(program.path("app"));
    let recorded = thread::scope(|scope| {
        let recording = scope
            .spawn(|| program.record(Trigger::call_of(&name).longer_than(limit), through_shell));
        while !recording.is_finished() {
            Command::new(program.path("app")).stdout(Stdio::null()).status().unwrap();
        }
        recording.join().unwrap()
    });
    let Some((summary, tid)) = recorded else { return };
    // On a busy machine, inner calls may be slow too. They began later, and ended earlier.
    assert!(summary.firings.iter().all(|it| it.tid == tid && it.duration > Some(limit)));
    assert!(summary.firings.is_sorted_by(|inner, outer| inner.time > outer.time));
    assert!(!summary.firings.is_empty());
}

#[test]
fn exceptions_unwind_through_a_timed_function_and_its_slow_call_is_still_caught() {
    let Some(program) = Program::in_cpp() else { return };
    let limit = Duration::from_millis(100);
    for name in ["unwound", "catches", "leaves"] {
        let mut command = Command::new(program.path("app"));
        command.arg(name).stdout(fs::File::create(program.path("out")).unwrap());
        let recorder = Recorder::new().clock(Clock::Monotonic).command(command);
        let trigger = Trigger::call_of(name).longer_than(limit);
        let Some(summary) = record(trigger, recorder, || {}) else { return };
        assert_eq!(summary.status.unwrap().code(), Some(7), "{name}");
        let last_began = fs::read_to_string(program.path("out")).unwrap().trim().parse().unwrap();
        let [firing] = summary.firings[..] else { panic!("{name}: {summary:?}") };
        assert!(firing.time.0 >= last_began && firing.duration > Some(limit), "{name}: {firing}");
    }
}

#[test]
fn a_call_that_cannot_be_followed_to_its_end_is_refused_or_noted() {
    let Some(program) = Program::in_cpp() else { return };
    let trigger = |name| Trigger::call_of(name).longer_than(Duration::from_secs(1000));
    let recorder = || {
        let mut command = Command::new(program.path("app"));
        command.arg("leaves").stdout(Stdio::null());
        Recorder::new().command(command)
    };
    let mut refused = recorder().events("cpu-clock:u");
    refused.options.trigger = Some(trigger("forwards"));
    let said = refused.open().unwrap_err().to_string();
    assert!(said.contains("cannot time calls of `forwards`: it returns"), "{said}");

    let Some(summary) = record(trigger("leaves"), recorder(), || {}) else { return };
    assert!(matches!(summary.notes[..], [Note::CallsMissed(_), Note::NeverFired(_)]));
}

#[test]
fn a_call_in_go_is_timed_though_its_stack_moves() {
    let build = ["go build -o app app.go"];
    let Some(program) = Program::from(&[("app.go", GO)], Need::Go, &build) else { return };
    let limit = Duration::from_millis(100);
    let recorder = Recorder::new().command(Command::new(program.path("app")));
    let trigger = Trigger::call_of("main.descend").longer_than(limit);
    let Some(summary) = record(trigger, recorder, || {}) else { return };
    assert_eq!(summary.status.unwrap().code(), Some(7));
    assert!(!summary.firings.is_empty(), "{summary:?}");
}

#[test]
fn a_function_that_is_nowhere_is_refused_before_the_command_runs() {
    let Some(program) = Program::build() else { return };
    let mut recorder = Recorder::new().events("cpu-clock:u");
    recorder.options.trigger = Some(Trigger::call_of("absent"));
    let said = recorder.command(Command::new(program.path("app"))).open().unwrap_err().to_string();
    assert!(said.contains("no function `absent` in") && said.contains("its libraries"), "{said}");
}
