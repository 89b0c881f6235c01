//! Relates the sums over all the keys of an open collection, which the few keys of a step do not determine.

use vsm_logic::Formula;
use vsm_prove::lower::{Cell, Symbolic};

use super::Builder;
use crate::diff::variables::{OTHER, OWN, Pair, Relation};
use crate::wording::quoting::key;

impl Builder<'_, '_> {
    /// The slots of the totals that are related as their variable is. If the variable has changed, each step that writes
    /// it is compared, and must keep them so. If it has not, they must plainly add up the same thing.
    pub(super) fn common_totals(&mut self, pair: &Pair<'_>) -> Vec<[Symbolic; 2]> {
        let (machine, guest, mut common) = (self.system.machine, self.guest.machine, Vec::new());
        let is_changed = self.changed.contains(&key("var", &machine[pair.ids[OWN]].field.name));
        for (id, total) in machine.totals_of(pair.ids[OWN]).filter(|_| !pair.is_of_tallies()) {
            for (other_id, also) in guest.totals_of(pair.ids[OTHER]) {
                let positions = [id.index(), other_id.index()];
                let [share, other_share] = [OWN, OTHER].map(|side| {
                    let share = self.encoding(side).compared.as_ref()?.followed_totals[positions[side]];
                    Some(self.joint_value(side, &Symbolic::Number(share)))
                });
                let is_same = if is_changed { total.text == also.text } else { share == other_share };
                let slots =
                    [OWN, OTHER].map(|side| self.encoding(side).cells[&Cell::Total(positions[side])].clone());
                common.extend(is_same.then_some(slots));
            }
        }
        common
    }

    /// `finds` says of each version whether the step finds the variable as an earlier step left it.
    pub(super) fn link_totals(&mut self, pair: &Pair<'_>, finds: [bool; 2]) {
        for slots in self.common_totals(pair) {
            let totals = self.totals_before(&slots, finds);
            let mut facts =
                Vec::from_iter((finds == [true, true]).then(|| self.are_totals_related(pair, &totals)));
            if let Relation::MoreIn(side) = pair.relation {
                let zero = Symbolic::Number(self.terms().constant(0));
                facts.push(self.is_at_most(&zero, &totals[side]));
            }
            self.facts.extend(facts);
        }
    }

    /// Of one total in both versions, given its values after the step. What only one version shares may not shrink.
    pub(super) fn keeps_total(
        &mut self,
        pair: &Pair<'_>,
        slots: &[Symbolic; 2],
        after: &[Symbolic; 2],
        finds: [bool; 2],
    ) -> Formula {
        let mut conditions = vec![self.are_totals_related(pair, after)];
        if let Relation::MoreIn(side) = pair.relation {
            let before = self.totals_before(slots, finds);
            conditions.push(self.is_at_most(&before[side], &after[side]));
        }
        self.terms().all(conditions)
    }

    fn totals_before(&mut self, slots: &[Symbolic; 2], finds: [bool; 2]) -> [Symbolic; 2] {
        let zero = Symbolic::Number(self.terms().constant(0));
        [OWN, OTHER].map(|side| if finds[side] { self.joint_value(side, &slots[side]) } else { zero.clone() })
    }

    fn are_totals_related(&mut self, pair: &Pair<'_>, totals: &[Symbolic; 2]) -> Formula {
        match pair.relation {
            Relation::MoreIn(side) => self.is_at_most(&totals[1 - side], &totals[side]),
            _ => totals[OWN].equals(self.terms(), &totals[OTHER]),
        }
    }

    fn is_at_most(&mut self, low: &Symbolic, high: &Symbolic) -> Formula {
        let terms = self.terms();
        let (low, high) = (low.term(terms), high.term(terms));
        terms.le(low, high)
    }
}
