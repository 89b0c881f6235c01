//! Writes each `offer` out as transitions, one for each query or effect.

use std::collections::HashMap;

use vsm_core::model::{
    Catch, EffectId, Expr, ExprKind, HostCallId, Parameter, Prompt, PropertyKind, QueryId, RoleId, StateId,
    Stmt, StmtKind, Target, TemplatePart, Transition, flat_name,
};
use vsm_core::types::Field;
use vsm_core::{Span, Type};

use super::Checker;
use super::attributes::Subject;
use super::catches::{ERROR, on_failure};
use super::copies::Renaming;
use super::flow::Header;
use super::rule_clauses::RuleStatements;
use super::selections::Selected;
use super::transitions::TOOL_ARGUMENTS;
use crate::diagnostic::{Code, Diagnostic};
use crate::syntax::ast::{self, ItemKind, Name};
use crate::syntax::rules;

/// An `offer` whose names have been resolved.
pub struct Offer<'a> {
    written: &'a rules::Offer,
    pub calls: Vec<Selected<'a>>,
    sources: Vec<StateId>,
    roles: Vec<RoleId>,
    allowed: Vec<String>,
}

impl<'a> Checker<'a> {
    /// Leaves out those that have errors.
    pub(super) fn offers(&mut self, items: &[&'a ast::Item]) -> Vec<Offer<'a>> {
        let each = items.iter().filter_map(|&item| {
            let ItemKind::Offer(written) = &item.kind else { return None };
            self.in_fresh_scope(&written.name, |checker| checker.offer(written, &item.notes))
        });
        each.collect()
    }

    fn offer(&mut self, written: &'a rules::Offer, notes: &'a ast::Notes) -> Option<Offer<'a>> {
        let allowed = self.attributes(notes, Subject::RuleOrOffer).allowed;
        let any = [Name { text: "any".to_owned(), span: written.name.span }];
        let sources = self.sources(if written.states.is_empty() { &any } else { &written.states });
        let roles =
            if written.roles.is_empty() { Some(vec![RoleId::AGENT]) } else { self.role_ids(&written.roles) };
        let is_hidden =
            |it: &Selected<'_>| it.call.notes.attributes.iter().any(|it| it.name.text == "hidden");
        let (hidden, calls): (Vec<_>, Vec<_>) =
            self.select(&written.selection, "offer")?.into_iter().partition(is_hidden);
        self.each(hidden.iter().filter(|it| it.is_named || calls.is_empty()).take(1), |checker, it| {
            let message = format!("`{}` is `#[hidden]`, so it cannot be offered", it.call.name.text);
            let error = Diagnostic::new(Code::EmptySelection, it.span, message)
                .with_secondary(it.call.name.span, "it is declared here")
                .with_help("leave it out, or remove its `#[hidden]`");
            checker.reject::<()>(error)
        })?;
        Some(Offer { written, calls, sources: sources?, roles: roles?, allowed })
    }

    /// `items` has the transitions that are written by hand, whose names are taken.
    pub(super) fn offered_transitions(
        &mut self,
        offers: &[Offer<'a>],
        items: &[&'a ast::Item],
    ) -> Vec<Transition> {
        let mut taken = HashMap::new();
        for item in items {
            if let ItemKind::Transition(written) = &item.kind {
                taken.insert(written.name.text.clone(), (written.name.span, None));
            }
        }
        let mut transitions = Vec::new();
        for offer in offers {
            for &selected in &offer.calls {
                let (mut name, id) = (flat_name(&selected.call.name.text), selected.call.id);
                name.extend((name == "start").then_some('_'));
                if let Some((earlier, other)) = taken.insert(name.clone(), (selected.span, Some(id))) {
                    self.report_taken_name(selected, &name, earlier, other == Some(id));
                    continue;
                }
                transitions.extend(self.in_fresh_scope(&offer.written.name, |checker| {
                    checker.offered_transition(offer, selected, name)
                }));
            }
        }
        transitions
    }

    /// Two offers are not merged, since the author may well have meant the narrower one to hold.
    fn report_taken_name(
        &mut self,
        selected: Selected<'_>,
        name: &str,
        earlier: Span,
        is_offered_twice: bool,
    ) {
        let call = &selected.call.name.text;
        let (message, help) = match is_offered_twice {
            true => (
                format!("`{call}` is offered twice"),
                format!("take it out of one offer, as with `except {call}`"),
            ),
            false => (
                format!("offering `{call}` makes a second transition `{name}`"),
                format!("rename the other, or take this one out of the offer, as with `except {call}`"),
            ),
        };
        let error = Diagnostic::new(Code::DuplicateName, selected.span, message);
        self.report(error.with_secondary(earlier, "the other is here").with_help(help));
    }

    fn offered_transition(
        &mut self,
        offer: &Offer<'a>,
        selected: Selected<'a>,
        name: String,
    ) -> Option<Transition> {
        let (Selected { call, span, .. }, roles) = (selected, offer.roles.clone());
        let takes_secret =
            call.id.parameters(&self.machine).iter().any(|it| matches!(it.ty.base(), Type::Secret));
        self.scope.header = Some(Header {
            is_start: false,
            is_timer: false,
            takes_secret,
            targets: None,
            roles: Some(roles.clone()),
        });
        let parameters = self.offered_parameters(call.id)?;
        if roles != [RoleId::USER] && takes_secret {
            let message =
                format!("`{}` takes a `Secret`, so it can be offered only `by user`", call.name.text);
            return self.secret_misuse(span, message);
        }
        let arguments: Vec<_> =
            parameters.iter().map(|it| self.read_local(it.local, it.field.span)).collect();
        let rules = self.apply_rules(call.id, &arguments, span);
        let mut body = match call.id {
            HostCallId::Query(id) => self.passing_on_query(id, arguments, rules, span)?,
            HostCallId::Effect(id) => self.passing_on_effect(id, arguments, rules, span),
        };
        body.push(stay(span));
        Some(Transition {
            json_name: name.clone(),
            doc: call.notes.doc.clone(),
            span,
            offers: Some(call.id),
            parameters,
            sources: offer.sources.clone(),
            from_any: offer.written.states.iter().all(|state| state.text == "any"),
            targets: vec![Target::Stay],
            roles,
            after: None,
            needs: Vec::new(),
            body,
            reply: call.id.result(&self.machine).cloned(),
            prompts: Vec::new(),
            url: None,
            allowed: offer.allowed.clone(),
            range: self.property(PropertyKind::Range, &name, span),
            name,
        })
    }

    /// The parameters of the query or effect. One whose name every tool has already gets a `_` in JSON.
    fn offered_parameters(&mut self, call: HostCallId) -> Option<Vec<Parameter>> {
        let fields: Vec<Field> = call.parameters(&self.machine).into_iter().cloned().collect();
        let locals: Vec<_> =
            fields.iter().map(|it| self.new_local(&it.name, it.span, it.ty.clone())).collect();
        // The prompt of an effect's parameter may read those before it.
        let renaming: Renaming = match call {
            HostCallId::Effect(id) => {
                self.machine[id].parameters.iter().map(|it| it.local).zip(locals.clone()).collect()
            }
            HostCallId::Query(_) => Renaming::new(),
        };
        self.each(fields.iter().zip(locals), |checker, (declared, local)| {
            let mut field = declared.clone();
            if TOOL_ARGUMENTS.contains(&field.json_name.as_str()) {
                while fields.iter().any(|other| other.json_name == field.json_name) {
                    field.json_name.push('_');
                }
            }
            for part in field.prompts.iter_mut().flat_map(|Prompt { text, .. }| &mut text.parts) {
                if let TemplatePart::Value(value) = part {
                    *value = checker.copy(value, &renaming)?;
                }
            }
            Some(Parameter { field, local, choices: None })
        })
    }

    fn passing_on_effect(
        &mut self,
        id: EffectId,
        arguments: Vec<Expr>,
        rules: RuleStatements,
        span: Span,
    ) -> Vec<Stmt> {
        self.require_roles_for(id, span);
        let result = self.machine[id].result.clone().map(|ty| self.hidden_local("result", span, ty));
        let mut body = rules.before;
        body.push(Stmt { kind: StmtKind::Run { effect: id, arguments, result, catch: None }, span });
        body.extend(rules.after);
        body.extend(result.map(|result| Stmt { kind: StmtKind::Reply(self.read_local(result, span)), span }));
        body
    }

    /// An error can hold whatever an answer can, so a rule's `then` runs for both.
    fn passing_on_query(
        &mut self,
        id: QueryId,
        arguments: Vec<Expr>,
        rules: RuleStatements,
        span: Span,
    ) -> Option<Vec<Stmt>> {
        let (stmt, ty, mut body) =
            (|kind| Stmt { kind, span }, self.machine[id].result.clone(), rules.before);
        let mut answer = Expr { kind: ExprKind::Query(id, arguments.clone()), ty: ty.clone(), span };
        if !rules.after.is_empty() {
            let (error, result) =
                (self.hidden_local("error", span, ERROR), self.hidden_local("result", span, ty));
            let caught =
                rules.after.iter().cloned().chain([stmt(StmtKind::PassOn(error)), stay(span)]).collect();
            let failure = self.error_query(id, self.machine[id].span)?;
            body.push(stmt(on_failure(failure, arguments, Catch { error, body: caught }, span)));
            body.push(stmt(StmtKind::Let(result, answer)));
            body.extend(rules.after);
            answer = self.read_local(result, span);
        }
        body.push(stmt(StmtKind::Reply(answer)));
        Some(body)
    }
}

fn stay(span: Span) -> Stmt {
    Stmt { kind: StmtKind::Goto(Target::Stay, Vec::new()), span }
}
