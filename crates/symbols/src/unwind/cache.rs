//! The rules that one thread has looked up so far.

use std::sync::PoisonError;

use proftrace_model::{Arch, ModuleId, ModuleKind};
use rustc_hash::FxHashMap;

use super::cfi::Context;
use super::registers::Abi;
use super::rule::{Row, Rule};
use crate::binaries::{Binaries, Binary};

#[derive(Default)]
pub struct RuleCache {
    rules: FxHashMap<(u64, ModuleId, Arch), Rule>,
    rows: Vec<Row>,
    context: Context,
}

impl RuleCache {
    /// The rule for one of a module's own addresses.
    #[inline]
    pub fn rule(&mut self, binaries: &Binaries, abi: &Abi, module: ModuleId, address: u64) -> Rule {
        match self.rules.get(&(address, module, abi.arch)) {
            Some(&rule) => rule,
            None => self.look_up(binaries, abi, module, address),
        }
    }

    pub fn row(&self, index: u32) -> &Row {
        &self.rows[index as usize]
    }

    pub fn context(&mut self) -> &mut Context {
        &mut self.context
    }

    #[cold]
    fn look_up(&mut self, binaries: &Binaries, abi: &Abi, module: ModuleId, address: u64) -> Rule {
        if binaries.slot(module).is_some_and(|slot| slot.module.kind == ModuleKind::Anonymous) {
            return Rule::Unknown;
        }
        let located =
            binaries.locate(module, address).filter(|(binary, _)| binary.image.layout.arch() == Some(abi.arch));
        let rule = located.map_or(Rule::MissingBinary, |(binary, linked)| self.rule_in(binaries, abi, binary, linked));
        self.rules.insert((address, module, abi.arch), rule);
        rule
    }

    fn rule_in(&mut self, binaries: &Binaries, abi: &Abi, binary: &Binary, address: u64) -> Rule {
        let shared = || binary.unwind_tables.offsets.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&offsets) = shared().get(&address) {
            return Rule::Offsets(offsets);
        }
        let Some(row) = binary.row(&binaries.finder, abi, address, &mut self.context) else {
            return if binary.image.layout.has_code() { Rule::Unknown } else { Rule::MissingBinary };
        };
        if row.is_outermost() {
            Rule::Outermost
        } else if let Some(offsets) = row.to_offsets(abi) {
            shared().insert(address, offsets);
            Rule::Offsets(offsets)
        } else {
            self.rows.push(row);
            Rule::Row(self.rows.len() as u32 - 1)
        }
    }
}
