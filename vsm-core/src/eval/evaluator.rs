//! The evaluator's working state, and the order in which a step's parts run.

use std::borrow::Cow;
use std::cell::RefCell;

use super::{
    Answers, Breach, Call, Commit, Configuration, Confirmation, Fault, Outcome, Question, Refusal,
    RefusalCode, Trail,
};
use crate::model::{
    EffectId, Expr, LocalId, Machine, Obligation, Parameter, Predicate, PredicateKind, PropId, PropertyId,
    Root, StateId, Target, Template, TemplatePart, VariableId,
};
use crate::show::{self, Outline};
use crate::value::Value;

pub(super) struct Evaluator<'a> {
    pub machine: &'a Machine,
    /// The configuration as the step has changed it so far.
    pub data: Cow<'a, Configuration>,
    /// What `at` sees: `None` during `start`.
    pub at: Option<StateId>,
    pub before: Option<&'a Configuration>,
    pub is_in_old: bool,
    pub is_explaining: bool,
    pub step: Option<(&'a Call, &'a Answers)>,
    /// What `caller()` gives where there is no step.
    pub caller: Option<&'a str>,
    /// Innermost last.
    pub locals: Vec<(LocalId, Value)>,
    /// What may not be read, when looking ahead without all the facts.
    pub unknown: Vec<Unknown>,
    /// The property that a fault in an expression breaks.
    pub range: PropertyId,
    pub confirmations: Vec<Confirmation>,
    pub reply: Option<Value>,
    pub failed: Option<String>,
    /// The keys of open collections that the step has written, and whether it has cleared one.
    pub touched: Vec<(VariableId, Value)>,
    pub has_cleared: bool,
    /// Where to note the way taken, for a test's coverage.
    pub trail: Option<&'a RefCell<Trail>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unknown {
    Root(Root),
    Prop(PropId),
    State,
}

/// Why evaluation did not give a value.
pub(super) enum Stop {
    Refused(Refusal),
    Fault(Breach),
    Ask(Question),
    /// Something was read that has no value here.
    Unknown,
    /// The answer depends on keys that a partial collection does not have.
    Unvisited,
}

pub(super) type Eval<T> = Result<T, Box<Stop>>;

impl Stop {
    pub fn refused(refusal: Refusal) -> Box<Self> {
        Box::new(Self::Refused(refusal))
    }

    pub fn unknown() -> Box<Self> {
        Box::new(Self::Unknown)
    }
}

impl<'a> Evaluator<'a> {
    pub fn for_constants(machine: &'a Machine) -> Self {
        Self::on(machine, Cow::Owned(Configuration::empty()))
    }

    #[inline]
    fn on(machine: &'a Machine, data: Cow<'a, Configuration>) -> Self {
        Self {
            machine,
            data,
            at: None,
            before: None,
            is_in_old: false,
            is_explaining: false,
            step: None,
            caller: None,
            locals: Vec::new(),
            unknown: Vec::new(),
            range: PropertyId::new(0),
            confirmations: Vec::new(),
            reply: None,
            failed: None,
            touched: Vec::new(),
            has_cleared: false,
            trail: None,
        }
    }

    pub fn between_steps(machine: &'a Machine, configuration: &'a Configuration) -> Self {
        Self { at: Some(configuration.state), ..Self::on(machine, Cow::Borrowed(configuration)) }
    }

    /// Before `start` there is no configuration, and only constants can be read.
    pub fn outside_steps(machine: &'a Machine, configuration: Option<&'a Configuration>) -> Self {
        configuration.map_or_else(|| Self::for_constants(machine), |it| Self::between_steps(machine, it))
    }

    #[inline]
    pub fn for_step(
        machine: &'a Machine,
        from: Option<&'a Configuration>,
        call: &'a Call,
        answers: &'a Answers,
    ) -> Self {
        let (from, shared) = if call.is_start() { (None, from) } else { (from, None) };
        let fresh = || {
            let mut initial = Configuration::initial(machine);
            shared.into_iter().for_each(|shared| initial.take_shared(machine, shared));
            Cow::Owned(initial)
        };
        Self {
            at: from.map(|configuration| configuration.state),
            before: from,
            step: Some((call, answers)),
            range: machine[call.transition].range,
            ..Self::on(machine, from.map_or_else(fresh, Cow::Borrowed))
        }
    }

    /// Takes an admitted call through its choices, `needs`, body, invariants and confirmations. Gives the
    /// invariants that it breaks.
    pub fn run(&mut self, call: &Call) -> Eval<Vec<Breach>> {
        let transition = &self.machine[call.transition];
        self.bind_arguments(&transition.parameters, &call.arguments)?;
        for obligation in &transition.needs {
            self.oblige(obligation)?;
        }
        let (target, fields) = self.block(&transition.body)?.ok_or_else(Stop::unknown)?;
        self.trail.inspect(|trail| trail.borrow_mut().target = Some(target));
        let now = self.time();
        let data = self.data.to_mut();
        data.now = now;
        if let Target::State(state) = target {
            (data.state, data.fields, data.entered) = (state, fields, now);
        }
        self.at = Some(data.state);
        let breaches = self.judge_predicates(|_| true)?;
        if breaches.is_empty() {
            self.await_agreement(|| None)?;
        }
        Ok(breaches)
    }

    /// Of a step that has [run](Self::run) to its end.
    #[inline]
    pub fn into_outcome(self, breaches: Vec<Breach>) -> Outcome {
        let configuration = self.data.into_owned();
        if breaches.is_empty() {
            Outcome::Ok(Commit { configuration, reply: self.reply, failed: self.failed })
        } else {
            Outcome::Fault(Fault { breaches, attempted: Some(configuration) })
        }
    }

    fn bind_arguments(&mut self, parameters: &[Parameter], arguments: &[Value]) -> Eval<()> {
        let mut problems = Vec::new();
        for (parameter, argument) in parameters.iter().zip(arguments) {
            if let Some(expr) = &parameter.choices {
                match self.value(expr) {
                    Ok(choices) if choices.parts().contains(argument) => {}
                    Ok(choices) => problems.push(outside_choices(parameter, &choices)),
                    Err(stop) if problems.is_empty() => return Err(stop),
                    // The call is refused already; later choices only make the message more complete.
                    Err(_) => {}
                }
            }
            self.locals.push((parameter.local, argument.clone()));
        }
        if problems.is_empty() {
            return Ok(());
        }
        Err(Stop::refused(Refusal::new(RefusalCode::BadInput, problems.join("; "))))
    }

    /// A `reachable` cannot be broken by a step, but evaluating it can fault.
    pub fn judge_predicates(&mut self, is_wanted: impl Fn(&Predicate) -> bool) -> Eval<Vec<Breach>> {
        let mut breaches = Vec::new();
        for predicate in &self.machine.predicates {
            let is_asked = predicate.kind != PredicateKind::EveryTransition || self.before.is_some();
            if !is_asked || !is_wanted(predicate) || !predicate.applies_in(self.data.state) {
                continue;
            }
            self.range = predicate.range;
            self.locals.clear();
            match self.holds_as_far_as_known(&predicate.condition, Some(predicate)).map_err(|stop| *stop) {
                Ok(false) if predicate.kind != PredicateKind::Reachable => {
                    breaches.push(self.falsehood(predicate.property, &predicate.condition));
                }
                Ok(_) => {}
                Err(Stop::Fault(breach)) => breaches.push(breach),
                Err(stop) => return Err(Box::new(stop)),
            }
        }
        Ok(breaches)
    }

    pub fn oblige(&mut self, obligation: &Obligation) -> Eval<()> {
        if self.holds_as_far_as_known(&obligation.condition, None)? {
            return Ok(());
        }
        Err(Box::new(Stop::Fault(self.falsehood(obligation.property, &obligation.condition))))
    }

    /// Asks about the `confirm`s passed so far, unless they have all been agreed to.
    pub fn await_agreement(&self, effect: impl FnOnce() -> Option<(EffectId, Vec<Value>)>) -> Eval<()> {
        let agreed = &self.answers()?.agreed;
        if self.confirmations.iter().all(|text| agreed.contains(text)) {
            return Ok(());
        }
        Err(Box::new(Stop::Ask(Question::Confirm { texts: self.confirmations.clone(), effect: effect() })))
    }

    pub fn call(&self) -> Eval<&'a Call> {
        self.step.map(|(call, _)| call).ok_or_else(Stop::unknown)
    }

    pub fn answers(&self) -> Eval<&'a Answers> {
        self.step.map(|(_, answers)| answers).ok_or_else(Stop::unknown)
    }

    /// Runs `evaluate`, then forgets the locals that it bound.
    pub fn scoped<T>(&mut self, evaluate: impl FnOnce(&mut Self) -> T) -> T {
        let depth = self.locals.len();
        let result = evaluate(self);
        self.locals.truncate(depth);
        result
    }

    pub fn values(&mut self, exprs: &[Expr]) -> Eval<Vec<Value>> {
        let mut values = Vec::with_capacity(exprs.len());
        for expr in exprs {
            values.push(self.value(expr)?);
        }
        Ok(values)
    }

    /// The text of a refusal.
    pub fn render(&mut self, template: &Template) -> Eval<String> {
        self.fill(template, |_, value| value.in_prose())
    }

    /// The text of a confirmation or a prompt.
    pub fn render_question(&mut self, template: &Template) -> Eval<String> {
        let machine = self.machine;
        self.fill(template, |expr, value| match show::is_authors_text(machine, expr) {
            true => value.in_prose(),
            false => value.in_question(),
        })
    }

    fn fill(&mut self, template: &Template, write: impl Fn(&Expr, Outline) -> String) -> Eval<String> {
        let mut rendered = String::new();
        for part in &template.parts {
            match part {
                TemplatePart::Text(text) => rendered.push_str(text),
                TemplatePart::Value(expr) => {
                    rendered += &write(expr, Outline::of(&self.value(expr)?, &expr.ty))
                }
            }
        }
        Ok(rendered)
    }
}

fn outside_choices(parameter: &Parameter, choices: &Value) -> String {
    let field = &parameter.field;
    let spelt = choices.parts().iter().map(|choice| choice.to_json(&field.ty).to_string());
    match choices.parts() {
        [] => format!("args.{}: there is nothing to choose from at present", field.json_name),
        _ => format!("args.{}: expected {}", field.json_name, show::alternatives(spelt)),
    }
}
