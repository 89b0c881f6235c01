//! What can be asked of an [`Outline`], without unrolling it.
//!
//! Every fold is a sum: `any` counts the items that pass, and `all` those that fail. A sum over a list that the step
//! has made comes down to sums over the lists that it began with. Each of those is an input, as is each item that is
//! picked from one, and [`super::members`] says what is known of them.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use vsm_core::Type;
use vsm_core::model::{Expr, ExprKind, Fold, LocalId};
use vsm_logic::{Formula, Int, Term};

use super::identities::ANY;
use super::lowering::{Lowering, Snapshot};
use super::members::{Member, Sum};
use super::outline::{Outline, Source};
use super::symbolic::{Symbolic, count, exceeds};

/// All that one step has asked of outlines.
#[derive(Default)]
pub(super) struct Lists {
    pub sums: Vec<Sum>,
    pub members: Vec<Member>,
    /// How many folds around the present expression are being named.
    depth: usize,
    /// For each depth and type, an item that can be any. What a fold makes of it is that fold's name.
    any_items: Vec<(usize, Type, Symbolic)>,
    /// By a list's identity, the depth and the fold's name: the position of the sum, or the identity of the filtered list.
    sums_by_name: FxHashMap<(Term, usize, Term), usize>,
    filters_by_name: FxHashMap<(Term, usize, Term), Term>,
    /// By a filtered list's identity and an index in it, that item's index before the filter.
    origins: FxHashMap<(Term, Term), Term>,
    questions: usize,
}

/// A fold's body, with all that it can see.
pub(super) struct Body {
    item: LocalId,
    expr: Expr,
    bindings: FxHashMap<LocalId, Symbolic>,
    snapshots: [Snapshot; 2],
}

#[derive(Clone)]
pub(super) enum Stage {
    Body(Arc<Body>),
    Widen(Type, Type),
}

/// What one item adds to a sum. An item on which a body faults adds nothing, except to `Faults`.
#[derive(Clone)]
pub(super) enum Share {
    Number(Arc<Body>),
    Has(Arc<Body>, bool),
    Faults(Arc<Body>),
    Equals(Symbolic),
    Misfits(Type),
    Kept(Arc<Body>, Box<Share>),
    /// All that `Kept` leaves out.
    Dropped(Arc<Body>, Box<Share>),
    Mapped(Stage, Box<Share>),
}

struct Applied {
    value: Symbolic,
    is_evaluated: Formula,
    faults: Formula,
}

impl Lowering<'_> {
    pub fn fold_outline(
        &mut self,
        fold: Fold,
        list: &Symbolic,
        item: (LocalId, &Type),
        body: &Expr,
    ) -> Symbolic {
        let body = self.close_over(item.0, body);
        let faults = self.has_any(list, &Share::Faults(body.clone()));
        let (value, is_decided) = match fold {
            Fold::All | Fold::Any => {
                let is_found = self.has_any(list, &Share::Has(body, fold == Fold::Any));
                (Symbolic::Bool(is_found.negated_if(fold == Fold::All)), is_found)
            }
            Fold::Find => {
                let kept = self.filter(list, item.1, body);
                let zero = self.terms.constant(0);
                let first = self.item_if_any(&kept, zero);
                (first.clone(), first.truth())
            }
            Fold::Count => (Symbolic::Number(self.sum(list, &Share::Has(body, true), true)), Formula::FALSE),
            Fold::Sum => (Symbolic::Number(self.sum(list, &Share::Number(body), true)), Formula::FALSE),
            Fold::Filter => (self.filter(list, item.1, body), Formula::FALSE),
            Fold::Map => (self.map_outline(list, Stage::Body(body)), Formula::FALSE),
        };
        if faults != Formula::FALSE {
            // A fold that stops at the item which decides it may never get to one that faults.
            let stops_first = self.input("stops()", &Type::Bool).truth();
            let is_spared = self.terms.and(is_decided, stops_first);
            let passes = self.terms.implies(faults, is_spared);
            self.demand_in_range(passes);
        }
        value
    }

    pub fn has_any(&mut self, list: &Symbolic, share: &Share) -> Formula {
        let count = self.sum(list, share, false);
        exceeds(&mut self.terms, count, 0)
    }

    pub fn map_outline(&mut self, list: &Symbolic, stage: Stage) -> Symbolic {
        let length = list.length(&mut self.terms);
        self.derive(length, Source::Map(list.clone(), stage))
    }

    pub fn derive(&mut self, length: Term, source: Source) -> Symbolic {
        Symbolic::outline(length, self.number_input("list()", ANY), source)
    }

    fn filter(&mut self, list: &Symbolic, item: &Type, body: Arc<Body>) -> Symbolic {
        let keeps = Share::Has(body.clone(), true);
        let name = (list.identity(&mut self.terms), self.lists.depth, self.name_of(&keeps, item));
        let known = self.lists.filters_by_name.get(&name).copied();
        let identity = known.unwrap_or_else(|| self.number_input("list()", ANY));
        self.lists.filters_by_name.insert(name, identity);
        Symbolic::outline(self.sum(list, &keeps, true), identity, Source::Filter(list.clone(), body))
    }

    pub fn number_input(&mut self, name: &str, (min, max): (i128, i128)) -> Term {
        self.input(name, &Type::integer(min, max)).term(&mut self.terms)
    }

    fn close_over(&mut self, item: LocalId, expr: &Expr) -> Arc<Body> {
        let mut bindings = FxHashMap::default();
        expr.walk(&mut |part| {
            if let ExprKind::Local(id) = part.kind {
                bindings.extend(self.bindings.get(&id).map(|value| (id, value.clone())));
            }
        });
        Arc::new(Body { item, expr: expr.clone(), bindings, snapshots: self.frozen_snapshots() })
    }

    fn apply_body(&mut self, body: &Body, item: &Symbolic) -> Applied {
        let [now, before] = body.snapshots.clone();
        let outer = (
            std::mem::replace(&mut self.now, now),
            std::mem::replace(&mut self.before, before),
            std::mem::replace(&mut self.bindings, body.bindings.clone()),
            std::mem::take(&mut self.faults),
        );
        self.bindings.insert(body.item, item.clone());
        let (value, is_evaluated) = self.supposing(Formula::TRUE, |this| (this.value(&body.expr), this.path));
        let faults = self.terms.any(self.faults.iter().map(|(_, fault)| *fault));
        (self.now, self.before, self.bindings, self.faults) = outer;
        Applied { value, is_evaluated, faults }
    }

    fn apply_stage(&mut self, stage: &Stage, item: &Symbolic) -> (Symbolic, Formula) {
        match stage {
            Stage::Widen(from, to) => (self.widen(item, from, to), Formula::TRUE),
            Stage::Body(body) => {
                let Applied { value, is_evaluated, .. } = self.apply_body(body, item);
                (value, is_evaluated)
            }
        }
    }

    fn test(&mut self, body: &Body, item: &Symbolic, wanted: bool) -> Formula {
        let Applied { value, is_evaluated, .. } = self.apply_body(body, item);
        self.terms.and(is_evaluated, value.truth().negated_if(!wanted))
    }

    pub fn share_of(&mut self, share: &Share, item: &Symbolic) -> Term {
        let counts = match share {
            Share::Has(body, wanted) => self.test(body, item, *wanted),
            Share::Faults(body) => self.apply_body(body, item).faults,
            Share::Equals(wanted) => item.equals(&mut self.terms, wanted),
            Share::Misfits(ty) => !self.fits(item, ty),
            Share::Number(body) => {
                let Applied { value, is_evaluated, .. } = self.apply_body(body, item);
                return self.or_zero(is_evaluated, |this| value.term(&mut this.terms));
            }
            Share::Kept(body, inner) | Share::Dropped(body, inner) => {
                let counts = self.test(body, item, true).negated_if(matches!(share, Share::Dropped(..)));
                return self.or_zero(counts, |this| this.share_of(inner, item));
            }
            Share::Mapped(stage, inner) => {
                let (mapped, is_evaluated) = self.apply_stage(stage, item);
                return self.or_zero(is_evaluated, |this| this.share_of(inner, &mapped));
            }
        };
        count(&mut self.terms, [counts])
    }

    pub fn or_zero(&mut self, condition: Formula, part: impl FnOnce(&mut Self) -> Term) -> Term {
        let zero = self.terms.constant(0);
        if condition == Formula::FALSE {
            return zero;
        }
        let value = self.supposing(condition, part);
        self.terms.select(condition, value, zero)
    }

    /// Two shares with the same name are the same function of an item.
    fn name_of(&mut self, share: &Share, ty: &Type) -> Term {
        let depth = self.lists.depth;
        let known = self.lists.any_items.iter().find(|(at, own, _)| *at == depth && own.is_same_as(ty));
        let item = known.map(|(.., item)| item.clone()).unwrap_or_else(|| {
            let item = self.input("each", ty);
            self.lists.any_items.push((depth, ty.clone(), item.clone()));
            item
        });
        self.lists.depth += 1;
        let name = self.anywhere(Formula::FALSE, |this| this.share_of(share, &item));
        self.lists.depth -= 1;
        name
    }

    /// `is_measured` says that more matters than whether it is zero.
    fn sum(&mut self, list: &Symbolic, share: &Share, is_measured: bool) -> Term {
        let Symbolic::Outline(outline) = list else {
            let entries = list.entries(&mut self.terms).into_iter();
            let shares: Vec<_> = entries
                .map(|(is_there, item)| self.or_zero(is_there, |this| this.share_of(share, &item)))
                .collect();
            return self.terms.sum(shares);
        };
        if !self.budget.spend(1) {
            return outline.length;
        }
        let (list, lost, gained) = match &outline.source {
            Source::Unknown(item, most) => {
                return self.unknown_sum(outline, (item, *most), share, is_measured);
            }
            Source::Items(list) => (list, None, None),
            Source::Choice(condition, then, otherwise) => {
                let then = self.supposing(*condition, |this| this.sum(then, share, is_measured));
                let otherwise = self.supposing(!*condition, |this| this.sum(otherwise, share, is_measured));
                return self.terms.select(*condition, then, otherwise);
            }
            Source::Filter(list, body) => {
                return self.sum(list, &Share::Kept(body.clone(), Box::new(share.clone())), is_measured);
            }
            Source::Map(list, stage) => {
                return self.sum(list, &Share::Mapped(stage.clone(), Box::new(share.clone())), is_measured);
            }
            Source::Push(list, is_pushed, item) => (list, None, Some((*is_pushed, item))),
            Source::Remove(list, index) => (list, Some(*index), None),
            Source::Replace(list, index, item) => (list, Some(*index), Some((Formula::TRUE, item))),
        };
        let mut total = self.sum(list, share, is_measured || lost.is_some());
        if let Some(index) = lost {
            let item = self.item_at(list, index);
            let lost = self.share_of(share, &item);
            total = self.terms.sub(total, lost);
        }
        if let Some((is_there, item)) = gained {
            let gained = self.or_zero(is_there, |this| this.share_of(share, item));
            total = self.terms.add(total, gained);
        }
        total
    }

    fn unknown_sum(
        &mut self,
        list: &Arc<Outline>,
        (item, most): (&Type, usize),
        share: &Share,
        is_measured: bool,
    ) -> Term {
        let asked = self.lists.questions;
        let name = self.name_of(share, item);
        if let Some(each) = self.terms.as_constant(name) {
            return self.terms.scale(list.length, each);
        }
        let (is_nested, is_real) = (self.lists.questions > asked, self.is_reached());
        self.lists.questions += 1;
        let (key, next) = ((list.identity, self.lists.depth, name), self.lists.sums.len());
        let position = *self.lists.sums_by_name.entry(key).or_insert(next);
        if position == next {
            let each = self.terms.bounds(name);
            let total = |each: &Int| (each * &Int::from(most as i128)).to_i128();
            let range = total(&each.0).zip(total(&each.1)).unwrap_or_else(|| {
                self.terms.abandon();
                (0, 0)
            });
            let total = self.number_input("sum()", (range.0.min(0), range.1.max(0)));
            self.lists.sums.push(Sum::new(list.clone(), (name, each), total, is_nested));
        }
        let total = self.lists.sums[position].note_use(&mut self.terms, share, is_real, is_measured);
        // If the step also asks for what a filter drops, the two parts make the whole.
        if let (Share::Kept(body, inner), true) =
            (share, is_measured && !is_nested && is_real != Formula::FALSE)
        {
            let dropped = Share::Dropped(body.clone(), inner.clone());
            let key = (list.identity, self.lists.depth, self.name_of(&dropped, item));
            if self.lists.sums_by_name.contains_key(&key) {
                let [rest, whole] =
                    [&dropped, inner].map(|part| self.unknown_sum(list, (item, most), part, true));
                let parts = self.terms.add(total, rest);
                let adds_up = self.terms.eq(parts, whole);
                self.facts.push(self.terms.implies(is_real, adds_up));
            }
        }
        total
    }

    /// As an option, which is `None` where the list has no such index.
    pub fn item_if_any(&mut self, list: &Symbolic, index: Term) -> Symbolic {
        let length = list.length(&mut self.terms);
        let exists = [!self.terms.at_most(index, Int::MINUS_ONE), self.terms.lt(index, length)];
        let exists = self.terms.all(exists);
        Symbolic::Option(exists, Arc::new(self.supposing(exists, |this| this.item_at(list, index))))
    }

    /// The index must be in the list wherever the step gets here.
    fn item_at(&mut self, list: &Symbolic, index: Term) -> Symbolic {
        let Symbolic::Outline(outline) = list else {
            let cases = self.lookup(list, &Type::Never, &Symbolic::Number(index)).0;
            return Symbolic::first_of(&mut self.terms, &cases);
        };
        if !self.budget.spend(1) {
            return Symbolic::Absent;
        }
        let (is_other, other, list) = match &outline.source {
            Source::Unknown(item, _) => return self.member_at(outline, item, index),
            Source::Items(list) => return self.item_at(list, index),
            Source::Choice(condition, then, otherwise) => {
                (*condition, self.supposing(*condition, |this| this.item_at(then, index)), otherwise)
            }
            Source::Push(list, _, item) => {
                let end = list.length(&mut self.terms);
                (self.terms.le(end, index), item.clone(), list)
            }
            Source::Replace(list, at, item) => (self.terms.eq(*at, index), item.clone(), list),
            Source::Remove(list, at) => {
                let (stays, next) = (self.terms.lt(index, *at), self.terms.offset(index, Int::ONE));
                let index = self.terms.select(stays, index, next);
                return self.item_at(list, index);
            }
            Source::Map(list, stage) => {
                let item = self.item_at(list, index);
                return self.apply_stage(stage, &item).0;
            }
            Source::Filter(list, body) => {
                let known = self.lists.origins.get(&(outline.identity, index)).copied();
                let origin = known.unwrap_or_else(|| self.number_input("index()", (0, u32::MAX.into())));
                self.lists.origins.insert((outline.identity, index), origin);
                let (length, item) = (list.length(&mut self.terms), self.item_at(list, origin));
                let known = [
                    self.terms.le(index, origin),
                    self.terms.lt(origin, length),
                    self.test(body, &item, true),
                ];
                known.into_iter().for_each(|fact| self.fact(fact));
                return item;
            }
        };
        let own = self.supposing(!is_other, |this| this.item_at(list, index));
        Symbolic::select(&mut self.terms, is_other, &other, &own)
    }

    fn member_at(&mut self, list: &Arc<Outline>, ty: &Type, index: Term) -> Symbolic {
        let is_real = self.is_reached();
        self.lists.questions += 1;
        self.budget.spend(self.lists.members.len() as u64 / 16);
        let mut members = self.lists.members.iter_mut();
        if let Some(known) = members.find(|it| it.list == *list && it.index == Some(index)) {
            known.is_real = self.terms.or(known.is_real, is_real);
            return known.item.clone();
        }
        let item = self.input("item()", ty);
        let member =
            Member { list: list.clone(), item: item.clone(), index: Some(index), is_real, is_remote: false };
        self.lists.members.push(member);
        item
    }

    /// An outline as a plain list, for a type whose greatest length it keeps to.
    pub fn unrolled(&mut self, list: Symbolic, ty: &Type) -> Symbolic {
        let (Symbolic::Outline(outline), Type::List { max, .. }) = (&list, ty.base()) else { return list };
        let items = (0..*max as i128).map(|index| {
            let index = self.terms.constant(index);
            self.item_if_any(&list, index).part(0).clone()
        });
        Symbolic::List(outline.length, Arc::new(items.collect()))
    }
}
