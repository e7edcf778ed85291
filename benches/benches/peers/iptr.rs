//! iptr, which turns Intel PT into a fuzzer's coverage map.

use std::cell::RefCell;
use std::convert::Infallible;
use std::env;
use std::fs::{self, File};
use std::hint::black_box;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, anyhow};
use hwtrace::pt::flow::{Code, EdgeCounts};
use hwtrace::pt::{BranchKind, Config, Packet, Packets};
use hwtrace::symbols::{Binary, LinkAddress};
use hwtrace_file::Map;
use iptr_decoder::DecodeOptions;
use iptr_edge_analyzer::control_flow_handler::fuzz_bitmap::FuzzBitmapControlFlowHandler;
use iptr_edge_analyzer::{ControlFlowTransitionKind, EdgeAnalyzer, HandleControlFlow, ReadMemory};

use crate::Options;
use crate::bare::{Bare, WARM_BYTES, psbs};
use crate::race::{Job, Kind, Line, Race, field, untotalled};

/// The first argument with which this program is iptr's command.
const SERVE: &str = "--be-iptr";
/// AFL's size.
const MAP_BYTES: usize = 1 << 16;
/// How many small traces a fuzzer's loop decodes, so that its milliseconds are microseconds for each.
const RUNS: usize = 1000;
/// What both sides can count.
const INDIRECT: [BranchKind; 3] =
    [BranchKind::IndirectJump, BranchKind::IndirectCall, BranchKind::Return];

/// If this program was started as the peer of the command, maps a trace's coverage and says how it went.
pub(crate) fn serve() -> Option<Result<()>> {
    let [_, mode, trace, elf] = <[_; 4]>::try_from(Vec::from_iter(env::args_os())).ok()?;
    (mode == SERVE).then(|| {
        let code = Binary::from_elf(Map::new(File::open(elf)?)?)?;
        let mut analyzer = EdgeAnalyzer::new(coverage(), Elf(code.into()));
        decode(&mut analyzer, &Map::new(File::open(trace)?)?)
    })
}

pub(crate) fn races<'a>(input: &'a Bare, options: &Options) -> Result<Vec<Race<'a>>> {
    let code = Elf(Binary::from_elf(fs::read(&input.elf)?)?.into());
    let mut races = Vec::new();
    for (name, bytes) in [("warm", WARM_BYTES * options.scale), ("cold", 0.0)] {
        let trace = input.repeated(options, name, bytes)?;
        let theirs = Line::new(env::current_exe()?).words(SERVE).with([&trace, &input.elf]);
        let ours = |words| input.ours(options, words, &trace);
        let counted = ours("report --by edge --format jsonl").sum(indirect_in_row);
        races.push(Race {
            kind: Kind::Command,
            work: format!("`report --by edge -j 1`, {name}"),
            peer: "iptr",
            timed: [ours("report --by edge -j 1").job(), theirs.job()],
            totals: Some(("indirect branches", [counted, code.total_of_file(&trace)])),
        });
    }
    races.push(fuzzers_loop(&input.trace, code));
    Ok(races)
}

/// Each stretch from one PSB to the next stands for one run. Both decoders keep what they learn.
fn fuzzers_loop(trace: &[u8], code: Elf) -> Race<'_> {
    let bounds: Vec<_> = psbs(trace).chain([trace.len()]).collect();
    let runs = bounds.windows(2).map(|it| &trace[it[0]..it[1]]);
    let runs: Rc<[_]> = runs.cycle().take(RUNS).collect();

    let ours = {
        let (runs, code, counts) = (runs.clone(), code.clone(), RefCell::new(EdgeCounts::new()));
        Rc::new(move || {
            let (counts, mut total) = (&mut *counts.borrow_mut(), 0);
            for run in &*runs {
                counts.reset();
                counts.add(Config::new().return_compression(false), run, &code, |_| {});
                let indirect = counts.iter().filter(|(it, _)| {
                    !it.stops() && it.kind().is_some_and(|kind| INDIRECT.contains(&kind))
                });
                total += indirect.map(|(_, count)| count).sum::<u64>();
            }
            Ok(total)
        })
    };
    let theirs = {
        let (runs, analyzer) = (runs.clone(), EdgeAnalyzer::new(coverage(), code.clone()));
        let analyzer = RefCell::new(analyzer);
        move || runs.iter().try_for_each(|run| decode(&mut analyzer.borrow_mut(), run))
    };
    // A failure shows again when the race is run.
    _ = (ours(), theirs());
    let timed = ours.clone();
    Race {
        kind: Kind::Library,
        work: format!("a fuzzer's loop, {RUNS} runs"),
        peer: "iptr",
        timed: [untotalled(move || timed()), Box::new(theirs)],
        totals: Some((
            "indirect branches",
            [Box::new(move || ours()), Box::new(move || code.total(&runs))],
        )),
    }
}

fn indirect_in_row(line: &[u8]) -> Option<u64> {
    let row: serde_json::Value = serde_json::from_slice(line).ok()?;
    let is_counted =
        INDIRECT.iter().any(|it| row["type"] == it.name()) && !row["target_dso"].is_null();
    field(line, "count").filter(|_| is_counted)
}

fn coverage() -> FuzzBitmapControlFlowHandler<Vec<u8>> {
    FuzzBitmapControlFlowHandler::new(vec![0; MAP_BYTES], None)
}

fn decode<H>(analyzer: &mut EdgeAnalyzer<H, Elf>, trace: &[u8]) -> Result<()>
where
    H: HandleControlFlow<Error: 'static>,
{
    let outcome = iptr_decoder::decode(trace, DecodeOptions::default(), analyzer);
    black_box(analyzer.handler());
    outcome.map_err(|error| anyhow!("{error:?}"))
}

/// Code that ran at its link addresses.
#[derive(Clone)]
struct Elf(Rc<Binary>);

impl Elf {
    fn at(&self, address: u64, size: usize) -> Option<&[u8]> {
        self.0.code(LinkAddress(address)).map(|code| &code[..code.len().min(size)])
    }

    /// The indirect branches and returns that iptr follows within the code.
    fn total(&self, traces: &[&[u8]]) -> Result<u64> {
        let mut analyzer = EdgeAnalyzer::new(Arrivals(self.clone(), 0), self.clone());
        traces.iter().try_for_each(|trace| decode(&mut analyzer, trace))?;
        // iptr reports the first indirect branch after a PSB as it does a start of tracing.
        let packets = traces.iter().flat_map(|trace| Packets::new(trace));
        let starts = packets.filter(|span| matches!(span.packet(), Some(Packet::TipPge(_))));
        Ok(analyzer.handler().1.saturating_sub(starts.count() as u64))
    }

    fn total_of_file<'a>(&self, path: &Path) -> Job<'a, u64> {
        let (code, path) = (self.clone(), path.to_owned());
        Box::new(move || code.total(&[&Map::new(File::open(&path)?)?]))
    }
}

impl Code for Elf {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        let code = self.at(address, buffer.len()).unwrap_or_default();
        buffer[..code.len()].copy_from_slice(code);
        code.len()
    }
}

impl ReadMemory for Elf {
    type Error = Infallible;

    fn at_decode_begin(&mut self) -> Result<(), Infallible> {
        Ok(())
    }

    fn read_memory<T>(
        &mut self,
        address: u64,
        size: usize,
        callback: impl FnOnce(&[u8]) -> T,
    ) -> Result<T, Infallible> {
        // iptr follows a direct call out of the address filter before it sees that tracing has
        // stopped. An indirect jump there makes it wait for that packet.
        const JMP_RAX: &[u8] = &[0xff, 0xe0];
        Ok(callback(self.at(address, size).unwrap_or(JMP_RAX)))
    }
}

/// Counts the places in the code that packets lead to, which iptr never caches. The counts in its
/// coverage map wrap, and so give no total.
struct Arrivals(Elf, u64);

impl HandleControlFlow for Arrivals {
    type Error = Infallible;
    type CachedKey = ();

    fn at_decode_begin(&mut self) -> Result<(), Infallible> {
        Ok(())
    }

    fn on_new_block(
        &mut self,
        address: u64,
        kind: ControlFlowTransitionKind,
        _: bool,
    ) -> Result<(), Infallible> {
        use ControlFlowTransitionKind::{Indirect, NewBlock};
        self.1 += u64::from(matches!(kind, Indirect | NewBlock) && self.0.at(address, 1).is_some());
        Ok(())
    }

    fn cache_prev_cached_key(&mut self, (): ()) -> Result<(), Infallible> {
        Ok(())
    }

    fn take_cache(&mut self) -> Result<Option<()>, Infallible> {
        Ok(None)
    }

    fn clear_current_cache(&mut self) -> Result<(), Infallible> {
        Ok(())
    }

    fn on_reused_cache(&mut self, (): &(), _: u64) -> Result<(), Infallible> {
        Ok(())
    }

    fn should_clear_all_cache(&mut self) -> Result<bool, Infallible> {
        Ok(false)
    }
}
