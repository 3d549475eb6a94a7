//! Interned text, stored end to end as Arrow lays out a string column.

use std::hash::BuildHasher;
use std::ops::Index;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

use crate::{Id, define_id};

define_id!(
    /// A distinct string. The default is the empty string.
    StringId
);

impl StringId {
    pub const EMPTY: Self = Self(0);

    pub fn is_empty(self) -> bool {
        self == Self::EMPTY
    }
}

#[derive(Clone, Debug)]
pub struct Strings {
    text: String,
    /// String `i` is `text[bounds[i]..bounds[i + 1]]`.
    bounds: Vec<usize>,
    by_text: HashTable<StringId>,
}

impl Default for Strings {
    fn default() -> Self {
        Self { text: String::new(), bounds: vec![0, 0], by_text: HashTable::new() }
    }
}

impl Strings {
    #[inline]
    pub fn intern(&mut self, text: &str) -> StringId {
        self.find(text).unwrap_or_else(|| self.insert(text))
    }

    /// Interns bytes that should be UTF-8, replacing those that are not.
    #[inline]
    pub fn intern_bytes(&mut self, bytes: &[u8]) -> StringId {
        self.find_bytes(bytes).unwrap_or_else(|| self.intern_lossy(bytes))
    }

    #[cold]
    fn intern_lossy(&mut self, bytes: &[u8]) -> StringId {
        self.intern(&String::from_utf8_lossy(bytes))
    }

    #[inline]
    pub fn find(&self, text: &str) -> Option<StringId> {
        self.find_bytes(text.as_bytes())
    }

    #[inline]
    fn find_bytes(&self, bytes: &[u8]) -> Option<StringId> {
        if bytes.is_empty() {
            return Some(StringId::EMPTY);
        }
        let is_it =
            |id: &StringId| &self.text.as_bytes()[self.bounds[id.index()]..self.bounds[id.index() + 1]] == bytes;
        self.by_text.find(FxBuildHasher.hash_one(bytes), is_it).copied()
    }

    /// Every string, in the order of its id.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> {
        self.bounds.windows(2).map(|bounds| &self.text[bounds[0]..bounds[1]])
    }

    fn insert(&mut self, new: &str) -> StringId {
        let id = StringId::from_index(self.bounds.len() - 1);
        self.text.push_str(new);
        self.bounds.push(self.text.len());
        let Self { text, bounds, by_text } = self;
        by_text.insert_unique(FxBuildHasher.hash_one(new.as_bytes()), id, |id| {
            FxBuildHasher.hash_one(&text.as_bytes()[bounds[id.index()]..bounds[id.index() + 1]])
        });
        id
    }
}

impl Index<StringId> for Strings {
    type Output = str;

    #[inline]
    fn index(&self, id: StringId) -> &str {
        &self.text[self.bounds[id.index()]..self.bounds[id.index() + 1]]
    }
}
