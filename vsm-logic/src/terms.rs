//! The arena that holds every formula and term once.

use std::ops::Not;
use std::time::Instant;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::{Int, Linear, Node};

/// A variable with at most this many values is control rather than data.
const FINITE_VALUES: i128 = 4096;

/// A hash-consing arena. Its handles stay valid in every later clone.
#[derive(Clone, Debug)]
pub struct Terms {
    variables: Vec<Declaration>,
    formulas: IndexSet<FormulaNode, FxBuildHasher>,
    terms: IndexMap<Linear, Extent, FxBuildHasher>,
    atoms: IndexMap<AtomView, (Term, Extent), FxBuildHasher>,
    /// The Boolean structure that each comparison was expanded into.
    pub(crate) expansions: FxHashMap<Formula, Formula>,
    /// The size and the time past which whoever builds in it gives up.
    limit: Option<(usize, Option<Instant>)>,
}

/// A Boolean formula. Negation, written `!formula`, builds nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Formula(u32);

/// An integer term: a [`Linear`] combination of atoms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Term(u32);

/// An integer term that is not a linear combination of others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Atom(u32);

/// A Boolean or bounded integer variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Variable(u32);

/// The outermost operator of a formula.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FormulaView<'a> {
    Constant(bool),
    Variable(Variable),
    /// The negation of a formula that is neither a constant nor a negation.
    Not(Formula),
    And(&'a [Formula]),
    Iff(Formula, Formula),
    Ite(Formula, Formula, Formula),
    /// `term <= bound`. The term has no constant, and coprime coefficients of which the first is positive.
    AtMost(Term, &'a Int),
}

/// What an atom stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AtomView {
    Variable(Variable),
    Select(Formula, Term, Term),
    /// Each factor is a single atom.
    Product(Term, Term),
    Quotient(Term, Term),
    Remainder(Term, Term),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum FormulaNode {
    True,
    Variable(Variable),
    And(Box<[Formula]>),
    Iff(Formula, Formula),
    Ite(Formula, Formula, Formula),
    AtMost(Term, Int),
}

/// What is known of a term's values without looking inside it.
#[derive(Clone, Debug)]
pub(crate) struct Extent {
    pub min: Int,
    pub max: Int,
    /// Whether it is built only from constants, selects and variables with few values.
    pub is_finite: bool,
}

#[derive(Clone, Debug)]
struct Declaration {
    name: Box<str>,
    range: Option<(i128, i128)>,
}

impl Terms {
    pub fn new() -> Terms {
        Terms {
            variables: Vec::new(),
            formulas: IndexSet::from_iter([FormulaNode::True]),
            terms: IndexMap::default(),
            atoms: IndexMap::default(),
            expansions: FxHashMap::default(),
            limit: None,
        }
    }

    /// How many variables, formulas and terms it holds.
    pub fn size(&self) -> usize {
        self.variables.len() + self.formulas.len() + self.terms.len() + self.atoms.len()
    }

    /// The arena itself takes no notice. Those who build much at once ask [`Terms::is_over_limit`].
    pub fn set_limit(&mut self, limit: Option<(usize, Option<Instant>)>) {
        self.limit = limit;
    }

    /// Puts it over its limit, to say that what is being built is of no use.
    pub fn abandon(&mut self) {
        self.limit = Some((0, None));
    }

    pub fn is_over_limit(&self) -> bool {
        self.limit
            .is_some_and(|(size, time)| self.size() > size || time.is_some_and(|it| Instant::now() >= it))
    }

    /// Declares a Boolean variable. Names need not be unique.
    pub fn boolean(&mut self, name: impl Into<String>) -> Variable {
        self.declare(name.into(), None)
    }

    /// Declares an integer variable in `min..=max`. A range is never empty: it always holds `min`.
    pub fn integer(&mut self, name: impl Into<String>, min: i128, max: i128) -> Variable {
        self.declare(name.into(), Some((min, max.max(min))))
    }

    fn declare(&mut self, name: String, range: Option<(i128, i128)>) -> Variable {
        self.variables.push(Declaration { name: name.into(), range });
        Variable(self.variables.len() as u32 - 1)
    }

    pub fn name(&self, variable: Variable) -> &str {
        &self.variables[variable.index()].name
    }

    /// The least and greatest value of an integer variable, or `None` for a Boolean.
    pub fn range(&self, variable: Variable) -> Option<(i128, i128)> {
        self.variables[variable.index()].range
    }

    /// A Boolean variable as a formula. An integer variable is true when it is not zero.
    pub fn truth(&mut self, variable: Variable) -> Formula {
        if self.range(variable).is_none() {
            return self.intern_formula(FormulaNode::Variable(variable));
        }
        let (number, zero) = (self.number(variable), self.constant(0));
        !self.eq(number, zero)
    }

    /// An integer variable as a term. A Boolean variable counts as 0 or 1.
    pub fn number(&mut self, variable: Variable) -> Term {
        let Some((min, max)) = self.range(variable) else {
            let (truth, one, zero) = (self.truth(variable), self.constant(1), self.constant(0));
            return self.select(truth, one, zero);
        };
        if min == max {
            return self.constant(min);
        }
        let is_finite = max.saturating_sub(min) < FINITE_VALUES;
        self.intern_atom(AtomView::Variable(variable), Extent { min: min.into(), max: max.into(), is_finite })
    }

    pub fn view(&self, formula: Formula) -> FormulaView<'_> {
        match &self.formulas[formula.node_index()] {
            FormulaNode::True => FormulaView::Constant(formula == Formula::TRUE),
            _ if formula.is_negated() => FormulaView::Not(!formula),
            FormulaNode::Variable(variable) => FormulaView::Variable(*variable),
            FormulaNode::And(operands) => FormulaView::And(operands),
            FormulaNode::Iff(left, right) => FormulaView::Iff(*left, *right),
            FormulaNode::Ite(condition, then, otherwise) => FormulaView::Ite(*condition, *then, *otherwise),
            FormulaNode::AtMost(term, bound) => FormulaView::AtMost(*term, bound),
        }
    }

    pub fn linear(&self, term: Term) -> &Linear {
        self.term_entry(term).0
    }

    pub fn atom(&self, atom: Atom) -> AtomView {
        *self.atom_entry(atom).0
    }

    /// The term that is this atom alone.
    pub fn atom_term(&self, atom: Atom) -> Term {
        self.atom_entry(atom).1.0
    }

    /// An interval that holds the term's value under every assignment.
    pub fn bounds(&self, term: Term) -> (Int, Int) {
        let extent = self.extent(term);
        (extent.min.clone(), extent.max.clone())
    }

    pub fn as_constant(&self, term: Term) -> Option<i128> {
        self.as_int(term)?.to_i128()
    }

    /// The value of a constant term, however large.
    pub fn as_int(&self, term: Term) -> Option<&Int> {
        let linear = self.linear(term);
        linear.parts.is_empty().then_some(&linear.constant)
    }

    /// The term for a linear combination, whose parts may be in any order.
    pub fn combination(&mut self, mut linear: Linear) -> Term {
        linear.normalise();
        if let Some(index) = self.terms.get_index_of(&linear) {
            return Term(index as u32);
        }
        let mut sum = Extent { min: linear.constant.clone(), max: linear.constant.clone(), is_finite: true };
        for (atom, coefficient) in &linear.parts {
            let Extent { min, max, is_finite } = self.atom_extent(*atom);
            let (least, greatest) = if coefficient.is_negative() { (max, min) } else { (min, max) };
            sum.min += coefficient * least;
            sum.max += coefficient * greatest;
            sum.is_finite &= is_finite;
        }
        Term(self.terms.insert_full(linear, sum).0 as u32)
    }

    /// Whether the handle names something in this arena, as one from a later clone may not.
    pub(crate) fn contains(&self, node: Node) -> bool {
        match node {
            Node::Formula(formula) => formula.node_index() < self.formulas.len(),
            Node::Term(term) => (term.0 as usize) < self.terms.len(),
            Node::Atom(atom) => (atom.0 as usize) < self.atoms.len(),
        }
    }

    /// Whether the term is control rather than data: selects over constants and variables with few values.
    pub fn is_finite(&self, term: Term) -> bool {
        self.extent(term).is_finite
    }

    pub(crate) fn extent(&self, term: Term) -> &Extent {
        self.term_entry(term).1
    }

    pub(crate) fn atom_extent(&self, atom: Atom) -> &Extent {
        &self.atom_entry(atom).1.1
    }

    pub(crate) fn intern_formula(&mut self, node: FormulaNode) -> Formula {
        Formula((self.formulas.insert_full(node).0 as u32) << 1)
    }

    pub(crate) fn existing_atom(&self, view: AtomView) -> Option<Term> {
        self.atoms.get(&view).map(|(term, _)| *term)
    }

    pub(crate) fn intern_atom(&mut self, view: AtomView, extent: Extent) -> Term {
        if let Some(term) = self.existing_atom(view) {
            return term;
        }
        let (atom, term) = (Atom(self.atoms.len() as u32), Term(self.terms.len() as u32));
        self.terms.insert(Linear { constant: Int::ZERO, parts: vec![(atom, Int::ONE)] }, extent.clone());
        self.atoms.insert(view, (term, extent));
        term
    }

    #[expect(clippy::expect_used, reason = "only this arena or its ancestors make handles")]
    fn term_entry(&self, term: Term) -> (&Linear, &Extent) {
        self.terms.get_index(term.0 as usize).expect("a term of this arena")
    }

    #[expect(clippy::expect_used, reason = "only this arena or its ancestors make handles")]
    fn atom_entry(&self, atom: Atom) -> (&AtomView, &(Term, Extent)) {
        self.atoms.get_index(atom.0 as usize).expect("an atom of this arena")
    }
}

impl Default for Terms {
    fn default() -> Terms {
        Terms::new()
    }
}

impl Formula {
    pub const TRUE: Formula = Formula(0);
    pub const FALSE: Formula = Formula(1);

    #[inline]
    pub fn is_negated(self) -> bool {
        self.0 & 1 == 1
    }

    /// This formula without its outer negation, if it has one.
    #[inline]
    pub fn positive(self) -> Formula {
        Formula(self.0 & !1)
    }

    #[inline]
    pub fn negated_if(self, negate: bool) -> Formula {
        Formula(self.0 ^ u32::from(negate))
    }

    fn node_index(self) -> usize {
        (self.0 >> 1) as usize
    }
}

impl From<bool> for Formula {
    fn from(value: bool) -> Formula {
        Formula::FALSE.negated_if(value)
    }
}

impl Not for Formula {
    type Output = Formula;

    #[inline]
    fn not(self) -> Formula {
        self.negated_if(true)
    }
}

impl Variable {
    /// Variables are numbered from zero in the order of their declaration.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}
