//! The functions that queries written for Perfetto rely on.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::compute::kernels::cmp;
use arrow::datatypes::{DataType, Field, FieldRef, Int64Type};
use datafusion::common::{Result, ScalarValue, exec_err, internal_err, plan_err};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::type_coercion::binary::type_union_resolution;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
    create_udf, when,
};
use proftrace_model::trace::{Arg, ArgSetId, Value};
use proftrace_model::{Id, Nanos, Strings, covering};

use crate::source::Source;
use crate::tables::arg_sets;
use crate::values::{Survey, value_array};

pub const SHARED_VALUE: &str = "shared_value";

pub fn all(sources: &Arc<[Arc<Source>]>) -> Vec<ScalarUDF> {
    let spans = sources.iter().filter_map(|source| source.span.clone());
    let span = spans.reduce(covering);
    let is_one_file = sources.len() == 1;
    let moment = |name: &'static str, value: Option<Nanos>| {
        let get = move |_: &[ColumnarValue]| match is_one_file {
            true => Ok(ScalarValue::Int64(value).into()),
            false => exec_err!("{name}() differs from file to file; join trace_bounds using (file)"),
        };
        create_udf(name, Vec::new(), DataType::Int64, Volatility::Immutable, Arc::new(get))
    };
    let key_and_name = Signature::exact(vec![DataType::Int64, DataType::Utf8View], Volatility::Immutable);
    vec![
        moment("trace_start", span.as_ref().map(|span| span.start)),
        moment("trace_end", span.as_ref().map(|span| span.end)),
        moment("trace_dur", span.map(|span| span.end.saturating_sub(span.start))),
        Iif(Signature::user_defined(Volatility::Immutable)).into(),
        SharedValue(Signature::any(3, Volatility::Immutable)).into(),
        ExtractArg { signature: key_and_name, sources: sources.clone() }.into(),
    ]
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Iif(Signature);

impl ScalarUDFImpl for Iif {
    fn name(&self) -> &str {
        "iif"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        match types.get(1..).filter(|values| values.len() == 2).and_then(type_union_resolution) {
            Some(common) => Ok(vec![DataType::Boolean, common.clone(), common]),
            None => plan_err!("iif takes a condition and two values of one type"),
        }
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[1].clone())
    }

    fn short_circuits(&self) -> bool {
        true
    }

    fn simplify(&self, arguments: Vec<Expr>, _: &SimplifyContext) -> Result<ExprSimplifyResult> {
        let Ok([condition, then, otherwise]) = <[Expr; 3]>::try_from(arguments) else {
            return plan_err!("iif takes three arguments");
        };
        Ok(ExprSimplifyResult::Simplified(when(condition, then).otherwise(otherwise)?))
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("iif is replaced while planning")
    }
}

/// Takes a group's least and greatest value of a column, and the column's name.
#[derive(Debug, PartialEq, Eq, Hash)]
struct SharedValue(Signature);

impl ScalarUDFImpl for SharedValue {
    fn name(&self) -> &str {
        SHARED_VALUE
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arrays = ColumnarValue::values_to_arrays(&call.args)?;
        if cmp::distinct(&arrays[0], &arrays[1])?.true_count() > 0 {
            let name = ScalarValue::try_from_array(&arrays[2], 0)?;
            return exec_err!(
                "{name} differs within a group; add it to GROUP BY, or choose a value, as with min({name})"
            );
        }
        Ok(arrays[0].clone().into())
    }
}

/// Its type is one that holds every value that the files have under the key.
struct ExtractArg {
    signature: Signature,
    sources: Arc<[Arc<Source>]>,
}

fn find_arg(source: &Source, set: ArgSetId, key: &str) -> Value {
    // Perfetto puts the origin of an argument before its name.
    let bare = key.strip_prefix("args.").or_else(|| key.strip_prefix("debug.")).unwrap_or(key);
    let is_wanted = |arg: &&Arg| [key, bare].contains(&&source.strings[arg.key]);
    source.trace.args[set].iter().find(is_wanted).map_or(Value::Null, |arg| arg.value)
}

impl ScalarUDFImpl for ExtractArg {
    fn name(&self) -> &str {
        "extract_arg"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("the type of extract_arg depends on its key")
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let Some(key) = call.scalar_arguments.get(1).and_then(|key| (*key)?.try_as_str()?) else {
            return plan_err!("extract_arg needs its key in single quotes; for other keys, join the table args");
        };
        let mut survey = Survey::default();
        for source in self.sources.iter() {
            arg_sets(source).iter().for_each(|&set| survey.add(find_arg(source, set, key)));
        }
        Ok(Arc::new(Field::new(self.name(), survey.exact_type(), true)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arrays = ColumnarValue::values_to_arrays(&call.args)?;
        let (sets, keys) = (arrays[0].as_primitive::<Int64Type>(), arrays[1].as_string_view());
        let no_strings = Strings::default();
        let find = |set: Option<i64>, key: Option<&str>| {
            let (source, set) = Source::of_key(&self.sources, set?)?;
            let is_known = set <= arg_sets(source).last()?.index();
            is_known.then_some(()).and(key).map(|key| (find_arg(source, Id::from_index(set), key), &source.strings))
        };
        let values = sets.iter().zip(keys).map(|(set, key)| find(set, key).unwrap_or((Value::Null, &no_strings)));
        Ok(value_array(call.return_type(), values).into())
    }
}

// A session has one such function, so all that meet in a plan are the same.
impl PartialEq for ExtractArg {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for ExtractArg {}

impl Hash for ExtractArg {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl std::fmt::Debug for ExtractArg {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(self.name())
    }
}
