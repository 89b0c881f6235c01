//! Builds blocks and statements.

use super::Rule;
use super::ast::*;
use super::node::{Builder, Node};
use crate::diagnostic::{Code, Diagnostic};

impl Builder<'_> {
    pub fn block_in(&mut self, node: &Node) -> Option<Block> {
        self.block(&node.child(Rule::block)?)
    }

    pub fn block(&mut self, node: &Node) -> Option<Block> {
        Some(Block { statements: self.each(node, Rule::statement, Self::statement)?, span: self.span(node) })
    }

    fn statement(&mut self, statement: &Node) -> Option<Statement> {
        let node = &statement.children().next()?;
        let kind = match node.rule() {
            Rule::let_statement => StatementKind::Let(Box::new(Let {
                mutable: node.has(Rule::kw_mut),
                pattern: self.pattern_in(node)?,
                ty: self.optional(node, Rule::written_type, Self::written_type)?,
                value: self.expression_in(node)?,
                otherwise: self.optional(node, Rule::string, Self::template)?,
                catch: self.catch_in(node)?,
            })),
            Rule::for_statement => StatementKind::For {
                pattern: Box::new(self.pattern_in(node)?),
                collection: self.loop_source(&node.child(Rule::loop_source)?)?,
                body: self.block_in(node)?,
            },
            Rule::require_clause => StatementKind::Require(self.requirement(node)?),
            Rule::goto_statement => StatementKind::Goto {
                target: self.word(&node.child(Rule::name).or_else(|| node.child(Rule::kw_self))?),
                fields: self.optional(node, Rule::field_values, Self::state_fields)?.unwrap_or_default(),
            },
            Rule::confirm_statement => StatementKind::Confirm(
                self.names_in(node, Rule::acting_role).pop(),
                self.template(&node.child(Rule::string)?)?,
            ),
            Rule::reply_statement => StatementKind::Reply(self.expression_in(node)?),
            Rule::assert_statement => StatementKind::Assert(self.expression_in(node)?),
            Rule::establish_statement => StatementKind::Establish(self.call(node)?),
            Rule::revoke_statement => StatementKind::Revoke(self.name_in(node)?),
            Rule::expression_statement => self.expression_statement(node)?,
            rule => StatementKind::Expr { expr: self.primary(node)?, has_semicolon: rule == Rule::run },
        };
        Some(Statement { kind, span: self.span(statement) })
    }

    pub fn catch_in(&mut self, node: &Node) -> Option<Option<(Name, Block)>> {
        self.optional(node, Rule::catch, |builder, catch| {
            Some((builder.name_in(catch)?, builder.block_in(catch)?))
        })
    }

    pub fn loop_source(&mut self, node: &Node) -> Option<Expr> {
        if !node.has(Rule::range_operator) {
            return self.condition_in(node);
        }
        Some(Expr { kind: ExprKind::Range(self.range(node, Rule::condition)?), span: self.span(node) })
    }

    fn expression_statement(&mut self, node: &Node) -> Option<StatementKind> {
        let expr = self.expression_in(node)?;
        let Some(sign) = node.child(Rule::assignment_operator) else {
            return Some(StatementKind::Expr { expr, has_semicolon: !node.has(Rule::block_end) });
        };
        let operator = Operator::from_spelling(sign.text().trim_end_matches('='));
        if let Some(other) =
            operator.filter(|operator| !matches!(operator, Operator::Add | Operator::Subtract))
        {
            let error =
                Diagnostic::new(Code::Syntax, self.span(&sign), format!("there is no `{}`", sign.text()));
            return self.fail(error.with_help(format!("write `x = x {} …;`", other.spelling())));
        }
        let value = self.expression(&node.all(Rule::expression).nth(1)?)?;
        Some(StatementKind::Assign { place: expr, operator, value })
    }

    pub fn requirement(&mut self, node: &Node) -> Option<Requirement> {
        let condition = self.expression_in(node)?;
        Some(Requirement { condition, message: self.optional(node, Rule::string, Self::template)? })
    }

    /// The name in `node`, with the arguments that follow it.
    pub fn call(&mut self, node: &Node) -> Option<Call> {
        let name = self.full_name_in(node)?;
        let span = node
            .child(Rule::arguments)
            .map_or(name.span, |arguments| name.span.through(self.span(&arguments)));
        let arguments = self.optional(node, Rule::arguments, Self::arguments)?.unwrap_or_default();
        Some(Call { name, arguments, span })
    }
}
