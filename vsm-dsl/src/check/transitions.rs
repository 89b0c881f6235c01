//! `start` and transitions: their headers, and how their bodies end.

use vsm_core::Type;
use vsm_core::model::{
    Expr, Parameter, PropertyKind, RoleId, StateId, Stmt, StmtKind, Target, Transition, VariableId,
};
use vsm_core::types::NumberType;

use super::Checker;
use super::attributes::Subject;
use super::catches::ERROR;
use super::convert::{holding, join, widened};
use super::facts::Site;
use super::flow::Header;
use crate::diagnostic::Code;
use crate::syntax::ast::{self, ItemKind};

/// Every tool takes these beside the transition's own parameters.
pub const TOOL_ARGUMENTS: [&str; 3] = ["instance", "revision", "request_id"];

impl<'a> Checker<'a> {
    pub(super) fn transition(
        &mut self,
        written: &'a ast::Transition,
        item: &'a ast::Item,
    ) -> Option<Transition> {
        let is_start = matches!(item.kind, ItemKind::Start(_));
        let attributes =
            self.attributes(&item.notes, if is_start { Subject::Start } else { Subject::Transition });
        self.scope.allowed_warnings = attributes.allowed.clone();
        if !is_start && written.name.text == "start" {
            self.reserved(&written.name, "the call that makes an instance");
        }
        let sources = self.sources(&written.sources);
        let targets = self.targets(&written.targets, is_start);
        let roles = match (&written.after, written.roles.is_empty()) {
            (Some(_), _) => Some(vec![RoleId::HOST]),
            (None, true) => Some(vec![RoleId::AGENT]),
            (None, false) => self.role_ids(&written.roles),
        };
        let after = written.after.as_ref().and_then(|delay| self.delay(delay, written));
        let is_timer = written.after.is_some();
        self.scope.header = Some(Header {
            is_start,
            is_timer,
            takes_secret: false,
            targets: targets.clone(),
            roles: roles.clone(),
        });
        if is_start {
            // It gives each variable its first value, even those that it does not name.
            for (_, declared) in self.variables.places() {
                self.refer(written.name.span, declared);
            }
            let is_unset = |checker: &mut Self, (position, span)| {
                checker.variable(position, span).is_some_and(|it| it.field.default.is_none())
            };
            let unset = self
                .variables
                .places()
                .into_iter()
                .filter(|&place| is_unset(self, place))
                .collect::<Vec<_>>();
            self.scope.flow.unassigned =
                unset.into_iter().map(|(position, _)| VariableId::new(position)).collect();
        }

        let prompts = self.prompts(&attributes);
        let url = attributes.url.and_then(|address| {
            if is_timer || roles.as_ref().is_some_and(|roles| roles != &[RoleId::HOST]) {
                let help = "write `by host`: the host reports what the person did at the address";
                self.complain(
                    Code::InvalidAttribute,
                    address.span,
                    "`#[url]` goes only on a `by host` transition",
                    help,
                );
            }
            self.template(address, Site::Prompt)
        });
        let parameters = self.parameters(&written.parameters, Subject::TransitionParameter);
        for (parameter, written) in parameters.iter().flatten().zip(&written.parameters) {
            self.vet_parameter(parameter, written, roles.as_deref());
        }
        if let Some(header) = &mut self.scope.header {
            header.takes_secret =
                parameters.iter().flatten().any(|it| matches!(it.field.ty.base(), Type::Secret));
        }
        let needs = written.needs.iter().filter_map(|condition| self.needs(condition)).collect();
        let body = self.body(written);
        self.warn_of_replies_past_rules(&body);
        Some(Transition {
            name: written.name.text.clone(),
            json_name: attributes.json_name(&written.name.text),
            doc: item.notes.doc.clone(),
            span: written.name.span,
            offers: None,
            parameters: parameters?,
            sources: sources?,
            from_any: written.sources.iter().any(|source| source.text == "any"),
            targets: targets?,
            roles: roles?,
            after,
            needs,
            body,
            reply: self.scope.reply.take(),
            prompts,
            url,
            allowed: attributes.allowed,
            range: self.property(PropertyKind::Range, &written.name.text, written.name.span),
        })
    }

    /// The states that a transition leaves. Their shared fields come into sight.
    pub(super) fn sources(&mut self, names: &[ast::Name]) -> Option<Vec<StateId>> {
        let sources = self.enter_named_states(names);
        for (name, &source) in names.iter().zip(sources.iter().flatten()) {
            if self.machine[source].is_final {
                let message = format!("no transition leaves `{}`, which is final", name.text);
                self.complain(
                    Code::InvalidHeader,
                    name.span,
                    message,
                    "take it off the sources, or remove its `final`",
                );
            }
        }
        sources
    }

    fn targets(&mut self, names: &[ast::Name], is_start: bool) -> Option<Vec<Target>> {
        if names.is_empty() {
            return Some(vec![Target::Stay]);
        }
        self.distinct(names)?;
        self.each(names, |checker, name| match name.text.as_str() {
            "self" if is_start => checker.fail(
                Code::InvalidHeader,
                name.span,
                "`start` has no state to stay in",
                "name the first state",
            ),
            "any" => checker.fail(
                Code::InvalidHeader,
                name.span,
                "`any` cannot be a target",
                "name each state, or write `self`",
            ),
            _ => checker.target(name),
        })
    }

    pub(super) fn target(&mut self, name: &ast::Name) -> Option<Target> {
        if name.text == "self" { Some(Target::Stay) } else { self.state_id(name).map(Target::State) }
    }

    fn delay(&mut self, delay: &'a ast::Expr, written: &ast::Transition) -> Option<i64> {
        if let Some(role) = written.roles.first() {
            self.complain(
                Code::InvalidHeader,
                role.span,
                "a timer has no `by`",
                "a timer's role is `host`; keep either `by` or `after`",
            );
        }
        if let Some(parameter) = written.parameters.first() {
            self.complain(
                Code::InvalidHeader,
                parameter.name.span,
                "a timer has no parameters",
                "nobody is there to give them; remove them",
            );
        }
        let (value, _) = self.constant_value(delay, Some(&Type::Number(NumberType::DURATION)))?;
        i64::try_from(value.as_number()?).ok()
    }

    fn vet_parameter(&mut self, parameter: &Parameter, written: &ast::Field, roles: Option<&[RoleId]>) {
        let field = &parameter.field;
        if let Some(taken) =
            [&field.name, &field.json_name].into_iter().find(|name| TOOL_ARGUMENTS.contains(&name.as_str()))
        {
            self.reserved(&ast::Name { text: taken.clone(), span: field.span }, "an argument of every tool");
        }
        if matches!(field.ty.base(), Type::Secret) && roles.is_some_and(|roles| roles != [RoleId::USER]) {
            self.secret_misuse::<()>(written.ty.span, "only `user` can be asked for a `Secret`".to_owned());
        }
    }

    pub(super) fn choices(&mut self, written: &'a ast::Expr, ty: &Type) -> Option<Expr> {
        let hint = Type::List { item: ty.clone().into(), min: 0, max: 0 };
        let (choices, item) = self.collection(written, Some(&hint))?;
        let is_set = matches!(choices.ty.base(), Type::Set(_));
        let Some(wanted) =
            join(&item, ty).ok().filter(|joined| widened(ty, joined).is_some_and(|same| same.is_same_as(ty)))
        else {
            let message = format!("these choices are `{item}`, and the parameter is `{ty}`");
            return self.fail(
                Code::TypeMismatch,
                written.span,
                message,
                "give a list or set of the parameter's type",
            );
        };
        // Only integers are members of sets, so a set offered for a number with decimals becomes a list.
        let needs_list = is_set && wanted.as_number().is_some_and(|number| number.unit.decimals() > 0);
        let choices = if needs_list { self.as_list(choices, &item) } else { choices };
        let wanted = holding(&choices.ty, wanted);
        let choices = self.widen(choices, &wanted)?;
        self.admit(choices, Site::Choices)
    }

    fn body(&mut self, written: &'a ast::Transition) -> Vec<Stmt> {
        let mut body = self.in_inner_scope(|checker| {
            let statements = written.body.as_ref().map_or(&[][..], |body| &body.statements);
            let mut body = checker.statements(statements);
            body.extend(checker.implicit_goto(written));
            body
        });
        let mut passes_on = false;
        Stmt::walk(&body, &mut |stmt| passes_on |= matches!(stmt.kind, StmtKind::PassOn(_)));
        // An error that is passed on is also the reply, unless the other replies are not text.
        if passes_on && let Ok(ty) = join(self.scope.reply.as_ref().unwrap_or(&Type::Never), &ERROR) {
            self.scope.reply = Some(ty);
        }
        if let Some(ty) = self.scope.reply.clone() {
            self.widen_replies(&mut body, &ty);
        }
        body
    }

    /// The type of a transition's replies is known only once all of them have been seen.
    fn widen_replies(&mut self, block: &mut Vec<Stmt>, ty: &Type) {
        if join(ty, &ERROR).is_err() {
            // This drops the `Reply` that follows each `PassOn`.
            block.dedup_by(|next, stmt| {
                matches!((&stmt.kind, &next.kind), (StmtKind::PassOn(_), StmtKind::Reply(_)))
                    && stmt.span == next.span
            });
        }
        for statement in block {
            match &mut statement.kind {
                StmtKind::Reply(reply) => {
                    if let Some(widened) = self.widen(reply.clone(), ty) {
                        *reply = widened;
                    }
                }
                StmtKind::If(_, then, otherwise) => {
                    [then, otherwise].into_iter().for_each(|block| self.widen_replies(block, ty))
                }
                StmtKind::Match(_, arms) => {
                    arms.iter_mut().for_each(|arm| self.widen_replies(&mut arm.body, ty))
                }
                StmtKind::For(_, _, body)
                | StmtKind::Run { catch: Some(vsm_core::model::Catch { body, .. }), .. } => {
                    self.widen_replies(body, ty);
                }
                _ => {}
            }
        }
    }
}
