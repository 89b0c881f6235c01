//! Breaks a machine in one small way at a time, to see whether its properties notice.

use std::collections::HashSet;

use vsm_core::model::{
    Arithmetic, Change, Clause, Comparison, Expr, ExprKind, Logic, Root, Stmt, StmtKind, TransitionId,
};
use vsm_core::{Machine, Span, Type, Value};

use crate::options::Options;
use crate::prove::prove;
use crate::report::Verdict;
use crate::solver::OutsideError;

/// One change to a guard or update.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Mutation {
    pub span: Span,
    pub kind: MutationKind,
    /// `Refuted` if some property notices the change, and `Proved` if they all still hold.
    pub verdict: Verdict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MutationKind {
    /// A `require`, one of its `&&` operands, a `confirm` or a parameter's choices is left out.
    DropGuard,
    /// A comparison in a `require` allows one more in its last decimal.
    WeakenGuard,
    /// An assignment, collection update, `establish` or `revoke` is left out.
    DropUpdate,
}

/// Proves each mutant of `machine`, which should itself be proved, within the limits of `options`.
pub fn mutate(machine: &Machine, options: &Options) -> Result<Vec<Mutation>, OutsideError> {
    let options =
        Options { warns: false, stops_at_refutation: true, wants_invariant: false, ..options.clone() };
    let mutants = (0..).map_while(|skips| {
        let (mut mutant, mut mutator) =
            (machine.clone(), Mutator { skips, made: None, seen: HashSet::new() });
        mutator.machine(&mut mutant);
        mutator.made.map(|made| (mutant, made))
    });
    let each = mutants.map(|(mutant, (span, kind))| {
        Ok(Mutation { span, kind, verdict: prove(&mutant, &options)?.verdict() })
    });
    let mut mutations = each.collect::<Result<Vec<_>, _>>()?;
    mutations.sort_by_key(|mutation| mutation.span);
    Ok(mutations)
}

/// Passes over `skips` chances to change the machine, and takes the next.
struct Mutator {
    skips: usize,
    made: Option<(Span, MutationKind)>,
    /// A clause of a rule or a query has a copy at each use. All the copies are one chance, and change together.
    seen: HashSet<(Span, MutationKind)>,
}

impl Mutator {
    fn takes(&mut self, span: Span, kind: MutationKind) -> bool {
        if !self.seen.insert((span, kind)) {
            return self.made == Some((span, kind));
        }
        let is_turn = self.made.is_none() && self.skips == 0;
        self.skips = self.skips.saturating_sub(1);
        self.made = self.made.or(is_turn.then_some((span, kind)));
        is_turn
    }

    fn machine(&mut self, machine: &mut Machine) {
        let has_default: Vec<bool> =
            machine.variables.iter().map(|variable| variable.field.default.is_some()).collect();
        for (index, transition) in machine.transitions.iter_mut().enumerate() {
            for parameter in &mut transition.parameters {
                parameter.choices.take_if(|choices| self.takes(choices.span, MutationKind::DropGuard));
            }
            // Without the assignment that gives a variable its first value, there would be no machine.
            let is_start = TransitionId::new(index) == TransitionId::START;
            self.block(
                &mut transition.body,
                &|root| matches!(root, Root::Variable(id) if is_start && !has_default[id.index()]),
            );
        }
        for effect in &mut machine.effects {
            for clause in &mut effect.clauses {
                if let Clause::Require { condition, .. } = clause {
                    self.guard(condition);
                }
            }
            self.block(&mut effect.then, &|_| false);
        }
    }

    fn block(&mut self, block: &mut Vec<Stmt>, is_first_value: &dyn Fn(Root) -> bool) {
        block.retain_mut(|stmt| {
            match &mut stmt.kind {
                StmtKind::Change(place, Change::Assign(_))
                    if place.path.is_empty() && is_first_value(place.root) => {}
                StmtKind::Change(..) | StmtKind::Establish(..) | StmtKind::Revoke(_) => {
                    return !self.takes(stmt.span, MutationKind::DropUpdate);
                }
                StmtKind::Confirm(..) => return !self.takes(stmt.span, MutationKind::DropGuard),
                StmtKind::Require { condition, .. } => self.guard(condition),
                StmtKind::If(_, then, otherwise) => {
                    self.block(then, is_first_value);
                    self.block(otherwise, is_first_value);
                }
                StmtKind::Match(_, arms) => {
                    arms.iter_mut().for_each(|arm| self.block(&mut arm.body, is_first_value))
                }
                StmtKind::For(_, _, body) => self.block(body, is_first_value),
                StmtKind::Run { catch: Some(catch), .. } => self.block(&mut catch.body, is_first_value),
                _ => {}
            }
            true
        });
    }

    fn guard(&mut self, condition: &mut Expr) {
        let span = condition.span;
        if let ExprKind::Logic(Logic::And, left, right) = &mut condition.kind {
            self.guard(left);
            return self.guard(right);
        }
        if self.takes(span, MutationKind::DropGuard) {
            condition.kind = ExprKind::Literal(Value::Bool(true));
        }
        if let ExprKind::Compare(comparison, left, right) = &mut condition.kind
            && left.ty.as_number().is_some()
        {
            let larger = match comparison {
                Comparison::Less | Comparison::AtMost => right,
                Comparison::Greater | Comparison::AtLeast => left,
                Comparison::Equal | Comparison::NotEqual => return,
            };
            if larger.ty.as_number().is_some_and(|number| number.max < i128::MAX)
                && self.takes(span, MutationKind::WeakenGuard)
            {
                let one = Expr { kind: ExprKind::Literal(Value::Number(1)), ty: Type::integer(1, 1), span };
                larger.kind = ExprKind::Arithmetic(Arithmetic::Add, larger.clone(), Box::new(one));
            }
        }
    }
}
