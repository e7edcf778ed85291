//! Follows CPUs as they go offline and come online.
//!
//! A task's event can wait on a CPU that is offline, and outlasts its comings and goings. A CPU's
//! own event can be opened only while it is online, and stops for good when it goes.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use hwtrace_abi::Cpu;
use hwtrace_event::{CpuList, ErrorKind, Sysfs, raise_open_file_limit};

use crate::channel::{Channel, RingSizes};
use crate::plan::Plan;
use crate::preamble::Preamble;
use crate::scope::Scope;
use crate::{Error, Note};

/// How often the list of online CPUs is read.
const INTERVAL: Duration = Duration::from_millis(50);
/// How often each CPU is interrupted, to find one that has gone and come back, as in a suspend.
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// A CPU is listed as online a moment before its PMUs are.
const ATTEMPTS: u32 = 20;

#[derive(Debug)]
pub(crate) struct Hotplug {
    sysfs: Sysfs,
    sizes: RingSizes,
    online: CpuList,
    listed_at: Instant,
    probed_at: Instant,
    /// By ring, how long its tracking event had been enabled at the last probe.
    times_enabled: HashMap<u32, u64>,
    /// By ring, where the trace of its closed events ended.
    aux_ends: HashMap<u32, u64>,
    failures: HashMap<Cpu, u32>,
    /// The offline CPUs on which the tasks' events could not be opened, and why.
    unprepared: BTreeMap<Cpu, String>,
}

impl Hotplug {
    /// Opens the tasks' events on the CPUs that are offline, as far as that can be done.
    pub(crate) fn prepare(
        plan: &Plan,
        sysfs: Sysfs,
        sizes: RingSizes,
        channels: &mut Vec<Channel>,
    ) -> Self {
        let mut unprepared = BTreeMap::new();
        let (count, is_of_tasks) = (channels.len(), !matches!(plan.scope, Scope::System));
        for (index, cpu) in plan.offline_rings().filter(|_| is_of_tasks) {
            _ = raise_open_file_limit();
            let cause = match Channel::open(index, plan, &plan.late_ring(index), sizes, None) {
                Ok(channel) => {
                    channels.extend(channel);
                    plan.why_unrecorded(cpu)
                }
                // The recording itself will need descriptors.
                Err(Error::Event(error)) if error.kind() == ErrorKind::TooManyOpenFiles => {
                    channels.truncate(count);
                    unprepared.extend(plan.offline_rings().map(|it| (it.1, error.to_string())));
                    break;
                }
                Err(error) => Some(error.to_string()),
            };
            unprepared.extend(cause.map(|cause| (cpu, cause)));
        }
        Self {
            sysfs,
            sizes,
            online: CpuList::default(),
            listed_at: Instant::now(),
            probed_at: Instant::now(),
            times_enabled: HashMap::new(),
            aux_ends: HashMap::new(),
            failures: HashMap::new(),
            unprepared,
        }
    }

    /// Reads which CPUs are online, if that is due. Returns whether CPUs' own events may need care.
    pub(crate) fn read_online(&mut self, plan: &Plan, notes: &mut Vec<Note>) -> bool {
        let is_system = matches!(plan.scope, Scope::System);
        if (!is_system && self.unprepared.is_empty()) || self.listed_at.elapsed() < INTERVAL {
            return false;
        }
        self.listed_at = Instant::now();
        let Ok(online) = self.sysfs.online_cpus() else { return false };
        for &cpu in &online {
            notes.extend(self.unprepared.remove(&cpu).map(|why| Note::CpuLeftOut { cpu, why }));
        }
        self.failures.retain(|cpu, _| online.contains(cpu));
        self.online = online;
        is_system
    }

    /// The indices of the rings whose events have stopped for good.
    pub(crate) fn stopped(&mut self, channels: &[Channel]) -> Vec<u32> {
        let probes = self.probed_at.elapsed() >= PROBE_INTERVAL;
        if probes {
            self.probed_at = Instant::now();
        }
        let mut has_stopped = |channel: &Channel| {
            let Some(tracking) = channel.events.iter().find(|opened| opened.is_tracking) else {
                return false;
            };
            if tracking.event.target().cpu().is_some_and(|cpu| !self.online.contains(&cpu)) {
                return true;
            }
            if !probes {
                return false;
            }
            let time = tracking.event.read().ok().and_then(|reading| reading.time_enabled());
            time.is_some_and(|time| self.times_enabled.insert(channel.index, time) == Some(time))
        };
        channels.iter().filter(|channel| has_stopped(channel)).map(|it| it.index).collect()
    }

    pub(crate) fn close(&mut self, channel: Channel) {
        self.times_enabled.remove(&channel.index);
        self.aux_ends.insert(channel.index, channel.aux_end().next_multiple_of(8));
    }

    /// Opens the rings that online CPUs lack, with their events off.
    pub(crate) fn open_missing(
        &mut self,
        plan: &mut Plan,
        preamble: &Preamble,
        channels: &[Channel],
        notes: &mut Vec<Note>,
    ) -> Vec<Channel> {
        let is_missing = |&(index, cpu): &(u32, Cpu)| {
            self.online.contains(&cpu)
                && self.failures.get(&cpu).is_none_or(|&failures| failures < ATTEMPTS)
                && channels.iter().all(|channel| channel.index != index)
        };
        let missing: Vec<_> = plan.cpu_rings().filter(is_missing).collect();
        if !missing.is_empty() {
            plan.find_pmus_again(&self.sysfs);
        }
        let mut opened = Vec::new();
        for (index, cpu) in missing {
            let note = match self.open(index, plan, preamble) {
                Ok(channel) => {
                    opened.extend(channel);
                    match plan.why_unrecorded(cpu) {
                        Some(why) => Note::CpuLeftOut { cpu, why },
                        None => Note::CpuJoined(cpu),
                    }
                }
                Err(error) => {
                    let failures = self.failures.entry(cpu).or_default();
                    *failures += 1;
                    if *failures < ATTEMPTS {
                        continue;
                    }
                    Note::CpuLeftOut { cpu, why: error.to_string() }
                }
            };
            if plan.wants(cpu) && !notes.contains(&note) {
                notes.push(note);
            }
        }
        opened
    }

    fn open(&self, index: u32, plan: &Plan, preamble: &Preamble) -> Result<Option<Channel>, Error> {
        let ring = plan.late_ring(index);
        let Some(mut channel) = Channel::open(index, plan, &ring, self.sizes, None)? else {
            return Ok(None);
        };
        channel.aliases.aux_start = self.aux_ends.get(&index).copied().unwrap_or(0);
        for opened in &channel.events {
            let unlisted = || Error::Options("it is now another kind of core".to_owned());
            let listed = preamble.id_of(opened.planned, index).ok_or_else(unlisted)?;
            channel.aliases.add(opened.event.id()?, listed, opened.event.attr());
        }
        Ok(Some(channel))
    }
}
