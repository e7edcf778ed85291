//! Profiles one of its own functions with Arm SPE, in memory, with no file and no perf.
//!
//!     cargo run --release --example spe_self

#[cfg(target_os = "linux")]
fn main() -> std::process::ExitCode {
    profile::run().inspect_err(|error| eprintln!("{error}")).map_or(1, |()| 0).into()
}

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("recording needs Linux");
}

#[cfg(target_os = "linux")]
mod profile {
    use std::collections::BTreeMap;
    use std::error::Error;
    use std::hint::black_box;
    use std::io::Cursor;
    use std::time::{Duration, Instant};

    use hwtrace::Recording;
    use hwtrace_record::{Recorder, event::current_thread};

    pub(crate) fn run() -> Result<(), Box<dyn Error>> {
        let table: Vec<usize> =
            (0..1 << 20).map(|index: usize| index.wrapping_mul(0x9e37_79b5) % (1 << 20)).collect();

        let recorder =
            Recorder::new().events("arm_spe/load_filter=1/u").threads([current_thread()]);
        let session = recorder.per_thread(true).open()?.start_file(Cursor::new(Vec::new()))?;
        // The rings hold this much. For longer work, call `session.step()` on another thread.
        let start = Instant::now();
        while start.elapsed() < Duration::from_millis(200) {
            black_box(chase(&table));
        }
        let (memory, summary) = session.finish()?;
        println!("{summary}");

        let recording = Recording::from_bytes(memory.get_ref())?;
        let mut by_offset = BTreeMap::<u64, (u64, u64)>::new();
        for row in recording.rows() {
            if let Some(location) = recording.locate(row.ip())
                && location.symbol().is_some_and(|symbol| symbol.name().ends_with("::chase"))
                && let Some((offset, latency)) =
                    location.offset().zip(row.as_spe().and_then(|op| op.total_latency()))
            {
                let (loads, cycles) = by_offset.entry(offset).or_default();
                (*loads, *cycles) = (*loads + 1, *cycles + u64::from(latency));
            }
        }
        for (offset, (loads, cycles)) in &by_offset {
            println!("chase+{offset:<#6x} {loads:6} loads, {:4} cycles each", cycles / loads);
        }
        if by_offset.is_empty() { Err("no load of `chase` was sampled".into()) } else { Ok(()) }
    }

    /// Each load's address comes from the one before, so none can start early.
    #[inline(never)]
    fn chase(table: &[usize]) -> usize {
        let (mut index, mut steps) = (1, 0);
        while steps < 100_000 {
            (index, steps) = (table[index], steps + 1);
        }
        index
    }
}
