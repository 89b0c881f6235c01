//! Checks control flow in a body: `if`, `match`, `for`, `run` and `goto`, and what is known on each path.

use std::collections::BTreeSet;

use vsm_core::Span;
use vsm_core::model::{
    EffectId, Expr, HostCallId, LocalId, PropId, RoleId, Stmt, StmtKind, Target, VariableId, flat_name,
};
use vsm_core::types::Field;

use super::Checker;
use super::branches::{Fork, fold_ladder, is_flat};
use super::facts::Site;
use super::sizes::lengths;
use crate::diagnostic::{Code, Diagnostic, listed};
use crate::syntax::ast;

/// What a body needs of its header. A part that had an error is `None`.
pub struct Header {
    pub is_start: bool,
    pub is_timer: bool,
    pub takes_secret: bool,
    pub targets: Option<Vec<Target>>,
    pub roles: Option<Vec<RoleId>>,
}

/// What holds of the paths that reach one point of a body.
#[derive(Clone, Default)]
pub struct Flow {
    /// Every path has met a `goto`.
    pub has_ended: bool,
    /// In `start`, the variables that some path has not assigned.
    pub unassigned: BTreeSet<VariableId>,
    /// A `run` that some path has passed.
    pub run: Option<Span>,
    /// In a loop, how often this point can be reached.
    pub rounds: Option<u64>,
    /// How many blocks of the model enclose this point.
    pub depth: usize,
}

impl Flow {
    fn ended(&self) -> Self {
        Self { has_ended: true, unassigned: BTreeSet::new(), run: None, ..*self }
    }

    fn merge(&mut self, other: Self) {
        if !other.has_ended {
            self.has_ended = false;
            self.unassigned.extend(other.unassigned);
            self.run = self.run.or(other.run);
        }
    }
}

impl<'a> Checker<'a> {
    /// Checks one side of a fork, leaves the flow as it was before, and gives the flow at that side's end.
    pub(super) fn side<T>(&mut self, depth: usize, check: impl FnOnce(&mut Self) -> T) -> (T, Flow) {
        let before = self.scope.flow.clone();
        self.scope.flow.depth += depth;
        let checked = self.in_inner_scope(check);
        (checked, std::mem::replace(&mut self.scope.flow, before))
    }

    pub(super) fn if_statement(
        &mut self,
        branches: &'a [ast::Branch],
        otherwise: Option<&'a ast::Block>,
        span: Span,
    ) -> Option<Vec<Stmt>> {
        // A statement takes about twice the stack of an operator.
        let depth = 2 * if is_flat(branches) { 1 } else { branches.len() };
        let mut after = self.scope.flow.ended();
        if self.afford(depth, 0, span).is_none() {
            self.scope.flow = after;
            return None;
        }
        let rungs = self.each(branches, |checker, branch| {
            let (rung, flow) = checker.side(depth, |checker| {
                let test = checker
                    .test(branch)
                    .and_then(|(subject, pattern)| Some((checker.admit(subject, Site::Body)?, pattern)));
                test.zip(Some(checker.block(&branch.body)))
            });
            after.merge(flow);
            rung
        });
        let (last, flow) =
            self.side(depth, |checker| otherwise.map(|block| checker.block(block)).unwrap_or_default());
        after.merge(flow);
        self.scope.flow = after;
        let rungs = rungs?;
        for ((condition, _), then) in rungs.iter().filter(|((_, pattern), _)| pattern.is_none()) {
            self.warn_of_unasked_doubts(condition, then, &last);
        }
        Some(fold_ladder(rungs, last, is_flat(branches), span, |fork| {
            let kind = match fork {
                Fork::If(condition, then, otherwise) => StmtKind::If(condition, then, otherwise),
                Fork::Match(subject, arms) => StmtKind::Match(subject, arms),
            };
            vec![Stmt { kind, span }]
        }))
    }

    pub(super) fn match_statement(
        &mut self,
        subject: &'a ast::Expr,
        arms: &'a [ast::Arm],
    ) -> Option<StmtKind> {
        let subject = self.expr(subject, None).and_then(|subject| self.admit(subject, Site::Body));
        let mut after = self.scope.flow.ended();
        let arms = self.arms(subject.as_ref(), arms, |checker, arm| {
            let guard =
                arm.guard.as_ref().map_or(Some(None), |guard| checker.condition(guard, Site::Body).map(Some));
            let ast::ExprKind::Block(block) = &arm.body.kind else {
                return checker.fail(
                    Code::MisplacedStatement,
                    arm.body.span,
                    "an arm of a `match` statement is a block",
                    "write `pattern => { … }`",
                );
            };
            let (body, flow) = checker.side(2, |checker| checker.block(block));
            after.merge(flow);
            Some((guard?, body))
        });
        self.scope.flow = after;
        Some(StmtKind::Match(subject?, arms?))
    }

    pub(super) fn for_statement(
        &mut self,
        pattern: &'a ast::Pattern,
        collection: &'a ast::Expr,
        body: &'a ast::Block,
    ) -> Option<StmtKind> {
        let (collection, item) = self.collection(collection, None).unzip();
        let collection = collection.and_then(|collection| self.admit(collection, Site::Body));
        let rounds = collection.as_ref().map(|it| (lengths(&it.ty).1.max(1) as u64, it.span));
        let rounds = rounds.and_then(|(rounds, span)| self.afford(2, rounds, span).map(|()| rounds));
        // The loop may not run at all, so nothing that its body does is certain afterwards.
        let ((item, body), _) = self.side(2, |checker| {
            checker.scope.flow.rounds =
                Some(rounds.map_or(1, |rounds| rounds * checker.scope.flow.rounds.unwrap_or(1)));
            (checker.bind_item(pattern, item), checker.block(body))
        });
        Some(StmtKind::For(item?, collection?, body))
    }

    /// Reports `what` if it comes after an effect, when the call can no longer be refused.
    pub(super) fn before_run(&mut self, span: Span, what: &str) {
        if self.scope.header.is_none() {
            let help = "`then` runs once the effect has happened, so it can neither refuse nor ask the host";
            self.complain(Code::RefusalAfterRun, span, format!("{what} cannot go in `then`"), help);
        } else if let Some(run) = self.scope.flow.run {
            let error = Diagnostic::new(
                Code::RefusalAfterRun,
                span,
                format!("{what} cannot come after `run`"),
            )
            .with_secondary(run, "the effect has happened here")
            .with_help(
                "a refused call must change nothing; move this before the `run`, or into another transition",
            );
            self.report(error);
        }
    }

    /// Puts the `run` in `block`, with its rules. Gives the local that holds the effect's result if `keeps_result`.
    pub(super) fn run(
        &mut self,
        run: &'a ast::Run,
        keeps_result: bool,
        statement: Span,
        block: &mut Vec<Stmt>,
    ) -> Option<Option<LocalId>> {
        let (name, span) = (&run.call.name, run.call.span);
        let misplaced = match &self.scope.header {
            None => Some(("`then`", "run the second effect from a transition of its own")),
            Some(header) if header.is_start => {
                Some(("`start`", "go to a first state, and run the effect from a transition"))
            }
            Some(_) if self.scope.flow.rounds.is_some() => {
                Some(("a loop", "a step has one effect at most; pass it the whole collection"))
            }
            Some(_) => None,
        };
        if let Some((place, help)) = misplaced {
            return self.fail(Code::MisplacedStatement, span, format!("`run` cannot go in {place}"), help);
        }
        self.before_run(span, "a second effect");
        let effect = match self.effects.position(&self.qualified(&name.text)) {
            Some(position) => self.effect(position, name.span),
            None if self
                .queries
                .position(&self.qualified(&name.text))
                .or(self.functions.position(&self.qualified(&name.text)))
                .is_some() =>
            {
                self.fail(
                    Code::MisplacedStatement,
                    name.span,
                    format!("`{}` is not an effect", name.text),
                    "call it without `run`",
                )
            }
            None => {
                self.reject(self.unknown("effect", name, self.effects.names(), "declare it with `effect`"))
            }
        };
        let arguments = effect.and_then(|effect| {
            self.require_roles_for(effect, span);
            let types: Vec<_> =
                self.machine[effect].parameters.iter().map(|parameter| parameter.field.ty.clone()).collect();
            let arguments = self.arguments(name, self.machine[effect].span, &types, &run.call.arguments)?;
            self.admit_all(arguments)
        });
        let rules = effect.zip(arguments.as_ref());
        let rules = rules.map(|(id, arguments)| self.apply_rules(HostCallId::Effect(id), arguments, span));
        let rules = rules.unwrap_or_default();
        self.scope.flow.run = Some(span);
        let catch = run.catch.as_ref().and_then(|(error, body)| self.catch(error, body, false));
        let mut result = None;
        if keeps_result {
            let Some(ty) = self.machine[effect?].result.clone() else {
                let help = "run it as a statement of its own, or declare its result with `-> Type`";
                return self.fail(Code::TypeMismatch, span, format!("`{}` has no result", name.text), help);
            };
            let is_plain = rules.is_empty() && !name.text.contains("::");
            let local = if is_plain { name.text.clone() } else { self.unused_name(&flat_name(&name.text)) };
            result = Some(self.new_local(&local, span, ty));
        }
        let kind = StmtKind::Run { effect: effect?, arguments: arguments?, result, catch };
        block.extend(rules.before.into_iter().chain([Stmt { kind, span: statement }]).chain(rules.after));
        Some(result)
    }

    /// Checks that whoever can run the effect at `span` may establish what its `then` does.
    pub(super) fn require_roles_for(&mut self, effect: EffectId, span: Span) {
        for (prop, at) in self.established_by_effect.get(&effect).cloned().unwrap_or_default() {
            self.require_role(prop, span, Some(at));
        }
    }

    pub(super) fn admit_all(&mut self, values: Vec<Expr>) -> Option<Vec<Expr>> {
        self.each(values, |checker, value| checker.admit(value, Site::Body))
    }

    /// Checks that whoever can get here may establish the prop, directly or through an effect's `then`.
    pub(super) fn require_role(&mut self, id: PropId, span: Span, in_then: Option<Span>) -> Option<()> {
        let prop = self.prop(id.index(), span).filter(|prop| !prop.roles.is_empty())?;
        let header = self.scope.header.as_ref()?;
        let intruder = match header.is_timer {
            true => "a timer".to_owned(),
            false => format!(
                "`{}`",
                self.machine[*header.roles.as_ref()?.iter().find(|role| !prop.roles.contains(role))?].name
            ),
        };
        let allowed = listed(self.machine.role_names(&prop.roles), "or");
        let mut error = Diagnostic::new(
            Code::WrongRole,
            span,
            format!("only {allowed} may establish `{}`, and {intruder} can get here", prop.name),
        )
        .with_secondary(prop.span, "the prop is declared here")
        .with_help("change this transition's `by`, or establish the prop in another");
        let is_in_rule = in_then.is_some_and(|at| self.machine.rule_at(at).is_some());
        let owner = if is_in_rule { "rule" } else { "effect" };
        error.secondary.extend(in_then.map(|at| (at, format!("the {owner} establishes it here"))));
        self.reject(error)
    }

    pub(super) fn goto(
        &mut self,
        name: &ast::Name,
        given: &'a [ast::FieldValue],
        span: Span,
    ) -> Option<StmtKind> {
        let declared = self.scope.header.as_ref().and_then(|header| header.targets.clone());
        let goto = self.target(name).and_then(|target| {
            if !declared?.contains(&target) {
                let message = format!("`{}` is not a target of `{}`", name.text, self.scope.owner);
                return self.fail(
                    Code::UndeclaredTarget,
                    name.span,
                    message,
                    format!("add `{}` after the header's `->`, or go elsewhere", name.text),
                );
            }
            self.leave_for(target, name, given, span)
        });
        self.scope.flow = self.scope.flow.ended();
        goto
    }

    /// Reaching the end of a body is a `goto` to its only target.
    pub(super) fn implicit_goto(&mut self, written: &ast::Transition) -> Option<Stmt> {
        let targets = self.scope.header.as_ref()?.targets.clone().filter(|_| !self.scope.flow.has_ended)?;
        let &[target] = targets.as_slice() else {
            let help = format!(
                "end every path with a `goto` to {}",
                listed(written.targets.iter().map(|target| &target.text), "or")
            );
            let message =
                format!("`{}` has several targets, and a path that chooses none", written.name.text);
            let mut error = Diagnostic::new(Code::MissingGoto, written.name.span, message).with_help(help);
            let closing_brace =
                written.body.as_ref().map(|body| Span { start: body.span.end - 1, ..body.span });
            error.secondary.extend(closing_brace.map(|brace| (brace, "the path ends here".to_owned())));
            return self.reject(error);
        };
        let name = written.targets.first().unwrap_or(&written.name);
        Some(Stmt { kind: self.leave_for(target, name, &[], name.span)?, span: name.span })
    }

    fn leave_for(
        &mut self,
        target: Target,
        name: &ast::Name,
        given: &'a [ast::FieldValue],
        span: Span,
    ) -> Option<StmtKind> {
        let fields: Vec<_> = match target {
            Target::State(state) if self.broken_states.contains(&state) => return None,
            Target::State(state) => {
                self.machine[state].fields.iter().map(|field| field.field.clone()).collect()
            }
            Target::Stay if given.is_empty() => Vec::new(),
            Target::Stay => {
                return self.fail(
                    Code::WrongArguments,
                    span,
                    "`goto self` takes no fields",
                    "assign to the fields before it",
                );
            }
        };
        let values = self.field_values(&fields, given, |checker, field| checker.carried_over(field, name));
        let values = values.and_then(|values| self.admit_all(values));
        let unassigned: Vec<_> = std::mem::take(&mut self.scope.flow.unassigned)
            .into_iter()
            .filter_map(|id| self.variable(id.index(), span))
            .collect();
        if let Some(first) = unassigned.first() {
            let names = listed(unassigned.iter().map(|variable| &variable.field.name), "or");
            let error = Diagnostic::new(
                Code::Unassigned,
                span,
                format!("`start` can reach `{}` without assigning {names}", name.text),
            )
            .with_secondary(first.field.span, "declared without a value")
            .with_help("assign it on every path through `start`, or give it a value where it is declared");
            self.report(error);
        }
        Some(StmtKind::Goto(target, values?))
    }

    /// The value of a field that a `goto` leaves out.
    fn carried_over(&mut self, field: &Field, target: &ast::Name) -> Option<Expr> {
        if let Some(value) = self.value_named(&field.name, target.span) {
            let earlier = self.diagnostics.len();
            let value = self.unless_secret(value?).and_then(|value| self.convert(value, &field.ty));
            for error in &mut self.diagnostics[earlier..] {
                error
                    .secondary
                    .push((field.span, format!("this field takes the `{}` that is in scope", field.name)));
            }
            return value;
        }
        if self.scope.lacks_fields {
            return None;
        }
        let has_field =
            |state: &&vsm_core::model::State| state.fields.iter().any(|other| other.field.name == field.name);
        if let Some(source) = self.scope.states.iter().map(|&state| &self.machine[state]).find(has_field) {
            let message = format!(
                "`{}` would lose the `{}` that it has, since not every source shares that field",
                source.name, field.name
            );
            let help = format!(
                "give it a value with `goto {} {{ {}: … }};`, or split the transition",
                target.text, field.name
            );
            return self.fail(Code::MissingField, target.span, message, help);
        }
        self.default_of(field, target, target.span)
    }
}
