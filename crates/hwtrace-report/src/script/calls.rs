//! Flow as calls: indented for people, and a row at each call's end for programs.

use std::io::{self, Write};
use std::ops::ControlFlow;

use hwtrace::{Gap, Query, Recording, Thread, Time};
use hwtrace_analysis::calls::{Call, CallStack, Entry, Exit, Observer, Tracker};

use crate::buffer::Buffer;
use crate::escape::printable;
use crate::{Format, Note, Remarks, Remedy, call_names, notes};

const TITLES: &str = "                time      tid     duration instructions  call\n";
const CSV_KEYS: &str =
    "kind,time,duration,off_cpu,instructions,depth,pid,tid,comm,symbol,dso,partial,reason\n";
/// Deeper calls show their depth, and are indented no further.
const INDENT: [u8; 128] = [b' '; 128];
const BUFFER_BYTES: usize = 64 << 10;

type Text = Box<[u8]>;

pub(super) fn write(
    format: Format,
    query: &Query<'_>,
    out: &mut (dyn Write + Send),
) -> io::Result<Remarks> {
    let recording = query.recording();
    if !query.is_of_flow() {
        let note = Note::new("calls and returns need control flow").with(Remedy::RecordFlow);
        return Ok(Remarks { notes: vec![note], ..Remarks::default() });
    }
    let mut writer = Writer {
        recording,
        format,
        has_times: !recording.has_coarse_times(),
        names: Vec::new(),
        threads: Vec::new(),
        text: Buffer::default(),
        out,
        outcome: Ok(()),
    };
    writer.text.str(match format {
        Format::Text => TITLES,
        Format::Csv => CSV_KEYS,
        Format::Jsonl => "",
    });
    let gaps = Tracker::new(query).callers_first().observe(&mut writer);
    writer.flush();
    writer.outcome.and_then(|()| writer.out.flush())?;
    Ok(Remarks { notes: notes::of_flow(recording, writer.names.is_empty(), &gaps), gaps })
}

struct Writer<'w, 'r> {
    recording: &'r Recording<'r>,
    format: Format,
    /// With one time for thousands of calls, none has a duration.
    has_times: bool,
    /// The finished text of each function and thread, by its index.
    names: Vec<Option<Text>>,
    threads: Vec<Option<(Option<Thread>, Text)>>,
    text: Buffer,
    out: &'w mut (dyn Write + Send),
    outcome: io::Result<()>,
}

impl<'r> Writer<'_, 'r> {
    fn flush(&mut self) {
        if self.outcome.is_ok() {
            self.outcome = self.out.write_all(&self.text);
        }
        self.text.truncate(0);
    }

    /// A field of a row for programs. JSON leaves out what is unknown.
    #[inline]
    fn number(&mut self, key: &str, value: Option<u64>) {
        match (self.format, value) {
            (Format::Csv, Some(value)) => _ = self.text.str(",").decimal(value),
            (Format::Csv, None) => _ = self.text.str(","),
            (_, Some(value)) => _ = self.text.str(",\"").str(key).str("\":").decimal(value),
            (_, None) => {}
        }
    }

    fn string(&mut self, key: &str, value: Option<&str>) {
        match (self.format, value) {
            (Format::Csv, _) => self.text.str(",").csv_field(value.unwrap_or_default()),
            (_, Some(value)) => self.text.str(",\"").str(key).str("\":").json_string(value),
            (_, None) => {}
        }
    }

    fn name(&mut self, call: &Call<'_, 'r>) {
        let (index, start) = (call.function_index(), self.text.len());
        if let Some(Some(name)) = self.names.get(index) {
            self.text.bytes(name);
            return;
        }
        if self.format == Format::Text {
            self.text.str(&printable(&call_names::of_call(call)));
        } else {
            self.string("symbol", call.function().and_then(|it| it.symbol()));
            self.string("dso", call.function().and_then(|it| it.dso()));
        }
        self.names.resize(self.names.len().max(index + 1), None);
        self.names[index] = Some(self.text[start..].into());
    }

    fn thread(&mut self, stack: &CallStack<'_, 'r>) {
        let (index, thread, start) = (stack.thread_index(), stack.thread(), self.text.len());
        if let Some(Some((known, text))) = self.threads.get(index)
            && *known == thread
        {
            self.text.bytes(text);
            return;
        }
        let tid = thread.map(|thread| thread.tid().0.into());
        if self.format == Format::Text {
            self.padded(tid, 9);
        } else {
            self.number("pid", thread.and_then(Thread::pid).map(|pid| pid.0.into()));
            self.number("tid", tid);
            self.string("comm", self.recording.thread_name(thread));
        }
        self.threads.resize(self.threads.len().max(index + 1), None);
        self.threads[index] = Some((thread, self.text[start..].into()));
    }

    fn duration(&self, call: &Call<'_, 'r>) -> Option<u64> {
        call.duration().filter(|_| self.has_times).map(|it| it.as_nanos() as u64)
    }

    fn off_cpu(&self, call: &Call<'_, 'r>) -> Option<u64> {
        Some(call.off_cpu().as_nanos() as u64).filter(|&nanos| nanos > 0 && self.has_times)
    }

    fn row(&mut self, call: &Call<'_, 'r>, exit: Exit) {
        let is_csv = self.format == Format::Csv;
        self.text.str(if is_csv { "call" } else { "{\"kind\":\"call\"" });
        self.number("time", call.start().map(|time| time.0));
        self.number("duration", self.duration(call));
        self.number("off_cpu", self.off_cpu(call));
        self.number("instructions", Some(call.instructions()));
        self.number("depth", Some(call.depth() as u64));
        self.thread(&call.stack());
        self.name(call);
        self.text.str(match (is_csv, is_partial(call, exit)) {
            (true, true) => ",true,\n",
            (true, false) => ",,\n",
            (false, true) => ",\"partial\":true}\n",
            (false, false) => "}\n",
        });
    }

    #[inline]
    fn padded(&mut self, value: Option<u64>, width: usize) {
        let digits = value.map_or(0, |value| value.checked_ilog10().unwrap_or(0) as usize + 1);
        self.text.prefix(&INDENT[..32], width.saturating_sub(digits).max(1));
        if let Some(value) = value {
            self.text.decimal(value);
        }
    }

    fn time(&mut self, time: Option<Time>) {
        let Some(Time(nanos)) = time else { return self.padded(None, 20) };
        self.padded(Some(nanos / 1_000_000_000), 10);
        self.text.str(".").phrase(|phrase| _ = phrase.nine_digits((nanos % 1_000_000_000) as u32));
    }

    /// A line up to the call's name. One that ends the call has its totals.
    fn begin_line(&mut self, call: &Call<'_, 'r>, time: Option<Time>, has_totals: bool) {
        self.time(time);
        self.thread(&call.stack());
        let duration = self.duration(call).filter(|_| has_totals);
        self.padded(duration, 10);
        self.text.str(if duration.is_some() { " ns" } else { "   " });
        self.padded(has_totals.then(|| call.instructions()), 13);
        self.text.prefix(&INDENT, (2 + 2 * call.depth()).min(INDENT.len()));
        if 2 + 2 * call.depth() > INDENT.len() {
            self.text.str("[").decimal(call.depth() as u64).str("] ");
        }
    }

    /// A call with no callees takes one line, so a call is opened only when one of those ends.
    fn lines(&mut self, call: &Call<'_, 'r>, exit: Exit, opened: usize) {
        let stack = call.stack();
        for caller in stack.calls().take(call.depth()).skip(opened) {
            self.begin_line(&caller, caller.start(), false);
            self.name(&caller);
            self.text.str(" {\n");
        }
        let is_open = opened > call.depth();
        self.begin_line(call, if is_open { stack.time() } else { call.start() }, true);
        self.text.str(if is_open { "} " } else { "" });
        self.name(call);
        if let Some(nanos) = self.off_cpu(call) {
            self.text.str("  (and ").decimal(nanos).str(" ns off the CPU)");
        }
        self.text.str(match exit {
            _ if is_partial(call, exit) => "  (partial)\n",
            Exit::TailCall => "  (tail call)\n",
            Exit::Unwind => "  (unwound)\n",
            _ => "\n",
        });
    }
}

fn is_partial(call: &Call<'_, '_>, exit: Exit) -> bool {
    call.entry() == Entry::Unseen || exit == Exit::Unseen
}

impl<'r> Observer<'r> for Writer<'_, 'r> {
    /// How many of the open calls have had their first line.
    type State = usize;

    fn leave(&mut self, call: Call<'_, 'r>, exit: Exit, opened: &mut usize) {
        if !call.is_selected() && *opened <= call.depth() {
            return;
        }
        if self.format == Format::Text {
            self.lines(&call, exit, *opened);
            *opened = call.depth();
        } else if call.function().is_some() {
            self.row(&call, exit);
        }
        if self.text.len() >= BUFFER_BYTES {
            self.flush();
        }
    }

    fn suspend(&mut self, stack: CallStack<'_, 'r>, opened: &mut usize) {
        if std::mem::take(opened) > 0 && stack.calls().any(|call| call.is_selected()) {
            self.time(stack.time());
            self.thread(&stack);
            self.text.prefix(&INDENT, 28).str("(switches to another stack)\n");
        }
    }

    fn gap(&mut self, gap: &Gap, _: Option<CallStack<'_, 'r>>) {
        let (thread, is_csv) = (gap.thread(), self.format == Format::Csv);
        if self.format == Format::Text {
            self.text.format(format_args!("{gap}\n"));
            return;
        }
        self.text.str(if is_csv { "gap" } else { "{\"kind\":\"gap\"" });
        self.number("time", gap.time().map(|time| time.0));
        self.text.str(if is_csv { ",,,," } else { "" });
        self.number("pid", thread.and_then(Thread::pid).map(|pid| pid.0.into()));
        self.number("tid", thread.map(|thread| thread.tid().0.into()));
        self.text.str(if is_csv { ",,,," } else { "" });
        self.string("reason", Some(gap.reason().name()));
        if !is_csv {
            self.number("cpu", gap.cpu().map(|cpu| cpu.0.into()));
            self.number("file_offset", gap.file_offset());
        }
        self.text.str(if is_csv { "\n" } else { "}\n" });
    }

    fn poll(&mut self) -> ControlFlow<()> {
        if self.outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }
}
