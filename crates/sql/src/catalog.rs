//! Finds tables by name. Each is described only when a query first names it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use datafusion::catalog::{MemorySchemaProvider, SchemaProvider, TableProvider};
use datafusion::common::{Result, plan_err};

use crate::column::{Table, text};
use crate::scan::Provider;
use crate::source::Source;
use crate::tables::{self, ALIASES, TABLES};

pub const FILE_COLUMN: &str = "file";

type Define = Box<dyn Fn(&str, &[Arc<Source>]) -> Table + Send + Sync>;

pub struct Catalog {
    sources: Arc<[Arc<Source>]>,
    names_files: bool,
    /// In the order in which to list them.
    pub names: Vec<String>,
    tables: BTreeMap<String, (Define, OnceLock<Arc<Provider>>)>,
    /// The tables and views that statements have made.
    created: MemorySchemaProvider,
}

impl Catalog {
    pub fn new(sources: Arc<[Arc<Source>]>, names_files: bool) -> Self {
        let fixed = TABLES.iter().map(|&(name, define)| (name.to_owned(), Box::new(define) as Define));
        let events = tables::event_names(&sources).into_iter().map(|(name, event)| {
            (
                name,
                Box::new(move |name: &str, sources: &[Arc<Source>]| tables::event_table(name, &event, sources))
                    as Define,
            )
        });
        let all: Vec<_> = fixed.chain(events).collect();
        let names = all.iter().map(|table| table.0.clone()).collect();
        let tables = all.into_iter().map(|(name, define)| (name, (define, OnceLock::new()))).collect();
        Self { sources, names_files, names, tables, created: MemorySchemaProvider::new() }
    }

    pub fn built_in(&self, name: &str) -> Option<&Arc<Provider>> {
        let name = ALIASES.iter().find(|alias| alias.0 == name).map_or(name, |alias| alias.1);
        let (define, provider) = self.tables.get(name)?;
        Some(provider.get_or_init(|| {
            let mut table = define(name, &self.sources);
            if self.names_files {
                let mut name = FILE_COLUMN.to_owned();
                while table.columns.iter().any(|column| *column.field.name() == name) {
                    name.insert_str(0, "common_");
                }
                table.columns.push(text(&name, "The file that the row comes from", |part, _| &part.file));
            }
            Arc::new(Provider::new(table, self.sources.clone()))
        }))
    }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_list().entries(&self.names).finish()
    }
}

#[async_trait]
impl SchemaProvider for Catalog {
    fn table_names(&self) -> Vec<String> {
        [self.names.clone(), self.created.table_names()].concat()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        match self.built_in(name) {
            Some(provider) => Ok(Some(provider.clone())),
            None => self.created.table(name).await,
        }
    }

    fn register_table(&self, name: String, table: Arc<dyn TableProvider>) -> Result<Option<Arc<dyn TableProvider>>> {
        if self.built_in(&name).is_some() {
            return plan_err!("the built-in table {name} cannot be replaced");
        }
        self.created.register_table(name, table)
    }

    fn deregister_table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        if self.built_in(name).is_some() {
            return plan_err!("the built-in table {name} cannot be dropped");
        }
        self.created.deregister_table(name)
    }

    fn table_exist(&self, name: &str) -> bool {
        self.built_in(name).is_some() || self.created.table_exist(name)
    }
}
