//! Hardware breakpoints on a function, wherever each process has it.
//!
//! They need no privilege and change no code, so the trace shows the call as it is. But they take
//! an address, which is known only once the file is mapped.

use std::fs;
use std::os::fd::AsFd;
use std::time::Duration;

use hwtrace_abi::{Attr, AttrFlags, Pid, PmuType, Tid};
use hwtrace_event::{Error, Event, poll};
use hwtrace_regs::Arch;

use super::rings::Rings;
use super::site::Site;
use crate::kernel_arch;
use crate::procfs::{self, MapsLine};

/// From `include/uapi/linux/hw_breakpoint.h`.
const HW_BREAKPOINT_X: u32 = 4;

#[derive(Debug, Default)]
pub(super) struct Breakpoints {
    /// The threads and processes that these start inherit them, until an exec.
    events: Vec<Event>,
    places: Vec<(Pid, u64)>,
}

impl Breakpoints {
    /// Fails as setting one in this thread would.
    pub(super) fn try_in(rings: &Rings, tid: Tid) -> Result<(), Error> {
        rings.add(&attr(rings, 0), Some(tid)).map(drop)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    /// Sets them wherever the process has the function now.
    pub(super) fn set_in(&mut self, rings: &Rings, pid: Pid, site: &Site) -> Result<(), Error> {
        for address in addresses_in(pid, site) {
            self.set(rings, pid, address)?;
        }
        Ok(())
    }

    pub(super) fn set(&mut self, rings: &Rings, pid: Pid, address: u64) -> Result<(), Error> {
        if self.places.contains(&(pid, address)) {
            return Ok(());
        }
        let states = poll(self.events.iter().map(Event::as_fd), Some(Duration::ZERO))?;
        let mut states = states.into_iter();
        self.events.retain(|_| !states.next().is_some_and(|state| state.is_hung_up()));

        self.places.push((pid, address));
        for tid in procfs::threads(pid) {
            self.events.extend(rings.add(&attr(rings, address), Some(tid))?);
        }
        Ok(())
    }

    /// The process has ended, or runs a new program.
    pub(super) fn forget(&mut self, pid: Pid) {
        self.places.retain(|&(other, _)| other != pid);
    }
}

pub(super) fn addresses_in(pid: Pid, site: &Site) -> Vec<u64> {
    // A first thread that has exited shows no mappings.
    let read = |tid| fs::read(format!("/proc/{tid}/maps")).ok().filter(|maps| !maps.is_empty());
    let maps = procfs::threads(pid).into_iter().find_map(read).unwrap_or_default();
    let lines = maps.split(|&byte| byte == b'\n').filter_map(MapsLine::parse);
    lines.filter_map(|line| site.address_in(&line)).collect()
}

fn attr(rings: &Rings, address: u64) -> Attr {
    // x86 wants the size of the kernel's `long`, and Arm that of the instruction.
    let length = match kernel_arch() {
        Ok(Arch::X86_64) => 8,
        Ok(Arch::Arm | Arch::Aarch64) if !address.is_multiple_of(4) => 2,
        _ => 4,
    };
    let mut attr = rings.attr();
    (attr.pmu, attr.config, attr.bp_type) = (PmuType::BREAKPOINT, 0, HW_BREAKPOINT_X);
    (attr.config1, attr.config2) = (address, length);
    attr.flags |= AttrFlags::INHERIT | AttrFlags::REMOVE_ON_EXEC;
    attr
}
