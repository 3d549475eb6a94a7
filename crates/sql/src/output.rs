//! Writes results as they arrive.

use std::io::{self, Write};

use arrow::array::RecordBatch;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowWriter, ArrowWriterOptions, compute_leaves};
use parquet::basic::Compression;
use parquet::file::properties::{DEFAULT_MAX_ROW_GROUP_ROW_COUNT, WriterProperties};
use proftrace_report::printable;
use rayon::prelude::*;

use crate::{Cell, Result, Rows};

/// Writes aligned columns, and returns whether rows beyond the limit were left out.
pub fn write_table(rows: Rows<'_>, limit: usize, out: &mut dyn Write) -> Result<bool> {
    /// The columns are made to fit this many rows.
    const MEASURED_ROWS: usize = 10_000;
    /// Longer cells push their own line to the right, and not every line.
    const MAX_WIDTH: usize = 100;
    let text = |cell: &Cell| if *cell == Cell::Null { "NULL".to_owned() } else { printable(&cell.to_string()).into() };

    let is_number: Vec<_> = rows.schema().fields().iter().map(|field| field.data_type().is_numeric()).collect();
    let heading: Vec<_> = rows.names().into_iter().map(Cell::Text).collect();
    let mut rows = rows.cells();
    let first = rows.by_ref().take(limit.min(MEASURED_ROWS)).collect::<Result<Vec<_>>>()?;
    let width = |column: usize| {
        first.iter().chain([&heading]).map(|row| text(&row[column]).chars().count().min(MAX_WIDTH)).max().unwrap_or(0)
    };
    let widths: Vec<_> = (0..heading.len()).map(width).collect();
    let rule = widths.iter().map(|&width| Cell::Text("-".repeat(width))).collect();
    let rest = rows.by_ref().take(limit - first.len());
    for row in [heading, rule].into_iter().chain(first).map(Ok).chain(rest) {
        let pad = |((cell, &width), &is_number): ((&Cell, &usize), &bool)| match is_number {
            true => format!("{:>width$}", text(cell)),
            false => format!("{:width$}", text(cell)),
        };
        let line = row?.iter().zip(&widths).zip(&is_number).map(pad).collect::<Vec<_>>().join("  ");
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(rows.next().transpose()?.is_some())
}

pub fn write_csv(rows: Rows<'_>, out: &mut dyn Write) -> Result<()> {
    let heading = rows.names().into_iter().map(Cell::Text).collect();
    let mut rows = rows.cells();
    // A query that fails usually does so before its first row, and then leaves no output.
    let first = rows.next().transpose()?;
    for row in [heading].into_iter().chain(first).map(Ok).chain(rows) {
        let row = row?;
        for (index, cell) in row.iter().enumerate() {
            if index > 0 {
                out.write_all(b",")?;
            }
            match cell {
                Cell::Text(text) => write_csv_text(text, out)?,
                // Readers skip an empty line.
                Cell::Null if row.len() == 1 => out.write_all(b"\"\"")?,
                _ => write!(out, "{cell}")?,
            }
        }
        out.write_all(b"\n")?;
    }
    Ok(())
}

/// An apostrophe in front keeps a spreadsheet from running text as a formula.
fn write_csv_text(text: &str, out: &mut dyn Write) -> io::Result<()> {
    let is_formula = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    let mark = if is_formula && !text.parse().is_ok_and(f64::is_finite) { "'" } else { "" };
    // Some spreadsheets also split at semicolons and tabs.
    if text.is_empty() || text.contains(['"', ',', ';', '\t', '\r', '\n']) {
        write!(out, "\"{mark}{}\"", text.replace('"', "\"\""))
    } else {
        write!(out, "{mark}{text}")
    }
}

/// Writes an array with an object for each row.
pub fn write_json(rows: Rows<'_>, out: &mut dyn Write) -> Result<()> {
    let keys: Vec<_> = rows.names().into_iter().map(|name| serde_json::Value::from(name).to_string()).collect();
    let mut is_empty = true;
    for row in rows.cells() {
        let row = row?;
        out.write_all(if std::mem::take(&mut is_empty) { b"[\n  {" } else { b",\n  {" })?;
        for (index, (key, cell)) in keys.iter().zip(row).enumerate() {
            write!(out, "{}{key}: ", if index > 0 { ", " } else { "" })?;
            match cell {
                Cell::Null => out.write_all(b"null")?,
                Cell::Text(text) => serde_json::to_writer(&mut *out, &text).map_err(io::Error::from)?,
                Cell::Float(number) if !number.is_finite() => write!(out, "\"{number}\"")?,
                _ => write!(out, "{cell}")?,
            }
        }
        out.write_all(b"}")?;
    }
    Ok(out.write_all(if is_empty { b"[]\n" } else { b"\n]\n" })?)
}

/// Encodes the columns in parallel, and holds one row group at a time.
pub fn write_parquet(rows: Rows<'_>, out: &mut dyn Write) -> Result<()> {
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    // Without Arrow's own schema, text reads back as the plain string type that every version knows.
    let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
    let (mut file, groups) =
        ArrowWriter::try_new_with_options(Vec::new(), rows.schema(), options)?.into_serialized_writer()?;
    let mut batches = rows.peekable();
    while batches.peek().is_some() {
        let (mut columns, mut length) = (groups.create_column_writers(file.flushed_row_groups().len())?, 0);
        while length < DEFAULT_MAX_ROW_GROUP_ROW_COUNT
            && let Some(batch) = batches.next().transpose()?
        {
            length += batch.num_rows();
            let mut encoded = Ok(());
            rayon::in_place_scope(|scope| {
                scope.spawn(|_| encoded = encode_columns(&batch, &mut columns));
                // The next batch is computed meanwhile.
                batches.peek();
            });
            encoded?;
        }
        let mut group = file.next_row_group()?;
        columns.into_iter().try_for_each(|column| column.close()?.append_to_row_group(&mut group))?;
        group.close()?;
        out.write_all(&std::mem::take(file.inner_mut()))?;
    }
    Ok(out.write_all(&file.into_inner()?)?)
}

/// No table has nested columns, so each is one leaf.
fn encode_columns(batch: &RecordBatch, columns: &mut [ArrowColumnWriter]) -> parquet::errors::Result<()> {
    (columns, &batch.schema_ref().fields()[..], batch.columns()).into_par_iter().try_for_each(
        |(column, field, values)| compute_leaves(field, values)?.iter().try_for_each(|leaf| column.write(leaf)),
    )
}
