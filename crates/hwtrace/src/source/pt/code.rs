//! A recording's code, as one thread saw it at one moment.

use hwtrace_data::PtInfo;
use hwtrace_pt::flow::{Code, Region};

use crate::machine::Machine;
use crate::timeline::{Address, Domain, Setting};

/// The kernel function that changes stacks, and so threads.
const SWITCH_FUNCTION: &str = "__switch_to";

#[derive(Clone, Copy, Debug)]
pub(super) struct View<'r> {
    pub(super) machine: &'r Machine,
    pub(super) info: Option<&'r PtInfo>,
    pub(super) kernel_start: u64,
    pub(super) setting: Setting,
    pub(super) is_guest: bool,
}

impl View<'_> {
    #[inline]
    pub(super) fn domain(&self, address: u64) -> Domain {
        if self.is_guest {
            Domain::Foreign
        } else if address < self.kernel_start {
            Domain::User
        } else {
            Domain::Kernel
        }
    }

    #[inline]
    pub(super) fn address(&self, address: u64) -> Address {
        self.setting.address(self.domain(address), address)
    }
}

impl Code for View<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        self.machine.read_code(self.address(address), buffer)
    }

    #[inline]
    fn space(&self, address: u64) -> u32 {
        self.address(address).space_key()
    }

    fn region(&self, address: u64) -> Region {
        self.machine.region(self.address(address))
    }

    fn is_watched(&self, address: u64) -> bool {
        self.domain(address) == Domain::Kernel
            && self.machine.locate(self.address(address)).is_some_and(|location| {
                location.offset() == Some(0)
                    && location.symbol().is_some_and(|it| it.raw_name() == SWITCH_FUNCTION)
            })
    }

    fn is_traced(&self, address: u64) -> bool {
        let Some(info) = self.info.filter(|it| !it.filter.is_empty()) else {
            return true;
        };
        let mapping = self.machine.timeline().mapping(self.address(address));
        let mut ranges = info.traced_ranges().peekable();
        ranges.peek().is_none()
            || ranges.any(|(range, path)| match path {
                None => range.contains(&address),
                Some(path) => mapping.is_some_and(|it| {
                    it.file().path() == path
                        && range.contains(&(address - it.start()).wrapping_add(it.offset()))
                }),
            })
    }
}
