//! Lemmas that are kept from one proof for the next.
//!
//! They name slots and states, so they outlive most edits. Nothing here is trusted: what comes back is only a guess,
//! which is dropped if a step breaks it, and certified like any other if a proof rests on it.

use rustc_hash::FxHashMap;
use vsm_core::Json;
use vsm_logic::{AtomView, Formula, FormulaView, Int, Node, Term, Terms, Variable};

use crate::report::{Evidence, Report};
use crate::system::{Scalar, System};

const FORMAT: &str = "vsm lemmas 1";
/// More would take longer to check than to find again.
const MAX_NODES: usize = 100_000;

impl Report<'_> {
    /// What [`Options::recalled`](crate::Options::recalled) takes. `None` if no proof rests on a lemma.
    ///
    /// Each node is a line of words: an operator, then numbers or the positions of earlier nodes.
    pub fn lemmas_to_keep(&self) -> Option<Json> {
        let (mut nodes, mut lemmas) = (Vec::new(), Vec::new());
        for Evidence { system, invariant, .. } in &self.evidence {
            let mut writer = Writer { system, names: slot_names(system), positions: FxHashMap::default() };
            let roots = invariant.0.iter().flatten().map(|&lemma| Node::Formula(lemma));
            for node in system.terms.post_order(roots, |_| false) {
                nodes.push(writer.line(node)?);
                writer.positions.insert(node, nodes.len() - 1);
            }
            for (state, own) in self.machine.states.iter().zip(&invariant.0) {
                lemmas.extend(own.iter().map(|&lemma| format!("{} {}", state.name, writer.formula(lemma))));
            }
        }
        (!lemmas.is_empty() && nodes.len() <= MAX_NODES).then(|| {
            Json::object([
                ("format", FORMAT.into()),
                ("nodes", Json::array(nodes)),
                ("lemmas", Json::array(lemmas)),
            ])
        })
    }
}

struct Writer<'w> {
    system: &'w System<'w>,
    names: Vec<String>,
    positions: FxHashMap<Node, usize>,
}

impl Writer<'_> {
    fn line(&self, node: Node) -> Option<String> {
        let (terms, term) = (&self.system.terms, |term| self.positions[&Node::Term(term)]);
        let slot = |variable: Variable| Some(format!("slot {}", self.names.get(variable.index())?));
        let formulas = |operator: &str, operands: &[Formula]| {
            operands.iter().fold(operator.to_owned(), |line, &each| format!("{line} {}", self.formula(each)))
        };
        Some(match node {
            Node::Formula(formula) => match terms.view(formula) {
                FormulaView::Constant(_) => formulas("and", &[]),
                FormulaView::Variable(variable) => slot(variable)?,
                FormulaView::Not(operand) => formulas("and", &[!operand]),
                FormulaView::And(operands) => formulas("and", operands),
                FormulaView::Iff(left, right) => formulas("iff", &[left, right]),
                FormulaView::Ite(test, then, otherwise) => formulas("ite", &[test, then, otherwise]),
                FormulaView::AtMost(left, bound) => format!("at_most {} {bound}", term(left)),
            },
            Node::Term(sum) => {
                let linear = terms.linear(sum);
                linear.parts.iter().fold(format!("sum {}", linear.constant), |line, (atom, weight)| {
                    format!("{line} {} {weight}", self.positions[&Node::Atom(*atom)])
                })
            }
            Node::Atom(atom) => match terms.atom(atom) {
                AtomView::Variable(variable) => slot(variable)?,
                AtomView::Select(test, then, otherwise) => {
                    format!("select {} {} {}", self.formula(test), term(then), term(otherwise))
                }
                AtomView::Product(left, right) => format!("mul {} {}", term(left), term(right)),
                AtomView::Quotient(left, right) => format!("div {} {}", term(left), term(right)),
                AtomView::Remainder(left, right) => format!("rem {} {}", term(left), term(right)),
            },
        })
    }

    fn formula(&self, formula: Formula) -> String {
        let sign = if formula.is_negated() { "!" } else { "" };
        format!("{sign}{}", self.positions[&Node::Formula(formula.positive())])
    }
}

impl System<'_> {
    pub(crate) fn recalls_lemmas(&self) -> bool {
        self.locations.iter().any(|location| !location.recalled.is_empty())
    }

    /// Gives each state the kept lemmas that can still be said of it.
    pub(crate) fn recall(&mut self, kept: &Json) {
        let lines =
            |name| kept.get(name).and_then(Json::as_array).unwrap_or_default().iter().map(Json::as_str);
        if kept.get("format").and_then(Json::as_str) != Some(FORMAT) || lines("nodes").len() > MAX_NODES {
            return;
        }
        let slots = slot_names(self).into_iter().zip(self.slots.iter().map(|slot| slot.variable)).collect();
        let mut reader = Reader { slots, nodes: Vec::new() };
        for line in lines("nodes") {
            reader.nodes.push(line.and_then(|line| reader.node(&mut self.terms, line)));
        }
        let states: FxHashMap<_, _> = self.machine.states.iter().map(|state| &*state.name).zip(0..).collect();
        for (state, lemma) in lines("lemmas").filter_map(|line| line?.split_once(' ')) {
            if let Some(&state) = states.get(state) {
                self.locations[state as usize].recalled.extend(reader.formula(lemma));
            }
        }
    }
}

struct Reader {
    slots: FxHashMap<String, Variable>,
    /// `None` for one that is malformed, or reads a slot that is gone.
    nodes: Vec<Option<Scalar>>,
}

impl Reader {
    fn node(&self, terms: &mut Terms, line: &str) -> Option<Scalar> {
        if let Some(name) = line.strip_prefix("slot ") {
            return Some(Scalar::of(terms, *self.slots.get(name)?));
        }
        let (formula, term) = (|word| self.formula(word), |word| self.term(word));
        let number = |word: &str| word.parse::<i128>().ok().map(Int::from);
        let made = match line.split(' ').collect::<Vec<_>>()[..] {
            ["and", ref operands @ ..] => {
                let operands: Vec<_> = operands.iter().map(|word| formula(word)).collect::<Option<_>>()?;
                return Some(Scalar::Truth(terms.all(operands)));
            }
            ["iff", left, right] => return Some(Scalar::Truth(terms.iff(formula(left)?, formula(right)?))),
            ["ite", test, then, otherwise] => {
                return Some(Scalar::Truth(terms.ite(formula(test)?, formula(then)?, formula(otherwise)?)));
            }
            ["at_most", left, bound] => {
                return Some(Scalar::Truth(terms.plain_at_most(term(left)?, number(bound)?)));
            }
            ["sum", constant, ref parts @ ..] => {
                let parts = parts.chunks_exact(2).map(|part| Some((term(part[0])?, number(part[1])?)));
                let sum = terms.weighted_sum(parts.collect::<Option<Vec<_>>>()?);
                terms.offset(sum, number(constant)?)
            }
            ["select", test, then, otherwise] => terms.select(formula(test)?, term(then)?, term(otherwise)?),
            ["mul", left, right] => terms.mul(term(left)?, term(right)?),
            ["div", left, right] => terms.div(term(left)?, term(right)?),
            ["rem", left, right] => terms.rem(term(left)?, term(right)?),
            _ => return None,
        };
        // A few lines could otherwise square a number until it filled the memory.
        let (least, most) = terms.bounds(made);
        (least.word_count().max(most.word_count()) <= 8).then_some(Scalar::Number(made))
    }

    fn formula(&self, word: &str) -> Option<Formula> {
        let Scalar::Truth(formula) = self.earlier(word.trim_start_matches('!'))? else { return None };
        Some(formula.negated_if(word.starts_with('!')))
    }

    fn term(&self, word: &str) -> Option<Term> {
        if let Scalar::Number(term) = self.earlier(word)? { Some(term) } else { None }
    }

    fn earlier(&self, position: &str) -> Option<Scalar> {
        *self.nodes.get(position.parse::<usize>().ok()?)?
    }
}

/// Slots that share a name are told apart by their order.
fn slot_names(system: &System<'_>) -> Vec<String> {
    let mut counts = FxHashMap::<&str, usize>::default();
    let each = system.slots.iter().map(|slot| {
        let name = system.terms.name(slot.variable);
        format!("{} {name}", counts.entry(name).and_modify(|count| *count += 1).or_default())
    });
    each.collect()
}
