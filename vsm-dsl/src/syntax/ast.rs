//! The syntax tree of one file. Nothing in it is resolved, and every node knows its place in the text.

use vsm_core::Span;
use vsm_core::model::{Token, split_name};

pub use super::operator::Operator;

/// One file, as written.
#[derive(Debug, Default)]
pub struct File {
    pub items: Vec<Item>,
    /// This file's part of `Machine::essence`.
    pub essence: String,
    pub tokens: Vec<Token>,
}

#[derive(Debug)]
pub struct Item {
    pub notes: Notes,
    pub kind: ItemKind,
    /// From the keyword to the end, without the notes.
    pub span: Span,
    /// With the notes.
    pub whole: Span,
}

/// What stands before an item, field, variant or parameter.
#[derive(Debug, Default)]
pub struct Notes {
    pub doc: Option<String>,
    pub attributes: Vec<Attribute>,
}

#[derive(Debug)]
pub struct Attribute {
    pub name: Name,
    pub arguments: Vec<AttributeArgument>,
    pub span: Span,
}

#[derive(Debug)]
pub enum AttributeArgument {
    Text(Text),
    Template(Template),
    Word(Name),
    Setting(Name, Text),
}

/// It may begin with a library, as `crm::get` does.
#[derive(Debug, Clone)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

impl Name {
    pub fn is_capitalised(&self) -> bool {
        split_name(&self.text).1.starts_with(char::is_uppercase)
    }
}

#[derive(Debug)]
pub enum ItemKind {
    Machine(Name),
    /// With the name after `as`.
    Use(Text, Option<Name>),
    Const(Const),
    Alias(Alias),
    Enum(Enum),
    Struct(Struct),
    Var {
        field: Field,
        is_shared: bool,
    },
    State(State),
    Prop(Prop),
    Role(Name),
    Query(Query),
    Effect(Effect),
    Function(Function),
    Start(Transition),
    Transition(Transition),
    Invariant(Claim),
    Reachable(Claim),
    AlwaysReachable(Claim),
    /// With the transitions after `assuming`.
    Eventually(Claim, Vec<Name>),
    Offer(super::rules::Offer),
    Rule(super::rules::RuleItem),
    Test(super::tests::Test),
    /// What every test begins with. Its name is its keyword.
    Setup(super::tests::Test),
}

#[derive(Debug)]
pub struct Const {
    pub name: Name,
    pub ty: Option<Type>,
    pub value: Expr,
}

#[derive(Debug)]
pub struct Alias {
    pub name: Name,
    pub ty: Type,
    pub refinement: Option<Expr>,
}

#[derive(Debug)]
pub struct Enum {
    pub name: Name,
    pub variants: Vec<Variant>,
}

#[derive(Debug)]
pub struct Variant {
    pub notes: Notes,
    pub name: Name,
    pub fields: Vec<Field>,
}

#[derive(Debug)]
pub struct Struct {
    pub name: Name,
    pub fields: Vec<Field>,
    pub refinement: Option<Expr>,
}

/// A field, a parameter or a variable.
#[derive(Debug)]
pub struct Field {
    pub notes: Notes,
    pub name: Name,
    pub ty: Type,
    pub choices: Option<Expr>,
    pub default: Option<Expr>,
}

#[derive(Debug)]
pub struct State {
    pub name: Name,
    pub is_final: bool,
    pub fields: Vec<Field>,
}

#[derive(Debug)]
pub struct Prop {
    pub name: Name,
    pub parameters: Vec<Field>,
    pub roles: Vec<Name>,
}

#[derive(Debug)]
pub struct Query {
    pub name: Name,
    pub parameters: Vec<Field>,
    pub result: Type,
    pub clauses: Vec<Clause>,
}

#[derive(Debug)]
pub struct Effect {
    pub name: Name,
    pub parameters: Vec<Field>,
    pub result: Option<Type>,
    pub clauses: Vec<Clause>,
    pub then: Option<Block>,
}

#[derive(Debug)]
pub enum Clause {
    Let(Box<LetClause>),
    Require(Requirement),
    Needs(Expr),
    Spends(Call),
    /// Only a rule has it.
    Confirm(Box<super::rules::ConfirmClause>),
}

#[derive(Debug)]
pub struct LetClause {
    pub name: Name,
    pub ty: Option<Type>,
    pub value: Expr,
    pub span: Span,
}

#[derive(Debug)]
pub struct Requirement {
    pub condition: Expr,
    pub message: Option<Template>,
}

/// A prop or an effect, with its arguments.
#[derive(Debug)]
pub struct Call {
    pub name: Name,
    pub arguments: Vec<Expr>,
    pub span: Span,
}

#[derive(Debug)]
pub struct Function {
    pub name: Name,
    pub parameters: Vec<Field>,
    pub result: Type,
    pub body: Block,
}

/// A transition, or `start`, whose name is its keyword and which has no sources.
#[derive(Debug)]
pub struct Transition {
    pub name: Name,
    pub parameters: Vec<Field>,
    pub sources: Vec<Name>,
    /// States, or `self`.
    pub targets: Vec<Name>,
    pub roles: Vec<Name>,
    pub after: Option<Expr>,
    pub needs: Vec<Expr>,
    pub body: Option<Block>,
}

#[derive(Debug)]
pub struct Claim {
    pub name: Name,
    pub states: Vec<Name>,
    pub condition: Expr,
}

#[derive(Debug)]
pub struct Type {
    pub kind: TypeKind,
    pub matching: Option<Text>,
    pub span: Span,
}

#[derive(Debug)]
pub enum TypeKind {
    /// A type's name, or a constant where a length is wanted.
    Single(Expr),
    Range(Range),
    /// `List<T, 8>`.
    Generic(Name, Vec<Type>),
    /// `Text(1..=80)`.
    Sized(Name, Box<Type>),
}

#[derive(Debug)]
pub struct Range {
    pub low: Box<Expr>,
    pub high: Box<Expr>,
    pub inclusive: bool,
}

#[derive(Debug)]
pub struct Block {
    pub statements: Vec<Statement>,
    pub span: Span,
}

#[derive(Debug)]
pub struct Statement {
    pub kind: StatementKind,
    pub span: Span,
}

#[derive(Debug)]
pub enum StatementKind {
    Let(Box<Let>),
    Require(Requirement),
    Assign {
        place: Expr,
        operator: Option<Operator>,
        value: Expr,
    },
    For {
        pattern: Box<Pattern>,
        collection: Expr,
        body: Block,
    },
    Establish(Call),
    Revoke(Name),
    /// With the role after `by`.
    Confirm(Option<Name>, Template),
    Reply(Expr),
    Assert(Expr),
    Goto {
        target: Name,
        fields: Vec<FieldValue>,
    },
    /// An update such as `xs.push(x);`, a `run`, an `if`, a `match`, or a block's value.
    Expr {
        expr: Expr,
        has_semicolon: bool,
    },
}

#[derive(Debug)]
pub struct Let {
    pub mutable: bool,
    pub pattern: Pattern,
    pub ty: Option<Type>,
    pub value: Expr,
    pub otherwise: Option<Template>,
    /// That of a query. A `run` holds its own.
    pub catch: Option<(Name, Block)>,
}

#[derive(Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

#[derive(Debug)]
pub enum ExprKind {
    Bool(bool),
    /// `digits / 10^decimals`.
    Number {
        digits: i128,
        decimals: u8,
    },
    Duration {
        milliseconds: i128,
    },
    Text(String),
    /// A name, a variant, or `self`.
    Path(Path),
    Call(Path, Vec<Expr>),
    /// With the value after `..`, which gives the other fields.
    Struct(Path, Vec<FieldValue>, Option<Box<Expr>>),
    List(Vec<Expr>),
    /// `[value; Key]`.
    Fill(Box<Expr>, Box<Type>),
    Range(Range),
    Bracketed(Box<Expr>),
    Not(Box<Expr>),
    Negate(Box<Expr>),
    /// Operands joined by operators of one precedence. It is flat, so that its length costs no depth.
    Chain(Box<Expr>, Vec<Link>),
    Is(Box<Expr>, Vec<Path>),
    /// `at(A | B)`.
    At(Vec<Name>),
    Field(Box<Expr>, Name),
    Index(Box<Expr>, Box<Expr>),
    Method(Box<Expr>, Name, Vec<Expr>),
    /// `json.get::<T>(pointer)`.
    TypedMethod(Box<Expr>, Name, Box<Type>, Vec<Expr>),
    /// `format("…")` as a plain call, and its string as a template. A machine may have a `format` of its own.
    Format(Box<Expr>, Result<Template, Vec<crate::diagnostic::Diagnostic>>),
    Closure(Vec<Pattern>, Box<Expr>),
    Block(Block),
    If(Vec<Branch>, Option<Block>),
    Match(Box<Expr>, Vec<Arm>),
    Run(Box<Run>),
}

#[derive(Debug)]
pub struct Path {
    /// The enum before a variant.
    pub qualifier: Option<Name>,
    pub name: Name,
    pub span: Span,
}

#[derive(Debug)]
pub struct Link {
    pub operator: Operator,
    pub operator_span: Span,
    pub operand: Expr,
}

/// `name: value`. The short form `name` has the name as its value too.
#[derive(Debug)]
pub struct FieldValue {
    pub name: Name,
    pub value: Expr,
}

/// One `if` or `if let` of a ladder.
#[derive(Debug)]
pub struct Branch {
    pub pattern: Option<Pattern>,
    pub condition: Expr,
    pub body: Block,
}

#[derive(Debug)]
pub struct Arm {
    pub pattern: Pattern,
    pub guard: Option<Expr>,
    pub body: Expr,
}

#[derive(Debug)]
pub struct Run {
    pub call: Call,
    pub catch: Option<(Name, Block)>,
}

#[derive(Debug)]
pub struct Pattern {
    pub kind: PatternKind,
    pub span: Span,
}

#[derive(Debug)]
pub enum PatternKind {
    Wildcard,
    Binding(Name),
    /// A literal, a constant, `None`, or a variant without its fields.
    Value(Expr),
    Range {
        low: Option<Expr>,
        high: Option<Expr>,
        inclusive: bool,
    },
    /// `Some(pattern)`.
    Wrapped(Path, Box<Pattern>),
    Fields {
        path: Path,
        fields: Vec<(Name, Pattern)>,
        has_rest: bool,
    },
    Alternatives(Vec<Pattern>),
}

/// A string literal that does not interpolate.
#[derive(Debug)]
pub struct Text {
    pub value: String,
    pub span: Span,
}

#[derive(Debug)]
pub struct Template {
    pub parts: Vec<TemplatePart>,
    pub span: Span,
}

#[derive(Debug)]
pub enum TemplatePart {
    Text(String),
    Value(Expr),
}

impl ItemKind {
    pub fn belongs_in_library(&self) -> bool {
        matches!(
            self,
            Self::Use(..)
                | Self::Const(_)
                | Self::Alias(_)
                | Self::Enum(_)
                | Self::Struct(_)
                | Self::Function(_)
                | Self::Query(_)
                | Self::Effect(_)
        )
    }
}

impl Expr {
    pub fn without_brackets(&self) -> &Self {
        if let ExprKind::Bracketed(inner) = &self.kind { inner.without_brackets() } else { self }
    }

    /// The name that is the whole of this expression.
    pub fn as_name(&self) -> Option<&Name> {
        match &self.without_brackets().kind {
            ExprKind::Path(Path { qualifier: None, name, .. }) => Some(name),
            _ => None,
        }
    }
}
