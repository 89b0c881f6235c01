//! The syntax tree of an `offer` or a `rule`, and its builder.

use vsm_core::Span;

use super::Rule;
use super::ast::{Block, Clause, Expr, Name, Template};
use super::node::{Builder, Node};

#[derive(Debug)]
pub struct Offer {
    /// Its keyword.
    pub name: Name,
    pub selection: Selection,
    /// Empty for every state that is not final.
    pub states: Vec<Name>,
    pub roles: Vec<Name>,
}

#[derive(Debug)]
pub struct RuleItem {
    pub name: Name,
    pub selection: Selection,
    pub clauses: Vec<Clause>,
    pub then: Option<Block>,
}

#[derive(Debug)]
pub struct ConfirmClause {
    pub role: Option<Name>,
    pub text: Template,
    pub condition: Option<Expr>,
    pub span: Span,
}

/// Some queries and effects.
#[derive(Debug)]
pub struct Selection {
    pub included: Vec<Selector>,
    /// Those after `except`.
    pub excluded: Vec<Selector>,
    pub span: Span,
}

#[derive(Debug)]
pub enum Selector {
    /// `mail::{search, send}` is two of these, `mail::search` and `mail::send`.
    Named(Name),
    /// `*`, `crm::*` or `effects crm::*`.
    Wildcard { library: Option<Name>, takes_queries: bool, takes_effects: bool, span: Span },
}

impl Selector {
    pub fn span(&self) -> Span {
        match self {
            Self::Named(Name { span, .. }) | Self::Wildcard { span, .. } => *span,
        }
    }
}

impl Builder<'_> {
    pub fn offer(&mut self, node: &Node) -> Option<Offer> {
        Some(Offer {
            name: self.word(&node.child(Rule::kw_offer)?),
            selection: self.selection_in(node)?,
            states: self.names_in(node, Rule::sources),
            roles: self.names_in(node, Rule::roles),
        })
    }

    pub fn rule_item(&mut self, node: &Node, name: Name) -> Option<RuleItem> {
        Some(RuleItem {
            name,
            selection: self.selection_in(node)?,
            clauses: self.clauses_in(node)?,
            then: self.optional(node, Rule::block, Self::block)?,
        })
    }

    pub fn confirm_clause(&mut self, node: &Node) -> Option<ConfirmClause> {
        Some(ConfirmClause {
            role: self.names_in(node, Rule::acting_role).pop(),
            text: self.template(&node.child(Rule::string)?)?,
            condition: self.optional(node, Rule::guard, Self::expression_in)?,
            span: self.span(node),
        })
    }

    fn selection_in(&mut self, node: &Node) -> Option<Selection> {
        let span = self.span(&node.child(Rule::selection)?);
        Some(Selection {
            included: self.selectors_in(node)?,
            excluded: self.optional(node, Rule::exceptions, Self::selectors_in)?.unwrap_or_default(),
            span: node.child(Rule::exceptions).map_or(span, |last| span.through(self.span(&last))),
        })
    }

    fn selectors_in(&mut self, node: &Node) -> Option<Vec<Selector>> {
        let each = self.each(&node.child(Rule::selection)?, Rule::selector, Self::selector)?;
        Some(each.into_iter().flatten().collect())
    }

    fn selector(&mut self, node: &Node) -> Option<Vec<Selector>> {
        let path = self.joined(node.all(Rule::name));
        if node.has(Rule::wildcard) {
            return Some(vec![Selector::Wildcard {
                library: path,
                takes_queries: !node.has(Rule::kw_effects),
                takes_effects: !node.has(Rule::kw_queries),
                span: self.span(node),
            }]);
        }
        let Some(list) = node.child(Rule::name_list) else { return Some(vec![Selector::Named(path?)]) };
        let library = path.map(|path| path.text + "::").unwrap_or_default();
        let named = |name: Node| Name { text: format!("{library}{}", name.text()), span: self.span(&name) };
        Some(list.all(Rule::name).map(named).map(Selector::Named).collect())
    }
}
