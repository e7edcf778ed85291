//! Starts the command, and gathers what it says.

use std::io::Write;
use std::process::{Command, Output, Stdio};

use hwtrace_testkit::OnDisk;
use serde_json::Value;

/// The command with these words as its arguments, in the recording's directory.
pub(crate) fn command(disk: &OnDisk, words: &str) -> Command {
    let mut command = hwtrace_testkit::live::hwtrace(env!("CARGO_BIN_EXE_hwtrace"));
    command.args(words.split_whitespace()).current_dir(disk.directory());
    command
        .env_remove("COLUMNS")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Outcome {
    pub(crate) code: Option<i32>,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl From<Output> for Outcome {
    fn from(Output { status, stdout, stderr }: Output) -> Self {
        let [out, err] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: status.code(), out, err }
    }
}

impl Outcome {
    /// The output of a run that must have succeeded with nothing to say.
    #[track_caller]
    pub(crate) fn quiet(self) -> String {
        assert_eq!((self.code, self.err.as_str()), (Some(0), ""));
        self.out
    }

    /// The same, as JSON lines.
    #[track_caller]
    pub(crate) fn rows(self) -> Vec<Value> {
        self.quiet().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Requires exit 1, no output, and one line that holds all these phrases.
    #[track_caller]
    pub(crate) fn assert_fails_with(&self, phrases: &[&str]) {
        assert_eq!(
            (self.code, self.out.as_str(), self.err.lines().count()),
            (Some(1), "", 1),
            "{self:?}"
        );
        assert!(phrases.iter().all(|phrase| self.err.contains(phrase)), "{}", self.err);
    }
}

pub(crate) fn run(disk: &OnDisk, words: &str) -> Outcome {
    command(disk, words).output().unwrap().into()
}

/// Runs with `input` coming through a pipe.
pub(crate) fn run_piped(disk: &OnDisk, words: &str, input: &[u8]) -> Outcome {
    let mut child = command(disk, words).stdin(Stdio::piped()).spawn().unwrap();
    let mut pipe = child.stdin.take().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(move || pipe.write_all(input).unwrap());
        child.wait_with_output().unwrap().into()
    })
}

pub(crate) fn put(disk: &OnDisk, name: &str, contents: impl AsRef<[u8]>) {
    std::fs::write(disk.directory().join(name), contents).unwrap();
}
