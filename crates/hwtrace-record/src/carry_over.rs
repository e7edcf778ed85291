//! What the next file of a rotation must be told of the records that went to earlier ones.
//!
//! It gets tasks and mappings from `/proc`, which changes as it is read. So it also gets the records
//! of all changes from just before then on. What `/proc` does not show is kept here.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

use hwtrace_abi::{Attr, Body, Endian, Pid, RawRecord, Record, RecordType, SampleType};
use hwtrace_data::Writer;
use hwtrace_time::Time;

use crate::procfs;

/// What a record tells of, until a later one tells of the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    /// The thread that runs on this ring's CPU.
    Running(u32),
    /// One of the CoreSight trace ids that a ring has announced.
    TraceId(u32, u64),
    /// The kernel's generated code at this address.
    Symbol(u64),
    Patch(u64),
}

#[derive(Debug)]
pub(crate) struct CarryOver {
    /// All events have its trailer.
    attr: Attr,
    /// The time of the latest record.
    latest: Time,
    /// When each process was last heard of, and whether its first thread lived then.
    processes: HashMap<Pid, (Time, bool)>,
    states: BTreeMap<Subject, (Time, Vec<u8>)>,
    /// During a switch of files, its time and the changes of tasks and mappings since.
    changes: Option<(Time, Vec<Vec<u8>>)>,
}

impl CarryOver {
    pub(crate) fn new(attr: Attr, processes: impl IntoIterator<Item = Pid>) -> Self {
        let processes = processes.into_iter().map(|pid| (pid, (Time::MIN, true))).collect();
        Self { attr, latest: Time::MIN, processes, states: BTreeMap::new(), changes: None }
    }

    /// Takes in whole records from one ring.
    pub(crate) fn take(&mut self, ring: u32, mut records: &[u8]) {
        let (mut last, mut last_switch) = (None, None);
        while let Ok(raw) = RawRecord::parse(records, Endian::NATIVE) {
            let bytes;
            (bytes, records) = records.split_at(raw.size());
            match raw.kind() {
                RecordType::SAMPLE | RecordType::AUX => {}
                RecordType::SWITCH | RecordType::SWITCH_CPU_WIDE | RecordType::ITRACE_START => {
                    last_switch = Some((raw, bytes));
                }
                _ => self.take_side_band(ring, &raw, bytes),
            }
            last = Some(raw);
        }
        if let Some((raw, bytes)) = last_switch {
            self.keep(Subject::Running(ring), self.time_of(&raw), bytes);
        }
        self.latest = self.latest.max(last.map_or(Time::MIN, |raw| self.time_of(&raw)));
    }

    fn take_side_band(&mut self, ring: u32, raw: &RawRecord<'_>, bytes: &[u8]) {
        let Ok(record) = Record::parse(raw, &self.attr) else { return };
        let time = record.origin.time.unwrap_or(Time::MIN);
        match record.body {
            Body::AuxHardwareId(it) => self.keep(Subject::TraceId(ring, it.id), time, bytes),
            Body::Ksymbol(symbol) => self.keep(Subject::Symbol(symbol.address), time, bytes),
            Body::TextPoke(poke) => self.keep(Subject::Patch(poke.address), time, bytes),
            Body::Fork(task) if task.pid.0 == task.tid.0 => self.note_process(task.pid, time, true),
            Body::Exit(task) if task.pid.0 == task.tid.0 => {
                self.note_process(task.pid, time, false)
            }
            // An exec by another thread ends the first, and takes its id.
            Body::Comm(comm) if comm.pid.0 == comm.tid.0 => self.note_process(comm.pid, time, true),
            _ => {}
        }
        if let (Body::Mmap(_) | Body::Comm(_) | Body::Fork(_) | Body::Exit(_), Some((since, list))) =
            (record.body, &mut self.changes)
            && time >= *since
        {
            list.push(bytes.to_vec());
        }
    }

    fn note_process(&mut self, pid: Pid, time: Time, is_alive: bool) {
        let known = self.processes.entry(pid).or_insert((time, is_alive));
        if known.0 <= time {
            *known = (time, is_alive);
        }
    }

    fn keep(&mut self, subject: Subject, time: Time, bytes: &[u8]) {
        if self.states.get(&subject).is_none_or(|(known, _)| *known <= time) {
            self.states.insert(subject, (time, bytes.to_vec()));
        }
    }

    fn time_of(&self, raw: &RawRecord<'_>) -> Time {
        if !self.attr.sample_type.contains(SampleType::TIME) {
            return Time::MIN;
        }
        // It follows a sample's id, address and thread, and precedes a trailer's CPU and id.
        let (words, _) = raw.body().as_chunks();
        let index = if raw.kind() == RecordType::SAMPLE { 3 } else { words.len().wrapping_sub(3) };
        words.get(index).map_or(Time::MIN, |&word| Time(u64::from_ne_bytes(word)))
    }

    /// Starts to list changes. Call it, empty the rings once more, and then read `/proc`.
    pub(crate) fn begin_switch(&mut self) {
        let is_timed = self.latest != Time::MIN;
        self.changes = Some((Time(self.latest.0 + u64::from(is_timed)), Vec::new()));
    }

    /// The recorded processes that still run.
    pub(crate) fn processes(&mut self) -> Vec<Pid> {
        // An id whose first thread has ended and which is no zombie is some other process's by now.
        self.processes.retain(|&pid, &mut (_, is_alive)| {
            procfs::is_zombie(pid).is_some_and(|is_zombie| is_alive || is_zombie)
        });
        let mut processes: Vec<_> = self.processes.keys().copied().collect();
        processes.sort_unstable();
        processes
    }

    /// Writes what is carried over, dated no earlier than the switch, and shows each record to `see`.
    pub(crate) fn end_switch(
        &mut self,
        writer: &mut Writer<impl Write>,
        mut see: impl FnMut(&Record<'_>),
    ) -> io::Result<()> {
        let Some((since, changes)) = self.changes.take() else { return Ok(()) };
        let mut states: Vec<_> = self.states.values().collect();
        states.sort_by_key(|(time, _)| *time);
        for bytes in states.into_iter().map(|(_, bytes)| bytes).chain(&changes) {
            let raw = RawRecord::parse(bytes, Endian::NATIVE).map_err(io::Error::other)?;
            let mut record = Record::parse(&raw, &self.attr).map_err(io::Error::other)?;
            record.origin.time = record.origin.time.map(|time| time.max(since));
            see(&record);
            writer.record(0, &record)?;
        }
        Ok(())
    }
}
