//! `match` and `let … else`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use vsm_core::model::{Arm, Expr, LocalId, Pattern};
use vsm_core::{Type, Value};

use super::Writer;
use super::bounds::range;
use crate::machine::code::{Binding, Code, Mode, initialiser};
use crate::machine::names;
use crate::machine::repr::Repr;

/// One Rust pattern. A machine's pattern can need several, since its alternatives may bind a name to values of
/// different Rust types, and may compare with values that Rust has no pattern for.
#[derive(Clone, Default)]
struct Alternative {
    tokens: TokenStream,
    conditions: Vec<Code>,
    bindings: Vec<(LocalId, Code)>,
}

/// What is kept while one pattern is written.
struct Matcher {
    mode: Mode,
    literals: usize,
    /// Whether rustc counts the cases as the machine does. It knows no bounds, and looks into no guard.
    is_plain: bool,
}

impl Alternative {
    fn plain(tokens: TokenStream) -> Vec<Self> {
        vec![Self { tokens, ..Self::default() }]
    }

    fn wrapped(all: Vec<Self>, wrap: impl Fn(TokenStream) -> TokenStream) -> Vec<Self> {
        all.into_iter().map(|each| Self { tokens: wrap(each.tokens), ..each }).collect()
    }

    fn with_guard(&self) -> TokenStream {
        let and = |all: Code, next| Code::binary(&all, quote!(&&), &next, Binding::And, Repr::Bool);
        let (tokens, guard) = (&self.tokens, self.conditions.iter().cloned().reduce(and).into_iter());
        quote!(#tokens #(if #guard)*)
    }
}

impl Matcher {
    fn new(subject: &Code) -> Self {
        let mode = if subject.mode == Mode::Reference { Mode::Reference } else { Mode::Place };
        Self { mode, literals: 0, is_plain: true }
    }
}

impl Writer<'_> {
    /// A `match`. If `owns`, its bindings are copies, so that its arms may change what it matched.
    pub(super) fn matching<Body>(
        &mut self,
        subject: &Expr,
        arms: &[Arm<Body>],
        owns: bool,
        mut write: impl FnMut(&mut Self, &Body) -> TokenStream,
    ) -> TokenStream {
        let value = self.value(subject);
        let is_owned = owns || value.repr.is_copy() || value.mode == Mode::Value;
        let value = if is_owned { value.owned() } else { value.borrowed() };
        let named =
            Code { mode: Matcher::new(&value).mode, ..Code::place(quote!(subject), value.repr.clone()) };
        let (mut written, mut is_plain, mut is_named, mut ends_open) = (Vec::new(), true, false, false);
        for arm in arms {
            let mut matcher = Matcher::new(&value);
            let alternatives = self.pattern(&arm.pattern, &subject.ty, &value.repr, &mut matcher);
            let earlier =
                self.pattern(&arm.pattern, &subject.ty, &value.repr, &mut Matcher::new(&named.borrowed()));
            for (position, mut alternative) in alternatives.into_iter().enumerate() {
                self.locals.extend(alternative.bindings.clone());
                if let Some(guard) = &arm.guard {
                    // Only the first alternative that matches is put to the guard.
                    for earlier in earlier[..position].iter().map(Alternative::with_guard) {
                        let subject = named.borrowed();
                        alternative.conditions.push(
                            Code::call(quote!(::std::matches!(#subject, #earlier)), Repr::Bool).negated(),
                        );
                        is_named = true;
                    }
                    alternative.conditions.push(self.truth(guard));
                }
                let (pattern, body) = (alternative.with_guard(), write(self, &arm.body));
                written.push(quote!(#pattern => #body,));
            }
            is_plain &= matcher.is_plain;
            ends_open |= arm.guard.is_none() && matches!(arm.pattern, Pattern::Any | Pattern::Bind(_));
        }
        let rest = (!is_plain && !ends_open)
            .then(|| quote!(_ => ::std::unreachable!("the type has no other value"),));
        if is_named {
            return quote!(match #value { subject => match subject { #(#written)* #rest } });
        }
        let head = value.head();
        quote!(match #head { #(#written)* #rest })
    }

    /// Binds the names in `pattern`, or runs `refuse`, which returns.
    pub(super) fn let_else(&mut self, pattern: &Pattern, value: &Expr, refuse: &TokenStream) -> TokenStream {
        let subject = self.value(value).owned();
        let alternatives = self.pattern(pattern, &value.ty, &subject.repr, &mut Matcher::new(&subject));
        if let [Alternative { tokens, conditions, bindings }] = &alternatives[..]
            && conditions.is_empty()
        {
            self.locals.extend(bindings.clone());
            let subject =
                if subject.binding < Binding::Prefix { quote!((#subject)) } else { quote!(#subject) };
            let tokens = if let Pattern::Or(_) = pattern { quote!((#tokens)) } else { tokens.clone() };
            return quote!(let #tokens = #subject else { #refuse };);
        }
        let locals: Vec<LocalId> =
            alternatives.iter().take(1).flat_map(|it| &it.bindings).map(|it| it.0).collect();
        let reprs: Vec<Repr> = locals.iter().map(|&local| self.repr(&self.machine[local].ty)).collect();
        let arms = alternatives.iter().map(|alternative| {
            let values = locals.iter().zip(&reprs).filter_map(|(local, repr)| {
                let (_, value) = alternative.bindings.iter().find(|(bound, _)| bound == local)?;
                Some(Code { mode: Mode::Value, ..value.clone() }.convert(repr).owned())
            });
            let pattern = alternative.with_guard();
            quote!(#pattern => (#(#values,)*),)
        });
        let (arms, head): (Vec<_>, _) = (arms.collect(), subject.head());
        let names: Vec<_> =
            locals.into_iter().zip(reprs).map(|(local, repr)| self.declare(local, repr)).collect();
        quote!(let (#(#names,)*) = match #head { #(#arms)* _ => { #refuse } };)
    }

    fn pattern(&self, pattern: &Pattern, ty: &Type, repr: &Repr, matcher: &mut Matcher) -> Vec<Alternative> {
        matcher.is_plain &= *repr.item() != Repr::Never || !matches!(repr, Repr::Option(_));
        match (pattern, repr) {
            (Pattern::Any, _) => Alternative::plain(quote!(_)),
            (Pattern::Bind(local), _) => {
                let name = names::local(&self.machine[*local].name);
                let bindings =
                    vec![(*local, Code { mode: matcher.mode, ..Code::place(&name, repr.clone()) })];
                vec![Alternative { tokens: quote!(#name), conditions: Vec::new(), bindings }]
            }
            (Pattern::Or(patterns), _) => {
                let all: Vec<_> =
                    patterns.iter().flat_map(|each| self.pattern(each, ty, repr, matcher)).collect();
                if all.iter().any(|each| !each.bindings.is_empty() || !each.conditions.is_empty()) {
                    return all;
                }
                let all = all.iter().map(|each| &each.tokens);
                Alternative::plain(quote!(#(#all)|*))
            }
            (_, Repr::Newtype(name, inner)) => {
                Alternative::wrapped(self.pattern(pattern, ty, inner, matcher), |inner| quote!(#name(#inner)))
            }
            (Pattern::Literal(Value::Number(count)), _) => Self::between(*count, *count, repr, matcher),
            (Pattern::Range(min, max), _) => Self::between(*min, *max, repr, matcher),
            (Pattern::Literal(Value::Bool(truth)), _) => Alternative::plain(quote!(#truth)),
            (Pattern::Literal(Value::Option(None)), _) => Alternative::plain(quote!(None)),
            (Pattern::Literal(Value::Variant(variant, parts)), _) if parts.is_empty() => {
                self.fields(ty, *variant, &[], matcher)
            }
            (Pattern::Literal(value), _) => self.equal_to(value, ty, repr, matcher),
            (Pattern::Some(inner), _) => {
                let held = self.pattern(inner, ty.item().unwrap_or(&Type::Never), repr.item(), matcher);
                Alternative::wrapped(held, |held| quote!(Some(#held)))
            }
            (Pattern::Variant(variant, fields), _) => self.fields(ty, *variant, fields, matcher),
            (Pattern::Struct(fields), _) => self.fields(ty, 0, fields, matcher),
        }
    }

    fn between(min: i128, max: i128, repr: &Repr, matcher: &mut Matcher) -> Vec<Alternative> {
        matcher.is_plain = false;
        let Some((width, range)) = repr.width().and_then(|width| Some((width, range(min, max, width)?)))
        else {
            let never = Code::call(quote!(false), Repr::Bool);
            return vec![Alternative { tokens: quote!(_), conditions: vec![never], bindings: Vec::new() }];
        };
        let counts = if min == max { Code::integer(min, width, false).tokens } else { range };
        Alternative::plain(
            repr.wrapper().map_or(counts.clone(), |(path, field)| quote!(#path { #field: #counts })),
        )
    }

    fn equal_to(&self, value: &Value, ty: &Type, repr: &Repr, matcher: &mut Matcher) -> Vec<Alternative> {
        (matcher.is_plain, matcher.literals) = (false, matcher.literals + 1);
        let name = format_ident!("literal{}", matcher.literals);
        let found = Code { mode: matcher.mode, ..Code::place(&name, repr.clone()) }.dereferenced();
        let (found, wanted) = match value {
            Value::Text(text) => {
                let text = &**text;
                (found.prefixed(quote!(&*)), Code::call(quote!(#text), Repr::Text))
            }
            _ => (found, self.literal(value, ty, repr, true)),
        };
        let is_equal = Code::binary(&found, quote!(==), &wanted, Binding::Comparison, Repr::Bool);
        vec![Alternative { tokens: quote!(#name), conditions: vec![is_equal], bindings: Vec::new() }]
    }

    /// A struct or a variant: each choice of an alternative for each field, with earlier fields varying slowest.
    fn fields(
        &self,
        ty: &Type,
        variant: usize,
        patterns: &[(usize, Pattern)],
        matcher: &mut Matcher,
    ) -> Vec<Alternative> {
        let (path, fields) = self.constructor(ty, variant);
        if fields.is_empty() && matches!(ty.base(), Type::Enum(_)) {
            return Alternative::plain(path);
        }
        let mut all = vec![Alternative::default()];
        for (position, pattern) in patterns {
            let field = &fields[*position];
            let parts = self.pattern(pattern, &field.ty, &self.repr(&field.ty), matcher);
            let extend = |(before, part): (&Alternative, &Alternative)| {
                let (earlier, own) = (&before.tokens, initialiser(&names::member(&field.name), &part.tokens));
                Alternative {
                    tokens: quote!(#earlier #own,),
                    conditions: [&before.conditions[..], &part.conditions].concat(),
                    bindings: [&before.bindings[..], &part.bindings].concat(),
                }
            };
            all = all
                .iter()
                .flat_map(|before| parts.iter().map(move |part| (before, part)))
                .map(extend)
                .collect();
        }
        let others = (patterns.len() < fields.len()).then(|| quote!(..));
        Alternative::wrapped(all, |fields| quote!(#path { #fields #others }))
    }
}
