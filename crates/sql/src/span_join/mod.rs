//! `from span_join(left, right, key...)`: a row for each pair of intervals that overlap, cut to the time they share.

mod run;
mod sweep;

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{Column, Result, plan_datafusion_err, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast};
use datafusion::sql::sqlparser::ast::{self, FunctionArg, FunctionArgExpr, TableFactor};

use crate::catalog::FILE_COLUMN;
use run::{Output, Side, SpanJoin};

pub const NAME: &str = "span_join";
const USAGE: &str = "span_join takes two tables or subqueries, and then any columns that must be equal";

#[derive(Debug)]
pub struct Planner {
    pub many_files: bool,
}

impl RelationPlanner for Planner {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let (call, alias) = match relation {
            TableFactor::Table { name, args: Some(call), alias, .. } if name.to_string().eq_ignore_ascii_case(NAME) => {
                (call, alias)
            }
            other => return Ok(RelationPlanning::Original(Box::new(other))),
        };
        let mut arguments = call.args.into_iter();
        let inputs =
            [Input::plan(arguments.next(), "left", context)?, Input::plan(arguments.next(), "right", context)?];
        let key = |argument| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Identifier(name))) => {
                Ok(context.normalize_ident(name))
            }
            _ => plan_err!("{USAGE}"),
        };
        let mut keys = arguments.map(key).collect::<Result<Vec<_>>>()?;
        let has = |keys: &[String], name: &str| keys.iter().any(|key| key == name);
        if inputs.iter().all(|input| input.column(FILE_COLUMN).is_ok()) && !has(&keys, FILE_COLUMN) {
            keys.push(FILE_COLUMN.to_owned());
        }
        if self.many_files && ![FILE_COLUMN, "utid", "upid", "track_id"].iter().any(|name| has(&keys, name)) {
            return plan_err!("with several files, both sides of span_join must have the column {FILE_COLUMN}");
        }
        let source = provider_as_source(Arc::new(join(&inputs, &keys)?));
        let plan = LogicalPlanBuilder::scan(NAME, source, None)?.build()?;
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, alias))))
    }
}

struct Input {
    name: String,
    plan: LogicalPlan,
}

impl Input {
    /// The dialect has turned the name of a table into a subquery of that name.
    fn plan(argument: Option<FunctionArg>, side: &str, context: &mut dyn RelationPlannerContext) -> Result<Self> {
        let (name, rows) = match argument {
            Some(FunctionArg::Named { name, arg, .. }) => (context.normalize_ident(name), arg),
            Some(FunctionArg::Unnamed(rows)) => (side.to_owned(), rows),
            _ => return plan_err!("{USAGE}"),
        };
        let FunctionArgExpr::Expr(ast::Expr::Subquery(subquery)) = rows else { return plan_err!("{USAGE}") };
        let plan = context.plan(TableFactor::Derived { lateral: false, subquery, alias: None, sample: None })?;
        Ok(Self { name, plan })
    }

    fn column(&self, name: &str) -> Result<(Expr, &DataType)> {
        let found = self.plan.schema().qualified_field_with_unqualified_name(name);
        let (table, field) =
            found.map_err(|_| plan_datafusion_err!("span_join needs one column {name} in {}", self.name))?;
        Ok((Expr::Column(Column::new(table.cloned(), name)), field.data_type()))
    }
}

/// A column that both sides have gets the name of its side in front: `slice_id` and `sched_id`.
fn join(inputs: &[Input; 2], keys: &[String]) -> Result<SpanJoin> {
    let is_shared = |name: &String| name == "ts" || name == "dur" || keys.contains(name);
    let mut outputs = vec![("ts".to_owned(), Output::Time), ("dur".to_owned(), Output::Duration)];
    for key in keys {
        outputs.push((key.clone(), Output::Of(0, inputs[0].column(key)?.0)));
    }
    for (side, input) in inputs.iter().enumerate() {
        let other = &inputs[1 - side];
        let prefix = if input.name == other.name { ["left", "right"][side] } else { &input.name };
        for column in input.plan.schema().columns().into_iter().filter(|column| !is_shared(&column.name)) {
            let clashes = other.plan.schema().has_column_with_unqualified_name(&column.name);
            let name = if clashes { format!("{prefix}_{}", column.name) } else { column.name.clone() };
            outputs.push((name, Output::Of(side, Expr::Column(column))));
        }
    }
    let side = |input: &Input| -> Result<Side> {
        let mut leading = Vec::new();
        for name in ["ts", "dur"] {
            leading.push(cast(input.column(name)?.0, DataType::Int64));
        }
        for key in keys {
            leading.push(cast(input.column(key)?.0, inputs[0].column(key)?.1.clone()));
        }
        Ok(Side { plan: input.plan.clone(), leading })
    };
    SpanJoin::new([side(&inputs[0])?, side(&inputs[1])?], outputs)
}
