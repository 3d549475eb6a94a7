//! The SQL panel.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use proftrace_model::Recording;
use proftrace_sql::{Cell, Session};
use serde_json::{Value, json};

use crate::timeline::Timeline;

const MOST_ROWS: usize = 1000;

pub struct Sql {
    recording: Arc<Recording>,
    session: OnceLock<Session>,
    /// How many queries were started. Each one stops those before it.
    started: AtomicU64,
}

impl Sql {
    pub fn new(recording: Arc<Recording>) -> Self {
        Self { recording, session: OnceLock::new(), started: AtomicU64::new(0) }
    }

    fn session(&self) -> &Session {
        self.session.get_or_init(|| Session::new(self.recording.clone()))
    }

    pub fn tables(&self) -> Value {
        let tables = self.session().table_names().iter().filter_map(|name| self.session().describe(name));
        let tables = tables.map(|table| {
            let columns: Vec<_> = table.columns.iter().map(|column| &column.name).collect();
            json!({"name": table.name, "about": table.about, "columns": columns})
        });
        tables.collect()
    }

    /// Cells are sent as text, since JavaScript would round large integers.
    pub fn run(&self, text: &str, timeline: &Timeline) -> Result<Value, String> {
        let turn = self.started.fetch_add(1, Ordering::Relaxed) + 1;
        let is_replaced = || self.started.load(Ordering::Relaxed) != turn;
        let result = self.session().preview(text, MOST_ROWS, &is_replaced).map_err(|error| error.to_string())?;
        let rows = result.rows.iter().map(|row| {
            let integer = |name: &str| match row[result.columns.iter().position(|column| column.name == name)?] {
                Cell::Integer(number) => i64::try_from(number).ok(),
                _ => None,
            };
            let link = integer("ts").map(|time| timeline.link(time, integer("dur"), integer("id"), integer("utid")));
            let cells: Vec<_> = row.iter().map(|cell| (*cell != Cell::Null).then(|| cell.to_string())).collect();
            json!({"cells": cells, "link": link})
        });
        let columns: Vec<_> =
            result.columns.iter().map(|column| json!({"name": column.name, "kind": column.kind})).collect();
        Ok(json!({"columns": columns, "rows": rows.collect::<Vec<_>>(), "truncated": result.truncated}))
    }
}
