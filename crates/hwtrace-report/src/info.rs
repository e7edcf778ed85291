//! A recording at a glance, from its side band alone.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use hwtrace::abi::{AttrFlags, AuxFlags, Endian};
use hwtrace::data::{CoreSightTrace, Form, TraceSource, Tracer, TracerKind};
use hwtrace::etm::TraceId;
use hwtrace::symbols::Evidence;
use hwtrace::{FileKind, Recording, Time};

use crate::buffer::Buffer;
use crate::coresight::{Stream, config, split};
use crate::table::TextColumn;
use crate::{Cell, Format, GapTally, Remarks, Table, checked};

/// The most threads that text lists.
const TEXT_THREADS: usize = 20;

struct Section {
    kind: &'static str,
    title: &'static str,
    table: Table,
    /// Whether it has exactly one row, which text shows as a list.
    is_list: bool,
}

/// Describes the machine, events, clock, trace, threads, losses and binaries: where each was found,
/// or why it cannot be used.
///
/// It decodes no trace, so its remarks have only the gaps that the side band shows.
pub fn info(recording: &Recording<'_>, format: Format, out: impl Write) -> io::Result<Remarks> {
    checked::writing(recording, out, |out| write(recording, format, out))
}

fn write(recording: &Recording<'_>, format: Format, mut out: impl Write) -> io::Result<Remarks> {
    let mut sections = vec![
        list("recording", "Recording", file(recording)),
        list("machine", "Machine", machine(recording)),
        list("clock", "Clock", clock(recording)),
        table("event", "Events", events(recording)),
        table("buffer", "Trace buffers", buffers(recording)),
    ];
    if let Some(trace) = recording.data().coresight_trace() {
        sections.push(table("tracer", "CoreSight tracers", tracers(&trace)));
        sections.push(table("stream", "CoreSight streams", streams(&trace)));
    }
    sections.extend([
        table("thread", "Threads", threads(recording, format)),
        table("loss", "Losses", losses(recording)),
        table("binary", "Binaries", binaries(recording)),
        table("missing-binary", "Binaries without symbols", missing_binaries(recording)),
    ]);
    let mut text = Buffer::default();
    if format == Format::Csv {
        text.str("kind,index,key,value\n");
    }
    for section in &sections {
        match format {
            Format::Text => section.write_text(&mut text),
            Format::Jsonl => section.table.write_jsonl(Some(section.kind), &mut text),
            Format::Csv => section.write_csv(&mut text),
        }
    }
    out.write_all(&text)?;
    out.flush().map(|()| recording.known_gaps().collect::<GapTally>().into())
}

impl Section {
    fn known_cells(&self) -> impl Iterator<Item = (usize, &'static str, &Cell)> {
        let rows = self.table.rows().enumerate();
        let cells = rows.flat_map(|(index, row)| {
            self.table.keys().iter().zip(row).map(move |(&key, cell)| (index, key, cell))
        });
        cells.filter(|(_, _, cell)| **cell != Cell::Unknown)
    }

    fn write_text(&self, out: &mut Buffer) {
        let separator = if out.is_empty() { "" } else { "\n" };
        out.str(separator).str(self.title);
        if self.known_cells().next().is_none() {
            out.str(if self.is_list { ": unknown\n" } else { ": none\n" });
        } else if self.is_list {
            out.str("\n");
            for (_, key, cell) in self.known_cells() {
                let value = match (key, cell) {
                    ("first_time" | "last_time", &Cell::Number(nanos)) => {
                        format!("{} s", Time(nanos))
                    }
                    _ => cell.to_text(),
                };
                out.format(format_args!("  {:<14} {value}\n", key.replace('_', " ")));
            }
        } else {
            self.table.write_text("  ", out.str("\n"));
        }
    }

    fn write_csv(&self, out: &mut Buffer) {
        for (index, key, cell) in self.known_cells() {
            cell.write_csv(out.format(format_args!("{},{index},{key},", self.kind)));
            out.str("\n");
        }
    }
}

fn list(kind: &'static str, title: &'static str, facts: Vec<(&'static str, Cell)>) -> Section {
    let (keys, row): (Vec<_>, Vec<_>) = facts.into_iter().unzip();
    Section { kind, title, table: Table::new(&keys, vec![row]), is_list: true }
}

fn table(kind: &'static str, title: &'static str, table: Table) -> Section {
    Section { kind, title, table, is_list: false }
}

fn file(recording: &Recording<'_>) -> Vec<(&'static str, Cell)> {
    let (data, metadata) = (recording.data(), recording.data().metadata());
    let form = match data.form() {
        Form::Pipe => "pipe",
        Form::Directory => "directory",
        Form::BareTrace => "bare-trace",
        Form::Snapshot => "snapshot",
        _ => "file",
    };
    let trace =
        recording.trace_kind().map(|kind| kind.to_string().to_lowercase().replace('_', "-"));
    vec![
        ("form", form.into()),
        ("compression", data.is_compressed().then_some("zstd").into()),
        ("byte_order", if data.endian() == Endian::Big { "big" } else { "little" }.into()),
        ("trace", trace.into()),
        (
            "trace_version",
            data.coresight_info()
                .filter(|_| data.form() != Form::Snapshot)
                .map(|info| info.version)
                .into(),
        ),
        ("tool_version", metadata.tool_version.as_deref().into()),
        ("command", Some(metadata.command_line.join(" ")).filter(|line| !line.is_empty()).into()),
    ]
}

fn machine(recording: &Recording<'_>) -> Vec<(&'static str, Cell)> {
    let metadata = recording.data().metadata();
    vec![
        ("hostname", metadata.hostname.as_deref().into()),
        ("arch", metadata.arch.as_deref().into()),
        ("kernel", metadata.os_release.as_deref().into()),
        ("cpu", metadata.cpu_description.as_deref().into()),
        ("cpu_id", metadata.cpu_id.as_deref().into()),
        ("cpus", metadata.cpus_online.or(metadata.cpus_available).into()),
        ("memory_kib", metadata.memory_kib.into()),
    ]
}

fn clock(recording: &Recording<'_>) -> Vec<(&'static str, Cell)> {
    let (conversion, span) = (recording.data().conversion(), recording.time_span());
    let name = recording.data().events().first().map(|event| match event.attr.clockid {
        _ if !event.attr.flags.contains(AttrFlags::USE_CLOCKID) => "perf".to_owned(),
        0 => "realtime".to_owned(),
        1 => "monotonic".to_owned(),
        4 => "monotonic-raw".to_owned(),
        7 => "boottime".to_owned(),
        11 => "tai".to_owned(),
        other => format!("clock-{other}"),
    });
    vec![
        ("clock", name.filter(|_| span.is_some()).into()),
        ("first_time", span.map(|(first, _)| first.0).into()),
        ("last_time", span.map(|(_, last)| last.0).into()),
        ("counter_hz", conversion.map(|conversion| conversion.frequency()).into()),
        ("counter_bits", conversion.and_then(|it| Some(it.short_counter()?.1.count_ones())).into()),
    ]
}

fn events(recording: &Recording<'_>) -> Table {
    let events = recording
        .data()
        .events()
        .iter()
        .zip(recording.event_names())
        .zip(recording.sample_counts());
    let rows = events.map(|((event, name), &samples)| {
        let rate = |is_frequency| {
            let applies = event.attr.flags.contains(AttrFlags::FREQ) == is_frequency;
            Some(event.attr.sample_period).filter(|&rate| applies && rate > 0).into()
        };
        vec![name.as_str().into(), rate(false), rate(true), samples.into()]
    });
    Table::new(&["event", "period", "frequency", "samples"], rows.collect())
}

fn buffers(recording: &Recording<'_>) -> Table {
    let rows = recording.buffers().iter().map(|buffer| {
        let flagged = |flag| Cell::Number(buffer.flagged(flag) as u64);
        vec![
            buffer.index().into(),
            buffer.cpu().map(|cpu| cpu.0).into(),
            buffer.tid().map(|tid| tid.0).into(),
            buffer.bytes().into(),
            flagged(AuxFlags::TRUNCATED),
            flagged(AuxFlags::COLLISION),
            if buffer.is_snapshot() { "snapshot" } else { "stream" }.into(),
            buffer
                .midr()
                .map(|midr| midr.name().map_or_else(|| format!("{:#x}", midr.0), str::to_owned))
                .into(),
        ]
    });
    Table::new(
        &["buffer", "cpu", "tid", "bytes", "truncated", "collisions", "mode", "core"],
        rows.collect(),
    )
}

fn hex(number: Option<impl Into<u64>>) -> Cell {
    number.map(|number| format!("{:#x}", number.into())).into()
}

/// simpleperf labels ETMv4 and ETE wrongly in both directions, so the registers decide.
fn tracer_name(tracer: &Tracer) -> Option<String> {
    let kind = match tracer.kind {
        TracerKind::ETM4 | TracerKind::ETE if config(tracer).is_ete() => TracerKind::ETE,
        TracerKind::ETE => TracerKind::ETM4,
        kind => kind,
    };
    kind.name().map(str::to_lowercase)
}

fn tracers(trace: &CoreSightTrace<'_>) -> Table {
    let rows = trace.tracers().iter().map(|&(tracer, source)| {
        let registers: Vec<_> =
            tracer.registers().map(|(name, value)| format!("{name}={value:#x}")).collect();
        vec![
            tracer.cpu.known().map(|cpu| cpu.0).into(),
            tracer_name(tracer).into(),
            hex(source.map(|source| source.trace_id)),
            source.map(|source| if source.is_reported { "kernel" } else { "header" }).into(),
            hex(source.and_then(|source| source.sink)),
            tracer.has_virtual_timestamps().map(|is| if is { "virtual" } else { "other" }).into(),
            Some(registers.join(" ")).filter(|text| !text.is_empty()).into(),
        ]
    });
    let keys = ["cpu", "tracer", "trace_id", "id_from", "sink", "timestamps", "registers"];
    Table::new(&keys, rows.collect())
}

fn streams(trace: &CoreSightTrace<'_>) -> Table {
    let mut sizes = BTreeMap::<_, u64>::new();
    split(trace, |stream, bytes| *sizes.entry(stream).or_default() += bytes.len() as u64);
    let owner = |&(tracer, source): &(&Tracer, Option<TraceSource>)| {
        Some((Stream::Framed(source?.sink, TraceId::new(source?.trace_id)?), tracer.cpu.known()?))
    };
    let owners: BTreeMap<_, _> = trace.tracers().iter().filter_map(owner).collect();
    let rows = sizes.into_iter().map(|(stream, bytes)| {
        let (packing, cpu, id, sink) = match stream {
            Stream::Framed(sink, id) => {
                ("frames", owners.get(&stream).copied(), Some(id.get()), sink)
            }
            Stream::Raw(cpu) => ("raw", Some(cpu), None, trace.source(cpu).and_then(|it| it.sink)),
            Stream::Unowned => ("unowned", None, None, None),
        };
        vec![cpu.map(|cpu| cpu.0).into(), hex(id), hex(sink), packing.into(), bytes.into()]
    });
    Table::new(&["cpu", "trace_id", "sink", "packing", "bytes"], rows.collect())
}

fn threads(recording: &Recording<'_>, format: Format) -> Table {
    // The idle task is in every timeline, whether or not the recording shows it.
    let threads = recording.timeline().threads().into_iter().filter(|thread| thread.tid().0 != 0);
    let rows = threads.map(|thread| {
        vec![
            thread.pid().map(|pid| pid.0).into(),
            thread.tid().0.into(),
            recording.thread_name(thread).into(),
        ]
    });
    let mut table = Table::new(&["pid", "tid", "comm"], rows.collect());
    table.truncate(if format == Format::Text { TEXT_THREADS } else { usize::MAX });
    table
}

fn losses(recording: &Recording<'_>) -> Table {
    let mut by_reason = BTreeMap::<_, (u64, Option<u64>)>::new();
    for gap in recording.known_gaps() {
        let (gaps, count) = by_reason.entry(gap.reason()).or_default();
        *gaps += 1;
        *count = gap.count().map(|more| more.saturating_add(count.unwrap_or(0))).or(*count);
    }
    let rows = by_reason.into_iter().map(|(reason, (gaps, count))| {
        vec![reason.name().into(), gaps.into(), count.into(), reason.description().into()]
    });
    Table::new(&["reason", "gaps", "count", "meaning"], rows.collect())
}

fn binaries(recording: &Recording<'_>) -> Table {
    let code = recording.timeline().files().iter().filter(|file| file.is_executable());
    let mut listed = BTreeSet::new();
    let rows = code.filter(|file| file.kind() != FileKind::KernelFunction).filter_map(|file| {
        let binary = recording.binary(file).ok()?;
        if matches!(file.kind(), FileKind::Anonymous(pid) if binary.path().is_none() || !listed.insert(pid)) {
            return None;
        }
        Some(vec![
            file.name().into(),
            file.build_id().map(|id| id.to_string()).into(),
            binary.evidence().map(Evidence::name).into(),
            binary.path().map(|path| path.display().to_string()).into(),
        ])
    });
    let text = ["dso", "evidence", "path"].map(TextColumn::Key);
    Table::new(&["dso", "build_id", "evidence", "path"], rows.collect()).with_text(text.into())
}

fn missing_binaries(recording: &Recording<'_>) -> Table {
    let code = recording.timeline().files().iter().filter(|file| file.is_executable());
    let mut mapless = BTreeSet::new();
    let rows = code.filter_map(|file| {
        let (error, id) = (recording.binary(file).err()?, file.build_id());
        // One map describes all the code that a process generates.
        if matches!(file.kind(), FileKind::Anonymous(pid) if !mapless.insert(pid)) {
            return None;
        }
        Some(vec![file.name().into(), id.map(|id| id.to_string()).into(), error.to_string().into()])
    });
    Table::new(&["dso", "build_id", "cause"], rows.collect())
        .with_text(vec![TextColumn::Key("cause")])
}
