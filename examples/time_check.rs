//! Checks that the CPU's counter and perf's records agree on the time.
//!
//! A thread renames itself, reads the counter, and renames itself again. The reading must lie
//! between the kernel's two COMM records, both as a time and as a count.
//!
//!     cargo run --example time_check
//!
//! The exit status is 0 if it always did, 1 if not, and 2 if this machine cannot tell.

use std::error::Error;
use std::process::ExitCode;

const ROUNDS: u32 = 1000;

fn main() -> ExitCode {
    match rounds_in_order() {
        Ok(rounds) => {
            println!("the counter lay between the records {rounds} times of {ROUNDS}");
            ExitCode::from(u8::from(rounds != ROUNDS))
        }
        Err(error) => {
            eprintln!("nothing was checked: {error}");
            ExitCode::from(2)
        }
    }
}

#[cfg(target_os = "linux")]
fn rounds_in_order() -> Result<u32, Box<dyn Error>> {
    use hwtrace_abi::{AttrFlags, Record, SampleType};
    use hwtrace_event::{AttrBuilder, Event, Target, raw_counter};

    let attr = AttrBuilder::dummy().user_only().flags(AttrFlags::COMM).sample(SampleType::TIME);
    let event = Event::open(&attr.build(), Target::ThisThread)?;
    let mut ring = event.map_data(4096)?;
    let conversion = ring.page().conversion()?;
    println!("the counter runs at {} Hz", conversion.frequency());

    let rename = |name| std::fs::write("/proc/thread-self/comm", name);
    let mut rounds = 0;
    for _ in 0..ROUNDS {
        rename("before")?;
        let counter = raw_counter().ok_or("this architecture's counter cannot be read")?;
        rename("after")?;

        let mut times = Vec::new();
        for raw in ring.read()?.records() {
            times.extend(Record::parse(&raw, event.attr())?.origin.time);
        }
        let [before, after] = times[..] else {
            return Err("two renames gave no two records".into());
        };

        let in_time = (before..=after).contains(&conversion.time(counter));
        let counts = conversion.counter(before)..=conversion.counter(after);
        rounds += u32::from(in_time && counts.contains(&conversion.extend(counter)));
    }
    Ok(rounds)
}

#[cfg(not(target_os = "linux"))]
fn rounds_in_order() -> Result<u32, Box<dyn Error>> {
    Err("only Linux has perf events".into())
}
