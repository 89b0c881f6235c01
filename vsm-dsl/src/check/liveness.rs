//! `eventually` and `always reachable`.

use vsm_core::model::{Liveness, PropertyKind, TransitionId};

use super::Checker;
use super::attributes::Subject;
use super::facts::Site;
use crate::diagnostic::{Code, closest};
use crate::syntax::ast::{self, ItemKind};

impl<'a> Checker<'a> {
    /// It needs the transitions. `None` for an item of another kind.
    pub(super) fn liveness(&mut self, item: &'a ast::Item) -> Option<Liveness> {
        let (claim, assumed, kind) = match &item.kind {
            ItemKind::AlwaysReachable(claim) => (claim, &[][..], PropertyKind::AlwaysReachable),
            ItemKind::Eventually(claim, assumed) => (claim, &assumed[..], PropertyKind::Eventually),
            _ => return None,
        };
        let states = self.in_fresh_scope(&claim.name, |checker| checker.enter_named_states(&claim.states));
        // The condition is judged in later states too, so it cannot read the fields of these.
        let condition = self.in_fresh_scope(&claim.name, |checker| {
            checker.scope.allowed_warnings = checker.attributes(&item.notes, Subject::Predicate).allowed;
            checker.enter_named_states(&[]);
            checker.condition(&claim.condition, Site::Predicate)
        });
        let assumed = self.distinct(assumed).and_then(|()| self.each(assumed, Self::assumed_transition));
        let condition = condition?;
        Some(Liveness {
            name: claim.name.text.clone(),
            doc: item.notes.doc.clone(),
            span: claim.name.span,
            states: (!claim.states.is_empty()).then_some(states?),
            assumed: assumed?,
            property: self.property(kind, &claim.name.text, condition.span),
            condition,
        })
    }

    fn assumed_transition(&mut self, name: &'a ast::Name) -> Option<TransitionId> {
        let machine = &self.machine;
        if let Some(id) = machine.transition_ids().skip(1).find(|&id| machine[id].name == name.text) {
            self.refer(name.span, self.machine[id].span);
            return Some(id);
        }
        // A transition that has an error of its own is not in the machine.
        if self.diagnostics.iter().any(|diagnostic| diagnostic.is_error()) {
            return None;
        }
        let near = closest(&name.text, machine.transitions.iter().skip(1).map(|it| it.name.as_str()));
        let help = near.map_or_else(
            || "name a transition that someone takes".to_owned(),
            |near| format!("did you mean `{near}`?"),
        );
        self.fail(
            Code::UnknownName,
            name.span,
            format!("there is no transition `{}` to assume", name.text),
            help,
        )
    }
}
