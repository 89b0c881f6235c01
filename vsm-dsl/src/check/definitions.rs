//! Definitions that are checked when first needed, and only once.

use std::collections::HashMap;

use vsm_core::model::{ConstantId, EffectId, FunctionId, Prop, Query, Variable};
use vsm_core::{Span, Type};

use super::Checker;
use crate::diagnostic::{Code, listed};
use crate::limits::MAX_PENDING_DEFINITIONS;
use crate::syntax::ast::{Item, Name};

pub struct Definitions<'a, T> {
    positions: HashMap<&'a str, usize>,
    entries: Vec<(&'a Name, &'a Item, CheckStatus<T>)>,
}

enum CheckStatus<T> {
    Waiting,
    UnderWay,
    Done(Option<T>),
}

impl<T> Default for Definitions<'_, T> {
    fn default() -> Self {
        Self { positions: HashMap::new(), entries: Vec::new() }
    }
}

impl<'a, T> Definitions<'a, T> {
    pub fn declare(&mut self, name: &'a Name, item: &'a Item) {
        self.positions.insert(&name.text, self.entries.len());
        self.entries.push((name, item, CheckStatus::Waiting));
    }

    /// Gives a second name to the definition that is called `first`.
    pub fn declare_again(&mut self, name: &'a Name, first: &str) {
        if let Some(position) = self.position(first) {
            self.positions.insert(&name.text, position);
        }
    }

    /// Each definition's name and item, by position.
    pub fn items(&self) -> Vec<(&'a Name, &'a Item)> {
        self.entries.iter().map(|&(name, item, _)| (name, item)).collect()
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    pub fn span_of(&self, name: &str) -> Option<Span> {
        self.position(name).map(|position| self.entries[position].0.span)
    }

    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        self.entries.iter().map(|(name, ..)| name.text.as_str())
    }

    /// Each definition's position, and the place of its name.
    pub fn places(&self) -> Vec<(usize, Span)> {
        self.entries.iter().map(|(name, ..)| name.span).enumerate().collect()
    }
}

impl<'a> Checker<'a> {
    pub(super) fn declared_type(&mut self, position: usize, used_at: Span) -> Option<Type> {
        self.demand(|checker| &mut checker.types, position, used_at, Self::type_item)
    }

    pub(super) fn constant(&mut self, position: usize, used_at: Span) -> Option<ConstantId> {
        self.demand(|checker| &mut checker.constants, position, used_at, Self::constant_item)
    }

    pub(super) fn variable(&mut self, position: usize, used_at: Span) -> Option<Variable> {
        self.demand(|checker| &mut checker.variables, position, used_at, Self::variable_item)
    }

    pub(super) fn prop(&mut self, position: usize, used_at: Span) -> Option<Prop> {
        self.demand(|checker| &mut checker.props, position, used_at, Self::prop_item)
    }

    pub(super) fn query(&mut self, position: usize, used_at: Span) -> Option<Query> {
        self.demand(|checker| &mut checker.queries, position, used_at, Self::query_item)
    }

    pub(super) fn function(&mut self, position: usize, used_at: Span) -> Option<FunctionId> {
        self.demand(|checker| &mut checker.functions, position, used_at, Self::function_item)
    }

    pub(super) fn effect(&mut self, position: usize, used_at: Span) -> Option<EffectId> {
        self.demand(|checker| &mut checker.effects, position, used_at, Self::effect_item)
    }

    fn demand<T: Clone>(
        &mut self,
        table: fn(&mut Self) -> &mut Definitions<'a, T>,
        position: usize,
        used_at: Span,
        check: fn(&mut Self, &'a Item) -> Option<T>,
    ) -> Option<T> {
        let (name, item, _) = table(self).entries[position];
        self.refer(used_at, name.span);
        match &table(self).entries[position].2 {
            CheckStatus::Done(done) => return done.clone(),
            CheckStatus::UnderWay => return self.recursion(name, used_at),
            CheckStatus::Waiting => {}
        }
        if self.pending.len() >= MAX_PENDING_DEFINITIONS {
            let message = format!("more than {MAX_PENDING_DEFINITIONS} definitions wait on one another here");
            return self.fail(Code::TooDeep, used_at, message, "define each one before those that use it");
        }
        table(self).entries[position].2 = CheckStatus::UnderWay;
        self.pending.push(name);
        let done = stacker::maybe_grow(crate::STACK_BYTES / 2, crate::STACK_BYTES, || {
            self.in_fresh_scope(name, |checker| check(checker, item))
        });
        self.pending.pop();
        table(self).entries[position].2 = CheckStatus::Done(done.clone());
        done
    }

    fn recursion<T>(&mut self, name: &Name, used_at: Span) -> Option<T> {
        let cycle = self.pending.iter().skip_while(|pending| pending.span != name.span).skip(1);
        let through = listed(cycle.map(|pending| &pending.text), "and");
        let through = if through.is_empty() { through } else { format!(", through {through}") };
        let message = format!("`{}` is defined in terms of itself{through}", name.text);
        self.fail(
            Code::Recursion,
            used_at,
            message,
            "nothing is recursive; use a bounded `List`, and its folds",
        )
    }
}
