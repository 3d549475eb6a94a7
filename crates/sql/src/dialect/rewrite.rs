//! Changes that every statement gets.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArgOperator, FunctionArguments, Ident, SelectItem,
    SetExpr, Statement, TableFactor, VisitMut, VisitorMut,
};

use super::parse_expr;
use crate::arithmetic::{GROUPED, NARROW, WIDEN};
use crate::{span_join, substring};

pub fn rewrite(statement: &mut Statement) {
    if let Statement::Query(query) = statement {
        name_results(&mut query.body);
    }
    _ = statement.visit(&mut Rewrite);
}

/// Names each computed column as it was written, `dur / 2`, where DataFusion would say `sched.dur / Int64(2)`.
fn name_results(mut body: &mut SetExpr) {
    while let SetExpr::SetOperation { left, .. } = body {
        body = left;
    }
    let SetExpr::Select(select) = body else { return };
    for item in &mut select.projection {
        if let SelectItem::UnnamedExpr(expr) = item
            && !matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
        {
            *item = SelectItem::ExprWithAlias { alias: Ident::with_quote('"', expr.to_string()), expr: expr.clone() };
        }
    }
}

struct Rewrite;

impl VisitorMut for Rewrite {
    type Break = ();

    /// The planner looks up only the tables that stand in a `from`, so the sides of `span_join` become subqueries.
    fn pre_visit_table_factor(&mut self, relation: &mut TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table { name, args: Some(call), .. } = relation
            && name.to_string().eq_ignore_ascii_case(span_join::NAME)
        {
            for side in call.args.iter_mut().take(2) {
                if let FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Identifier(name))) = side
                    && let Some(rows) = parse_expr(&format!("(select * from {name})"))
                {
                    let (arg, operator) = (FunctionArgExpr::Expr(rows), FunctionArgOperator::RightArrow);
                    *side = FunctionArg::Named { name: name.clone(), arg, operator };
                }
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let Expr::Function(function) = expr
            && function.name.to_string().eq_ignore_ascii_case("sum")
            && let Some(term) = only_argument(&mut function.args)
        {
            wrap(term, WIDEN);
            wrap(expr, NARROW);
        } else if let Expr::Substring { expr: text, substring_from: Some(start), substring_for: length, .. } = expr {
            let arguments = [text, start].into_iter().chain(length).map(|argument| &mut **argument);
            if let Some(call) = call(&format!("{}(0, 0, {})", substring::NAME, i64::MAX), arguments) {
                *expr = call;
            }
        } else if is_arithmetic(expr)
            && let Expr::BinaryOp { left, right, .. } = expr
        {
            for operand in [left, right] {
                if matches!(&**operand, Expr::Nested(inner) if is_arithmetic(inner)) {
                    wrap(operand, GROUPED);
                }
            }
        }
        ControlFlow::Continue(())
    }
}

fn only_argument(arguments: &mut FunctionArguments) -> Option<&mut Expr> {
    let FunctionArguments::List(list) = arguments else { return None };
    let [FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))] = &mut *list.args else { return None };
    Some(argument)
}

fn is_arithmetic(expr: &Expr) -> bool {
    use BinaryOperator::*;
    match expr {
        Expr::Nested(inner) => is_arithmetic(inner),
        _ => matches!(expr, Expr::BinaryOp { op: Plus | Minus | Multiply | Divide | Modulo, .. }),
    }
}

/// Makes an expression the argument of a function.
fn wrap(expr: &mut Expr, function: &str) {
    if let Some(call) = call(&format!("{function}(0)"), [&mut *expr]) {
        *expr = call;
    }
}

/// Moves expressions into the first arguments of a call. They keep their places in the text, for errors to point at.
fn call<'a>(template: &str, arguments: impl IntoIterator<Item = &'a mut Expr>) -> Option<Expr> {
    let Expr::Function(mut call) = parse_expr(template)? else { return None };
    let FunctionArguments::List(list) = &mut call.args else { return None };
    for (slot, argument) in list.args.iter_mut().zip(arguments) {
        if let FunctionArg::Unnamed(FunctionArgExpr::Expr(slot)) = slot {
            std::mem::swap(slot, argument);
        }
    }
    Some(Expr::Function(call))
}
