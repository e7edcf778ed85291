use hwtrace_abi::Cpu;
use hwtrace_time::Time;

use crate::timeline::Setting;

/// When and where a row happened. The ids' `NONE` and `Time::MAX` keep it small.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Context {
    time: Time,
    cpu: Cpu,
    pub(crate) setting: Setting,
}

impl Context {
    #[inline]
    pub(crate) fn new(time: Option<Time>, cpu: Option<Cpu>, setting: Setting) -> Self {
        Self { time: time.unwrap_or(Time::MAX), cpu: cpu.unwrap_or(Cpu::NONE), setting }
    }

    #[inline]
    pub(crate) fn time(self) -> Option<Time> {
        Some(self.time).filter(|&time| time != Time::MAX)
    }

    #[inline]
    pub(crate) fn cpu(self) -> Option<Cpu> {
        self.cpu.known()
    }
}
