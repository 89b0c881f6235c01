//! Turns a machine into its flat [`Model`].
//!
//! Bodies come from the typed machine, statement by statement, and not from the prover's formulas. They keep
//! the author's names and order, and a verifier that accepts them has not relied on the prover's lowering.

mod collections;
mod data;
mod declarations;
mod expr;
mod frame;
mod helpers;
mod host;
mod invariant;
mod lemma;
mod names;
mod patterns;
mod premises;
mod stmt;
mod text;
mod value;

use std::collections::BTreeSet;

use declarations::{Declarations, Subject};
use frame::Frame;
use names::Names;
use value::Flat;
use vsm_core::Machine;
use vsm_core::model::{Expr, PredicateKind, QueryId, TransitionId};
use vsm_prove::lower::{Cell, Identities};
use vsm_prove::system::System;
use vsm_prove::{Finding, Induction, PropertyReport};

use crate::ExportError;
use crate::code::{Code, Operator, Statement, prune};
use crate::model::{Model, Origin, Transition, Witness};

/// The most operators, operands and items that translating one machine may come to.
pub const MAX_SIZE: usize = 2_000_000;

struct Translator<'m> {
    machine: &'m Machine,
    system: &'m System<'m>,
    /// Texts keep the identities that they have in the prover's lemmas.
    identities: Identities,
    fields: data::Fields,
    declarations: Declarations,
    frame: Frame,
    size: usize,
    /// The first expression that the model cannot hold.
    refusal: Option<ExportError>,
}

/// The machine must have passed [`check_variables`](crate::check_variables).
pub fn translate(
    Induction { system, lemmas, .. }: &Induction<'_>,
    findings: &[PropertyReport],
) -> Result<Model, ExportError> {
    let machine = system.machine;
    let mut translator = Translator {
        machine,
        system,
        identities: system.encoding.identities.clone(),
        fields: data::Fields::new(),
        declarations: Declarations::default(),
        frame: Frame::default(),
        size: 0,
        refusal: None,
    };
    // The names that reports show are handed out first.
    let names: Vec<_> =
        machine.transitions.iter().map(|each| translator.declarations.names.claim(&each.name)).collect();
    machine.state_ids().for_each(|state| drop(translator.state_constant(state)));
    translator.declare_data();
    let invariant = translator.invariant(lemmas);
    let of_kind = |kind| machine.predicates.iter().filter(move |predicate| predicate.kind == kind);
    let step_claims =
        of_kind(PredicateKind::EveryTransition).filter_map(|each| translator.claim_of(each)).collect();
    let transitions =
        machine.transition_ids().zip(names).map(|(id, name)| translator.transition(id, name)).collect();
    let witnesses = of_kind(PredicateKind::Reachable).map(|declared| Witness {
        name: translator.declarations.names.claim(&declared.name),
        property: declared.property,
        title: translator.title(declared.property),
        is_met: translator.is_met(declared),
        run: match &findings[declared.property.index()].finding {
            Finding::Reached(trace) => Some(trace.steps.iter().map(|step| step.call.transition).collect()),
            _ => None,
        },
    });
    let witnesses = witnesses.collect();
    if translator.size > MAX_SIZE {
        return Err(translator.refusal.unwrap_or_else(|| ExportError::TooLarge(machine.name.clone())));
    }

    let mut constants = std::mem::take(&mut translator.declarations.constants);
    constants.sort_by(|(a, _), (b, _)| a.cmp(b));
    let faults = constants.iter().filter_map(|(subject, constant)| match subject {
        Subject::Fault(property) => Some((constant.name.clone(), translator.title(*property))),
        _ => None,
    });
    let mut model = Model {
        name: machine.name.clone(),
        integer: "i64",
        faults: faults.collect(),
        constants: constants.into_iter().map(|(_, constant)| constant).collect(),
        structs: translator.declarations.structs,
        predicates: translator.declarations.predicates,
        helpers: translator.declarations.helpers,
        invariant,
        step_claims,
        transitions,
        witnesses,
        identities: translator.identities,
    };
    let narrow = (-i128::from(i64::MAX), i128::from(i64::MAX));
    let mut is_narrow = model.constants.iter().all(|each| Code::number(each.value).is_surely_within(narrow));
    model.for_each_expression(&mut |code| is_narrow &= code.is_surely_within(narrow));
    model.integer = if is_narrow { "i64" } else { "i128" };
    Ok(model)
}

impl Translator<'_> {
    /// Says whether the model is still within its limit.
    fn spend(&mut self, size: usize) -> bool {
        self.size = self.size.saturating_add(size);
        self.size <= MAX_SIZE
    }

    /// Gives up on the model, since `expr` is `what`.
    fn refuse(&mut self, expr: &Expr, what: &str) -> Flat {
        let what = format!("`{}`, {what}", self.machine.sources.quote(expr.span));
        self.refusal.get_or_insert_with(|| ExportError::unsupported(self.machine, expr.span, what));
        self.spend(usize::MAX);
        Flat::Absent
    }

    fn transition(&mut self, id: TransitionId, name: String) -> Transition {
        let mut frame = self.function(id, &name, BTreeSet::new());
        // Only a query that is asked in several ways needs its answers compared, and that shows only now.
        let mut asked = BTreeSet::new();
        let repeated: BTreeSet<_> =
            frame.questions.iter().map(|each| each.query).filter(|&id| !asked.insert(id)).collect();
        if !repeated.is_empty() {
            frame = self.function(id, &name, repeated);
        }
        let mut body = [frame.prologue, frame.statements].concat();
        prune(&mut body, None);
        Transition { name, id, inputs: frame.inputs, body }
    }

    fn function(&mut self, id: TransitionId, name: &str, remembered: BTreeSet<QueryId>) -> Frame {
        let (declared, is_start) = (&self.machine[id], id == TransitionId::START);
        self.frame = Frame::default();
        self.frame.is_program = true;
        let confirmers = [None].into_iter().chain(self.machine.confirming_roles().into_iter().map(Some));
        let confirmed: Vec<_> = confirmers.map(|role| self.confirmed_name(role)).collect();
        // Verus expands `ensures` into a call of the function, which no parameter may hide.
        self.frame.names =
            Names::beside(&confirmed.iter().map(String::as_str).chain([name]).collect::<Vec<_>>());
        self.frame.data = Some(Code::mutable("s", None));
        (self.frame.is_start, self.frame.range, self.frame.remembered) =
            (is_start, Some(declared.range), remembered);
        let data = if is_start { self.initial_data() } else { data::before() };
        for (name, value) in
            [("s", data)].into_iter().chain(confirmed.iter().map(|name| (name.as_str(), Code::truth(false))))
        {
            self.frame.prologue.push(Statement::Let { name: name.to_owned(), is_mutable: true, value });
        }
        for (position, parameter) in declared.parameters.iter().enumerate() {
            let argument = self.input(Origin::Argument(position), &parameter.field.name, &parameter.field.ty);
            self.frame.bindings.insert(parameter.local, argument);
        }

        if !is_start {
            let is_source = self.is_in(&declared.sources);
            self.require(&is_source, |_| {});
        }
        self.advance_clock(declared.after);
        for parameter in &declared.parameters {
            if let Some(choices) = &parameter.choices {
                let (choices, argument) = (self.value(choices), self.read(Cell::Local(parameter.local)));
                let is_offered = self.contains(&choices, &argument);
                self.require(&is_offered, |_| {});
            }
        }
        declared.needs.iter().for_each(|obligation| self.oblige(obligation));
        self.block(&declared.body);
        // Every path ends in a `goto`, but Rust may not see that a `match` had an arm for every value.
        self.demand_in_range(&Code::truth(false));
        std::mem::take(&mut self.frame)
    }

    /// A machine that never reads the clock has none, and its timers can always have waited.
    fn advance_clock(&mut self, delay: Option<i64>) {
        if !self.fields.contains_key(&Cell::Clock) {
            return;
        }
        let (now, last) = (
            self.input(Origin::Now, "now", &self.type_of(Cell::Clock)).code(),
            self.read(Cell::Clock).code(),
        );
        self.branch(&now.compare(Operator::Greater, &last), |this| this.assign(last.clone(), now), |_| {});
        if let Some(delay) = delay {
            let due = self.read(Cell::Entered).code().add(&Code::number(delay.into()));
            self.require(&last.compare(Operator::AtLeast, &due), |_| {});
        }
    }
}
