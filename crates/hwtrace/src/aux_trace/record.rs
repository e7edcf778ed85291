use hwtrace_abi::{Aux, AuxFlags, Cpu, Origin};
use hwtrace_time::Time;

use crate::gap::{Gap, GapReason};

/// An AUX record. The hardware had finished a record of its own at the place where this ends.
///
/// A task's trace has one for each switch, so there may be millions, and no field is an `Option`.
#[derive(Clone, Copy, Debug)]
pub(super) struct AuxRecord {
    pub(super) offset: u64,
    pub(super) size: u64,
    time: Time,
    /// No record lies at 0.
    file_offset: u64,
    cpu: Cpu,
    /// The kernel uses the low 16 bits.
    flags: u32,
}

const _: () = assert!(size_of::<AuxRecord>() <= 40);

impl AuxRecord {
    pub(super) fn new(aux: Aux, origin: &Origin, file_offset: Option<u64>) -> Self {
        Self {
            offset: aux.offset,
            size: aux.size,
            time: origin.time.unwrap_or(Time::MIN),
            file_offset: file_offset.unwrap_or(0),
            cpu: origin.cpu.unwrap_or(Cpu::NONE),
            flags: aux.flags.bits() as u32,
        }
    }

    pub(super) fn end(&self) -> u64 {
        self.offset.saturating_add(self.size)
    }

    pub(super) fn has(&self, flag: AuxFlags) -> bool {
        AuxFlags::from_bits_retain(self.flags.into()).contains(flag)
    }

    pub(super) fn file_offset(&self) -> Option<u64> {
        Some(self.file_offset).filter(|&offset| offset != 0)
    }

    pub(super) fn gap(&self, reason: GapReason) -> Gap {
        let time = Some(self.time).filter(|&time| time != Time::MIN);
        Gap { time, cpu: self.cpu.known(), ..Gap::new(reason, self.file_offset()) }
    }

    pub(super) fn loss(&self) -> Option<Gap> {
        if self.has(AuxFlags::TRUNCATED) {
            return Some(self.gap(GapReason::Truncated));
        }
        self.has(AuxFlags::PARTIAL).then(|| self.gap(GapReason::Partial))
    }
}
