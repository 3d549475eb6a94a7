//! Runs statements against recordings.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{CatalogProvider, MemoryCatalogProvider, SchemaProvider};
use datafusion::common::DFSchema;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{FunctionRegistry, SendableRecordBatchStream, SessionStateBuilder};
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion::sql::parser;
use datafusion::sql::sqlparser::ast::Statement;
use futures::StreamExt;
use proftrace_model::Recording;
use tokio::runtime::{self, Runtime};

use crate::catalog::Catalog;
use crate::overflow::CheckOverflow;
use crate::source::Source;
use crate::{Cell, Error, Result, arithmetic, dialect, functions, span_join, substring, window};

/// Asked now and then while a query runs. The query ends with [`Error::Stopped`] once it says so.
pub type Stop<'a> = &'a dyn Fn() -> bool;

const MAX_REPAIRS: usize = 100;
const STOP_INTERVAL: Duration = Duration::from_millis(50);

/// The tables of some recordings, and the views and tables that statements add. Threads can share it.
pub struct Session {
    context: SessionContext,
    catalog: Arc<Catalog>,
}

#[derive(Clone, Debug)]
pub struct TableInfo {
    pub name: String,
    pub about: &'static str,
    pub columns: Vec<ColumnInfo>,
}

#[derive(Clone, Debug)]
pub struct ColumnInfo {
    pub name: String,
    /// `integer`, `float`, `decimal`, `boolean` or `text`.
    pub kind: &'static str,
    pub about: &'static str,
}

impl ColumnInfo {
    fn new(field: &Field, about: &'static str) -> Self {
        let kind = match field.data_type() {
            DataType::Boolean => "boolean",
            number if number.is_integer() => "integer",
            number if number.is_floating() => "float",
            number if number.is_numeric() => "decimal",
            _ => "text",
        };
        Self { name: field.name().clone(), kind, about }
    }
}

/// The first rows of a result.
#[derive(Clone, Debug)]
pub struct Preview {
    pub columns: Vec<ColumnInfo>,
    pub rows: Vec<Vec<Cell>>,
    /// Whether the result has more.
    pub truncated: bool,
}

impl Session {
    pub fn new(recording: Arc<Recording>) -> Self {
        Self::start(vec![(String::new(), recording)], false)
    }

    /// Each table holds the rows of all the named recordings, with the name in the column `file`.
    pub fn of_files(files: Vec<(String, Arc<Recording>)>) -> Self {
        Self::start(files, true)
    }

    fn start(files: Vec<(String, Arc<Recording>)>, names_files: bool) -> Self {
        let source = |(position, (file, recording))| Arc::new(Source::new(position, file, recording));
        let sources: Arc<[_]> = files.into_iter().enumerate().map(source).collect();

        let mut config = SessionConfig::new().with_target_partitions(1).with_create_default_catalog_and_schema(false);
        let options = config.options_mut();
        options.sql_parser.collect_spans = true;
        options.sql_parser.default_null_ordering = "nulls_min".to_owned();
        let names = options.catalog.clone();
        let no_disk = DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled);
        let environment = RuntimeEnvBuilder::new().with_disk_manager_builder(no_disk).build_arc();
        let mut state = SessionStateBuilder::new_with_default_features()
            .with_config(config)
            .with_runtime_env(environment.expect("nothing can fail without a disk"))
            .with_table_factories(Default::default())
            .with_type_planner(Arc::new(arithmetic::Planner))
            .with_file_formats(Vec::new())
            .with_relation_planners(vec![Arc::new(span_join::Planner { many_files: sources.len() > 1 })]);
        state.expr_planners().get_or_insert_default().push(Arc::new(arithmetic::Planner));
        let mut context = SessionContext::new_with_state(state.build());
        context.register_function_rewrite(Arc::new(CheckOverflow)).expect("a session takes any rewrite");
        functions::all(&sources)
            .into_iter()
            .chain(arithmetic::all())
            .chain([substring::function()])
            .for_each(|function| context.register_udf(function));
        window::all().into_iter().for_each(|function| context.register_udwf(function));

        let (catalog, schemas) = (Arc::new(Catalog::new(sources, names_files)), MemoryCatalogProvider::new());
        _ = schemas.register_schema(&names.default_schema, catalog.clone());
        context.register_catalog(names.default_catalog, Arc::new(schemas));
        Self { context, catalog }
    }

    /// The built-in tables: those of every session, and then one for each kernel event.
    pub fn table_names(&self) -> &[String] {
        &self.catalog.names
    }

    pub fn describe(&self, name: &str) -> Option<TableInfo> {
        let table = &self.catalog.built_in(name)?.table;
        let columns = table.columns.iter().map(|column| ColumnInfo::new(&column.field, column.about)).collect();
        Some(TableInfo { name: table.name.clone(), about: table.about, columns })
    }

    /// All of a built-in table.
    pub fn table<'a>(&self, name: &str, stop: Stop<'a>) -> Result<Rows<'a>> {
        if !self.catalog.table_exist(name) {
            return Err(Error::plain(format!("there is no table {name}")));
        }
        self.query(&format!("select * from \"{}\"", name.replace('"', "\"\"")), stop)
    }

    /// Runs statements in order, and returns the rows of the last.
    pub fn query<'a>(&self, sql: &str, stop: Stop<'a>) -> Result<Rows<'a>> {
        let mut last: Option<Rows<'a>> = None;
        for statement in dialect::parse(sql)? {
            last.into_iter().flatten().try_for_each(|batch| batch.map(drop))?;
            let runtime = runtime::Builder::new_current_thread().enable_time().build()?;
            let (schema, stream) = wait(&runtime, stop, self.execute(statement, sql))??;
            last = Some(Rows { schema, stream, runtime, stop });
        }
        last.ok_or_else(|| Error::plain("the query is empty"))
    }

    pub fn preview(&self, sql: &str, limit: usize, stop: Stop<'_>) -> Result<Preview> {
        let result = self.query(sql, stop)?;
        let columns = result.schema.fields().iter().map(|field| ColumnInfo::new(field, "")).collect();
        let mut rows = result.cells().take(limit.saturating_add(1)).collect::<Result<Vec<_>>>()?;
        let truncated = rows.len() > limit;
        rows.truncate(limit);
        Ok(Preview { columns, rows, truncated })
    }

    async fn execute(&self, statement: Statement, sql: &str) -> Result<(SchemaRef, SendableRecordBatchStream)> {
        let plan = self.plan(statement, sql).await?;
        check_allowed(&plan)?;
        let failure = |error| Error::of_planner(&error, sql);
        let frame = self.context.execute_logical_plan(plan).await.map_err(failure)?;
        let names = distinct_names(frame.schema());
        let stream = frame.execute_stream().await.map_err(failure)?;
        let schema = stream.schema();
        let fields = schema.fields().iter().zip(names).map(|(field, name)| Field::clone(field).with_name(name));
        Ok((Arc::new(Schema::new(fields.collect::<Vec<_>>())), stream))
    }

    async fn plan(&self, mut statement: Statement, sql: &str) -> Result<LogicalPlan> {
        let state = self.context.state();
        let plan =
            |statement: &Statement| state.statement_to_plan(parser::Statement::Statement(statement.clone().into()));
        let mut repairs = 0;
        loop {
            match plan(&statement).await {
                Err(error) if repairs < MAX_REPAIRS && dialect::repair(&mut statement, &error) => repairs += 1,
                planned => return planned.map_err(|error| Error::of_planner(&error, sql)),
            }
        }
    }
}

fn check_allowed(plan: &LogicalPlan) -> Result<()> {
    use DdlStatement::{CreateMemoryTable, CreateView, DropTable, DropView};
    match plan {
        LogicalPlan::Ddl(CreateMemoryTable(_) | CreateView(_) | DropTable(_) | DropView(_)) => {}
        LogicalPlan::Ddl(_) | LogicalPlan::Dml(_) | LogicalPlan::Copy(_) | LogicalPlan::Statement(_) => {
            return Err(Error::plain("a statement must be a query, or create or drop a table or view"));
        }
        LogicalPlan::Explain(_) | LogicalPlan::Analyze(_) => plan.inputs().into_iter().try_for_each(check_allowed)?,
        _ => {}
    }
    Ok(())
}

/// Columns that share a name get their table in front, since JSON and dataframes have one column of a name.
fn distinct_names(schema: &DFSchema) -> Vec<String> {
    let columns = schema.columns();
    let is_shared = |name: &str| columns.iter().filter(|column| column.name == name).count() > 1;
    columns
        .iter()
        .map(|column| if is_shared(&column.name) { column.flat_name() } else { column.name.clone() })
        .collect()
}

fn wait<T>(runtime: &Runtime, stop: Stop<'_>, work: impl Future<Output = T>) -> Result<T> {
    let mut work = pin!(work);
    runtime.block_on(async {
        while !stop() {
            if let Ok(result) = tokio::time::timeout(STOP_INTERVAL, &mut work).await {
                return Ok(result);
            }
        }
        Err(Error::Stopped)
    })
}

/// A result, which is computed as it is read.
pub struct Rows<'a> {
    schema: SchemaRef,
    stream: SendableRecordBatchStream,
    runtime: Runtime,
    stop: Stop<'a>,
}

impl Rows<'_> {
    /// It has no columns after a statement that creates or drops something.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    pub fn names(&self) -> Vec<String> {
        self.schema.fields().iter().map(|field| field.name().clone()).collect()
    }

    /// One row at a time.
    pub fn cells(self) -> impl Iterator<Item = Result<Vec<Cell>>> {
        let rows = |batch: RecordBatch| {
            let columns = batch.columns().iter().map(|array| Ok(Cell::column(array)?.into_iter()));
            let mut columns = columns.collect::<Result<Vec<_>>>()?;
            Ok((0..batch.num_rows()).map(|_| Ok(columns.iter_mut().filter_map(Iterator::next).collect())).collect())
        };
        self.flat_map(move |batch| batch.and_then(rows).unwrap_or_else(|error| vec![Err(error)]))
    }
}

impl Iterator for Rows<'_> {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = wait(&self.runtime, self.stop, self.stream.next()).transpose()?;
        Some(next.and_then(|batch| {
            let (_, columns, rows) = batch?.into_parts();
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            Ok(RecordBatch::try_new_with_options(self.schema(), columns, &options)?)
        }))
    }
}
