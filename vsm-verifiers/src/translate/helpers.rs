//! Conditions that bodies would otherwise spell out many times over, as functions.
//!
//! A helper only compares its arguments, so it cannot fail and needs no premise. Its contract is its own body,
//! which leaves a verifier knowing as much of a call as it would of the text in its place.

use vsm_core::Type;
use vsm_core::model::{ExprKind, FunctionId};
use vsm_core::types::TextType;

use super::Translator;
use super::declarations::Subject;
use super::names::{HELPER, Names};
use super::value::Flat;
use crate::code::{Code, Kind};
use crate::model::Predicate;

/// A smaller function reads better where it is called.
const MIN_SIZE: usize = 24;

impl Translator<'_> {
    /// A call of the author's function, if it can be a helper.
    pub fn call_helper(&mut self, id: FunctionId, arguments: &[Flat]) -> Option<Code> {
        let (machine, function) = (self.machine, &self.machine[id]);
        if !matches!(function.result.base(), Type::Bool) || !self.reads_only_arguments(id) {
            return None;
        }
        let locals = function.parameters.iter().map(|&local| &machine[local]);
        let parameters: Vec<_> = locals.map(|local| (local.name.as_str(), &local.ty)).collect();
        let name = self.helper(Subject::Function(id), &function.name, &parameters, |this, values| {
            this.frame.bindings.extend(function.parameters.iter().copied().zip(values));
            let (is_defined, holds) = this.in_isolation(|this| this.truth(&function.body));
            (is_defined.as_truth() == Some(true) && holds.size >= MIN_SIZE).then_some(holds)
        })?;
        let each = arguments.iter().zip(parameters).map(|(argument, (_, ty))| self.construct(argument, ty));
        Some(Code::call(&name, each.collect()))
    }

    /// That two stored texts are equal.
    pub fn call_same_text(&mut self, left: &Flat, right: &Flat) -> Option<Code> {
        let text = Type::Text(TextType::ANY);
        let is_text = |side: &Flat| matches!(side, Flat::Stored(_, ty) if matches!(ty.base(), Type::Text(_)));
        if !is_text(left) || !is_text(right) || left.code() == right.code() {
            return None;
        }
        let name = self.helper(Subject::SameText, "same", &[("a", &text), ("b", &text)], |this, sides| {
            Some(this.equals(&sides[0], &sides[1]))
        })?;
        Some(Code::call(&name, vec![left.code(), right.code()]))
    }

    /// Declares it once, and gives its name. A specification cannot call a program, so it gets none.
    fn helper(
        &mut self,
        subject: Subject,
        wanted: &str,
        parameters: &[(&str, &Type)],
        condition: impl FnOnce(&mut Self, Vec<Flat>) -> Option<Code>,
    ) -> Option<String> {
        if !self.frame.is_program {
            return None;
        }
        if let Some(known) = self.declarations.known.get(&subject) {
            return known.clone();
        }
        let mut names = Names::default();
        let own: Vec<_> = parameters.iter().map(|&(name, ty)| (names.claim_local(name), ty)).collect();
        let values = own.iter().map(|(name, ty)| Flat::parameter(name, ty)).collect();
        let body = self.apart(names, |this| condition(this, values).unwrap_or(Code::truth(true)));
        let mut is_worthwhile = body.as_truth().is_none();
        body.walk(&mut |code| is_worthwhile &= !needs_premises(code));
        let name = is_worthwhile.then(|| self.declarations.names.claim(&format!("{HELPER}{wanted}")));
        if let Some(name) = name.clone() {
            let parameters = own.into_iter().map(|(name, ty)| self.member(name, ty)).collect();
            self.declarations.helpers.push(Predicate { name, note: String::new(), parameters, body });
        }
        self.declarations.known.insert(subject, name.clone());
        name
    }

    fn reads_only_arguments(&mut self, id: FunctionId) -> bool {
        if let Some(&known) = self.declarations.reads_only_arguments.get(&id) {
            return known;
        }
        let mut is_closed = true;
        self.machine[id].body.walk(&mut |expr| {
            is_closed &= match &expr.kind {
                ExprKind::Call(callee, _) => self.reads_only_arguments(*callee),
                ExprKind::Variable(_)
                | ExprKind::Field(_)
                | ExprKind::Old(_)
                | ExprKind::Query(..)
                | ExprKind::Apply(..)
                | ExprKind::At(_)
                | ExprKind::Established(..)
                | ExprKind::Now
                | ExprKind::Caller
                | ExprKind::Confirmed(_) => false,
                _ => true,
            }
        });
        self.declarations.reads_only_arguments.insert(id, is_closed);
        is_closed
    }
}

/// Whether only the bounds of its operands keep this very operator from failing.
fn needs_premises(code: &Code) -> bool {
    match &code.kind {
        Kind::Binary(..) | Kind::Negate(_) => code.range.is_some(),
        Kind::Index(_, index) => index.as_number().is_none(),
        _ => false,
    }
}
