//! Watches for a trigger's calls among the recorded threads.

use std::collections::HashMap;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};
use std::{process, thread};

use hwtrace_abi::{AttrFlags, Pid, Tid};
use hwtrace_event::{CpuList, ErrorKind, Event, Limits, Readiness, Sysfs, poll};

use super::breakpoints::{self, Breakpoints};
use super::calls::Calls;
use super::exits::Probe;
use super::frames::Frame;
use super::rings::{Kind, Notification, Rings};
use super::site::Site;
use super::{loader, uprobes};
use crate::child::{HeldChild, RunningChild};
use crate::plan::Plan;
use crate::scope::Scope;
use crate::trace::Switches;
use crate::{Error, Firing, Note, procfs};

/// An ordinary user may lock little, and needs that for the trace.
const BREAKPOINT_RING: usize = 32 << 10;
const UPROBE_RING: usize = 256 << 10;
/// The recorder may call the function itself, and must not keep itself awake.
const PAUSE_AFTER_OWN_CALL: Duration = Duration::from_millis(1);

#[derive(Debug)]
pub(crate) struct Watcher {
    site: Site,
    rings: Rings,
    /// The uprobes, and the events that tell of tasks and mappings.
    _events: Vec<Event>,
    /// `None` if there are uprobes.
    breakpoints: Option<Breakpoints>,
    /// The recorded threads, with their processes. `None` stands for all.
    recorded: Option<HashMap<Tid, Pid>>,
    follows_children: bool,
    /// The command, while it still runs the recorder's code.
    before_exec: Option<Tid>,
    cpus: CpuList,
    calls: Calls,
    firing: Option<Firing>,
    has_fired: bool,
    lost: u64,
    /// Whether a call has taken a jump that could not be followed.
    has_left_early: bool,
    /// Why a breakpoint could not be set during the recording.
    failure: Option<hwtrace_event::Error>,
}

impl Watcher {
    pub(crate) fn open(site: Site, plan: &mut Plan, sysfs: &Sysfs) -> Result<Self, Error> {
        let (processes, threads) = match &plan.scope {
            Scope::System => (Vec::new(), Vec::new()),
            Scope::Command(tid) => (vec![Pid(tid.0)], vec![*tid]),
            Scope::Running { processes, threads } => (processes.clone(), threads.clone()),
        };
        let is_timely = site.is_loaded_at_start
            || processes.iter().any(|&pid| !breakpoints::addresses_in(pid, &site).is_empty());
        let can_break = site.trigger.longer_than.is_none() && !processes.is_empty();
        let with_breakpoints = || open_breakpoints(&site, &processes, plan, sysfs);
        let with_uprobes = || open_uprobes(&site, plan, sysfs);
        let opened = if !can_break {
            with_uprobes()
        } else if is_timely {
            with_breakpoints().or_else(|first| with_uprobes().map_err(|_| first))
        } else {
            with_uprobes().or_else(|_| with_breakpoints())
        };
        let function = site.trigger.function.to_string();
        let (rings, events, breakpoints) = opened.map_err(|cause| {
            let is_ordinary = Limits::read().is_privileged() == Some(false);
            if !can_break && (is_ordinary || cause.kind() == ErrorKind::Permission) {
                return Error::UprobesForbidden(function.clone());
            }
            let means = if can_break { "a hardware breakpoint" } else { "a uprobe" };
            Error::Trigger { function: function.clone(), means, cause }
        })?;
        if breakpoints.is_some() && !is_timely {
            plan.notes.push(Note::LateTrigger(function));
        }
        let with_process = |&tid| Some((tid, procfs::process_of(tid)?));
        let recorded = threads.iter().filter_map(with_process).collect();
        Ok(Self {
            site,
            rings,
            _events: events,
            breakpoints,
            recorded: (!processes.is_empty()).then_some(recorded),
            follows_children: plan.switches != Switches::None,
            before_exec: if let Scope::Command(tid) = plan.scope { Some(tid) } else { None },
            cpus: plan.cpus.clone(),
            calls: Calls::default(),
            firing: None,
            has_fired: false,
            lost: 0,
            has_left_early: false,
            failure: None,
        })
    }

    /// Forgets the calls from before there was trace, and lets the command run.
    pub(crate) fn start(
        &mut self,
        command: Option<HeldChild>,
        notes: &mut Vec<Note>,
    ) -> Result<Option<RunningChild>, Error> {
        self.read()?;
        (self.firing, self.lost) = (None, 0);
        let Some(command) = command else { return Ok(None) };
        if self.breakpoints.is_none() || !self.site.is_loaded_at_start {
            return command.release().map(Some);
        }
        let is_set =
            || self.read().is_err() || self.breakpoints.as_ref().is_some_and(|it| !it.is_empty());
        let (running, was_in_time) = loader::release(command, is_set)?;
        if !was_in_time {
            notes.push(Note::LateTrigger(self.site.trigger.function.to_string()));
        }
        Ok(Some(running))
    }

    /// As [`poll`], but it also returns when the trigger fires.
    pub(crate) fn poll(
        &mut self,
        others: &[BorrowedFd<'_>],
        timeout: Duration,
    ) -> Result<Vec<Readiness>, Error> {
        let end = Instant::now() + timeout;
        loop {
            let left = end.saturating_duration_since(Instant::now());
            let is_behind = self.rings.has_pending() || self.firing.is_some();
            let all = others.iter().copied().chain(self.rings.descriptors());
            let mut states = poll(all, Some(if is_behind { Duration::ZERO } else { left }))?;
            let own = states.split_off(others.len());
            self.read()?;
            let is_ready = |state: &Readiness| state.is_readable() || state.is_hung_up();
            let was_only_us = !states.iter().any(is_ready)
                && (is_behind || own.iter().any(|state| state.is_readable()));
            if self.firing.is_some() || left.is_zero() || !was_only_us {
                return Ok(states);
            }
        }
    }

    /// The call that has fired since the last one was taken. Of several, it is the longest or the first.
    pub(crate) fn take_firing(&mut self) -> Result<Option<Firing>, Error> {
        if self.firing.is_none() {
            self.read()?;
        }
        self.has_fired |= self.firing.is_some();
        Ok(self.firing.take())
    }

    /// Forgets the calls so far, since nothing traced them.
    pub(crate) fn ignore_calls(&mut self) {
        self.firing = None;
    }

    /// Removes the breakpoints or probes, and says what they missed.
    pub(crate) fn finish(self) -> impl Iterator<Item = Note> {
        let function = self.site.trigger.function.to_string();
        let missed = match self.failure {
            Some(cause) => Some(cause.to_string()),
            None if self.lost > 0 => Some(format!("{} of its records were lost", self.lost)),
            None if self.has_left_early => Some(format!(
                "`{function}` jumped through a pointer or to another file, and a call that ends \
                 there is timed only up to the jump; time its caller"
            )),
            None => None,
        };
        let silent = (!self.has_fired).then_some(Note::NeverFired(function));
        missed.map(Note::CallsMissed).into_iter().chain(silent)
    }

    fn read(&mut self) -> Result<(), Error> {
        let notifications = self.rings.read(&self.site)?;
        for notification in &notifications {
            self.take(notification);
        }
        let own_pid = Pid(process::id());
        let is_own_call = |it: &Notification| it.pid == own_pid && !self.is_recorded(it.tid);
        if self.firing.is_none() && notifications.iter().any(is_own_call) {
            thread::sleep(PAUSE_AFTER_OWN_CALL);
        }
        Ok(())
    }

    fn is_recorded(&self, tid: Tid) -> bool {
        self.before_exec != Some(tid)
            && self.recorded.as_ref().is_none_or(|it| it.contains_key(&tid))
    }

    fn take(&mut self, notification: &Notification) {
        let Notification { pid, tid, kind, .. } = *notification;
        match kind {
            Kind::Hit { probe, frame } if self.is_recorded(tid) => {
                let firing = self.hit(notification, probe, frame);
                if let Some(new) = firing.filter(|_| self.cpus.contains(&notification.cpu))
                    && self.firing.is_none_or(|old| new.duration > old.duration)
                {
                    self.firing = Some(new);
                }
            }
            Kind::Mapped(address) => {
                if let Some(breakpoints) = &mut self.breakpoints
                    && let Err(cause) = breakpoints.set(&self.rings, pid, address)
                {
                    self.failure.get_or_insert(cause);
                }
            }
            Kind::Fork { child: (pid, child) }
                if self.follows_children && self.is_recorded(tid) =>
            {
                if let Some(recorded) = &mut self.recorded {
                    recorded.insert(child, pid);
                }
            }
            Kind::Exec => {
                self.before_exec.take_if(|command| *command == tid);
                self.calls.forget(tid);
                if let Some(breakpoints) = &mut self.breakpoints {
                    breakpoints.forget(pid);
                }
                // The thread that is left has taken the id of the first.
                if let Some(recorded) = &mut self.recorded
                    && recorded.extract_if(|_, process| *process == pid).count() > 0
                {
                    recorded.insert(tid, pid);
                }
            }
            Kind::Exit => {
                self.calls.forget(tid);
                if let Some(recorded) = &mut self.recorded {
                    recorded.remove(&tid);
                }
                if tid.0 == pid.0
                    && let Some(breakpoints) = &mut self.breakpoints
                {
                    breakpoints.forget(pid);
                }
            }
            Kind::Lost(count) => (self.lost, self.calls) = (self.lost + count, Calls::default()),
            Kind::Hit { .. } | Kind::Fork { .. } => {}
        }
    }

    fn hit(&mut self, hit: &Notification, probe: Probe, frame: Option<Frame>) -> Option<Firing> {
        let Notification { pid, tid, time, .. } = *hit;
        let Some(limit) = self.site.trigger.longer_than else {
            return Some(Firing { tid, time, duration: None });
        };
        let (frame, is_go) = (frame?, self.site.convention?.is_go);
        // A goroutine moves among the threads.
        let owner = if is_go { Tid(pid.0) } else { tid };
        match probe {
            Probe::Entry => self.calls.enter(owner, frame, time, is_go),
            Probe::Restart => self.calls.restart(owner, frame),
            Probe::Return | Probe::JumpOut => {
                let began = self.calls.began(owner, frame)?;
                let duration = Duration::from_nanos(time.0.saturating_sub(began.0));
                if probe == Probe::JumpOut && duration <= limit {
                    // The call stays open, since the jump may yet lead to one of our returns.
                    self.has_left_early = true;
                    return None;
                }
                self.calls.leave(owner, frame);
                let firing = Firing { tid, time: began, duration: Some(duration) };
                return (duration > limit).then_some(firing);
            }
        }
        None
    }
}

type OpenOutcome = Result<(Rings, Vec<Event>, Option<Breakpoints>), hwtrace_event::Error>;

const TASKS: AttrFlags = AttrFlags::TASK.union(AttrFlags::COMM).union(AttrFlags::COMM_EXEC);

fn open_breakpoints(site: &Site, processes: &[Pid], plan: &Plan, sysfs: &Sysfs) -> OpenOutcome {
    let (cpus, recorded) = (sysfs.online_cpus()?, &plan.events[plan.tracking()].attr);
    let rings = Rings::open(&cpus, BREAKPOINT_RING, recorded, site)?;
    let mut tracking = rings.attr();
    tracking.flags |= TASKS | AttrFlags::MMAP | AttrFlags::MMAP2 | AttrFlags::INHERIT;
    let (mut events, mut breakpoints) = (Vec::new(), Breakpoints::default());
    for &pid in processes {
        for tid in procfs::threads(pid) {
            events.extend(rings.add(&tracking, Some(tid))?);
        }
        Breakpoints::try_in(&rings, Tid(pid.0))?;
        breakpoints.set_in(&rings, pid, site)?;
    }
    Ok((rings, events, Some(breakpoints)))
}

fn open_uprobes(site: &Site, plan: &Plan, sysfs: &Sysfs) -> OpenOutcome {
    let (cpus, recorded) = (sysfs.online_cpus()?, &plan.events[plan.tracking()].attr);
    let mut rings = Rings::open(&cpus, UPROBE_RING, recorded, site)?;
    let mut tracking = rings.attr();
    tracking.flags |= TASKS;
    let mut events = rings.add(&tracking, None)?;
    events.extend(uprobes::open(&mut rings, site, sysfs)?);
    Ok((rings, events, None))
}
