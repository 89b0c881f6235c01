//! Checks that an expression is allowed where it stands. A prompt may not ask a query, for example.
//!
//! The checks look into every function that the expression calls, and also limit the cost of evaluating it.

use std::collections::HashSet;

use vsm_core::Span;
use vsm_core::footprint::{Footprint, Part};
use vsm_core::model::{Arithmetic, Builtin, Expr, ExprKind, LocalId};

use super::Checker;
use super::sizes::lengths;
use crate::diagnostic::{Code, Diagnostic};
use crate::limits::{MAX_EVALUATION_DEPTH, MAX_EXPANSION};

/// Where an expression stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Site {
    Constant,
    Refinement,
    Predicate,
    /// A prompt or an address.
    Prompt,
    Choices,
    /// A `let`, `require` or `spends` among the clauses of an effect or a query.
    Header,
    Needs,
    Assert,
    /// The message of such a clause.
    HeaderMessage,
    Body,
    /// A message, a confirmation or a reply.
    Shown,
    Test,
}

/// Each span is the first place, in the expression itself, that leads to the thing.
#[derive(Clone, Default)]
pub struct Facts {
    pub query: Option<Span>,
    /// A query that has clauses.
    pub contract: Option<Span>,
    pub confirmed: Option<Span>,
    /// A claim about every key of an open type.
    pub every: Option<Span>,
    /// That, or a total over an open collection.
    all_keys: Option<Span>,
    /// One key of an open collection.
    entry: Option<Span>,
    /// A query, `now()`, `caller()` or `confirmed()`.
    step: Option<Span>,
    /// Anything that is not constant.
    pub changing: Option<Span>,
    pub fault: Option<Span>,
    pub cost: Cost,
}

#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub depth: usize,
    /// How often the innermost folds and calls run.
    pub rounds: u64,
}

impl Cost {
    fn of_call(self) -> Self {
        Self { depth: self.depth + 1, rounds: self.rounds.max(1) }
    }

    pub fn beside(self, other: Self) -> Self {
        Self { depth: self.depth.max(other.depth), rounds: self.rounds.saturating_add(other.rounds) }
    }
}

impl Checker<'_> {
    /// `None` if the expression is past a limit.
    pub(super) fn facts(&mut self, expr: &Expr) -> Option<Facts> {
        let facts = self.facts_of_all([expr]);
        self.afford(facts.cost.depth, facts.cost.rounds, expr.span)?;
        if let Some(whole) = super::entries::first_whole_use(expr) {
            return self.used_whole(whole);
        }
        Some(facts)
    }

    /// Of evaluating one after another. Nothing is reported.
    pub(super) fn facts_of_all<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Facts {
        let mut facts = Facts::default();
        for expr in exprs {
            let cost = self.gather(expr, &mut facts, 0);
            facts.cost = facts.cost.beside(cost);
        }
        facts
    }

    /// Checks that so much more depth and work stay within the limits, at this point of a body.
    pub(super) fn afford(&mut self, depth: usize, rounds: u64, span: Span) -> Option<()> {
        if depth + self.scope.flow.depth > MAX_EVALUATION_DEPTH {
            let message = format!(
                "evaluating this goes more than {MAX_EVALUATION_DEPTH} operators, branches and calls deep"
            );
            return self.fail(
                Code::TooDeep,
                span,
                message,
                "split a long chain with `let`, or use `sum`, `all` or `match`",
            );
        }
        if rounds.saturating_mul(self.scope.flow.rounds.unwrap_or(1)) > MAX_EXPANSION {
            let message = "the loops, folds and calls here expand past a million values";
            return self.fail(
                Code::TooManyValues,
                span,
                message,
                "nest fewer of them, or make the collections smaller",
            );
        }
        Some(())
    }

    fn gather(&self, expr: &Expr, facts: &mut Facts, depth: usize) -> Cost {
        if depth > MAX_EVALUATION_DEPTH {
            return Cost { depth, rounds: 0 };
        }
        let here = expr.span;
        let note = |fact: &mut Option<Span>, applies: bool| *fact = fact.or(applies.then_some(here));
        let is_query = matches!(expr.kind, ExprKind::Query(..));
        let is_step =
            is_query || matches!(expr.kind, ExprKind::Now | ExprKind::Caller | ExprKind::Confirmed(_));
        let is_data = matches!(
            expr.kind,
            ExprKind::Variable(_) | ExprKind::Field(_) | ExprKind::At(_) | ExprKind::Established(..)
        );
        let is_every = matches!(expr.kind, ExprKind::Every(_));
        let (is_total, is_entry) =
            (matches!(expr.kind, ExprKind::Total(_)), matches!(expr.kind, ExprKind::Entry(..)));
        let is_data = is_data || is_every || is_total || is_entry || matches!(expr.kind, ExprKind::Tally(..));
        note(&mut facts.every, is_every);
        note(&mut facts.all_keys, is_every || is_total);
        note(&mut facts.entry, is_entry);
        note(&mut facts.query, is_query);
        note(&mut facts.confirmed, matches!(expr.kind, ExprKind::Confirmed(_)));
        note(&mut facts.step, is_step);
        note(&mut facts.changing, is_step || is_data);
        note(&mut facts.fault, can_fault(expr));
        let mut cost = Cost::default();
        match &expr.kind {
            ExprKind::Fit(_) | ExprKind::Struct(_) | ExprKind::Apply(Builtin::Get(_), _) => {
                cost = self.measure(&expr.ty).checking;
            }
            ExprKind::Query(id, _) => {
                if let Some(contract) = self.query_contracts.get(id) {
                    note(&mut facts.contract, true);
                    cost = contract.facts.cost.of_call();
                }
            }
            ExprKind::Call(id, _) => {
                let called = &self.function_facts[id.index()];
                note(&mut facts.query, called.query.is_some());
                note(&mut facts.contract, called.contract.is_some());
                note(&mut facts.confirmed, called.confirmed.is_some());
                note(&mut facts.every, called.every.is_some());
                note(&mut facts.all_keys, called.all_keys.is_some());
                note(&mut facts.entry, called.entry.is_some());
                note(&mut facts.step, called.step.is_some());
                note(&mut facts.changing, called.changing.is_some());
                note(&mut facts.fault, called.fault.is_some());
                cost = called.cost.of_call();
            }
            ExprKind::Fold { collection, body, .. } => {
                let (before, each) =
                    (self.gather(collection, facts, depth + 1), self.gather(body, facts, depth + 1));
                let rounds = each.rounds.max(1).saturating_mul(lengths(&collection.ty).1 as u64);
                let cost = before.beside(Cost { rounds, ..each });
                return Cost { depth: cost.depth + 2, ..cost };
            }
            _ => {}
        }
        let cost = expr
            .operands()
            .into_iter()
            .fold(cost, |cost, operand| cost.beside(self.gather(operand, facts, depth + 1)));
        Cost { depth: cost.depth + 1, ..cost }
    }

    /// Checks a whole expression against the rules of the site where it stands.
    pub(super) fn admit(&mut self, expr: Expr, site: Site) -> Option<Expr> {
        let facts = self.facts(&expr)?;
        if let Site::Constant | Site::Refinement = site {
            let local = (site == Site::Constant).then(|| free_local(&expr, &[])).flatten();
            let Some(span) = facts.changing.or(local) else { return Some(expr) };
            let help = match site {
                Site::Refinement => {
                    "a `where` sees only its own value and constants; an `invariant` sees the rest"
                }
                _ => {
                    "only literals, constants and functions of them go here; `start` can assign any value to a variable"
                }
            };
            return self.fail(
                Code::NotConstant,
                span,
                format!("`{}` is not constant", self.quote(span)),
                help,
            );
        }
        if let (Some(span), Site::Predicate | Site::Prompt) = (facts.step, site) {
            let help = "queries, `now()`, `caller()` and `confirmed()` belong to a step; store the value in a variable there";
            return self.fail(
                Code::OutsideStep,
                span,
                format!("`{}` has a value only during a step", self.quote(span)),
                help,
            );
        }
        if let Some(span) = facts.all_keys
            && !matches!(site, Site::Predicate | Site::Needs | Site::Assert | Site::Test)
        {
            let message =
                format!("`{}` depends on every key, so only a property can use it", self.quote(span));
            let help = "a step reads single keys; keep a count or a sum in a variable, and an `invariant` can tie the two";
            return self.fail(Code::OpenKeys, span, message, help);
        }
        if let (Some(span), Site::Prompt) = (facts.entry, site) {
            let help =
                "its keys are read only during a step; put the value in a `confirm`, a message or a reply";
            return self.fail(Code::OpenKeys, span, "a prompt cannot read an open collection", help);
        }
        let is_in_header = site == Site::Choices || (site == Site::Needs && self.scope.header.is_some());
        if let Some(span) = facts.contract.filter(|_| is_in_header) {
            let message =
                format!("`{}` asks a query that has clauses, which a header cannot check", self.quote(span));
            return self.fail(
                Code::InvalidHeader,
                span,
                message,
                "ask it in the body, with `require` or `assert`",
            );
        }
        if let (Some(span), Site::Test) = (facts.query, site) {
            let help = "only the machine asks the host; name the value with `let`, and give it to `answer`";
            return self.fail(Code::OutsideStep, span, "a test cannot ask a query", help);
        }
        if let (Some(span), Site::Prompt) = (facts.fault, site) {
            let message = format!("`{}` could fault, and a prompt or address must not", self.quote(span));
            let help =
                "only types count here; use `get(i)` for an index, and a divisor whose type has no zero";
            return self.fail(Code::PromptCanFault, span, message, help);
        }
        if let (Some(span), Site::Body | Site::Assert | Site::Shown) = (facts.query, site) {
            self.before_run(span, "a query");
        }
        let is_shown = matches!(site, Site::Prompt | Site::Choices | Site::HeaderMessage | Site::Shown);
        if facts.changing.is_some() && (is_shown || !self.scope.flow.unassigned.is_empty()) {
            let footprint = Footprint::of_expression(&self.machine, &expr);
            for &part in &footprint.reads {
                self.check_read(&expr, part, is_shown);
            }
            for part in self.read_by_contracts(&footprint) {
                self.check_read(&expr, part, false);
            }
        }
        Some(expr)
    }

    /// Reports a read of a variable that has no value yet, and a read of hidden data where the caller sees it.
    fn check_read(&mut self, expr: &Expr, part: Part, is_shown: bool) -> Option<()> {
        let (name, is_hidden, is_unassigned) = match part {
            Part::Variable(id) => {
                let field = self.variable(id.index(), expr.span)?.field;
                (field.name, field.is_hidden, self.scope.flow.unassigned.remove(&id))
            }
            Part::Field(id) => {
                let (name, field) = self.scope.fields.iter().find(|(_, field)| field.id == id)?;
                (name.clone(), field.is_hidden, false)
            }
            Part::State | Part::Prop(_) => return None,
        };
        if is_unassigned {
            self.complain(
                Code::Unassigned,
                self.first_read(expr, part),
                format!("`{name}` may be read here before it is assigned"),
                "assign it earlier in `start`, or give it a value where it is declared",
            );
        }
        if is_hidden && is_shown {
            let message = format!("this can reveal `{name}`, which is hidden");
            let warning = Diagnostic::new(Code::RevealsHidden, self.first_read(expr, part), message);
            self.warn(
                warning.with_help("leave it out, or say that it is meant with `#[allow(reveals_hidden)]`"),
            );
        }
        Some(())
    }

    /// The first name or call in `expr` that reads `part`.
    fn first_read(&self, expr: &Expr, part: Part) -> Span {
        let mut found = None;
        expr.walk(&mut |inner| {
            let reader = match inner.kind {
                ExprKind::Variable(_) | ExprKind::Field(_) | ExprKind::Entry(..) => inner,
                ExprKind::Call(id, _) => &self.machine[id].body,
                _ => return,
            };
            if found.is_none() && Footprint::of_expression(&self.machine, reader).reads.contains(&part) {
                found = Some(inner.span);
            }
        });
        found.unwrap_or(expr.span)
    }

    pub(super) fn warn(&mut self, warning: Diagnostic) {
        let mut allowed = self.machine.allowed.iter().chain(&self.scope.allowed_warnings);
        if !allowed.any(|code| code == warning.code.as_str()) {
            self.report(warning);
        }
    }
}

/// Whether this node itself can fault, judged by the types of its operands.
fn can_fault(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Fit(_) => true,
        ExprKind::Struct(_) => !expr.ty.base().refinements().is_empty(),
        ExprKind::Arithmetic(Arithmetic::Divide | Arithmetic::Remainder, _, divisor) => {
            divisor.ty.as_number().is_none_or(|range| range.contains(0))
        }
        ExprKind::Index(collection, index) => match (collection.ty.map_key(), index.ty.as_number()) {
            (Some(key), _) => !index.ty.fits_in(key),
            (None, range) => {
                range.is_none_or(|range| range.min < 0 || range.max >= lengths(&collection.ty).0 as i128)
            }
        },
        _ => false,
    }
}

/// The first read of a local that is not `given`, and that the expression does not bind itself.
pub fn free_local(expr: &Expr, given: &[LocalId]) -> Option<Span> {
    let (mut bound, mut free) = (given.iter().copied().collect::<HashSet<_>>(), None);
    expr.walk(&mut |expr| match &expr.kind {
        ExprKind::Fold { item, .. } => _ = bound.insert(*item),
        ExprKind::Block(lets, _) => bound.extend(lets.iter().map(|(local, _)| *local)),
        ExprKind::Match(_, arms) => bound.extend(arms.iter().flat_map(|arm| arm.pattern.locals())),
        ExprKind::Local(local) if !bound.contains(local) => free = free.or(Some(expr.span)),
        _ => {}
    });
    free
}
