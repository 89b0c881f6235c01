//! `confirm` and `confirmed`, and the roles that they name.

use vsm_core::model::{Expr, ExprKind, RoleId, StmtKind};
use vsm_core::{Span, Type};

use super::Checker;
use super::facts::Site;
use crate::diagnostic::Code;
use crate::syntax::ast;

impl<'a> Checker<'a> {
    pub(super) fn confirm(
        &mut self,
        role: Option<&ast::Name>,
        text: &'a ast::Template,
        span: Span,
    ) -> Option<StmtKind> {
        self.before_run(span, "`confirm`");
        let header = self.scope.header.as_ref();
        let misplaced = if self.scope.flow.rounds.is_some() {
            Some(("`confirm` cannot go in a loop", "ask once, about the whole collection"))
        } else if header.is_some_and(|header| header.is_timer) {
            Some((
                "`confirm` cannot go in a timer",
                "nobody is there to ask; go to a state that waits for the person",
            ))
        } else if role.is_some() && header.is_some_and(|header| header.takes_secret) {
            Some((
                "`confirm by` cannot go in a transition that takes a `Secret`",
                "a secret is never stored, so it cannot wait for the answer; have an earlier step confirmed",
            ))
        } else {
            None
        };
        if let Some((message, help)) = misplaced {
            self.complain(Code::MisplacedStatement, span, message, help);
        }
        let role = role.map_or(Some(None), |name| self.confirming_role(name).map(Some));
        let text = self.template(text, Site::Shown);
        Some(StmtKind::Confirm(role?, text?))
    }

    pub(super) fn confirmed(&mut self, arguments: &[ast::Expr], span: Span) -> Option<Expr> {
        let role = match arguments {
            [] => None,
            [ast::Expr { kind: ast::ExprKind::Path(path), .. }] if path.qualifier.is_none() => {
                Some(self.confirming_role(&path.name)?)
            }
            _ => {
                let help = "write `confirmed()` for the person, or `confirmed(manager)` for a role";
                return self.fail(Code::WrongArguments, span, "`confirmed` takes one role at most", help);
            }
        };
        Some(Expr { kind: ExprKind::Confirmed(role), ty: Type::Bool, span })
    }

    /// The role that is to answer in place of the caller, and so is not one of those at the caller's client.
    pub(super) fn confirming_role(&mut self, name: &ast::Name) -> Option<RoleId> {
        let role = self.role_ids(std::slice::from_ref(name))?.pop()?;
        let (message, help) = match role {
            RoleId::AGENT => {
                ("an agent cannot confirm", "name `host` or a declared role, such as `role manager;`")
            }
            RoleId::USER => (
                "`user` needs no naming here",
                "a plain `confirm \"…\";` asks the user, and `confirmed()` tests that",
            ),
            _ => return Some(role),
        };
        self.fail(Code::WrongConfirmer, name.span, message, help)
    }
}
