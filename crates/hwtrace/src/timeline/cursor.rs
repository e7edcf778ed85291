use hwtrace_abi::{Cpu, Pid, Tid};
use hwtrace_time::Time;

use super::address::Setting;
use super::history::Period;
use super::lookup::Timeline;

/// Asks a timeline the same questions many times. It keeps its last answers, with how long they hold.
#[derive(Debug)]
pub(crate) struct Cursor<'t> {
    timeline: &'t Timeline,
    cpu: Option<Cpu>,
    occupant: (Period, Option<(Pid, Tid)>),
    asked: (Pid, Tid),
    setting: (Period, Setting),
}

impl<'t> Cursor<'t> {
    pub(crate) fn new(timeline: &'t Timeline, cpu: Option<Cpu>) -> Self {
        let (occupant, setting) = ((Period::NEVER, None), (Period::NEVER, Setting::UNKNOWN));
        Self { timeline, cpu, occupant, asked: (Pid::NONE, Tid::NONE), setting }
    }

    /// The thread that switch records put on this cursor's CPU.
    #[inline]
    pub(crate) fn occupant(&mut self, time: Time) -> Option<(Pid, Tid)> {
        if !self.occupant.0.contains(time) {
            let mut valid = Period::ALWAYS;
            let occupant = self.cpu.and_then(|cpu| self.timeline.occupant(cpu, time, &mut valid));
            self.occupant = (valid, occupant);
        }
        self.occupant.1
    }

    /// The time for which the last occupant holds.
    pub(crate) fn occupant_period(&self) -> Period {
        self.occupant.0
    }

    /// The time for which the last setting holds.
    pub(crate) fn setting_period(&self) -> Period {
        self.setting.0
    }

    #[inline]
    pub(crate) fn setting(&mut self, (pid, tid): (Pid, Tid), time: Time) -> Setting {
        if self.asked != (pid, tid) || !self.setting.0.contains(time) {
            let mut valid = Period::ALWAYS;
            let setting = self.timeline.setting(pid, tid, time, &mut valid);
            (self.asked, self.setting) = ((pid, tid), (valid, setting));
        }
        self.setting.1
    }
}
