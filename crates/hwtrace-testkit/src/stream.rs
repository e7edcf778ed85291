//! Recordings as a recorder would have sent them down a pipe.

use std::collections::BTreeMap;
use std::ops::Range;

use hwtrace_abi::{
    AuxFlags, Body, Cpu, Misc, Mmap, Origin, RawRecord, RecordType, SampleType, Tid,
};
use hwtrace_data::{AuxChunk, Header, PerfData, Writer};

use crate::{Program, Setup, Story, Task, op};

/// What a recorder finds in one CPU's rings in one round.
#[derive(Default)]
struct Visit<'d> {
    records: Vec<RawRecord<'d>>,
    trace: Vec<(&'d AuxChunk, Range<usize>)>,
}

/// A recording in the pipe form, from a recorder that empties the rings once in so many nanoseconds.
///
/// It comes to each CPU at another moment, and copies trace once an AUX record has told of it. So
/// its rounds promise what perf's do, and no more.
pub fn streamed(recording: &[u8], round: u64) -> Vec<u8> {
    let data = PerfData::from_bytes(recording).unwrap();
    let mut header = Header::new(data.events().to_vec());
    (header.metadata, header.endian) = (data.metadata().clone(), data.endian());
    let mut writer = Writer::pipe(Vec::new(), header).unwrap();
    let write = |writer: &mut Writer<_>, raw: &RawRecord<'_>| {
        let mut bytes = Vec::new();
        raw.encode(&mut bytes).unwrap();
        writer.records(&bytes).unwrap();
    };
    let visit = |time: u64, cpu: Option<Cpu>| {
        let skew = cpu.map_or(0, |cpu| u64::from(cpu.0 % 4) * (round / 4));
        ((time + skew) / round, cpu)
    };
    let (mut visits, mut now) = (BTreeMap::<_, Visit<'_>>::new(), 0);
    let mut reports = BTreeMap::<(Option<Cpu>, Option<Tid>), Vec<_>>::new();
    let mut chunks = data.aux_chunks().iter();
    for entry in data.entries() {
        let raw = *entry.raw();
        if raw.kind().is_kernel() {
            let Origin { time, cpu, tid, .. } =
                Origin::parse(&raw, data.layout(&raw).unwrap()).unwrap();
            now = time.map_or(now + round / 3, |time| time.0);
            let place = visit(now, cpu.filter(|_| time.is_some()));
            visits.entry(place).or_default().records.push(raw);
            if let Body::Aux(aux) = data.parse(&raw).unwrap().body
                && !aux.flags.contains(AuxFlags::OVERWRITE)
            {
                let ring = (cpu, tid.filter(|_| cpu.is_none()));
                reports.entry(ring).or_default().push((aux.offset + aux.size, place));
            }
        } else if raw.kind() == RecordType::AUXTRACE {
            let (chunk, length) = (chunks.next().unwrap(), entry.payload().len());
            let ends = reports.remove(&(chunk.cpu, chunk.tid.filter(|_| chunk.cpu.is_none())));
            let ends = ends.unwrap_or_else(|| vec![(u64::MAX, visit(now, chunk.cpu))]);
            let mut start = 0;
            for (end, place) in ends {
                let end =
                    end.saturating_sub(chunk.offset).clamp(start as u64, length as u64) as usize;
                let trace = &mut visits.entry(place).or_default().trace;
                match trace.last_mut().filter(|last| last.0 == chunk) {
                    Some(last) => last.1.end = end,
                    None if start < end => trace.push((chunk, start..end)),
                    None => {}
                }
                start = end;
            }
        } else if matches!(
            raw.kind(),
            RecordType::TIME_CONV | RecordType::ID_INDEX | RecordType::AUXTRACE_INFO
        ) {
            write(&mut writer, &raw);
        }
    }
    let mut visits = visits.into_iter().peekable();
    while let Some(((round, _), Visit { records, trace })) = visits.next() {
        for raw in records.iter() {
            write(&mut writer, raw);
        }
        for (chunk, range) in trace {
            let mut part = *chunk;
            part.offset += range.start as u64;
            writer.aux_chunk(&part, &[&data.trace(chunk)[range]]).unwrap();
        }
        if visits.peek().is_none_or(|next| next.0.0 != round) {
            writer.finish_round().unwrap();
        }
    }
    writer.finish().unwrap()
}

/// A stream of SPE and samples, in which a shell starts a thousand short jobs a second.
///
/// Each has an id, a name and a binary of its own.
pub fn short_jobs(count: u32) -> Vec<u8> {
    const CODE: u64 = 0x55_0000_0000;
    let mut story = Story::new(Setup::default().sampling("cycles", 100, SampleType::empty()));
    let shell = Task::process(1);
    story.name(shell, "sh").map(shell, &Program::new("/bin/sh", CODE, &["main"]));
    for index in 0..count {
        let (time, job) = (1_000_000 * u64::from(index + 1), Task::process(100 + index));
        let (name, start) = (format!("/tmp/job{index}"), CODE + (u64::from(index) << 12));
        let Task { pid, tid } = job;
        let path = name.as_bytes();
        let mmap = Mmap { pid, tid, start, length: 4096, offset: 0, details: None, path };
        story.on(index % 4).at(time).fork(shell, job).at(time + 10).switch(Task::IDLE, job);
        story.at(time + 20).exec(job, &name[5..]).record(job, Misc::empty(), Body::Mmap(mmap));
        story.at(time + 30).spe(op::other(start)).sample("cycles", job, start);
        story.at(time + 40).exit(job).switch(job, Task::IDLE).drain(AuxFlags::empty());
    }
    streamed(&story.finish().bytes(), 100_000_000)
}
