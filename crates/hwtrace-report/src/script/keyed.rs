//! Rows as named values. JSON lines and CSV share one order of keys, and so cannot disagree.

use std::marker::PhantomData;

use hwtrace::abi::CpuMode;
use hwtrace::regs::Registers;
use hwtrace::spe::{Detail, Operation};
use hwtrace::{
    Address, Batch, BranchId, BranchRow, Branches, Gap, PtWriteRow, Row, SampleRow, SampledBranch,
    SpeRow, StackFrame, Stacks,
};

use super::calls::Call;
use super::memo::{Memo, Prefix};
use super::syntax::{Json, Syntax};
use super::{BranchKey, Formatter, MEMO_BYTES, Nature, Style, Who, each_spe, event_names};
use crate::buffer::Buffer;
use crate::nested::{self, list};

/// CSV's columns: those of every row, then each kind's own. New ones go at the end.
pub(super) const COLUMNS: [&[&str]; 7] = [COMMON, SPE, TARGET, SAMPLE, GAP, PT, LAST];
const COMMON: &[&str] = &[
    "kind", "time", "cpu", "pid", "tid", "comm", "ip", "symbol", "offset", "dso", "file", "line",
    "addr",
];
const SPE: &[&str] = &[
    "el",
    "op",
    "details",
    "vector_length",
    "tile_size",
    "events",
    "event_bits",
    "total_latency",
    "issue_latency",
    "translation_latency",
    "addr_tag",
    "phys_addr",
];
/// SPE's too, and PT's.
const TARGET: &[&str] =
    &["target", "target_symbol", "previous_target", "raw_source", "source", "counter"];
const SAMPLE: &[&str] =
    &["event", "period", "weight", "regs", "interrupt_regs", "branches", "stack", "stack_end"];
const GAP: &[&str] = &["reason", "file_offset", "count"];
const PT: &[&str] = &["type", "stops", "instructions", "payload"];
const LAST: &[&str] = &["dso_offset", "counts", "fields"];

#[derive(Clone)]
pub(super) struct Keyed<'r, S> {
    style: Style<'r>,
    threads: Memo<Who, 64>,
    opening: Prefix<128>,
    branches: Memo<BranchId, 192>,
    /// The branches that come alone, such as system calls.
    branch_rows: Memo<BranchKey, 192>,
    instructions: Memo<Option<Address>, 128>,
    dso_offsets: Memo<Option<Address>, 16>,
    targets: Memo<Option<Address>, 96>,
    natures: Memo<Nature, 128>,
    events: Memo<Option<usize>, 32>,
    frames: Memo<StackFrame, 128>,
    branch_ends: Memo<(Address, bool), 96>,
    syntax: PhantomData<S>,
}

impl<'r, S: Syntax> Keyed<'r, S> {
    pub(super) fn new(style: Style<'r>) -> Self {
        let bytes = MEMO_BYTES;
        Self {
            style,
            threads: Memo::new(bytes / 8),
            opening: Prefix::default(),
            branches: Memo::new(bytes),
            branch_rows: Memo::new(bytes / 4),
            instructions: Memo::new(bytes),
            dso_offsets: Memo::new(bytes / 4),
            targets: Memo::new(bytes / 2),
            natures: Memo::new(bytes / 8),
            events: Memo::new(bytes / 8),
            frames: Memo::new(bytes),
            branch_ends: Memo::new(bytes / 2),
            syntax: PhantomData,
        }
    }

    #[inline(always)]
    fn common(&mut self, kind: &str, row: &Row, addr: Option<Address>, out: &mut Buffer) {
        let style = self.style;
        Self::open(&mut self.threads, style, kind, row, out);
        self.instructions.write_next(row.ip(), out, |ip, out| {
            Self::place(style, ip.map(Address::value), ip, out)
        });
        S::address(out, "addr", addr.map(Address::value));
    }

    #[inline(always)]
    fn open(
        threads: &mut Memo<Who, 64>,
        style: Style<'_>,
        kind: &str,
        row: &Row,
        out: &mut Buffer,
    ) {
        out.str(S::OPEN).str(S::QUOTE).str(kind).str(S::QUOTE);
        S::number(out, "time", row.time().map(|time| time.0));
        S::number(out, "cpu", row.cpu().map(|cpu| cpu.0));
        threads.write(Who::of(row), out, |_, out| {
            S::number(out, "pid", row.pid().map(|pid| pid.0));
            S::number(out, "tid", row.tid().map(|tid| tid.0));
            S::name(out, "comm", style.recording.thread_name(row.thread()));
        });
    }

    fn place(style: Style<'_>, shown: Option<u64>, ip: Option<Address>, out: &mut Buffer) {
        let location = style.recording.locate(ip);
        S::address(out, "ip", shown);
        S::name(out, "symbol", location.and_then(|location| Some(location.symbol()?.name())));
        S::number(out, "offset", location.and_then(|location| location.offset()));
        S::name(out, "dso", location.map(|location| location.file().name()));
        if S::IS_KEYED {
            S::address(out, "dso_offset", style.dso_offset(ip));
        }
        let frame = style.source_line(location);
        S::name(out, "file", frame.as_ref().and_then(|frame| frame.file()));
        S::number(out, "line", frame.as_ref().and_then(|frame| frame.line()));
    }

    /// The `LAST` columns and the line's end. With keys, `dso_offset` came with the rest of its place.
    #[inline(always)]
    fn close(&mut self, ip: Option<Address>, sample: Option<&SampleRow>, out: &mut Buffer) {
        let style = self.style;
        if !S::IS_KEYED {
            self.dso_offsets
                .write(ip, out, |ip, out| S::address(out, "dso_offset", style.dso_offset(ip)));
        }
        match sample {
            Some(row) => {
                let counted = row.has_counts().then_some(row);
                S::nested(out, "counts", counted, |out, row| {
                    nested::counts(style.recording, row, out)
                });
                S::nested(out, "fields", style.recording.fields(row), nested::fields);
            }
            None => S::skip(out, LAST.len() - 1),
        }
        out.str(S::CLOSE);
    }

    fn pt_write(row: &PtWriteRow, out: &mut Buffer) {
        S::skip(out, SPE.len() + TARGET.len() - 1);
        S::number(out, "counter", row.counter().filter(|_| row.time().is_none()).map(|it| it.0));
        S::skip(out, SAMPLE.len() + GAP.len() + PT.len() - 1);
        S::address(out, "payload", Some(row.payload().value()));
    }

    #[inline(always)]
    fn spe(&mut self, row: &SpeRow, out: &mut Buffer) {
        let (record, recording) = (row.record(), self.style.recording);
        let (el, operation) = (record.pc().map(|pc| pc.el()), record.operation());
        self.natures.write(Nature::of(row), out, |_, out| {
            S::number(out, "el", el);
            S::word(out, "op", row.op().map(|op| op.name()));
            S::words(out, "details", operation.map(|it| it.details().map(Detail::name)));
            S::number(out, "vector_length", operation.and_then(Operation::vector_length));
            S::number(out, "tile_size", operation.and_then(Operation::tile_size));
            S::words(out, "events", event_names(row));
            S::number(out, "event_bits", row.events().map(|events| events.bits()));
        });
        S::number(out, "total_latency", record.total_latency());
        S::number(out, "issue_latency", record.issue_latency());
        S::number(out, "translation_latency", record.translation_latency());
        // The top byte of an untagged pointer only repeats bit 55.
        let tagged = record.data_address().filter(|address| address.bits() != address.address());
        S::number(out, "addr_tag", tagged.map(|address| address.tag()));
        S::address(out, "phys_addr", record.physical_address().map(|address| address.address()));
        match row.target() {
            None => S::skip(out, 2),
            target => self.targets.write_next(target, out, |target, out| {
                S::address(out, "target", target.map(Address::value));
                S::name(out, "target_symbol", recording.symbol(target).map(|symbol| symbol.name()));
            }),
        }
        S::address(out, "previous_target", record.previous_target().map(|target| target.address()));
        S::number(out, "raw_source", record.data_source().map(|source| source.0));
        S::word(out, "source", row.source().map(|source| source.name()));
        S::number(out, "counter", record.counter().map(|counter| counter.0));
        S::skip(out, SAMPLE.len() + GAP.len() + PT.len());
    }

    fn sample(&mut self, row: &SampleRow, stacks: &mut Stacks<'r>, out: &mut Buffer) {
        let (recording, names) = (self.style.recording, self.style.recording.event_names());
        let access = row.memory_access();
        S::skip(out, 1);
        S::word(out, "op", access.and_then(|access| Some(access.op()?.name())));
        S::skip(out, SPE.len() - 2 + 3);
        S::number(out, "raw_source", access.map(|access| access.bits()));
        S::word(out, "source", access.and_then(|access| Some(access.source()?.name())));
        S::skip(out, 1);
        self.events.write(row.event(), out, |_, out| {
            S::name(out, "event", row.event().map(|event| names[event].as_str()));
        });
        S::number(out, "period", row.period());
        S::number(out, "weight", row.weight());
        S::nested(out, "regs", recording.registers(row), registers);
        S::nested(out, "interrupt_regs", recording.interrupt_registers(row), registers);
        let branches = recording.branches(row);
        S::nested(out, "branches", branches, |out, branches| self.branch_stack(row, branches, out));
        let (style, stack) = (self.style, stacks.of(row));
        S::nested(out, "stack", stack, |out, stack| {
            list(out, ["[", "]"], stack.frames(), |out, &frame| {
                self.frames
                    .write(frame, out, |frame, out| style.each_call(frame, |it| call(&it, out)));
            });
        });
        S::word(out, "stack_end", stack.map(|stack| stack.end().name()));
        S::skip(out, GAP.len() + PT.len());
    }

    fn branch_stack(
        &mut self,
        row: &SampleRow,
        branches: impl Iterator<Item = SampledBranch>,
        out: &mut Buffer,
    ) {
        let recording = self.style.recording;
        list(out, ["[", "]"], branches.map(|it| it.entry()), |out, branch| {
            for (value, is_target) in [(branch.ip(), false), (branch.target(), true)] {
                let address = row.address(CpuMode::UNKNOWN, value);
                self.branch_ends.write((address, is_target), out, |_, out| {
                    let (opening, key) = if is_target {
                        (r#","target":"0x"#, "target_symbol")
                    } else {
                        (r#"{"ip":"0x"#, "symbol")
                    };
                    out.str(opening).hex(value, 1).str("\"");
                    Json::name(out, key, recording.symbol(address).map(|symbol| symbol.name()));
                });
            }
            Json::field(out, "mispredicted", branch.mispredicted(), |out, flag| {
                _ = out.str(if flag { "true" } else { "false" })
            });
            Json::number(out, "cycles", branch.cycles());
            out.str("},");
        });
    }

    fn gap(gap: &Gap, out: &mut Buffer) {
        S::skip(out, SPE.len() + TARGET.len() + SAMPLE.len());
        S::word(out, "reason", Some(gap.reason().name()));
        S::number(out, "file_offset", gap.file_offset());
        S::number(out, "count", gap.count());
        S::skip(out, PT.len());
    }
}

fn registers(out: &mut Buffer, registers: Registers) {
    list(out, ["{", "}"], registers.iter(), |out, (register, low)| {
        out.str("\"").str(register.name()).str("\":\"0x");
        match registers.get_wide(register).map_or(0, |value| (value >> 64) as u64) {
            0 => out.hex(low, 1),
            high => out.hex(high, 1).hex(low, 16),
        };
        out.str("\",");
    });
}

fn call(call: &Call<'_>, out: &mut Buffer) {
    out.str(r#"{"ip":"0x"#).hex(call.ip, 1).str("\"");
    Json::name(out, "symbol", call.symbol);
    Json::number(out, "offset", call.offset);
    Json::name(out, "dso", call.dso);
    Json::address(out, "dso_offset", call.dso_offset);
    Json::name(out, "file", call.file);
    Json::number(out, "line", call.line);
    out.str(if call.is_inlined { r#","inlined":true},"# } else { "}," });
}

impl<S: Syntax> Keyed<'_, S> {
    /// As in perf, an end that lies outside the trace is 0.
    fn branch_ends(style: Style<'_>, row: &BranchRow, out: &mut Buffer) {
        let (ip, target) = (row.ip(), row.target());
        let or_zero = |address: Option<Address>| Some(address.map_or(0, Address::value));
        Self::place(style, or_zero(ip), ip, out);
        S::skip(out, 1 + SPE.len());
        S::address(out, "target", or_zero(target));
        S::name(out, "target_symbol", style.recording.symbol(target).map(|it| it.name()));
        S::skip(out, 3);
    }

    #[inline(always)]
    fn branch_rest(&mut self, row: &BranchRow, out: &mut Buffer) {
        S::number(out, "counter", row.counter().filter(|_| row.time().is_none()).map(|it| it.0));
        S::skip(out, SAMPLE.len() + GAP.len());
        S::word(out, "type", Some(row.kind().name()));
        S::field(out, "stops", row.stops().then_some("true"), |out, word| _ = out.str(word));
        S::number(out, "instructions", Some(row.instructions()));
        S::skip(out, 1);
        self.close(row.ip(), None, out);
    }
}

impl<'r, S: Syntax> Formatter<'r> for Keyed<'r, S> {
    fn expect(&mut self, batch: &Batch<'_>) {
        self.instructions.begin();
        self.targets.begin();
        each_spe(
            batch,
            #[inline(always)]
            |row| {
                self.instructions.expect(row.ip());
                row.target().inspect(|&target| self.targets.expect(Some(target)));
            },
        );
    }

    #[inline(never)]
    fn branches(&mut self, branches: &Branches<'_>, out: &mut Buffer) {
        let (first, style) = (Row::Branch(branches.first()), self.style);
        self.opening.set(|out| Self::open(&mut self.threads, style, "branch", &first, out));
        for each in branches.iter() {
            self.opening.write(out);
            self.branches
                .write(each.id(), out, |_, out| Self::branch_ends(style, &each.row(), out));
            self.branch_rest(&each.row(), out);
        }
    }

    #[inline(always)]
    fn row(&mut self, row: &Row, stacks: &mut Stacks<'r>, out: &mut Buffer) {
        match row {
            Row::Spe(op) => {
                self.common("spe", row, op.data_address(), out);
                self.spe(op, out);
            }
            Row::Branch(branch) => {
                Self::open(&mut self.threads, self.style, "branch", row, out);
                let make = |_, out: &mut _| Self::branch_ends(self.style, branch, out);
                self.branch_rows.write(BranchKey::of(branch), out, make);
                return self.branch_rest(branch, out);
            }
            Row::PtWrite(write) => {
                self.common("ptwrite", row, None, out);
                Self::pt_write(write, out);
            }
            Row::Sample(sample) => {
                self.common("sample", row, sample.data_address(), out);
                self.sample(sample, stacks, out);
            }
            Row::Gap(gap) => {
                self.common("gap", row, None, out);
                Self::gap(gap, out);
            }
            _ => return,
        }
        self.close(row.ip(), row.as_sample(), out);
    }
}
