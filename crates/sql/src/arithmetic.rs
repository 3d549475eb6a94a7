//! Numbers as SQLite has them: every integer and float has 64 bits, and a `sum` that does not fit is an error.
//! DataFusion would let it wrap around.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Decimal128Type, Field, FieldRef, Int64Type};
use datafusion::common::{DFSchema, Result, exec_datafusion_err};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr, TypePlanner};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, cast,
};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator};

/// Every `sum(x)` is run as `narrow_sum(sum(widen_term(x)))`, which adds integers in 128 bits.
pub const WIDEN: &str = "widen_term";
pub const NARROW: &str = "narrow_sum";
/// Returns its argument. DataFusion names results without their parentheses, so it would take `max(a * (b + 1))` and
/// `max(a * b + 1)` for two columns of one name.
pub const GROUPED: &str = "grouped";

const WIDE_TERM: DataType = DataType::Decimal128(19, 0);
/// DataFusion gives a sum ten more digits than its terms.
const WIDE_SUM: DataType = DataType::Decimal128(29, 0);

pub fn all() -> [ScalarUDF; 3] {
    [WIDEN, NARROW, GROUPED].map(|name| Conversion { name, signature: Signature::any(1, Volatility::Immutable) }.into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Conversion {
    name: &'static str,
    signature: Signature,
}

impl ScalarUDFImpl for Conversion {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(match (self.name, &types[0]) {
            (WIDEN, DataType::Int64) => WIDE_TERM,
            (WIDEN, DataType::UInt64) => DataType::Decimal128(20, 0),
            (WIDEN, DataType::Boolean) | (NARROW, &WIDE_SUM) => DataType::Int64,
            (_, other) => other.clone(),
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let numbers = call.args[0].to_array(call.number_rows)?;
        let converted: ArrayRef = match (self.name, numbers.data_type()) {
            (WIDEN, DataType::Int64) => {
                let wide = numbers.as_primitive::<Int64Type>().unary::<_, Decimal128Type>(i128::from);
                Arc::new(wide.with_data_type(WIDE_TERM))
            }
            (NARROW, &WIDE_SUM) => {
                let narrow = numbers.as_primitive::<Decimal128Type>().try_unary::<_, Int64Type, _>(i64::try_from);
                Arc::new(narrow.map_err(|_| exec_datafusion_err!("a sum overflows 64 bits; cast its terms to double"))?)
            }
            _ => arrow::compute::cast(&numbers, call.return_type())?,
        };
        Ok(converted.into())
    }
}

#[derive(Debug)]
pub struct Planner;

impl ExprPlanner for Planner {
    fn plan_binary_op(&self, mut expr: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        let is = |side: &Expr, wanted| side.get_type(schema).is_ok_and(|found| found == wanted);
        // As in `is_main_thread = 1`.
        if matches!(expr.op, BinaryOperator::Eq | BinaryOperator::NotEq) {
            if is(&expr.right, DataType::Int64) && is(&expr.left, DataType::Boolean) {
                expr.left = cast(expr.left, DataType::Int64);
            } else if is(&expr.right, DataType::Boolean) && is(&expr.left, DataType::Int64) {
                expr.right = cast(expr.right, DataType::Int64);
            }
        }
        Ok(PlannerResult::Original(expr))
    }
}

impl TypePlanner for Planner {
    fn plan_type_field(&self, written: &ast::DataType) -> Result<Option<FieldRef>> {
        let data_type = match written.to_string().to_ascii_lowercase().as_str() {
            "int" | "integer" | "long" => DataType::Int64,
            "real" | "float" => DataType::Float64,
            _ => return Ok(None),
        };
        Ok(Some(Arc::new(Field::new("", data_type, true))))
    }
}
