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
        println!("\n  % CPU  function");
        for entry in hwtrace_analysis::Profiler::new(&second.query()).top(10).functions() {
            // The weight of `cpu-clock` is in nanoseconds.
            let percent = entry.weight() as f64 / 1e7;
            let function = entry.key().symbol().unwrap_or("[unknown]");
            println!("{percent:7.1}  {}", function.escape_debug());
        }
    }
}

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("recording needs Linux");
}
