//! Encodes a window's rows, with the newest dictionaries.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, PoisonError};

use hwtrace::{Batch, Run, Stacks};
use parquet::errors::Result;

use super::dictionary::Dictionaries;
use super::page::{Page, PageEncoder};
use super::table::{Codes, Table};
use crate::GapTally;
use crate::keys::{self, Key, Style, Visitor};
use crate::memo::MEMO_BYTES;

/// A kept cell takes five bytes.
type Reader<'r> = keys::Reader<'r, 32, 56>;

/// Dictionaries, and the memos that hold their codes.
pub(super) struct Generation<'r> {
    pub(super) number: u64,
    pub(super) dictionaries: Arc<Dictionaries>,
    reader: Reader<'r>,
    codes: Codes,
}

impl<'r> Generation<'r> {
    fn new(number: u64, style: Style<'r>) -> Arc<Self> {
        let dictionaries = Arc::new(Dictionaries::new());
        Arc::new(Self {
            number,
            dictionaries,
            reader: Reader::new(style, MEMO_BYTES / 3),
            codes: Codes::new(),
        })
    }
}

/// Hands out the newest generation, and begins another when its dictionaries pass a size.
pub(super) struct Generations<'r> {
    generation: Mutex<Arc<Generation<'r>>>,
    style: Style<'r>,
    max_bytes: usize,
}

impl<'r> Generations<'r> {
    pub(super) fn new(style: Style<'r>, max_bytes: usize) -> Self {
        Self { generation: Mutex::new(Generation::new(0, style)), style, max_bytes }
    }

    pub(super) fn get(&self) -> Arc<Generation<'r>> {
        let mut newest = self.generation.lock().unwrap_or_else(PoisonError::into_inner);
        if newest.dictionaries.bytes() > self.max_bytes {
            *newest = Generation::new(newest.number + 1, self.style);
        }
        newest.clone()
    }
}

/// An encoded window.
pub(super) struct Pages<'r> {
    pub(super) generation: Arc<Generation<'r>>,
    pub(super) rows: usize,
    pub(super) columns: Vec<Option<Page>>,
    pub(super) gaps: GapTally,
}

/// What one thread keeps from window to window.
pub(super) struct Encoder<'r> {
    pub(super) generation: Arc<Generation<'r>>,
    constants: [(Key, Option<&'r str>); 2],
    reader: Reader<'r>,
    stacks: Stacks<'r>,
    table: Table<'r>,
    page_encoder: PageEncoder,
}

impl<'r> Encoder<'r> {
    pub(super) fn new(
        style: Style<'r>,
        name: Option<&'r str>,
        generation: Arc<Generation<'r>>,
    ) -> Self {
        let host = style.recording.data().metadata().hostname.as_deref();
        Self {
            constants: [(Key::Host, host), (Key::Recording, name)],
            reader: generation.reader.clone(),
            stacks: style.recording.stacks(),
            table: Table::new(style, generation.dictionaries.clone(), generation.codes.clone()),
            page_encoder: PageEncoder::new(),
            generation,
        }
    }

    pub(super) fn encode(&mut self, batch: &Batch<'_>) -> Result<Pages<'r>> {
        let (table, mut rows, mut gaps) = (&mut self.table, 0, GapTally::default());
        let Ok(()) = batch.try_for_each_run(
            // With plain `#[inline]` on this path, SPE to Parquet runs 15% more instructions.
            #[inline(always)]
            |run| {
                rows += if let Run::Branches(branches) = run { branches.iter().len() } else { 1 };
                Ok::<(), Infallible>(())
            },
        );
        table.begin(rows);
        for (key, name) in self.constants {
            table.name(key, name.filter(|_| rows > 0));
            table.repeat(key, rows);
        }
        self.reader.prefetch(batch);
        let Ok(()) = batch.try_for_each_run(|run| {
            match run {
                Run::Row(row) => {
                    if let Some(gap) = row.as_gap() {
                        gaps.add(gap);
                    }
                    self.reader.row(row, &mut self.stacks, table);
                }
                Run::Branches(branches) => self.reader.branches(&branches, table),
            }
            Ok::<(), Infallible>(())
        });
        let columns = table.pages(&mut self.page_encoder)?;
        Ok(Pages { generation: self.generation.clone(), rows, columns, gaps })
    }
}
