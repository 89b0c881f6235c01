//! Lemmas that exclude a model in which a product atom is not the product of its factors.
//!
//! Apart from congruence, each is an instance of one axiom: a product of terms that are not negative is
//! not negative. General lemmas are tried first, and tangent planes at the model's own point last.

use rustc_hash::FxHashMap;
use vsm_logic::{Atom, AtomView, Axiom, Formula, Int, Term, Terms};

use super::encoder::Encoder;
use super::simplex::{Column, Side};

/// At most this many general lemmas are added for one product at a time.
const LEMMAS_PER_PRODUCT: usize = 6;

#[derive(Clone, Copy)]
pub(super) struct Product {
    atom: Atom,
    factors: [Term; 2],
}

pub(super) fn wrong_products(terms: &Terms, encoder: &Encoder) -> Vec<Product> {
    let model = Model { encoder };
    let is_wrong = |product: &Product| {
        let [left, right] = product.factors.map(|factor| model.value(terms, factor));
        left * right != model.value(terms, terms.atom_term(product.atom))
    };
    products(terms, encoder).filter(is_wrong).collect()
}

/// Lemmas that the model violates. Only if `may_grow` do they mention new products.
pub(super) fn refine(
    terms: &mut Terms,
    encoder: &mut Encoder,
    wrong: &[Product],
    may_grow: bool,
) -> Vec<Axiom> {
    let size = encoder.nonlinear_atoms.len() + encoder.arithmetic.simplex.columns.len();
    encoder.arithmetic.simplex.work += wrong.len() * (1000 + 16 * size);
    let model = Model { encoder };
    let known: Vec<Product> = products(terms, encoder).collect();
    let monomials = known.iter().map(|product| (product.factors, terms.atom_term(product.atom))).collect();
    let mut lemmas = model.congruences(terms);
    if !lemmas.is_empty() {
        return lemmas;
    }
    for product in wrong {
        let mut candidates = model.general_candidates(terms, *product, &known, &monomials, may_grow);
        candidates.retain(|(left, right)| model.violates(terms, *left, *right, &monomials));
        candidates.truncate(LEMMAS_PER_PRODUCT);
        if candidates.is_empty() {
            let [left, right] = product.factors.map(|factor| model.distances(terms, factor));
            candidates.extend(left.into_iter().flat_map(|left| right.map(|right| (left, right))));
        }
        lemmas.extend(candidates.into_iter().map(|(left, right)| Axiom::ProductSign(left, right)));
    }
    lemmas
}

/// Comparisons that hold one factor of every product at its value in the model, and the lemmas by which
/// the products are then linear. A true model is often that near.
pub(super) fn guess(terms: &mut Terms, encoder: &Encoder, attempt: usize) -> (Vec<Formula>, Vec<Axiom>) {
    let (mut guesses, mut lemmas) = (Vec::new(), Vec::new());
    for Product { mut factors, .. } in products(terms, encoder).collect::<Vec<_>>() {
        factors.sort_by_key(|factor| terms.bounds(*factor).1 - terms.bounds(*factor).0);
        let [fixed, free] = [factors[attempt % 2], factors[1 - attempt % 2]];
        let above_least = terms.offset(free, -terms.bounds(free).0);
        for distance in (Model { encoder }).distances(terms, fixed) {
            guesses.push(terms.plain_at_most(distance, Int::ZERO));
            lemmas.push(Axiom::ProductSign(distance, above_least));
        }
    }
    (guesses, lemmas)
}

fn products(terms: &Terms, encoder: &Encoder) -> impl Iterator<Item = Product> {
    encoder.nonlinear_atoms.iter().filter_map(|atom| match terms.atom(*atom) {
        AtomView::Product(left, right) => Some(Product { atom: *atom, factors: [left, right] }),
        _ => None,
    })
}

/// The product atoms that the solver knows, by their factors.
type Monomials = FxHashMap<[Term; 2], Term>;

fn monomial(monomials: &Monomials, left: Term, right: Term) -> Option<Term> {
    monomials.get(&[left, right]).or_else(|| monomials.get(&[right, left])).copied()
}

struct Model<'a> {
    encoder: &'a Encoder,
}

impl Model<'_> {
    fn value(&self, terms: &Terms, term: Term) -> Int {
        let linear = terms.linear(term);
        linear.parts.iter().fold(linear.constant.clone(), |sum, (atom, factor)| {
            sum + factor * self.encoder.atom_value(terms.atom_term(*atom)).unwrap_or_default()
        })
    }

    fn congruences(&self, terms: &Terms) -> Vec<Axiom> {
        let mut first_with_operands = FxHashMap::default();
        let mut lemmas = Vec::new();
        for atom in &self.encoder.nonlinear_atoms {
            let view = terms.atom(*atom);
            let (AtomView::Product(left, right) | AtomView::Quotient(left, right)) = view else { continue };
            let mut operands = [left, right].map(|operand| self.value(terms, operand));
            let is_product = matches!(view, AtomView::Product(..));
            if is_product {
                operands.sort();
            }
            let first = *first_with_operands.entry((is_product, operands)).or_insert(*atom);
            if self.value(terms, terms.atom_term(first)) != self.value(terms, terms.atom_term(*atom)) {
                lemmas.push(Axiom::Congruence(first, *atom));
            }
        }
        lemmas
    }

    /// Pairs of terms whose product involves this one: its factors' bounds, the constraints on one factor
    /// times the bounds of the other, and its distance from another product that shares a factor.
    fn general_candidates(
        &self,
        terms: &mut Terms,
        product: Product,
        known: &[Product],
        monomials: &Monomials,
        may_grow: bool,
    ) -> Vec<(Term, Term)> {
        let [first, second] = product.factors;
        let mut candidates = Vec::new();
        for (factor, other) in [(first, second), (second, first)] {
            let (Some(id), Some(other_id)) = (self.encoder.column_of(factor), self.encoder.column_of(other))
            else {
                continue;
            };
            let columns = &self.encoder.arithmetic.simplex.columns;
            let is_product =
                |term: Term| known.iter().any(|each| terms.linear(term).as_atom() == Some(each.atom));
            // A constraint may bring in one new product, of a degree no higher than this one's.
            let is_usable = |sum: &&Column| {
                let atoms = sum.definition.iter().map(|(atom, _)| columns[*atom].term);
                let mut new = atoms.filter(|atom| monomial(monomials, *atom, other).is_none());
                sum.definition.iter().any(|(atom, _)| *atom == id)
                    && new.next().is_none_or(|atom| may_grow && new.next().is_none() && !is_product(atom))
            };
            let constraints: Vec<&Column> = columns.iter().filter(is_usable).chain([&columns[id]]).collect();
            let mut lefts: Vec<Term> =
                constraints.into_iter().flat_map(|each| margins(terms, each)).collect();
            for neighbour in known.iter().filter(|each| each.atom != product.atom) {
                if let Some(shared) = neighbour.factors.iter().position(|each| *each == other) {
                    let rival = neighbour.factors[1 - shared];
                    lefts.extend([terms.sub(factor, rival), terms.sub(rival, factor)]);
                }
            }
            let mut rights = vec![other, terms.neg(other)];
            rights.extend(margins(terms, &columns[other_id]));
            candidates.extend(lefts.iter().flat_map(|left| rights.iter().map(|right| (*left, *right))));
        }
        if first == second {
            candidates.push((first, first));
        }
        candidates
    }

    /// Whether neither term is negative in the model and yet their product, multiplied out, is.
    /// A product atom that the solver has not met counts with its true value.
    fn violates(&self, terms: &Terms, left: Term, right: Term, monomials: &Monomials) -> bool {
        let (left_value, right_value) = (self.value(terms, left), self.value(terms, right));
        if left_value.is_negative() || right_value.is_negative() {
            return false;
        }
        let mut total = left_value * right_value;
        for (left_atom, left_factor) in &terms.linear(left).parts {
            for (right_atom, right_factor) in &terms.linear(right).parts {
                let [left, right] = [left_atom, right_atom].map(|atom| terms.atom_term(*atom));
                let Some(product) = monomial(monomials, left, right) else { continue };
                let error = self.value(terms, product) - self.value(terms, left) * self.value(terms, right);
                total += error * left_factor * right_factor;
            }
        }
        total.is_negative()
    }

    /// How far a factor is above and below its value in the model.
    fn distances(&self, terms: &mut Terms, factor: Term) -> [Term; 2] {
        let above = terms.offset(factor, -self.value(terms, factor));
        [above, terms.neg(above)]
    }
}

/// How far a column is from each of its current bounds.
fn margins(terms: &mut Terms, column: &Column) -> Vec<Term> {
    let mut margins = Vec::new();
    for (side, sign) in [(Side::Lower, 1), (Side::Upper, -1)] {
        if let Some(bound) = column.bound(side) {
            let above = terms.offset(column.term, -bound);
            margins.push(terms.scale(above, sign));
        }
    }
    margins
}
