//! Which keys each kind of row has, how they are read, and what they depend on.

use std::convert::Infallible;

use hwtrace::spe::{Detail, Operation};
use hwtrace::{
    Address, Batch, BranchId, BranchRow, Branches, Counter, Row, Run, SampleRow, SpeRow, Stacks,
};

use super::scope::{SpeKey, ThreadKey};
use super::stacks::JsonStacks;
use super::style::Style;
use super::table::Key;
use super::visitor::Visitor;
use crate::memo::Memo;
use crate::nested;

const PLACE: [Key; 2] = [Key::Ip, Key::Line];
const TARGET: [Key; 2] = [Key::Target, Key::TargetSymbol];

/// Tells a visitor the values of rows. Its clones share what it has kept, which is in one format.
///
/// In that format, a place and a branch seldom take more bytes than these.
#[derive(Clone)]
pub(crate) struct Reader<'r, const PLACE_BYTES: usize, const BRANCH_BYTES: usize> {
    style: Style<'r>,
    threads: Memo<ThreadKey, 64>,
    places: Memo<Option<Address>, PLACE_BYTES>,
    targets: Memo<Option<Address>, PLACE_BYTES>,
    spe_keys: Memo<SpeKey, 128>,
    events: Memo<Option<usize>, 32>,
    branches: Memo<BranchId, BRANCH_BYTES>,
    stacks: JsonStacks<'r>,
}

impl<'r, const PLACE_BYTES: usize, const BRANCH_BYTES: usize>
    Reader<'r, PLACE_BYTES, BRANCH_BYTES>
{
    pub(crate) fn new(style: Style<'r>, memo_bytes: usize) -> Self {
        Self {
            style,
            threads: Memo::new(memo_bytes / 8),
            places: Memo::new(memo_bytes),
            targets: Memo::new(memo_bytes / 2),
            spe_keys: Memo::new(memo_bytes / 8),
            events: Memo::new(memo_bytes / 8),
            branches: Memo::new(memo_bytes),
            stacks: JsonStacks::new(style),
        }
    }

    /// Gets ready for the rows of a batch.
    pub(crate) fn prefetch(&mut self, batch: &Batch<'_>) {
        self.places.begin();
        self.targets.begin();
        each_spe(batch, |row| {
            self.places.expect(row.ip());
            self.targets.expect_if(row.target().is_some(), row.target());
        });
        self.places.fetch();
        self.targets.fetch();
    }

    // With plain `#[inline]` on this path, SPE to JSON lines runs 74% more instructions.
    #[inline(always)]
    pub(crate) fn row<V: Visitor>(&mut self, row: &Row, stacks: &mut Stacks<'r>, out: &mut V) {
        let style = self.style;
        match row {
            Row::Spe(op) => {
                self.common_keys("spe", row, out);
                self.spe(op, out);
            }
            Row::Branch(branch) => return self.branch(branch, out),
            Row::PtWrite(write) => {
                self.common_keys("ptwrite", row, out);
                out.number(Key::Counter, counter(row, self.style).map(|counter| counter.0));
                out.number(Key::Payload, Some(write.payload().value()));
            }
            Row::Sample(sample) => {
                self.common_keys("sample", row, out);
                self.sample(sample, stacks, out);
            }
            Row::Gap(gap) => {
                self.common_keys("gap", row, out);
                out.word(Key::Reason, Some(gap.reason().name()));
                out.number(Key::FileOffset, gap.file_offset());
                out.number(Key::Count, gap.count());
            }
            _ => return,
        }
        if let Row::Sample(row) = row {
            let counted = row.has_counts().then_some(row);
            out.json(Key::Counts, counted, |out, row| nested::counts(style.recording, row, out));
            out.json(Key::Fields, style.recording.fields(row), nested::fields);
        }
        out.end_row();
    }

    #[inline(never)]
    pub(crate) fn branches<V: Visitor>(&mut self, branches: &Branches<'_>, out: &mut V) {
        let (first, style) = (Row::Branch(branches.first()), self.style);
        if counter(&first, style).is_some() {
            // It lies among the keys that would be kept for each branch.
            for branch in branches.iter() {
                self.branch(&branch.row(), out);
            }
            return;
        }
        out.run(
            branches,
            |out| prefix(&mut self.threads, style, "branch", &first, out),
            #[inline(always)]
            |out, branch| {
                out.shared(&mut self.branches, branch.id(), [Key::Ip, Key::Stops], move |out| {
                    let row = branch.row();
                    place(style, row.ip(), untraced::<V>(), out);
                    target(style, row.target(), untraced::<V>(), out);
                    branch_type(&row, out);
                });
                out.number(Key::Instructions, Some(branch.instructions()));
                out.end_row();
            },
        );
    }

    /// The keys that every kind has.
    #[inline(always)]
    fn common_keys<V: Visitor>(&mut self, kind: &'static str, row: &Row, out: &mut V) {
        let (style, ip) = (self.style, row.ip());
        prefix(&mut self.threads, style, kind, row, out);
        out.prefetched(&mut self.places, ip, PLACE, move |out| place(style, ip, None, out));
    }

    /// A branch by itself, as a system call comes.
    fn branch<V: Visitor>(&mut self, row: &BranchRow, out: &mut V) {
        let (style, whole) = (self.style, Row::Branch(*row));
        prefix(&mut self.threads, style, "branch", &whole, out);
        match row.ip() {
            None => out.number(Key::Ip, untraced::<V>()),
            ip => out.shared(&mut self.places, ip, PLACE, |out| place(style, ip, None, out)),
        }
        match row.target() {
            None => out.number(Key::Target, untraced::<V>()),
            to => out.shared(&mut self.targets, to, TARGET, |out| target(style, to, None, out)),
        }
        out.number(Key::Counter, counter(&whole, style).map(|counter| counter.0));
        branch_type(row, out);
        out.number(Key::Instructions, Some(row.instructions()));
        out.end_row();
    }

    #[inline(always)]
    fn spe<V: Visitor>(&mut self, row: &SpeRow, out: &mut V) {
        let (record, style) = (row.record(), self.style);
        out.number(Key::Addr, row.data_address().map(Address::value));
        out.shared(&mut self.spe_keys, SpeKey::of(row), [Key::El, Key::EventBits], |out| {
            let operation = record.operation();
            out.number(Key::El, record.pc().map(|pc| pc.el()));
            out.word(Key::Op, row.op().map(|op| op.name()));
            out.words(Key::Details, operation.map(|it| it.details().map(Detail::name)));
            out.number(Key::VectorLength, operation.and_then(Operation::vector_length));
            out.number(Key::TileSize, operation.and_then(Operation::tile_size));
            out.words(Key::Events, row.events().map(|events| events.names_for(row.midr())));
            out.number(Key::EventBits, row.events().map(|events| events.bits()));
        });
        out.number(Key::TotalLatency, record.total_latency());
        out.number(Key::IssueLatency, record.issue_latency());
        out.number(Key::TranslationLatency, record.translation_latency());
        // The top byte of an untagged pointer only repeats bit 55.
        let tagged = record.data_address().filter(|address| address.bits() != address.address());
        out.number(Key::AddrTag, tagged.map(|address| address.tag()));
        out.number(Key::PhysAddr, record.physical_address().map(|address| address.address()));
        if let to @ Some(_) = row.target() {
            out.prefetched(&mut self.targets, to, TARGET, move |out| target(style, to, None, out));
        }
        out.number(Key::PreviousTarget, record.previous_target().map(|target| target.address()));
        out.number(Key::RawSource, record.data_source().map(|source| source.0));
        out.word(Key::Source, row.source().map(|source| source.name()));
        out.number(Key::Counter, record.counter().map(|counter| counter.0));
    }

    fn sample<V: Visitor>(&mut self, row: &SampleRow, stacks: &mut Stacks<'r>, out: &mut V) {
        let (recording, access) = (self.style.recording, row.memory_access());
        out.number(Key::Addr, row.data_address().map(Address::value));
        out.word(Key::Op, access.and_then(|access| Some(access.op()?.name())));
        out.number(Key::RawSource, access.map(|access| access.bits()));
        out.word(Key::Source, access.and_then(|access| Some(access.source()?.name())));
        out.shared(&mut self.events, row.event(), [Key::Event; 2], |out| {
            out.name(Key::Event, row.event().map(|it| recording.event_names()[it].as_str()));
        });
        out.number(Key::Period, row.period());
        out.number(Key::Weight, row.weight());
        let stack = stacks.of(row);
        if !V::IS_TEXT {
            if let Some(stack) = stack {
                out.functions(stack.frames());
            }
        } else {
            out.json(Key::Regs, recording.registers(row), nested::registers);
            out.json(Key::InterruptRegs, recording.interrupt_registers(row), nested::registers);
            let branches = recording.branches(row);
            out.json(Key::Branches, branches, |out, all| self.stacks.branches(row, all, out));
            out.json(Key::Stack, stack, |out, stack| self.stacks.calls(stack.frames(), out));
        }
        out.word(Key::StackEnd, stack.map(|stack| stack.end().name()));
    }
}

/// Visits the SPE rows of a batch, and passes over its runs of branches at no cost.
#[inline(always)]
pub(crate) fn each_spe(batch: &Batch<'_>, mut visit: impl FnMut(&SpeRow)) {
    let Ok(()) = batch.try_for_each_run(
        #[inline(always)]
        |run| {
            if let Run::Row(Row::Spe(row)) = run {
                visit(row);
            }
            Ok::<(), Infallible>(())
        },
    );
}

/// The counter of control-flow trace, which is given only where it is not what the time comes from.
#[inline]
pub(crate) fn counter(row: &Row, style: Style<'_>) -> Option<Counter> {
    match row {
        _ if row.time().is_some() && !style.recording.has_coarse_times() => None,
        Row::Branch(branch) => branch.counter(),
        Row::PtWrite(write) => write.counter(),
        _ => None,
    }
}

/// The address of a branch's end that lies outside the trace. Text has 0, as perf's does.
fn untraced<V: Visitor>() -> Option<u64> {
    V::IS_TEXT.then_some(0)
}

#[inline(always)]
fn prefix<V: Visitor>(
    threads: &mut Memo<ThreadKey, 64>,
    style: Style<'_>,
    kind: &'static str,
    row: &Row,
    out: &mut V,
) {
    out.word(Key::Kind, Some(kind));
    out.number(Key::Time, row.time().map(|time| time.0));
    out.number(Key::Cpu, row.cpu().map(|cpu| cpu.0));
    let (pid, thread) = (row.pid(), row.thread());
    out.shared(threads, ThreadKey::of(row), [Key::Pid, Key::Comm], move |out| {
        out.number(Key::Pid, pid.map(|pid| pid.0));
        out.number(Key::Tid, thread.map(|thread| thread.tid().0));
        out.name(Key::Comm, style.recording.thread_name(thread));
    });
}

fn place<V: Visitor>(style: Style<'_>, ip: Option<Address>, absent: Option<u64>, out: &mut V) {
    let location = style.recording.locate(ip);
    let symbol = location.and_then(|location| location.symbol());
    out.number(Key::Ip, ip.map(Address::value).or(absent));
    out.name(Key::Symbol, symbol.map(|symbol| symbol.name()));
    out.number(Key::Offset, location.and_then(|location| location.offset()));
    out.name(Key::Dso, location.map(|location| location.file().name()));
    if symbol.is_none() {
        out.number(Key::DsoOffset, style.recording.dso_offset(ip));
    }
    if !V::IS_TEXT {
        out.number(Key::LinkAddress, location.and_then(|it| Some(it.link_address()?.0)));
        let id = location.and_then(crate::binaries::build_id);
        out.name(Key::BuildId, id.map(|id| id.to_string()).as_deref());
    }
    let frame = style.source_line(location);
    out.name(Key::File, frame.as_ref().and_then(|frame| frame.file()));
    out.number(Key::Line, frame.as_ref().and_then(|frame| frame.line()));
}

fn target(style: Style<'_>, to: Option<Address>, absent: Option<u64>, out: &mut impl Visitor) {
    out.number(Key::Target, to.map(Address::value).or(absent));
    out.name(Key::TargetSymbol, style.recording.symbol(to).map(|symbol| symbol.name()));
}

fn branch_type(row: &BranchRow, out: &mut impl Visitor) {
    out.word(Key::Type, Some(row.kind().name()));
    out.flag(Key::Stops, row.stops());
}
