//! Compares how a step ends in both versions: its effect, target, data, confirmations and reply.

use vsm_core::Machine;
use vsm_core::model::{Stmt, StmtKind, TemplatePart, Transition};
use vsm_logic::Formula;
use vsm_prove::lower::{Cell, EffectInput, Inputs, Shown, Symbolic};
use vsm_prove::system::{Edge, Exit};

use super::{Builder, fields};
use crate::diff::binding::substituted;
use crate::diff::cells::common_cells;
use crate::diff::convert::Origin;
use crate::diff::parts::read_alike;

impl Builder<'_, '_> {
    /// An effect has happened whether or not the step is then committed.
    pub(super) fn runs_new_effect(&mut self, own: &Inputs, other: &Inputs) -> Formula {
        let mut ways = Vec::new();
        for ran in &own.effects {
            let matches: Vec<_> = other.effects.iter().map(|also| self.is_same_effect(ran, also)).collect();
            let is_matched = self.terms().any(matches);
            ways.push(self.terms().and(ran.is_run, !is_matched));
        }
        self.terms().any(ways)
    }

    fn is_same_effect(&mut self, ran: &EffectInput, also: &EffectInput) -> Formula {
        let (from, to) = (&self.system.machine[ran.effect], &self.guest.machine[also.effect]);
        let (arguments, fits) = self.converter(Origin::Machine).record(
            &ran.arguments,
            &fields(&from.parameters),
            &fields(&to.parameters),
        );
        let is_same = arguments.equals(self.terms(), &also.arguments);
        self.terms().all([(from.name == to.name).into(), also.is_run, fits, is_same])
    }

    /// Where both commit: the conditions for ending in another state, and for any other difference.
    pub(super) fn compare_endings(
        &mut self,
        own: &Edge,
        other: &Edge,
        inputs: &Inputs,
    ) -> (Formula, Formula) {
        let transitions = (&self.system.machine[own.transition], &self.guest.machine[other.transition]);
        let [runs, other_runs] =
            [&own.inputs, inputs].map(|each| self.terms().any(each.effects.iter().map(|ran| ran.is_run)));
        let conditions = [
            self.terms().implies(other_runs, runs),
            self.asks_as_much(transitions, &own.inputs.confirms, &inputs.confirms),
            self.replies_alike(transitions, &own.inputs.replies, &inputs.replies),
            self.changes_tallies_alike(own, other),
        ];
        let acts_alike = self.terms().all(conditions);

        let (mut departures, mut divergences) = (Vec::new(), Vec::new());
        for (exit, also) in own.exits.iter().flat_map(|exit| other.exits.iter().map(move |also| (exit, also)))
        {
            let commits = self.others(also.commits);
            let both = self.terms().and(exit.commits, commits);
            if both == Formula::FALSE
                || self.system.machine[exit.target].name != self.guest.machine[also.target].name
            {
                departures.push(both);
                continue;
            }
            let data = [self.leaves_same_data(exit, also), self.keeps_relations([own, other], [exit, also])];
            let is_alike = self.terms().all([acts_alike].into_iter().chain(data));
            divergences.push(self.terms().and(both, !is_alike));
        }
        (self.terms().any(departures), self.terms().any(divergences))
    }

    fn leaves_same_data(&mut self, exit: &Exit, also: &Exit) -> Formula {
        let (mut updates, mut other_updates) = (exit.substitution(), also.substitution());
        let (machine, guest) = (self.system.machine, self.guest.machine);
        let mut common = common_cells(machine, guest, (exit.target, also.target));
        // When a state was entered matters only to its timers.
        let is_timed =
            |machine: &Machine, state| machine.transitions_from(state).any(|id| machine[id].after.is_some());
        let is_timed = is_timed(machine, exit.target) || is_timed(guest, also.target);
        common.retain(|cell| cell.is_copied && (cell.own != Cell::Entered || is_timed));
        let mut conditions = Vec::new();
        for cell in common {
            let terms = &mut self.system.terms;
            let value = substituted(terms, &self.system.encoding.cells[&cell.own], &mut updates);
            let other = substituted(terms, &self.guest.encoding.cells[&cell.other], &mut other_updates);
            let other = substituted(terms, &other, &mut self.substitution);
            let (value, fits) = cell.convert(&mut self.converter(Origin::Store), &value);
            conditions.extend([fits, value.equals(self.terms(), &other)]);
        }
        self.terms().all(conditions)
    }

    /// Each question that the other version asks is still asked, of the same role and in the same words. Whoever it
    /// asks is asked nothing more either, since another text can change how they read the first.
    fn asks_as_much(
        &mut self,
        transitions: (&Transition, &Transition),
        own: &[Shown],
        other: &[Shown],
    ) -> Formula {
        let (mut conditions, mut twins) = (Vec::new(), vec![Vec::new(); own.len()]);
        for also in other {
            let mut matches = Vec::new();
            for (shown, twins) in own.iter().zip(&mut twins) {
                let (text, other_text) = (question(transitions.0, shown), question(transitions.1, also));
                let mut values = shown.values.iter().zip(&also.values);
                let mut is_same = vec![
                    shown.is_reached,
                    (shown.role == also.role && text.len() == other_text.len()).into(),
                ];
                for parts in text.iter().zip(other_text) {
                    match parts {
                        (TemplatePart::Text(a), TemplatePart::Text(b)) => is_same.push((a == b).into()),
                        (TemplatePart::Value(a), TemplatePart::Value(b)) => {
                            let Some((value, other)) = values.next() else { continue };
                            let (value, fits) = self.converter(Origin::Machine).value(value, &a.ty, &b.ty);
                            is_same.extend([
                                read_alike(&a.ty, &b.ty).into(),
                                fits,
                                value.equals(self.terms(), other),
                            ]);
                        }
                        _ => is_same.push(Formula::FALSE),
                    }
                }
                let is_same = self.terms().all(is_same);
                matches.push(is_same);
                twins.push(self.terms().and(also.is_reached, is_same));
            }
            let is_matched = self.terms().any(matches);
            conditions.push(self.terms().implies(also.is_reached, is_matched));
        }
        for (shown, twins) in own.iter().zip(twins) {
            let other_asks = self
                .terms()
                .any(other.iter().filter(|also| also.role == shown.role).map(|also| also.is_reached));
            let (both_ask, has_twin) =
                (self.terms().and(other_asks, shown.is_reached), self.terms().any(twins));
            conditions.push(self.terms().implies(both_ask, has_twin));
        }
        self.terms().all(conditions)
    }

    fn replies_alike(
        &mut self,
        transitions: (&Transition, &Transition),
        own: &[Shown],
        other: &[Shown],
    ) -> Formula {
        let [replies, other_replies] =
            [own, other].map(|all| self.terms().any(all.iter().map(|each| each.is_reached)));
        let mut conditions = vec![self.terms().iff(replies, other_replies)];
        if let Some((from, to)) = transitions.0.reply.as_ref().zip(transitions.1.reply.as_ref()) {
            let [reply, other_reply] = [own, other].map(|all| {
                // The last one counts.
                let cases =
                    all.iter().rev().filter_map(|each| Some((each.is_reached, each.values.first()?.clone())));
                Symbolic::first_of(self.terms(), &cases.collect::<Vec<_>>())
            });
            let (reply, fits) = self.converter(Origin::Machine).value(&reply, from, to);
            let is_same = reply.equals(self.terms(), &other_reply);
            let is_same = self.terms().and(fits, is_same);
            conditions.push(self.terms().implies(replies, is_same));
        }
        self.terms().all(conditions)
    }
}

fn question<'t>(transition: &'t Transition, shown: &Shown) -> &'t [TemplatePart] {
    let mut parts = &[][..];
    Stmt::walk(&transition.body, &mut |stmt| match &stmt.kind {
        StmtKind::Confirm(_, template) if stmt.span == shown.statement => parts = &template.parts,
        _ => {}
    });
    parts
}
