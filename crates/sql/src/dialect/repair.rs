//! Second tries for statements that SQLite takes and DataFusion's planner refuses.

use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, Diagnostic, SchemaError};
use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, Ident, JoinConstraint, JoinOperator, Query, Select, SelectItem, SetExpr, Statement, VisitMut,
    VisitorMut, visit_expressions, visit_expressions_mut,
};

use super::parse_expr;
use crate::functions::SHARED_VALUE;

/// Changes the statement to avoid the error, and returns whether it could.
pub fn repair(statement: &mut Statement, error: &DataFusionError) -> bool {
    match (error.find_root(), error.diagnostic()) {
        (DataFusionError::SchemaError(cause, _), Some(diagnostic)) => {
            let is_ambiguous = matches!(**cause, SchemaError::AmbiguousReference { .. });
            statement.visit(&mut ColumnInWhere { diagnostic, is_ambiguous }) == ControlFlow::Break(true)
        }
        (cause, _) => cause.to_string().contains("GROUP BY") && allow_ungrouped_columns(statement),
    }
}

/// Resolves a name in `where` that is a column of `using`, or the alias of a selected column.
struct ColumnInWhere<'a> {
    diagnostic: &'a Diagnostic,
    is_ambiguous: bool,
}

impl ColumnInWhere<'_> {
    fn at_fault<'e>(&self, expr: &'e Expr) -> Option<&'e Ident> {
        let (Expr::Identifier(name), Some(span)) = (expr, self.diagnostic.span) else { return None };
        ((name.span.start.line, name.span.start.column) == (span.start.line, span.start.column)).then_some(name)
    }

    /// The column of the first table, if `using` makes all the others equal to it.
    fn joined_column(&self, select: &Select, name: &Ident) -> Option<Expr> {
        use JoinOperator::{Inner, Join, Left, LeftOuter};
        let mut tables = 1;
        for join in select.from.iter().flat_map(|from| &from.joins) {
            let (Join(constraint) | Inner(constraint) | Left(constraint) | LeftOuter(constraint)) = &join.join_operator
            else {
                return None;
            };
            if let JoinConstraint::Using(columns) = constraint {
                tables += columns.iter().filter(|column| column.to_string().eq_ignore_ascii_case(&name.value)).count();
            }
        }
        let candidates = &self.diagnostic.notes;
        parse_expr(candidates.first()?.message.strip_prefix("possible column ")?).filter(|_| candidates.len() == tables)
    }
}

fn aliased_column(select: &Select, name: &Ident) -> Option<Expr> {
    select.projection.iter().find_map(|item| match item {
        SelectItem::ExprWithAlias { expr, alias } if alias.value.eq_ignore_ascii_case(&name.value) => {
            Some(Expr::Nested(expr.clone().into()))
        }
        _ => None,
    })
}

impl VisitorMut for ColumnInWhere<'_> {
    type Break = bool;

    /// The first `select` found to hold the name is the innermost.
    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<bool> {
        let found = visit_expressions(&*select, |expr| {
            self.at_fault(expr).cloned().map_or(ControlFlow::Continue(()), ControlFlow::Break)
        });
        let ControlFlow::Break(name) = found else { return ControlFlow::Continue(()) };
        let meant = if self.is_ambiguous { self.joined_column(select, &name) } else { aliased_column(select, &name) };
        let Some(meant) = meant else { return ControlFlow::Break(false) };
        let replace = |expr: &mut Expr| match self.at_fault(expr) {
            Some(_) => ControlFlow::Break(std::mem::replace(expr, meant.clone())),
            None => ControlFlow::Continue(()),
        };
        ControlFlow::Break(visit_expressions_mut(&mut select.selection, replace).is_break())
    }
}

/// SQLite lets `select name, sum(dur) ... group by utid` through, and picks any row's name. This allows the same where
/// all the rows of a group agree, and makes it an error where they do not.
fn allow_ungrouped_columns(statement: &mut Statement) -> bool {
    let mut visitor = Ungrouped { changed: false };
    _ = statement.visit(&mut visitor);
    visitor.changed
}

struct Ungrouped {
    changed: bool,
}

impl VisitorMut for Ungrouped {
    type Break = ();

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        let SetExpr::Select(select) = &mut *query.body else { return ControlFlow::Continue(()) };
        let groups = match &select.group_by {
            GroupByExpr::Expressions(groups, _) if !groups.is_empty() => groups,
            _ => return ControlFlow::Continue(()),
        };
        let is_grouped = |text: &str| groups.iter().any(|group| group.to_string().eq_ignore_ascii_case(text));
        let mut taken: Vec<Ident> = Vec::new();
        for (position, item) in (1..).zip(&mut select.projection) {
            let (column, alias) = match item.clone() {
                SelectItem::UnnamedExpr(column) => (column, None),
                SelectItem::ExprWithAlias { expr, alias } => (expr, Some(alias)),
                _ => continue,
            };
            let name = match &column {
                Expr::Identifier(name) => name,
                Expr::CompoundIdentifier(path) => &path[path.len() - 1],
                _ => continue,
            };
            let alias = alias.unwrap_or_else(|| match taken.contains(name) {
                true => Ident::with_quote('"', column.to_string()),
                false => name.clone(),
            });
            taken.push(alias.clone());
            let spellings = [column.to_string(), alias.to_string(), i32::to_string(&position)];
            let Some(shared) = shared_value(&column).filter(|_| !spellings.iter().any(|text| is_grouped(text))) else {
                continue;
            };
            if matches!(column, Expr::CompoundIdentifier(_)) {
                _ = visit_expressions_mut(&mut query.order_by, |expr| {
                    if *expr == column {
                        *expr = Expr::Identifier(alias.clone());
                    }
                    ControlFlow::<()>::Continue(())
                });
            }
            *item = SelectItem::ExprWithAlias { expr: shared, alias };
            self.changed = true;
        }
        ControlFlow::Continue(())
    }
}

fn shared_value(column: &Expr) -> Option<Expr> {
    let name = column.to_string().replace('\'', "''");
    parse_expr(&format!("{SHARED_VALUE}(min({column}), max({column}), '{name}')"))
}
