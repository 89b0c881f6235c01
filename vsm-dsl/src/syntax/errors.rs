//! Turns the grammar's `missing_*` and `stray_*` nodes into messages, leaving out those that only follow from an earlier one.

use std::ops::Range;

use vsm_core::Span;

use super::Rule;
use super::node::{Node, Origin};
use crate::diagnostic::{Code, Diagnostic, closest};
use crate::limits::{MAX_DIAGNOSTICS, MAX_NESTING};

const ITEM_KEYWORDS: [&str; 25] = [
    "machine",
    "use",
    "const",
    "type",
    "enum",
    "struct",
    "var",
    "shared",
    "state",
    "final",
    "prop",
    "role",
    "query",
    "effect",
    "fn",
    "start",
    "transition",
    "invariant",
    "reachable",
    "always",
    "eventually",
    "offer",
    "rule",
    "test",
    "setup",
];
const STEP_KEYWORDS: [&str; 9] = ["call", "try", "answer", "reject", "wait", "clock", "assert", "let", "for"];
const STATEMENT_KEYWORDS: [&str; 9] =
    ["require", "goto", "confirm", "reply", "assert", "establish", "revoke", "run", "let"];

pub struct SyntaxErrors {
    pub diagnostics: Vec<Diagnostic>,
    /// Nothing is wrong but a `;` or `,` left off the end of a line.
    pub is_harmless: bool,
    pub is_too_deep: bool,
}

pub fn find(root: &Node, origin: &Origin) -> SyntaxErrors {
    let found = SyntaxErrors { diagnostics: Vec::new(), is_harmless: true, is_too_deep: false };
    let mut finder = Finder { origin, found, recovering_from: None };
    finder.visit(root);
    finder.found
}

pub fn too_deep(span: Span) -> Diagnostic {
    Diagnostic::new(Code::TooDeep, span, format!("this is nested more than {MAX_NESTING} deep"))
        .with_help("give the inner parts names of their own, with `let`, `fn` or `type`")
}

struct Finder<'a> {
    origin: &'a Origin<'a>,
    found: SyntaxErrors,
    /// The last error, until the parser is plainly back in step with the author.
    recovering_from: Option<Rule>,
}

impl Finder<'_> {
    fn visit(&mut self, parent: &Node) {
        for node in parent.children() {
            if self.found.is_too_deep || self.found.diagnostics.len() > MAX_DIAGNOSTICS {
                self.found.is_harmless = false;
                return;
            }
            if node.rule() == Rule::too_deep {
                let start = parent.range().start;
                self.found.diagnostics.push(too_deep(self.origin.span(start..start + 1)));
                (self.found.is_too_deep, self.found.is_harmless) = (true, false);
            } else if let Some(wanted) = wanted(node.rule(), parent) {
                if self.is_back_in_step(&node) {
                    self.recovering_from = None;
                }
                self.report(&node, parent, &wanted);
            } else {
                if self.is_back_in_step(&node) {
                    self.recovering_from = None;
                }
                let outer = self.recovering_from;
                self.visit(&node);
                self.recovering_from = self.recovering_from.or(outer);
            }
        }
    }

    fn is_back_in_step(&self, node: &Node) -> bool {
        let Some(error) = self.recovering_from else { return false };
        let before = node.surroundings().0;
        let follows_an_end = || before.trim_end().ends_with([';', '{', '}']);
        match node.rule() {
            Rule::item => begins_line(before),
            Rule::statement | Rule::test_step | Rule::stray_step => {
                begins_line(before) && (error == Rule::missing_semicolon || follows_an_end())
            }
            Rule::field | Rule::variant | Rule::arm => begins_line(before) && error == Rule::missing_comma,
            _ => false,
        }
    }

    fn report(&mut self, node: &Node, parent: &Node, wanted: &str) {
        let (before, after) = node.surroundings();
        let rule = node.rule();
        let is_stray = matches!(
            rule,
            Rule::stray_item | Rule::stray_statement | Rule::stray_step | Rule::stray_struct_literal
        );
        let at_line_end = !is_stray && (after.is_empty() || begins_line(before));
        let is_separator = matches!(rule, Rule::missing_semicolon | Rule::missing_comma);
        let is_consequence = self.recovering_from.replace(rule).is_some();
        self.found.is_harmless &= is_separator && at_line_end && !is_consequence;
        if is_consequence {
            return;
        }
        let found = first_token(after);
        let found_range = before.len()..before.len() + found.len();
        let previous_end = before.trim_end().len();
        let mut error = if rule == Rule::stray_struct_literal {
            self.error(node.range(), "a struct literal needs brackets where a block follows".to_owned())
        } else if at_line_end || (is_separator && found == "}") {
            self.error(previous_end..previous_end, format!("expected {wanted}"))
        } else {
            self.error(found_range, format!("expected {wanted}, found `{found}`"))
        };
        if matches!(rule, Rule::missing_close_brace | Rule::missing_close_paren | Rule::missing_close_bracket)
        {
            let opener = parent.range().start + parent.text().find(['{', '(', '[']).unwrap_or_default();
            error = error.with_secondary(self.origin.span(opener..opener + 1), "opened here");
        }
        let slip =
            if at_line_end && is_separator { None } else { slip(rule, parent, before.trim_end(), after) };
        self.found.diagnostics.push(error.with_help(slip.unwrap_or_else(|| form(rule, parent).to_owned())));
    }

    fn error(&self, range: Range<usize>, message: String) -> Diagnostic {
        Diagnostic::new(Code::Syntax, self.origin.span(range), message)
    }
}

fn begins_line(before: &str) -> bool {
    before[before.trim_end().len()..].contains('\n')
}

fn first_token(text: &str) -> &str {
    let word = text.char_indices().take(40).take_while(|(_, c)| c.is_alphanumeric() || *c == '_');
    let pair = ["==>", "..=", "=>", "->", "..", "::", "==", "+=", "-=", "&&", "||"]
        .into_iter()
        .find(|p| text.starts_with(p));
    let last = word.last().or(text.char_indices().next());
    pair.unwrap_or(&text[..last.map_or(0, |(at, c)| at + c.len_utf8())])
}

/// What should stand where `rule` does, or `None` if it is no error.
fn wanted(rule: Rule, parent: &Node) -> Option<String> {
    let words = match rule {
        Rule::missing_semicolon if matches!(parent.rule(), Rule::transition_item | Rule::start_item) => {
            "`;` or a body after this header"
        }
        Rule::missing_semicolon => return Some(format!("`;` after this {}", noun(parent.rule()))),
        Rule::missing_comma => match parent.rule() {
            Rule::parameters | Rule::arguments | Rule::test_arguments | Rule::attribute_arguments => {
                "`,` or `)`"
            }
            Rule::list => "`,` or `]`",
            Rule::arm => "`,` after this arm",
            _ => "`,` or `}`",
        },
        Rule::missing_colon => match parent.rule() {
            Rule::transition_item => "`:` and the states that this transition leaves",
            Rule::invariant_item | Rule::reachable_item | Rule::always_item | Rule::eventually_item => {
                "`:` and a condition"
            }
            _ => "`:` and a type",
        },
        Rule::missing_arrow if parent.rule() == Rule::start_item => "`->` and the first state",
        Rule::missing_arrow => "`->` and the type of the result",
        Rule::missing_name => match parent.rule() {
            Rule::sources | Rule::targets | Rule::goto_statement | Rule::arrival => "the name of a state",
            Rule::roles | Rule::acting_role => "the name of a role",
            Rule::selector => "the name of a query or effect, or `*`",
            _ => "a name",
        },
        Rule::missing_bar => "`|`",
        Rule::missing_close_angle => "`>`",
        Rule::missing_close_brace | Rule::missing_end_of_hole => "`}`",
        Rule::missing_close_bracket => "`]`",
        Rule::missing_close_paren => "`)`",
        Rule::missing_equals => "`=`",
        Rule::missing_expression => "an expression",
        Rule::missing_fat_arrow => "`=>`",
        Rule::missing_in => "`in`",
        Rule::missing_item => "an item after this attribute",
        Rule::missing_on => "`on` and the queries and effects that this rule is for",
        Rule::missing_open_brace => "`{`",
        Rule::missing_open_paren => "`(`",
        Rule::missing_pattern => "a name or a pattern",
        Rule::missing_state => "`state`",
        Rule::missing_string => "text in double quotes",
        Rule::missing_type => "a type",
        Rule::stray_item => "an item",
        Rule::stray_statement => "a statement",
        Rule::stray_step => "a step of a test",
        Rule::stray_struct_literal => "brackets",
        _ => return None,
    };
    Some(words.to_owned())
}

fn noun(rule: Rule) -> &'static str {
    match rule {
        Rule::machine_item => "machine's name",
        Rule::use_item => "path",
        Rule::const_item => "constant",
        Rule::type_item => "type",
        Rule::struct_item => "struct's `where`",
        Rule::var_item => "variable",
        Rule::state_item => "state",
        Rule::prop_item => "prop",
        Rule::role_item => "role",
        Rule::query_item => "query",
        Rule::effect_item => "effect",
        Rule::invariant_item => "invariant",
        Rule::reachable_item | Rule::always_item | Rule::eventually_item => "goal",
        Rule::offer_item => "offer",
        Rule::rule_item => "rule",
        _ => "statement",
    }
}

/// Advice for the usual slips, most of which are habits from other languages.
fn slip(rule: Rule, parent: &Node, before: &str, after: &str) -> Option<String> {
    let found = first_token(after);
    let previous = before.rsplit(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
    let in_header = matches!(parent.rule(), Rule::transition_item | Rule::start_item);
    let is_lone_word = parent.rule() == Rule::expression_statement && parent.text() == previous;
    let advice = match found {
        "expect" | "require" if rule == Rule::stray_step => "a test states what must hold with `assert`",
        _ if rule == Rule::stray_step && after[found.len()..].starts_with(['(', ';']) => {
            return Some(format!("to take a transition, write `call {found}`"));
        }
        _ if rule == Rule::stray_step => {
            return closest(found, STEP_KEYWORDS).map(|word| format!("did you mean `{word}`?"));
        }
        _ if parent.rule() == Rule::test_step => return None,
        _ if previous == "not" => "write `!` for `not`",
        _ if is_lone_word && previous == "return" => {
            "a function's value is its last expression; a body uses `reply`"
        }
        _ if is_lone_word && matches!(previous, "while" | "loop") => {
            "the only loop is `for x in collection { … }`"
        }
        _ if is_lone_word && matches!(previous, "elif" | "elsif" | "elseif") => "write `else if`",
        _ if is_lone_word && previous == "needs" => {
            "`needs` goes in a header; a body has `require` and `assert`"
        }
        _ if is_lone_word => {
            return closest(previous, STATEMENT_KEYWORDS).map(|word| format!("did you mean `{word}`?"));
        }
        _ if before.ends_with('+') && found == "+" || before.ends_with("--") => "write `+= 1` or `-= 1`",
        "|" | "and"
            if matches!(parent.rule(), Rule::offer_item | Rule::rule_item)
                && !parent.has(Rule::require_clause) =>
        {
            "join queries and effects with `,`"
        }
        "and" | "&" => "write `&&` for \"and\"",
        "or" => "write `||` for \"or\"",
        "|" if rule != Rule::missing_comma && !in_header => "write `||` for \"or\"",
        "implies" => "write `==>` for \"implies\"",
        "=" if before.ends_with("==") || before.ends_with("!=") => "write `==` or `!=`",
        "=" if matches!(
            rule,
            Rule::missing_open_brace | Rule::missing_semicolon | Rule::missing_close_paren
        ) =>
        {
            "write `==` to compare"
        }
        "=" if matches!(parent.rule(), Rule::field_values) => "a field is given as `name: value`",
        "'" | "“" | "”" | "‘" | "’" | "`" => "text goes in straight double quotes",
        "#" => {
            "a comment begins with `//`, and an attribute is `#[name]` before an item, field, variant or parameter"
        }
        "=>" | "to" | "→" if in_header => "the arrow is `->`",
        "," if in_header => "join states or roles with `|`",
        "=>" | "->" if rule == Rule::missing_semicolon && !in_header => "write `==>` for \"implies\"",
        "by" | "after" if in_header => {
            "a header's order is `sources -> targets`, then `by` or `after`, then `needs`"
        }
        "if" | "when" | "where" | "require" if in_header => {
            "a guard goes in the body, as `require condition;`"
        }
        _ if parent.has(Rule::base_value) && before.ends_with(',') => "`..value` comes after all the fields",
        ".." if parent.rule() == Rule::field_values => "put a `,` before `..value`",
        ".." | "..=" => "a range used as a collection goes in brackets, as in `(0..n)`",
        "?" => "write `Option<T>` for an optional value, and `if` to choose between two values",
        "(" if parent.rule() == Rule::variants => "a variant's fields have names, as in `Card { id: Text }`",
        "(" if matches!(parent.rule(), Rule::state_item | Rule::goto_statement) => {
            "a state's fields go in braces"
        }
        "(" if parent.rule() == Rule::revoke_statement => "`revoke` takes only the prop's name",
        "{" if parent.rule() == Rule::machine_item => {
            "write `machine Name;`, and its items after it, with no braces"
        }
        "{" if previous == "else" => "a refusal is a message, as in `else \"why\"`",
        "\"" | "," if parent.has(Rule::require_clause) => "write `require condition else \"why\";`",
        "where" => "only a `type` or `struct` item has a `where`",
        "as" => "there are no casts; a number fits any type whose bounds it can be proved to meet",
        "let" if rule == Rule::stray_item => "a machine's data is declared with `var`, or with `const`",
        "shared" if rule == Rule::stray_item => {
            "only a variable is shared: write `shared var name: Type = value;`"
        }
        "spends" | "then" if parent.rule() == Rule::query_item => {
            "a query changes nothing, so its clauses are `let`, `require` and `needs`"
        }
        "confirm" if matches!(parent.rule(), Rule::query_item | Rule::effect_item) => {
            "a `confirm` goes in a transition or a `rule`"
        }
        "require" | "needs" | "spends" | "confirm" | "then"
            if rule == Rule::stray_item && before.ends_with(';') =>
        {
            "one `;` ends the whole effect, query or rule, so put none between its clauses"
        }
        "pub" if rule == Rule::stray_item => "every item of a library is visible, so leave `pub` out",
        _ if rule == Rule::stray_item => {
            return closest(found, ITEM_KEYWORDS).map(|word| format!("did you mean `{word}`?"));
        }
        "true" | "false" | "if" | "else" | "match" | "let" | "mut" | "for" | "in" | "is" | "self"
            if matches!(rule, Rule::missing_name | Rule::missing_close_paren | Rule::missing_close_brace) =>
        {
            return Some(format!("`{found}` is reserved, so it cannot be a name"));
        }
        _ => return None,
    };
    Some(advice.to_owned())
}

/// How the construct in hand is written.
fn form(rule: Rule, parent: &Node) -> &'static str {
    match (rule, parent.rule()) {
        (Rule::stray_struct_literal, _) => "write it as `(Name { … })`",
        (Rule::stray_item, _) => {
            "an item begins with a word such as `state`, `transition`, `var`, `type` or `invariant`"
        }
        (Rule::stray_statement, _) => {
            "a statement is an assignment, or begins with a word such as `let`, `require` or `goto`"
        }
        (Rule::stray_step, _) => {
            "a step begins with `call`, `try`, `answer`, `reject`, `wait`, `clock`, `on`, `assert`, `let` or `for`"
        }
        (_, Rule::test_item) if parent.has(Rule::kw_setup) => "write `setup { answer name = value; … }`",
        (_, Rule::test_item) => "a test is `test \"name\" { call start; … }`",
        (_, Rule::test_step | Rule::test_call) => {
            "a call is `call name(arguments) on \"instance\" by role as \"caller\"`, then `-> State runs effect` or `refused code \"text\"`, and `;`"
        }
        (_, Rule::answer_step) => "write `answer name(arguments) = value;`",
        (_, Rule::reject_step) => "write `reject name(arguments) \"why\";`",
        (Rule::missing_item, _) => "put an item after the attribute, or remove it",
        (_, Rule::transition_item) => {
            "a transition is `transition name(parameters): From -> To by role { … }`"
        }
        (_, Rule::start_item) => "write `start -> State;` or `start(parameters) -> State { … }`",
        (_, Rule::selector) => "write `get`, `crm::get`, `crm::{get, find}`, `crm::*` or `effects crm::*`",
        (_, Rule::arm) => "an arm is `pattern => value,` or, to do something, `pattern => { … }`",
        (_, Rule::hole) => "one expression goes between `{` and `}`; write `{{` and `}}` for braces",
        (Rule::missing_semicolon, _) => "add `;`",
        (Rule::missing_comma, _) => "put a `,` between each two",
        (Rule::missing_close_brace | Rule::missing_close_bracket | Rule::missing_close_paren, _) => {
            "close the bracket, or remove what does not belong inside it"
        }
        (_, Rule::machine_item) => "write `machine Name;`",
        (_, Rule::use_item) => "write `use \"relative/path.vsm\";`, with `as name` to give it its own names",
        (_, Rule::rule_item) => "a rule is `rule name on library::* require condition then { … };`",
        (_, Rule::confirm_clause) => "write `confirm \"question\" if condition`",
        (_, Rule::const_item) => "a constant is `const NAME = value;`",
        (_, Rule::type_item) => "a type item is `type Name = Type;`",
        (_, Rule::enum_item | Rule::variant) => "an enum is `enum Name { One, Two { field: Type } }`",
        (_, Rule::struct_item) => "a struct is `struct Name { field: Type }`",
        (_, Rule::var_item) => "a variable is `var name: Type = value;`",
        (_, Rule::state_item) => {
            "a state is `state Name;`, `state Name { field: Type }` or `final state Name;`"
        }
        (_, Rule::prop_item) => "a prop is `prop Name;` or `prop Name(x: Type) by role;`",
        (_, Rule::query_item) => "a query is `query name(x: Type) -> Type;`",
        (_, Rule::effect_item) => "an effect is `effect name(x: Type) -> Type needs condition then { … };`",
        (_, Rule::function_item) => "a function is `fn name(x: Type) -> Type { value }`",
        (_, Rule::invariant_item) => "an invariant is `invariant name: condition;`",
        (_, Rule::always_item) => "this goal is `always reachable name: condition;`",
        (_, Rule::eventually_item | Rule::assumptions) => {
            "this goal is `eventually name in State: condition assuming transition;`"
        }
        (_, Rule::reachable_item) => "a goal is `reachable name: condition;`",
        (_, Rule::field) => "write `name: Type`",
        (_, Rule::let_statement) => "write `let name = value;` or `let pattern = value else \"why\";`",
        (_, Rule::let_clause) => "write `let name = value`, and the next clause after it",
        (_, Rule::type_argument) => "write `get::<Type>(\"/pointer\")`",
        (_, Rule::for_statement) => "a loop is `for x in collection { … }`",
        (_, Rule::require_clause) => "write `require condition else \"why\"`",
        (_, Rule::confirm_statement) => "write `confirm \"question\";`, or `confirm by role \"question\";`",
        (_, Rule::catch) => "write `catch error { … }`",
        (_, Rule::run) => "write `run name(arguments);`",
        (_, Rule::base_value) => "write `..value`, to take the other fields from that value",
        (_, Rule::closure) => "a closure is `|x| value`",
        (_, Rule::applied_type | Rule::written_type) => {
            "types look like `0..=9`, `Text(1..=80)` and `List<Type, 8>`"
        }
        (Rule::missing_open_brace, _) => "the branches of `if` and the arms of `match` go in braces",
        _ => "add it, or remove the unfinished part",
    }
}
