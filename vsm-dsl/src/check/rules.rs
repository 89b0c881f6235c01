//! Finds what each `rule` applies to, and warns where it does not apply as its author may think.

use std::collections::{HashMap, HashSet};

use vsm_core::Span;
use vsm_core::footprint::DataFlow;
use vsm_core::model::{HostCallId, PropertyId, Rule, Stmt, StmtKind};

use super::Checker;
use super::attributes::Subject;
use super::offers::Offer;
use super::selections::{HostCall, Selected};
use crate::diagnostic::{Code, Diagnostic};
use crate::syntax::ast::{self, ItemKind};
use crate::syntax::rules::RuleItem;

#[derive(Default)]
pub struct Rules<'a> {
    /// In the order of the text, as in the model.
    pub all: Vec<DeclaredRule<'a>>,
    /// The positions of the rules that apply to each effect and offered query.
    pub by_target: HashMap<HostCallId, Vec<usize>>,
    /// The first rule that names each query, offered or not.
    by_named_query: HashMap<HostCallId, usize>,
    /// The property of each `needs` and `spends`, by the place of its condition.
    pub properties: HashMap<Span, PropertyId>,
}

pub struct DeclaredRule<'a> {
    pub written: &'a RuleItem,
    pub allowed: Vec<String>,
    /// What it applies to. If that is nothing, what it names.
    pub targets: Vec<HostCall<'a>>,
    /// The parameters that all the targets have.
    pub parameters: Vec<&'a ast::Name>,
    /// Whether its statements have been checked for any target.
    pub is_checked: bool,
    /// Its errors are reported for one target only.
    pub has_errors: bool,
    /// And each of its warnings once.
    pub warnings: HashSet<(Code, Span)>,
}

impl<'a> Checker<'a> {
    pub(super) fn declare_rules(&mut self, items: &[&'a ast::Item], offers: &[Offer<'a>]) {
        let offered: HashSet<_> = offers.iter().flat_map(|offer| &offer.calls).map(|it| it.call.id).collect();
        // An offer that has an error is missing, so it is not known which queries are offered.
        let knows_offers =
            offers.len() == items.iter().filter(|it| matches!(it.kind, ItemKind::Offer(_))).count();
        for &item in items {
            if let ItemKind::Rule(written) = &item.kind {
                self.in_fresh_scope(&written.name, |checker| {
                    checker.declare_rule(written, item, |call| {
                        !call.is_query() || offered.contains(&call.id) || !knows_offers
                    })
                });
            }
        }
        (0..self.rules.all.len()).for_each(|position| self.add_obligations_to_effects(position));
    }

    fn declare_rule(
        &mut self,
        written: &'a RuleItem,
        item: &'a ast::Item,
        applies: impl Fn(&HostCall<'a>) -> bool,
    ) -> Option<()> {
        self.scope.allowed_warnings = self.attributes(&item.notes, Subject::RuleOrOffer).allowed;
        let (name, position) = (&written.name, self.rules.all.len());
        let named = self.select(&written.selection, "rule")?;
        if written.clauses.is_empty() && written.then.is_none() {
            let help = "give it a `require`, `confirm`, `needs`, `spends` or `then`";
            return self.fail(
                Code::Syntax,
                name.span,
                format!("the rule `{}` has no clauses", name.text),
                help,
            );
        }
        for query in named.iter().filter(|it| it.call.is_query()) {
            self.rules.by_named_query.entry(query.call.id).or_insert(position);
        }
        let (applied, idle): (Vec<Selected<'a>>, Vec<_>) =
            named.into_iter().partition(|it| applies(&it.call));
        for query in idle
            .iter()
            .enumerate()
            .filter(|(at, it)| it.is_named || (applied.is_empty() && *at == 0))
            .map(|it| it.1)
        {
            let message =
                format!("`{}` is not offered, so `{}` does not apply to it", query.call.name.text, name.text);
            let help = "a rule applies to a query only where `offer` passes it on; a query's own `require` applies everywhere";
            self.warn(Diagnostic::new(Code::RuleNotApplied, query.span, message).with_help(help));
        }
        let mut ids: Vec<_> = applied.iter().map(|it| it.call.id).collect();
        ids.sort();
        ids.iter().for_each(|&id| self.rules.by_target.entry(id).or_default().push(position));
        self.machine.rules.push(Rule {
            name: name.text.clone(),
            doc: item.notes.doc.clone(),
            span: item.span,
            targets: ids,
        });

        let targets: Vec<_> =
            (if applied.is_empty() { idle } else { applied }).iter().map(|it| it.call).collect();
        let of_first = targets.first().map_or(&[][..], |first| first.parameters).iter().map(|it| &it.name);
        let parameters =
            of_first.filter(|name| targets.iter().all(|it| it.has_parameter(&name.text))).collect();
        self.rules.all.push(DeclaredRule {
            written,
            allowed: std::mem::take(&mut self.scope.allowed_warnings),
            targets,
            parameters,
            is_checked: false,
            has_errors: false,
            warnings: HashSet::new(),
        });
        Some(())
    }

    /// Why the rule in hand does not see `name`, if that is a parameter of only some of its targets.
    pub(super) fn explain_unseen_parameter(&self, name: &str) -> Option<String> {
        let targets = &self.rules.all[self.scope.rule?].targets;
        targets.iter().find(|it| it.has_parameter(name))?;
        let lacking = &targets.iter().find(|it| !it.has_parameter(name))?.name.text;
        Some(format!(
            "a rule sees only the parameters that all its targets have, and `{lacking}` has no `{name}`; \
             split the rule, or write `except {lacking}`"
        ))
    }

    /// A reply or a message can pass on the answer of a query without that query's rules.
    pub(super) fn warn_of_replies_past_rules(&mut self, body: &[Stmt]) {
        if self.rules.by_named_query.is_empty() {
            return;
        }
        let (mut flow, mut warnings) = (DataFlow::default(), Vec::new());
        Stmt::walk(body, &mut |stmt| {
            // A rule's own clauses are judged once, and not in each transition that they are written into.
            if self.scope.rule.is_none() && self.machine.rule_at(stmt.span).is_some() {
                return;
            }
            let shown = match &stmt.kind {
                StmtKind::Reply(_) | StmtKind::Confirm(..) => stmt.expressions(),
                StmtKind::Require { message, .. } | StmtKind::LetElse { message, .. } => {
                    message.values().collect()
                }
                _ => Vec::new(),
            };
            let (shown, inputs) =
                (flow.reads(&self.machine, shown), flow.reads(&self.machine, stmt.expressions()));
            flow.assign(stmt, &inputs);
            let mut queries =
                shown.queries.iter().map(|&id| HostCallId::Query(self.machine.declared_query(id)));
            let found = queries.find_map(|query| Some((query, *self.rules.by_named_query.get(&query)?)));
            if let Some((query, position)) = found {
                let (query, rule) = (query.name(&self.machine), &self.rules.all[position].written.name);
                let message = format!(
                    "this passes on what `{query}` gave, and the rule `{}` does not apply here",
                    rule.text
                );
                warnings.push(
                    Diagnostic::new(Code::RuleNotApplied, stmt.span, message)
                        .with_secondary(rule.span, "the rule names that query")
                        .with_help("a rule applies to a query only where it is offered; do the same here, and say so with `#[allow(rule_not_applied)]`"),
                );
            }
        });
        warnings.into_iter().take(1).for_each(|warning| self.warn(warning));
    }
}
