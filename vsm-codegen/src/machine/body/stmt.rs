//! Statements.

use proc_macro2::TokenStream;
use quote::quote;
use vsm_core::model::{
    Catch, EffectId, Expr, LocalId, Obligation, PropId, Stmt, StmtKind, Target, Template, TemplatePart,
};
use vsm_core::show::is_authors_text;

use super::{Datum, Writer};
use crate::machine::code::{Code, initialiser, tuple};
use crate::machine::items::Shape;
use crate::machine::names;
use crate::machine::repr::Repr;

impl Writer<'_> {
    /// If `is_last`, the block ends its function, so that a `goto` needs no `return`.
    pub(super) fn block(&mut self, block: &[Stmt], is_last: bool) -> TokenStream {
        let each = block.iter().enumerate();
        each.map(|(position, stmt)| self.stmt(stmt, is_last && position + 1 == block.len())).collect()
    }

    fn stmt(&mut self, stmt: &Stmt, is_last: bool) -> TokenStream {
        match &stmt.kind {
            StmtKind::Let(local, bound) => self.bind(*local, bound),
            StmtKind::Require { condition, message } => self.require(condition, message),
            StmtKind::LetElse { pattern, value, message } => {
                let refuse = self.refuse(value, message);
                self.let_else(pattern, value, &refuse)
            }
            StmtKind::Change(place, change) => self.change(place, change, stmt.span),
            StmtKind::If(condition, then, otherwise) => {
                let (condition, then) = (self.truth(condition).head(), self.block(then, is_last));
                let rest = self.block(otherwise, is_last);
                match &otherwise[..] {
                    [] => quote!(if #condition { #then }),
                    [Stmt { kind: StmtKind::If(..), .. }] => quote!(if #condition { #then } else #rest),
                    _ => quote!(if #condition { #then } else { #rest }),
                }
            }
            StmtKind::Match(subject, arms) => self.matching(subject, arms, true, |this, body| {
                let body = this.block(body, is_last);
                quote!({ #body })
            }),
            StmtKind::For(local, collection, body) => self.repeat_block(*local, collection, body),
            StmtKind::Establish(prop, arguments) => {
                let fields = self.machine[*prop].parameters.iter().zip(arguments);
                let values = tuple(fields.map(|(field, it)| self.value_as(it, &self.repr(&field.ty))));
                self.set_prop(*prop, quote!(Some(#values)))
            }
            StmtKind::Revoke(prop) => self.set_prop(*prop, quote!(None)),
            StmtKind::Confirm(role, text) => {
                (self.scope.needs.step, self.scope.needs.asks) = (true, true);
                let text = self.render(text, true);
                let role =
                    self.machine.confirmer_name(*role).map_or(quote!(None), |role| quote!(Some(#role)));
                quote!(step.confirm(#role, #text);)
            }
            StmtKind::Run { effect, arguments, result, catch } => {
                self.run(*effect, arguments, *result, catch.as_ref())
            }
            StmtKind::Reply(value) => {
                let Some(reply) = self.shape().and_then(|shape| shape.reply) else { return quote!() };
                let value = self.value_as(value, &reply.repr);
                if reply.is_certain { quote!(reply = #value;) } else { quote!(reply = Some(#value);) }
            }
            // The caller of a typed step is the host's own program, which has seen the error.
            StmtKind::PassOn(_) => quote!(),
            StmtKind::Assert(obligation) => self.oblige(obligation),
            StmtKind::Goto(target, fields) => {
                let exit = self.exit(*target, fields);
                if is_last { quote!(Ok(#exit)) } else { quote!(return Ok(#exit);) }
            }
        }
    }

    fn shape(&self) -> Option<Shape> {
        self.scope.transition.map(|id| Shape::of(self, id))
    }

    pub(super) fn require(&mut self, condition: &Expr, message: &Template) -> TokenStream {
        let (fails, refuse) = (self.truth(condition).negated(), self.refuse(condition, message));
        quote!(if #fails { #refuse })
    }

    fn refuse(&mut self, tested: &Expr, message: &Template) -> TokenStream {
        let message = self.render(message, false);
        match self.machine.rule_at(tested.span).map(|rule| &rule.name) {
            Some(rule) => quote!(return Err(EarlyExit::rule(#rule, #message));),
            None => quote!(return Err(EarlyExit::guard(#message));),
        }
    }

    pub(super) fn oblige(&mut self, obligation: &Obligation) -> TokenStream {
        let property = &self.machine[obligation.property];
        let (condition, keys) = self.as_checked_in_step(&obligation.condition, false);
        self.scope.checked_by_change.extend(keys);
        let (kind, name, fails) = (property.kind.as_str(), &property.name, self.truth(&condition).negated());
        let site = self.site(obligation.condition.span, "is false");
        quote!(if #fails { return Err(EarlyExit::broken(#kind, #name, #site)); })
    }

    pub(super) fn set_prop(&mut self, prop: PropId, value: TokenStream) -> TokenStream {
        self.scope.needs.changes.insert(Datum::Prop(prop));
        let held = self.datum(Datum::Prop(prop));
        quote!(#held = #value;)
    }

    /// A string literal, or a `format!`.
    fn render(&mut self, template: &Template, is_question: bool) -> TokenStream {
        let (mut plain, mut format, mut values) = (String::new(), String::new(), Vec::new());
        for part in &template.parts {
            match part {
                TemplatePart::Text(text) => {
                    plain.push_str(text);
                    format.push_str(&text.replace('{', "{{").replace('}', "}}"));
                }
                TemplatePart::Value(expr) => {
                    format.push_str("{}");
                    let value = self.comparable(expr, &self.repr(&expr.ty)).borrowed();
                    let is_quoted = is_question && !is_authors_text(self.machine, expr);
                    let style = if is_quoted { quote!(in_question) } else { quote!(in_prose) };
                    values.push(quote!(rt::Encode::outline(#value).#style()));
                }
            }
        }
        if values.is_empty() { quote!(#plain) } else { quote!(::std::format!(#format #(, #values)*)) }
    }

    /// A loop runs over a copy, since its body may change the collection.
    fn repeat_block(&mut self, local: LocalId, collection: &Expr, body: &[Stmt]) -> TokenStream {
        let items = self.items(collection);
        let repr = items.item(quote!()).repr;
        let head = if items.is_borrowed() {
            items.collect(&Repr::List(Box::new(repr.clone())))
        } else {
            items.head().clone()
        };
        let name = self.declare(local, repr);
        let body = self.block(body, false);
        quote!(for #name in #head { #body })
    }

    fn run(
        &mut self,
        id: EffectId,
        arguments: &[Expr],
        result: Option<LocalId>,
        catch: Option<&Catch>,
    ) -> TokenStream {
        let effect = &self.machine[id];
        let call = self.call_effect(id, arguments);
        let owner = &self.machine[effect.range].name;
        let outcome = quote!(#call.map_err(|stop| stop.blame(#owner))?);
        let value = match catch {
            None => quote!(#outcome.map_err(|operand| EarlyExit::effect_failed(&operand))?),
            Some(catch) => {
                let error = self.declare(catch.error, Repr::Text);
                let body = self.block(&catch.body, false);
                quote!(match #outcome {
                    Ok(outcome) => outcome,
                    Err(operand) => { let #error = EarlyExit::caught(&operand); #body }
                })
            }
        };
        match result.zip(effect.result.as_ref()) {
            Some((local, ty)) => {
                let name = self.declare(local, self.repr(ty));
                quote!(let #name = #value;)
            }
            None => quote!(#value;),
        }
    }

    /// What a body gives for a `goto`: the new state, and the reply if there can be one.
    fn exit(&mut self, target: Target, values: &[Expr]) -> TokenStream {
        let Some(shape) = self.shape() else { return quote!() };
        let state = match target {
            Target::Stay => None,
            Target::State(id) => {
                let fields = self.machine[id].fields.iter().zip(values).map(|(each, value)| {
                    let value: Code = self.value_as(value, &self.repr(&each.field.ty));
                    initialiser(&names::member(&each.field.name), &value)
                });
                let fields: Vec<_> = fields.collect();
                let (name, sealed) =
                    (&self.names.states[id.index()], values.is_empty().then(|| quote!(sealed: ())));
                Some(quote!(#name { #(#fields),* #sealed }))
            }
        };
        let exit = shape.exit(self.names, target, state);
        if shape.reply.is_some() { quote!((#exit, reply)) } else { exit }
    }
}
