//! A small SPE recording with ordinary samples too, made by the writer.

use std::io::{Cursor, Write};

use hwtrace_abi::*;
use hwtrace_data::*;
use hwtrace_time::{Conversion, Counter, Time};

/// One SPE record: a PC of 0x401000, a load, "retired", and a timestamp of 3000.
pub(crate) const TRACE: [u8; 22] =
    [0xb0, 0, 0x10, 0x40, 0, 0, 0, 0, 0x80, 0x49, 0, 0x42, 2, 0x71, 0xb8, 0x0b, 0, 0, 0, 0, 0, 0];

pub(crate) fn conversion() -> Conversion {
    Conversion::new(0, 1000, 0).unwrap().with_short_counter(Counter(1), (1 << 56) - 1).unwrap()
}

pub(crate) fn header(endian: Endian) -> Header {
    let event = |pmu, name: &str, id| {
        let mut event = Event::new(Attr::new(pmu, 0));
        event.attr.sample_period = 1000;
        event.attr.sample_type = SampleType::IDENTIFIER
            | SampleType::IP
            | SampleType::TID
            | SampleType::TIME
            | SampleType::CPU;
        event.attr.flags = AttrFlags::SAMPLE_ID_ALL;
        (event.name, event.ids) = (Some(name.to_owned()), vec![EventId(id)]);
        event
    };
    let mut header = Header::new(vec![
        event(PmuType::SOFTWARE, "cpu-clock", 10),
        event(PmuType(8), "arm_spe_0//", 11),
    ]);
    header.endian = endian;
    header.events[1].attr.aux_watermark = 4096;

    let (m, text) = (&mut header.metadata, |text: &str| Some(text.to_owned()));
    (m.hostname, m.os_release, m.tool_version) = (text("testhost"), text("6.12.0"), text("0.1"));
    (m.arch, m.cpu_description, m.cpu_id) = (text("aarch64"), text("N1"), text("0x410fd0c0"));
    (m.cpus_available, m.cpus_online, m.memory_kib) = (Some(4), Some(2), Some(1 << 20));
    (m.cache_line_size, m.elf_machine) = (Some(64), Some((183, 0)));
    m.pmus = vec![(PmuType::SOFTWARE, "software".into()), (PmuType(8), "arm_spe_0".into())];
    m.command_line = vec!["hwtrace".into(), "record".into()];
    m.sample_times = Some((Time(2_000_000), Time(2_000_000)));
    m.wall_clock = Some(WallClock::new(1, 1 << 60, Time(5)));
    m.build_ids = vec![BuildIdEntry::new("/opt/demo", [0xab; 20], CpuMode::USER)];
    m.properties = vec![("key".into(), "value".into())];
    let mut node = NumaNode::default();
    (node.memory_kib, node.free_kib, node.cpus) = (1 << 20, 1 << 10, "0-3".into());
    m.numa_nodes = vec![node];
    header
}

pub(crate) fn descriptor() -> Descriptor {
    Descriptor::new(EventId(11), 0, Some(Cpu(1)), None)
}

/// Each record, with the index of its event.
pub(crate) fn records() -> [(usize, Record<'static>); 4] {
    let (pid, tid, mut sample) = (Pid(7), Tid(7), Sample::default());
    sample.ip = Some(0x40_2000);
    let mmap = Mmap {
        pid,
        tid,
        start: 0x40_0000,
        length: 0x1_0000,
        offset: 0,
        details: None,
        path: b"/opt/demo",
    };
    let aux = Aux { offset: 0, size: TRACE.len() as u64, flags: AuxFlags::empty() };
    let bodies = [
        (0, 1, Body::Comm(Comm { pid, tid, name: b"demo" })),
        (0, 2, Body::Mmap(mmap)),
        (0, 2_000_000, Body::Sample(sample)),
        (1, 4_000_000, Body::Aux(aux)),
    ];
    bodies.map(|(event, time, body)| {
        let mut record = Record::new(body);
        record.misc = CpuMode::USER.into();
        let o = &mut record.origin;
        (o.pid, o.tid, o.time, o.cpu) = (Some(pid), Some(tid), Some(Time(time)), Some(Cpu(1)));
        o.id = Some(EventId(10 + event as u64));
        (event, record)
    })
}

pub(crate) fn fill<W: Write>(writer: &mut Writer<W>) {
    writer.descriptors(&[descriptor()]).unwrap();
    writer.time_conversion(&conversion()).unwrap();
    writer.aux_info(&SpeInfo::new(PmuType(8)).to_aux_info()).unwrap();
    let mut chunk = AuxChunk::new(0, 0);
    (chunk.cpu, chunk.tid) = (Some(Cpu(1)), Some(Tid(7)));
    writer.aux_chunk(&chunk, &[&TRACE[..5], &TRACE[5..]]).unwrap();
    for (event, record) in records() {
        writer.record(event, &record).unwrap();
    }
    writer.finish_round().unwrap();
}

pub(crate) fn recording(form: Form, endian: Endian) -> Vec<u8> {
    let start = if form == Form::Pipe { Writer::pipe } else { Writer::file };
    let mut writer = start(Cursor::new(Vec::new()), header(endian)).unwrap();
    fill(&mut writer);
    writer.finish().unwrap().into_inner()
}
