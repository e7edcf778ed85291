//! For tests that need something of the machine that they run on.

use std::env;
use std::fmt::Display;
use std::io::{self, Write};
use std::process::Command;

/// Something that a machine may lack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// `perf`: the perf command.
    Perf,
    /// `events`: a kernel that lets us open software events on our own processes.
    Events,
    /// `system`: the right to watch whole CPUs and the kernel.
    System,
    /// `probes`: hardware breakpoints, and uprobes with the right to open them.
    Probes,
    /// `conversion`: a kernel that relates the CPU's counter to perf time.
    Conversion,
    /// `counters`: a hardware PMU that counts cycles.
    Counters,
    /// `guest`: a machine that is thrown away afterwards, whose settings a test may change.
    Guest,
    /// `spe`: the stand-in SPE driver.
    Spe,
    /// `coresight`: the stand-in CoreSight tracers and sinks.
    CoreSight,
    /// `opencsd`: OpenCSD's `trc_pkt_lister`.
    OpenCsd,
    /// `libipt`: a C compiler and Intel's PT decoder library.
    Libipt,
    /// `node`: Node.js.
    Node,
    /// `go`: Go's tools.
    Go,
    /// `compiler`: `cc`, `g++`, `rustc`, `aarch64-linux-gnu-gcc` and `objcopy`.
    Compiler,
    /// `namespaces`: `unshare`, and the right to make user namespaces.
    Namespaces,
}

/// Says that the current test is skipped, and why. The test should then return.
///
/// # Panics
///
/// If `HWTRACE_REQUIRE`, a list such as `perf,events`, says that this machine has what is needed.
pub fn skip(need: Need, why: impl Display) {
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test");
    assert!(!is_promised(need), "{test} needs {need:?}, which this machine should have: {why}");
    // Writing to the stream itself gets past the test harness, which hides what passing tests print.
    _ = writeln!(io::stderr(), "skipped {test}: {why}");
}

/// The value, or `None` after [`skip`]ping with the error as the reason.
pub fn or_skip<T>(need: Need, result: Result<T, impl Display>) -> Option<T> {
    result.map_err(|why| skip(need, why)).ok()
}

/// Whether `HWTRACE_REQUIRE` lists this need.
pub fn is_promised(need: Need) -> bool {
    let (promised, name) = (env::var("HWTRACE_REQUIRE").unwrap_or_default(), format!("{need:?}"));
    promised.split(',').any(|promise| promise.eq_ignore_ascii_case(&name))
}

/// A command for the `hwtrace` binary that cargo built at `built`.
///
/// In a guest the binary lies at `HWTRACE_BIN`. Under user-mode emulation it runs through `HWTRACE_RUNNER`.
pub fn hwtrace(built: &str) -> Command {
    let binary = env::var_os("HWTRACE_BIN").unwrap_or_else(|| built.into());
    let Some(runner) = env::var_os("HWTRACE_RUNNER") else { return Command::new(binary) };
    let mut command = Command::new(runner);
    command.arg(binary);
    command
}
