//! Finds what instances hold of a shared number, such as reserved seats, and guesses that it covers them all.
//!
//! An instance holds an amount between a step that moves the number one way and a step that moves it back. A lock is
//! a number too: one while it is taken, and else zero. Each holding gets a census, and a guess must still be proved.

mod moves;
mod own;

use std::collections::BTreeSet;
use std::mem::discriminant;

use moves::{IS_MEMBER, Motion, Move};
use own::Own;
use vsm_core::model::{Access, Expr, StateId};
use vsm_core::types::{NumberType, Unit, range_of_total};
use vsm_core::{Type, Value, show};
use vsm_logic::{Formula, Term};

use super::encoding::{Declarations, Reading, compares_plainly};
use super::layout::constant;
use super::lowering::Cell;
use super::sums::Addend;
use super::symbolic::{Symbolic, count};

const MAX_HOLDINGS: usize = 32;
const MAX_CANDIDATES: usize = 128;
/// A finite map or set has a holding for each key.
const MAX_DESTINATIONS: usize = 16;
/// Where the state does not show what is held, so many of the instance's own numbers and flags are tried.
const MAX_TRIED: usize = 4;
/// Later assignments are not looked at, so that a large machine costs no more than a small one.
const MAX_MOVES: usize = 128;

/// One of the numbers that a move may change.
#[derive(Clone)]
struct Destination<'m> {
    place: Symbolic,
    ty: &'m Type,
    initial: &'m Value,
    /// That an instance's move goes here.
    tests: Vec<Test>,
    key: Option<(Reading, usize)>,
    /// Those in which the data of the tests exists.
    states: BTreeSet<StateId>,
}

/// As a formula and in words.
type Test = (Formula, String);

struct Holding<'m> {
    /// The first of the moves that give it back, and the states that any of them leaves.
    release: &'m Move<'m>,
    last: BTreeSet<StateId>,
    destination: Destination<'m>,
    addend: Addend,
}

impl<'d> Declarations<'d> {
    /// `own` is what can be added up of an instance's own data.
    pub fn holdings(&mut self, own: &[(Vec<StateId>, Addend)]) {
        let machine = self.machine;
        let moves: Vec<_> =
            machine.transitions.iter().flat_map(|it| moves::of(machine, it)).take(MAX_MOVES).collect();
        let taking = |release: &Move<'_>| Vec::from_iter(moves.iter().filter(|it| release.undoes(it)));
        let mut holdings: Vec<Holding<'_>> = Vec::new();
        for release in moves.iter().filter(|it| !it.transition.sources.is_empty() && !taking(it).is_empty()) {
            let is_in_data = release.may_stay() || taking(release).iter().any(|it| it.may_stay());
            if holdings.len() > MAX_CANDIDATES {
                break;
            }
            for new in self.given_back_by(release, own, is_in_data) {
                match holdings.iter_mut().find(|known| known.is_same(&new)) {
                    Some(known) => known.last.extend(new.last),
                    None => holdings.push(new),
                }
            }
        }
        let arrivals = moves::arrivals(machine);
        let held = holdings.into_iter().filter_map(|it| {
            Some((moves::states_since(&arrivals, &taking(it.release), &it.last, &it.destination.states)?, it))
        });
        held.take(MAX_HOLDINGS).for_each(|(states, holding)| self.guess(states, holding));
    }

    fn guess(&mut self, states: Vec<StateId>, Holding { release, destination, addend, .. }: Holding<'_>) {
        let Destination { place, ty, initial, key, .. } = destination;
        let (number, limits) = match (release.motion, ty.as_number(), initial.as_number()) {
            (Motion::Raise(_) | Motion::Lower(_), Some(NumberType { min, max, .. }), Some(initial)) => {
                (place.term(self.terms), [min, initial, max])
            }
            _ => {
                let freed = if let Motion::Set(Some(value)) = release.motion { value } else { initial };
                let is_free = [initial, freed].map(|value| {
                    constant(self.terms, &mut self.encoding.identities, value, ty).equals(self.terms, &place)
                });
                let is_taken = !self.terms.any(is_free);
                (count(self.terms, [is_taken]), [0, 0, 1])
            }
        };
        let (census, terms) = (self.add_census(states, &addend, key), &mut *self.terms);
        // What the number would be if every instance gave its share back.
        let rest = match release.motion {
            Motion::Raise(_) => terms.add(number, census),
            Motion::Lower(_) | Motion::Set(_) => terms.sub(number, census),
        };
        let [min, initial, max] = limits.map(|it| terms.constant(it));
        let bounds = [(min, rest), (initial, rest), (rest, initial), (rest, max)];
        let guesses = bounds.into_iter().map(|(less, more)| terms.le(less, more));
        self.encoding.holdings.extend(guesses.filter(|guess| guess.positive() != Formula::TRUE));
    }

    /// With `is_in_data`, an instance may be in one state both with and without its share.
    fn given_back_by<'m>(
        &mut self,
        release: &'m Move<'m>,
        own: &[(Vec<StateId>, Addend)],
        is_in_data: bool,
    ) -> Vec<Holding<'m>>
    where
        'd: 'm,
    {
        let mut holdings = Vec::new();
        for destination in self.destinations(release).unwrap_or_default() {
            let (amount, unit) = match (release.motion, destination.ty.as_number()) {
                (Motion::Raise(amount) | Motion::Lower(amount), Some(number)) => {
                    (self.own(amount, &release.locals), number.unit)
                }
                (Motion::Set(Some(value)), _) if may_free(value, &destination) => {
                    (self.fixed(&Value::Number(1), &Type::integer(1, 1)), Unit::INTEGER)
                }
                _ => continue,
            };
            // Sums that are not by key have censuses of all the instances' own data already.
            let tries_data = !destination.tests.is_empty() && (is_in_data || amount.is_none());
            let tried = own.iter().take_while(|_| tries_data).filter_map(|(states, addend)| {
                let (states, name) = (|| BTreeSet::from_iter(states.iter().copied()), || addend.name.clone());
                match &amount {
                    Some(amount) if addend.is_count => {
                        let counts = !self.terms.at_most(addend.share, 0.into());
                        Some((
                            Some((counts, name())),
                            Own { states: &states() & &amount.states, ..amount.clone() },
                        ))
                    }
                    None if !addend.is_count && addend.unit.decimals() <= unit.decimals() => {
                        let value =
                            Symbolic::Number(self.terms.scale(addend.share, addend.unit.factor_to(unit)));
                        Some((None, Own { value, name: name(), states: states(), reading: None }))
                    }
                    _ => None,
                }
            });
            let amounts: Vec<_> =
                amount.clone().map(|it| (None, it)).into_iter().chain(tried.take(MAX_TRIED)).collect();
            for (test, amount) in amounts {
                let mut destination = destination.clone();
                destination.tests.extend(test);
                destination.states = &destination.states & &amount.states;
                let last = release.transition.sources.iter().copied().collect();
                let addend = self.addend(&destination.tests, &amount, unit);
                holdings.extend(addend.map(|addend| Holding { release, last, destination, addend }));
            }
        }
        holdings
    }

    fn addend(&mut self, tests: &[Test], amount: &Own, unit: Unit) -> Option<Addend> {
        let (formulas, words): (Vec<_>, Vec<_>) = tests.iter().cloned().unzip();
        let (passes, whole): (_, Term) = (self.terms.all(formulas), amount.value.term(self.terms));
        let zero = self.terms.constant(0);
        let share = self.terms.select(passes, whole, zero);
        // The proof believes that no share is outside these.
        let (least, most) = self.terms.bounds(share);
        let each = least.to_i128().zip(most.to_i128()).filter(|&each| range_of_total(each).is_some())?;
        let (test, is_count) =
            (words.join(" && "), unit == Unit::INTEGER && self.terms.as_constant(whole) == Some(1));
        let name = match (is_count, test.is_empty()) {
            (true, _) => test,
            (false, true) => amount.name.clone(),
            (false, false) => format!("if {test} {{ {} }} else {{ 0 }}", amount.name),
        };
        Some(Addend { name, share, each, unit, is_count })
    }

    fn destinations<'m>(&mut self, of: &Move<'_>) -> Option<Vec<Destination<'m>>>
    where
        'd: 'm,
    {
        let field = &self.machine[of.variable].field;
        let mut all = vec![Destination {
            place: self.encoding.cells.get(&Cell::Variable(of.variable))?.clone(),
            ty: &field.ty,
            initial: field.default.as_ref()?,
            tests: Vec::new(),
            key: None,
            states: self.machine.state_ids().collect(),
        }];
        for access in of.path.iter().chain(&of.member.cloned().map(Access::Index)) {
            all = all.iter().flat_map(|outer| self.within(outer, access, of).unwrap_or_default()).collect();
            all.truncate(MAX_DESTINATIONS);
        }
        Some(all)
    }

    /// The parts of `outer` that an access may pick.
    fn within<'m>(
        &mut self,
        outer: &Destination<'m>,
        access: &Access,
        of: &Move<'_>,
    ) -> Option<Vec<Destination<'m>>> {
        let part = |position: usize, ty| {
            let (place, initial) = (outer.place.part(position).clone(), outer.initial.parts().get(position)?);
            Some(Destination { place, ty, initial, ..outer.clone() })
        };
        let mut parts = Vec::new();
        match (access, outer.ty.base()) {
            (&Access::Member(position), Type::Struct(declared)) => {
                parts.push(part(position, &declared.fields.get(position)?.ty)?);
            }
            (Access::Entry(key), Type::Open(open)) if compares_plainly(&open.key) => {
                let ty = *self.encoding.key_type_of.get(&of.variable)?;
                let followed = self.encoding.cells.get(&Cell::Keys(ty))?.part(0).clone();
                let (place, initial) = (outer.place.part(0).clone(), outer.initial.as_open()?.initial());
                let name = format!("any({})", self.encoding.key_types[ty]);
                for (is_there, own) in self.held_keys(key, &open.key, of, |own| own.reading.is_some()) {
                    let key = own.reading.clone().map(|reading| (reading, ty));
                    let entry =
                        Destination { place: place.clone(), ty: &open.value, initial, key, ..outer.clone() };
                    parts.extend(self.picked(entry, (is_there, &own), (&followed, &name)));
                }
            }
            (Access::Index(key), Type::Map { key: keys, .. } | Type::Set(keys))
                if keys.key_count()? <= MAX_DESTINATIONS =>
            {
                for (is_there, own) in self.held_keys(key, keys, of, |_| true) {
                    for (position, key) in keys.keys().enumerate() {
                        let entry = match outer.ty.base() {
                            Type::Map { value, .. } => part(position, value)?,
                            _ => Destination {
                                place: Symbolic::Bool(outer.place.has_member(&key)),
                                ty: &Type::Bool,
                                initial: &IS_MEMBER[usize::from(outer.initial.parts().contains(&key))],
                                ..outer.clone()
                            },
                        };
                        let (value, name) = (Symbolic::key(self.terms, &key), show::literal(&key, keys));
                        parts.extend(self.picked(entry, (is_there.clone(), &own), (&value, &name)));
                    }
                }
            }
            _ => {}
        }
        Some(parts)
    }

    /// `entry`, for the instances whose `own` key is `key`.
    fn picked<'m>(
        &mut self,
        mut entry: Destination<'m>,
        (is_there, own): (Option<Test>, &Own),
        (key, name): (&Symbolic, &str),
    ) -> Option<Destination<'m>> {
        let is_it = own.value.equals(self.terms, key);
        entry.tests.extend(is_there);
        entry.tests.extend((is_it != Formula::TRUE).then(|| (is_it, format!("{} == {name}", own.name))));
        entry.states = &entry.states & &own.states;
        (is_it != Formula::FALSE).then_some(entry)
    }

    /// The key, if it is the instance's own. Otherwise any of its data may equal it, such as an owner and `caller()`.
    fn held_keys(
        &mut self,
        key: &Expr,
        ty: &Type,
        of: &Move<'_>,
        will_do: impl Fn(&Own) -> bool,
    ) -> Vec<(Option<Test>, Own)> {
        if let Some(own) = self.own(key, &of.locals).filter(|own| key.ty.fits_in(ty) && will_do(own)) {
            return vec![(None, own)];
        }
        let each = self.encoding.cells.keys().filter_map(|&cell| {
            let field = self.field_of(cell)?;
            match field.ty.base() {
                _ if field.ty.fits_in(ty) => Some((None, self.read(cell)?)),
                Type::Option(item) if item.fits_in(ty) => {
                    let own = self.read(cell)?;
                    Some((Some((own.value.truth(), format!("{}.is_some()", own.name))), own.part(0, "value")))
                }
                _ => None,
            }
        });
        each.take(MAX_TRIED).collect()
    }
}

impl Holding<'_> {
    fn is_same(&self, other: &Self) -> bool {
        self.addend.share == other.addend.share
            && discriminant(&self.release.motion) == discriminant(&other.release.motion)
            && self.destination.place == other.destination.place
    }
}

/// Whether writing `value` may free a lock: it is the initial value, or a status that leaves a third for "taken".
fn may_free(value: &Value, Destination { ty, initial, .. }: &Destination<'_>) -> bool {
    compares_plainly(ty)
        && (value == *initial || matches!(ty.base(), Type::Enum(declared) if declared.variants.len() > 2))
}
