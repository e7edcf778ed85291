use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use hwtrace::Recording;
use hwtrace_record::event::{AttrBuilder, Event, Target};
use hwtrace_testkit::live::{self, Need};
use serde_json::{Deserializer, Value};
use tempfile::TempDir;

pub(crate) const ORDINARY_USER: u32 = 1000;
/// A shell that keeps its own thread busy for a while, however fast the machine is.
pub(crate) const BUSY: &str =
    "trap 'exit 0' ALRM; (sleep 0.5; kill -ALRM $$) & while :; do :; done";
pub(crate) const ENDLESS: &str = "while :; do :; done";

/// A directory to record in. Tests take turns, so that each gets its share of the CPUs.
pub(crate) struct Bench {
    directory: TempDir,
    /// It takes the build-id cache.
    home: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Bench {
    /// `None`, after saying so, where events cannot be opened.
    pub(crate) fn new() -> Option<Self> {
        static TURN: Mutex<()> = Mutex::new(());
        let attr = AttrBuilder::cpu_clock().user_only().build();
        live::or_skip(Need::Events, Event::open(&attr, Target::ThisThread))?;
        let [directory, home] = [(); 2].map(|()| {
            let directory = tempfile::tempdir().unwrap();
            fs::set_permissions(&directory, fs::Permissions::from_mode(0o777)).unwrap();
            directory
        });
        if live::is_promised(Need::Guest) {
            // Copying the kernel's symbols for each test would take long under emulation.
            let shared = std::env::temp_dir().join("build-id-cache");
            fs::create_dir_all(&shared).unwrap();
            symlink(shared, home.path().join(".debug")).unwrap();
        }
        Some(Self { directory, home, _turn: TURN.lock().unwrap_or_else(PoisonError::into_inner) })
    }

    pub(crate) fn system_wide() -> Option<Self> {
        let attr = AttrBuilder::cpu_clock().build();
        live::or_skip(Need::System, Event::open(&attr, Target::Cpu(hwtrace::Cpu(0))))?;
        Self::new()
    }

    pub(crate) fn guest() -> Option<Self> {
        live::or_skip(
            Need::Guest,
            live::is_promised(Need::Guest).then_some(()).ok_or("this is no guest"),
        )?;
        Self::new()
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub(crate) fn with_empty_cache(self) -> Self {
        _ = fs::remove_file(self.home().join(".debug"));
        self
    }

    pub(crate) fn home(&self) -> &Path {
        self.home.path()
    }

    /// The command with these words, followed by `-- sh -c SCRIPT` unless the script is empty.
    pub(crate) fn command(&self, words: &str, script: &str) -> Command {
        let mut command = live::hwtrace(env!("CARGO_BIN_EXE_hwtrace"));
        command.args(words.split_whitespace()).current_dir(&self.directory);
        command.args(["--", "sh", "-c", script].into_iter().filter(|_| !script.is_empty()));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.env("HOME", self.home());
        command
    }

    /// The same, for an ordinary user and after some shell commands, such as `ulimit`.
    pub(crate) fn unprivileged(&self, setup: &str, words: &str, script: &str) -> Command {
        let mut command = self.limited(setup, words, script);
        let home = self.home().join("ordinary");
        command.uid(ORDINARY_USER).gid(ORDINARY_USER).env("HOME", home);
        command
    }

    pub(crate) fn limited(&self, setup: &str, words: &str, script: &str) -> Command {
        let (inner, mut command) = (self.command(words, script), Command::new("sh"));
        command.args(["-c", &format!("{setup}; exec \"$@\""), "sh"]).arg(inner.get_program());
        command.args(inner.get_args()).current_dir(&self.directory).stdin(Stdio::null());
        command.env("HOME", self.home());
        command
    }

    /// Records, requires success, and opens `perf.data`.
    #[track_caller]
    pub(crate) fn record(&self, options: &str, script: &str) -> Recording<'static> {
        expect(0, self.command(&format!("record {options}"), script).output().unwrap());
        self.open()
    }

    pub(crate) fn open(&self) -> Recording<'static> {
        Recording::open(self.path("perf.data")).unwrap()
    }

    /// The rows that a command such as `script` prints of `perf.data`.
    #[track_caller]
    pub(crate) fn json(&self, words: &str) -> Vec<Value> {
        let output = self.command(&format!("{words} --format jsonl"), "").output().unwrap();
        let rows = Deserializer::from_slice(&output.stdout).into_iter().collect::<Result<_, _>>();
        expect(0, output);
        rows.unwrap()
    }

    /// Starts recording, and returns once the file is there.
    pub(crate) fn start(&self, options: &str, script: &str) -> Background {
        let mut command = self.command(&format!("record {options}"), script);
        // A command that outlived the recorder would hold a pipe open.
        let recorder = Background(
            command.stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn().unwrap(),
        );
        wait_until("recording starts", || self.path("perf.data").exists());
        recorder
    }

    /// How many rows, other than gaps, the file has so far.
    pub(crate) fn rows_so_far(&self) -> usize {
        let bytes = fs::read(self.path("perf.data")).unwrap();
        Recording::from_bytes(&bytes)
            .map_or(0, |it| it.rows().filter(|row| row.as_gap().is_none()).count())
    }

    /// In a guest, leaves the file for the host's perf, which must find this many rows in it.
    pub(crate) fn keep_for_perf(&self, name: &str, rows: usize) {
        self.keep(name, "count", &rows.to_string());
    }

    /// Requires that perf finds this many rows in a file: now, or for a guest's file afterwards.
    #[track_caller]
    pub(crate) fn assert_perf_counts(&self, file: &str, name: &str, rows: usize) {
        if live::is_promised(Need::Guest) {
            return self.keep_file(file, name, "count", &rows.to_string());
        }
        let mut perf = Command::new("perf");
        perf.args(["script", "-F", "ip", "--hide-call-graph", "-i"]).arg(self.path(file));
        if let Some(output) = live::or_skip(Need::Perf, perf.output()) {
            let lines = output.stdout.iter().filter(|&&byte| byte == b'\n').count();
            assert_eq!((lines, expect(0, output).as_str()), (rows, ""), "{name}");
        }
    }

    /// The names of a rotation's complete files, oldest first.
    pub(crate) fn rotated(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.directory).unwrap();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<_> = names.filter(|name| name.starts_with("perf.data.2")).collect();
        names.sort();
        names
    }

    /// Leaves the file with what is expected of it, as docs/cross-testing.md describes.
    pub(crate) fn keep(&self, name: &str, extension: &str, expected: &str) {
        self.keep_file("perf.data", name, extension, expected);
    }

    fn keep_file(&self, file: &str, name: &str, extension: &str, expected: &str) {
        if let Some(directory) = std::env::var_os("HWTRACE_KEEP") {
            let kept = Path::new(&directory).join(name);
            fs::copy(self.path(file), kept.with_extension("data")).unwrap();
            fs::write(kept.with_extension(extension), expected).unwrap();
        }
    }
}

/// A process group of our own, which is killed when this is dropped.
pub(crate) struct Background(Child);

impl Background {
    pub(crate) fn shell(script: &str) -> Self {
        Self(Command::new("sh").args(["-c", script]).process_group(0).spawn().unwrap())
    }

    pub(crate) fn id(&self) -> u32 {
        self.0.id()
    }

    pub(crate) fn signal(&self, name: &str) {
        assert!(kill(name, self.id().into()));
    }

    /// As a terminal does for Ctrl-C.
    pub(crate) fn signal_group(&self, name: &str) {
        assert!(kill(name, -i64::from(self.id())));
    }

    pub(crate) fn code(&mut self) -> Option<i32> {
        wait_until("the process ends", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        kill("KILL", -i64::from(self.id()));
        _ = self.0.wait();
    }
}

fn kill(name: &str, id: i64) -> bool {
    Command::new("sh")
        .args(["-c", &format!("kill -{name} {id}")])
        .output()
        .unwrap()
        .status
        .success()
}

#[track_caller]
pub(crate) fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(30));
    }
}

/// Requires this exit code, and gives what was said on standard error.
#[track_caller]
pub(crate) fn expect(code: i32, output: Output) -> String {
    let said = String::from_utf8_lossy(&output.stderr).into_owned();
    assert_eq!(output.status.code(), Some(code), "{said}");
    said
}

/// Sets a kernel parameter until it is dropped. It is for guests alone.
pub(crate) struct Setting(&'static str, String);

impl Setting {
    pub(crate) fn new(path: &'static str, value: &str) -> Self {
        assert!(live::is_promised(Need::Guest));
        let before = fs::read_to_string(path).unwrap();
        fs::write(path, value).unwrap();
        Self(path, before)
    }

    pub(crate) fn paranoid(level: &str) -> Self {
        Self::new("/proc/sys/kernel/perf_event_paranoid", level)
    }
}

impl Drop for Setting {
    fn drop(&mut self) {
        fs::write(self.0, &self.1).unwrap();
    }
}

/// Requires that the shell ran in user space, and that all such rows lie in known mappings.
#[track_caller]
pub(crate) fn assert_shell_is_attributed(recording: &Recording<'_>) {
    let in_shell = |row: &hwtrace::Row| recording.thread_name(row.thread()) == Some("sh");
    let ips: Vec<_> = recording
        .rows()
        .filter(in_shell)
        .filter_map(|row| row.ip())
        .filter(|ip| !ip.is_kernel())
        .collect();
    assert!(!ips.is_empty(), "the shell has no rows");
    let strays: Vec<_> =
        ips.iter().filter(|&&ip| recording.timeline().mapping(ip).is_none()).collect();
    assert!(strays.is_empty(), "{strays:?}");
}

pub(crate) fn gap_reasons(recording: &Recording<'_>) -> Vec<hwtrace::GapReason> {
    let mut reasons: Vec<_> =
        recording.rows().filter_map(|row| Some(row.as_gap()?.reason())).collect();
    reasons.sort();
    reasons.dedup();
    reasons
}
