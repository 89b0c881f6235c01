//! The inductive invariant: the types, then the author's invariants, then the prover's lemmas.

use vsm_core::model::{Predicate as Declared, PredicateKind};
use vsm_prove::Lemma;
use vsm_prove::lower::Cell;

use super::Translator;
use super::data::before;
use super::names::{IN_BOUNDS, Names, VALID};
use super::value::Flat;
use crate::code::{Code, Kind};
use crate::model::{Claim, Member, Predicate};

impl Translator<'_> {
    pub fn invariant(&mut self, lemmas: &[Lemma]) -> Vec<Claim> {
        let mut claims = self.claims_of_types();
        for declared in &self.machine.predicates {
            claims.extend(match declared.kind {
                PredicateKind::Always => self.claim_of(declared),
                PredicateKind::EveryTransition => None,
                PredicateKind::Reachable => {
                    let name = format!("{}_is_defined", declared.name);
                    let holds = self.predicate(&name, String::new(), false, |this| {
                        let (applies, is_defined, _) = this.judge(declared);
                        applies.implies(&is_defined)
                    });
                    claim(self.title(declared.range), holds)
                }
            });
        }
        for (lemma, number) in lemmas.iter().zip(1..) {
            let holds = self.predicate(
                &format!("lemma_{number}"),
                format!("Inferred: {}", lemma.text),
                false,
                |this| {
                    let applies = this.is_in(&lemma.states);
                    applies.implies(&this.guarded(&applies, |this| this.lemma(lemma)))
                },
            );
            claims.extend(claim(format!("lemma {number}"), holds));
        }
        claims
    }

    fn claims_of_types(&mut self) -> Vec<Claim> {
        let (machine, cells) = (self.machine, self.fields.keys().copied().collect::<Vec<_>>());
        let note = "Every number is within its type's bounds, in use or not.".to_owned();
        let in_bounds = self.predicate(&format!("{IN_BOUNDS}data"), note, false, |this| {
            let state = Flat::Scalar(this.state());
            let parts = [state].into_iter().chain(cells.iter().map(|&cell| this.read(cell))).collect();
            this.in_bounds(&Flat::Record(parts), &vsm_core::Type::Never)
        });
        let note = "Every value that is in use has its format and meets its `where`.".to_owned();
        let is_valid = self.predicate(&format!("{VALID}data"), note, false, |this| {
            Code::all(cells.iter().map(|&cell| {
                let value = this.read(cell);
                let exists = match (cell, this.states_with(cell)) {
                    (Cell::Prop(_), _) => value.truth(),
                    (_, states) => states.map_or(Code::truth(true), |states| this.is_in(&states)),
                };
                exists.implies(&this.guarded(&exists, |this| match cell {
                    Cell::Prop(id) => this.record_validity(&value.part(0), &machine[id].parameters),
                    _ => this.validity(&value, &this.type_of(cell)),
                }))
            }))
        });
        let titled = [("the types' bounds", in_bounds), ("the types' formats and `where`s", is_valid)];
        titled.into_iter().filter_map(|(title, holds)| claim(title.to_owned(), holds)).collect()
    }

    pub fn claim_of(&mut self, declared: &Declared) -> Option<Claim> {
        let (title, has_old) =
            (self.title(declared.property), declared.kind == PredicateKind::EveryTransition);
        let holds = self.predicate(&declared.name, title.clone(), has_old, |this| {
            let (applies, is_defined, holds) = this.judge(declared);
            applies.implies(&is_defined.and(&holds))
        });
        claim(title, holds)
    }

    /// That a `reachable` is met.
    pub fn is_met(&mut self, declared: &Declared) -> Code {
        self.apart(Names::default(), |this| {
            this.frame.data = Some(subject());
            let (applies, is_defined, holds) = this.judge(declared);
            applies.and(&is_defined).and(&holds)
        })
    }

    /// Whether a predicate applies in the present state; if so, that it does not fault; and if so, its value.
    fn judge(&mut self, declared: &Declared) -> (Code, Code, Code) {
        let applies = declared.states.as_ref().map_or(Code::truth(true), |states| self.is_in(states));
        let (is_defined, holds) =
            self.guarded(&applies, |this| this.in_isolation(|this| this.truth(&declared.condition)));
        (applies, is_defined, holds)
    }

    /// Declares a function of `s`, and perhaps `before`, unless it is plainly true. Gives a call of it.
    fn predicate(
        &mut self,
        name: &str,
        note: String,
        has_old: bool,
        body: impl FnOnce(&mut Self) -> Code,
    ) -> Code {
        let body = self.apart(Names::default(), |this| {
            this.frame.data = Some(subject());
            body(this)
        });
        if body.as_truth() == Some(true) {
            return body;
        }
        let name = self.declarations.names.claim(name);
        let all = [("before", before()), ("s", subject())].into_iter().skip(usize::from(!has_old));
        let (parameters, arguments) = all
            .map(|(name, code)| {
                (Member { name: name.to_owned(), ty: "Data".to_owned(), note: String::new() }, code)
            })
            .unzip();
        self.declarations.predicates.push(Predicate { name: name.clone(), note, parameters, body });
        Code::call(&name, arguments)
    }
}

fn subject() -> Code {
    Code::new(Kind::Parameter("s".to_owned()), None)
}

fn claim(title: String, holds: Code) -> Option<Claim> {
    (holds.as_truth() != Some(true)).then_some(Claim { title, holds })
}
