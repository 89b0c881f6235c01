//! Who is asked to confirm a step.

use std::collections::BTreeSet;

use super::{ExprKind, Machine, RoleId, Stmt, StmtKind, Transition};

impl Transition {
    /// Who some path through the body asks to confirm. `None` is the caller's own person.
    pub fn confirmers(&self) -> BTreeSet<Option<RoleId>> {
        let mut found = BTreeSet::new();
        Stmt::walk(&self.body, &mut |stmt| {
            if let StmtKind::Confirm(role, _) = stmt.kind {
                found.insert(role);
            }
        });
        found
    }

    /// Whether some path through the body has a `confirm`.
    pub fn confirms(&self) -> bool {
        !self.confirmers().is_empty()
    }
}

impl Machine {
    /// The roles that a `confirm by` or a `confirmed(…)` names.
    pub fn confirming_roles(&self) -> BTreeSet<RoleId> {
        let mut roles: BTreeSet<_> =
            self.transitions.iter().flat_map(Transition::confirmers).flatten().collect();
        self.walk_expressions(&mut |expr| {
            if let ExprKind::Confirmed(Some(role)) = expr.kind {
                roles.insert(role);
            }
        });
        roles
    }

    /// Whether `role` is declared only to answer a `confirm by`, and takes no step of its own.
    pub fn only_confirms(&self, role: RoleId) -> bool {
        role != RoleId::HOST
            && self.transitions.iter().all(|each| !each.roles.contains(&role))
            && self.transitions.iter().any(|each| each.confirmers().contains(&Some(role)))
    }

    /// The name of the role that a `confirm` or `confirmed` is for.
    pub fn confirmer_name(&self, role: Option<RoleId>) -> Option<&str> {
        role.map(|role| self[role].name.as_str())
    }
}
