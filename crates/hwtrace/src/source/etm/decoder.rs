//! Decodes a piece, with the code of the thread that runs as it is at each moment.

use hwtrace_etm::flow::{Decoder, Error, ErrorKind, Event};
use hwtrace_flow::{BranchKind, Cache};
use hwtrace_pt::Payload;

use super::attribution::{Attribution, Setup, View};
use super::seam::{Cut, Seams};
use super::stream::{Cursor, Next};
use crate::batch::Columns;
use crate::branch::{LinearRun, PtWriteRow};
use crate::context::Context;
use crate::excerpt::{Gate, Verdict};
use crate::gap::{Gap, GapReason};
use crate::machine;
use crate::row::Row;
use crate::source::flow::Item;
use crate::source::piece::{Piece, Worker};
use crate::timeline::Setting;

/// How many bytes are taken out of frames at a time.
const STRIDE: usize = 4096;

/// A place where a piece can start.
#[derive(Clone, Debug)]
pub(super) struct Start<'r> {
    pub(super) cursor: Cursor<'r>,
    /// The offset of an A-sync a little after the cursor, unless that is at the start of a capture.
    pub(super) sync: Option<u64>,
    pub(super) key: u64,
}

pub(super) struct EtmPiece<'r> {
    setup: Setup<'r>,
    first_key: u64,
    cursor: Cursor<'r>,
    /// The bytes that have been read, how many of them have been decoded, and what follows them.
    bytes: Vec<u8>,
    used: usize,
    next: Option<Next>,
    /// The offset in the stream of the decoder's first byte, and of the first since it was last ended.
    base: u64,
    run_start: u64,
    /// Whether a barrier has been passed that no bytes of this tracer have followed yet.
    is_after_barrier: bool,
    /// Whether one has had its gap, which stands for the bytes up to the next A-sync too.
    has_told_barrier: bool,
    decoder: Decoder,
    seams: Seams,
    gate: Option<Gate<'r>>,
    attribution: Attribution<'r>,
    context: Option<hwtrace_etm::Context>,
    view: View<'r>,
    /// The instructions since the last row.
    carried: LinearRun,
}

impl<'r> Piece<'r> for EtmPiece<'r> {
    fn first_key(&self) -> u64 {
        self.first_key
    }

    fn decode(&mut self, out: &mut Columns<'r>, limit: usize, worker: &mut Worker<'_>) -> bool {
        let (cache, generation, mut counting) = worker.flow(self.setup.machine);
        while !self.seams.is_done() && out.cost() < limit && !machine::is_full(cache.graph()) {
            let (setting, Some(item)) = (self.view.setting, self.next(cache)) else { continue };
            let Some(walk) = self.seams.emits(&item, self.decoder.walk()) else { continue };
            let context = self.row_context(setting);
            if let Some(gate) = &mut self.gate {
                let when = (context, self.attribution.counter);
                let verdict = gate.judge(item.key(when));
                if let Verdict::Late(gap) = verdict {
                    out.push(Row::Gap(gap));
                }
                if verdict == Verdict::Stop {
                    self.seams.stop();
                    break;
                } else if verdict != Verdict::Emit {
                    item.skip((walk, cache), &mut self.carried);
                    continue;
                }
            }
            // With no times at all, a thread that moves between CPUs still keeps its order.
            out.last_key =
                out.last_key.max(self.cursor.stretches[self.cursor.capture].record.unwrap_or(0));
            match counting.as_deref_mut() {
                Some(counting) => item.count((walk, cache), context, counting, out),
                None => item.push(
                    (walk, cache),
                    (context, self.attribution.counter),
                    &mut self.carried,
                    out,
                ),
            }
        }
        out.set_graph(cache.graph(), generation);
        !self.seams.is_done()
    }
}

impl<'r> EtmPiece<'r> {
    pub(super) fn new(setup: Setup<'r>, Start { cursor, sync, key }: Start<'r>, end: Cut) -> Self {
        let base = sync.unwrap_or(cursor.offset);
        Self {
            setup,
            first_key: key,
            bytes: Vec::new(),
            used: 0,
            next: None,
            base,
            run_start: base,
            is_after_barrier: false,
            has_told_barrier: false,
            decoder: Decoder::new(setup.config).without_cycles(),
            seams: Seams::new(sync.is_some(), end),
            gate: setup.machine.excerpt.as_deref().map(|excerpt| Gate::new(excerpt, setup.cpu)),
            attribution: Attribution::new(setup, &cursor.stretches, cursor.capture),
            context: None,
            view: View::unknown(setup.machine),
            carried: LinearRun::default(),
            cursor,
        }
    }

    fn row_context(&self, setting: Setting) -> Context {
        Context::new(self.attribution.time(), self.setup.cpu, setting)
    }

    /// Takes one step, which may give an item.
    fn next(&mut self, cache: &mut Cache) -> Option<Item> {
        let mut input = &self.bytes[self.used..];
        let event = self.decoder.decode(&mut input, cache, &self.view);
        self.used = self.bytes.len() - input.len();
        if let Some(event) = event {
            return self.interpret(event);
        }
        self.decoder
            .last_async()
            .inspect(|offset| self.seams.reach_sync(self.base + offset, false));
        match self.next.take() {
            None | Some(Next::More) => self.read(),
            // The decoder has given its last events only once it has been ended.
            Some(next)
                if std::mem::replace(&mut self.run_start, self.cursor.offset)
                    < self.cursor.offset =>
            {
                self.decoder.end();
                self.next = Some(next);
                None
            }
            Some(Next::Barrier) => {
                self.is_after_barrier = true;
                self.begin_run();
                None
            }
            Some(Next::CutFrame) if self.cursor.offset > self.cursor.capture_offset => {
                self.next = Some(Next::End);
                Some(self.gap(GapReason::CutRecord, self.cursor.offset, None))
            }
            // Even if no byte that is left is known to be its own, the CPU that emptied the sink has lost some.
            Some(next) if self.is_after_barrier && self.has_emptied_sink() => {
                (self.next, self.is_after_barrier) = (Some(next), false);
                Some(self.gap(GapReason::Overwritten, self.cursor.offset, None))
            }
            Some(Next::End | Next::CutFrame) => {
                self.cursor.next_capture();
                self.seams.reach_capture(self.cursor.capture);
                self.attribution =
                    Attribution::new(self.setup, &self.cursor.stretches, self.cursor.capture);
                (self.is_after_barrier, self.carried) = Default::default();
                self.begin_run();
                None
            }
        }
    }

    fn has_emptied_sink(&self) -> bool {
        self.setup.cpu.is_some() && self.setup.cpu == self.cursor.stretches[self.cursor.capture].cpu
    }

    fn begin_run(&mut self) {
        (self.context, self.view) = (None, View::unknown(self.setup.machine));
        self.has_told_barrier = false;
    }

    fn read(&mut self) -> Option<Item> {
        let start = self.cursor.offset;
        self.bytes.clear();
        if let Some(gate) = &mut self.gate {
            gate.enter(self.cursor.written(gate.excerpt));
        }
        self.next = Some(self.cursor.read(STRIDE, |bytes| self.bytes.extend_from_slice(bytes)));
        self.used = self.bytes.len().min(self.base.saturating_sub(start) as usize);
        let follows_barrier = !self.bytes.is_empty() && std::mem::take(&mut self.is_after_barrier);
        self.has_told_barrier |= follows_barrier;
        follows_barrier.then(|| self.gap(GapReason::Overwritten, start, None))
    }

    fn interpret(&mut self, event: Event) -> Option<Item> {
        match event {
            Event::Walk => return Some(Item::Walk),
            Event::Edge(edge, context) => {
                // Tracing may stop with no branch, and start again in another thread.
                if edge.kind() == Some(BranchKind::TraceStart) {
                    self.carried = LinearRun::default();
                }
                let ip = edge.ip().map(|ip| self.view.address(ip));
                let there = self.attribution.view(context, edge.target());
                // What follows in the old context, such as a gap, is still the old thread's.
                if Some(context) == self.context {
                    self.view = there;
                }
                return Some(Item::Edge(
                    edge,
                    ip,
                    edge.target().map(|target| there.address(target)),
                ));
            }
            Event::Instrumentation(value) => {
                let (context, counter) =
                    (self.row_context(self.view.setting), self.attribution.counter);
                return Some(Item::PtWrite(PtWriteRow {
                    context,
                    counter,
                    ip: None,
                    payload: Payload::U64(value),
                }));
            }
            Event::Error(error) if error.kind() == ErrorKind::NoSync && self.has_told_barrier => {}
            Event::Error(error) => return Some(self.error(error)),
            Event::Context(context) => self.context = Some(context),
            Event::Time(counter) => self.attribution.counter = Some(counter),
            Event::Sync { offset, context, .. } => {
                (self.context, self.attribution.counter) = (Some(context), None);
                self.seams.reach_sync(self.base + offset, true);
            }
            Event::Resume(_) => {}
            _ => return None,
        }
        self.view = self.attribution.view(self.context?, self.decoder.ip());
        None
    }

    fn error(&self, error: Error) -> Item {
        let reason = match error.kind() {
            ErrorKind::BadPacket => GapReason::BadPacket,
            ErrorKind::CutPacket => GapReason::CutRecord,
            ErrorKind::NoSync => GapReason::NoAsync,
            ErrorKind::Overflow => GapReason::Overflow,
            ErrorKind::DataTrace => GapReason::DataTrace,
            ErrorKind::MissingCode => GapReason::MissingCode,
            ErrorKind::BadInstruction => GapReason::BadInstruction,
            ErrorKind::UnknownReturn => GapReason::UnknownReturn,
            ErrorKind::UnknownPath => GapReason::UnknownPath,
            _ => GapReason::Mismatch,
        };
        self.gap(reason, self.base + error.offset(), error.ip())
    }

    fn gap(&self, reason: GapReason, offset: u64, ip: Option<u64>) -> Item {
        Item::Gap(Gap {
            time: self.attribution.time(),
            cpu: self.setup.cpu,
            setting: self.view.setting,
            ip: ip.map(|ip| self.view.address(ip)),
            ..Gap::new(reason, self.cursor.file_offset(offset))
        })
    }
}
