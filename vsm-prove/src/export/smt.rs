//! A report's proofs as SMT-LIB, for any solver to check.

use std::collections::HashMap;
use std::fmt::Write as _;

use vsm_core::model::{PropertyId, StateId};
use vsm_core::show::visible;
use vsm_logic::smtlib;
use vsm_logic::{Formula, Node, Terms};

use crate::report::{Evidence, Report, Witness};
use crate::system::{Actor, Aim, EdgeId, Path, Scalar, System, variables_in};

impl Report<'_> {
    /// One script whose every `check-sat` is `unsat` exactly when every property is proved by it. `None` if
    /// the report was not made [`with_invariant`](crate::Options::with_invariant), or ran out of budget early.
    pub fn obligations_as_smt(&mut self) -> Option<String> {
        let lemmas = self.lemmas();
        let mut script =
            format!("; The proof of `{}`. It holds if every check is unsat.\n", self.machine.name);
        for (lemma, states) in lemmas {
            let states: Vec<&str> = states.iter().map(|&state| self.machine[state].name.as_str()).collect();
            let _ = writeln!(script, "; Lemma in {}: {}", states.join(" | "), visible(&lemma));
        }
        for claim in &self.machine.liveness {
            let _ = writeln!(script, "; The argument for `{}` is not restated here.", claim.name);
        }
        self.has_invariant().then(|| script + &self.evidence.iter().map(Evidence::as_smt).collect::<String>())
    }
}

impl Evidence<'_> {
    fn as_smt(&self) -> String {
        let Self { system, invariant, witnesses, .. } = self;
        let terms = &mut system.terms.clone();
        let mut checks: Vec<(String, Formula)> = Vec::new();
        for each in invariant.obligations(system, terms) {
            checks.push((format!("{} keeps the lemmas", edge_name(system, each.edge)), each.formula));
        }
        let mut in_samples = String::new();
        for (position, goal) in self.goals.iter().map(|&position| (position, &system.goals[position])) {
            let (Aim::Fault(id) | Aim::Witness(id)) = goal.aim else { continue };
            let property = property_name(system, id);
            match (goal.aim, witnesses.iter().find(|witness| witness.goal == position)) {
                (Aim::Fault(_), _) => {
                    checks.extend((invariant.obligations_of(system, terms, goal).into_iter()).map(|each| {
                        (format!("{} keeps {property}", edge_name(system, each.edge)), each.formula)
                    }))
                }
                (_, Some(Witness { path, sample: Some(sample), .. })) => {
                    let terms = &mut sample.terms.clone();
                    for (claim, formula) in
                        witness_checks(sample, terms, &sample.goals[position].events, path, &property)
                    {
                        let _ =
                            writeln!(in_samples, "\n; {claim}\n{}(reset)", smtlib::script(terms, formula));
                    }
                }
                (_, Some(Witness { path, .. })) => {
                    checks.extend(witness_checks(system, terms, &goal.events, path, &property))
                }
                (_, None) => checks.push((format!("no run that meets {property} is known"), Formula::TRUE)),
            }
        }

        let mut script = String::new();
        if checks.is_empty() {
            checks.push(("simplification leaves no way for any fault".to_owned(), Formula::FALSE));
        }
        // Ways to break one claim have most of their text in common, so they are asked about together.
        let (mut claims, mut ways) = (Vec::new(), HashMap::<String, Vec<Formula>>::new());
        for (claim, formula) in checks {
            claims.extend((!ways.contains_key(&claim)).then(|| claim.clone()));
            ways.entry(claim).or_default().push(formula);
        }
        for claim in claims {
            let formula = terms.any(ways[&claim].iter().copied());
            // Starting afresh for each check works without a solver's incremental mode.
            let _ = writeln!(script, "\n; {claim}\n{}(reset)", smtlib::script(terms, formula));
        }
        script + &in_samples
    }
}

/// For each step of a witness, that with its slots and inputs as recorded it could go any other way.
fn witness_checks(
    system: &System<'_>,
    terms: &mut Terms,
    events: &[(EdgeId, Formula)],
    path: &Path,
    property: &str,
) -> Vec<(String, Formula)> {
    let (mut point, mut checks) = (system.origin(), Vec::new());
    for (index, step) in path.iter().enumerate() {
        let (assignment, edge) = (system.assignment(&point, &step.inputs), &system.edges[step.edge]);
        let exit = edge.exits.iter().find(|exit| assignment.evaluator().formula(terms, exit.commits));
        point = system.advance(&point, step).map_or(point, |(_, next)| next);
        let mut claims = vec![exit.map_or(Formula::FALSE, |exit| exit.commits)];
        for (slot, update) in exit.iter().flat_map(|exit| &exit.updates) {
            claims.push(Scalar::constant(terms, *slot, point[slot.index()]).equals(terms, *update));
        }
        if index + 1 == path.len() {
            claims.push(
                events
                    .iter()
                    .find(|(edge, _)| *edge == step.edge)
                    .map_or(Formula::FALSE, |(_, event)| *event),
            );
        }
        let mut conditions = vec![!terms.all(claims)];
        for variable in variables_in(terms, [Node::Formula(conditions[0])]) {
            let value = Scalar::constant(terms, variable, assignment.get(terms, variable));
            conditions.push(Scalar::of(terms, variable).equals(terms, value));
        }
        let claim =
            format!("{} is step {} of a run that meets {property}", edge_name(system, step.edge), index + 1);
        checks.push((claim, terms.all(conditions)));
    }
    checks
}

pub(super) fn edge_name(system: &System<'_>, edge: EdgeId) -> String {
    let (machine, edge) = (system.machine, &system.edges[edge]);
    let from =
        |state: Option<StateId>| state.map(|it| format!(" from `{}`", machine[it].name)).unwrap_or_default();
    let (name, beside) =
        (&machine[edge.transition].name, edge.source.map_or("", |state| &machine[state].name));
    match edge.actor {
        Actor::Followed => format!("`{name}`{}", from(edge.source)),
        Actor::Successor => format!("`{name}` after an instance that is in `{beside}`"),
        Actor::Other { source, .. } => format!("`{name}`{} beside an instance in `{beside}`", from(source)),
    }
}

pub(super) fn property_name(system: &System<'_>, id: PropertyId) -> String {
    format!("{} `{}`", system.machine[id].kind.as_str(), system.machine[id].name)
}
