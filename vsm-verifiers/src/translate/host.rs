//! All that enters a step from outside is an argument of its function.

use vsm_core::Type;
use vsm_core::model::{Catch, Clause, EffectId, Expr, LocalId, QueryId};
use vsm_core::types::TextType;

use super::Translator;
use super::names::Names;
use super::value::Flat;
use crate::code::{Code, Kind, Statement};
use crate::model::{Input, Origin};

/// A query with one spelling of its arguments. Each has an answer of its own among the inputs.
#[derive(Clone)]
pub struct Question {
    pub query: QueryId,
    spelling: Vec<Code>,
    answer: Flat,
    /// Where its arguments are kept, if another question's could turn out equal.
    memory: Option<Flat>,
    /// Its answer is settled on every path to here.
    is_settled: bool,
}

impl Question {
    pub fn leave_scope(&mut self) {
        self.is_settled &= self.memory.is_none();
    }
}

impl Translator<'_> {
    /// Any value of type `ty`, and the same one each time.
    pub fn input(&mut self, origin: Origin, name: &str, ty: &Type) -> Flat {
        match self.frame.inputs.iter().find(|input| input.origin == origin) {
            Some(known) => Flat::parameter(&known.member.name, ty),
            None => self.new_input(origin, name, ty, |_| Code::truth(false)),
        }
    }

    /// A `where` can leave a type without values. A bare premise about an answer would then be false, and so
    /// hide even the paths that never ask for it. Hence an answer need not be valid where `is_missing`.
    pub fn new_input(
        &mut self,
        origin: Origin,
        name: &str,
        ty: &Type,
        is_missing: impl FnOnce(&mut Self) -> Code,
    ) -> Flat {
        let name = self.frame.names.claim_local(name);
        let value = Flat::parameter(&name, ty);
        let mut validity = self.apart(Names::beside(&[&name]), |this| this.validity(&value, ty));
        if validity.as_truth() != Some(true) {
            validity = is_missing(self).or(&validity);
        }
        let premise = self.in_bounds(&value, ty).and(&validity);
        let member = self.member(name, ty);
        self.frame.inputs.push(Input { member, origin, ty: ty.clone(), premise });
        value
    }

    pub fn query(&mut self, query: QueryId, arguments: &[Expr]) -> Flat {
        let values = Flat::Record(self.values(arguments));
        let values = self.share("argument", &values);
        let spelling = self.construct_fields(&Code::truth(true), &values, &self.machine[query].parameters);
        // Without a `catch`, an error refuses the call.
        if let Some(error_query) = self.machine.error_query(query) {
            let error = self.answer(error_query, spelling.clone());
            let fails = self.open(&error).truth();
            self.require_here(&fails.not());
        }
        self.answer(query, spelling)
    }

    fn answer(&mut self, query: QueryId, spelling: Vec<Code>) -> Flat {
        let is_fixed = spelling.iter().all(|argument| !argument.is_mutable);
        let known = (self.frame.questions.iter())
            .find(|each| is_fixed && each.is_settled && (each.query, &each.spelling) == (query, &spelling));
        let answer = match known {
            Some(question) => question.answer.clone(),
            None => self.new_question(query, spelling),
        };
        if self.frame.inputs.iter().any(|input| input.origin == Origin::QueryFailure(query)) {
            let is_silent = self.is_silent(query);
            self.require_here(&is_silent.not());
        }
        answer
    }

    fn is_silent(&mut self, query: QueryId) -> Code {
        self.input(Origin::QueryFailure(query), &format!("{}_fails", self.machine[query].name), &Type::Bool)
            .truth()
    }

    /// Its answer is that of the first question with equal arguments, or else a new input. The host is a
    /// function, so it does not matter whether the evaluator would have asked that earlier question.
    fn new_question(&mut self, query: QueryId, spelling: Vec<Code>) -> Flat {
        let declared = &self.machine[query];
        let name = format!("{}{}", declared.name, if declared.catches() { "_error" } else { "" });
        let input =
            self.new_input(Origin::Answer(query), &name, &declared.result, |this| this.is_silent(query));
        if !self.frame.remembered.contains(&query) {
            let question =
                Question { query, spelling, answer: input.clone(), memory: None, is_settled: true };
            self.frame.questions.push(question);
            return input;
        }

        // An answer changes only before anything reads it, so it does not count as mutable.
        let name = self.hoist(&format!("{name}_answer"), input.code());
        let answer = Flat::at(&declared.result, |range| Code::new(Kind::Local(name), range));
        let places = declared.parameters.iter().map(|parameter| {
            let unused = self.construct(&Flat::Absent, &parameter.ty);
            let name = self.hoist(&parameter.name, unused);
            Flat::at(&parameter.ty, |range| Code::mutable(&name, range))
        });
        let places: Vec<_> = places.collect();
        let can_fail = spelling.iter().any(|argument| argument.is_partial);
        let ask = |this: &mut Self| {
            places.iter().zip(&spelling).for_each(|(place, value)| this.assign(place.code(), value.clone()));
            let memory = Flat::Record(places.clone());
            for earlier in this.frame.questions.clone().iter().rev().filter(|each| each.query == query) {
                let is_same = this.equals(earlier.memory.as_ref().unwrap_or(&Flat::Absent), &memory);
                this.branch(&is_same, |this| this.assign(answer.code(), earlier.answer.code()), |_| {});
            }
            let (spelling, answer, memory) = (spelling.clone(), answer.clone(), Some(memory));
            this.frame.questions.push(Question { query, spelling, answer, memory, is_settled: true });
        };
        self.branch(&if can_fail { self.context() } else { Code::truth(true) }, ask, |_| {});
        answer
    }

    /// Declares a mutable local at the top of the function.
    pub fn hoist(&mut self, name: &str, value: Code) -> String {
        let name = self.frame.names.claim_local(name);
        self.frame.prologue.push(Statement::Let { name: name.clone(), is_mutable: true, value });
        name
    }

    pub fn run(&mut self, id: EffectId, arguments: &[Expr], result: Option<LocalId>, catch: Option<&Catch>) {
        let effect = &self.machine[id];
        self.emit(Statement::Comment(format!("run {}", effect.name)));
        for (parameter, argument) in effect.parameters.iter().zip(self.values(arguments)) {
            let argument = self.snapshot(&parameter.field.name, &argument);
            self.frame.bindings.insert(parameter.local, argument);
        }
        let outer_range = self.frame.range.replace(effect.range);
        for clause in &effect.clauses {
            match clause {
                Clause::Require { condition, message } => {
                    let passes = self.truth(condition);
                    self.require(&passes, |this| this.render(message));
                }
                Clause::Needs(obligation) | Clause::Spends(_, obligation) => self.oblige(obligation),
            }
        }
        for clause in &effect.clauses {
            if let Clause::Spends(prop, _) = clause {
                self.revoke(*prop);
            }
        }

        // An instance in doubt only waits for one of these two outcomes.
        let is_rejected =
            self.input(Origin::Rejection(id), &format!("{}_is_rejected", effect.name), &Type::Bool);
        self.frame.range = outer_range;
        match catch {
            None => self.require(&is_rejected.truth().not(), |_| {}),
            Some(catch) => {
                let error =
                    self.input(Origin::Error, &self.machine[catch.error].name, &Type::Text(TextType::ANY));
                self.frame.bindings.insert(catch.error, error);
                self.branch(&is_rejected.truth(), |this| this.block(&catch.body), |_| {});
            }
        }
        self.frame.range = Some(effect.range);
        self.block(&effect.then);
        self.frame.range = outer_range;
        if let Some((local, ty)) = result.zip(effect.result.as_ref()) {
            let answer =
                self.new_input(Origin::Result(id), &self.machine[local].name, ty, |_| is_rejected.truth());
            self.frame.bindings.insert(local, answer);
        }
    }
}
