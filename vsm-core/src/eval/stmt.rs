//! Statements, and an effect's contract.

use super::evaluator::{Eval, Evaluator, Stop};
use super::{Confirmation, EffectOutcome, Question, Refusal, RefusalCode};
use crate::model::{
    Catch, Clause, Effect, EffectId, Expr, LocalId, PropId, Root, Stmt, StmtKind, Target, Template,
};
use crate::show::visible;
use crate::types::TextType;
use crate::value::{Items, Value};

/// The `goto` that ended a block, with its fields; `None` if the block ran to its end.
pub(super) type Exit = Option<(Target, Vec<Value>)>;

impl Evaluator<'_> {
    pub fn block(&mut self, block: &[Stmt]) -> Eval<Exit> {
        self.scoped(|this| {
            for stmt in block {
                if let Some(exit) = this.stmt(stmt)? {
                    return Ok(Some(exit));
                }
            }
            Ok(None)
        })
    }

    #[inline]
    pub fn stmt(&mut self, stmt: &Stmt) -> Eval<Exit> {
        match &stmt.kind {
            StmtKind::If(condition, then, otherwise) => {
                let branch = if self.truth(condition)? { then } else { otherwise };
                self.block(branch)
            }
            StmtKind::Match(subject, arms) => self.in_arm(subject, arms, |this, body| this.block(body)),
            StmtKind::For(local, collection, body) => self.repeat(*local, collection, body),
            StmtKind::Run { effect, arguments, result, catch } => {
                self.run_effect(*effect, arguments, *result, catch.as_ref())
            }
            StmtKind::Goto(target, fields) => self.values(fields).map(|fields| Some((*target, fields))),
            _ => self.simple(stmt).map(|()| None),
        }
    }

    /// The statements that hold no block and end no step.
    fn simple(&mut self, stmt: &Stmt) -> Eval<()> {
        match &stmt.kind {
            StmtKind::Let(local, expr) => {
                let value = self.value(expr)?;
                self.locals.push((*local, value));
            }
            StmtKind::Require { condition, message } => self.require(condition, message)?,
            StmtKind::LetElse { pattern, value, message } => {
                let found = self.value(value)?;
                let passes = self.matches(pattern, &found);
                self.guard(value, passes, message)?;
            }
            StmtKind::Change(place, change) => self.change(place, change, stmt.span)?,
            StmtKind::Establish(prop, arguments) => {
                let values = self.values(arguments)?;
                self.set_prop(*prop, Some(values.into()));
            }
            StmtKind::Revoke(prop) => self.set_prop(*prop, None),
            StmtKind::Confirm(role, template) => {
                let text = self.render_question(template)?;
                let rule = self.machine.rule_at(stmt.span).map(|rule| rule.name.clone());
                let role = self.machine.confirmer_name(*role);
                self.confirmations.push(Confirmation { rule, ..Confirmation::new(role, text) });
            }
            StmtKind::Reply(expr) => self.reply = Some(self.value(expr)?),
            StmtKind::PassOn(error) => {
                let Value::Text(error) = self.read(Root::Local(*error))? else { return Err(Stop::unknown()) };
                self.failed = Some(error.to_string());
            }
            StmtKind::Assert(obligation) => self.oblige(obligation)?,
            _ => return Err(Stop::unknown()),
        }
        Ok(())
    }

    fn repeat(&mut self, local: LocalId, collection: &Expr, body: &[Stmt]) -> Eval<Exit> {
        let collection = self.value(collection)?;
        let mut rounds = collection.parts().iter().map(|item| {
            self.scoped(|this| {
                this.locals.push((local, item.clone()));
                this.block(body)
            })
        });
        rounds.find_map(Result::transpose).transpose()
    }

    fn require(&mut self, condition: &Expr, message: &Template) -> Eval<()> {
        let passes = self.truth(condition)?;
        self.guard(condition, passes, message)
    }

    fn guard(&mut self, tested: &Expr, passes: bool, message: &Template) -> Eval<()> {
        self.trail.inspect(|trail| trail.borrow_mut().guards.push((tested.span, passes)));
        if passes { Ok(()) } else { Err(self.refuse(tested, message)) }
    }

    fn refuse(&mut self, tested: &Expr, message: &Template) -> Box<Stop> {
        let rule = self.machine.rule_at(tested.span).map(|rule| rule.name.clone());
        let refusal = |text| Refusal { rule, ..Refusal::new(RefusalCode::Guard, text) };
        self.render(message).map_or_else(|stop| stop, |text| Stop::refused(refusal(text)))
    }

    fn set_prop(&mut self, prop: PropId, values: Option<Items>) {
        if let Some(held) = self.data.to_mut().props.get_mut(prop.index()) {
            *held = values;
        }
    }

    fn run_effect(
        &mut self,
        id: EffectId,
        arguments: &[Expr],
        result: Option<LocalId>,
        catch: Option<&Catch>,
    ) -> Eval<Exit> {
        let effect = &self.machine[id];
        let arguments = self.values(arguments)?;
        self.within(effect, &arguments, |this| this.apply_clauses(effect))?;
        self.await_agreement(|| Some((id, arguments.clone())))?;
        match (&self.answers()?.effect, catch) {
            (None, _) => Err(Box::new(Stop::Ask(Question::Effect(id, arguments)))),
            (Some(EffectOutcome::Done(value)), _) => {
                self.within(effect, &arguments, |this| this.block(&effect.then))?;
                self.locals.extend(result.zip(value.clone()));
                Ok(None)
            }
            (Some(EffectOutcome::Rejected(error)), None) => {
                Err(Stop::refused(Refusal::new(RefusalCode::EffectFailed, visible(error))))
            }
            (Some(EffectOutcome::Rejected(error)), Some(catch)) => {
                // The proofs take `error` to be a `Text`.
                let error: String = error.chars().take(TextType::ANY.max).collect();
                self.locals.push((catch.error, Value::text(error.as_str())));
                self.failed = Some(error);
                self.block(&catch.body)
            }
        }
    }

    /// Evaluates part of an effect, which sees its own parameters and answers for its own faults.
    fn within<T>(&mut self, effect: &Effect, arguments: &[Value], part: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.range, effect.range);
        let result = self.scoped(|this| {
            let locals = effect.parameters.iter().map(|parameter| parameter.local);
            this.locals.extend(locals.zip(arguments.iter().cloned()));
            part(this)
        });
        self.range = outer;
        result
    }

    fn apply_clauses(&mut self, effect: &Effect) -> Eval<()> {
        for clause in &effect.clauses {
            match clause {
                Clause::Require { condition, message } => self.require(condition, message)?,
                Clause::Needs(obligation) | Clause::Spends(_, obligation) => self.oblige(obligation)?,
            }
        }
        for clause in &effect.clauses {
            if let Clause::Spends(prop, _) = clause {
                self.set_prop(*prop, None);
            }
        }
        Ok(())
    }
}
