//! Our pages, as the parquet crate reads them.

use std::sync::Arc;

use bytes::Bytes;
use hwtrace::{Query, Recording};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::statistics::Statistics;
use parquet::file::writer::SerializedFileWriter;
use parquet::record::{Field, Row};
use parquet::schema::parser::parse_message_type;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;

use super::dictionary::Dictionaries;
use super::group::RowGroup;
use super::page::PageEncoder;
use super::table::{Codes, Table};
use super::{DICTIONARY_BYTES, schema, write_file};
use crate::keys::{Key, Style, Visitor};
use crate::{Export, ExportFormat};

fn number(row: &Row, column: usize) -> Option<u64> {
    match row.get_column_iter().nth(column)?.1 {
        Field::Long(number) => Some(number.cast_unsigned()),
        Field::ULong(number) => Some(*number),
        _ => None,
    }
}

/// The rows of each group, whose statistics must be exact.
fn read(bytes: Vec<u8>) -> Vec<Vec<Row>> {
    let file = SerializedFileReader::new(Bytes::from(bytes)).unwrap();
    let group = |index| {
        let group = file.get_row_group(index).unwrap();
        let rows = Vec::from_iter(group.get_row_iter(None).unwrap().map(Result::unwrap));
        for (column, chunk) in group.metadata().columns().iter().enumerate() {
            let Some(Statistics::Int64(told)) = chunk.statistics() else { continue };
            let numbers = Vec::from_iter(rows.iter().filter_map(|row| number(row, column)));
            let ends = [told.min_opt(), told.max_opt()].map(|it| it.map(|it| it.cast_unsigned()));
            assert_eq!(ends, [numbers.iter().copied().min(), numbers.iter().copied().max()]);
            assert_eq!(told.null_count_opt(), Some((rows.len() - numbers.len()) as u64));
        }
        rows
    };
    (0..file.num_row_groups()).map(group).collect()
}

#[test]
fn rows_are_the_same_for_any_threads_windows_and_dictionaries() {
    let export = |query: Query<'_>, threads: usize, dictionary_bytes| {
        let (query, mut out) = (query.threads(threads.try_into().unwrap()), Vec::new());
        write_file(
            &Export::new(ExportFormat::Parquet).settings,
            &query,
            dictionary_bytes,
            &mut out,
        )
        .unwrap();
        read(out)
    };
    let simulation = hwtrace_testkit::Simulation { records: 1000, ..Default::default() };
    let bytes = simulation.run().0.bytes();
    let recording = Recording::from_bytes(&bytes).unwrap();
    let whole = export(recording.query(), 1, DICTIONARY_BYTES);
    assert!(matches!(&whole[..], [rows] if rows.len() == recording.rows().count()));
    assert!(export(recording.query().piece_rows(20), 5, DICTIONARY_BYTES) == whole);
    let groups = export(recording.query().piece_rows(20), 5, 0);
    assert!(groups.len() > 1 && groups.concat() == whole[0]);
}

/// Runs of numbers of one width, or of nulls.
fn windows() -> impl Strategy<Value = Vec<Vec<Option<u64>>>> {
    let run = (option::of(any::<u64>()), prop_oneof![4 => 1..2usize, 1 => 1..40usize]);
    let window = (vec(run, 1..60), 0..64u32).prop_map(|(runs, shift)| {
        runs.into_iter().flat_map(|(it, count)| vec![it.map(|it| it >> shift); count]).collect()
    });
    vec(prop_oneof![3 => window, 1 => Just(vec![None; 3])], 1..4)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(32))]

    #[test]
    fn numbers_come_back_from_every_encoding(windows in windows()) {
        const KEYS: [Key; 3] = [Key::Counter, Key::Addr, Key::Ip];
        let bytes = hwtrace_testkit::demo().bytes();
        let recording = Recording::from_bytes(&bytes).unwrap();
        let style = Style { recording: &recording, lines: false, inlined: false };
        let (dictionaries, mut group) = (Arc::new(Dictionaries::new()), RowGroup::new());
        let mut table = Table::new(style, dictionaries.clone(), Codes::new());
        for window in &windows {
            table.begin(window.len());
            for &value in window {
                for key in KEYS {
table.number(key, value);
}
                table.end_row();
            }
            group.add(window.len(), table.pages(&mut PageEncoder::new()).unwrap()).unwrap();
        }
        let schema = Arc::new(parse_message_type(&schema()).unwrap());
        let mut file = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
        group.write(&dictionaries, &mut file).unwrap();
        let rows = read(file.into_inner().unwrap()).concat();
        for column in (0..Key::PARQUET.len()).filter(|&it| KEYS.contains(&Key::PARQUET[it])) {
            let numbers = Vec::from_iter(rows.iter().map(|row| number(row, column)));
            prop_assert_eq!(numbers, windows.concat());
        }
    }
}
