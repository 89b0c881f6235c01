//! The private functions of a module. Each is written when it is first needed, and takes only what it uses.

use std::collections::{BTreeMap, HashMap};

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, format_ident, quote};
use vsm_core::Type;
use vsm_core::model::{
    Clause, EffectId, Expr, FunctionId, LocalId, Parameter, PredicateKind, QueryId, Root, StateId, Stmt,
    StmtKind, TotalId, TransitionId, VariableId,
};
use vsm_core::types::{Field, Refinement};

use super::open::conjunction;
use super::{Needs, Scope, Writer};
use crate::machine::code::{Code, index, tuple};
use crate::machine::items::Shape;
use crate::machine::names::{self, Namespace};
use crate::machine::repr::{Repr, Width};

#[derive(Clone)]
pub struct Routine {
    pub path: TokenStream,
    pub needs: Needs,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Purpose {
    Function { id: FunctionId, is_in_old: bool },
    Refinement(LocalId),
    Query(QueryId),
    Effect(EffectId),
    Total(TotalId),
}

#[derive(Default)]
pub(super) struct Routines {
    written: HashMap<Purpose, Routine>,
    modules: BTreeMap<&'static str, (Namespace, TokenStream)>,
}

impl Needs {
    /// The parameters that carry the surroundings, and the arguments for them. Statements may change them.
    pub fn context(&self, changes: bool) -> (TokenStream, TokenStream) {
        let access = if changes { quote!(&mut) } else { quote!(&) };
        let all = [
            (self.variables || changes, quote!(variables), quote!(#access Variables)),
            (self.shared, quote!(shared), quote!(#access SharedVariables)),
            (self.time, quote!(step_time), quote!(i64)),
            (self.at, quote!(at), quote!(Option<StateName>)),
            (self.before, quote!(before), quote!(&Snapshot)),
            (self.step, quote!(step), quote!(#access InFlight)),
        ];
        let used = || all.iter().filter(|(is_used, ..)| *is_used);
        let (names, types): (Vec<_>, Vec<_>) = used().map(|(_, name, ty)| (name, ty)).unzip();
        (quote!(#(#names: #types,)*), quote!(#(#names,)*))
    }
}

impl Writer<'_> {
    /// Adds a function to one of the private modules, and gives its path.
    pub fn define(&mut self, module: &'static str, name: &str, rest: TokenStream) -> TokenStream {
        let (namespace, items) = self.routines.modules.entry(module).or_default();
        let (module, name) = (format_ident!("{module}"), namespace.claim(name, "_"));
        items.extend(quote!(#[inline] pub(super) fn #name #rest));
        quote!(#module::#name)
    }

    pub fn into_modules(self) -> TokenStream {
        let each = self.routines.modules.into_iter().map(|(name, (_, items))| {
            let name = format_ident!("{name}");
            quote! {
                #[allow(warnings, unused, clippy::all, reason = "it follows the machine's text to the letter")]
                mod #name { use super::*; #items }
            }
        });
        each.collect()
    }

    fn once(&mut self, purpose: Purpose, write: impl FnOnce(&mut Self) -> Routine) -> Routine {
        if let Some(routine) = self.routines.written.get(&purpose) {
            return routine.clone();
        }
        let routine = write(self);
        self.routines.written.insert(purpose, routine.clone());
        routine
    }

    /// A function whose body is one expression. It returns a `Result` only if it can stop.
    fn pure(
        &mut self,
        place: (&'static str, &str),
        scope: Scope,
        parameters: &[(LocalId, Repr)],
        body: &Expr,
        result: &Repr,
    ) -> Routine {
        // The caller may be in the middle of an inlined copy of this function, which has the same locals.
        let (mut declared, mut outer) = (Vec::new(), Vec::new());
        for (local, repr) in parameters {
            let name = self.local_name(*local);
            let hidden = self.locals.insert(*local, Code::parameter(&name, repr.clone()));
            outer.extend(hidden.map(|code| (*local, code)));
            let ty = repr.as_parameter();
            declared.push(quote!(#name: #ty));
        }
        let (value, needs) = self.apart(scope, |this| this.value_as(body, result));
        self.locals.extend(outer);
        let (context, fields) = (needs.context(false).0, self.field_parameters(&needs));
        let error = if needs.asks { quote!(EarlyExit) } else { quote!(rt::Site) };
        let rest = if needs.can_stop() {
            quote!(Result<#result, #error> { Ok(#value) })
        } else {
            quote!(#result { #value })
        };
        Routine {
            path: self.define(place.0, place.1, quote!((#context #fields #(#declared),*) -> #rest)),
            needs,
        }
    }

    fn field_parameters(&self, needs: &Needs) -> TokenStream {
        let each = needs.fields.iter().filter_map(|(&id, &is_changed)| {
            let field = self.state_field(id)?;
            let (name, repr) = (names::local(&field.name), self.repr(&field.ty));
            let ty = if is_changed { quote!(&mut #repr) } else { repr.as_parameter() };
            Some(quote!(#name: #ty,))
        });
        each.collect()
    }

    /// Calls a body or a predicate with its fields from `holder`, which is a `state`, and then `arguments`.
    pub fn call_in_state(
        &self,
        routine: &Routine,
        state: Option<StateId>,
        holder: &TokenStream,
        arguments: TokenStream,
    ) -> TokenStream {
        let (mut lent, mut returned) = (TokenStream::new(), TokenStream::new());
        let fields = routine.needs.fields.iter().filter_map(|(&id, &is_changed)| {
            // States may spell the type of a shared field with different aliases, and so different Rust types.
            let own = &self.machine[state?].fields.iter().find(|each| each.id == id)?.field;
            let (name, shared) = (names::member(&own.name), self.repr(&self.state_field(id)?.ty));
            let place = Code::place(quote!(#holder.#name), self.repr(&own.ty));
            if !is_changed {
                return Some(place.convert(&shared).as_argument());
            }
            if place.repr == shared {
                return Some(place.prefixed(quote!(&mut)));
            }
            let copy = Code::call(format_ident!("slot{}", id.index()).into_token_stream(), shared);
            let (there, back) = (place.convert(&copy.repr).owned(), copy.convert(&place.repr).owned());
            lent.extend(quote!(let mut #copy = #there;));
            returned.extend(quote!(#place = #back;));
            Some(copy.prefixed(quote!(&mut)))
        });
        let (path, context) = (&routine.path, routine.needs.context(false).1);
        let call = quote!(#path(#context #(#fields,)* #arguments));
        if lent.is_empty() { call } else { quote!({ #lent let ended = #call; #returned ended }) }
    }

    pub(super) fn call_function(&mut self, id: FunctionId, arguments: &[Expr]) -> Code {
        let (function, is_in_old) = (&self.machine[id], self.scope.is_in_old);
        let parameters = function.parameters.iter().map(|&local| (local, self.repr(&self.machine[local].ty)));
        let (parameters, result): (Vec<_>, _) = (parameters.collect(), self.repr(&function.result));
        let Routine { path, needs } = self.once(Purpose::Function { id, is_in_old }, |this| {
            let name = if is_in_old { format!("old_{}", function.name) } else { function.name.clone() };
            this.pure(
                ("functions", &name),
                Scope { is_in_old, ..Scope::default() },
                &parameters,
                &function.body,
                &result,
            )
        });
        let arguments =
            parameters.iter().zip(arguments).map(|((_, repr), it)| self.comparable(it, repr).as_argument());
        let arguments: Vec<_> = arguments.collect();
        let (context, stop) = (needs.context(false).1, needs.can_stop().then(|| quote!(?)));
        self.scope.needs.include(&needs);
        Code::call(quote!(#path(#context #(#arguments),*) #stop), result)
    }

    pub(super) fn refinement(&mut self, refinement: &Refinement, ty: &Type) -> Routine {
        self.once(Purpose::Refinement(refinement.subject), |this| {
            let (name, subject) = (names::snake(&ty.to_string(), "rule"), this.subject_repr(refinement));
            let parameters = [(refinement.subject, subject)];
            this.pure(
                ("refinements", &name),
                Scope::default(),
                &parameters,
                &refinement.condition,
                &Repr::Bool,
            )
        })
    }

    /// The condition of the predicate at `position`. Its parameters are the context and then the state's fields.
    pub fn predicate(&mut self, position: usize) -> Routine {
        let predicate = &self.machine.predicates[position];
        self.pure(("predicates", &predicate.name), Scope::default(), &[], &predicate.condition, &Repr::Bool)
    }

    /// The same condition as a step checks it, if that differs.
    pub fn predicate_in_step(&mut self, position: usize) -> Option<Routine> {
        let predicate = &self.machine.predicates[position];
        if !self.ranges_over_keys(&predicate.condition) {
            return None;
        }
        let (condition, checked_by_change) = match predicate.kind {
            PredicateKind::Reachable if !self.is_proved => return None,
            // A step evaluates a goal only to find a fault, and the proof has ruled that out.
            PredicateKind::Reachable => (conjunction(&predicate.condition, []), Vec::new()),
            kind => {
                let held_before = kind == PredicateKind::Always && predicate.states.is_none();
                self.as_checked_in_step(&predicate.condition, held_before)
            }
        };
        let (name, scope) =
            (format!("{}_in_step", predicate.name), Scope { checked_by_change, ..Scope::default() });
        Some(self.pure(("predicates", &name), scope, &[], &condition, &Repr::Bool))
    }

    /// A key of `variable`, as a function of the context, the state's fields and all the transition's arguments.
    pub fn known_key(&mut self, id: TransitionId, variable: VariableId, key: &Expr) -> Routine {
        let (field, declared) = (&self.machine[variable].field, &self.machine[id].parameters);
        let parameters: Vec<_> = declared.iter().map(|it| (it.local, self.repr(&it.field.ty))).collect();
        let open = self.repr(&field.ty);
        self.pure(("keys", &field.name), Scope::default(), &parameters, key, open.key())
    }

    /// What one key and its value add to a total.
    pub(super) fn share(&mut self, id: TotalId) -> Routine {
        self.once(Purpose::Total(id), |this| {
            let (total, result) = (&this.machine[id], Repr::integer(Width::I128));
            let field = &this.machine[total.variable].field;
            let open = this.repr(&field.ty);
            let parameters = [(total.key, open.key().clone()), (total.value, open.item().clone())];
            this.pure(("totals", &field.name), Scope::default(), &parameters, &total.share, &result)
        })
    }

    fn owned_arguments<'f>(
        &mut self,
        fields: impl IntoIterator<Item = &'f Field>,
        arguments: &[Expr],
    ) -> Vec<Code> {
        fields
            .into_iter()
            .zip(arguments)
            .map(|(field, it)| self.value_as(it, &self.repr(&field.ty)))
            .collect()
    }

    pub(super) fn call_query(&mut self, expr: &Expr, id: QueryId, arguments: &[Expr]) -> Code {
        let query = &self.machine[id];
        let Routine { path, needs } = self.query(id);
        let arguments = tuple(self.owned_arguments(&query.parameters, arguments));
        self.scope.needs.include(&needs);
        let transition = self.scope.transition.map(|id| &self.machine[id]);
        let call = match transition.is_some_and(|it| it.passes_on_query(expr) && it.confirms()) {
            true => quote!(step.await_agreement().and_then(|()| #path(step, #arguments))?),
            false => quote!(#path(step, #arguments)?),
        };
        Code::call(call, self.repr(&query.result))
    }

    fn query(&mut self, id: QueryId) -> Routine {
        self.once(Purpose::Query(id), |this| {
            let (query, declared) = (&this.machine[id], this.machine.declared_query(id));
            let (name, memo) = (&query.name, &this.names.queries[declared.index()]);
            let (question, result) = (&this.names.query_variants[declared.index()], this.repr(&query.result));
            let types = tuple(query.parameters.iter().map(|field| this.repr(&field.ty)));
            let body = if query.catches() {
                let ask = this.query(declared).path;
                quote!(step.answers.#memo.error(arguments, |arguments| #ask(step, arguments)))
            } else {
                let answer = Code::reference(quote!(outcome), result.clone());
                let checks = this.validation(&answer, &query.result, |reason| {
                    let message = format!("the answer of `{name}` {reason}");
                    quote!(EarlyExit::host_error(#message))
                });
                let answer = answer.owned();
                quote! {
                    let outcome = step.answers.#memo.get(#name, arguments, HostQuestion::#question)?;
                    #checks
                    Ok(#answer)
                }
            };
            let rest = quote!((step: &InFlight, arguments: #types) -> Result<#result, EarlyExit> { #body });
            Routine {
                path: this.define("queries", name, rest),
                needs: Needs { step: true, asks: true, ..Needs::default() },
            }
        })
    }

    /// The call gives the effect's result, or the host's reason for rejecting it.
    pub(super) fn call_effect(&mut self, id: EffectId, arguments: &[Expr]) -> TokenStream {
        let Routine { path, needs } = self.once(Purpose::Effect(id), |this| this.effect(id));
        let arguments =
            self.owned_arguments(self.machine[id].parameters.iter().map(|it| &it.field), arguments);
        self.scope.needs.include(&needs);
        let context = needs.context(true).1;
        quote!(#path(#context #(#arguments),*))
    }

    fn owned_parameters(&mut self, parameters: &[Parameter]) -> (Vec<Ident>, Vec<Repr>) {
        let declare = |parameter: &Parameter| {
            let repr = self.repr(&parameter.field.ty);
            (self.declare(parameter.local, repr.clone()), repr)
        };
        parameters.iter().map(declare).unzip()
    }

    fn effect(&mut self, id: EffectId) -> Routine {
        let (effect, variant) = (&self.machine[id], &self.names.effect_types[id.index()]);
        let (names, types) = self.owned_parameters(&effect.parameters);
        let needs = Needs { variables: true, step: true, asks: true, ..Needs::default() };
        let ((contract, then), needs) = self.apart(Scope { needs, ..Scope::default() }, |this| {
            let clauses = effect.clauses.iter().map(|clause| match clause {
                Clause::Require { condition, message } => this.require(condition, message),
                Clause::Needs(obligation) | Clause::Spends(_, obligation) => this.oblige(obligation),
            });
            let mut contract: TokenStream = clauses.collect();
            for clause in &effect.clauses {
                if let Clause::Spends(prop, _) = clause {
                    contract.extend(this.set_prop(*prop, quote!(None)));
                }
            }
            (contract, this.block(&effect.then, false))
        });
        let (result, value, checks) = match &effect.result {
            None => (quote!(()), quote!(()), quote!()),
            Some(ty) => {
                let outcome = Code::reference(quote!(outcome), self.repr(ty));
                let checks = self.validation(&outcome, ty, |reason| {
                    let message = format!("the result of `{}` {reason}", effect.name);
                    quote!(EarlyExit::in_doubt(#message))
                });
                let repr = &outcome.repr;
                (quote!(#repr), outcome.owned().tokens, checks)
            }
        };
        let (context, mismatch) =
            (needs.context(true).0, format!("the step ran `{}`, and this is not its result", effect.name));
        let arguments = tuple(&names);
        let proposal = self.changes_while_waiting().then(|| {
            let (name, copies) = (&effect.name, tuple(names.iter().map(|name| quote!(#name.clone()))));
            quote!(step.propose(|| (#name, #copies))?;)
        });
        let rest = quote!((#context #(#names: #types),*) -> Result<Result<#result, String>, EarlyExit> {
            #contract
            #proposal
            step.await_agreement()?;
            let outcome = match &step.effect {
                None => return Err(EarlyExit::Ask(HostQuestion::#variant(#arguments))),
                Some(Ok(EffectResult::#variant(outcome))) => outcome,
                Some(Ok(_)) => return Err(EarlyExit::in_doubt(#mismatch)),
                Some(Err(::vsm::EffectError::Rejected(operand))) => return Ok(Err(operand.clone())),
                Some(Err(operand)) => return Err(EarlyExit::in_doubt(operand.reason().to_owned())),
            };
            #checks
            #then
            Ok(Ok(#value))
        });
        Routine { path: self.define("effects", &effect.name, rest), needs }
    }

    /// All of a transition but its invariants. Its parameters are the context, the state's fields and its own.
    pub fn transition(&mut self, id: TransitionId) -> Routine {
        let (transition, shape) = (&self.machine[id], Shape::of(self, id));
        let (names, types) = self.owned_parameters(&transition.parameters);
        let mut needs = Needs::default();
        Stmt::walk(&transition.body, &mut |stmt| {
            if let StmtKind::Change(place, _) = &stmt.kind
                && let Root::Field(field) = place.root
            {
                needs.fields.insert(field, true);
            }
        });
        let (body, mut needs) =
            self.apart(Scope { needs, transition: Some(id), ..Scope::default() }, |this| {
                let mut body = this.admit_arguments(id);
                body.extend(transition.needs.iter().map(|obligation| this.oblige(obligation)));
                body.extend(shape.reply.as_ref().map(|reply| {
                    let repr = &reply.repr;
                    if reply.is_certain {
                        quote!(let mut reply: #repr;)
                    } else {
                        quote!(let mut reply: Option<#repr> = None;)
                    }
                }));
                body.extend(this.block(&transition.body, true));
                body
            });
        let is_timed =
            |state| self.machine.transitions_from(state).any(|it| self.machine[it].after.is_some());
        needs.clock |= transition.after.is_some() || shape.named_targets().any(is_timed);
        // A property reads a tally at the time of the last step, so every step must note its time.
        needs.clock |= self.has_tallies();
        needs.step |= needs.clock || self.machine.has_shared_variables();
        needs.variables = true;
        let (context, fields, exit) =
            (needs.context(true).0, self.field_parameters(&needs), shape.exit_type(self.names));
        let rest = quote!((#context #fields #(#names: #types),*) -> Result<#exit, EarlyExit> { #body });
        Routine { path: self.define("bodies", &transition.name, rest), needs }
    }

    /// Every argument is held to its type, and then each to its choices.
    fn admit_arguments(&mut self, id: TransitionId) -> TokenStream {
        let (parameters, mut checks) = (&self.machine[id].parameters, TokenStream::new());
        for Parameter { field, local, .. } in parameters {
            let argument = self.read(Root::Local(*local));
            checks.extend(self.validation(&argument, &field.ty, |reason| {
                let message = format!("args.{}: the value {reason}", field.json_name);
                quote!(EarlyExit::bad_input(#message))
            }));
        }
        for (position, parameter) in parameters.iter().enumerate() {
            let Some(choices) = &parameter.choices else { continue };
            let argument = self.read(Root::Local(parameter.local));
            let (items, place) = (self.items(choices), [index(id.index()), index(position)]);
            let repr = argument.repr.join(&items.item(quote!()).repr);
            let (all, argument) = (items.owned(&repr), argument.convert(&repr).borrowed());
            checks.extend(quote!(SOURCE.choose((#(#place),*), #argument, #all)?;));
        }
        checks
    }
}
