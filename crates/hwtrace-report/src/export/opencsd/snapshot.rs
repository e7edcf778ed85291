//! The `.ini` files, which tie each core to its tracer, its buffer and its code.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use hwtrace::Cpu;
use hwtrace::data::{CoreSightTrace, Tracer, TracerKind};

use super::buffer::Buffer;
use super::code::Dump;
use crate::coresight::Stream;
use crate::export::staging::Folder;

/// They describe data trace, which no core that runs Linux has. OpenCSD warns if they are missing.
const DATA_TRACE_REGISTERS: [&str; 5] = ["TRCIDR9", "TRCIDR10", "TRCIDR11", "TRCIDR12", "TRCIDR13"];

struct Source<'a> {
    tracer: &'a Tracer,
    stream: Stream,
    trace_id: u8,
}

/// The CPUs whose sinks gave trace.
pub(super) struct Snapshot<'a>(BTreeMap<Cpu, Source<'a>>);

impl<'a> Snapshot<'a> {
    pub(super) fn new(
        trace: &CoreSightTrace<'_>,
        tracers: &'a [Tracer],
        sizes: &BTreeMap<Buffer, u64>,
    ) -> Self {
        let mut claimed = BTreeSet::new();
        let known = tracers.iter().filter(|tracer| tracer.kind.name().is_some());
        let sources = known.filter_map(|tracer| {
            let streams = [Some(Stream::Raw(tracer.cpu)), Stream::framed(trace, tracer.cpu)];
            // Raw trace needs no id, but OpenCSD wants a valid one.
            let trace_id = trace.source(tracer.cpu).map_or(1, |source| source.trace_id);
            let mut choices =
                streams.into_iter().flatten().map(|stream| Source { tracer, stream, trace_id });
            let source =
                choices.find(|it| sizes.contains_key(&it.buffer()) && claimed.insert(it.stream))?;
            Some((tracer.cpu, source))
        });
        Self(sources.collect())
    }

    pub(super) fn streams(&self) -> impl Iterator<Item = Stream> {
        self.0.values().map(|source| source.stream)
    }

    pub(super) fn buffer_names(&self) -> Vec<String> {
        self.buffers().into_iter().map(Buffer::name).collect()
    }

    fn buffers(&self) -> BTreeSet<Buffer> {
        self.0.values().map(Source::buffer).collect()
    }

    pub(super) fn write(&self, folder: &Folder, code: &[Dump]) -> io::Result<()> {
        let mut devices = Vec::new();
        let mut described = BTreeSet::new();
        for (cpu, source) in &self.0 {
            // OpenCSD has one address space for each buffer, and refuses to be told of code twice.
            let code = if described.insert(source.buffer()) { code } else { &[] };
            for (name, ini) in [("cpu", source.core(code)), ("etm", source.tracer())] {
                let file = format!("{name}{cpu}.ini");
                folder.append(&file, ini.as_bytes())?;
                devices.push((format!("device{}", devices.len()), file));
            }
        }
        let snapshot = section("snapshot", [("version", "1.0")])
            + &section("device_list", devices)
            + &section("trace", [("metadata", "trace.ini")]);
        folder.append("snapshot.ini", snapshot.as_bytes())?;
        folder.append("trace.ini", self.trace().as_bytes())
    }

    fn trace(&self) -> String {
        let mut ini = section("trace_buffers", [("buffers", self.buffer_names().join(","))]);
        for buffer in self.buffers() {
            let format = if let Buffer::Frames(_) = buffer { "coresight" } else { "source_data" };
            let (name, file) = (buffer.name(), buffer.file_name());
            ini += &section(&name, [("name", &*name), ("file", &file), ("format", format)]);
        }
        let buffers = self.0.iter().map(|(cpu, it)| (format!("etm{cpu}"), it.buffer().name()));
        let cores = self.0.keys().map(|cpu| (format!("cpu{cpu}"), format!("etm{cpu}")));
        ini + &section("source_buffers", buffers) + &section("core_trace_sources", cores)
    }
}

impl Source<'_> {
    fn buffer(&self) -> Buffer {
        match self.stream {
            Stream::Framed(sink, _) => Buffer::Frames(sink),
            raw => Buffer::Stream(raw),
        }
    }

    /// OpenCSD's names for the core's architecture and the tracer's.
    fn types(&self) -> (&'static str, &'static str) {
        let field = |name, shift: u32| self.tracer.register(name).map(|value| value >> shift & 0xf);
        match self.tracer.kind {
            TracerKind::ETM3 if field("ETMIDR", 8) == Some(3) => ("ARMv7-A", "PTM1"),
            TracerKind::ETM3 => ("ARMv7-A", "ETM3"),
            // From ETMv4.4 on, a core may have instructions that are newer than Armv8.0's.
            TracerKind::ETM4 if field("TRCIDR1", 4) < Some(4) => ("ARMv8-A", "ETM4"),
            TracerKind::ETM4 => ("ARM-AA64", "ETM4"),
            _ => ("ARM-AA64", "ETE"),
        }
    }

    fn core(&self, code: &[Dump]) -> String {
        let name = format!("cpu{}", self.tracer.cpu);
        let device = [("name", &*name), ("class", "core"), ("type", self.types().0)];
        let dumps = code.iter().enumerate().map(|(index, Dump { file, address, length })| {
            let (address, length) = (format!("{address:#x}"), format!("{length:#x}"));
            let keys = [("file", file), ("address", &address), ("length", &length)];
            section(&format!("dump{index}"), keys)
        });
        section("device", device) + &dumps.collect::<String>()
    }

    fn tracer(&self) -> String {
        let name = format!("etm{}", self.tracer.cpu);
        let device = [("name", &*name), ("class", "trace_source"), ("type", self.types().1)];
        let registers = self.tracer.registers().map(|(name, value)| {
            let value = if name.ends_with("TRACEIDR") { self.trace_id.into() } else { value };
            (name, format!("{value:#x}"))
        });
        let unused = DATA_TRACE_REGISTERS.iter().filter(|_| self.tracer.kind == TracerKind::ETM4);
        let registers = registers.chain(unused.map(|&name| (name, "0x0".to_owned())));
        section("device", device) + &section("regs", registers)
    }
}

fn section(
    name: &str,
    keys: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
) -> String {
    let lines =
        keys.into_iter().map(|(key, value)| format!("{}={}\n", key.as_ref(), value.as_ref()));
    format!("[{name}]\n{}\n", lines.collect::<String>())
}
