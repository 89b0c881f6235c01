//! The keywords that can come next.

use crate::syntax::Rule;

pub const ITEMS: &[&str] = &[
    "transition",
    "state",
    "final",
    "var",
    "shared",
    "invariant",
    "reachable",
    "always",
    "eventually",
    "offer",
    "rule",
    "effect",
    "query",
    "prop",
    "role",
    "fn",
    "const",
    "type",
    "enum",
    "struct",
    "start",
    "test",
    "setup",
    "machine",
    "use",
];
pub const VALUES: &[&str] = &["true", "false", "if", "match"];
pub const AFTER_VALUE: &[&str] = &["else", "is", "catch"];
pub const TEST_STEPS: &[&str] =
    &["call", "try", "answer", "reject", "wait", "clock", "on", "assert", "let", "for"];
pub const AFTER_CALL: &[&str] = &["on", "by", "as", "runs", "refused", "declined"];

/// What may go on from an item that has not ended.
pub fn clauses(item: Option<Rule>) -> &'static [&'static str] {
    match item {
        Some(Rule::transition_item) => &["by", "after", "needs"],
        Some(Rule::start_item | Rule::prop_item) => &["by"],
        Some(Rule::effect_item) => &["require", "needs", "spends", "let", "then", "else"],
        Some(Rule::query_item) => &["require", "needs", "let", "else"],
        Some(Rule::rule_item) => {
            &["require", "confirm", "needs", "spends", "let", "then", "else", "if", "except"]
        }
        Some(Rule::offer_item) => &["except", "by"],
        Some(Rule::use_item) => &["as"],
        Some(Rule::type_item) => &["where", "matching"],
        Some(Rule::eventually_item) => &["in", "is", "assuming"],
        Some(Rule::invariant_item | Rule::reachable_item | Rule::always_item) => &["in", "is"],
        _ => &[],
    }
}

/// What may begin a statement in an item, besides a value.
pub fn statements(item: Option<Rule>) -> &'static [&'static str] {
    match item {
        Some(Rule::transition_item) => {
            &["require", "let", "goto", "run", "confirm", "reply", "establish", "revoke", "assert", "for"]
        }
        Some(Rule::start_item) => {
            &["require", "let", "goto", "confirm", "reply", "establish", "revoke", "assert", "for"]
        }
        Some(Rule::effect_item | Rule::rule_item) => &["let", "establish", "revoke"],
        _ => &["let"],
    }
}
