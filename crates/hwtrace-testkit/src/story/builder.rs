use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{self, Cursor, Seek, SeekFrom, Write};
use std::rc::Rc;

use hwtrace_abi::{AuxFlags, Body, Cpu, Misc, Pid, Record, Tid};
use hwtrace_data::Writer;
use hwtrace_time::Time;

use super::ring::Ring;
use super::{Clock, Container, Setup, Task, setup};
use crate::Recorded;

/// Writes a recording. Each step happens at the time and on the CPU that were named last.
///
/// Records go into the file in the order of the steps, whatever their times. A story begins on
/// CPU 0 at time 0, which is where a recorder describes what was running already.
///
/// ```
/// use hwtrace_abi::AuxFlags;
/// use hwtrace_testkit::{Program, Story, Task, op};
///
/// let (server, binary) = (Task::process(7), Program::new("/bin/server", 0x1_0000, &["main"]));
/// let mut story = Story::default();
/// story.at(100).on(2).switch(Task::IDLE, server).exec(server, "server").map(server, &binary);
/// story.at(200).spe(op::load(binary.address("main"), 0x8000).with_total_latency(40));
/// story.at(300).drain(AuxFlags::TRUNCATED);
/// assert!(story.finish().bytes().starts_with(b"PERFILE2"));
/// ```
#[derive(Debug)]
pub struct Story {
    pub(super) setup: Setup,
    pub(super) writer: Writer<Sink>,
    sink: Sink,
    pub(super) files: BTreeMap<String, Vec<u8>>,
    pub(super) now: Time,
    pub(super) place: Place,
    /// The CPU that records name.
    pub(super) cpu: Option<Cpu>,
    pub(super) rings: BTreeMap<Place, Ring>,
}

/// What a trace buffer was opened for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Place {
    Cpu(Cpu),
    Thread(Pid, Tid),
}

impl Place {
    pub(super) fn cpu(self) -> Option<Cpu> {
        match self {
            Self::Cpu(cpu) => Some(cpu),
            Self::Thread(..) => None,
        }
    }
}

impl Default for Story {
    fn default() -> Self {
        Self::new(Setup::default())
    }
}

impl Story {
    /// Starts a recording.
    pub fn new(setup: Setup) -> Self {
        let sink = Sink::default();
        let mut writer = match setup.container {
            Container::Pipe => Writer::pipe(sink.clone(), setup.header()).unwrap(),
            _ => Writer::file(sink.clone(), setup.header()).unwrap(),
        };
        if matches!(setup.clock, Clock::TimeConv | Clock::Monotonic) {
            writer.time_conversion(&setup.conversion).unwrap();
        }
        if setup.has_trace() {
            writer.aux_info(&setup.aux_info()).unwrap();
        }
        let (files, rings) = Default::default();
        let (place, cpu) = (Place::Cpu(Cpu(0)), Some(Cpu(0)));
        Self { setup, writer, sink, files, now: Time::MIN, place, cpu, rings }
    }

    /// Moves to a time, in nanoseconds.
    pub fn at(&mut self, time: u64) -> &mut Self {
        self.now = Time(time);
        self
    }

    /// Moves to a CPU and its trace buffer.
    pub fn on(&mut self, cpu: u32) -> &mut Self {
        (self.place, self.cpu) = (Place::Cpu(Cpu(cpu)), Some(Cpu(cpu)));
        self
    }

    /// Moves to the trace buffer that follows a thread across all CPUs, as with `--per-thread`.
    pub fn following(&mut self, task: Task) -> &mut Self {
        (self.place, self.cpu) = (Place::Thread(task.pid, task.tid), None);
        self
    }

    /// The same, with records that name the CPU on which the thread runs.
    pub fn following_on(&mut self, task: Task, cpu: u32) -> &mut Self {
        self.following(task).cpu = Some(Cpu(cpu));
        self
    }

    /// Where in the file the next record will start.
    pub fn offset(&self) -> u64 {
        self.sink.0.borrow().position()
    }

    /// The kernel writes any record, while `task` runs.
    pub fn record(&mut self, task: Task, misc: Misc, body: Body<'_>) -> &mut Self {
        self.event_record(0, task, misc, body)
    }

    /// Drains the buffers that hold anything new, and ends the recording.
    pub fn finish(mut self) -> Recorded {
        let waiting = self.rings.iter().filter(|(_, ring)| ring.has_unreported());
        for place in waiting.map(|(&place, _)| place).collect::<Vec<_>>() {
            (self.place, self.cpu) = (place, place.cpu());
            self.drain(AuxFlags::empty());
        }
        if self.setup.container != Container::Killed {
            self.writer.finish().unwrap();
        }
        Recorded { bytes: self.sink.0.take().into_inner(), files: self.files }
    }

    pub(super) fn event_record(
        &mut self,
        event: usize,
        task: Task,
        misc: Misc,
        body: Body<'_>,
    ) -> &mut Self {
        let mut record = Record::new(body);
        record.misc = misc;
        let origin = &mut record.origin;
        (origin.pid, origin.tid) = (task.pid.known(), task.tid.known());
        (origin.time, origin.cpu) = (Some(self.now), self.cpu);
        origin.id = Some(setup::event_id(event));
        self.writer.record(event, &record).unwrap();
        self
    }
}

/// Bytes that can be looked at while the writer has them, and kept if it never finishes.
#[derive(Clone, Debug, Default)]
pub(super) struct Sink(Rc<RefCell<Cursor<Vec<u8>>>>);

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Sink {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.borrow_mut().seek(to)
    }
}
