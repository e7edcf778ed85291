//! Uprobes on a function and its return. They take a place in a file, so they are never late.
//!
//! They are opened for whole CPUs, since a child task cannot inherit one: the attr points to the
//! file's path, and the kernel would seek that in the memory of the task that forks.

use hwtrace_event::{Error, Event, Sysfs};

use super::rings::Rings;
use super::site::Site;

pub(super) fn open(rings: &mut Rings, site: &Site, sysfs: &Sysfs) -> Result<Vec<Event>, Error> {
    let (mut events, path) = (Vec::new(), site.binary.link() + "\0");
    for pmu in sysfs.find_pmus("uprobe")? {
        let mut attr = rings.attr();
        (attr.pmu, attr.config) = (pmu.kind(), 0);
        (attr.config1, attr.config2) = (path.as_ptr().expose_provenance() as u64, site.offset);
        events.extend(rings.add(&attr, None)?);
        if site.trigger.longer_than.is_some() {
            pmu.set(&mut attr, "retprobe", 1)?;
            let returns = rings.add(&attr, None)?;
            rings.take_for_returns(&returns)?;
            events.extend(returns);
        }
    }
    Ok(events)
}
