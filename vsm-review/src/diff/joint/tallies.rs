//! Compares tallies.
//!
//! Two tallies with the same sum and count can lapse at different times. So the versions must make the very same
//! additions, and it follows that a tally with a longer window, or one that is shared, has all that the other has.

use vsm_core::types::TallyType;
use vsm_logic::{Formula, Term, Terms};
use vsm_prove::lower::{Symbolic, TallyChange, within};
use vsm_prove::system::Edge;

use super::Builder;
use crate::diff::variables::{OTHER, OWN, Pair, Relation};

impl Builder<'_, '_> {
    pub(super) fn changes_tallies_alike(&mut self, own: &Edge, other: &Edge) -> Formula {
        let mut conditions = Vec::new();
        for pair in self.pairs.clone().iter().filter(|it| it.is_of_tallies() && it.relation != Relation::None)
        {
            let mut changes = [(OWN, own), (OTHER, other)].map(|(side, edge)| {
                let all = edge.inputs.data.tally_changes.iter();
                all.filter(|change| change.variable == pair.ids[side]).cloned().collect::<Vec<_>>()
            });
            for change in &mut changes[OTHER] {
                change.is_reached = self.others(change.is_reached);
                change.key.iter_mut().chain(&mut change.amount).for_each(|it| *it = self.others_value(it));
            }
            let [places, other_places] = changes.each_ref().map(|all| {
                positions(self.terms(), &all.iter().map(|change| change.is_reached).collect::<Vec<_>>())
            });
            conditions.push(self.terms().eq(places[changes[OWN].len()], other_places[changes[OTHER].len()]));
            for (change, &place) in changes[OWN].iter().zip(&places) {
                for (also, &other_place) in changes[OTHER].iter().zip(&other_places) {
                    let are_twins = [change.is_reached, also.is_reached, self.terms().eq(place, other_place)];
                    let (are_twins, is_same) =
                        (self.terms().all(are_twins), self.is_same_change(pair, change, also));
                    conditions.push(self.terms().implies(are_twins, is_same));
                }
            }
        }
        self.terms().all(conditions)
    }

    fn is_same_change(&mut self, pair: &Pair<'_>, own: &TallyChange, other: &TallyChange) -> Formula {
        let is_same_key = match (&own.key, &other.key) {
            (Some(own), Some(other)) => self.is_same_key(pair, own, other),
            (own, other) => (own.is_none() && other.is_none()).into(),
        };
        let is_same_amount = match (&own.amount, &other.amount) {
            (Some(own), Some(other)) => own.equals(self.terms(), other),
            // To clear a shared tally is to clear it for the other instances too.
            (own, other) => (own.is_none()
                && other.is_none()
                && ![OWN, OTHER].iter().any(|&side| pair.is_added_to_by_others(side)))
            .into(),
        };
        self.terms().and(is_same_key, is_same_amount)
    }

    pub(super) fn is_empty_tally(&mut self, tally: &Symbolic) -> Formula {
        let [_, count] = sum_and_count(self.terms(), tally);
        within(self.terms(), count, 0, 0)
    }

    /// That some further amounts of `ty` would turn `less` into `more`.
    pub(super) fn includes_tally(&mut self, ty: &TallyType, more: &Symbolic, less: &Symbolic) -> Formula {
        let Some(amount) = ty.amount.as_number() else { return Formula::TRUE };
        let terms = self.terms();
        let [more, less] = [more, less].map(|tally| sum_and_count(terms, tally));
        let [sum, count] = [0, 1].map(|part| terms.sub(more[part], less[part]));
        let (zero, least, most) =
            (terms.constant(0), terms.scale(count, amount.min), terms.scale(count, amount.max));
        let conditions = [terms.le(zero, count), terms.le(least, sum), terms.le(sum, most)];
        terms.all(conditions)
    }
}

/// In a proof, a tally is one batch.
fn sum_and_count(terms: &mut Terms, tally: &Symbolic) -> [Term; 2] {
    [0, 1].map(|part| tally.part(0).part(part).term(terms))
}

/// For each condition, how many of those before it hold. Last comes how many hold in all.
pub fn positions(terms: &mut Terms, conditions: &[Formula]) -> Vec<Term> {
    let (zero, one) = (terms.constant(0), terms.constant(1));
    let mut counts = vec![zero];
    for (index, &condition) in conditions.iter().enumerate() {
        let step = terms.select(condition, one, zero);
        counts.push(terms.add(counts[index], step));
    }
    counts
}
