//! Expressions.

use quote::quote;
use vsm_core::model::{Arithmetic, Comparison, Expr, ExprKind, LocalId, Logic, PropId, Root, StateId};
use vsm_core::types::Unit;
use vsm_core::{Type, Value};

use super::{Datum, Writer};
use crate::machine::code::{Binding, Code, part, tuple};
use crate::machine::names;
use crate::machine::repr::{Repr, Width};

fn is_literal(expr: &Expr) -> bool {
    matches!(expr.kind, ExprKind::Literal(_))
}

/// What [`ExprKind::Widen`] multiplies by, at any depth.
fn factor(from: &Type, to: &Type) -> i128 {
    match (from.item().zip(to.item()), from.as_number().zip(to.as_number())) {
        (Some((from, to)), _) => factor(from, to),
        (_, Some((from, to))) => from.unit.factor_to(to.unit),
        _ => 1,
    }
}

impl Writer<'_> {
    /// `expr` in whatever Rust type it comes.
    pub fn value(&mut self, expr: &Expr) -> Code {
        let repr = self.repr(&expr.ty);
        match &expr.kind {
            ExprKind::Literal(_)
            | ExprKind::If(..)
            | ExprKind::Match(..)
            | ExprKind::Block(..)
            | ExprKind::Some(_)
            | ExprKind::List(_)
            | ExprKind::Set(_)
            | ExprKind::Repeat(_) => self.build(expr, &repr.as_count(), true),
            ExprKind::Constant(id) => {
                let (name, repr) = (&self.names.constants[id.index()], self.repr(&self.machine[*id].ty));
                Code::parameter(name, repr).dereferenced()
            }
            ExprKind::Variable(id) => self.read(Root::Variable(*id)),
            ExprKind::Field(id) => self.read(Root::Field(*id)),
            ExprKind::Local(id) => self.read(Root::Local(*id)),
            ExprKind::Old(operand) => {
                let was_in_old = std::mem::replace(&mut self.scope.is_in_old, true);
                let value = self.value(operand);
                self.scope.is_in_old = was_in_old;
                value
            }
            ExprKind::Widen(operand) => {
                self.value(operand).scale(&repr.as_count(), factor(&operand.ty, &expr.ty))
            }
            ExprKind::Fit(operand) => self.fit(expr, operand),
            ExprKind::Not(operand) => self.truth(operand).negated(),
            ExprKind::Negate(operand) | ExprKind::Abs(operand) => {
                let width = Width::of_type(&expr.ty).max(Width::of_type(&operand.ty));
                let number = self.build(operand, &Repr::integer(width), true);
                match expr.kind {
                    ExprKind::Abs(_) => Code::call(quote!(#width::abs(#number)), Repr::integer(width)),
                    _ => number.prefixed(quote!(-)),
                }
            }
            ExprKind::Logic(logic, left, right) => self.logic(*logic, left, right),
            ExprKind::Arithmetic(operator, left, right) => self.arithmetic(*operator, left, right, expr),
            ExprKind::Compare(comparison, left, right) => self.compare(*comparison, left, right),
            ExprKind::Is(subject, variants) => self.is(subject, variants),
            ExprKind::Struct(parts) => self.construct(expr, 0, parts),
            ExprKind::Variant(variant, parts) => self.construct(expr, *variant, parts),
            ExprKind::Member(whole, position) => {
                let field = &self.constructor(&whole.ty, 0).1[*position];
                self.value(whole).bare().field(names::member(&field.name), self.repr(&field.ty))
            }
            ExprKind::Range { .. } => self.items(expr).collect(&repr),
            ExprKind::Index(collection, key) => {
                let items = self.value(collection).bare();
                let key_code = self.key(&items, key);
                self.look_up(&items, &collection.ty, &key_code, key)
            }
            ExprKind::Method(method, receiver, argument) => {
                self.method(*method, receiver, argument.as_deref(), repr.as_count())
            }
            ExprKind::Fold { fold, collection, item, body } => {
                self.fold(*fold, collection, *item, body, repr)
            }
            ExprKind::Call(id, arguments) => self.call_function(*id, arguments),
            ExprKind::Query(id, arguments) => self.call_query(expr, *id, arguments),
            ExprKind::At(states) => self.at(states),
            ExprKind::Established(prop, arguments) => {
                self.established(*prop, arguments.as_deref().unwrap_or_default())
            }
            ExprKind::Now | ExprKind::Caller | ExprKind::Confirmed(_) => self.circumstance(expr),
            ExprKind::Matches(text, pattern) => {
                let (format, text) = (super::bounds::pattern_format(pattern), self.text(text));
                Code::call(quote!(#format.allows(#text)), Repr::Bool)
            }
            ExprKind::Apply(builtin, arguments) => self.apply(builtin, arguments, &expr.ty),
            ExprKind::Entry(variable, key) => self.entry(*variable, key),
            ExprKind::Every(every) => self.every(every),
            ExprKind::Total(id) => self.total(*id),
            ExprKind::Tally(measure, tally) => self.measure(*measure, tally),
        }
    }

    /// `expr` as an owned `repr`, for a place whose type rustc knows.
    pub fn value_as(&mut self, expr: &Expr, repr: &Repr) -> Code {
        self.build(expr, repr, false)
    }

    pub fn truth(&mut self, expr: &Expr) -> Code {
        self.value_as(expr, &Repr::Bool)
    }

    /// Builds the value as `repr` from its leaves, where converting it afterwards would take it apart again.
    pub(super) fn build(&mut self, expr: &Expr, repr: &Repr, is_annotated: bool) -> Code {
        let bare = repr.bare();
        let built = match &expr.kind {
            ExprKind::Literal(value) => self.literal(value, &expr.ty, repr, is_annotated),
            ExprKind::If(condition, then, otherwise) => {
                let condition = self.truth(condition).head();
                let then = self.build(then, repr, is_annotated);
                let rest = self.build(otherwise, repr, is_annotated);
                let rest =
                    if let ExprKind::If(..) = otherwise.kind { quote!(#rest) } else { quote!({ #rest }) };
                Code::block(quote!(if #condition { #then } else #rest), repr.clone())
            }
            ExprKind::Match(subject, arms) => {
                let arm = |this: &mut Self, body: &Expr| this.build(body, repr, is_annotated).tokens;
                Code::block(self.matching(subject, arms, false, arm), repr.clone())
            }
            ExprKind::Block(lets, value) => {
                let lets: Vec<_> = lets.iter().map(|(local, bound)| self.bind(*local, bound)).collect();
                let value = self.build(value, repr, is_annotated);
                Code::block(quote!({ #(#lets)* #value }), repr.clone())
            }
            ExprKind::Some(held) => {
                let held = self.build(held, repr.item(), is_annotated);
                Code::call(quote!(Some(#held)), bare.clone())
            }
            ExprKind::List(items) | ExprKind::Set(items) => Self::collection(
                items.iter().map(|item| self.build(item, repr.item(), is_annotated)).collect(),
                bare,
            ),
            ExprKind::Repeat(value) => {
                let value = self.value_as(value, repr.item());
                self.repeat(&expr.ty, &value, bare)
            }
            _ => self.value(expr),
        };
        built.convert(repr).owned()
    }

    /// A `let`.
    pub(super) fn bind(&mut self, local: LocalId, bound: &Expr) -> proc_macro2::TokenStream {
        let repr = self.repr(&self.machine[local].ty).as_count();
        let value = self.value_as(bound, &repr);
        let (mutable, name) =
            (self.machine[local].is_mutable.then(|| quote!(mut)), self.declare(local, repr.clone()));
        quote!(let #mutable #name: #repr = #value;)
    }

    fn logic(&mut self, logic: Logic, left: &Expr, right: &Expr) -> Code {
        let (left, right) = (self.truth(left), self.truth(right));
        match logic {
            Logic::And => Code::binary(&left, quote!(&&), &right, Binding::And, Repr::Bool),
            Logic::Or => Code::binary(&left, quote!(||), &right, Binding::Or, Repr::Bool),
            Logic::Implies => Code::binary(&left.negated(), quote!(||), &right, Binding::Or, Repr::Bool),
        }
    }

    /// Two numbers as integers of one width. A literal takes its type from the other, unless that is one too.
    fn numbers(&mut self, left: &Expr, right: &Expr, least: Width) -> (Code, Code, Width) {
        let width = least.max(Width::of_type(&left.ty)).max(Width::of_type(&right.ty));
        let (repr, are_literals) = (Repr::integer(width), is_literal(left) && is_literal(right));
        let a = self.build(left, &repr, are_literals || !is_literal(left));
        (a, self.build(right, &repr, !is_literal(right)), width)
    }

    /// Static bounds rule out overflow, in the width that holds the operands and the result.
    fn arithmetic(&mut self, operator: Arithmetic, left: &Expr, right: &Expr, whole: &Expr) -> Code {
        let (a, mut b, width) = self.numbers(left, right, Width::of_type(&whole.ty));
        let repr = Repr::integer(width);
        let divides = matches!(operator, Arithmetic::Divide | Arithmetic::Remainder);
        if divides && right.ty.as_number().is_none_or(|divisor| divisor.contains(0)) {
            let site = self.fault(whole.span, "divides by zero");
            b = Code::call(quote!(rt::nonzero(#b, #site)?), repr.clone());
        }
        let function = match operator {
            Arithmetic::Add => return Code::binary(&a, quote!(+), &b, Binding::Sum, repr),
            Arithmetic::Subtract => return Code::binary(&a, quote!(-), &b, Binding::Sum, repr),
            Arithmetic::Multiply => return Code::binary(&a, quote!(*), &b, Binding::Product, repr),
            Arithmetic::Divide => quote!(div_euclid),
            Arithmetic::Remainder => quote!(wrapping_rem_euclid),
            Arithmetic::Min => quote!(min),
            Arithmetic::Max => quote!(max),
        };
        Code::call(quote!(#width::#function(#a, #b)), repr)
    }

    fn compare(&mut self, comparison: Comparison, left: &Expr, right: &Expr) -> Code {
        let (a, b) = match (left.ty.base(), right.ty.base()) {
            (Type::Number(_), Type::Number(_)) => {
                let (a, b, _) = self.numbers(left, right, Width::I64);
                (a, b)
            }
            (Type::Text(_), Type::Text(_)) => (self.text(left), self.text(right)),
            _ => {
                let repr = self.repr(&left.ty).join(&self.repr(&right.ty));
                (self.comparable(left, &repr), self.comparable(right, &repr))
            }
        };
        let operator = match comparison {
            Comparison::Equal => quote!(==),
            Comparison::NotEqual => quote!(!=),
            Comparison::Less => quote!(<),
            Comparison::AtMost => quote!(<=),
            Comparison::Greater => quote!(>),
            Comparison::AtLeast => quote!(>=),
        };
        Code::binary(&a, operator, &b, Binding::Comparison, Repr::Bool)
    }

    /// `expr` as `repr`, without a copy if it is one already.
    pub(super) fn comparable(&mut self, expr: &Expr, repr: &Repr) -> Code {
        if is_literal(expr) {
            self.build(expr, repr, true)
        } else {
            self.value(expr).convert(repr).dereferenced()
        }
    }

    /// A text as a `&str`, so that comparing with a literal allocates nothing.
    pub(super) fn text(&mut self, expr: &Expr) -> Code {
        match &expr.kind {
            ExprKind::Literal(Value::Text(text)) => {
                let text = &**text;
                Code::call(quote!(#text), Repr::Text)
            }
            _ => self.value(expr).bare().dereferenced().prefixed(quote!(&*)),
        }
    }

    fn is(&mut self, subject: &Expr, variants: &[usize]) -> Code {
        let patterns = variants.iter().map(|&variant| match self.constructor(&subject.ty, variant) {
            (path, []) => path,
            (path, _) => quote!(#path { .. }),
        });
        let patterns: Vec<_> = patterns.collect();
        let subject = self.value(subject).bare();
        Code::call(quote!(::std::matches!(#subject, #(#patterns)|*)), Repr::Bool)
    }

    fn construct(&mut self, whole: &Expr, variant: usize, parts: &[Expr]) -> Code {
        let ty = whole.ty.base();
        let (path, fields) = self.constructor(ty, variant);
        let parts = fields
            .iter()
            .zip(parts)
            .map(|(field, part)| self.value_as(part, &self.repr(&field.ty)))
            .collect();
        let value = Self::record(&path, ty, fields, parts, self.repr(ty));
        let checked = Code::place(quote!(checked), value.repr.clone());
        let conditions =
            ty.refinements().into_iter().map(|each| self.satisfies(&checked, each, ty)).collect();
        self.checked(value, conditions, whole.span)
    }

    fn at(&mut self, states: &[StateId]) -> Code {
        let names = states.iter().map(|state| &self.names.states[state.index()]);
        let at = if self.scope.is_in_old {
            self.scope.needs.before = true;
            let at = &self.names.at;
            quote!(before.#at)
        } else {
            self.scope.needs.at = true;
            quote!(at)
        };
        Code::call(quote!(::std::matches!(#at, Some(#(StateName::#names)|*))), Repr::Bool)
    }

    fn established(&mut self, prop: PropId, arguments: &[Expr]) -> Code {
        let held = self.datum(Datum::Prop(prop));
        if arguments.is_empty() {
            return Code::call(quote!(#held.is_some()), Repr::Bool);
        }
        let (mut asked, mut stored) = (Vec::new(), Vec::new());
        for (position, (field, argument)) in self.machine[prop].parameters.iter().zip(arguments).enumerate() {
            let (own, factor) = (self.repr(&field.ty), factor(&field.ty, &argument.ty));
            // With more decimals, a stored number may need more bits than either type has.
            let repr = if factor == 1 { own.join(&self.repr(&argument.ty)) } else { widest(&own) };
            asked.push(self.build(argument, &repr, true));
            let value = Code::place(quote!(element), Repr::Never).field(part(position), own);
            stored.push(value.scale(&repr, factor).owned());
        }
        let (stored, asked) = (tuple(stored), tuple(asked));
        let tokens = quote!(#held.as_ref().map(|element| #stored) == Some(#asked));
        Code::new(tokens, Repr::Bool, Binding::Comparison)
    }

    fn circumstance(&mut self, expr: &Expr) -> Code {
        let needs = &mut self.scope.needs;
        needs.step = true;
        match expr.kind {
            ExprKind::Now => {
                needs.clock = true;
                Code::call(quote!(step.now()), Repr::integer(Width::I64))
            }
            ExprKind::Caller => {
                needs.caller = true;
                Code::call(quote!(step.caller()), Repr::Text)
            }
            ExprKind::Confirmed(Some(role)) => {
                let role = &self.machine[role].name;
                Code::call(quote!(step.is_confirmed(Some(#role))), Repr::Bool)
            }
            _ => Code::call(quote!(step.is_confirmed(None)), Repr::Bool),
        }
    }
}

/// The same shape, with numbers of 128 bits.
fn widest(repr: &Repr) -> Repr {
    match repr.bare() {
        Repr::Number(..) => Repr::Number(Unit::INTEGER, Width::I128),
        other => other.holding(widest(other.item())),
    }
}
