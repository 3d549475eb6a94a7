//! The line table of a unit.

use super::Unit;
use super::units::UnitIn;
use crate::names::batch::Query;

/// A place in the source.
#[derive(Clone, Copy, Default)]
pub struct Place {
    /// An index into the line table's files.
    pub file: Option<u64>,
    pub line: u32,
}

/// The place of each sorted query. The table is run once and not kept.
pub fn places(unit: &Unit<'_>, queries: &[Query<'_>]) -> Vec<Place> {
    let mut places = vec![Place::default(); queries.len()];
    let Some(mut rows) = unit.line_program.clone().map(|program| program.rows()) else { return places };
    let mut unplaced = queries.len();
    // Inside a sequence: the first query that it has not passed, and the place of its last row.
    let mut current: Option<(usize, Place)> = None;
    while unplaced > 0
        && let Ok(Some((_, row))) = rows.next_row()
    {
        let (mut next, place) = current.unwrap_or_else(|| {
            // Linkers move the sequences of discarded functions to address 0.
            let start = if row.address() == 0 { u64::MAX } else { row.address() };
            (queries.partition_point(|query| query.address < start), Place::default())
        });
        while queries.get(next).is_some_and(|query| query.address < row.address()) {
            if places[next].file.is_none() {
                places[next] = place;
                unplaced -= 1;
            }
            next += 1;
        }
        let place = Place { file: Some(row.file_index()), line: row.line().map_or(0, |line| line.get() as u32) };
        current = (!row.end_sequence()).then_some((next, place));
    }
    places
}

/// The path of one of the line table's files, or nothing if there is no such file.
pub fn path(unit: UnitIn<'_, '_>, index: u64) -> Vec<u8> {
    let Some(header) = unit.unit.line_program.as_ref().map(|program| program.header()) else { return Vec::new() };
    let Some(file) = header.file(index) else { return Vec::new() };
    // Folder 0 is the one in which the unit was compiled.
    let folder = file.directory(header).filter(|_| file.directory_index() != 0).and_then(|folder| unit.string(folder));
    let mut path = Vec::new();
    for part in
        [unit.unit.comp_dir.map(|folder| folder.slice()), folder, unit.string(file.path_name())].into_iter().flatten()
    {
        if part.starts_with(b"/") {
            path.clear();
        } else if !path.is_empty() && !path.ends_with(b"/") {
            path.push(b'/');
        }
        path.extend_from_slice(part);
    }
    path
}
