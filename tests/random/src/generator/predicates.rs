//! Invariants and `reachable`s.
//!
//! A random invariant is nearly always broken at once, or true by its types. So many are written, and those
//! are kept that survive a few random steps although some values of the right types would break them.

use vsm_core::eval::{self, Configuration, Outcome};
use vsm_core::model::{Predicate, PredicateKind};

use super::{Generator, Reach, compile};
use crate::store::StoreStep;
use crate::world::{Taken, World};

const CANDIDATES: usize = 14;
const MOST_INVARIANTS: usize = 3;

impl Generator {
    pub(super) fn declare_predicates(&mut self) {
        self.scope.reach = Reach::Data;
        self.scope.risk /= 2;
        self.scope.sees_all_keys = true;
        let mut candidates = self.several(CANDIDATES, CANDIDATES, |this| this.predicate("invariant"));
        candidates.extend(self.several(0, 3, |this| this.predicate("reachable")));
        let mut machine = compile(&format!("{}{}\n", self.source, candidates.join("\n")));
        let predicates = std::mem::take(&mut machine.predicates);

        let (seed, step_count) =
            (self.random.0, if self.is_careful { 150 } else { self.random.pick(&[8, 30]) });
        let mut world = World::new(&machine, seed);
        let steps = world.wander(step_count);
        // What holds of a lone instance is often broken by a second, which the prover must notice.
        let together = world.wander_together(if self.shares && self.is_careful { step_count } else { 0 });
        let arbitrary: Vec<_> = (0..12).filter_map(|_| world.configuration()).collect();
        let is_breakable = |machine: &_, predicate: &Predicate| {
            let mut relevant = arbitrary.iter().filter(|each| predicate.applies_in(each.state));
            predicate.kind == PredicateKind::EveryTransition
                || relevant.any(|each| !eval::holds(machine, each, &predicate.condition))
        };

        let committed: Vec<_> =
            steps.iter().map(|(_, taken)| taken).filter(|taken| taken.reached().is_some()).collect();
        let mut room = MOST_INVARIANTS;
        for predicate in predicates {
            let text =
                candidates.iter().find(|text| text.split(' ').nth(1) == Some(&predicate.name)).unwrap();
            let is_of_interest = if predicate.kind == PredicateKind::Reachable {
                let mut relevant = committed.iter().filter_map(|taken| taken.reached());
                let is_met = |each: &Configuration| {
                    predicate.applies_in(each.state) && eval::holds(&machine, each, &predicate.condition)
                };
                !self.is_careful || relevant.any(is_met)
            } else {
                room > 0 && (is_breakable(&machine, &predicate) || self.chance(8))
            };
            machine.predicates = vec![predicate];
            let survives = |taken: &&Taken| {
                matches!(
                    eval::step(&machine, taken.from.as_ref(), &taken.call, &taken.answers),
                    Ok(Outcome::Ok(_))
                )
            };
            let survives_together = |step: &StoreStep| step.after.is_none() || step.commits_in(&machine);
            if is_of_interest && committed.iter().all(survives) && together.iter().all(survives_together) {
                self.emit(text);
                room = room.saturating_sub(1);
            }
        }
    }

    fn predicate(&mut self, keyword: &str) -> String {
        self.scoped(|this| {
            let shared_data = this.scope.values.clone();
            let state = this.random.below(this.states.len());
            let mut place = String::new();
            if this.chance(35) {
                place = format!("in S{state}");
                this.scope.values.extend(this.shared_fields(&[state]));
            }
            let mut first = String::new();
            if keyword == "invariant" && this.chance(20) {
                first = this.scoped(|this| {
                    this.scope.values = shared_data.clone();
                    format!("old({})", this.condition(1))
                });
                this.scope.old_values = shared_data;
            }
            let balance = (this.is_open && this.chance(35)).then(|| this.balance()).flatten();
            let condition = match (keyword, this.random.below(3)) {
                _ if let Some(balance) = balance => balance,
                _ if !first.is_empty() && this.chance(50) => format!("{first} ==> {}", this.condition(2)),
                ("invariant", 0) => format!("{} ==> {}", this.condition(1), this.condition(2)),
                ("reachable", 0 | 1) => format!("{} && {}", this.condition(1), this.condition(1)),
                _ => this.condition(2),
            };
            format!("{keyword} {} {place}: {condition};", this.name("n"))
        })
    }
}
