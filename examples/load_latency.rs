//! Ranks functions by the latency of their loads, in a recording of Arm SPE or of `perf mem record`.
//!
//!     cargo run --example load_latency [FILE [SYMFS]]

use hwtrace::spe::OperationKind;
use hwtrace::{Filter, Finder, Recording};
use hwtrace_analysis::Profiler;

const BUNDLED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/data/server");

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut paths = Vec::from_iter(std::env::args_os().skip(1));
    if paths.is_empty() {
        paths = vec![format!("{BUNDLED}/spe.data").into(), format!("{BUNDLED}/symfs").into()];
    }
    let finder = paths.get(1).map_or_else(Finder::new, |symfs| Finder::new().symfs(symfs));
    let recording = Recording::open(&paths[0]).map_err(|it| it.to_string())?.with_finder(finder);

    let loads = recording.query().filter(Filter::new().ops([OperationKind::Load]));
    let mut profile = Profiler::new(&loads).top(10).function_latencies();
    println!(" loads    mean   p50   p99  function");
    for entry in &mut profile {
        let Some(mean) = entry.totals().mean_latency() else { continue };
        let Some(cycles) = entry.latencies().and_then(|it| it.total) else { continue };
        let count = entry.totals().samples();
        let name = entry.key().symbol().unwrap_or("[unknown]").escape_debug();
        println!("{count:6} {mean:7.1} {:5} {:5}  {name}", cycles.p50, cycles.p99);
    }
    eprintln!("{}", profile.gaps());
    profile.check()?;
    Ok(recording.check()?)
}
