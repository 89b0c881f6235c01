//! The code that runs: expressions, statements, and the private functions that they call.
//!
//! Each part mirrors the part of the evaluator that has its name, in its results and in their order.

mod bounds;
mod builtins;
mod collections;
mod expr;
mod footprint;
mod literal;
mod open;
mod pattern;
mod place;
mod routines;
mod stmt;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use proc_macro2::{Ident, Literal, TokenStream};
use quote::{ToTokens, format_ident, quote};
use vsm_core::model::{Effect, FieldId, LocalId, PropId, Root, TransitionId, VariableId};
use vsm_core::types::Field;
use vsm_core::{Machine, Span, Type};

pub use footprint::{SharedAccess, shared_accesses};
pub use routines::Routine;

use super::code::{Code, tuple};
use super::names::{self, Names};
use super::repr::Repr;

/// Writes code for one machine, and keeps the functions that the code turns out to need.
pub struct Writer<'m> {
    pub machine: &'m Machine,
    pub names: &'m Names,
    pub is_proved: bool,
    /// What is read under `old`, and so must be in a `Snapshot`.
    pub remembered: BTreeSet<Datum>,
    routines: routines::Routines,
    locals: HashMap<LocalId, Code>,
    scope: Scope,
}

/// What the function being written has used so far.
#[derive(Default)]
struct Scope {
    needs: Needs,
    is_in_old: bool,
    transition: Option<TransitionId>,
    /// The keys of the claims about every key that visit only what the step has changed.
    checked_by_change: Vec<LocalId>,
}

/// What a piece of code takes from its surroundings, and how it can stop.
#[derive(Clone, Default)]
pub struct Needs {
    pub variables: bool,
    pub shared: bool,
    /// The time at which tallies are read.
    pub time: bool,
    pub at: bool,
    pub before: bool,
    pub step: bool,
    pub clock: bool,
    pub caller: bool,
    pub faults: bool,
    /// It can stop for a query, a confirmation or an effect.
    pub asks: bool,
    /// The fields of the state that it uses, each with whether it changes it.
    pub fields: BTreeMap<FieldId, bool>,
    pub changes: BTreeSet<Datum>,
}

/// A field of `Variables` or `SharedVariables`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Datum {
    Variable(VariableId),
    Prop(PropId),
}

impl Needs {
    pub fn include(&mut self, other: &Self) {
        self.variables |= other.variables;
        self.shared |= other.shared;
        self.time |= other.time;
        self.at |= other.at;
        self.before |= other.before;
        self.step |= other.step;
        self.clock |= other.clock;
        self.caller |= other.caller;
        self.faults |= other.faults;
        self.asks |= other.asks;
        self.changes.extend(&other.changes);
        for (&field, &is_changed) in &other.fields {
            *self.fields.entry(field).or_default() |= is_changed;
        }
    }

    pub fn can_stop(&self) -> bool {
        self.faults || self.asks
    }
}

impl<'m> Writer<'m> {
    pub fn new(machine: &'m Machine, names: &'m Names, is_proved: bool) -> Self {
        let (remembered, routines, locals, scope) = Default::default();
        Self { machine, names, is_proved, remembered, routines, locals, scope }
    }

    pub fn repr(&self, ty: &Type) -> Repr {
        Repr::of(ty, self.names)
    }

    pub fn result_type(&self, effect: &Effect) -> TokenStream {
        effect.result.as_ref().map_or(quote!(()), |ty| self.repr(ty).into_token_stream())
    }

    pub fn datum_name(&self, datum: Datum) -> &'m Ident {
        match datum {
            Datum::Variable(id) => &self.names.variables[id.index()],
            Datum::Prop(id) => &self.names.held_props[id.index()],
        }
    }

    pub fn is_hidden(&self, datum: Datum) -> bool {
        matches!(datum, Datum::Variable(id) if self.machine[id].field.is_hidden)
    }

    pub fn is_shared(&self, datum: Datum) -> bool {
        matches!(datum, Datum::Variable(id) if self.machine[id].is_shared)
    }

    pub fn has_tallies(&self) -> bool {
        self.machine.variables.iter().any(|variable| variable.field.ty.tally().is_some())
    }

    /// Whether the same step can come out differently after a wait, because of another instance or of the time.
    pub fn changes_while_waiting(&self) -> bool {
        self.machine.has_shared_variables() || self.has_tallies()
    }

    /// What a step calls to read the clock again after a wait. An amount must count from when it is really added.
    pub fn later_time(&self) -> TokenStream {
        if self.has_tallies() { quote!(|| host.now()) } else { quote!(::vsm::Time::default) }
    }

    /// Where a datum is kept: in `shared`, or else in the instance's `variables`.
    pub fn place_of(&self, datum: Datum, variables: &TokenStream) -> TokenStream {
        let name = self.datum_name(datum);
        if self.is_shared(datum) { quote!(shared.#name) } else { quote!(#variables.#name) }
    }

    /// Where the time of the last step is kept. Instances that share data share it.
    pub fn last_step(&self, variables: &TokenStream) -> TokenStream {
        let name = &self.names.last_step;
        if self.machine.has_shared_variables() { quote!(shared.#name) } else { quote!(#variables.#name) }
    }

    /// The type of a datum, and whether it is `Copy`. A prop is held as an optional tuple of its values.
    pub fn datum_type(&self, datum: Datum) -> (TokenStream, bool) {
        match datum {
            Datum::Variable(id) => {
                let repr = self.repr(&self.machine[id].field.ty);
                (quote!(#repr), repr.is_copy())
            }
            Datum::Prop(id) => {
                let reprs: Vec<_> = self.machine[id].parameters.iter().map(|it| self.repr(&it.ty)).collect();
                let values = tuple(&reprs);
                (quote!(Option<#values>), reprs.iter().all(Repr::is_copy))
            }
        }
    }

    /// The first declaration of the field `id`. Any other has the same values, under whatever name.
    pub fn state_field(&self, id: FieldId) -> Option<&'m Field> {
        let mut fields = self.machine.states.iter().flat_map(|state| &state.fields);
        fields.find(|each| each.id == id).map(|each| &each.field)
    }

    /// Where a datum is now, or was before the step when under `old`.
    fn datum(&mut self, datum: Datum) -> TokenStream {
        let name = self.datum_name(datum);
        if self.scope.is_in_old {
            self.scope.needs.before = true;
            self.remembered.insert(datum);
            return quote!(before.#name);
        }
        if self.is_shared(datum) {
            self.scope.needs.shared = true;
        } else {
            self.scope.needs.variables = true;
        }
        self.place_of(datum, &quote!(variables))
    }

    fn read(&mut self, root: Root) -> Code {
        // INVARIANT: the compiler has resolved every name, so the defect is never written.
        let defect =
            || Code::call(quote!(compile_error!("a name is unbound, which is a defect in vsm")), Repr::Never);
        match root {
            Root::Variable(id) => {
                Code::place(self.datum(Datum::Variable(id)), self.repr(&self.machine[id].field.ty))
            }
            Root::Local(id) => self.locals.get(&id).cloned().unwrap_or_else(defect),
            Root::Field(id) => {
                let Some(field) = self.state_field(id) else { return defect() };
                let (name, repr) = (names::local(&field.name), self.repr(&field.ty));
                if *self.scope.needs.fields.entry(id).or_default() {
                    Code::reference(name, repr).dereferenced()
                } else {
                    Code::parameter(&name, repr)
                }
            }
        }
    }

    /// Makes `local` an owned variable, and gives its name.
    fn declare(&mut self, local: LocalId, repr: Repr) -> Ident {
        let name = self.local_name(local);
        self.locals.insert(local, Code::place(&name, repr));
        name
    }

    fn local_name(&self, local: LocalId) -> Ident {
        match self.machine[local].name.as_str() {
            // For claims about every key, the compiler adds locals and inlines functions. A number keeps those from
            // hiding the author's locals.
            name if self.machine.has_open_collections => format_ident!("local{}_{name}", local.index()),
            "self" => format_ident!("subject"),
            name => names::local(name),
        }
    }

    /// Writes a part of the current function, and says whether it can stop, which a closure could not pass on.
    fn noting_stops<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> (T, bool) {
        let needs = &mut self.scope.needs;
        let (faults, asks) = (std::mem::take(&mut needs.faults), std::mem::take(&mut needs.asks));
        let written = write(self);
        let needs = &mut self.scope.needs;
        let can_stop = needs.can_stop();
        (needs.faults, needs.asks) = (needs.faults || faults, needs.asks || asks);
        (written, can_stop)
    }

    /// Writes the body of another function.
    fn apart<T>(&mut self, scope: Scope, write: impl FnOnce(&mut Self) -> T) -> (T, Needs) {
        let outer = std::mem::replace(&mut self.scope, scope);
        let written = write(self);
        (written, std::mem::replace(&mut self.scope, outer).needs)
    }

    /// `what` continues a sentence whose subject is the text under `span`.
    pub fn site(&self, span: Span, what: &str) -> TokenStream {
        let line = Literal::usize_unsuffixed(self.machine.sources.position(span).line);
        let what = format!("`{}` {what}", self.machine.sources.quote(span));
        quote!(rt::Site(#line, #what))
    }

    /// A site at which the current function can fault.
    fn fault(&mut self, span: Span, what: &str) -> TokenStream {
        self.scope.needs.faults = true;
        self.site(span, what)
    }
}
