//! The syntax tree of a `test` or `setup` item, and its builder.

use vsm_core::Span;

use super::Rule;
use super::ast::{Expr, Name, Pattern, Text, Type};
use super::node::{Builder, Node};

#[derive(Debug)]
pub struct Test {
    /// Its text, at the place of the string.
    pub name: Name,
    pub steps: Vec<TestStatement>,
}

#[derive(Debug)]
pub struct TestStatement {
    pub kind: TestStatementKind,
    pub span: Span,
}

#[derive(Debug)]
pub enum TestStatementKind {
    /// With the name that takes the reply.
    Call(Box<Call>, Option<Name>),
    Let(Name, Option<Type>, Expr),
    Assert(Expr),
    For(Box<Pattern>, Expr, Vec<TestStatement>),
    Answer(Invocation, Option<Expr>),
    Reject(Invocation, Text),
    /// With the state that it must end in.
    Wait(Expr, Option<Name>),
    Clock(Expr),
    /// The name of an instance.
    On(Expr),
}

/// A transition, query or effect, with some of its arguments.
#[derive(Debug)]
pub struct Invocation {
    pub name: Name,
    pub arguments: Vec<(Option<Name>, Expr)>,
}

#[derive(Debug)]
pub struct Call {
    pub is_attempt: bool,
    pub invocation: Invocation,
    pub instance: Option<Expr>,
    pub role: Option<Name>,
    pub caller: Option<Expr>,
    pub arrival: Option<Name>,
    pub effect: Option<Invocation>,
    pub refusal: Option<Refusal>,
}

#[derive(Debug)]
pub struct Refusal {
    /// A code, or the name of a rule. `declined` is its own code.
    pub code: Option<Name>,
    /// The role after `declined by`.
    pub role: Option<Name>,
    pub message: Option<Text>,
    pub span: Span,
}

impl Builder<'_> {
    pub fn test(&mut self, node: &Node) -> Option<Test> {
        let name = match node.child(Rule::kw_setup) {
            Some(keyword) => self.word(&keyword),
            None => self.text(&node.child(Rule::string)?).map(|it| Name { text: it.value, span: it.span })?,
        };
        Some(Test { name, steps: self.steps_in(node)? })
    }

    fn steps_in(&mut self, node: &Node) -> Option<Vec<TestStatement>> {
        self.each(&node.child(Rule::test_block)?, Rule::test_step, Self::step)
    }

    fn step(&mut self, step: &Node) -> Option<TestStatement> {
        let node = &step.children().next()?;
        let kind = match (node.rule(), node.child(Rule::test_call)) {
            (Rule::test_call, _) => TestStatementKind::Call(self.test_call(node)?, None),
            (_, Some(call)) => TestStatementKind::Call(self.test_call(&call)?, Some(self.name_in(node)?)),
            (Rule::test_let, None) => TestStatementKind::Let(
                self.name_in(node)?,
                self.optional(node, Rule::written_type, Self::written_type)?,
                self.expression_in(node)?,
            ),
            (Rule::test_for, _) => TestStatementKind::For(
                Box::new(self.pattern_in(node)?),
                self.loop_source(&node.child(Rule::loop_source)?)?,
                self.steps_in(node)?,
            ),
            (Rule::answer_step, _) => {
                TestStatementKind::Answer(self.invocation(node)?, self.optional_expression_in(node)?)
            }
            (Rule::reject_step, _) => {
                TestStatementKind::Reject(self.invocation(node)?, self.text(&node.child(Rule::string)?)?)
            }
            (Rule::wait_step, _) => {
                TestStatementKind::Wait(self.expression_in(node)?, self.names_in(node, Rule::arrival).pop())
            }
            (Rule::acting_instance, _) => TestStatementKind::On(self.expression_in(node)?),
            (Rule::clock_step, _) => TestStatementKind::Clock(self.expression_in(node)?),
            _ => TestStatementKind::Assert(self.expression_in(node)?),
        };
        Some(TestStatement { kind, span: self.span(step) })
    }

    fn test_call(&mut self, node: &Node) -> Option<Box<Call>> {
        let refusal = |builder: &mut Self, refusal: &Node| {
            let code = refusal.child(Rule::name).or_else(|| refusal.child(Rule::kw_declined));
            Some(Refusal {
                code: code.map(|code| builder.word(&code)),
                role: builder.names_in(refusal, Rule::acting_role).pop(),
                message: builder.optional(refusal, Rule::string, Self::text)?,
                span: builder.span(refusal),
            })
        };
        Some(Box::new(Call {
            is_attempt: node.has(Rule::kw_try),
            invocation: self.invocation(node)?,
            instance: self.optional(node, Rule::acting_instance, Self::expression_in)?,
            role: self.names_in(node, Rule::acting_role).pop(),
            caller: self.optional(node, Rule::acting_caller, Self::expression_in)?,
            arrival: self.names_in(node, Rule::arrival).pop(),
            effect: self.optional(node, Rule::effect_run, Self::invocation)?,
            refusal: self.optional(node, Rule::refusal, refusal)?,
        }))
    }

    fn invocation(&mut self, node: &Node) -> Option<Invocation> {
        let argument = |builder: &mut Self, argument: &Node| {
            Some((builder.name_in(argument), builder.expression_in(argument)?))
        };
        let arguments = match node.child(Rule::test_arguments) {
            Some(list) => self.each(&list, Rule::test_argument, argument)?,
            None => Vec::new(),
        };
        Some(Invocation { name: self.full_name_in(node)?, arguments })
    }
}
