//! Writes a profile a part at a time, so that its stacks are never all spelled out at once.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use hwtrace::Recording;
use prost::Message;

use super::schema::{Label, Profile, Sample, ValueType};
use super::tables::Tables;
use crate::export::job::Sink;

/// How many frames and values a part may have.
const PART_NUMBERS: usize = 1 << 14;

pub(super) struct Writer<'r, 'w> {
    pub(super) tables: Tables<'r>,
    numbers: usize,
    out: GzEncoder<Sink<'w>>,
}

impl<'r, 'w> Writer<'r, 'w> {
    pub(super) fn new(recording: &'r Recording<'r>, with_inlined: bool, out: Sink<'w>) -> Self {
        let mut tables = Tables::new(recording, with_inlined);
        if let Some((start, end)) = recording.time_span() {
            tables.pending.duration_nanos = signed(end.0.saturating_sub(start.0));
            let clock = recording.data().metadata().wall_clock.as_ref();
            let began =
                clock.and_then(|it| it.unix_nanos.checked_add(start.0)?.checked_sub(it.time.0));
            tables.pending.time_nanos = began.map_or(0, signed);
        }
        Self { tables, numbers: 0, out: GzEncoder::new(out, Compression::fast()) }
    }

    /// Adds a value to every sample. pprof shows the first default, or with none the last value.
    pub(super) fn value_type(&mut self, name: &str, unit: &str, is_default: bool) {
        let (kind, unit) = (self.tables.string(name), self.tables.string(unit));
        let profile = &mut self.tables.pending;
        profile.sample_type.push(ValueType { kind, unit });
        if is_default && profile.default_sample_type == 0 {
            profile.default_sample_type = kind;
        }
    }

    /// Its locations come innermost first.
    pub(super) fn sample(
        &mut self,
        comm: Option<&str>,
        locations: Vec<u64>,
        values: impl Iterator<Item = u64>,
    ) -> io::Result<()> {
        let tables = &mut self.tables;
        let label = comm.map(|comm| Label { key: tables.string("comm"), str: tables.string(comm) });
        let sample = Sample { location_id: locations, value: values.map(signed).collect(), label };
        self.numbers += sample.location_id.len() + sample.value.len();
        tables.pending.sample.push(sample);
        if self.numbers < PART_NUMBERS {
            return Ok(());
        }
        self.numbers = 0;
        write(&tables.take(), &mut self.out)
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        write(&self.tables.finish(), &mut self.out)?;
        self.out.try_finish()
    }
}

fn write(part: &Profile, out: &mut impl Write) -> io::Result<()> {
    out.write_all(&part.encode_to_vec())
}

fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
