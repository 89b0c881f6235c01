//! `test` and `setup` items. They are checked last, against a finished machine, which they leave as it is.

use vsm_core::eval::RefusalCode;
use vsm_core::json::{Json, Reader};
use vsm_core::model::{Expr, HostCallId, QueryId, StateId, Target, TransitionId};
use vsm_core::types::{Field, NumberType, TextType, Unit};
use vsm_core::{Span, Type, Value};

use super::Checker;
use super::expressions::{exactly, literal};
use super::facts::Site;
use super::scope::Bindings;
use super::sizes::lengths;
use crate::diagnostic::{Code, listed};
use crate::syntax::ast::{self, ItemKind, Name};
use crate::syntax::tests as written;
use crate::testing::{Call, Expectation, HostPattern, Test, TestAction, TestActionKind};

/// The refusals that a call can meet without a server.
pub const REFUSALS: [RefusalCode; 9] = {
    use RefusalCode::*;
    [Guard, WrongState, WrongRole, BadInput, NotDue, Declined, EffectFailed, HostError, UnknownInstance]
};

impl<'a> Checker<'a> {
    /// The steps of the `setup`, and the tests.
    pub(super) fn tests(&mut self, items: &[&'a ast::Item]) -> (Vec<TestAction>, Vec<Test>) {
        let setup = items.iter().find_map(|item| match &item.kind {
            ItemKind::Setup(setup) => Some(setup),
            _ => None,
        });
        let tests = items.iter().filter_map(|item| match &item.kind {
            ItemKind::Test(test) => Some(test),
            _ => None,
        });
        self.distinct(tests.clone().map(|test| &test.name));
        let (shared, names) = setup.map(|setup| self.setup(setup)).unwrap_or_default();
        let check = |test: &'a written::Test| {
            let steps = self.in_fresh_scope(&test.name, |checker| {
                checker.scope.is_in_test = true;
                checker.scope.bindings.clone_from(&names);
                checker.steps(&test.steps)
            });
            Test { name: test.name.text.clone(), span: test.name.span, steps }
        };
        (shared, tests.map(check).collect())
    }

    /// It takes no step and leaves the clock alone, so a saved counterexample means the same after it.
    fn setup(&mut self, setup: &'a written::Test) -> (Vec<TestAction>, Bindings<'a>) {
        use written::TestStatementKind::{Answer, Let, Reject};
        for step in setup.steps.iter().filter(|step| !matches!(step.kind, Let(..) | Answer(..) | Reject(..)))
        {
            let help = "`setup` has `let`, `answer` and `reject`; move this into the tests";
            self.complain(Code::MisplacedStatement, step.span, "this step cannot go in `setup`", help);
        }
        self.in_fresh_scope(&setup.name, |checker| {
            checker.scope.is_in_test = true;
            (checker.steps(&setup.steps), checker.scope.bindings.clone())
        })
    }

    fn steps(&mut self, steps: &'a [written::TestStatement]) -> Vec<TestAction> {
        steps
            .iter()
            .filter_map(|step| Some(TestAction { kind: self.step(&step.kind)?, span: step.span }))
            .collect()
    }

    fn step(&mut self, step: &'a written::TestStatementKind) -> Option<TestActionKind> {
        Some(match step {
            written::TestStatementKind::Call(call, reply) => {
                TestActionKind::Call(Box::new(self.test_call(call, reply.as_ref())?))
            }
            written::TestStatementKind::Let(name, ty, value) => {
                self.capitalisation(name, "a local", false);
                let ty = ty.as_ref().map(|ty| self.storable_type(ty));
                let value = match &ty {
                    Some(ty) => ty.as_ref().and_then(|ty| self.test_value(value, ty)),
                    None => self.expr(value, None).and_then(|value| self.admit(value, Site::Test)),
                };
                let local = self.bind(name, value.as_ref().map(|it| ty.flatten().unwrap_or(it.ty.clone())));
                TestActionKind::Let(local?, value?)
            }
            written::TestStatementKind::Assert(condition) => {
                TestActionKind::Assert(self.condition(condition, Site::Test)?)
            }
            written::TestStatementKind::For(pattern, collection, body) => {
                self.test_loop(pattern, collection, body)?
            }
            written::TestStatementKind::Answer(invocation, value) => {
                self.answer(invocation, value.as_ref())?
            }
            written::TestStatementKind::Reject(invocation, reason) => {
                TestActionKind::Answer(self.host_pattern(invocation)?, Err(reason.value.clone()))
            }
            written::TestStatementKind::Wait(delay, arrival) => {
                let delay = self.test_value(delay, &Type::Number(NumberType::DURATION));
                let mut timers = self.machine.transitions.iter().filter(|it| it.after.is_some());
                if timers.any(|timer| timer.sources.iter().any(|state| self.scope.states.contains(state))) {
                    self.may_be_in(self.machine.state_ids().collect());
                }
                let arrival = self.arrival(arrival.as_ref());
                TestActionKind::Wait(delay?, arrival?)
            }
            written::TestStatementKind::On(name) => TestActionKind::On(self.instance_name(name)?),
            written::TestStatementKind::Clock(time) => {
                TestActionKind::Clock(self.test_value(time, &Type::Number(NumberType::NOW))?)
            }
        })
    }

    /// The instance that it names may be in any state.
    fn instance_name(&mut self, written: &'a ast::Expr) -> Option<Expr> {
        let name = self.test_value(written, &Type::Text(TextType::ANY));
        self.may_be_in(self.machine.state_ids().collect());
        name
    }

    fn test_value(&mut self, written: &'a ast::Expr, ty: &Type) -> Option<Expr> {
        let value = self.converted(written, ty)?;
        self.admit(value, Site::Test)
    }

    /// The value that `text` spells, if `ty` has no literal of its own. The outer `None` says that it has one.
    pub(super) fn spelt_value(&mut self, text: &str, ty: &Type, span: Span) -> Option<Option<Expr>> {
        let (json, help) = match ty.base() {
            Type::Number(NumberType { unit: Unit::Time, .. }) => (Ok(text.into()), "a time is in RFC 3339"),
            Type::Secret => (Ok(text.into()), "a secret is written as text"),
            Type::Json | Type::Map { .. } => {
                (Json::parse(text), r##"write it as JSON, as in `r#"{"key": 1}"#`"##)
            }
            _ => return None,
        };
        // What a time is compared with says only that it is a time, and nothing of its bounds.
        let whole = if ty.as_number().is_some() { &Type::Number(NumberType::TIME) } else { ty.base() };
        let read = json.map_err(|error| error.to_string()).and_then(|json| {
            let value = Reader::for_caller(&self.machine).value("value", &json, whole);
            value.map_err(|problems| problems.to_string())
        });
        Some(match read {
            Ok(Value::Number(time)) => Some(literal(Value::Number(time), exactly(Unit::Time, time), span)),
            Ok(value) => Some(literal(value, whole.clone(), span)),
            Err(reason) => self.fail(Code::OutOfRange, span, format!("this is no `{ty}`: {reason}"), help),
        })
    }

    /// Notes where the instance may be by now, which decides the fields in sight.
    fn may_be_in(&mut self, states: Vec<StateId>) {
        self.scope.fields.clear();
        self.enter_states(&states);
    }

    fn arrival(&mut self, name: Option<&Name>) -> Option<Option<StateId>> {
        let Some(name) = name else { return Some(None) };
        let state = self.state_id(name);
        self.scope.lacks_fields |= state.is_none();
        self.may_be_in(vec![state?]);
        Some(state)
    }

    fn test_loop(
        &mut self,
        pattern: &'a ast::Pattern,
        collection: &'a ast::Expr,
        body: &'a [written::TestStatement],
    ) -> Option<TestActionKind> {
        let (collection, item) = self.collection(collection, None).unzip();
        let collection = collection.and_then(|collection| self.admit(collection, Site::Test));
        let rounds = collection.as_ref().and_then(|collection| {
            let rounds = lengths(&collection.ty).1.max(1) as u64;
            self.afford(2, rounds, collection.span).map(|()| rounds)
        });
        let outer = self.scope.flow.rounds;
        self.scope.flow.rounds = Some(rounds.map_or(1, |rounds| rounds * outer.unwrap_or(1)));
        self.may_be_in(self.machine.state_ids().collect());
        let (item, body) =
            self.in_inner_scope(|checker| (checker.bind_item(pattern, item), checker.steps(body)));
        self.may_be_in(self.machine.state_ids().collect());
        self.scope.flow.rounds = outer;
        Some(TestActionKind::For(item?, collection?, body))
    }

    fn test_call(&mut self, call: &'a written::Call, reply: Option<&'a Name>) -> Option<Call> {
        let name = &call.invocation.name;
        let transition = self.machine.transition_ids().find(|&id| {
            let transition = &self.machine[id];
            transition.name == name.text
                || transition.offers.is_some_and(|it| it.name(&self.machine) == name.text)
        });
        let Some(transition) = transition else {
            self.scope.lacks_fields = true;
            reply.inspect(|reply| _ = self.bind(reply, None));
            let known = self.machine.transitions.iter().map(|transition| transition.name.as_str());
            let help = format!("the calls are {}", listed(known.clone(), "and"));
            return self.reject(self.unknown("transition", name, known, &help));
        };
        let instance = call.instance.as_ref().map(|name| self.instance_name(name));
        let may_be_refused = call.is_attempt || call.refusal.is_some();
        let arguments = self.call_arguments(&call.invocation, transition, may_be_refused);
        let role = self.role_ids(call.role.as_slice()).map(|mut roles| roles.pop());
        let caller = call.caller.as_ref().map(|caller| self.test_value(caller, &Type::Text(TextType::ANY)));
        let expectation = self.expectation(call, transition);
        let reply = reply.map(|reply| {
            self.capitalisation(reply, "a local", false);
            let ty = self.machine[transition].reply.clone().filter(|_| !may_be_refused);
            if ty.is_none() {
                let why = if may_be_refused { "may be refused" } else { "has no `reply`" };
                self.complain(
                    Code::TypeMismatch,
                    reply.span,
                    format!("`{}` {why}", name.text),
                    "leave out the `let`",
                );
            }
            self.bind(reply, ty)
        });
        Some(Call {
            transition,
            instance: instance.map_or(Some(None), |instance| instance.map(Some))?,
            arguments: arguments?,
            role: role?,
            caller: caller.map_or(Some(None), |caller| caller.map(Some))?,
            expectation: expectation?,
            reply: reply.map_or(Some(None), |reply| reply.map(Some))?,
        })
    }

    /// A call that may be refused can have arguments that are absent or out of range, as a real one can.
    fn call_arguments(
        &mut self,
        invocation: &'a written::Invocation,
        transition: TransitionId,
        may_be_refused: bool,
    ) -> Option<Vec<Option<Expr>>> {
        let fields: Vec<_> = self.machine[transition].parameters.iter().map(|it| it.field.clone()).collect();
        let given = self.by_parameter(invocation, &fields)?;
        self.each(fields.iter().zip(given), |checker, (field, given)| match given {
            Some(value) if may_be_refused => {
                let value = checker.expr(value, Some(&field.ty))?;
                checker.meet(&value, &field.ty)?;
                checker.admit(value, Site::Test).map(Some)
            }
            Some(value) => checker.test_value(value, &field.ty).map(Some),
            None if may_be_refused
                || field.default.is_some()
                || matches!(field.ty.base(), Type::Option(_)) =>
            {
                Some(None)
            }
            None => {
                let message = format!("`{}` needs a value for `{}`", invocation.name.text, field.name);
                let help = format!("add `{}: …`, of type `{}`", field.name, field.ty);
                checker.fail(Code::WrongArguments, invocation.name.span, message, help)
            }
        })
    }

    /// For each of `fields`, the argument given for it, by position or by name.
    fn by_parameter(
        &mut self,
        invocation: &'a written::Invocation,
        fields: &[Field],
    ) -> Option<Vec<Option<&'a ast::Expr>>> {
        let (mut given, mut has_named) = (vec![None; fields.len()], false);
        for (index, (name, value)) in invocation.arguments.iter().enumerate() {
            let position = match name {
                Some(name) => self.field_positions(fields, std::iter::once(name))?.pop()?,
                None => index,
            };
            let (message, help) = match given.get_mut(position) {
                _ if has_named && name.is_none() => ("this argument follows a named one", "name it too"),
                Some(slot @ None) => {
                    (*slot, has_named) = (Some(value), name.is_some());
                    continue;
                }
                Some(Some(_)) => ("this parameter has a value already", "remove one of them"),
                None => ("there is no parameter for this argument", "remove it"),
            };
            return self.fail(Code::WrongArguments, value.span, message, help);
        }
        Some(given)
    }

    fn expectation(&mut self, call: &'a written::Call, transition: TransitionId) -> Option<Expectation> {
        let success = call.arrival.as_ref().or(call.effect.as_ref().map(|effect| &effect.name));
        let refusal = call.refusal.as_ref().map(|refusal| refusal.span);
        if let Some(span) = success.map(|name| name.span).or(refusal).filter(|_| call.is_attempt) {
            return self.fail(
                Code::MisplacedStatement,
                span,
                "`try` expects nothing",
                "write `call` for `try`",
            );
        }
        if let Some(refusal) = &call.refusal {
            if let Some(name) = success {
                let message = "a refused call changes nothing";
                return self.fail(
                    Code::MisplacedStatement,
                    name.span,
                    message,
                    "remove this, or the refusal",
                );
            }
            let (code, rule) =
                refusal.code.as_ref().map_or(Some((None, None)), |name| self.refusal_cause(name))?;
            let role =
                refusal.role.as_ref().map_or(Some(None), |name| self.confirming_role(name).map(Some))?;
            return Some(Expectation::Refusal {
                code,
                rule,
                role,
                message: refusal.message.as_ref().map(|it| it.value.clone()),
            });
        }
        let effect = call.effect.as_ref().map_or(Some(None), |effect| self.expected_effect(effect).map(Some));
        let declared = &self.machine[transition];
        let mut states = if call.is_attempt { self.scope.states.clone() } else { Vec::new() };
        for target in &declared.targets {
            match target {
                Target::State(state) => states.push(*state),
                Target::Stay => {
                    states.extend(self.scope.states.iter().filter(|it| declared.sources.contains(it)))
                }
            }
        }
        states.sort();
        states.dedup();
        self.may_be_in(states);
        let state = self.arrival(call.arrival.as_ref())?;
        Some(if call.is_attempt {
            Expectation::NoFault
        } else {
            Expectation::Success { state, effect: effect? }
        })
    }

    /// The code that `name` is, or else the rule.
    fn refusal_cause(&mut self, name: &Name) -> Option<(Option<RefusalCode>, Option<String>)> {
        if let Some(code) = REFUSALS.into_iter().find(|code| code.as_str() == name.text) {
            return Some((Some(code), None));
        }
        let rules = self.machine.rules.iter().map(|rule| rule.name.as_str());
        if rules.clone().any(|rule| rule == name.text) {
            return Some((None, Some(name.text.clone())));
        }
        let known = REFUSALS.map(RefusalCode::as_str).into_iter().map(|it| -> &str { it }).chain(rules);
        self.reject(self.unknown("refusal", name, known.clone(), &format!("write {}", listed(known, "or"))))
    }

    fn expected_effect(&mut self, invocation: &'a written::Invocation) -> Option<HostPattern> {
        let pattern = self.host_pattern(invocation)?;
        if let HostCallId::Query(_) = pattern.call {
            let (name, help) =
                (&invocation.name, "`runs` names an effect; give a query its value with `answer`");
            return self.fail(
                Code::MisplacedStatement,
                name.span,
                format!("`{}` is a query", name.text),
                help,
            );
        }
        Some(pattern)
    }

    fn host_pattern(&mut self, invocation: &'a written::Invocation) -> Option<HostPattern> {
        let name = &invocation.name;
        let call = match (self.queries.position(&name.text), self.effects.position(&name.text)) {
            (Some(position), _) => HostCallId::Query(QueryId::new(position)),
            (_, Some(position)) => HostCallId::Effect(self.effect(position, name.span)?),
            _ => {
                let known = self.queries.names().chain(self.effects.names());
                return self.reject(self.unknown(
                    "query or effect",
                    name,
                    known,
                    "only those are asked of the host",
                ));
            }
        };
        let fields: Vec<_> = call.parameters(&self.machine).into_iter().cloned().collect();
        let given = self.by_parameter(invocation, &fields)?;
        let arguments = self.each(fields.iter().zip(given), |checker, (field, given)| {
            match given.filter(|value| value.as_name().is_none_or(|name| name.text != "_")) {
                Some(value) => checker.test_value(value, &field.ty).map(Some),
                None => Some(None),
            }
        })?;
        Some(HostPattern { call, arguments })
    }

    fn answer(
        &mut self,
        invocation: &'a written::Invocation,
        value: Option<&'a ast::Expr>,
    ) -> Option<TestActionKind> {
        let (pattern, name) = (self.host_pattern(invocation)?, &invocation.name);
        let value = match (pattern.call.result(&self.machine).cloned(), value) {
            (Some(ty), Some(value)) => Some(self.test_value(value, &ty)?),
            (None, None) => None,
            (Some(ty), None) => {
                let message = format!("`{}` has a result, of type `{ty}`", name.text);
                return self.fail(Code::TypeMismatch, name.span, message, "add `= value`");
            }
            (None, Some(value)) => {
                let message = format!("`{}` has no result", name.text);
                return self.fail(Code::TypeMismatch, value.span, message, "leave out the `= value`");
            }
        };
        Some(TestActionKind::Answer(pattern, Ok(value)))
    }
}
