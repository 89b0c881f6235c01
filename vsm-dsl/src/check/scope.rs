//! The names that are in scope while one item is checked.

use std::borrow::Cow;
use std::collections::HashMap;

use vsm_core::model::{Expr, ExprKind, FieldId, Local, LocalId, PropId, StateId, split_name};
use vsm_core::{Span, Type};

use super::Checker;
use super::flow::{Flow, Header};
use crate::diagnostic::{Code, Diagnostic};
use crate::syntax::ast::Name;

#[derive(Default)]
pub struct Scope<'a> {
    /// The name of the item in hand, with its library.
    pub owner: &'a str,
    /// That library, such as `crm::`. It is empty for the machine's own names.
    pub library: &'a str,
    /// The position of the rule in hand.
    pub rule: Option<usize>,
    pub is_in_library: bool,
    pub is_in_test: bool,
    pub bindings: Bindings<'a>,
    /// The keys of `bindings`, oldest first.
    bound: Vec<&'a str>,
    /// The states whose shared fields are in sight.
    pub states: Vec<StateId>,
    pub fields: HashMap<String, SharedField>,
    /// An earlier error may have hidden some fields, so an unknown name is no news.
    pub lacks_fields: bool,
    pub allows_old: bool,
    pub allowed_warnings: Vec<String>,
    /// There in `start` and in transitions.
    pub header: Option<Header>,
    pub flow: Flow,
    pub reply: Option<Type>,
    /// The locals that hold the errors of `catch`es.
    pub caught_errors: Vec<LocalId>,
    /// What an effect's `then` establishes.
    pub established: Vec<(PropId, Span)>,
}

pub type Bindings<'a> = HashMap<&'a str, (Binding, Span)>;

#[derive(Clone, Copy)]
pub enum Binding {
    Local(LocalId),
    /// In a struct's `where`, a field of the subject.
    Member(LocalId, usize),
    /// In a rule, a parameter that has the name of a variable.
    Ambiguous,
    /// Its definition had an error.
    Broken,
}

pub struct SharedField {
    pub id: FieldId,
    pub ty: Type,
    pub span: Span,
    pub is_hidden: bool,
}

impl<'a> Checker<'a> {
    pub(super) fn in_fresh_scope<T>(&mut self, owner: &'a Name, check: impl FnOnce(&mut Self) -> T) -> T {
        let is_in_library = owner.span.file != 0;
        let library = if is_in_library { split_name(&owner.text).0 } else { "" };
        let fresh = Scope { owner: &owner.text, library, is_in_library, ..Scope::default() };
        let outer = std::mem::replace(&mut self.scope, fresh);
        let checked = check(self);
        self.scope = outer;
        checked
    }

    /// The name that the machine has for what the item in hand calls `name`.
    pub(super) fn qualified<'n>(&self, name: &'n str) -> Cow<'n, str> {
        if self.scope.library.is_empty() {
            name.into()
        } else {
            format!("{}{name}", self.scope.library).into()
        }
    }

    /// Forgets afterwards what `check` binds.
    pub(super) fn in_inner_scope<T>(&mut self, check: impl FnOnce(&mut Self) -> T) -> T {
        let depth = self.scope.bound.len();
        let checked = check(self);
        for name in self.scope.bound.split_off(depth) {
            self.scope.bindings.remove(name);
        }
        checked
    }

    /// Brings into sight the fields that all of `states` share.
    pub(super) fn enter_states(&mut self, states: &[StateId]) {
        self.scope.states = states.to_vec();
        self.scope.lacks_fields |= states.iter().any(|state| self.broken_states.contains(state));
        let Some(&first) = states.first() else { return };
        for shared in &self.machine[first].fields {
            let hidden_in = |&state: &StateId| {
                let state = &self.machine[state];
                state.position_of(shared.id).map(|position| state.fields[position].field.is_hidden)
            };
            if let Some(is_hidden) =
                states.iter().try_fold(false, |any, state| Some(hidden_in(state)? || any))
            {
                let field = SharedField {
                    id: shared.id,
                    ty: shared.field.ty.clone(),
                    span: shared.field.span,
                    is_hidden,
                };
                self.scope.fields.insert(shared.field.name.clone(), field);
            }
        }
    }

    pub(super) fn new_local(&mut self, name: &str, span: Span, ty: Type) -> LocalId {
        self.machine.locals.push(Local { name: name.to_owned(), span, ty, is_mutable: false });
        LocalId::new(self.machine.locals.len() - 1)
    }

    pub(super) fn read_local(&self, local: LocalId, span: Span) -> Expr {
        Expr { kind: ExprKind::Local(local), ty: self.machine[local].ty.clone(), span }
    }

    /// Makes a local and names it. Without a type, uses of the name stay silent.
    pub(super) fn bind(&mut self, name: &'a Name, ty: Option<Type>) -> Option<LocalId> {
        let local = ty.map(|ty| self.new_local(&name.text, name.span, ty));
        self.name_local(name, local);
        local
    }

    pub(super) fn name_local(&mut self, name: &'a Name, local: Option<LocalId>) {
        if name.text == "_" {
            return;
        }
        let is_new = self.forbid_shadowing(name);
        self.introduce(
            &name.text,
            name.span,
            local.filter(|_| is_new).map_or(Binding::Broken, Binding::Local),
        );
    }

    pub(super) fn introduce(&mut self, name: &'a str, span: Span, binding: Binding) {
        if self.scope.bindings.insert(name, (binding, span)).is_none() {
            self.scope.bound.push(name);
        }
    }

    /// Where the value called `text` is declared, and what it is.
    pub(super) fn in_sight(&self, text: &str) -> Option<(Span, &'static str)> {
        let local = self.scope.bindings.get(text).map(|(_, span)| (*span, "name"));
        let field = || self.scope.fields.get(text).map(|field| (field.span, "field"));
        let variable = || {
            self.variables.span_of(text).filter(|_| !self.scope.is_in_library).map(|span| (span, "variable"))
        };
        local.or_else(field).or_else(variable)
    }

    /// Whether `name` is free to use; if not, reports it.
    pub(super) fn forbid_shadowing(&mut self, name: &Name) -> bool {
        let text = name.text.as_str();
        let Some((earlier, noun)) = self.in_sight(text) else { return true };
        let error = Diagnostic::new(
            Code::Shadowing,
            name.span,
            format!("`{text}` would hide a {noun} that is in scope"),
        );
        self.report(
            error
                .with_secondary(earlier, format!("the {noun} is declared here"))
                .with_help("choose another name"),
        );
        false
    }
}
