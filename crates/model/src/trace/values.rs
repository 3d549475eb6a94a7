//! Typed values: the fields of kernel events, the arguments of slices and the readings of counters.

use std::borrow::Cow;
use std::ops::Index;

use crate::{Id, StringId, Strings, define_id};

// As two whole words. The default layout is copied in overlapping pieces, which stalls the next load.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(u64)]
pub enum Value {
    #[default]
    Null,
    Int(i64),
    /// Only for numbers above `i64::MAX`; see [`Value::unsigned`].
    Uint(u64),
    Float(f64),
    Bool(bool),
    Text(StringId),
}

impl Value {
    #[inline]
    pub fn unsigned(number: u64) -> Self {
        i64::try_from(number).map_or(Self::Uint(number), Self::Int)
    }

    /// The integer, with the bits of a large unsigned one taken as signed.
    #[inline]
    pub fn int(self) -> Option<i64> {
        match self {
            Self::Int(number) => Some(number),
            Self::Uint(number) => Some(number as i64),
            _ => None,
        }
    }

    /// The same value in a table of strings where `rename` gives each text's id.
    pub(super) fn renamed(self, rename: impl Fn(StringId) -> StringId) -> Self {
        self.text().map_or(self, |text| Self::Text(rename(text)))
    }

    /// The nearest float to any number.
    pub fn float(self) -> Option<f64> {
        match self {
            Self::Int(number) => Some(number as f64),
            Self::Uint(number) => Some(number as f64),
            Self::Float(number) => Some(number),
            _ => None,
        }
    }

    #[inline]
    pub fn text(self) -> Option<StringId> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// Any value but null, as text.
    pub fn display(self, strings: &Strings) -> Option<Cow<'_, str>> {
        Some(match self {
            Self::Null => return None,
            Self::Text(text) => strings[text].into(),
            Self::Int(number) => number.to_string().into(),
            Self::Uint(number) => number.to_string().into(),
            Self::Float(number) => number.to_string().into(),
            Self::Bool(truth) => truth.to_string().into(),
        })
    }

    /// Reads a decimal number, as an integer if it is one.
    pub fn parse_number(text: &str) -> Option<Self> {
        let integer = text.parse().map(Self::Int).or_else(|_| text.parse().map(Self::Uint));
        integer.ok().or_else(|| text.parse().ok().filter(|number: &f64| number.is_finite()).map(Self::Float))
    }
}

define_id!(
    /// The arguments of one slice. The default is the empty set.
    ArgSetId
);

impl ArgSetId {
    pub const EMPTY: Self = Self(0);
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Arg {
    /// Nested values are flattened, as in `data.frames[0].url`.
    pub key: StringId,
    pub value: Value,
}

/// Sets of arguments, stored end to end.
#[derive(Clone, Debug)]
pub struct Args {
    args: Vec<Arg>,
    /// Set `i` is `args[bounds[i]..bounds[i + 1]]`.
    bounds: Vec<usize>,
}

impl Default for Args {
    fn default() -> Self {
        Self { args: Vec::new(), bounds: vec![0, 0] }
    }
}

impl Args {
    pub fn add(&mut self, args: impl IntoIterator<Item = Arg>) -> ArgSetId {
        let before = self.args.len();
        self.args.extend(args);
        if self.args.len() == before { ArgSetId::EMPTY } else { self.close_set() }
    }

    /// A set with the arguments of both.
    pub fn join(&mut self, first: ArgSetId, second: ArgSetId) -> ArgSetId {
        if first == ArgSetId::EMPTY || second == ArgSetId::EMPTY {
            return first.max(second);
        }
        for set in [first, second] {
            self.args.extend_from_within(self.bounds[set.index()]..self.bounds[set.index() + 1]);
        }
        self.close_set()
    }

    fn close_set(&mut self) -> ArgSetId {
        self.bounds.push(self.args.len());
        ArgSetId::from_index(self.bounds.len() - 2)
    }
}

impl Index<ArgSetId> for Args {
    type Output = [Arg];

    fn index(&self, set: ArgSetId) -> &[Arg] {
        &self.args[self.bounds[set.index()]..self.bounds[set.index() + 1]]
    }
}
