//! One try at a transition from one state: its body, the invariants, and undoing it all if either stops.

use std::collections::HashMap;

use proc_macro2::TokenStream;
use quote::quote;
use vsm_core::model::{PredicateKind, StateId, Target, TransitionId};

use super::{Shape, sharing};
use crate::machine::body::{Datum, Needs, Routine, Writer};
use crate::machine::code::{Code, index};
use crate::machine::names;
use crate::machine::repr::Width;

/// The private functions that steps are made of.
pub struct Routines {
    pub predicates: Vec<Routine>,
    bodies: Vec<Routine>,
    /// The predicates as a step checks them.
    in_steps: Vec<Routine>,
    /// Absent where there is nothing to check.
    invariants: HashMap<(StateId, Cause), Routine>,
    /// The functions that make an instance's `rt::Check`, for the states that need one.
    checks: HashMap<StateId, TokenStream>,
}

/// What makes an instance's invariants be checked.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Cause {
    Start,
    Transition,
    OtherInstance,
}

impl Routines {
    pub fn new(writer: &mut Writer<'_>) -> Self {
        let machine = writer.machine;
        let predicates: Vec<_> =
            (0..machine.predicates.len()).map(|position| writer.predicate(position)).collect();
        let in_steps = (predicates.iter().enumerate())
            .map(|(position, whole)| writer.predicate_in_step(position).unwrap_or_else(|| whole.clone()))
            .collect();
        let bodies = machine.transition_ids().map(|id| writer.transition(id)).collect();
        let (invariants, checks) = Default::default();
        let mut routines = Self { predicates, bodies, in_steps, invariants, checks };
        let mut entries: Vec<_> = machine.state_ids().map(|id| (id, Cause::Transition)).collect();
        entries.extend(Shape::of(writer, TransitionId::START).named_targets().map(|id| (id, Cause::Start)));
        if sharing::checks_others(writer) {
            entries.extend(machine.state_ids().map(|id| (id, Cause::OtherInstance)));
        }
        for (state, cause) in entries {
            let Some(routine) = routines.invariants_of(writer, state, cause) else { continue };
            if cause == Cause::OtherInstance {
                let check = sharing::instance_check(writer, state, &routine, routines.use_clock());
                routines.checks.insert(state, check);
            }
            routines.invariants.insert((state, cause), routine);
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
        self.invariants.get(&(state, if source.is_none() { Cause::Start } else { Cause::Transition }))
    }

    fn invariants_of(&self, writer: &mut Writer<'_>, state: StateId, cause: Cause) -> Option<Routine> {
        let (machine, mut needs, mut checks) = (writer.machine, Needs::default(), Vec::new());
        for (predicate, routine) in machine.predicates.iter().zip(&self.in_steps) {
            let is_asked = match predicate.kind {
                PredicateKind::Always => true,
                PredicateKind::EveryTransition => cause != Cause::Start,
                PredicateKind::Reachable => routine.needs.faults,
            };
            let is_affected = cause != Cause::OtherInstance || predicate.binds_others;
            if !is_asked || !is_affected || !predicate.applies_in(state) {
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
        let prefix = match cause {
            Cause::Start => "started_in",
            Cause::Transition => "in",
            Cause::OtherInstance => "other_in",
        };
        let label = format!("{prefix}_{}", names::snake(&machine[state].name, ""));
        Some(Routine { path: writer.define("invariants", &label, rest), needs })
    }

    /// A function of the token, the step if it needs one, and the arguments. For `start` the token is `()`,
    /// and any handle comes before the arguments.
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
        let before = needs.before.then(|| snapshot(writer, &variables));
        let (save, restore) = undoing(writer, &body.needs, source.is_none());
        let sharing::Locking { parameter: handle, lock, check_others, hold } =
            sharing::Locking::of(writer, id, source);
        let admission = admission(writer, id, &needs);
        let call = writer.call_in_state(body, source, &quote!(token.state), quote!(#(#parameters),*));
        let (exit, reply) =
            if shape.reply.is_some() { (quote!((exit, reply)), true) } else { (quote!(exit), false) };
        let checks = self.checks(writer, &shape, source);
        let proposal = writer.changes_while_waiting().then(|| quote!(step.propose(|| ())?;));
        let agreement = needs.asks.then(|| quote!(#proposal step.await_agreement()?;));
        let commits = shape.targets.iter().map(|&target| {
            let is_named = target != Target::Stay;
            let pattern = shape.exit(names, target, is_named.then(|| quote!(state)));
            let handle = machine.has_shared_variables().then(|| quote!(shared: handle.clone()));
            let token = match is_named {
                true => quote!(Established { variables: #variables, state, #handle }),
                false => quote!(token),
            };
            let next = shape.next(names, target, token);
            let (pattern, next) =
                if reply { (quote!((#pattern, reply)), quote!((#next, reply))) } else { (pattern, next) };
            let commit = self.commit(writer, &needs, &variables, source, target);
            quote!(Ok(#pattern) => { #commit Ok(#next) })
        });
        let (step, next) =
            (needs.step.then(|| quote!(step: &mut InFlight,)), shape.next_type(names, source_name));
        let owner = &machine[transition.range].name;
        let rest = quote!((mut token: #token, #step #handle #(#parameters: #types),*) -> Result<#next, (#token, EarlyExit)> {
            #lock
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
                #check_others
                Ok(#exit)
            })();
            match ended {
                #(#commits)*
                Err(stop) => {
                    #restore
                    #hold
                    Err((token, stop.blame(#owner)))
                }
            }
        });
        let from = source
            .map(|state| format!("_from_{}", names::snake(&machine[state].name, "")))
            .unwrap_or_default();
        Routine { path: writer.define("attempts", &format!("{}{from}", transition.name), rest), needs }
    }

    /// The statements that note a step which has passed every check.
    fn commit(
        &self,
        writer: &Writer<'_>,
        needs: &Needs,
        variables: &TokenStream,
        source: Option<StateId>,
        target: Target,
    ) -> TokenStream {
        let is_open = |datum: &&Datum| matches!(datum, Datum::Variable(id) if writer.machine[*id].field.ty.as_open().is_some());
        let open = needs.changes.iter().filter(is_open).map(|&datum| writer.place_of(datum, variables));
        let mut commit = quote!(#(#open.end_step();)*);
        if needs.clock {
            let (last_step, entered) = (writer.last_step(variables), &writer.names.entered);
            commit.extend(quote!(#last_step = #last_step.max(step.now());));
            commit.extend((target != Target::Stay).then(|| quote!(#variables.#entered = step.now();)));
        }
        if sharing::checks_others(writer) {
            let (id, state) = match target {
                Target::State(id) => (Some(id), quote!(state)),
                Target::Stay => (source, quote!(token.state)),
            };
            let check = id.and_then(|id| self.checks.get(&id));
            let check = check.map_or(quote!(None), |path| quote!(Some(#path(&#variables, &#state))));
            let position = &writer.names.position;
            commit.extend(quote!(instances.record(#variables.#position, #check);));
        }
        commit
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
        let own = machine.variables.iter().zip(&names.variables).filter(|(variable, _)| !variable.is_shared);
        let (variables, values): (Vec<_>, Vec<_>) =
            own.map(|(variable, name)| (name, writer.initial_value(&variable.field))).unzip();
        let props = &names.held_props;
        let position = sharing::checks_others(writer).then_some(&names.position).into_iter();
        let times = [&names.last_step, &names.entered].into_iter().filter(|_| self.use_clock());
        quote!(let mut initial = Variables {
            #(#variables: #values,)*
            #(#props: None,)*
            #(#times: 0,)*
            #(#position: instances.next_position(),)*
            sealed: ()
        };)
    }
}

fn snapshot(writer: &Writer<'_>, variables: &TokenStream) -> TokenStream {
    let last_step = &writer.names.last_step;
    match (writer.machine.has_shared_variables(), writer.has_tallies()) {
        (false, _) => quote!(let before = &Snapshot::of(&#variables, at);),
        (true, false) => quote!(let before = &Snapshot::of(&#variables, shared, at);),
        (true, true) => quote! {
            let before =
                &Snapshot { #last_step: step.time_before(shared.#last_step), ..Snapshot::of(&#variables, shared, at) };
        },
    }
}

/// The checks that come before the arguments'.
fn admission(writer: &Writer<'_>, id: TransitionId, needs: &Needs) -> TokenStream {
    let (transition, entered) = (&writer.machine[id], &writer.names.entered);
    let last_step = if needs.clock { writer.last_step(&quote!(variables)) } else { quote!(0) };
    let admit = (needs.clock || needs.caller).then(|| quote!(step.admit(#last_step)?;));
    let due = transition.after.map(|delay| {
        let (name, delay) = (&transition.json_name, Code::integer(delay.into(), Width::I64, false));
        quote!(step.require_due(#name, variables.#entered.saturating_add(#delay))?;)
    });
    let time = needs.time.then(|| quote!(let step_time = step.now();));
    quote!(#admit #due #time)
}

/// The statements that copy what a body may change, and those that put it back.
fn undoing(writer: &Writer<'_>, needs: &Needs, is_start: bool) -> (TokenStream, TokenStream) {
    let data = needs.changes.iter().filter(|&&datum| !is_start || writer.is_shared(datum));
    let data =
        data.map(|&datum| (writer.place_of(datum, &quote!(token.variables)), writer.datum_type(datum).1));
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
