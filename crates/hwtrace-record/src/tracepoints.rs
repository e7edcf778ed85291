//! Copies the formats of the recorded tracepoints out of tracefs.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use hwtrace_abi::Endian;
use hwtrace_data::TracingData;
use hwtrace_event::{Sysfs, page_size};

/// The formats of the tracepoints with these ids, as far as they can be read.
pub(crate) fn tracing_data(mut ids: BTreeSet<u64>, sysfs: &Sysfs) -> Option<TracingData> {
    if ids.is_empty() {
        return None;
    }
    let tracefs = sysfs.tracefs().ok()??;
    let header = |name: &str| read_once(&tracefs.join("events").join(name)).unwrap_or_default();
    let (page, event) = (header("header_page"), header("header_event"));
    let mut tracing = TracingData::new(Endian::NATIVE, page_size() as u32, &page, &event);
    tracing.set_printk_formats(&fs::read(tracefs.join("printk_formats")).unwrap_or_default());

    // An event may be given by its id alone, as in `tracepoint/config=316/`.
    for directory in entries(&tracefs.join("events")).flat_map(|system| entries(&system)) {
        let id = fs::read_to_string(directory.join("id")).ok();
        if id.and_then(|id| id.trim().parse().ok()).is_some_and(|id| ids.remove(&id))
            && let Some(system) = directory.parent().and_then(Path::file_name)
            && let Ok(format) = fs::read(directory.join("format"))
        {
            // The caller notes each tracepoint that is left without a format.
            _ = tracing.add(&system.to_string_lossy(), &format);
        }
        if ids.is_empty() {
            break;
        }
    }
    Some(tracing)
}

/// The kernel answers only the first read of a header, and `fs::read` starts with a small one.
fn read_once(path: &Path) -> io::Result<Vec<u8>> {
    Ok(BufReader::with_capacity(page_size(), File::open(path)?).fill_buf()?.to_vec())
}

fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::tests::tree;

    #[test]
    fn only_the_recorded_formats_are_copied() {
        let root = tempfile::tempdir().unwrap();
        for (system, name, id) in
            [("irq", "raise", "7"), ("sched", "wake", "8"), ("sched", "run", "9")]
        {
            let format = format!("name: {name}\nID: {id}\n");
            let directory = format!("kernel/debug/tracing/events/{system}/{name}");
            tree(root.path(), &directory, &[("id", id), ("format", &format)]);
        }
        let tracing = tracing_data([7, 9, 10].into(), &Sysfs::at(root.path())).unwrap();
        let names: Vec<_> =
            tracing.tracepoints().iter().map(|it| (it.system(), it.name())).collect();
        assert_eq!(names, [("irq", "raise"), ("sched", "run")]);
    }
}
