//! The rings of a trigger's own events, whose records do not go into the recording.

use std::collections::HashMap;
use std::os::fd::{AsFd, BorrowedFd};
use std::process;

use hwtrace_abi::{
    Attr, AttrFlags, Body, Cpu, EventId, FileIdentity, Misc, Origin, Pid, RawRecord,
};
use hwtrace_abi::{Record, RecordType, Sample, SampleType, Tid};
use hwtrace_event::raise_open_file_limit;
use hwtrace_event::{AttrBuilder, DataRing, Error, ErrorKind, Event, Target};
use hwtrace_time::Time;

use super::exits::Probe;
use super::frames::Frame;
use super::site::Site;
use crate::procfs::MapsLine;

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    /// A breakpoint or a probe was hit.
    Hit {
        probe: Probe,
        frame: Option<Frame>,
    },
    /// The process has mapped the function here.
    Mapped(u64),
    Fork {
        child: (Pid, Tid),
    },
    Exec,
    Exit,
    Lost(u64),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Notification {
    pub(super) time: Time,
    pub(super) cpu: Cpu,
    pub(super) pid: Pid,
    pub(super) tid: Tid,
    pub(super) kind: Kind,
}

#[derive(Debug)]
pub(super) struct Rings {
    /// One for each CPU. Their events are of this process, so they never hang up.
    rings: Vec<(Cpu, Event, DataRing)>,
    /// What all events share, so that one attr reads all records.
    common: Attr,
    /// What the uprobes stand for. Any other event that is hit is on the entry.
    probes: HashMap<EventId, Probe>,
    pending: Vec<Notification>,
}

impl Rings {
    /// Times are on the clock of `recorded`.
    pub(super) fn open(
        cpus: &[Cpu],
        bytes: usize,
        recorded: &Attr,
        site: &Site,
    ) -> Result<Self, Error> {
        let fields = SampleType::IDENTIFIER | SampleType::TID | SampleType::TIME;
        let common = AttrBuilder::dummy().user_only().period(1).sample(fields);
        let mut common = common.flags(recorded.flags & AttrFlags::USE_CLOCKID).build();
        common.clockid = recorded.clockid;
        if let Some(convention) = site.convention {
            convention.apply(&mut common);
        }
        // Any record wakes the reader.
        let owner = AttrBuilder::from(common.clone()).watermark(1).disabled().build();
        let open = |&cpu| {
            let event = open(&owner, Target::ThreadOnCpu(Tid(process::id()), cpu))?;
            let ring = event.map_data(bytes)?;
            Ok((cpu, event, ring))
        };
        let rings = cpus.iter().map(open).collect::<Result<_, Error>>()?;
        Ok(Self { rings, common, probes: HashMap::new(), pending: Vec::new() })
    }

    /// A dummy event's attr, from which to make others that can share these rings.
    pub(super) fn attr(&self) -> Attr {
        self.common.clone()
    }

    /// Opens an event on each CPU, for a thread or else for all. A thread that has ended gets none.
    pub(super) fn add(&self, attr: &Attr, thread: Option<Tid>) -> Result<Vec<Event>, Error> {
        let (attr, mut events) = (AttrBuilder::from(attr.clone()).disabled().build(), Vec::new());
        for (cpu, owner, _) in &self.rings {
            let target = thread.map_or(Target::Cpu(*cpu), |tid| Target::ThreadOnCpu(tid, *cpu));
            let event = match open(&attr, target) {
                Err(error) if error.kind() == ErrorKind::NoSuchProcess => break,
                outcome => outcome?,
            };
            event.set_output(owner)?;
            event.enable()?;
            events.push(event);
        }
        Ok(events)
    }

    pub(super) fn label(&mut self, event: &Event, probe: Probe) -> Result<(), Error> {
        self.probes.insert(event.id()?, probe);
        Ok(())
    }

    pub(super) fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.rings.iter().map(|(_, event, _)| event.as_fd())
    }

    /// Whether the next read will give something, though no ring may wake a reader.
    pub(super) fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    /// What has happened since the last read, in order.
    pub(super) fn read(&mut self, site: &Site) -> Result<Vec<Notification>, Error> {
        // A thread may write to a ring that has been read, move, and write to one that has not. A
        // second pass gets all that led to anything in the first.
        self.read_once(site)?;
        let horizon = self.pending.iter().map(|it| it.time).max();
        self.read_once(site)?;
        self.pending.sort_by_key(|it| it.time);
        let settled = self.pending.partition_point(|it| Some(it.time) <= horizon);
        Ok(self.pending.drain(..settled).collect())
    }

    fn read_once(&mut self, site: &Site) -> Result<(), Error> {
        for (cpu, _, ring) in &mut self.rings {
            let batch = ring.read()?;
            self.pending.extend(batch.records().filter_map(|raw| {
                let (origin, kind) = parse(&raw, &self.common, &self.probes, site)?;
                let (time, pid, tid) = (origin.time?, origin.pid?, origin.tid?);
                Some(Notification { time, cpu: *cpu, pid, tid, kind })
            }));
        }
        Ok(())
    }
}

fn open(attr: &Attr, target: Target) -> Result<Event, Error> {
    match Event::open(attr, target) {
        Err(error) if error.kind() == ErrorKind::TooManyOpenFiles && raise_open_file_limit()? => {
            Event::open(attr, target)
        }
        outcome => outcome,
    }
}

fn parse(
    raw: &RawRecord<'_>,
    attr: &Attr,
    probes: &HashMap<EventId, Probe>,
    site: &Site,
) -> Option<(Origin, Kind)> {
    if raw.kind() == RecordType::SAMPLE {
        let (origin, sample) = Sample::parse(raw, attr).ok()?;
        let probe = probes.get(&origin.id?).copied().unwrap_or(Probe::Entry);
        let frame = site.convention.and_then(|it| it.frame(&sample));
        return Some((origin, Kind::Hit { probe, frame }));
    }
    let Record { body, misc, mut origin, .. } = Record::parse(raw, attr).ok()?;
    let kind = match body {
        Body::Mmap(mmap) => {
            let FileIdentity::Inode { major, minor, inode, .. } = mmap.details?.file else {
                return None;
            };
            let (start, end) = (mmap.start, mmap.start.checked_add(mmap.length)?);
            let (offset, device, path) = (mmap.offset, (major, minor), mmap.path);
            let line = MapsLine { start, end, access: "x", offset, device, inode, path };
            Kind::Mapped(site.address_in(&line)?)
        }
        Body::Fork(task) => {
            (origin.pid, origin.tid) = (Some(task.parent_pid), Some(task.parent_tid));
            Kind::Fork { child: (task.pid, task.tid) }
        }
        Body::Exit(task) => {
            (origin.pid, origin.tid) = (Some(task.pid), Some(task.tid));
            Kind::Exit
        }
        Body::Comm(_) if misc.contains(Misc::COMM_EXEC) => Kind::Exec,
        Body::Lost(lost) => Kind::Lost(lost.count),
        _ => return None,
    };
    Some((origin, kind))
}
