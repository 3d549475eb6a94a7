//! Runs the two sides of a join, and streams the rows of their overlaps.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::buffer::NullBuffer;
use arrow::compute::{concat_batches, take};
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use arrow::row::{RowConverter, SortField};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::common::stats::Precision;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, TableType};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::{ExecutionPlan, collect};
use futures::{StreamExt, TryStreamExt, stream};
use rustc_hash::FxHashMap;

use super::sweep::{Interval, Overlaps};
use crate::scan::{BATCH_ROWS, Scan};

#[derive(Debug)]
pub struct Side {
    pub plan: LogicalPlan,
    /// The time, the duration and the keys.
    pub leading: Vec<Expr>,
}

#[derive(Clone, Debug)]
pub enum Output<Column> {
    Time,
    Duration,
    /// A column of one side.
    Of(usize, Column),
}

#[derive(Debug)]
pub struct SpanJoin {
    sides: [Side; 2],
    outputs: Vec<Output<Expr>>,
    schema: SchemaRef,
}

impl SpanJoin {
    pub fn new(sides: [Side; 2], outputs: Vec<(String, Output<Expr>)>) -> Result<Self> {
        let field = |(name, output): &(String, Output<Expr>)| match output {
            Output::Of(side, column) => Ok(Field::new(name, column.get_type(sides[*side].plan.schema())?, true)),
            _ => Ok(Field::new(name, DataType::Int64, false)),
        };
        let schema = Arc::new(Schema::new(outputs.iter().map(field).collect::<Result<Vec<_>>>()?));
        Ok(Self { sides, outputs: outputs.into_iter().map(|(_, output)| output).collect(), schema })
    }
}

#[async_trait]
impl TableProvider for SpanJoin {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let wanted = projection.map_or_else(|| (0..self.outputs.len()).collect(), <[usize]>::to_vec);
        let mut columns = self.sides.each_ref().map(|side| side.leading.clone());
        let mut place = |&index: &usize| match &self.outputs[index] {
            Output::Time => Output::Time,
            Output::Duration => Output::Duration,
            Output::Of(side, column) => {
                columns[*side].push(column.clone());
                Output::Of(*side, columns[*side].len() - 1)
            }
        };
        let outputs = wanted.iter().map(&mut place).collect();
        let mut inputs = Vec::new();
        for (side, columns) in self.sides.iter().zip(columns) {
            let named = columns.into_iter().enumerate().map(|(index, column)| column.alias(format!("#{index}")));
            let plan = LogicalPlanBuilder::from(side.plan.clone()).project(named)?.build()?;
            inputs.push(state.create_physical_plan(&plan).await?);
        }
        let schema = Arc::new(self.schema.project(&wanted)?);
        let job = Job { inputs, leading: self.sides[0].leading.len(), outputs, schema: schema.clone() };
        let start = move |context| stream::once(job.clone().run(context)).map_ok(stream::iter).try_flatten().boxed();
        Ok(Scan::plan(super::NAME, EquivalenceProperties::new(schema), Precision::Absent, Box::new(start)))
    }
}

#[derive(Clone)]
struct Job {
    inputs: Vec<Arc<dyn ExecutionPlan>>,
    leading: usize,
    outputs: Vec<Output<usize>>,
    schema: SchemaRef,
}

impl Job {
    async fn run(self, context: Arc<TaskContext>) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        let mut sides = Vec::new();
        for input in &self.inputs {
            let batches = collect(reset_plan_states(input.clone())?, context.clone()).await?;
            sides.push(concat_batches(&input.schema(), &batches)?);
        }
        let mut groups = FxHashMap::default();
        let mut intervals = |side: &RecordBatch| intervals(&side.columns()[..self.leading], &mut groups);
        let mut overlaps = Overlaps::new([intervals(&sides[0])?, intervals(&sides[1])?]);
        Ok(std::iter::from_fn(move || {
            let pairs: Vec<_> = overlaps.by_ref().take(BATCH_ROWS).collect();
            (!pairs.is_empty()).then(|| self.batch(&sides, &pairs))
        }))
    }

    fn batch(&self, sides: &[RecordBatch], pairs: &[[Interval; 2]]) -> Result<RecordBatch> {
        let shared = || pairs.iter().map(|[left, right]| left.shared(right));
        let array = |output: &Output<usize>| -> Result<ArrayRef> {
            Ok(match *output {
                Output::Time => Arc::new(Int64Array::from_iter_values(shared().map(|(time, _)| time))),
                Output::Duration => Arc::new(Int64Array::from_iter_values(shared().map(|(_, duration)| duration))),
                Output::Of(side, column) => {
                    let rows = UInt32Array::from_iter_values(pairs.iter().map(|pair| pair[side].row));
                    take(sides[side].column(column), &rows, None)?
                }
            })
        };
        let arrays = self.outputs.iter().map(array).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(pairs.len()));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)?)
    }
}

/// Takes the time, the duration and the keys. A row that lacks any of them overlaps nothing.
fn intervals(columns: &[ArrayRef], groups: &mut FxHashMap<Box<[u8]>, u32>) -> Result<Vec<Interval>> {
    let [time, duration] = [0, 1].map(|index| columns[index].as_primitive::<Int64Type>().values());
    let present =
        columns.iter().fold(None, |all, column| NullBuffer::union(all.as_ref(), column.logical_nulls().as_ref()));
    let keys = &columns[2..];
    let converter = RowConverter::new(keys.iter().map(|key| SortField::new(key.data_type().clone())).collect())?;
    let keys = if keys.is_empty() { None } else { Some(converter.convert_columns(keys)?) };
    let mut group = |row| {
        let Some(keys) = &keys else { return 0 };
        let (key, new) = (keys.row(row).data(), groups.len() as u32);
        groups.get(key).copied().unwrap_or_else(|| *groups.entry(key.into()).or_insert(new))
    };
    let rows = (0..time.len()).filter(|&row| present.as_ref().is_none_or(|present| present.is_valid(row)));
    Ok(rows.map(|row| Interval::new(group(row), time[row], duration[row], row as u32)).collect())
}
