//! Rows for people. A line opens as `perf script` opens it, and leaves out what is unknown.

use hwtrace::regs::Registers;
use hwtrace::spe::{Detail, Operation, OperationKind};
use hwtrace::{
    Address, Batch, BranchId, BranchRow, Branches, Counter, Cpu, Gap, Location, Recording, Row,
    SampleRow, SpeRow, StackFrame, Stacks,
};

use super::formatter::Formatter;
use crate::buffer::Buffer;
use crate::escape::printable;
use crate::keys::{BranchKey, Call, SpeKey, Style, ThreadKey, counter, each_spe};
use crate::memo::{MEMO_BYTES, Memo, Prefix};
use crate::{Format, Printable, nested};

const UNKNOWN: &str = "[unknown]";
const NANOS_PER_SECOND: u64 = 1_000_000_000;
/// So many CPUs have a prefix of their own.
const CPUS: usize = 256;

/// A line's thread and CPU, and whether it is aligned.
type PrefixKey = (ThreadKey, Cpu, bool);
/// A prefix as far as its whole seconds, and what it was made of.
type LinePrefix = (Option<(PrefixKey, Option<u64>)>, Prefix<64>);

/// Makes the start of each line, which for one CPU stays the same for many rows.
#[derive(Clone)]
struct LinePrefixes<'r> {
    recording: &'r Recording<'r>,
    threads: Memo<PrefixKey, 48>,
    /// By CPU, the latest.
    latest: Box<[LinePrefix; CPUS]>,
}

impl LinePrefixes<'_> {
    /// Tools take an indented line for a frame, so a row with a stack is not `aligned`.
    // With plain `#[inline]` on this path, `script` of SPE runs 13% more instructions.
    #[inline(always)]
    fn write(&mut self, row: &Row, aligned: bool, out: &mut Buffer) {
        let prefix_key = (ThreadKey::of(row), row.cpu().unwrap_or(Cpu::NONE), aligned);
        let (time, place) = (row.time(), prefix_key.1.0 as usize % CPUS);
        let seconds = time.map(|time| time.0 / NANOS_PER_SECOND);
        if self.latest[place].0 != Some((prefix_key, seconds)) {
            self.rebuild(place, prefix_key, seconds);
        }
        self.latest[place].1.write(out);
        if let Some(time) = time {
            let nanos = (time.0 % NANOS_PER_SECOND) as u32;
            out.phrase(
                #[inline(always)]
                |out| _ = out.nine_digits(nanos).word(": "),
            );
        }
    }

    #[inline(never)]
    fn rebuild(&mut self, place: usize, prefix_key: PrefixKey, seconds: Option<u64>) {
        let (key, text) = &mut self.latest[place];
        *key = Some((prefix_key, seconds));
        text.set(|out| {
            self.threads.write(prefix_key, out, |(thread_key, cpu, aligned), out| {
                let id = |id: Option<u32>| id.map_or_else(|| "?".to_owned(), |id| id.to_string());
                let (pid, tid) = (
                    id(thread_key.pid().map(|pid| pid.0)),
                    id(thread_key.thread().map(|it| it.tid().0)),
                );
                let name =
                    Printable(self.recording.thread_name(thread_key.thread()).unwrap_or(UNKNOWN));
                let width = if aligned { 16 } else { 0 };
                out.format(format_args!("{name:>width$} {pid:>7}/{tid:<7} "));
                if let Some(Cpu(cpu)) = cpu.known() {
                    out.format(format_args!("[{cpu:03}] "));
                }
            });
            if let Some(seconds) = seconds {
                out.decimal(seconds).str(".");
            }
        });
    }
}

#[derive(Clone)]
pub(super) struct Text<'r> {
    style: Style<'r>,
    prefixes: LinePrefixes<'r>,
    prefix: Prefix<64>,
    branches: Memo<BranchId, 192>,
    /// The branches that come alone, such as system calls.
    branch_rows: Memo<BranchKey, 192>,
    instructions: Memo<Address, 96>,
    targets: Memo<Address, 64>,
    spe_keys: Memo<SpeKey, 128>,
    events: Memo<Option<usize>, 32>,
    frames: Memo<StackFrame, 128>,
}

impl<'r> Text<'r> {
    pub(super) fn new(style: Style<'r>) -> Self {
        let bytes = MEMO_BYTES;
        Self {
            style,
            prefixes: LinePrefixes {
                recording: style.recording,
                threads: Memo::new(bytes / 4),
                latest: Box::new(std::array::from_fn(|_| Default::default())),
            },
            prefix: Prefix::default(),
            branches: Memo::new(bytes),
            branch_rows: Memo::new(bytes / 4),
            instructions: Memo::new(bytes),
            targets: Memo::new(bytes / 2),
            spe_keys: Memo::new(bytes / 8),
            events: Memo::new(bytes / 8),
            frames: Memo::new(bytes),
        }
    }

    /// Starts a line with a row's thread, CPU and time.
    #[cfg(feature = "disassembly")]
    pub(super) fn write_prefix(&mut self, row: &Row, out: &mut Buffer) {
        self.prefixes.write(row, true, out);
    }

    #[inline(always)]
    fn instruction(&mut self, ip: Option<Address>, out: &mut Buffer) {
        let (style, Some(ip)) = (&self.style, ip) else { return };
        self.instructions.write_next(ip, out, |ip, out| instruction(*style, ip, out));
    }

    /// Tools that read perf's text skip a line that starts so.
    fn gap(&self, gap: &Gap, out: &mut Buffer) {
        out.format(format_args!("# {gap}"));
        if let Some(location) = self.style.recording.locate(gap.ip()) {
            out.str(", in ").str(&printable(location.file().name()));
        }
    }

    #[inline(always)]
    fn spe(&mut self, row: &SpeRow, out: &mut Buffer) {
        let (record, recording) = (row.record(), self.style.recording);
        // Kinds come in no order, so this is a table and not a branch.
        const OPS: [&[u8; 8]; 5] =
            [b"load    ", b"store   ", b"branch  ", b"other   ", b"?       "];
        let op = row.op().map_or(4, |op| match op {
            OperationKind::Load => 0,
            OperationKind::Store => 1,
            OperationKind::Branch => 2,
            OperationKind::Other => 3,
            _ => 4,
        });
        out.prefix(OPS[op], 6);
        self.instruction(row.ip(), out);
        out.phrase(
            #[inline(always)]
            |out| {
                if let Some(it) = record.total_latency() {
                    out.word(" latency=").decimal(it.into());
                }
                if let Some(it) = record.issue_latency() {
                    out.word(" issue=").decimal(it.into());
                }
                if let Some(it) = record.translation_latency() {
                    out.word(" translation=").decimal(it.into());
                }
                if let Some(it) = record.data_address() {
                    out.word(" addr=0x").hex(it.address(), 1);
                }
                if let Some(it) = record.physical_address() {
                    out.word(" phys=0x").hex(it.address(), 1);
                }
            },
        );
        if let Some(target) = row.target() {
            self.targets.write_next(target, out, |target, out| {
                out.str(" target=0x").hex(target.value(), 1);
                place(recording.locate(target), [" <", ">"], out);
            });
        }
        if let (None, Some(counter)) = (row.time(), record.counter()) {
            out.str(" counter=").decimal(counter.0);
        }
        self.spe_keys.write(SpeKey::of(row), out, spe_suffix);
    }

    fn sample(&mut self, whole: &Row, row: &SampleRow, stacks: &mut Stacks<'r>, out: &mut Buffer) {
        let (style, names) = (self.style, self.style.recording.event_names());
        self.prefixes.write(whole, !style.recording.has_stack(row), out);
        if let Some(period) = row.period() {
            out.prefix(&[b' '; 16], 9usize.saturating_sub(period.ilog10() as usize))
                .decimal(period)
                .str(" ");
        }
        self.events.write(row.event(), out, |_, out| {
            out.format(format_args!(
                "{}: ",
                Printable(row.event().map_or(UNKNOWN, |event| &names[event]))
            ));
        });
        for (name, value) in style.recording.fields(row).into_iter().flatten() {
            nested::field_value(value, Format::Text, out.str(&printable(name)).str("="));
            out.str(" ");
        }
        // perf's line ends here too. Tools would take anything more for the whole stack.
        if let Some(stack) = stacks.of(row) {
            out.str("\n");
            for &frame in stack.frames() {
                self.frames
                    .write(frame, out, |frame, out| style.each_call(frame, |it| call(&it, out)));
            }
            return;
        }
        self.instruction(row.ip(), out);
        if let Some(address) = row.data_address() {
            out.str(" addr=0x").hex(address.value(), 1);
        }
        if let Some(weight) = row.weight() {
            out.str(" weight=").decimal(weight);
        }
        if let Some(op) = row.memory_access().and_then(|it| it.op()) {
            out.str(" op=").str(op.name());
        }
        if let Some(source) = whole.source() {
            out.str(" source=").str(source.name());
        }
        for count in style.recording.counts(row) {
            out.str(" ").str(&printable(&names[count.event()])).str("=").decimal(count.period());
        }
        let registers =
            style.recording.registers(row).or_else(|| style.recording.interrupt_registers(row));
        for (register, value) in registers.iter().flat_map(Registers::iter) {
            out.str(" ").str(register.name()).str(":0x").hex(value, 1);
        }
        for branch in style.recording.branches(row).into_iter().flatten().map(|it| it.entry()) {
            let prediction =
                branch.mispredicted().map_or("/-/", |missed| if missed { "/M/" } else { "/P/" });
            out.str(" 0x").hex(branch.ip(), 1).str("/0x").hex(branch.target(), 1).str(prediction);
            out.str(if branch.in_transaction() { "X/" } else { "-/" }).str(if branch.is_abort() {
                "A/"
            } else {
                "-/"
            });
            out.decimal(branch.cycles().unwrap_or(0).into());
        }
    }
}

/// The end of an SPE row's line.
fn spe_suffix(key: SpeKey, out: &mut Buffer) {
    let (operation, midr) = (key.operation(), key.midr());
    if let Some(raw) = key.raw_source() {
        // A core may write the packet for a store too, but gives it no meaning.
        let is_store = operation.is_some_and(|it| it.kind() == OperationKind::Store);
        match midr.filter(|_| !is_store).and_then(|midr| raw.decode(midr)) {
            Some(source) => out.str(" source=").str(source.name()),
            None => out.str(" raw-source=").decimal(raw.0),
        };
    }
    let details = operation.into_iter().flat_map(Operation::details).map(Detail::name).collect();
    let events = key.events().iter().flat_map(|it| it.names_for(midr)).collect();
    for (key, names) in [(" details=", details), (" events=", events)] as [(_, Vec<_>); 2] {
        out.str(if names.is_empty() { "" } else { key }).str(&names.join(","));
    }
    out.str("\n");
}

pub(super) fn instruction(style: Style<'_>, ip: Address, out: &mut Buffer) {
    let location = style.recording.locate(ip);
    let file = location.map_or(UNKNOWN, |location| location.file().name());
    let blanks = 1 + ip.value().leading_zeros().min(63) as usize / 4;
    out.prefix(&[b' '; 16], blanks).hex(ip.value(), 1).str(" ");
    if place(location, ["", ""], out).is_none() {
        out.str(UNKNOWN);
        if let Some(offset) = style.dso_offset(Some(ip)) {
            out.str("+0x").hex(offset, 1);
        }
    }
    out.str(" (").str(&printable(file)).str(")");
    let frame = style.source_line(location);
    if let Some((file, line)) = frame.as_ref().and_then(|frame| frame.file().zip(frame.line())) {
        out.format(format_args!(" {}:{line}", Printable(file)));
    }
}

fn call(call: &Call<'_>, out: &mut Buffer) {
    out.format(format_args!("\t{:>16x} ", call.ip)).str(&printable(call.symbol.unwrap_or(UNKNOWN)));
    if let Some(offset) = call.offset.or(call.dso_offset) {
        out.str("+0x").hex(offset, 1);
    }
    out.str(" (")
        .str(&printable(if call.is_inlined { "inlined" } else { call.dso.unwrap_or(UNKNOWN) }))
        .str(")\n");
    call.file.zip(call.line).map(|(file, line)| {
        out.str("  ").str(&printable(file)).str(":").decimal(line.into()).str("\n")
    });
}

/// Writes a symbol and an offset between brackets, as in `<main+0x1c>`, if they are known.
fn place(location: Option<Location<'_>>, [open, close]: [&str; 2], out: &mut Buffer) -> Option<()> {
    let (symbol, offset) = (location?.symbol()?, location?.offset()?);
    out.str(open).str(&printable(symbol.name())).str("+0x").hex(offset, 1).str(close);
    Some(())
}

/// A branch's line, after its prefix.
fn branch(style: Style<'_>, row: &BranchRow, out: &mut Buffer) {
    let end = |address, out: &mut Buffer| match address {
        Some(address) => instruction(style, address, out),
        None => _ = out.format(format_args!("{:>17} {UNKNOWN} ({UNKNOWN})", 0)),
    };
    end(row.ip(), out.format(format_args!("{:13}", row.kind())));
    end(row.target(), out.str(" =>"));
    out.str(if row.stops() { " trace-stop\n" } else { "\n" });
}

/// Adds to the last line the counter, which stands in for a time.
#[inline]
fn add_counter(counter: Option<Counter>, out: &mut Buffer) {
    if let Some(counter) = counter {
        out.truncate(out.len() - 1);
        out.str(" counter=").decimal(counter.0).str("\n");
    }
}

impl<'r> Formatter<'r> for Text<'r> {
    #[inline(never)]
    fn prefetch(&mut self, batch: &Batch<'_>) {
        self.instructions.begin();
        self.targets.begin();
        each_spe(batch, |row| {
            let Some(ip) = row.ip() else { return };
            self.instructions.expect(ip);
            self.targets.expect_if(row.target().is_some(), row.target().unwrap_or(ip));
        });
        self.instructions.fetch();
        self.targets.fetch();
    }

    #[inline(never)]
    fn branches(&mut self, branches: &Branches<'_>, out: &mut Buffer) {
        let (first, style) = (branches.first(), &self.style);
        let counter = counter(&Row::Branch(first), *style);
        let open = |out: &mut _| self.prefixes.write(&Row::Branch(first), true, out);
        self.prefix.set(open);
        for each in branches.iter() {
            self.prefix.write(out);
            self.branches.write(each.id(), out, |_, out| branch(*style, &each.row(), out));
            add_counter(counter, out);
        }
    }

    #[inline(always)]
    fn row(&mut self, row: &Row, stacks: &mut Stacks<'r>, out: &mut Buffer) {
        if let Row::Spe(op) = row {
            self.prefixes.write(row, true, out);
            self.spe(op, out);
        } else {
            self.other_row(row, stacks, out);
        }
    }
}

impl<'r> Text<'r> {
    #[inline(never)]
    fn other_row(&mut self, row: &Row, stacks: &mut Stacks<'r>, out: &mut Buffer) {
        match row {
            Row::Sample(sample) => self.sample(row, sample, stacks, out),
            Row::Branch(one) => {
                self.prefixes.write(row, true, out);
                let make = |_, out: &mut _| branch(self.style, one, out);
                self.branch_rows.write(BranchKey::of(one), out, make);
                return add_counter(counter(row, self.style), out);
            }
            Row::PtWrite(write) => {
                self.prefixes.write(row, true, out);
                self.instruction(write.ip(), out.str("ptwrite      "));
                out.str(" payload=0x").hex(write.payload().value(), 1);
            }
            Row::Gap(gap) => self.gap(gap, out),
            _ => return,
        }
        out.str("\n");
    }
}
