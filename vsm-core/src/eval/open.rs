//! Open collections and tallies.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Question;
use super::evaluator::{Eval, Evaluator, Stop};
use crate::footprint::{Footprint, Part};
use crate::model::{
    Every, Expr, ExprKind, Machine, Predicate, PredicateKind, Root, TallyMeasure, VariableId,
};
use crate::open::OpenValue;
use crate::value::Value;

/// Up to this many keys, visiting them all is quicker than working out which must be visited.
const FEW_KEYS: usize = 32;

/// Gives `key` a new value in `open`, the value of `variable`, and keeps its totals. `None` if the key is not known.
pub fn put(
    machine: &Machine,
    variable: VariableId,
    open: &mut OpenValue,
    key: Value,
    value: Value,
) -> Option<()> {
    let old = open.get(&key)?.clone();
    for (id, total) in machine.totals_of(variable) {
        let share = |value: &Value| {
            let mut evaluator = Evaluator::for_constants(machine);
            evaluator.locals = vec![(total.key, key.clone()), (total.value, value.clone())];
            evaluator.number(&total.share).ok()
        };
        open.add_to_total(id, share(&value)? - share(&old)?);
    }
    open.load(key, value);
    Some(())
}

impl Evaluator<'_> {
    pub fn open(&self, variable: VariableId) -> Eval<&Arc<OpenValue>> {
        match self.find(Root::Variable(variable)) {
            Some(Value::Open(open)) => Ok(open),
            _ => Err(Stop::unknown()),
        }
    }

    pub fn entry(&self, variable: VariableId, key: &Value) -> Eval<Value> {
        self.trail.inspect(|trail| trail.borrow_mut().keys.push((variable, key.clone(), false)));
        let ask = || Box::new(Stop::Ask(Question::Entry(variable, key.clone())));
        self.open(variable)?.get(key).cloned().ok_or_else(ask)
    }

    pub fn with_entry(&mut self, variable: VariableId, key: Value, value: Value) -> Eval<Value> {
        let mut open = OpenValue::clone(self.open(variable)?);
        self.trail.inspect(|trail| trail.borrow_mut().keys.push((variable, key.clone(), true)));
        self.touched.push((variable, key.clone()));
        put(self.machine, variable, &mut open, key, value).ok_or_else(Stop::unknown)?;
        Ok(Value::Open(Arc::new(open)))
    }

    pub fn every(&mut self, every: &Every) -> Eval<Value> {
        let (keys, is_partial) = self.visited_keys(every);
        match self.holds_for(every, keys)? {
            true if is_partial => Err(Box::new(Stop::Unvisited)),
            truth => Ok(Value::Bool(truth)),
        }
    }

    /// The keys that may not have their initial values, and whether there may be others.
    pub fn visited_keys(&self, every: &Every) -> (BTreeSet<Value>, bool) {
        let (mut keys, mut is_partial) = (BTreeSet::new(), false);
        for &variable in &every.variables {
            // The body may read the collection as it is, and as it was.
            for data in self.before.into_iter().chain([&*self.data]) {
                if let Some(Value::Open(open)) = data.variables.get(variable.index()) {
                    keys.extend(open.entries().map(|(key, _)| key.clone()));
                    is_partial |= open.is_partial();
                }
            }
        }
        (keys, is_partial)
    }

    pub fn holds_for(&mut self, every: &Every, keys: impl IntoIterator<Item = Value>) -> Eval<bool> {
        let ty = &self.machine[every.key].ty;
        for key in keys {
            // A partial set also knows the keys outside its type that it was asked about.
            let is_key = self.misfit(&key, ty).is_none();
            let holds = |this: &mut Self| {
                this.locals.push((every.key, key));
                this.truth(&every.body)
            };
            if is_key && !self.scoped(holds)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether a property's condition holds. A part that depends on keys which are not known is left to the proof.
    pub fn holds_as_far_as_known(&mut self, condition: &Expr, predicate: Option<&Predicate>) -> Eval<bool> {
        if !self.machine.has_open_collections {
            return self.truth(condition);
        }
        let trail = self.trail.take();
        let holds = self.known_conjuncts_hold(condition, predicate);
        self.trail = trail;
        holds
    }

    fn known_conjuncts_hold(&mut self, condition: &Expr, predicate: Option<&Predicate>) -> Eval<bool> {
        for conjunct in condition.conjuncts() {
            let holds = match &conjunct.kind {
                ExprKind::Every(every) if predicate.is_some_and(|it| self.only_touched_matter(it, every)) => {
                    let touched =
                        self.touched.iter().filter(|(variable, _)| every.variables.contains(variable));
                    self.holds_for(every, touched.map(|(_, key)| key.clone()).collect::<Vec<_>>())
                }
                _ => self.truth(conjunct),
            };
            match holds.map_err(|stop| *stop) {
                Ok(false) => return Ok(false),
                // Nothing proves this part of a `reachable`, and the later parts may fault where it is false.
                Err(Stop::Unvisited) if predicate.is_some_and(|it| it.kind == PredicateKind::Reachable) => {
                    return Ok(false);
                }
                Ok(true) | Err(Stop::Unvisited) => {}
                Err(stop) => return Err(Box::new(stop)),
            }
        }
        Ok(true)
    }

    /// Whether `every`, a conjunct of an invariant, must still hold of each key that this step has not changed.
    fn only_touched_matter(&self, invariant: &Predicate, every: &Every) -> bool {
        let is_large = |&id: &VariableId| self.open(id).is_ok_and(|open| open.entries().len() > FEW_KEYS);
        let held_before = |before: &&super::Configuration| before.state == self.data.state;
        let Some(before) = self.before.filter(held_before).filter(|_| every.variables.iter().any(is_large))
        else {
            return false;
        };
        let footprint = Footprint::of_expression(self.machine, &every.body);
        let is_same = |part: &Part| match *part {
            Part::Variable(id) if every.variables.contains(&id) => true,
            Part::Variable(id) => before.variables[id.index()] == self.data.variables[id.index()],
            Part::Field(_) => before.fields == self.data.fields,
            Part::Prop(id) => before.props[id.index()] == self.data.props[id.index()],
            Part::State => true,
        };
        invariant.kind == PredicateKind::Always
            && self.step.is_some()
            && every.is_per_key
            && !self.has_cleared
            && !footprint.reads_clock
            && footprint.reads.iter().all(is_same)
    }

    pub fn measure(&mut self, measure: TallyMeasure, tally: &Expr) -> Eval<Value> {
        let (value, ty) = (self.value(tally)?, tally.ty.tally().ok_or_else(Stop::unknown)?);
        Ok(Value::Number(match measure {
            TallyMeasure::Sum => ty.sum(&value, self.time()),
            TallyMeasure::Count => ty.count(&value, self.time()),
        }))
    }

    /// The time at which tallies are read.
    pub fn time(&self) -> i64 {
        match self.step {
            Some((call, _)) if !self.is_in_old => call.now.max(self.data.now),
            _ => self.visible().now,
        }
    }
}
