//! A machine as Horn clauses, for solvers that find their own invariants.

use std::fmt::Write as _;

use vsm_core::Machine;
use vsm_core::model::StateId;
use vsm_logic::{Formula, Terms, Variable, smtlib};

use super::smt::{edge_name, property_name};
use crate::budget::Budget;
use crate::lower::{MAX_UNITS, lower};
use crate::system::{Aim, EdgeId, Scalar, System};

/// One relation for each state, and no lemmas. The clauses are `sat` exactly when no run has a fault.
/// `None` if the machine is too large to lower.
pub fn horn_clauses(machine: &Machine) -> Option<String> {
    let mut system = lower(machine, &Budget::new(MAX_UNITS))?;
    system.slice();
    Some(Horn { system: &system, terms: system.terms.clone(), script: String::new() }.write())
}

struct Horn<'h> {
    system: &'h System<'h>,
    terms: Terms,
    script: String,
}

impl Horn<'_> {
    fn write(mut self) -> String {
        let (system, machine) = (self.system, self.system.machine);
        self.script = format!(
            "; `{}` as Horn clauses. It has no fault if they are sat.\n(set-logic HORN)\n",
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
        let mut copies = std::collections::BTreeMap::new();
        for (id, edge) in system.edges.iter().enumerate() {
            for exit in &edge.exits {
                let (mut conditions, mut arguments) = (vec![exit.commits], Vec::new());
                for slot in self.slots(exit.target).collect::<Vec<_>>() {
                    let Some((_, update)) = exit.updates.iter().find(|(updated, _)| *updated == slot) else {
                        arguments.push(slot);
                        continue;
                    };
                    let (terms, name) = (&mut self.terms, format!("next {}", system.terms.name(slot)));
                    let next = *copies.entry(slot).or_insert_with(|| match terms.range(slot) {
                        Some((min, max)) => terms.integer(name, min, max),
                        None => terms.boolean(name),
                    });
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

    fn relation(&self, state: StateId, arguments: &[Variable]) -> String {
        let symbols: String =
            arguments.iter().map(|&each| format!(" {}", smtlib::symbol(&self.terms, each))).collect();
        if arguments.is_empty() {
            format!("state{}", state.index())
        } else {
            format!("(state{}{symbols})", state.index())
        }
    }

    fn clause(&mut self, edge: EdgeId, remark: &str, body: Formula, head: &str, in_head: &[Variable]) {
        let body = self.terms.all(self.system.given(edge).iter().copied().chain([body]));
        let (body, mut variables) = smtlib::closed_form(&self.terms, body);
        let mut premises = vec![body];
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
        let bind = |&each: &Variable| {
            format!("({} {})", smtlib::symbol(&self.terms, each), smtlib::sort(&self.terms, each))
        };
        let implication = format!("(=> (and true {})\n    {head})", premises.join("\n    "));
        let clause = match variables.iter().map(bind).collect::<Vec<_>>().join(" ") {
            binders if binders.is_empty() => implication,
            binders => format!("(forall ({binders})\n  {implication})"),
        };
        let _ = writeln!(self.script, "\n; {}{remark}\n(assert {clause})", edge_name(self.system, edge));
    }
}
