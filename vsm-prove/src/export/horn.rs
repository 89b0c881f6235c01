//! A machine as Horn clauses, for solvers that find their own invariants.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;

use vsm_core::Machine;
use vsm_core::model::StateId;
use vsm_logic::{Formula, Terms, Variable, smtlib};

use super::smt::{edge_name, property_name};
use crate::budget::Budget;
use crate::lower::{MAX_UNITS, lower};
use crate::system::{Aim, EdgeId, Scalar, System, View};

/// One relation for each state, and no lemmas. If the clauses are `sat`, no run has a fault. The converse holds only
/// for a system that [is exact](System::is_exact). `None` if the machine is too large to lower.
pub fn horn_clauses(machine: &Machine) -> Option<String> {
    let mut system = lower(machine, &Budget::new(MAX_UNITS))?;
    system.slice();
    Some(
        Horn { system: &system, terms: system.terms.clone(), script: String::new(), copies: BTreeMap::new() }
            .write(),
    )
}

struct Horn<'h> {
    system: &'h System<'h>,
    terms: Terms,
    script: String,
    /// Each slot's value after a step, or in the view at this position.
    copies: BTreeMap<(Variable, Option<usize>), Variable>,
}

impl Horn<'_> {
    fn write(mut self) -> String {
        let (system, machine) = (self.system, self.system.machine);
        let converse = match system.is_exact {
            true => "It has one if they are unsat.",
            false => "They allow more runs than the machine has, so unsat does not show a fault.",
        };
        self.script = format!(
            "; `{}` as Horn clauses. It has no fault if they are sat.\n; {converse}\n(set-logic HORN)\n",
            machine.name
        );
        for state in machine.state_ids() {
            let sorts: Vec<&str> = self.slots(state).map(|slot| smtlib::sort(&self.terms, slot)).collect();
            let _ = writeln!(
                self.script,
                "(declare-fun state{} ({}) Bool) ; {}",
                state.index(),
                sorts.join(" "),
                machine[state].name
            );
        }
        let views = system.edges.iter().flat_map(|edge| &edge.views);
        let viewed: BTreeSet<_> = views.filter(|it| it.applies != Formula::TRUE).map(|it| it.state).collect();
        viewed.into_iter().for_each(|state| self.declare_view(state));
        for (id, edge) in system.edges.iter().enumerate() {
            for exit in &edge.exits {
                let (mut conditions, mut arguments) = (vec![exit.commits], Vec::new());
                for slot in self.slots(exit.target).collect::<Vec<_>>() {
                    let Some((_, update)) = exit.updates.iter().find(|(updated, _)| *updated == slot) else {
                        arguments.push(slot);
                        continue;
                    };
                    let (next, terms) = (self.copy(slot, None), &mut self.terms);
                    conditions.push(Scalar::of(terms, next).equals(terms, *update));
                    arguments.push(next);
                }
                let (body, head) = (self.terms.all(conditions), self.relation(exit.target, &arguments));
                self.clause(id, "", body, &head, &arguments);
            }
            for &(goal, event) in &edge.events {
                if let Aim::Fault(property) = system.goals[goal].aim {
                    self.clause(
                        id,
                        &format!(" keeps {}", property_name(system, property)),
                        event,
                        "false",
                        &[],
                    );
                }
            }
        }
        self.script + "\n(check-sat)\n"
    }

    fn slots(&self, state: StateId) -> impl Iterator<Item = Variable> {
        self.system.slots_in(state).map(|slot| slot.variable)
    }

    fn copy(&mut self, slot: Variable, view: Option<usize>) -> Variable {
        let terms = &mut self.terms;
        *self.copies.entry((slot, view)).or_insert_with(|| {
            let name = format!("{} {}", if view.is_some() { "viewed" } else { "next" }, terms.name(slot));
            match terms.range(slot) {
                Some((min, max)) => terms.integer(name, min, max),
                None => terms.boolean(name),
            }
        })
    }

    fn relation(&self, state: StateId, arguments: &[Variable]) -> String {
        match arguments {
            [] => format!("state{}", state.index()),
            _ => format!("(state{}{})", state.index(), self.symbols(arguments)),
        }
    }

    fn symbols(&self, variables: &[Variable]) -> String {
        variables.iter().map(|&each| format!(" {}", smtlib::symbol(&self.terms, each))).collect()
    }

    fn binders(&self, variables: &[Variable]) -> Vec<String> {
        let bind = |&each: &Variable| {
            format!("({} {})", smtlib::symbol(&self.terms, each), smtlib::sort(&self.terms, each))
        };
        variables.iter().map(bind).collect()
    }

    /// A premise of a Horn clause cannot be conditional, so the condition is a first argument of another relation.
    fn declare_view(&mut self, state: StateId) {
        let slots: Vec<Variable> = self.slots(state).collect();
        let sorts: String = slots.iter().map(|&it| format!(" {}", smtlib::sort(&self.terms, it))).collect();
        let (number, name) = (state.index(), &self.system.machine[state].name);
        let all = format!("forall ((applies Bool) {})", self.binders(&slots).join(" "));
        let (known, view) =
            (self.relation(state, &slots), format!("(view{number} applies{})", self.symbols(&slots)));
        let _ = writeln!(
            self.script,
            "\n; What is known in {name} of a key that a step may or may not look at\n\
             (declare-fun view{number} (Bool{sorts}) Bool)\n\
             (assert ({all} (=> (not applies) {view})))\n\
             (assert ({all} (=> {known} {view})))"
        );
    }

    /// That what is reachable for the followed instance and keys is so for those of `view`. Gives the premise, its
    /// variables, and the condition that defines them.
    fn viewed(&mut self, position: usize, view: &View) -> (String, Vec<Variable>, Formula) {
        let (mut arguments, mut definitions) = (Vec::new(), Vec::new());
        for slot in self.slots(view.state).collect::<Vec<_>>() {
            let Some((_, value)) = view.values.iter().find(|(replaced, _)| *replaced == slot) else {
                arguments.push(slot);
                continue;
            };
            let (copy, terms) = (self.copy(slot, Some(position)), &mut self.terms);
            definitions.push(Scalar::of(terms, copy).equals(terms, *value));
            arguments.push(copy);
        }
        let defined = self.terms.all(definitions);
        if view.applies == Formula::TRUE {
            return (self.relation(view.state, &arguments), arguments, defined);
        }
        // A key that is not real can be outside its slot's range, so the copies are then left free.
        let flag = self.terms.boolean("applies");
        let applies = self.terms.truth(flag);
        let both = [self.terms.iff(applies, view.applies), self.terms.implies(applies, defined)];
        arguments.insert(0, flag);
        (format!("(view{}{})", view.state.index(), self.symbols(&arguments)), arguments, self.terms.all(both))
    }

    fn clause(&mut self, edge: EdgeId, remark: &str, body: Formula, head: &str, in_head: &[Variable]) {
        let system = self.system;
        let (mut conditions, mut premises, mut variables) =
            ([system.given(edge), &[body]].concat(), Vec::new(), Vec::new());
        for (position, view) in system.edges[edge].views.iter().enumerate() {
            let (premise, arguments, definition) = self.viewed(position, view);
            premises.push(premise);
            variables.extend(arguments);
            conditions.push(definition);
        }
        let body = self.terms.all(conditions);
        let (body, in_body) = smtlib::closed_form(&self.terms, body);
        premises.push(body);
        variables.extend(in_body);
        if let Some(state) = self.system.edges[edge].source {
            let slots: Vec<Variable> = self.slots(state).collect();
            premises.insert(0, self.relation(state, &slots));
            variables.extend(slots);
        }
        variables.extend(in_head);
        variables.sort_unstable();
        variables.dedup();
        premises
            .extend(variables.iter().filter_map(|&variable| smtlib::range_constraint(&self.terms, variable)));
        let implication = format!("(=> (and true {})\n    {head})", premises.join("\n    "));
        let clause = match self.binders(&variables).join(" ") {
            binders if binders.is_empty() => implication,
            binders => format!("(forall ({binders})\n  {implication})"),
        };
        let _ = writeln!(self.script, "\n; {}{remark}\n(assert {clause})", edge_name(self.system, edge));
    }
}
