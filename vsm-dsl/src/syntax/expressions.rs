//! Builds expressions, and applies precedence to the flat sequences that the grammar gives.

use std::iter::Peekable;
use std::vec;

use vsm_core::Span;

use super::Rule;
use super::ast::*;
use super::errors::too_deep;
use super::node::{Builder, Node};
use crate::diagnostic::{Code, Diagnostic};
use crate::limits::MAX_NESTING;

/// What follows the first operand of an expression.
enum Continuation {
    Link(Link),
    VariantTest(Vec<Path>, Span),
}

const COMPARISON: u8 = 3;
const TIGHTEST: u8 = 5;

impl Continuation {
    fn precedence(&self) -> u8 {
        let Self::Link(link) = self else { return COMPARISON };
        match link.operator {
            Operator::Implies => 0,
            Operator::Or => 1,
            Operator::And => 2,
            Operator::Add | Operator::Subtract => 4,
            Operator::Multiply | Operator::Divide | Operator::Remainder => TIGHTEST,
            _ => COMPARISON,
        }
    }
}

impl Builder<'_> {
    pub fn expression_in(&mut self, node: &Node) -> Option<Expr> {
        self.expression(&node.child(Rule::expression)?)
    }

    pub fn optional_expression_in(&mut self, node: &Node) -> Option<Option<Expr>> {
        self.optional(node, Rule::expression, Self::expression)
    }

    pub fn condition_in(&mut self, node: &Node) -> Option<Expr> {
        self.expression(&node.child(Rule::condition)?)
    }

    pub fn expression(&mut self, node: &Node) -> Option<Expr> {
        let mut children = node.children();
        let first = self.operand(&children.next()?)?;
        let mut rest = Vec::new();
        while let Some(child) = children.next() {
            rest.push(if child.rule() == Rule::variant_test {
                let variants = self.each(&child, Rule::path, |builder, path| builder.path(path))?;
                Continuation::VariantTest(variants, self.span(&child))
            } else {
                let operator = Operator::from_spelling(child.text())?;
                let operand = self.operand(&children.next()?)?;
                Continuation::Link(Link { operator, operator_span: self.span(&child), operand })
            });
        }
        let mut rest = rest.into_iter().peekable();
        let whole = self.climb(first, &mut rest, 0)?;
        match rest.next() {
            Some(Continuation::Link(link)) => self.fail(
                Diagnostic::new(
                    Code::Syntax,
                    link.operator_span,
                    "expected `&&`, `||` or `==>` after an `is` test",
                )
                .with_help("put the test in brackets"),
            ),
            _ => Some(whole),
        }
    }

    /// Extends `first` by all that follows it and binds at least as tightly as `precedence`.
    fn climb(
        &mut self,
        first: Expr,
        rest: &mut Peekable<vec::IntoIter<Continuation>>,
        loosest: u8,
    ) -> Option<Expr> {
        let mut left = first;
        for precedence in (loosest..=TIGHTEST).rev() {
            let mut links = Vec::new();
            let mut has_compared = false;
            while let Some(next) = rest.next_if(|next| next.precedence() == precedence) {
                match next {
                    Continuation::Link(Link { operator_span: span, .. })
                    | Continuation::VariantTest(_, span)
                        if has_compared =>
                    {
                        let error = Diagnostic::new(Code::Syntax, span, "comparisons cannot be chained");
                        return self.fail(error.with_help("join them with `&&`, as in `a < b && b < c`"));
                    }
                    Continuation::Link(link) => {
                        links.push(Link { operand: self.climb(link.operand, rest, precedence + 1)?, ..link });
                    }
                    Continuation::VariantTest(variants, span) => {
                        left = Expr {
                            span: left.span.through(span),
                            kind: ExprKind::Is(Box::new(left), variants),
                        };
                    }
                }
                has_compared = precedence == COMPARISON;
            }
            if let Some(last) = links.last() {
                left = Expr {
                    span: left.span.through(last.operand.span),
                    kind: ExprKind::Chain(Box::new(left), links),
                };
            }
        }
        Some(left)
    }

    pub fn operand(&mut self, node: &Node) -> Option<Expr> {
        let is_prefix = |part: &Node| matches!(part.rule(), Rule::not | Rule::negate);
        let is_operator = |part: &Node| is_prefix(part) || matches!(part.rule(), Rule::member | Rule::index);
        let outer_depth = self.operator_depth;
        if let Some(excess) = node.children().filter(is_operator).nth(MAX_NESTING - outer_depth) {
            return self.fail(too_deep(self.span(&excess)));
        }
        self.operator_depth += node.children().filter(is_operator).count();
        let prefixes: Vec<_> = node.children().take_while(is_prefix).collect();
        let inner = self.postfixed(node.children().skip(prefixes.len()));
        self.operator_depth = outer_depth;
        Some(prefixes.iter().rev().fold(inner?, |inner, prefix| {
            let span = self.span(prefix).through(inner.span);
            let wrap = if prefix.rule() == Rule::not { ExprKind::Not } else { ExprKind::Negate };
            Expr { kind: wrap(Box::new(inner)), span }
        }))
    }

    fn postfixed<'text>(&mut self, mut parts: impl Iterator<Item = Node<'text>>) -> Option<Expr> {
        let mut expr = self.primary(&parts.next()?)?;
        for part in parts {
            let span = expr.span.through(self.span(&part));
            let kind = match (part.rule(), expr.kind) {
                (Rule::arguments, ExprKind::Path(path)) => self.plain_call(path, &part, span)?,
                (rule, kind) => {
                    let base = Box::new(Expr { kind, span: expr.span });
                    if rule == Rule::index {
                        ExprKind::Index(base, Box::new(self.expression_in(&part)?))
                    } else if let Some(argument) = part.child(Rule::type_argument) {
                        let ty = Box::new(self.written_type(&argument.child(Rule::written_type)?)?);
                        let arguments = self.arguments(&part.child(Rule::arguments)?)?;
                        ExprKind::TypedMethod(base, self.name_in(&part)?, ty, arguments)
                    } else if let Some(arguments) = part.child(Rule::arguments) {
                        ExprKind::Method(base, self.name_in(&part)?, self.arguments(&arguments)?)
                    } else {
                        ExprKind::Field(base, self.name_in(&part)?)
                    }
                }
            };
            expr = Expr { kind, span };
        }
        Some(expr)
    }

    fn plain_call(&mut self, path: Path, node: &Node, span: Span) -> Option<ExprKind> {
        let arguments = self.arguments(node)?;
        let is_format = path.qualifier.is_none()
            && path.name.text == "format"
            && matches!(arguments[..], [Expr { kind: ExprKind::Text(_), .. }]);
        let call = ExprKind::Call(path, arguments);
        if !is_format {
            return Some(call);
        }
        let string = node.child(Rule::expression)?.child(Rule::operand)?.child(Rule::string)?;
        let earlier = self.diagnostics.len();
        let template = self.template(&string).ok_or_else(|| self.diagnostics.split_off(earlier));
        Some(ExprKind::Format(Box::new(Expr { kind: call, span }), template))
    }

    pub fn primary(&mut self, node: &Node) -> Option<Expr> {
        let span = self.span(node);
        let kind = match node.rule() {
            Rule::number => self.number(node)?,
            Rule::string => ExprKind::Text(self.text(node)?.value),
            Rule::boolean => ExprKind::Bool(node.text() == "true"),
            Rule::path => ExprKind::Path(self.path(node)?),
            Rule::kw_self => ExprKind::Path(Path { qualifier: None, name: self.word(node), span }),
            Rule::state_test => ExprKind::At(self.names_in(node, Rule::sources)),
            Rule::bracketed if node.has(Rule::range_operator) => {
                ExprKind::Range(self.range(node, Rule::expression)?)
            }
            Rule::bracketed => ExprKind::Bracketed(Box::new(self.expression_in(node)?)),
            Rule::list => match node.child(Rule::written_type) {
                Some(key) => {
                    ExprKind::Fill(Box::new(self.expression_in(node)?), Box::new(self.written_type(&key)?))
                }
                None => ExprKind::List(self.each(node, Rule::expression, Self::expression)?),
            },
            Rule::struct_literal => {
                let path = self.path(&node.child(Rule::path)?)?;
                let fields = node.child(Rule::field_values)?;
                let base = self.optional(&fields, Rule::base_value, Self::expression_in)?;
                ExprKind::Struct(path, self.field_values(&fields)?, base.map(Box::new))
            }
            Rule::closure => {
                let parameters = self.each(node, Rule::pattern_atom, Self::pattern_atom)?;
                ExprKind::Closure(parameters, Box::new(self.expression_in(node)?))
            }
            Rule::block => ExprKind::Block(self.block(node)?),
            Rule::if_expression => ExprKind::If(
                self.each(node, Rule::branch, Self::branch)?,
                self.optional(node, Rule::block, Self::block)?,
            ),
            Rule::match_expression => {
                ExprKind::Match(Box::new(self.condition_in(node)?), self.each(node, Rule::arm, Self::arm)?)
            }
            Rule::run => ExprKind::Run(Box::new(Run { call: self.call(node)?, catch: self.catch_in(node)? })),
            Rule::expression => return self.expression(node),
            _ => return None,
        };
        Some(Expr { kind, span })
    }

    /// The range in `node`, whose two ends are children of the kind `end`.
    pub fn range(&mut self, node: &Node, end: Rule) -> Option<Range> {
        let mut ends = self.each(node, end, Self::expression)?.into_iter().map(Box::new);
        Some(Range {
            low: ends.next()?,
            high: ends.next()?,
            inclusive: node.child(Rule::range_operator)?.text() == "..=",
        })
    }

    /// An enum begins with a capital and a library does not, which tells `Kind::Meal` from `crm::Kind`.
    pub fn path(&self, node: &Node) -> Option<Path> {
        let (mut words, span) = (node.all(Rule::name).collect::<Vec<_>>(), self.span(node));
        if !matches!(&words[..], [.., owner, _] if owner.text().starts_with(char::is_uppercase)) {
            return Some(Path { name: self.joined(words)?, qualifier: None, span });
        }
        Some(Path { name: self.word(&words.pop()?), qualifier: self.joined(words), span })
    }

    pub fn arguments(&mut self, node: &Node) -> Option<Vec<Expr>> {
        node.children().map(|argument| self.primary(&argument)).collect()
    }

    pub fn field_values(&mut self, node: &Node) -> Option<Vec<FieldValue>> {
        self.each(node, Rule::field_value, |builder, field| {
            let name = builder.name_in(field)?;
            let value = builder.optional_expression_in(field)?.unwrap_or_else(|| Expr {
                kind: ExprKind::Path(Path { qualifier: None, name: name.clone(), span: name.span }),
                span: name.span,
            });
            Some(FieldValue { name, value })
        })
    }

    /// The fields of a `goto`.
    pub fn state_fields(&mut self, node: &Node) -> Option<Vec<FieldValue>> {
        let Some(base) = node.child(Rule::base_value) else { return self.field_values(node) };
        let error = Diagnostic::new(Code::Syntax, self.span(&base), "a `goto` takes no `..`");
        self.fail(error.with_help("a field that is left out takes the value of that name in scope"))
    }

    fn branch(&mut self, node: &Node) -> Option<Branch> {
        Some(Branch {
            pattern: self.optional(node, Rule::pattern, Self::pattern)?,
            condition: self.condition_in(node)?,
            body: self.block_in(node)?,
        })
    }

    fn arm(&mut self, node: &Node) -> Option<Arm> {
        Some(Arm {
            pattern: self.pattern_in(node)?,
            guard: self.optional(node, Rule::guard, Self::expression_in)?,
            body: self.primary(&node.child(Rule::block).or_else(|| node.child(Rule::expression))?)?,
        })
    }
}
