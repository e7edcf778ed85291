//! Shows a running process's hottest functions, each second until it ends.
//!
//!     cargo run --release --example top -- PID

#[cfg(target_os = "linux")]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    let pid = std::env::args().nth(1).ok_or("give the id of a process")?.parse()?;
    let ready = hwtrace_record::Recorder::new().events("cpu-clock:u").processes([pid]).open()?;

    let mut live = hwtrace::Live::new().interval(std::time::Duration::from_secs(1));
    let take = |bytes: &[u8]| live.push(bytes).map(|()| show(&mut live));
    let (_, summary) = ready.start_callback(take)?.run()?;
    live.end()?;
    show(&mut live);
    println!("{summary}");
    Ok(())
}

/// Prints each second that is complete.
#[cfg(target_os = "linux")]
fn show(live: &mut hwtrace::Live) {
    while let Some(second) = live.take() {
        let mut nanos = std::collections::BTreeMap::<&str, u64>::new();
        for row in second.rows().filter(|row| row.as_sample().is_some()) {
            let function = second.symbol(row.ip()).map_or("[unknown]", |symbol| symbol.name());
            *nanos.entry(function).or_default() += row.profile_weight();
        }
        let mut ranked = Vec::from_iter(nanos);
        ranked.sort_by_key(|&(_, nanos)| std::cmp::Reverse(nanos));
        println!("\n  % CPU  function");
        for (function, nanos) in ranked.into_iter().take(10) {
            println!("{:7.1}  {}", nanos as f64 / 1e7, function.escape_debug());
        }
    }
}

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("recording needs Linux");
}
