//! The ways in which Perfetto's messages are taken apart.

use crate::protobuf::Value;
pub use crate::protobuf::message::{Field, each, each_uint, field, pick};

/// The 64-bit words of one occurrence of a repeated `fixed64` or `double`, packed or not.
pub fn words(value: Value<'_>) -> impl Iterator<Item = u64> {
    let single = (!matches!(value, Value::Bytes(_))).then(|| value.uint());
    single.into_iter().chain(value.bytes().as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)))
}
