//! From formulas to batsat's clauses and the simplex's columns.
//!
//! A connective gets only the clauses for the signs with which it is used. batsat never decides a
//! comparison on data directly, so one that nothing needs stays unassigned and costs the simplex nothing.
//! To keep such a partial assignment a model, a clause holds at most one comparison that may stay
//! unassigned. The others are replaced by proxies: decision variables that imply them.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use batsat::{Lit, SolverInterface, SolverOpts, lbool};
use rustc_hash::{FxHashMap, FxHashSet};
use vsm_logic::{Atom, AtomView, Axiom, Certificate, Formula, FormulaView, Int, Step, Term, Terms, Variable};

use super::simplex::{ColumnId, Conflict};
use super::theory::{Arithmetic, Observer};

/// What making one clause costs, in tableau entries.
const CLAUSE_COST: usize = 40;

pub(super) struct Encoder {
    pub sat: batsat::Solver<Observer>,
    pub arithmetic: Arithmetic,
    pub variables: FxHashMap<Variable, Home>,
    /// Products, and quotients by something other than a constant.
    pub nonlinear_atoms: Vec<Atom>,
    entries: FxHashMap<Formula, Entry>,
    /// The formula for each SAT variable. A proxy stands for the comparison that it implies.
    meanings: Vec<Formula>,
    ladders: FxHashMap<Term, Ladder>,
    axioms: FxHashSet<Axiom>,
    pending: Vec<Axiom>,
    proof: Option<Vec<Step>>,
}

/// Where a variable's value is found.
pub(super) enum Home {
    Literal(Lit),
    Term(Term),
}

/// What is known of a formula without its sign. The arrays are indexed by whether it is negated.
#[derive(Clone, Copy)]
struct Entry {
    literal: Lit,
    is_always_assigned: bool,
    is_used: [bool; 2],
    proxies: [Option<Lit>; 2],
}

/// The comparisons of one term, each implying the next.
struct Ladder {
    bounds: (Int, Int),
    rungs: BTreeMap<Int, Lit>,
    /// An atom enters the simplex only once it is part of a sum or a product.
    column: Option<ColumnId>,
}

impl Encoder {
    pub fn new(must_stop: Arc<AtomicBool>, wants_certificate: bool) -> Encoder {
        let observer = Observer { must_stop, learned: wants_certificate.then(Vec::new) };
        let mut arithmetic = Arithmetic::default();
        arithmetic.proof = wants_certificate.then(Vec::new);
        Encoder {
            sat: batsat::Solver::new(SolverOpts { min_learnts_lim: 2000, ..SolverOpts::default() }, observer),
            arithmetic,
            variables: FxHashMap::default(),
            nonlinear_atoms: Vec::new(),
            entries: FxHashMap::default(),
            meanings: Vec::new(),
            ladders: FxHashMap::default(),
            axioms: FxHashSet::default(),
            pending: Vec::new(),
            proof: wants_certificate.then(Vec::new),
        }
    }

    pub fn assert_clause(&mut self, terms: &mut Terms, clause: &[Formula]) {
        self.add_clauses(terms, vec![clause.to_vec()], None);
        self.add_pending_axioms(terms);
    }

    /// A literal that implies the formula.
    pub fn assumption(&mut self, terms: &mut Terms, formula: Formula) -> Lit {
        let literal = self.use_formula(terms, formula);
        self.add_pending_axioms(terms);
        literal
    }

    /// Returns whether the axiom is new.
    pub fn add_axiom(&mut self, terms: &mut Terms, axiom: Axiom) -> bool {
        let is_new = self.request(axiom);
        self.add_pending_axioms(terms);
        is_new
    }

    /// Makes every later model settle this comparison, trying it as true first.
    pub fn split_on(&mut self, terms: &mut Terms, comparison: Formula) {
        self.entry(terms, comparison);
        self.always_assign(!comparison);
        self.add_pending_axioms(terms);
    }

    /// Adds the clause that these comparisons do not all hold. The weights must show it.
    pub fn add_farkas_lemma(&mut self, terms: &mut Terms, premises: Vec<(Formula, Int)>) {
        let clause = premises.iter().map(|(premise, _)| !self.literal(terms, *premise)).collect();
        self.add_to_sat(clause);
        self.log(|| Step::Farkas(premises));
    }

    pub fn meaning(&self, literal: Lit) -> Formula {
        self.meanings[literal.var().idx() as usize].negated_if(!literal.sign())
    }

    pub fn premises(&self, conflict: Conflict) -> Vec<(Formula, Int)> {
        conflict.into_iter().map(|(literal, weight)| (self.meaning(literal), weight)).collect()
    }

    pub fn column_of(&self, term: Term) -> Option<ColumnId> {
        self.ladders.get(&term)?.column
    }

    /// The value of an atom in the latest model: as near to zero as its comparisons allow, if it has no column.
    pub fn atom_value(&self, term: Term) -> Option<Int> {
        let Ladder { bounds: (min, max), rungs, column } = self.ladders.get(&term)?;
        if let Some(column) = column {
            return Some(self.arithmetic.simplex.columns[*column].floor());
        }
        let mut least = min.clone();
        for (bound, at_most) in rungs {
            let value = self.sat.value_lit(*at_most);
            if value == lbool::TRUE {
                return Some(Int::ZERO.min(bound.clone()).max(least));
            } else if value == lbool::FALSE {
                least = bound + Int::ONE;
            }
        }
        Some(Int::ZERO.min(max.clone()).max(least))
    }

    /// Axioms and arithmetic lemmas need no earlier step, so they go before the learned clauses.
    pub fn into_certificate(mut self) -> Certificate {
        let mut steps = self.proof.take().unwrap_or_default();
        let conflicts = self.arithmetic.proof.take().unwrap_or_default();
        steps.extend(conflicts.into_iter().map(|conflict| Step::Farkas(self.premises(conflict))));
        for clause in self.sat.cb_mut().learned.take().unwrap_or_default() {
            steps.push(Step::Learned(clause.into_iter().map(|literal| self.meaning(literal)).collect()));
        }
        Certificate { steps }
    }

    fn request(&mut self, axiom: Axiom) -> bool {
        let is_new = self.axioms.insert(axiom);
        if is_new {
            self.pending.push(axiom);
        }
        is_new
    }

    fn add_pending_axioms(&mut self, terms: &mut Terms) {
        while let Some(axiom) = self.pending.pop() {
            self.log(|| Step::Axiom(axiom));
            let head = if let Axiom::Connective(formula) = axiom { Some(!formula) } else { None };
            let clauses = axiom.clauses(terms);
            self.add_clauses(terms, clauses, head);
        }
    }

    /// The `head` of a definition is not a use of it.
    fn add_clauses(&mut self, terms: &Terms, mut clauses: Vec<Vec<Formula>>, head: Option<Formula>) {
        clauses.retain(|clause| !clause.contains(&Formula::TRUE));
        clauses.iter_mut().for_each(|clause| clause.retain(|formula| *formula != Formula::FALSE));
        for formula in clauses.iter().flatten().filter(|formula| Some(**formula) != head) {
            self.use_formula(terms, *formula);
        }
        for clause in clauses {
            let mut has_open_literal = false;
            let mut literals = Vec::with_capacity(clause.len());
            for formula in clause.into_iter().rev() {
                let entry = *self.entry(terms, formula);
                let needs_proxy = !entry.is_always_assigned && std::mem::replace(&mut has_open_literal, true);
                literals.push(if needs_proxy { self.proxy(terms, formula) } else { entry.signed(formula) });
            }
            self.add_to_sat(literals);
        }
    }

    fn use_formula(&mut self, terms: &Terms, formula: Formula) -> Lit {
        let entry = self.entry(terms, formula);
        let was_used = std::mem::replace(&mut entry.is_used[usize::from(formula.is_negated())], true);
        let entry = *entry;
        if !was_used {
            match terms.view(formula.positive()) {
                FormulaView::And(_) | FormulaView::Iff(..) | FormulaView::Ite(..) => {
                    self.pending.push(Axiom::Connective(formula));
                }
                _ if entry.is_used == [true; 2] => self.always_assign(formula),
                _ => {}
            }
        }
        entry.signed(formula)
    }

    fn literal(&mut self, terms: &Terms, formula: Formula) -> Lit {
        self.entry(terms, formula).signed(formula)
    }

    fn entry(&mut self, terms: &Terms, formula: Formula) -> &mut Entry {
        let known = self.entries.get(&formula.positive()).copied();
        let entry = known.unwrap_or_else(|| self.new_entry(terms, formula));
        self.entries.entry(formula.positive()).or_insert(entry)
    }

    fn new_entry(&mut self, terms: &Terms, formula: Formula) -> Entry {
        let (positive, view) = (formula.positive(), terms.view(formula.positive()));
        // batsat tries `false` first: a variable is then small, and a connective asks for nothing.
        let (tried_last, is_always_assigned) = match view {
            FormulaView::Variable(_) => (positive, true),
            FormulaView::AtMost(term, _) => {
                (!positive, terms.is_finite(term) && terms.linear(term).parts.len() == 1)
            }
            _ => (formula, true),
        };
        let literal = self.new_literal(tried_last, is_always_assigned) ^ tried_last.is_negated();
        match view {
            FormulaView::Constant(_) => self.add_to_sat(vec![literal]),
            FormulaView::Variable(variable) => {
                self.variables.insert(variable, Home::Literal(literal));
            }
            FormulaView::AtMost(term, bound) => self.add_rung(terms, term, bound, literal),
            _ => {}
        }
        Entry { literal, is_always_assigned, is_used: [false; 2], proxies: [None; 2] }
    }

    fn new_literal(&mut self, meaning: Formula, is_decided: bool) -> Lit {
        self.meanings.push(meaning);
        Lit::new(self.sat.new_var(lbool::UNDEF, is_decided), true)
    }

    fn proxy(&mut self, terms: &Terms, formula: Formula) -> Lit {
        let sign = usize::from(formula.is_negated());
        let entry = *self.entry(terms, formula);
        entry.proxies[sign].unwrap_or_else(|| {
            let proxy = self.new_literal(formula, true);
            self.add_to_sat(vec![!proxy, entry.signed(formula)]);
            self.entry(terms, formula).proxies[sign] = Some(proxy);
            proxy
        })
    }

    /// Ties a comparison to a decision variable, which tries it as false first.
    fn always_assign(&mut self, formula: Formula) {
        let Some(entry) = self.entries.get_mut(&formula.positive()) else { return };
        if !std::mem::replace(&mut entry.is_always_assigned, true) {
            let (literal, twin) = (entry.signed(formula), self.new_literal(formula, true));
            self.add_to_sat(vec![!twin, literal]);
            self.add_to_sat(vec![twin, !literal]);
        }
    }

    fn add_rung(&mut self, terms: &Terms, term: Term, bound: &Int, at_most: Lit) {
        let ladder = self.ladder(terms, term);
        let below = ladder.rungs.range(..bound).next_back().map(|(_, below)| (*below, at_most));
        let above =
            ladder.rungs.range((Excluded(bound), Unbounded)).next().map(|(_, above)| (at_most, *above));
        ladder.rungs.insert(bound.clone(), at_most);
        if let Some(column) = ladder.column {
            self.arithmetic.watch(at_most, column, bound.clone());
        }
        for (stronger, weaker) in below.into_iter().chain(above) {
            self.add_to_sat(vec![!stronger, weaker]);
            let premises = [self.meaning(stronger), self.meaning(!weaker)];
            self.log(|| Step::Farkas(premises.map(|premise| (premise, Int::ONE)).into()));
        }
    }

    fn ladder(&mut self, terms: &Terms, term: Term) -> &mut Ladder {
        let mut column = None;
        if !self.ladders.contains_key(&term) {
            let linear = terms.linear(term);
            if let Some(atom) = linear.as_atom() {
                self.introduce(terms, atom);
            } else {
                let parts = linear.parts.iter();
                let definition = parts.map(|(atom, factor)| (self.atom_column(terms, *atom), factor.clone()));
                let definition = definition.collect();
                column = Some(self.arithmetic.simplex.add_sum(term, definition));
            }
        }
        let new = || Ladder { bounds: terms.bounds(term), rungs: BTreeMap::new(), column };
        self.ladders.entry(term).or_insert_with(new)
    }

    fn atom_column(&mut self, terms: &Terms, atom: Atom) -> ColumnId {
        let term = terms.atom_term(atom);
        if let Some(column) = self.ladder(terms, term).column {
            return column;
        }
        let column = self.arithmetic.simplex.add_atom(term, terms.bounds(term));
        let ladder = self.ladder(terms, term);
        ladder.column = Some(column);
        for (bound, at_most) in ladder.rungs.clone() {
            self.arithmetic.watch(at_most, column, bound);
            self.arithmetic.rewind();
        }
        column
    }

    fn introduce(&mut self, terms: &Terms, atom: Atom) {
        match terms.atom(atom) {
            AtomView::Variable(variable) => {
                self.variables.insert(variable, Home::Term(terms.atom_term(atom)));
            }
            AtomView::Select(..) => self.pending.push(Axiom::Select(atom)),
            AtomView::Product(..) => self.nonlinear_atoms.push(atom),
            view @ (AtomView::Quotient(dividend, divisor) | AtomView::Remainder(dividend, divisor)) => {
                self.request(Axiom::Division(dividend, divisor));
                if matches!(view, AtomView::Quotient(..)) && terms.as_int(divisor).is_none() {
                    self.nonlinear_atoms.push(atom);
                }
            }
        }
    }

    /// Gives a column to each nonlinear atom from this position on and to its operands, and returns the end.
    pub fn add_nonlinear_columns(&mut self, terms: &mut Terms, mut position: usize) -> usize {
        while let Some(&atom) = self.nonlinear_atoms.get(position) {
            self.atom_column(terms, atom);
            if let AtomView::Product(left, right) | AtomView::Quotient(left, right) = terms.atom(atom) {
                for (operand, _) in terms.linear(left).parts.iter().chain(&terms.linear(right).parts) {
                    self.atom_column(terms, *operand);
                }
            }
            self.add_pending_axioms(terms);
            position += 1;
        }
        position
    }

    fn add_to_sat(&mut self, mut clause: Vec<Lit>) {
        self.arithmetic.simplex.work += CLAUSE_COST;
        self.sat.add_clause_reuse(&mut clause);
    }

    fn log(&mut self, step: impl FnOnce() -> Step) {
        if let Some(proof) = &mut self.proof {
            proof.push(step());
        }
    }
}

impl Entry {
    fn signed(&self, formula: Formula) -> Lit {
        self.literal ^ formula.is_negated()
    }
}
