//! Feeds rows to DataFusion.

use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr, PhysicalSortExpr, expressions};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
};
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use rayon::prelude::*;

use crate::column::{Part, Table};
use crate::source::Source;

pub const BATCH_ROWS: usize = 8192;

type Start = Box<dyn Fn(Arc<TaskContext>) -> BoxStream<'static, Result<RecordBatch>> + Send + Sync>;

/// A step of a plan that has no inputs.
pub struct Scan {
    name: String,
    properties: Arc<PlanProperties>,
    /// Lets a join build its hash table from the smaller side.
    rows: Precision<usize>,
    start: Start,
}

impl Scan {
    pub fn plan(
        name: &str,
        order: EquivalenceProperties,
        rows: Precision<usize>,
        start: Start,
    ) -> Arc<dyn ExecutionPlan> {
        let partitioning = Partitioning::UnknownPartitioning(1);
        let properties = PlanProperties::new(order, partitioning, EmissionType::Incremental, Boundedness::Bounded);
        Arc::new(Self { name: name.to_owned(), properties: Arc::new(properties), rows, start })
    }
}

impl fmt::Debug for Scan {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Scan: {}", self.name)
    }
}

impl DisplayAs for Scan {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{self:?}")
    }
}

impl ExecutionPlan for Scan {
    fn name(&self) -> &str {
        "Scan"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), (self.start)(context))))
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(self.rows)))
    }
}

/// A table over the files of a session.
pub struct Provider {
    pub table: Arc<Table>,
    sources: Arc<[Arc<Source>]>,
    schema: SchemaRef,
}

impl Provider {
    pub fn new(table: Table, sources: Arc<[Arc<Source>]>) -> Self {
        Self { schema: table.schema(), table: Arc::new(table), sources }
    }

    /// The first use of a table derives its rows, for each file on its own core.
    fn parts(&self) -> Vec<Arc<Part>> {
        let parts = |source| (self.table.parts)(source).into_iter().map(Arc::new);
        match &*self.sources {
            [source] => parts(source).collect(),
            sources => sources.par_iter().flat_map_iter(parts).collect(),
        }
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.table.name)
    }
}

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&[usize]>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let columns: Arc<[usize]> = projection.map_or_else(|| (0..self.table.columns.len()).collect(), Arc::from);
        let schema = Arc::new(self.schema.project(&columns)?);
        let sorted_by = if self.sources.len() == 1 { self.table.sorted_by } else { &[] };
        let ordering = sorted_by.iter().map_while(|name| expressions::col(name, &schema).ok());
        let order =
            EquivalenceProperties::new_with_orderings(schema.clone(), [ordering.map(PhysicalSortExpr::new_default)]);
        let (table, parts) = (self.table.clone(), self.parts());
        let rows = Precision::Exact(parts.iter().map(|part| part.len).sum());
        let start = move |_| {
            let (table, columns, schema) = (table.clone(), columns.clone(), schema.clone());
            let starts = |part: Arc<Part>| (0..part.len).step_by(BATCH_ROWS).map(move |start| (part.clone(), start));
            let read = move |(part, start): (Arc<Part>, usize)| {
                let rows = start..part.len.min(start + BATCH_ROWS);
                let arrays = columns.iter().map(|&index| (table.columns[index].read)(&part, rows.clone())).collect();
                let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
                Ok(RecordBatch::try_new_with_options(schema.clone(), arrays, &options)?)
            };
            stream::iter(parts.clone().into_iter().flat_map(starts).map(read)).boxed()
        };
        Ok(Scan::plan(&self.table.name, order, rows, Box::new(start)))
    }
}
