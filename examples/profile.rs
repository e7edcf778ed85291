//! Runs a command, and prints its hottest functions: a profiler, in memory and on all cores.
//!
//!     cargo run --release --example profile -- COMMAND [ARGUMENT...]

#[cfg(target_os = "linux")]
fn main() -> std::process::ExitCode {
    profiler::run().inspect_err(|error| eprintln!("{error}")).map_or(1, |()| 0).into()
}

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("recording needs Linux");
}

#[cfg(target_os = "linux")]
mod profiler {
    use std::cmp::Reverse;
    use std::collections::{HashMap, HashSet};
    use std::error::Error;
    use std::io::Cursor;
    use std::process::Command;

    use hwtrace::{Address, Recording};
    use hwtrace_record::{CallGraph, Recorder};

    const TOP: usize = 15;

    /// By binary and function: the nanoseconds in the function itself, and with it on the stack.
    type Counts<'r> = HashMap<(&'r str, &'r str), (u64, u64)>;

    pub(crate) fn run() -> Result<(), Box<dyn Error>> {
        let mut words = std::env::args_os().skip(1);
        let mut command = Command::new(words.next().ok_or("name a command to profile")?);
        command.args(words);

        let recorder = Recorder::new().events("cpu-clock:u").call_graph(CallGraph::DWARF);
        let session = recorder.command(command).open()?.start_file(Cursor::new(Vec::new()))?;
        let (memory, summary) = session.run()?;
        let recording = Recording::from_bytes(memory.get_ref())?;

        let mut ranked = Vec::from_iter(count(&recording));
        ranked.sort_unstable_by_key(|&(name, counts)| (Reverse(counts), name));
        println!("{summary}\nself ms total ms  function");
        for ((binary, function), (own, total)) in ranked.into_iter().take(TOP) {
            let [own, total] = [own, total].map(|nanos| nanos as f64 / 1e6);
            println!(
                "{own:7.1} {total:8.1}  {} ({})",
                function.escape_debug(),
                binary.escape_debug()
            );
        }
        recording.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));
        Ok(())
    }

    fn count<'r>(recording: &'r Recording<'_>) -> Counts<'r> {
        let name = |address: Address| {
            let location = recording.locate(address);
            let function = location.and_then(|it| it.symbol()).map_or("?", |it| it.name());
            (location.map_or("?", |it| it.file().name()), function)
        };
        let (counts, _) = recording.query().fold(
            // Each thread has its own unwinder, which learns as it goes.
            || (Counts::new(), recording.stacks()),
            |(counts, stacks), row| {
                let Some(stack) = row.as_sample().and_then(|it| stacks.of(it)) else { return };
                // A function that calls itself is counted once.
                let mut seen = HashSet::new();
                for (depth, frame) in stack.frames().iter().enumerate() {
                    let name = name(frame.lookup_address());
                    let (own, total) = counts.entry(name).or_default();
                    *own += row.profile_weight() * u64::from(depth == 0);
                    *total += row.profile_weight() * u64::from(seen.insert(name));
                }
            },
            |(mut counts, stacks), (others, _)| {
                for (name, more) in others {
                    let (own, total) = counts.entry(name).or_default();
                    (*own, *total) = (*own + more.0, *total + more.1);
                }
                (counts, stacks)
            },
        );
        counts
    }
}
