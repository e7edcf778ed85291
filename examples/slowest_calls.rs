//! Prints the ten slowest calls in a trace of Intel PT or ETM.
//!
//!     cargo run --example slowest_calls [FILE [SYMFS]]

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hwtrace::{Finder, Recording};
use hwtrace_analysis::calls::Tracker;

const BUNDLED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/data/shop");

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut paths = Vec::from_iter(std::env::args_os().skip(1));
    if paths.is_empty() {
        paths = vec![format!("{BUNDLED}/pt.data").into(), format!("{BUNDLED}/symfs").into()];
    }
    let finder = paths.get(1).into_iter().fold(Finder::new(), Finder::symfs);
    let recording = Recording::open(&paths[0]).map_err(|it| it.to_string())?.with_finder(finder);

    let mut slowest = BinaryHeap::new();
    let gaps = Tracker::new(&recording.query()).for_each(|call, exit| {
        let (Some(function), Some(start)) = (call.function(), call.start()) else { return };
        if let Some(duration) = call.duration().filter(|_| call.is_whole(exit)) {
            slowest.push(Reverse((duration, start, call.stack().thread(), function)));
        }
        if slowest.len() > 10 {
            slowest.pop();
        }
    });
    for Reverse((duration, start, thread, function)) in slowest.into_sorted_vec() {
        let tid = thread.map_or("?".to_owned(), |thread| thread.tid().to_string());
        let name = function.symbol().unwrap_or("?").escape_debug();
        println!("{duration:>10.2?}  at {start} s in thread {tid}  {name}");
    }
    eprintln!("{gaps}");
    Ok(())
}
