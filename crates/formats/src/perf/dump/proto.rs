//! The protobuf reports of hiperf and simpleperf.

use std::io::Write;

use proftrace_model::Problems;

use super::Syntax;
use super::printer::{Printer, Value, put};
use crate::sample_report::{Field, Message, Records};
use crate::{Input, Result};

/// The fields of either schema that can occur many times. JSON has each as a list, even of one.
const REPEATED: [&str; 7] =
    ["callStackFrame", "callchain", "function_name", "symbol", "mangled_symbol", "config_name", "event_type"];

/// Prints each record, and returns what was wrong with the file.
pub fn dump_proto(input: &Input, syntax: Syntax, sink: &mut dyn Write) -> Result<Problems> {
    let (mut out, mut problems) = (Printer::new(syntax), input.problems().clone());
    let mut records = Records::new(input)?;
    let format = records.format;
    out.entry("header", |out| put!(out, "format: {format}\nversion: {version}\n", format.name(), records.version));
    for record in &mut records {
        out.entry("record", |out| {
            put!(out, "\nrecord length:{length}\n", record.len());
            print_message(out, &Message::decode(format, record), 0);
        });
        out.flush_if_full(sink)?;
    }
    out.flush(sink)?;
    problems.damage("missing_end", (!records.is_whole()).into(), || {
        "the report is cut short; every whole record was printed, and a full copy would give the rest".to_owned()
    });
    Ok(problems)
}

/// The depth is bounded by the schema.
fn print_message(out: &mut Printer, message: &Message<'_>, depth: usize) {
    let indent = "  ".repeat(depth);
    for fields in message.0.chunk_by(|a, b| a.0 == b.0) {
        let name = &*fields[0].0;
        let print = |out: &mut Printer, key: &str, field: &Field<'_>| {
            let value: Value<'_> = match field {
                Field::Unsigned(number) => (*number).into(),
                Field::Signed(number) => (*number).into(),
                Field::Text(text) => text.into(),
                Field::Message(inner) => {
                    out.only_text(|out| put!(out, "{}{}:\n", &indent, name));
                    return out.object(key, |out| print_message(out, inner, depth + 1));
                }
            };
            let is_address = name.contains("vaddr") && matches!(value, Value::Unsigned(_));
            let [prefix, format] = if is_address { ["0x", ":x"] } else { [""; 2] };
            out.fields(&[&indent, name, ":", prefix, "{", key, format, "}\n"].concat(), &[value]);
        };
        match fields {
            [(_, field)] if !REPEATED.contains(&name) => print(out, name, field),
            _ => out.list(name, fields, |out, (_, field)| print(out, "", field)),
        }
    }
}
