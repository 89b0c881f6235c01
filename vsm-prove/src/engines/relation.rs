//! One step of the whole system as constraints between two copies of the slots.

use std::collections::BTreeMap;

use vsm_logic::{Formula, Int, Terms, Variable};

use crate::system::Scalar;

/// One thing that the step may do, written over the current copy of the slots.
pub struct Choice {
    pub guard: Formula,
    pub updates: Vec<(Variable, Scalar)>,
}

pub struct Relation {
    /// Its value is the position of the choice that is taken.
    pub selector: Variable,
    /// For each choice, that it is taken.
    pub taken: Vec<Formula>,
    /// The next copy of each slot that some choice updates.
    pub next: BTreeMap<Variable, Scalar>,
    pub clauses: Vec<[Formula; 2]>,
}

impl Relation {
    /// Exactly one of `choices`, which must not be empty, is taken.
    pub fn new(
        terms: &mut Terms,
        choices: &[Choice],
        mut current: impl FnMut(&mut Terms, Variable) -> Scalar,
    ) -> Self {
        let selector = terms.integer("choice", 0, choices.len() as i128 - 1);
        let mut relation = Self { selector, taken: Vec::new(), next: BTreeMap::new(), clauses: Vec::new() };
        let mut sources: BTreeMap<Variable, Vec<(Formula, Scalar)>> = BTreeMap::new();
        for (position, choice) in choices.iter().enumerate() {
            let (selected, position) = (terms.number(selector), terms.constant(position as i128));
            let is_taken = terms.eq(selected, position);
            relation.taken.push(is_taken);
            relation.clauses.push([!is_taken, choice.guard]);
            choice
                .updates
                .iter()
                .for_each(|(slot, value)| sources.entry(*slot).or_default().push((is_taken, *value)));
        }
        for (slot, mut sources) in sources {
            if sources.len() < choices.len() {
                let is_updated = terms.any(sources.iter().map(|(is_taken, _)| *is_taken));
                sources.push((!is_updated, current(terms, slot)));
            }
            let next = copy_of(terms, slot, &sources);
            relation
                .clauses
                .extend(sources.into_iter().map(|(applies, value)| [!applies, next.equals(terms, value)]));
            relation.next.insert(slot, next);
        }
        relation
    }
}

/// A new variable with no more room than its sources need, so that early steps of a run stay narrow.
fn copy_of(terms: &mut Terms, slot: Variable, sources: &[(Formula, Scalar)]) -> Scalar {
    let name = terms.name(slot).to_owned();
    let variable = match (sources, terms.range(slot)) {
        ([(_, first), rest @ ..], None) if rest.iter().all(|(_, other)| other == first) => return *first,
        (_, None) => terms.boolean(name),
        (_, Some((min, max))) => {
            let clamp = |bound: Int| bound.clamp(min.into(), max.into()).to_i128().unwrap_or(min);
            let (mut least, mut most) = (max, min);
            for (_, value) in sources {
                if let Scalar::Number(term) = value {
                    let (low, high) = terms.bounds(*term);
                    (least, most) = (least.min(clamp(low)), most.max(clamp(high)));
                }
            }
            terms.integer(name, least, most)
        }
    };
    Scalar::of(terms, variable)
}
