//! `-v`: the libraries' debug records, on standard error.

use std::io::{self, Write};

use hwtrace_report::Printable;
use log::{LevelFilter, Log, Metadata, Record};

struct StandardError;

pub(crate) fn enable() {
    if log::set_logger(&StandardError).is_ok() {
        log::set_max_level(LevelFilter::Debug);
    }
}

impl Log for StandardError {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() <= log::max_level()
    }

    fn log(&self, record: &Record<'_>) {
        // One write for each line, as standard error has no buffer.
        _ = io::stderr().write_all(format!("debug: {}\n", Printable(record.args())).as_bytes());
    }

    fn flush(&self) {}
}
