//! Makes `+`, `-` and `*` fail where 64-bit integers overflow. DataFusion would let them wrap around.

use std::sync::Arc;

use arrow::compute::kernels::numeric;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, exec_datafusion_err};
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility,
};

/// It runs after planning, which has by then matched expressions with those in `group by`.
#[derive(Debug)]
pub struct CheckOverflow;

impl FunctionRewrite for CheckOverflow {
    fn name(&self) -> &str {
        "check_overflow"
    }

    fn rewrite(&self, expr: Expr, schema: &DFSchema, _: &ConfigOptions) -> Result<Transformed<Expr>> {
        let is_integer = |side: &Expr| side.get_type(schema).is_ok_and(|found| found == DataType::Int64);
        let step = match expr {
            Expr::BinaryExpr(step)
                if matches!(step.op, Operator::Plus | Operator::Minus | Operator::Multiply)
                    && is_integer(&step.right)
                    && is_integer(&step.left) =>
            {
                step
            }
            other => return Ok(Transformed::no(other)),
        };
        let (mut operators, mut operands) = steps_of(*step.left);
        operators.push(step.op);
        operands.push(*step.right);
        let name = operators.iter().map(ToString::to_string).collect();
        let signature = Signature::any(operands.len(), Volatility::Immutable);
        Ok(Transformed::yes(ScalarUDF::from(Chain { name, operators, signature }).call(operands)))
    }
}

/// The operators and operands of a chain, or else the expression as the only operand.
fn steps_of(expr: Expr) -> (Vec<Operator>, Vec<Expr>) {
    let Expr::ScalarFunction(call) = expr else { return (Vec::new(), vec![expr]) };
    match call.func.inner().downcast_ref::<Chain>() {
        Some(chain) => (chain.operators.clone(), call.args),
        None => (Vec::new(), vec![Expr::ScalarFunction(call)]),
    }
}

/// Applies its operators from left to right. A call for each would nest, and take minutes to optimize in a long sum.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Chain {
    name: String,
    operators: Vec<Operator>,
    signature: Signature,
}

impl ScalarUDFImpl for Chain {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    /// That of the expression that it replaces, by which the rest of the plan refers to it.
    fn schema_name(&self, operands: &[Expr]) -> Result<String> {
        let steps = self.operators.iter().zip(&operands[1..]);
        let steps: String = steps.map(|(operator, operand)| format!(" {operator} {}", operand.schema_name())).collect();
        Ok(format!("{}{steps}", operands[0].schema_name()))
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Int64)
    }

    /// As nullable as the expression that it replaces, since the plan's schema is already made.
    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let nullable = call.arg_fields.iter().any(|field| field.is_nullable());
        Ok(Arc::new(Field::new(self.name(), DataType::Int64, nullable)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let operands = ColumnarValue::values_to_arrays(&call.args)?;
        let mut result = operands[0].clone();
        for (operator, operand) in self.operators.iter().zip(&operands[1..]) {
            let apply = match operator {
                Operator::Plus => numeric::add,
                Operator::Minus => numeric::sub,
                _ => numeric::mul,
            };
            result = apply(&result, operand).map_err(|_| {
                exec_datafusion_err!("a result of {operator} overflows 64 bits; cast an operand to double")
            })?;
        }
        Ok(result.into())
    }
}
