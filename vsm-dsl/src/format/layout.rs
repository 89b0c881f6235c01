//! Says, for items, lists and statements, where spaces go and where lines may break.

use std::ops::Range;

use super::comments::Blanks;
use super::printer::Op;
use crate::syntax::Rule;
use crate::syntax::tree::Tree;

/// A line end only if what comes before the next one would not fit.
const FILL: [Op<'_>; 3] = [Op::Begin, Op::Line, Op::End];

pub struct Layout<'t> {
    pub source: &'t str,
    /// Those that have not been laid out yet.
    pub comments: &'t [Range<usize>],
    pub ops: Vec<Op<'t>>,
    pub has_text: bool,
}

pub fn lay_out<'t>(source: &'t str, file: &Tree<'t>, comments: &'t [Range<usize>]) -> Vec<Op<'t>> {
    let mut layout = Layout { source, comments, ops: Vec::new(), has_text: false };
    for item in &file.children {
        layout.ops.push(Op::Break);
        layout.element(item, Blanks::Everywhere);
    }
    layout.ops.push(Op::Break);
    layout.comments_before(source.len(), Blanks::Everywhere);
    layout.ops
}

impl<'t> Layout<'t> {
    /// Comments go before any group of the node begins, so that they do not break it.
    pub fn node(&mut self, tree: &Tree<'t>) {
        self.comments_before(tree.range.start, Blanks::Nowhere);
        let parts = &tree.children[..];
        let Some(rule) = tree.rule.filter(|_| !parts.is_empty()) else {
            self.has_text = true;
            return self.ops.push(Op::Text(tree.text));
        };
        match rule {
            Rule::start_item | Rule::transition_item => self.transition(parts),
            Rule::effect_item | Rule::query_item => self.with_clauses(parts),
            Rule::invariant_item | Rule::reachable_item | Rule::always_item | Rule::eventually_item => {
                self.claim(parts)
            }
            Rule::offer_item => self.with_tail(parts, &[Rule::exceptions], &FILL),
            Rule::rule_item => self.rule(parts),
            Rule::selection => self.selection(parts),
            Rule::selector => self.selector(parts),
            Rule::confirm_clause => self.group(|this| this.with_tail(parts, &[Rule::guard], &[Op::Line])),
            Rule::require_clause => self.group(|this| this.with_tail(parts, &[Rule::kw_else], &[Op::Line])),
            Rule::let_statement => self.with_tail(parts, &[Rule::kw_else], &FILL),
            Rule::test_call => {
                let clauses = [
                    Rule::acting_instance,
                    Rule::acting_role,
                    Rule::acting_caller,
                    Rule::arrival,
                    Rule::effect_run,
                    Rule::refusal,
                ];
                self.with_tail(parts, &clauses, &FILL);
            }
            Rule::sources | Rule::targets | Rule::roles | Rule::pattern | Rule::variant_test => {
                self.alternatives(parts)
            }
            Rule::block | Rule::test_block => self.group(|this| this.block(tree)),
            Rule::variants
            | Rule::fields
            | Rule::field_values
            | Rule::field_patterns
            | Rule::parameters
            | Rule::name_list => {
                self.group(|this| this.list(tree));
            }
            Rule::arm => {
                self.spaced(parts);
                self.ops.extend(tree.child(Rule::block).is_none().then_some(Op::Text(",")));
            }
            _ => self.expression_part(tree, rule),
        }
    }

    /// One of a sequence, before which the author's blank line is kept.
    fn element(&mut self, tree: &Tree<'t>, blanks: Blanks) {
        let blanks = self.comments_before(tree.range.start, blanks);
        self.blank_line_before(tree.range.start, blanks);
        self.node(tree);
    }

    pub fn group(&mut self, inside: impl FnOnce(&mut Self)) {
        self.ops.push(Op::Begin);
        inside(self);
        self.ops.push(Op::End);
    }

    pub fn indented(&mut self, inside: impl FnOnce(&mut Self)) {
        self.ops.push(Op::Indent);
        inside(self);
        self.ops.push(Op::Dedent);
    }

    pub fn tight(&mut self, parts: &[Tree<'t>]) {
        for part in parts {
            self.node(part);
            self.ops.extend((part.is(",") || part.is(";")).then_some(Op::Space));
        }
    }

    pub fn spaced(&mut self, parts: &[Tree<'t>]) {
        for (index, part) in parts.iter().enumerate() {
            self.ops.extend(index.checked_sub(1).and_then(|previous| gap(&parts[previous], part)));
            self.node(part);
        }
    }

    /// Spaced parts, of which those of the kinds in `breakers` may begin an indented line.
    fn with_tail(&mut self, parts: &[Tree<'t>], breakers: &[Rule], line: &[Op<'t>]) {
        let is_breaker = |part: &Tree<'_>| part.rule.is_some_and(|rule| breakers.contains(&rule));
        for (index, run) in parts.chunk_by(|_, next| !is_breaker(next)).enumerate() {
            if index == 0 {
                self.spaced(run);
            } else {
                self.indented(|this| {
                    this.ops.extend(line);
                    this.spaced(run);
                });
            }
        }
    }

    fn alternatives(&mut self, parts: &[Tree<'t>]) {
        for (index, run) in parts.chunk_by(|_, next| !next.is("|")).enumerate() {
            if index > 0 {
                self.indented(|this| this.ops.extend(FILL));
            }
            self.spaced(run);
        }
    }

    /// The parameters are the first to break, then the route. A `needs` that does not fit gets its own line.
    fn transition(&mut self, parts: &[Tree<'t>]) {
        let Some((end, header)) = parts.split_last() else { return };
        let (name, rest) =
            split_before(header, |part| matches!(part.rule, None | Some(Rule::parameters | Rule::targets)));
        let (route, needs) = split_before(rest, |part| part.rule == Some(Rule::precondition));
        let (opening, route) =
            split_before(route, |part| matches!(part.rule, Some(Rule::sources | Rule::targets)));
        let before_body = (!end.is(";")).then_some(Op::Line);
        self.group(|this| {
            this.group(|this| {
                this.spaced(name);
                for part in opening {
                    this.comments_before(part.range.start, Blanks::Nowhere);
                    if part.is(":") { this.node(part) } else { this.list(part) }
                }
                this.ops.push(Op::Space);
                this.group(|this| {
                    this.with_tail(route, &[Rule::targets, Rule::roles, Rule::timer], &[Op::Line]);
                    this.ops.extend(before_body.filter(|_| needs.is_empty()));
                });
            });
            for need in needs {
                this.indented(|this| {
                    this.ops.push(Op::Line);
                    this.node(need);
                });
            }
            this.ops.extend(before_body.filter(|_| !needs.is_empty()));
        });
        self.node(end);
    }

    fn with_clauses(&mut self, parts: &[Tree<'t>]) {
        let clauses =
            [Rule::let_clause, Rule::require_clause, Rule::needs_clause, Rule::spends_clause, Rule::kw_then];
        self.with_tail(parts, &clauses, &[Op::Break]);
    }

    /// A rule with one clause stays on one line if it was written so, and so does a `then` with one statement.
    fn rule(&mut self, parts: &[Tree<'t>]) {
        let Some((end, parts)) = parts.split_last() else { return };
        let (parts, then) = split_before(parts, |part| part.rule == Some(Rule::kw_then));
        let last =
            parts.iter().rposition(|part| matches!(part.rule, Some(Rule::selection | Rule::exceptions)));
        let (head, clauses) = parts.split_at(last.map_or(0, |last| last + 1));
        let is_flat = clauses.len() + usize::from(!then.is_empty()) == 1
            && head.last().is_some_and(|last| !self.is_line_end(last.range.end));
        let line = |is_flat| if is_flat { Op::Line } else { Op::Break };
        self.group(|this| {
            this.with_tail(head, &[Rule::exceptions], &FILL);
            this.indented(|this| {
                for clause in clauses {
                    this.ops.push(line(is_flat));
                    this.node(clause);
                }
                let [keyword, block] = then else { return };
                let [open, inside @ .., close] = &block.children[..] else { return };
                this.ops.push(line(is_flat));
                this.node(keyword);
                this.ops.push(Op::Space);
                this.comments_before(block.range.start, Blanks::Nowhere);
                let is_flat = inside.len() <= 1 && !this.is_line_end(open.range.end);
                this.group(|this| this.sequence(open, inside, close, line(is_flat)));
            });
        });
        self.node(end);
    }

    fn selection(&mut self, parts: &[Tree<'t>]) {
        for part in parts {
            self.node(part);
            if part.is(",") {
                self.indented(|this| this.ops.extend(FILL));
            }
        }
    }

    fn selector(&mut self, parts: &[Tree<'t>]) {
        for part in parts {
            self.node(part);
            self.ops
                .extend(matches!(part.rule, Some(Rule::kw_effects | Rule::kw_queries)).then_some(Op::Space));
        }
    }

    fn claim(&mut self, parts: &[Tree<'t>]) {
        let [parts @ .., end] = parts else { return };
        let (parts, assumptions) = parts.split_at(
            parts.len() - usize::from(parts.last().is_some_and(|it| it.rule == Some(Rule::assumptions))),
        );
        let [head @ .., condition] = parts else { return };
        self.spaced(head);
        self.hanging(condition, None);
        for part in assumptions {
            self.indented(|this| {
                this.ops.extend(&FILL);
                this.node(part);
            });
        }
        self.node(end);
    }

    /// Only a block that is one value can stay on one line, and only if it was written so.
    pub fn block(&mut self, block: &Tree<'t>) {
        let [open, inside @ .., close] = &block.children[..] else { return };
        let is_value = matches!(inside, [only] if only.child(Rule::expression_statement).is_some() && !only.text.ends_with(';'));
        let is_flat = (is_value && !self.is_line_end(open.range.end)) || inside.is_empty();
        self.sequence(open, inside, close, if is_flat { Op::Line } else { Op::Break });
    }

    /// Things one below the other, between braces.
    pub fn sequence(&mut self, open: &Tree<'t>, inside: &[Tree<'t>], close: &Tree<'t>, line: Op<'t>) {
        self.node(open);
        if !inside.is_empty() || self.has_comment_before(close.range.start) {
            self.indented(|this| {
                let mut blanks = Blanks::AfterComments;
                for element in inside {
                    this.ops.push(line);
                    this.element(element, std::mem::replace(&mut blanks, Blanks::Everywhere));
                }
                this.comments_before(close.range.start, blanks);
            });
            self.ops.push(line);
        }
        self.node(close);
    }

    /// Things with commas between them: all on one line, or each on its own. A declaration that its author
    /// spread over lines stays so, and a list of single words fills its lines.
    pub fn list(&mut self, list: &Tree<'t>) {
        let [open, inside @ .., close] = &list.children[..] else { return };
        if inside.is_empty() && !self.has_comment_before(close.range.start) {
            return self.tight(&list.children);
        }
        let is_declaration = matches!(list.rule, Some(Rule::variants | Rule::fields | Rule::parameters));
        let edge = match open.text {
            _ if is_declaration && self.is_line_end(open.range.end) => Op::Break,
            "{" if list.rule != Some(Rule::name_list) => Op::Line,
            _ => Op::SoftLine,
        };
        let is_word =
            |part: &Tree<'_>| part.text.chars().count() <= 16 && !part.text.contains(char::is_whitespace);
        let fills = list.rule == Some(Rule::name_list)
            || (list.rule == Some(Rule::list) && inside.iter().all(is_word));
        self.node(open);
        self.indented(|this| {
            this.ops.push(edge);
            let mut blanks = Blanks::AfterComments;
            for part in inside {
                if part.is(",") {
                    this.node(part);
                    this.ops.extend(if fills { &FILL[..] } else { &[Op::Line] });
                } else {
                    this.element(part, std::mem::replace(&mut blanks, Blanks::Everywhere));
                }
            }
            let takes_comma = inside
                .last()
                .is_some_and(|last| !matches!(last.rule, Some(Rule::rest_pattern | Rule::base_value)));
            this.ops.extend(takes_comma.then_some(Op::TrailingComma));
            this.comments_before(close.range.start, blanks);
        });
        self.ops.push(edge);
        self.node(close);
    }
}

/// What goes between two neighbours that have no rule of their own.
fn gap(left: &Tree<'_>, right: &Tree<'_>) -> Option<Op<'static>> {
    use Rule::*;
    match (left.rule, right.rule) {
        (Some(attribute), _) => Some(Op::Break),
        (Some(range_operator), _)
        | (_, Some(range_operator | parameters | arguments | test_arguments | pattern_argument)) => None,
        _ if right.is(";") || right.is(":") || right.is(",") => None,
        _ => Some(Op::Space),
    }
}

pub fn split_before<'p, 't>(
    parts: &'p [Tree<'t>],
    begins: impl Fn(&Tree<'t>) -> bool,
) -> (&'p [Tree<'t>], &'p [Tree<'t>]) {
    parts.split_at(parts.iter().position(begins).unwrap_or(parts.len()))
}
