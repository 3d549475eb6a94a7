//! Flattens an event's annotations into arguments with keys such as `data.frames[0].url`.

use proftrace_model::trace::{Arg, Value};
use proftrace_model::{StringId, Strings};
use rustc_hash::FxHashMap;

use crate::perfetto::message::{each, field, pick};
use crate::perfetto::schema::{annotation, interned, log_message, nested_value, source_location, task_execution};
use crate::perfetto::sequence::Interned;
use crate::protobuf::Fields;

/// Values nested deeper than this, or under a longer key, are left out and counted.
const MAX_DEPTH: usize = 32;
const MAX_KEY_BYTES: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Step {
    Entry(StringId),
    Item(usize),
}

/// What flattening keeps from one event to the next.
#[derive(Default)]
pub struct Flattened {
    /// Those of the current event.
    pub args: Vec<Arg>,
    pub skipped_details: u64,
    inner_keys: FxHashMap<(StringId, Step), StringId>,
}

pub struct Flattener<'a, 'b> {
    pub interned: &'b mut Interned<'a>,
    pub strings: &'b mut Strings,
    pub out: &'b mut Flattened,
}

impl Flattener<'_, '_> {
    #[inline]
    pub fn annotation(&mut self, message: &[u8]) {
        let key = self.name(message);
        self.value(key, message, 0);
    }

    fn name(&mut self, message: &[u8]) -> StringId {
        let [name, iid] = pick(message, [annotation::NAME, annotation::NAME_IID]);
        let interned = iid.0.and_then(|iid| self.interned.string(interned::ANNOTATION_NAMES, iid.uint(), self.strings));
        interned.unwrap_or_else(|| self.strings.intern_bytes(name.bytes()))
    }

    fn value(&mut self, key: StringId, message: &[u8], depth: usize) {
        let mut items = 0;
        for (number, field) in Fields::new(message) {
            let value = match number {
                annotation::BOOL => Value::Bool(field.uint() != 0),
                annotation::UINT | annotation::POINTER => Value::unsigned(field.uint()),
                annotation::INT => Value::Int(field.int()),
                annotation::DOUBLE => Value::Float(field.float()),
                annotation::TEXT | annotation::JSON => Value::Text(self.strings.intern_bytes(field.bytes())),
                annotation::TEXT_IID => {
                    let text = self.interned.string(interned::ANNOTATION_STRINGS, field.uint(), self.strings);
                    text.map_or(Value::Null, Value::Text)
                }
                annotation::NESTED => {
                    self.nested(key, field.bytes(), depth + 1);
                    continue;
                }
                annotation::ENTRIES | annotation::ITEMS => {
                    let step = if number == annotation::ITEMS {
                        items += 1;
                        Step::Item(items - 1)
                    } else {
                        Step::Entry(self.name(field.bytes()))
                    };
                    if let Some(inner) = self.inner_key(key, step, depth) {
                        self.value(inner, field.bytes(), depth + 1);
                    }
                    continue;
                }
                _ => continue,
            };
            self.out.args.push(Arg { key, value });
        }
    }

    fn inner_key(&mut self, key: StringId, step: Step, depth: usize) -> Option<StringId> {
        let name_bytes = if let Step::Entry(name) = step { self.strings[name].len() } else { 0 };
        if depth >= MAX_DEPTH || self.strings[key].len() + name_bytes > MAX_KEY_BYTES {
            self.out.skipped_details += 1;
            return None;
        }
        Some(*self.out.inner_keys.entry((key, step)).or_insert_with(|| {
            let inner = match step {
                Step::Entry(name) => format!("{}.{}", &self.strings[key], &self.strings[name]),
                Step::Item(index) => format!("{}[{index}]", &self.strings[key]),
            };
            self.strings.intern(&inner)
        }))
    }

    /// Reads the form that older writers use for dictionaries and arrays.
    fn nested(&mut self, key: StringId, message: &[u8], depth: usize) {
        use nested_value::*;
        for (number, field) in Fields::new(message) {
            let value = match number {
                INT => Value::Int(field.int()),
                DOUBLE => Value::Float(field.float()),
                BOOL => Value::Bool(field.uint() != 0),
                TEXT => Value::Text(self.strings.intern_bytes(field.bytes())),
                _ => continue,
            };
            return self.out.args.push(Arg { key, value });
        }
        let names: Vec<_> = each(message, KEYS).map(|name| Step::Entry(self.strings.intern_bytes(name))).collect();
        let items = (0..).map(Step::Item).zip(each(message, ITEMS));
        for (step, inner_message) in names.into_iter().zip(each(message, ENTRIES)).chain(items) {
            if let Some(inner) = self.inner_key(key, step, depth) {
                self.nested(inner, inner_message, depth + 1);
            }
        }
    }

    pub fn task_execution(&mut self, message: &[u8]) {
        self.interned_source("posted_from", field(message, task_execution::POSTED_FROM).uint());
    }

    pub fn log_message(&mut self, message: &[u8]) {
        let [source, body] = pick(message, [log_message::SOURCE_LOCATION, log_message::BODY]);
        if let Some(body) = self.interned.string(interned::LOG_BODIES, body.uint(), self.strings) {
            self.out.args.push(Arg { key: self.strings.intern("message"), value: Value::Text(body) });
        }
        self.interned_source("source", source.uint());
    }

    pub fn interned_source(&mut self, key: &str, iid: u64) {
        let strings = &mut *self.strings;
        let text =
            self.interned.row(interned::SOURCE_LOCATIONS, iid, |_, message| Some(source_text(message, strings).0));
        self.out.args.extend(text.map(|text| Arg { key: strings.intern(key), value: Value::Text(StringId(text)) }));
    }

    pub fn source(&mut self, message: &[u8]) {
        self.out
            .args
            .push(Arg { key: self.strings.intern("source"), value: Value::Text(source_text(message, self.strings)) });
    }
}

/// Whether an annotation holds further ones.
#[inline]
pub fn nests(message: &[u8]) -> bool {
    Fields::new(message)
        .any(|(number, _)| matches!(number, annotation::NESTED | annotation::ENTRIES | annotation::ITEMS))
}

/// `function file:line`, with the parts that are there.
fn source_text(message: &[u8], strings: &mut Strings) -> StringId {
    let [function, file, line] =
        pick(message, [source_location::FUNCTION, source_location::FILE, source_location::LINE]);
    let line = line.get(|line| format!(":{}", line.uint())).unwrap_or_default();
    strings.intern(format!("{} {}{line}", function.text(), file.text()).trim())
}
