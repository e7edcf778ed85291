use std::borrow::Cow;

use hwtrace_abi::{Attr, AttrFlags, Cpu, Encoder, Error, EventId, PmuType, RawRecord, Reader, Tid};
use rustc_hash::FxHashMap;

use crate::Metadata;

const HARDWARE_NAMES: [&str; 10] = [
    "cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
    "ref-cycles",
];

const SOFTWARE_NAMES: [&str; 12] = [
    "cpu-clock",
    "task-clock",
    "page-faults",
    "context-switches",
    "cpu-migrations",
    "minor-faults",
    "major-faults",
    "alignment-faults",
    "emulation-faults",
    "dummy",
    "bpf-output",
    "cgroup-switches",
];

/// One of the events that were recorded.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// How it was opened.
    pub attr: Attr,
    /// Its name, if the recording gives one.
    pub name: Option<String>,
    /// Its id on each CPU or thread for which it was opened.
    pub ids: Vec<EventId>,
}

impl Event {
    /// An event with no name and no ids.
    pub fn new(attr: Attr) -> Self {
        Self { attr, name: None, ids: Vec::new() }
    }

    /// Its recorded name, or else one made from its attr.
    pub fn display_name(&self, metadata: &Metadata) -> Cow<'_, str> {
        let Attr { pmu, config, .. } = self.attr;
        let generic: &[&str] = match pmu {
            PmuType::HARDWARE => &HARDWARE_NAMES,
            PmuType::SOFTWARE => &SOFTWARE_NAMES,
            _ => &[],
        };
        let generic = usize::try_from(config).ok().and_then(|config| generic.get(config).copied());
        self.name.as_deref().or(generic).map(Cow::Borrowed).unwrap_or_else(|| {
            if let Some(tracepoint) = metadata.tracepoint(&self.attr) {
                return format!("{}:{}", tracepoint.system(), tracepoint.name()).into();
            }
            let fixed = pmu.name().map(str::to_lowercase);
            let listed =
                metadata.pmus.iter().find(|listed| listed.0 == pmu).map(|pmu| pmu.1.clone());
            let pmu = listed.or(fixed).unwrap_or_else(|| format!("pmu{}", pmu.0));
            format!("{pmu}/config={config:#x}/").into()
        })
    }
}

/// An entry of the ID_INDEX record: what one event id was opened for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Descriptor {
    /// The id.
    pub id: EventId,
    /// The index of the ring that it writes to, as in [`AuxChunk`](crate::AuxChunk).
    pub buffer: u32,
    /// Its CPU, unless it follows a thread across all.
    pub cpu: Option<Cpu>,
    /// Its thread, unless it watches all on a CPU.
    pub tid: Option<Tid>,
}

impl Descriptor {
    /// An entry with these fields.
    pub fn new(id: EventId, buffer: u32, cpu: Option<Cpu>, tid: Option<Tid>) -> Self {
        Self { id, buffer, cpu, tid }
    }

    pub(crate) fn parse(r: &mut Reader<'_>) -> Result<Self, Error> {
        let (id, buffer) = (EventId(r.u64("id")?), r.u64("idx")? as u32);
        Ok(Self::new(
            id,
            buffer,
            Cpu(r.u64("cpu")? as u32).known(),
            Tid(r.u64("tid")? as u32).known(),
        ))
    }

    pub(crate) fn encode(&self, out: &mut Encoder<'_>) {
        let word = |number: Option<u32>| number.map_or(u64::MAX, u64::from);
        out.words([self.id.0, self.buffer.into()]);
        out.words([word(self.cpu.map(|cpu| cpu.0)), word(self.tid.map(|tid| tid.0))]);
    }
}

/// The events, and the way from a record to the one that wrote it.
#[derive(Debug, Default)]
pub(crate) struct EventTable {
    events: Vec<Event>,
    by_id: FxHashMap<EventId, usize>,
    layouts_differ: bool,
}

impl EventTable {
    pub(crate) fn events(&self) -> &[Event] {
        &self.events
    }

    pub(crate) fn push(&mut self, event: Event) {
        let layout = |attr: &Attr| {
            let trailer = attr.flags.contains(AttrFlags::SAMPLE_ID_ALL);
            let registers = (attr.sample_regs_user, attr.sample_regs_intr);
            (attr.sample_type, attr.read_format, attr.branch_sample_type, registers, trailer)
        };
        let first = self.events.first();
        self.layouts_differ |=
            first.is_some_and(|first| layout(&first.attr) != layout(&event.attr));
        self.by_id.extend(event.ids.iter().map(|&id| (id, self.events.len())));
        self.events.push(event);
    }

    pub(crate) fn add_id(&mut self, index: usize, id: EventId) {
        if let Some(event) = self.events.get_mut(index) {
            event.ids.push(id);
            self.by_id.insert(id, index);
        }
    }

    /// Names the event that has this id or, failing that, this index.
    pub(crate) fn name(&mut self, id: Option<EventId>, index: Option<usize>, name: String) {
        let index = id.and_then(|id| self.by_id.get(&id).copied()).or(index);
        if let Some(event) = index.and_then(|index| self.events.get_mut(index)) {
            event.name = Some(name).filter(|name| !name.is_empty());
        }
    }

    #[inline]
    pub(crate) fn index_of(&self, record: &RawRecord<'_>) -> Option<usize> {
        let (first, others) = self.events.split_first()?;
        if others.is_empty() {
            return Some(0);
        }
        match record.event_id(&first.attr)? {
            // The tool makes up records in the first event's layout.
            EventId(0) => Some(0),
            id => self.by_id.get(&id).copied(),
        }
    }

    #[inline]
    pub(crate) fn attr_of(&self, record: &RawRecord<'_>) -> Result<&Attr, Error> {
        let first = &self.events.first().ok_or(Error::Cut("attrs"))?.attr;
        if !self.layouts_differ {
            return Ok(first);
        }
        match (self.index_of(record), record.event_id(first)) {
            (Some(index), _) => Ok(&self.events[index].attr),
            (None, Some(EventId(value))) => Err(Error::Invalid { field: "event id", value }),
            (None, None) => Ok(first),
        }
    }
}
