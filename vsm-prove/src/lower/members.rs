//! What is known of the sums over a list that is not unrolled, and of the items that a step has picked from it.
//!
//! Every fact here is true of any list. Where one says that some item exists, that item is a new input.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use vsm_logic::{Formula, Int, Term, Terms};

use super::lists::Share;
use super::lowering::Lowering;
use super::outline::{self, Outline, Source};
use super::symbolic::{Symbolic, exceeds};

/// A fold within a fold makes new sums for each item that it is applied to. This is how often those are followed.
const ROUNDS: usize = 3;
/// Only so many sums are compared with each other.
const MAX_COMPARED: usize = 12;

#[derive(Clone)]
pub(super) struct Sum {
    list: Arc<Outline>,
    name: Term,
    /// The least and the most that one item adds.
    each: (Int, Int),
    total: Term,
    /// Its body has a fold of its own, or picks an item.
    is_nested: bool,
    is_measured: bool,
    is_real: Formula,
    /// The first real use, with the condition for it. Elsewhere what its body sees may be no real values.
    first: Option<(Share, Formula)>,
}

#[derive(Clone)]
pub(super) struct Member {
    pub list: Arc<Outline>,
    pub item: Symbolic,
    pub index: Option<Term>,
    /// The condition under which it is in the list.
    pub is_real: Formula,
    /// It is too far from what the step asked to be worth applying a nested sum to.
    pub is_remote: bool,
}

impl Sum {
    pub fn new(list: Arc<Outline>, (name, each): (Term, (Int, Int)), total: Term, is_nested: bool) -> Self {
        Self { list, name, each, total, is_nested, is_measured: false, is_real: Formula::FALSE, first: None }
    }

    pub fn note_use(
        &mut self,
        terms: &mut Terms,
        share: &Share,
        is_real: Formula,
        is_measured: bool,
    ) -> Term {
        if is_real != Formula::FALSE {
            (self.is_real, self.is_measured) =
                (terms.or(self.is_real, is_real), self.is_measured || is_measured);
            self.first.get_or_insert_with(|| (share.clone(), is_real));
        }
        self.total
    }
}

impl Lowering<'_> {
    pub fn relate_lists(&mut self) {
        let (mut described, mut applied) = (Vec::new(), FxHashSet::default());
        for round in 0..ROUNDS {
            let is_new = |sum: &usize| self.lists.sums[*sum].first.is_some() && !described.contains(sum);
            for sum in Vec::from_iter((0..self.lists.sums.len()).filter(is_new)) {
                self.describe_sum(sum, round > 0);
                let earlier: Vec<_> =
                    described.iter().copied().filter(|&it| self.are_comparable(it, sum)).collect();
                earlier.into_iter().take(MAX_COMPARED).for_each(|other| self.compare_sums(sum, other));
                described.push(sum);
            }
            let members = self.lists.members.clone();
            for &sum in &described {
                let Sum { list, is_nested, .. } = self.lists.sums[sum].clone();
                self.budget.spend(members.len() as u64 / 16);
                for (position, member) in members.iter().enumerate() {
                    let is_wanted = member.list == list && member.is_real != Formula::FALSE;
                    if is_wanted && !(is_nested && member.is_remote) && applied.insert((sum, position)) {
                        self.take_out(sum, member);
                    }
                }
            }
        }
        described.into_iter().for_each(|sum| self.add_up_if_unrolled(sum));
        self.relate_members();
    }

    /// The share of an item that is in the sum's list where `is_member` holds.
    fn share_in(&mut self, sum: usize, item: &Symbolic, is_member: Formula) -> Term {
        let Some((share, is_real)) = self.lists.sums[sum].first.clone() else {
            return self.terms.constant(0);
        };
        let context = self.terms.and(is_real, is_member);
        self.anywhere(context, |this| this.share_of(&share, item))
    }

    fn new_member(&mut self, list: &Arc<Outline>, is_real: Formula, is_remote: bool) -> Symbolic {
        let Source::Unknown(ty, _) = &list.source else { return Symbolic::Absent };
        let item = self.input("item()", ty);
        self.lists.members.push(Member {
            list: list.clone(),
            item: item.clone(),
            index: None,
            is_real,
            is_remote,
        });
        item
    }

    /// That `count` items add up to `total`, as far as the bounds on each can tell.
    fn is_total_of(&mut self, total: Term, count: Term, (least, most): &(Int, Int)) -> Formula {
        let [least, most] = [least, most].map(|each| self.terms.weighted_sum([(count, each.clone())]));
        let bounds = [self.terms.le(least, total), self.terms.le(total, most)];
        self.terms.all(bounds)
    }

    /// A sum is within its bounds, and if it is positive, so is some item's share.
    fn describe_sum(&mut self, position: usize, is_remote: bool) {
        let sum = self.lists.sums[position].clone();
        let is_possible = self.is_total_of(sum.total, sum.list.length, &sum.each);
        self.facts.push(self.terms.implies(sum.is_real, is_possible));
        let is_positive = exceeds(&mut self.terms, sum.total, 0);
        let has_cause = self.terms.and(sum.is_real, is_positive);
        let item = self.new_member(&sum.list, has_cause, is_remote);
        let share = self.share_in(position, &item, has_cause);
        let is_cause = exceeds(&mut self.terms, share, 0);
        self.facts.push(self.terms.implies(has_cause, is_cause));
    }

    fn are_comparable(&self, first: usize, second: usize) -> bool {
        let (first, second) = (&self.lists.sums[first], &self.lists.sums[second]);
        if first.list == second.list {
            first.is_measured && second.is_measured
        } else {
            first.name == second.name
        }
    }

    /// If one sum is greater than another, so is some item's share. Equal lists have equal sums.
    fn compare_sums(&mut self, first: usize, second: usize) {
        let (a, b) = (self.lists.sums[first].clone(), self.lists.sums[second].clone());
        if a.list != b.list {
            let [left, right] = [a.list, b.list].map(Symbolic::Outline);
            let applies = [a.is_real, b.is_real, outline::equals(&mut self.terms, &left, &right)];
            let (applies, agree) = (self.terms.all(applies), self.terms.eq(a.total, b.total));
            return self.facts.push(self.terms.implies(applies, agree));
        }
        let differ = !self.terms.eq(a.total, b.total);
        let has_cause = self.terms.all([a.is_real, b.is_real, differ]);
        let item = self.new_member(&a.list, has_cause, true);
        let [of_a, of_b] = [first, second].map(|sum| self.share_in(sum, &item, has_cause));
        let is_less = self.terms.lt(a.total, b.total);
        let (below, above) = (self.terms.lt(of_a, of_b), self.terms.lt(of_b, of_a));
        let is_cause = self.terms.ite(is_less, below, above);
        self.facts.push(self.terms.implies(has_cause, is_cause));
    }

    /// Without one item's share, a sum is that of the other items.
    fn take_out(&mut self, position: usize, member: &Member) {
        let sum = self.lists.sums[position].clone();
        let share = self.share_in(position, &member.item, member.is_real);
        let (rest, others) =
            (self.terms.sub(sum.total, share), self.terms.offset(sum.list.length, Int::MINUS_ONE));
        let (applies, is_possible) =
            (self.terms.and(sum.is_real, member.is_real), self.is_total_of(rest, others, &sum.each));
        self.facts.push(self.terms.implies(applies, is_possible));
    }

    /// A loop picks every item.
    fn add_up_if_unrolled(&mut self, position: usize) {
        let sum = self.lists.sums[position].clone();
        let Source::Unknown(_, most) = sum.list.source else { return };
        let at = |member: &Member| {
            usize::try_from(self.terms.as_constant(member.index?)?).ok().filter(|&at| at < most)
        };
        let own = self.lists.members.iter().filter(|member| member.list == sum.list);
        let own: Vec<_> = own.filter_map(|member| Some((at(member)?, member.clone()))).collect();
        if own.len() < most {
            return;
        }
        let (mut conditions, mut shares) = (vec![sum.is_real], Vec::new());
        for (at, member) in own {
            let is_there = exceeds(&mut self.terms, sum.list.length, at);
            conditions.push(self.terms.implies(is_there, member.is_real));
            shares.push(self.or_zero(is_there, |this| this.share_in(position, &member.item, member.is_real)));
        }
        let (applies, total) = (self.terms.all(conditions), self.terms.sum(shares));
        let adds_up = self.terms.eq(total, sum.total);
        self.facts.push(self.terms.implies(applies, adds_up));
    }

    /// Each item is of its type, and one index has one item.
    fn relate_members(&mut self) {
        let members = self.lists.members.clone();
        for (position, member) in members.iter().enumerate().filter(|(_, it)| it.is_real != Formula::FALSE) {
            let Source::Unknown(ty, _) = &member.list.source else { continue };
            self.anywhere(member.is_real, |this| {
                let has_items = exceeds(&mut this.terms, member.list.length, 0);
                this.validity(&member.item, ty)
                    .into_iter()
                    .chain([has_items])
                    .for_each(|fact| this.fact(fact));
            });
            let Some(index) = member.index.filter(|_| self.budget.spend(position as u64 / 4)) else {
                continue;
            };
            for other in members[..position].iter().filter(|other| other.list == member.list) {
                let is_same = other.index.map_or(Formula::FALSE, |own| self.terms.eq(own, index));
                let applies = self.terms.all([other.is_real, member.is_real, is_same]);
                if applies != Formula::FALSE {
                    let agree = other.item.equals(&mut self.terms, &member.item);
                    self.facts.push(self.terms.implies(applies, agree));
                }
            }
        }
    }
}
