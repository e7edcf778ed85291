//! A table for people: aligned, and narrowed to fit a terminal.

use unicode_width::UnicodeWidthStr;

use super::Table;
use super::cell::Cell;
use super::column::{FAIR_NAME, Fields, Figure, LEGIBLE_NAME, TextColumn, shortened};
use crate::buffer::Buffer;

/// With no terminal, the most that a column is padded to. One long name should not push all rows apart.
const MAX_PADDING: usize = 48;
const SHORTEST_NAME: usize = 6;
const GUTTER: &str = "  ";
const DETAIL_INDENT: &str = "      ";
/// The most details that are shown under one row.
const MAX_DETAILS: usize = 8;

struct Column {
    /// The title, and then each row's cell.
    lines: Vec<String>,
    width: usize,
    is_numeric: bool,
    /// Only names are cut, never numbers or addresses.
    is_name: bool,
    min_name_width: Option<usize>,
}

impl Table {
    pub(crate) fn write_text(&self, indent: &str, out: &mut Buffer) {
        if self.rows.is_empty() && self.left_out == 0 {
            out.str(indent).str("(no rows)\n");
            return;
        }
        let mut columns: Vec<_> = self.text.iter().filter_map(|it| self.column(it)).collect();
        match self.width {
            Some(width) => fit(&mut columns, width.saturating_sub(indent.len())),
            None => columns.iter_mut().for_each(|it| it.width = it.width.min(MAX_PADDING)),
        }
        for line in 0..columns.first().map_or(0, |column| column.lines.len()) {
            let cells: Vec<_> =
                columns.iter().map(|column| column.padded(line, self.width.is_some())).collect();
            out.str(indent).str(cells.join(GUTTER).trim_end()).str("\n");
            if let Some(details) = line.checked_sub(1).and_then(|row| self.details(row)) {
                details.write_text(DETAIL_INDENT, out);
            }
        }
        if self.left_out > 0 {
            out.format(format_args!("{indent}... and {} more\n", self.left_out));
        }
    }

    fn details(&self, row: usize) -> Option<Table> {
        self.text.iter().find_map(|column| {
            let TextColumn::Details(key, text) = column else { return None };
            let Cell::Details(details) = self.get(row, key)? else { return None };
            let keys: Vec<_> = details.first()?.iter().map(|(key, _)| *key).collect();
            let rows = details.iter().map(|it| it.iter().map(|(_, cell)| cell.clone()).collect());
            let mut table = Table::new(&keys, rows.collect()).with_text(text.clone());
            table.truncate(MAX_DETAILS);
            Some(Table { width: self.width, ..table })
        })
    }

    /// `None` if none of its values is known.
    fn column(&self, column: &TextColumn) -> Option<Column> {
        let rows = (0..self.rows.len()).map(|row| self.fields(row));
        let figures = |title, values: &mut dyn Iterator<Item = Option<f64>>, decimals, unit| {
            let figure = |value| format!("{value:.decimals$}{unit}");
            let column =
                Column::new(title, self.unknown, values.map(|it| it.map(figure).into()).collect())?;
            Some(Column { is_numeric: true, is_name: false, ..column })
        };
        match *column {
            TextColumn::Key(key) => self.column(&TextColumn::Titled(key, key)),
            TextColumn::Titled(title, key) => Column::new(
                title,
                self.unknown,
                rows.map(|it| it.get(key).cloned().into()).collect(),
            ),
            TextColumn::Figure(Figure { title, index, decimals, unit }) => {
                let values = self.figures.iter().map(|row| *row.get(index)?);
                figures(title, &mut values.take(rows.len()), decimals, unit)
            }
            TextColumn::Signed(title, [old, new]) => {
                let change = |row: Fields<'_>| {
                    Some(format!(
                        "{:+}",
                        i128::from(row.number(new)?) - i128::from(row.number(old)?)
                    ))
                };
                let column =
                    Column::new(title, self.unknown, rows.map(|row| change(row).into()).collect())?;
                Some(Column { is_numeric: true, is_name: false, ..column })
            }
            TextColumn::Mean(title, [sum, count]) => {
                let mean =
                    |row: Fields<'_>| Some(row.number(sum)? as f64 / row.number(count)? as f64);
                figures(title, &mut rows.map(mean), 1, "")
            }
            TextColumn::Computed(title, compute) => {
                Column::new(title, self.unknown, rows.map(|row| compute(row).into()).collect())
            }
            TextColumn::Optional(ref column, name) => {
                Some(Column { min_name_width: Some(name), ..self.column(column)? })
            }
            TextColumn::Details(..) => None,
        }
    }
}

impl Column {
    fn new(title: &str, unknown: &str, cells: Vec<Cell>) -> Option<Self> {
        let known = cells.iter().find(|cell| cell.is_known())?;
        let text = |cell: &Cell| if cell.is_known() { cell.to_text() } else { unknown.to_owned() };
        let lines: Vec<_> =
            std::iter::once(title.to_owned()).chain(cells.iter().map(text)).collect();
        Some(Self {
            width: lines.iter().map(|line| line.width()).max()?,
            is_numeric: matches!(known, Cell::Number(_) | Cell::Ratio(..)),
            is_name: matches!(known, Cell::Text(_)),
            min_name_width: None,
            lines,
        })
    }

    fn width_within(&self, longest_name: usize) -> usize {
        if self.is_name { self.width.min(longest_name) } else { self.width }
    }

    fn padded(&self, line: usize, may_cut: bool) -> String {
        let text = shortened(&self.lines[line], if may_cut { self.width } else { usize::MAX });
        let padding = " ".repeat(self.width.saturating_sub(text.width()));
        if self.is_numeric { padding + &text } else { text + &padding }
    }
}

fn fit(columns: &mut Vec<Column>, room: usize) {
    let fits = |columns: &[Column], longest_name| {
        let widths = columns.iter().map(|it| it.width_within(longest_name) + GUTTER.len());
        widths.sum::<usize>() <= room.saturating_add(GUTTER.len())
    };
    for name in [FAIR_NAME, LEGIBLE_NAME] {
        while !fits(columns, name)
            && let Some(last) =
                columns.iter().rposition(|column| column.min_name_width == Some(name))
        {
            columns.remove(last);
        }
    }
    let widest = columns.iter().map(|column| column.width).max().unwrap_or(0).min(room);
    let longest = (SHORTEST_NAME..=widest).rfind(|&it| fits(columns, it)).unwrap_or(SHORTEST_NAME);
    for column in columns {
        column.width = column.width_within(longest);
    }
}
