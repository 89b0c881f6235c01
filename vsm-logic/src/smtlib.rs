//! Formulas as SMT-LIB 2 text.

use rustc_hash::FxHashMap;

use crate::{Atom, AtomView, Formula, FormulaView, Int, Node, Term, Terms, Variable};

/// A factor or divisor with at most this many values is split into cases, which keeps the text linear.
const CASE_LIMIT: i128 = 256;

/// A whole script that asks whether the formula is satisfiable.
pub fn script(terms: &Terms, formula: Formula) -> String {
    let mut text = format!("(set-logic {})\n", logic(terms, [formula]));
    let expression = Printer::new().define(terms, formula, &mut text);
    text + &format!("(assert {expression})\n(check-sat)\n")
}

/// `QF_LIA` if the text of these formulas is linear, or else `QF_NIA`.
pub fn logic(terms: &Terms, formulas: impl IntoIterator<Item = Formula>) -> &'static str {
    let is_nonlinear = |node| match node {
        Node::Atom(atom) => match terms.atom(atom) {
            AtomView::Product(left, right) => cases(terms, left).or(cases(terms, right)).is_none(),
            AtomView::Quotient(_, divisor) | AtomView::Remainder(_, divisor) => {
                cases(terms, divisor).is_none()
            }
            _ => false,
        },
        _ => false,
    };
    let nodes = terms.post_order(formulas.into_iter().map(Node::Formula), |_| false);
    if nodes.into_iter().any(is_nonlinear) { "QF_NIA" } else { "QF_LIA" }
}

/// The formula as one expression that shares operands by `let`, and its free variables.
/// It means the formula only where [`range_constraint`] holds for each of them.
pub fn closed_form(terms: &Terms, formula: Formula) -> (String, Vec<Variable>) {
    let mut printer = Printer::new();
    let mut depths: FxHashMap<Node, usize> = FxHashMap::default();
    let mut layers: Vec<Vec<String>> = Vec::new();
    for node in terms.post_order([Node::Formula(formula)], |_| false) {
        let mut depth = 0;
        terms.for_each_operand(node, |operand| depth = depth.max(depths[&operand.positive()]));
        if let Some((name, body)) = printer.visit(terms, node) {
            layers.resize_with(layers.len().max(depth + 1), Vec::new);
            layers[depth].push(format!("({name} {body})"));
            depth += 1;
        }
        depths.insert(node, depth);
    }
    let openings: String =
        layers.iter().map(|layer| format!("(let ({})\n", layer.join("\n      "))).collect();
    (openings + &printer.formula(formula) + &")".repeat(layers.len()), terms.support([formula], []))
}

/// A symbol that no other variable, definition or built-in has, whatever the variable's name.
pub fn symbol(terms: &Terms, variable: Variable) -> String {
    let is_safe = |(position, character): (usize, char)| {
        character.is_ascii_alphabetic() || (position > 0 && (character.is_ascii_digit() || character == '.'))
    };
    let characters = terms.name(variable).chars().enumerate();
    let name: String = characters.map(|each| if is_safe(each) { each.1 } else { '_' }).collect();
    format!("{name}!{}", variable.index())
}

pub fn sort(terms: &Terms, variable: Variable) -> &'static str {
    if terms.range(variable).is_some() { "Int" } else { "Bool" }
}

/// That an integer variable lies in its range. `None` for a Boolean.
pub fn range_constraint(terms: &Terms, variable: Variable) -> Option<String> {
    let (min, max) = terms.range(variable)?;
    Some(format!("(<= {} {} {})", numeral(&min.into()), symbol(terms, variable), numeral(&max.into())))
}

/// Prints formulas into one growing script, declaring each variable and defining each operand once.
#[derive(Clone, Debug, Default)]
pub struct Printer {
    /// A name, or an expression over names.
    texts: FxHashMap<Node, String>,
    variables: Vec<Variable>,
    definition_count: usize,
}

impl Printer {
    pub fn new() -> Printer {
        Printer::default()
    }

    /// Appends the commands that the formula needs and are not yet in the script, and returns its expression.
    pub fn define(&mut self, terms: &Terms, formula: Formula, script: &mut String) -> String {
        for node in terms.post_order([Node::Formula(formula)], |node| self.texts.contains_key(&node)) {
            if let Some(variable) = terms.as_variable(node) {
                self.variables.push(variable);
                *script +=
                    &format!("(declare-const {} {})\n", symbol(terms, variable), sort(terms, variable));
                script.extend(range_constraint(terms, variable).map(|range| format!("(assert {range})\n")));
            }
            if let Some((name, body)) = self.visit(terms, node) {
                let sort = if matches!(node, Node::Formula(_)) { "Bool" } else { "Int" };
                // Solvers expand a `define-fun` wherever it is used, which loses the sharing.
                *script += &format!("(declare-const {name} {sort})\n(assert (= {name} {body}))\n");
                if let Node::Atom(atom) = node
                    && matches!(terms.atom(atom), AtomView::Product(..))
                {
                    // This follows from the factors' ranges, but a solver would find it case by case.
                    let (min, max) = terms.bounds(terms.atom_term(atom));
                    *script += &format!("(assert (<= {} {name} {}))\n", numeral(&min), numeral(&max));
                }
            }
        }
        self.formula(formula)
    }

    /// The variables declared so far.
    pub fn variables(&self) -> &[Variable] {
        &self.variables
    }

    /// Records the node's text. Returns a name and its body if the node needs a definition.
    fn visit(&mut self, terms: &Terms, node: Node) -> Option<(String, String)> {
        let (body, is_inline) = match node {
            Node::Formula(formula) => self.formula_body(terms, formula),
            Node::Term(term) => (self.term_body(terms, term), terms.linear(term).parts.len() <= 4),
            Node::Atom(atom) => (self.atom_body(terms, atom), terms.as_variable(node).is_some()),
        };
        if is_inline {
            self.texts.insert(node, body);
            return None;
        }
        self.definition_count += 1;
        let name = format!("${}", self.definition_count);
        self.texts.insert(node, name.clone());
        Some((name, body))
    }

    fn formula(&self, formula: Formula) -> String {
        let text = &self.texts[&Node::Formula(formula.positive())];
        if formula.is_negated() { format!("(not {text})") } else { text.clone() }
    }

    fn term(&self, term: Term) -> &str {
        &self.texts[&Node::Term(term)]
    }

    fn formula_body(&self, terms: &Terms, formula: Formula) -> (String, bool) {
        if let Some((term, value)) = terms.as_equality(formula) {
            return (format!("(= {} {})", self.term(term), numeral(&value)), true);
        }
        let apply = |operator: &str, operands: &[Formula]| {
            let operands: Vec<String> = operands.iter().map(|operand| self.formula(*operand)).collect();
            (format!("({operator} {})", operands.join(" ")), false)
        };
        match terms.view(formula) {
            FormulaView::Constant(value) => (value.to_string(), true),
            FormulaView::Variable(variable) => (symbol(terms, variable), true),
            FormulaView::AtMost(term, bound) => {
                (format!("(<= {} {})", self.term(term), numeral(bound)), true)
            }
            FormulaView::Not(operand) => apply("not", &[operand]),
            FormulaView::And(operands) => apply("and", operands),
            FormulaView::Iff(left, right) => apply("=", &[left, right]),
            FormulaView::Ite(condition, then, otherwise) => apply("ite", &[condition, then, otherwise]),
        }
    }

    fn term_body(&self, terms: &Terms, term: Term) -> String {
        let linear = terms.linear(term);
        let parts =
            linear.parts.iter().map(|(atom, factor)| multiple(factor, &self.texts[&Node::Atom(*atom)]));
        let mut summands: Vec<String> = parts.collect();
        if summands.is_empty() || !linear.constant.is_zero() {
            summands.push(numeral(&linear.constant));
        }
        if summands.len() == 1 { summands.concat() } else { format!("(+ {})", summands.join(" ")) }
    }

    fn atom_body(&self, terms: &Terms, atom: Atom) -> String {
        match terms.atom(atom) {
            AtomView::Variable(variable) => symbol(terms, variable),
            AtomView::Select(condition, then, otherwise) => {
                format!("(ite {} {} {})", self.formula(condition), self.term(then), self.term(otherwise))
            }
            AtomView::Product(left, right) => {
                let span = |factor| terms.bounds(factor).1 - terms.bounds(factor).0;
                let (narrow, wide) = if span(left) <= span(right) { (left, right) } else { (right, left) };
                let by_cases = self.by_cases(terms, narrow, |value| multiple(value, self.term(wide)));
                by_cases.unwrap_or_else(|| format!("(* {} {})", self.term(left), self.term(right)))
            }
            AtomView::Quotient(dividend, divisor) => self.division(terms, "div", dividend, divisor, "0"),
            AtomView::Remainder(dividend, divisor) => {
                self.division(terms, "mod", dividend, divisor, self.term(dividend))
            }
        }
    }

    /// SMT-LIB's division is Euclidean too, but leaves division by zero open.
    fn division(
        &self,
        terms: &Terms,
        operator: &str,
        dividend: Term,
        divisor: Term,
        by_zero: &str,
    ) -> String {
        let divide = |divisor: &str| format!("({operator} {} {divisor})", self.term(dividend));
        let by_value =
            |value: &Int| if value.is_zero() { by_zero.to_owned() } else { divide(&numeral(value)) };
        self.by_cases(terms, divisor, by_value).unwrap_or_else(|| {
            format!("(ite (= {} 0) {by_zero} {})", self.term(divisor), divide(self.term(divisor)))
        })
    }

    fn by_cases(&self, terms: &Terms, subject: Term, case: impl Fn(&Int) -> String) -> Option<String> {
        let values = cases(terms, subject)?;
        let (last, earlier) = values.split_last()?;
        let test = |value| format!("(ite (= {} {}) {} ", self.term(subject), numeral(value), case(value));
        Some(earlier.iter().map(test).collect::<String>() + &case(last) + &")".repeat(earlier.len()))
    }
}

/// Every value of a term, if it has few.
fn cases(terms: &Terms, term: Term) -> Option<Vec<Int>> {
    let (min, max) = terms.bounds(term);
    let span = (max - &min).to_i128().filter(|span| *span < CASE_LIMIT)?;
    Some((0..=span).map(|step| &min + Int::from(step)).collect())
}

fn multiple(factor: &Int, operand: &str) -> String {
    match factor.to_i128() {
        Some(1) => operand.to_owned(),
        Some(-1) => format!("(- {operand})"),
        _ => format!("(* {} {operand})", numeral(factor)),
    }
}

fn numeral(value: &Int) -> String {
    if value.is_negative() { format!("(- {})", -value) } else { value.to_string() }
}
