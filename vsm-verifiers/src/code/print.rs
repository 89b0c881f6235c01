//! The one printer of programs and specifications.
//!
//! Neither `vstd` nor `creusot-std` resolves the names in a specification when plain Rust compiles it.
//! The same text as a program is compiled and tested, so the dialects differ only in how they read a number.

use super::{Code, Kind, Operator, Statement};

const WIDTH: usize = 110;
/// Deeper code is indented no further, so that its text stays in proportion to its size.
const MAX_INDENT: usize = 14;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Program,
    Verus,
    Pearlite,
}

#[derive(Clone, Copy)]
pub struct Printer {
    pub dialect: Dialect,
    /// The type of every number in the model.
    pub integer: &'static str,
}

/// From the loosest operator to the tightest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Binding {
    Branches,
    Disjunction,
    Conjunction,
    Comparison,
    Sum,
    Product,
    Prefix,
    Operand,
}

/// The indentation of the lines that an expression may add; `None` keeps it on one line.
type Indent = Option<usize>;

impl Printer {
    /// For a line that is indented `depth` times, and has `used` more characters.
    pub fn expression(self, code: &Code, depth: usize, used: usize) -> String {
        self.fitted(code, Some(depth), used)
    }

    /// As an operand of `&&`.
    pub fn conjunct(self, code: &Code, depth: usize) -> String {
        self.operand(code, Binding::Conjunction, Some(depth))
    }

    /// The lines between a function's braces.
    pub fn body(self, code: &Code, depth: usize) -> String {
        match &code.kind {
            Kind::Block(lets, value) => self.statements(lets, depth) + &self.body(value, depth),
            _ => format!("{}{}\n", margin(depth), self.expression(code, depth, 0)),
        }
    }

    pub fn statements(self, block: &[Statement], depth: usize) -> String {
        block.iter().map(|each| format!("{}{}\n", margin(depth), self.statement(each, depth))).collect()
    }

    fn statement(self, statement: &Statement, depth: usize) -> String {
        match statement {
            Statement::Let { name, is_mutable, value } => {
                let head = format!("let {}{name} = ", if *is_mutable { "mut " } else { "" });
                format!("{head}{};", self.typed(value, Some(depth), head.len()))
            }
            Statement::Assign(place, value) => {
                let place = self.text(place, None);
                format!("{place} = {};", self.expression(value, depth, place.len() + 4))
            }
            Statement::If(condition, then, otherwise) if then.is_empty() => {
                self.statement(&Statement::If(condition.not(), otherwise.clone(), Vec::new()), depth)
            }
            Statement::If(condition, then, otherwise) => {
                let head = format!("if {}", self.operand(condition, Binding::Disjunction, Some(depth)));
                if let ([only @ (Statement::Return(_) | Statement::Assign(..))], []) =
                    (&then[..], &otherwise[..])
                {
                    let line = format!("{head} {{ {} }}", self.statement(only, depth));
                    if fits(&line, depth, 0) {
                        return line;
                    }
                }
                let braced = |block| format!("{{\n{}{}}}", self.statements(block, depth + 1), margin(depth));
                match &otherwise[..] {
                    [] => format!("{head} {}", braced(then)),
                    [only @ Statement::If(..)] => {
                        format!("{head} {} else {}", braced(then), self.statement(only, depth))
                    }
                    _ => format!("{head} {} else {}", braced(then), braced(otherwise)),
                }
            }
            Statement::Return(value) => format!("return {};", self.text(value, None)),
            Statement::Comment(text) => format!("// {}", comment(text)),
        }
    }

    fn fitted(self, code: &Code, indent: Indent, used: usize) -> String {
        let Some(depth) = indent else { return self.text(code, None) };
        let line = (code.size <= WIDTH).then(|| self.text(code, None));
        line.filter(|line| fits(line, depth, used)).unwrap_or_else(|| self.text(code, indent))
    }

    fn operand(self, code: &Code, context: Binding, indent: Indent) -> String {
        let text = self.fitted(code, indent, 6);
        if binding(code) < context { format!("({text})") } else { text }
    }

    /// Where nothing else settles a number's type. Rust would take `i32`, and Verus needs `int`.
    fn typed(self, code: &Code, indent: Indent, used: usize) -> String {
        let text = self.fitted(code, indent, used);
        match (self.dialect, &code.kind) {
            (Dialect::Program, Kind::Number(_)) => text + self.integer,
            (Dialect::Verus, Kind::Number(_)) => text + "int",
            (Dialect::Verus, Kind::Constant(..) | Kind::Parameter(_) | Kind::Field(..) | Kind::Index(..))
                if code.range.is_some() =>
            {
                text + " as int"
            }
            _ => text,
        }
    }

    fn text(self, code: &Code, indent: Indent) -> String {
        let inner = indent.map(|depth| depth + 1);
        let view = if self.dialect == Dialect::Pearlite && code.range.is_some() { "@" } else { "" };
        let each = |items: &[Code]| items.iter().map(|item| self.fitted(item, inner, 1)).collect();
        match &code.kind {
            Kind::Bool(value) => value.to_string(),
            Kind::Number(value) => value.to_string(),
            Kind::Local(name) => name.clone(),
            Kind::Constant(name, _) | Kind::Parameter(name) => format!("{name}{view}"),
            Kind::Field(whole, name) => {
                format!("{}.{name}{view}", self.operand(whole, Binding::Operand, None))
            }
            Kind::Index(array, index) => {
                let position = match (self.dialect, &index.kind) {
                    (_, Kind::Number(value)) => value.to_string(),
                    (Dialect::Program, _) => self.operand(index, Binding::Operand, None) + " as usize",
                    _ => self.typed(index, None, 0),
                };
                format!("{}[{position}]{view}", self.operand(array, Binding::Operand, None))
            }
            Kind::Not(operand) => format!("!{}", self.operand(operand, Binding::Operand, indent)),
            Kind::Negate(operand) => format!("-{}", self.operand(operand, Binding::Operand, indent)),
            Kind::Binary(..) => self.chain(code, indent),
            Kind::If(condition, then, otherwise) => self.branches(condition, then, otherwise, indent),
            Kind::Call(name, arguments) => format!("{name}({})", listed(each(arguments), indent, "")),
            Kind::Block(..) => {
                let depth = indent.unwrap_or(0);
                format!("{{\n{}{}}}", self.body(code, depth + 1), margin(depth))
            }
            Kind::Struct(name, fields) => {
                let fields = fields.iter().map(|(name, value)| match self.typed_part(value, inner, name) {
                    value if value == *name => value,
                    value => format!("{name}: {value}"),
                });
                format!("{name} {{{}}}", listed(fields.collect(), indent, " "))
            }
            Kind::Array(items) => {
                let items = items.iter().map(|item| self.typed(item, inner, 1));
                format!("[{}]", listed(items.collect(), indent, ""))
            }
            Kind::Repeat(item, count) => format!("[{}; {count}]", self.typed(item, indent, 24)),
        }
    }

    /// Every number in a struct has a declared type, but for the one that a generic `Maybe` holds.
    fn typed_part(self, value: &Code, indent: Indent, field: &str) -> String {
        let used = field.len() + 3;
        if field == "value" { self.typed(value, indent, used) } else { self.fitted(value, indent, used) }
    }

    fn branches(self, condition: &Code, then: &Code, otherwise: &Code, indent: Indent) -> String {
        let inner = indent.map(|depth| depth + 1);
        let (open, close) = (gap(inner, " "), gap(indent, " "));
        let is_literal = |code: &Code| matches!(code.kind, Kind::Number(_));
        let branch = |code, needs_type| match needs_type || self.dialect == Dialect::Verus {
            true => self.typed(code, inner, 0),
            false => self.fitted(code, inner, 0),
        };
        let rest = match otherwise.kind {
            Kind::If(..) => self.text(otherwise, indent),
            _ => format!("{{{open}{}{close}}}", branch(otherwise, false)),
        };
        let condition = self.operand(condition, Binding::Disjunction, indent);
        format!("if {condition} {{{open}{}{close}}} else {rest}", branch(then, is_literal(otherwise)))
    }

    /// Operators of one precedence, with as many operands on each line as fit.
    fn chain(self, code: &Code, indent: Indent) -> String {
        let own = binding(code);
        let mut links = Vec::new();
        gather(code, "", own, &mut links);
        // `&&` within `||` gets brackets for the reader's sake.
        let context = match own {
            Binding::Disjunction | Binding::Conjunction => Binding::Comparison,
            Binding::Comparison => Binding::Sum,
            Binding::Sum => Binding::Product,
            _ => Binding::Prefix,
        };
        let inner = indent.map(|depth| depth + 1);
        let (mut text, mut line) = (String::new(), 8);
        for (symbol, operand) in links {
            let operand = self.operand(operand, context, inner);
            if !symbol.is_empty() {
                let breaks = inner.filter(|&depth| !fits(&operand, depth, line + 5));
                line = if breaks.is_some() { 3 } else { line + 4 };
                text += &format!("{}{symbol} ", gap(breaks, " "));
            }
            line += operand.len();
            text += &operand;
        }
        text
    }
}

fn gather<'c>(code: &'c Code, symbol: &'static str, own: Binding, links: &mut Vec<(&'static str, &'c Code)>) {
    match &code.kind {
        Kind::Binary(operator, left, right) if binding(code) == own => {
            let next = spelling(*operator).0;
            match own {
                Binding::Comparison => links.push((symbol, left)),
                _ => gather(left, symbol, own, links),
            }
            match own {
                Binding::Disjunction | Binding::Conjunction => gather(right, next, own, links),
                _ => links.push((next, right)),
            }
        }
        _ => links.push((symbol, code)),
    }
}

fn binding(code: &Code) -> Binding {
    match &code.kind {
        Kind::If(..) | Kind::Block(..) | Kind::Struct(..) => Binding::Branches,
        Kind::Binary(operator, ..) => spelling(*operator).1,
        Kind::Not(_) | Kind::Negate(_) | Kind::Number(..0) => Binding::Prefix,
        _ => Binding::Operand,
    }
}

fn spelling(operator: Operator) -> (&'static str, Binding) {
    match operator {
        Operator::Or => ("||", Binding::Disjunction),
        Operator::And => ("&&", Binding::Conjunction),
        Operator::Equal => ("==", Binding::Comparison),
        Operator::NotEqual => ("!=", Binding::Comparison),
        Operator::Less => ("<", Binding::Comparison),
        Operator::AtMost => ("<=", Binding::Comparison),
        Operator::Greater => (">", Binding::Comparison),
        Operator::AtLeast => (">=", Binding::Comparison),
        Operator::Add => ("+", Binding::Sum),
        Operator::Subtract => ("-", Binding::Sum),
        Operator::Multiply => ("*", Binding::Product),
        Operator::Divide => ("/", Binding::Product),
        Operator::Remainder => ("%", Binding::Product),
    }
}

fn listed(items: Vec<String>, indent: Indent, padding: &str) -> String {
    match indent {
        None => format!("{padding}{}{padding}", items.join(", ")),
        Some(depth) => {
            let lines: String = items.iter().map(|item| format!("\n{}{item},", margin(depth + 1))).collect();
            lines + &gap(indent, "")
        }
    }
}

fn gap(indent: Indent, otherwise: &str) -> String {
    indent.map_or_else(|| otherwise.to_owned(), |depth| format!("\n{}", margin(depth)))
}

fn margin(depth: usize) -> String {
    "    ".repeat(depth.min(MAX_INDENT))
}

fn fits(text: &str, depth: usize, used: usize) -> bool {
    4 * depth.min(MAX_INDENT) + used + text.len() < WIDTH && !text.contains('\n')
}

/// The author's text, with nothing in it that could end a line comment or turn it round.
pub fn comment(text: &str) -> String {
    let shown = |character: char| match character {
        '"' | '\'' | '\\' => character.to_string(),
        _ => character.escape_debug().to_string(),
    };
    text.chars().map(shown).collect()
}
