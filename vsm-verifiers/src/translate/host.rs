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
    arguments: Vec<Code>,
    answer: Flat,
    /// Whether it has been asked, and with what, if another question's arguments could turn out equal.
    memory: Option<(Code, Vec<Flat>)>,
}

impl Translator<'_> {
    /// Any value of type `ty`; but for a query's answer, the same one each time.
    pub fn input(&mut self, origin: Origin, name: &str, ty: &Type) -> Flat {
        let at = |name: &str| Flat::at(ty, |range| Code::new(Kind::Parameter(name.to_owned()), range));
        let known = self.frame.inputs.iter().find(|input| input.origin == origin);
        if let Some(input) = known.filter(|_| !matches!(origin, Origin::Answer(_))) {
            return at(&input.member.name);
        }
        let name = self.frame.names.claim_local(name);
        let value = at(&name);
        let validity = self.apart(Names::beside(&[&name]), |this| this.validity(&value, ty));
        let premise = self.in_bounds(&value, ty).and(&validity);
        let member = self.member(name, ty);
        self.frame.inputs.push(Input { member, origin, ty: ty.clone(), premise });
        value
    }

    /// The answer is that of any question that has been asked with equal arguments, or else a new input.
    pub fn query(&mut self, query: QueryId, arguments: &[Expr]) -> Flat {
        let declared = &self.machine[query];
        let values = Flat::Record(self.values(arguments));
        let values = self.share("argument", &values);
        let arguments = self.construct_fields(&Code::truth(true), &values, &declared.parameters);
        let is_settled = arguments.iter().all(|argument| !argument.is_mutable);
        let questions = self.frame.questions.clone();
        let known = questions
            .iter()
            .position(|each| is_settled && (each.query, &each.arguments) == (query, &arguments));
        let own =
            known.map_or_else(|| self.new_question(query, arguments.clone()), |at| questions[at].clone());
        let Some((is_asked, asked_with)) = &own.memory else { return own.answer };

        let others =
            questions.iter().enumerate().filter(|(at, other)| other.query == query && Some(*at) != known);
        let mut cases = Vec::new();
        for (_, other) in others {
            if let Some((was_asked, earlier)) = &other.memory {
                cases.push((
                    was_asked.and(&self.equals(&Flat::Record(earlier.clone()), &values)),
                    other.answer.code(),
                ));
            }
        }
        let ask = |this: &mut Self| {
            for (is_same, answer) in cases {
                this.branch(&is_same, |this| this.assign(own.answer.code(), answer), |_| {});
            }
            asked_with.iter().zip(arguments).for_each(|(place, value)| this.assign(place.code(), value));
            this.assign(is_asked.clone(), Code::truth(true));
        };
        self.branch(&self.context(), ask, |_| {});
        own.answer
    }

    fn new_question(&mut self, query: QueryId, arguments: Vec<Code>) -> Question {
        let declared = &self.machine[query];
        let mut answer = self.input(Origin::Answer(query), &declared.name, &declared.result);
        let memory = self.frame.remembered.contains(&query).then(|| {
            // An answer changes only before anything reads it, so it does not count as mutable.
            let name = self.hoist(&format!("{}_answer", declared.name), answer.code());
            answer = Flat::at(&declared.result, |range| Code::new(Kind::Local(name), range));
            let is_asked = self.hoist(&format!("{}_is_asked", declared.name), Code::truth(false));
            let asked_with = declared.parameters.iter().map(|parameter| {
                let unused = self.construct(&Flat::Absent, &parameter.ty);
                let name = self.hoist(&format!("{}_{}", declared.name, parameter.name), unused);
                Flat::at(&parameter.ty, |range| Code::mutable(&name, range))
            });
            (Code::mutable(&is_asked, None), asked_with.collect())
        });
        let question = Question { query, arguments, answer, memory };
        self.frame.questions.push(question.clone());
        question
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
            self.declare_local(parameter.local, &argument);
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
            let answer = self.input(Origin::Result(id), &self.machine[local].name, ty);
            self.frame.bindings.insert(local, answer);
        }
    }
}
