//! Sorts the records that bear on trace by their rings.

use std::collections::BTreeMap;

use hwtrace_abi::{Body, Cpu, Misc, Origin, Record, Tid};
use hwtrace_data::{AuxChunk, PerfData};
use hwtrace_time::Time;

use super::activity::Event;
use super::held::Held;
use super::ring::Ring;

/// A ring is known by its CPU or, if it has none, by its thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    Cpu(Cpu),
    Thread(Option<Tid>),
}

#[derive(Debug, Default)]
pub(super) struct Rings(BTreeMap<Owner, Ring>);

impl Rings {
    pub(super) fn iter(&self) -> impl Iterator<Item = &Ring> {
        self.0.values()
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Ring> {
        self.0.values_mut()
    }

    pub(super) fn of_chunk(&mut self, data: &PerfData<'_>, chunk: &AuxChunk) -> &mut Ring {
        let ring = self.open(data, chunk.cpu.map_or(Owner::Thread(chunk.tid), Owner::Cpu));
        ring.activity.is_per_task = chunk.tid.is_some();
        ring
    }

    pub(super) fn of_record(&mut self, data: &PerfData<'_>, origin: &Origin) -> &mut Ring {
        self.open(data, self.owner(data, origin))
    }

    /// Takes in a record of the side band.
    pub(super) fn note(&mut self, data: &PerfData<'_>, record: &Record<'_>, held: &Held) {
        let (origin, leaves) = (&record.origin, record.misc.contains(Misc::SWITCH_OUT));
        let event = match record.body {
            Body::ItraceStart(_) => Event::Started,
            Body::Exit(_) => Event::Left,
            Body::Switch | Body::SwitchCpuWide(_) if leaves => Event::Left,
            Body::Switch | Body::SwitchCpuWide(_) if origin.tid != Some(Tid(0)) => Event::Arrived,
            _ => return,
        };
        let owner = self.owner(data, origin);
        // Only a task's own events tell of its switches alone.
        if record.body == Body::Switch || event == Event::Started {
            let activity = &mut self.open(data, owner).activity;
            activity.is_per_task |= record.body == Body::Switch;
            activity.push(held.time, event);
        } else if let Some(ring) = self.0.get_mut(&owner).filter(|it| it.activity.is_per_task) {
            ring.activity.push(held.time, event);
        }
    }

    /// Since when each ring may be holding trace, by the side band up to a time.
    pub(super) fn holding(&mut self, settled: Time) -> impl Iterator<Item = Time> {
        let report = self.iter_mut().filter_map(|ring| ring.activity.advance(settled)).max();
        for ring in self.iter_mut().filter(|ring| ring.activity.has_sink) {
            report.inspect(|&time| ring.activity.drain_sink(time));
        }
        self.iter().filter_map(|ring| ring.activity.holds_since(ring.awaits_trace()))
    }

    /// Forgets the rings that have had no trace and hold none, such as those of exited threads.
    pub(super) fn forget_idle(&mut self) {
        self.0.retain(|owner, ring| matches!(owner, Owner::Cpu(_)) || !ring.is_idle());
    }

    fn open(&mut self, data: &PerfData<'_>, owner: Owner) -> &mut Ring {
        self.0.entry(owner).or_insert_with(|| {
            let mut ring = Ring::default();
            ring.activity.has_sink = data.coresight_info().is_some();
            ring.activity.is_snapshot = data.pt_info().is_some_and(|info| info.is_snapshot);
            ring
        })
    }

    fn owner(&self, data: &PerfData<'_>, origin: &Origin) -> Owner {
        let opened = origin.id.and_then(|id| data.descriptor(id));
        let thread = Owner::Thread(opened.and_then(|it| it.tid).or(origin.tid));
        match opened.map_or(origin.cpu, |it| it.cpu) {
            Some(cpu) if !self.0.contains_key(&thread) => Owner::Cpu(cpu),
            _ => thread,
        }
    }
}
