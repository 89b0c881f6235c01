//! One try at a transition from one state: its body, the invariants, and undoing it all if either stops.

use std::collections::HashMap;

use proc_macro2::TokenStream;
use quote::quote;
use vsm_core::model::{PredicateKind, StateId, Target, TransitionId};

use super::Shape;
use crate::machine::body::{Needs, Routine, Writer};
use crate::machine::code::{Code, index};
use crate::machine::names;
use crate::machine::repr::Width;

/// The private functions that steps are made of.
pub struct Routines {
    pub predicates: Vec<Routine>,
    bodies: Vec<Routine>,
    /// By state, and by whether it is `start` that enters it. Absent where there is nothing to check.
    invariants: HashMap<(StateId, bool), Routine>,
}

impl Routines {
    pub fn new(writer: &mut Writer<'_>) -> Self {
        let machine = writer.machine;
        let predicates = (0..machine.predicates.len()).map(|position| writer.predicate(position)).collect();
        let bodies = machine.transition_ids().map(|id| writer.transition(id)).collect();
        let mut routines = Self { predicates, bodies, invariants: HashMap::new() };
        let entered_by_start: Vec<_> = Shape::of(writer, TransitionId::START).named_targets().collect();
        let entries = machine
            .state_ids()
            .map(|id| (id, false))
            .chain(entered_by_start.into_iter().map(|id| (id, true)));
        for (state, is_start) in entries {
            let routine = routines.invariants_of(writer, state, is_start);
            routines.invariants.extend(routine.map(|routine| ((state, is_start), routine)));
        }
        routines
    }

    /// Whether instances must keep the times of their last step and last change of state.
    pub fn use_clock(&self) -> bool {
        self.bodies.iter().chain(&self.predicates).any(|routine| routine.needs.clock)
    }

    /// What the transition takes from outside, with the invariants of wherever it may lead.
    pub fn needs(&self, writer: &Writer<'_>, id: TransitionId, source: Option<StateId>) -> Needs {
        let mut needs = self.bodies[id.index()].needs.clone();
        for check in writer.machine[id].targets.iter().filter_map(|&target| self.check_of(target, source)) {
            needs.include(&check.needs);
        }
        needs
    }

    fn check_of(&self, target: Target, source: Option<StateId>) -> Option<&Routine> {
        let state = if let Target::State(state) = target { state } else { source? };
        self.invariants.get(&(state, source.is_none()))
    }

    fn invariants_of(&self, writer: &mut Writer<'_>, state: StateId, is_start: bool) -> Option<Routine> {
        let (machine, mut needs, mut checks) = (writer.machine, Needs::default(), Vec::new());
        for (predicate, routine) in machine.predicates.iter().zip(&self.predicates) {
            let is_asked = match predicate.kind {
                PredicateKind::Always => true,
                PredicateKind::EveryTransition => !is_start,
                PredicateKind::Reachable => routine.needs.faults,
            };
            if !is_asked || !predicate.applies_in(state) {
                continue;
            }
            needs.include(&routine.needs);
            let (name, holds) =
                (&predicate.name, writer.call_in_state(routine, Some(state), &quote!(state), quote!()));
            let holds = match routine.needs.can_stop() {
                true => quote!(#holds.map_err(|operand| EarlyExit::broken("range", #name, operand))?),
                false => holds,
            };
            let site = writer.site(predicate.condition.span, "is false");
            checks.push(match predicate.kind {
                // A step cannot break it, but evaluating it can fault.
                PredicateKind::Reachable => quote!(#holds;),
                _ => quote!(if !#holds { return Err(EarlyExit::broken("invariant", #name, #site)); }),
            });
        }
        if checks.is_empty() {
            return None;
        }
        let name = &writer.names.states[state.index()];
        let at = std::mem::take(&mut needs.at).then(|| quote!(let at = Some(StateName::#name);));
        needs.fields.clear();
        let context = needs.context(false).0;
        let rest = quote!((#context state: &#name) -> Result<(), EarlyExit> {
            #at
            #(#checks)*
            Ok(())
        });
        let label = format!(
            "{}_{}",
            if is_start { "started_in" } else { "in" },
            names::snake(&machine[state].name, "")
        );
        Some(Routine { path: writer.define("invariants", &label, rest), needs })
    }

    /// A function of the token, the step if it needs one, and the arguments. For `start` the token is `()`.
    pub fn attempt(&self, writer: &mut Writer<'_>, id: TransitionId, source: Option<StateId>) -> Routine {
        let (machine, names, shape) = (writer.machine, writer.names, Shape::of(writer, id));
        let (transition, needs, body) =
            (&machine[id], self.needs(writer, id, source), &self.bodies[id.index()]);
        let source_name = source.map(|state| &names.states[state.index()]);
        let (parameters, types): (Vec<_>, Vec<_>) = transition
            .parameters
            .iter()
            .map(|it| (names::local(&it.field.name), writer.repr(&it.field.ty)))
            .unzip();

        let (token, variables, at) = match source_name {
            Some(name) => {
                (quote!(Established<#name>), quote!(token.variables), quote!(Some(StateName::#name)))
            }
            None => (quote!(()), quote!(initial), quote!(None)),
        };
        let initial = source.is_none().then(|| self.initial_variables(writer));
        let at_binding = (needs.at || needs.before).then(|| quote!(let at = #at;));
        let before = needs.before.then(|| quote!(let before = &Snapshot::of(&#variables, at);));
        let (save, restore) =
            if source.is_some() { undoing(writer, &body.needs) } else { Default::default() };
        let admission = admission(writer, id, &needs);
        let call = writer.call_in_state(body, source, &quote!(token.state), quote!(#(#parameters),*));
        let (exit, reply) =
            if shape.reply.is_some() { (quote!((exit, reply)), true) } else { (quote!(exit), false) };
        let checks = self.checks(writer, &shape, source);
        let agreement = needs.asks.then(|| quote!(step.await_agreement()?;));
        let commits = shape.targets.iter().map(|&target| {
            let is_named = target != Target::Stay;
            let pattern = shape.exit(names, target, is_named.then(|| quote!(state)));
            let token =
                if is_named { quote!(Established { variables: #variables, state }) } else { quote!(token) };
            let (next, entered, last_step) =
                (shape.next(names, target, token), &names.entered, &names.last_step);
            let times = [needs.clock.then_some(last_step), (needs.clock && is_named).then_some(entered)]
                .into_iter()
                .flatten();
            let (pattern, next) =
                if reply { (quote!((#pattern, reply)), quote!((#next, reply))) } else { (pattern, next) };
            match needs.clock {
                true => quote!(Ok(#pattern) => { #(#variables.#times = step.now();)* Ok(#next) }),
                false => quote!(Ok(#pattern) => Ok(#next),),
            }
        });
        let (step, next) =
            (needs.step.then(|| quote!(step: &mut InFlight,)), shape.next_type(names, source_name));
        let owner = &machine[transition.range].name;
        let rest = quote!((mut token: #token, #step #(#parameters: #types),*) -> Result<#next, (#token, EarlyExit)> {
            #initial
            #at_binding
            #before
            #save
            let variables = &mut #variables;
            let ended = (|| -> Result<_, EarlyExit> {
                #admission
                let #exit = #call?;
                #checks
                #agreement
                Ok(#exit)
            })();
            match ended {
                #(#commits)*
                Err(stop) => {
                    #restore
                    Err((token, stop.blame(#owner)))
                }
            }
        });
        let from = source
            .map(|state| format!("_from_{}", names::snake(&machine[state].name, "")))
            .unwrap_or_default();
        Routine { path: writer.define("attempts", &format!("{}{from}", transition.name), rest), needs }
    }

    fn checks(&self, writer: &Writer<'_>, shape: &Shape, source: Option<StateId>) -> TokenStream {
        let arms = shape.targets.iter().map(|&target| {
            let state = if target == Target::Stay { quote!(&token.state) } else { quote!(state) };
            let check = self.check_of(target, source).map(|Routine { path, needs }| {
                let context = needs.context(false).1;
                quote!(#path(#context #state)?)
            });
            (shape.exit(writer.names, target, (target != Target::Stay).then_some(state)), check)
        });
        match &arms.collect::<Vec<_>>()[..] {
            arms if arms.iter().all(|(_, check)| check.is_none()) => quote!(),
            [(_, check)] if shape.targets == [Target::Stay] => quote!(#check;),
            [(_, check)] => quote!(let state = &exit; #check;),
            arms => {
                let arms = arms.iter().map(|(pattern, check)| match check {
                    Some(check) => quote!(#pattern => #check,),
                    None => quote!(#pattern => {}),
                });
                quote!(match &exit { #(#arms)* })
            }
        }
    }

    fn initial_variables(&self, writer: &Writer<'_>) -> TokenStream {
        let (machine, names) = (writer.machine, writer.names);
        let values = machine.variables.iter().map(|variable| {
            let (field, repr) = (&variable.field, writer.repr(&variable.field.ty));
            let value = field.default.clone().unwrap_or_else(|| Writer::placeholder(&field.ty));
            writer.literal(&value, &field.ty, &repr, false)
        });
        let (variables, props) = (&names.variables, &names.held_props);
        let times = [&names.last_step, &names.entered].into_iter().filter(|_| self.use_clock());
        quote!(let mut initial = Variables { #(#variables: #values,)* #(#props: None,)* #(#times: 0,)* sealed: () };)
    }
}

/// The checks that come before the arguments'.
fn admission(writer: &Writer<'_>, id: TransitionId, needs: &Needs) -> TokenStream {
    let (transition, last_step, entered) =
        (&writer.machine[id], &writer.names.last_step, &writer.names.entered);
    let last_step = if needs.clock { quote!(variables.#last_step) } else { quote!(0) };
    let admit = (needs.clock || needs.caller).then(|| quote!(step.admit(#last_step)?;));
    let due = transition.after.map(|delay| {
        let (name, delay) = (&transition.json_name, Code::integer(delay.into(), Width::I64, false));
        quote!(step.require_due(#name, variables.#entered.saturating_add(#delay))?;)
    });
    quote!(#admit #due)
}

/// The statements that copy what a body may change, and those that put it back.
fn undoing(writer: &Writer<'_>, needs: &Needs) -> (TokenStream, TokenStream) {
    let data = needs.changes.iter().map(|&datum| {
        let name = writer.datum_name(datum);
        (quote!(token.variables.#name), writer.datum_type(datum).1)
    });
    let changed = needs.fields.iter().filter(|(_, is_changed)| **is_changed);
    let fields = changed.filter_map(|(&id, _)| writer.state_field(id)).map(|field| {
        let name = names::member(&field.name);
        (quote!(token.state.#name), writer.repr(&field.ty).is_copy())
    });
    let (places, copies): (Vec<_>, Vec<_>) = data
        .chain(fields)
        .map(|(place, is_copy)| (place.clone(), if is_copy { place } else { quote!(#place.clone()) }))
        .unzip();
    let positions = (0..places.len()).map(index);
    let save = (!places.is_empty()).then(|| quote!(let saved = (#(#copies,)*);));
    (quote!(#save), quote!(#(#places = saved.#positions;)*))
}
