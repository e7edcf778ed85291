//! Traces two regions of its own code with Intel PT or CoreSight, and counts the edges of each.
//!
//!     cargo run --release --example region

#[cfg(target_os = "linux")]
fn main() -> std::process::ExitCode {
    regions::run().inspect_err(|error| eprintln!("{error}")).map_or(1, |()| 0).into()
}

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("recording needs Linux");
}

#[cfg(target_os = "linux")]
mod regions {
    use std::collections::BTreeMap;
    use std::error::Error;
    use std::hint::black_box;

    use hwtrace::{Live, Recording};
    use hwtrace_record::{Recorder, Regions};

    const EVENT: &str = if cfg!(target_arch = "x86_64") { "intel_pt//u" } else { "cs_etm//u" };

    pub(crate) fn run() -> Result<(), Box<dyn Error>> {
        let mut regions = Regions::open(Recorder::new().events(EVENT))?;
        // One `Live` for all regions decodes their code only once.
        let mut live = Live::new();
        for limit in [10_000, 20_000] {
            regions.start()?;
            let longest = (1..black_box(limit)).map(collatz).max();
            live.push(&regions.stop()?)?;
            live.flush();

            println!("below {limit}, the longest way to 1 has {} steps", longest.unwrap_or(0));
            while let Some(recording) = live.take() {
                for (function, edges) in edges_by_function(&recording) {
                    println!("{edges:10} edges in {function}");
                }
            }
        }
        println!("{}", regions.summary());
        Ok(())
    }

    fn edges_by_function<'r>(recording: &'r Recording<'_>) -> BTreeMap<&'r str, u64> {
        recording.query().fold_edges(
            BTreeMap::new,
            |counts, edge| {
                if let Some(function) = recording.symbol(edge.ip()) {
                    *counts.entry(function.name()).or_default() += edge.count();
                }
            },
            |_, gap| eprintln!("{gap}"),
            |mut counts, others| {
                others
                    .into_iter()
                    .for_each(|(name, more)| *counts.entry(name).or_default() += more);
                counts
            },
        )
    }

    #[inline(never)]
    fn collatz(mut number: u64) -> u32 {
        let mut steps = 0;
        while number != 1 {
            number = if number & 1 == 0 { number / 2 } else { 3 * number + 1 };
            steps += 1;
        }
        steps
    }
}
