//! Samples its own registers and stack, and unwinds them, in memory, with no file and no perf.
//!
//!     cargo run --release --example unwind_self

#[cfg(target_os = "linux")]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    use std::collections::BTreeMap;

    use hwtrace_record::{CallGraph, Recorder, event::current_thread};

    let recorder =
        Recorder::new().events("cpu-clock/period=5000000/u").call_graph(CallGraph::DWARF);
    let ready = recorder.threads([current_thread()]).per_thread(true).open()?;
    let session = ready.start_file(std::io::Cursor::new(Vec::new()))?;
    // The ring holds this much. For longer work, call `session.step()` on another thread.
    let start = std::time::Instant::now();
    while start.elapsed().as_millis() < 150 {
        work::bake();
    }
    let (memory, _) = session.finish()?;

    let recording = hwtrace::Recording::from_bytes(memory.get_ref())?;
    let (mut stacks, mut counts) = (recording.stacks(), BTreeMap::<String, u32>::new());
    for row in recording.rows() {
        let Some(stack) = row.as_sample().and_then(|sample| stacks.of(sample)) else { continue };
        let symbols = stack.frames().iter().filter_map(|it| recording.symbol(it.lookup_address()));
        let own: Vec<_> =
            symbols.filter_map(|it| it.name().strip_prefix("unwind_self::")).rev().collect();
        *counts.entry(format!("{} ({})", own.join(" > "), stack.end())).or_default() += 1;
    }
    counts.iter().for_each(|(calls, count)| println!("{count:4} {calls}"));
    match counts.keys().any(|calls| calls.contains("bake > work::knead > work::stir")) {
        true => Ok(()),
        false => Err("no sample shows `knead` calling `stir`".into()),
    }
}

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("recording needs Linux");
}

/// Each function uses its callee's result, so that no call becomes a jump.
#[cfg(target_os = "linux")]
mod work {
    use std::hint::black_box;

    #[inline(never)]
    pub(crate) fn bake() {
        black_box(knead() ^ stir(50_000));
    }

    #[inline(never)]
    fn knead() -> u32 {
        black_box(stir(150_000))
    }

    #[inline(never)]
    fn stir(mut turns: u32) -> u32 {
        let mut mix = 1u32;
        while turns > 0 {
            (mix, turns) = (black_box(mix.wrapping_mul(31) ^ turns), turns - 1);
        }
        mix
    }
}
