//! Uprobes on a function's entry and exits. They take a place in a file, so they are never late.
//!
//! They are opened for whole CPUs, since a child task cannot inherit one: the attr points to the
//! file's path, and the kernel would seek that in the memory of the task that forks.

use hwtrace_event::{Error, Event, Sysfs};

use super::exits::Probe;
use super::rings::Rings;
use super::site::Site;

pub(super) fn open(rings: &mut Rings, site: &Site, sysfs: &Sysfs) -> Result<Vec<Event>, Error> {
    let (mut events, path) = (Vec::new(), site.binary.link() + "\0");
    for pmu in sysfs.find_pmus("uprobe")? {
        let mut attr = rings.attr();
        (attr.pmu, attr.config) = (pmu.kind(), 0);
        attr.config1 = path.as_ptr().expose_provenance() as u64;
        // The entry is last, so that no call is seen to begin whose end would be missed.
        for &(offset, probe) in site.exits.iter().chain([&(site.offset, Probe::Entry)]) {
            attr.config2 = offset;
            for event in rings.add(&attr, None)? {
                rings.label(&event, probe)?;
                events.push(event);
            }
        }
    }
    Ok(events)
}
