//! Refuses machines whose inputs have too many values to try, and says which input it is.

use vsm_core::model::Builtin;
use vsm_logic::Variable;

use super::plan::{Plan, Stage};
use crate::lower::{ANY_IDENTITY, Function};
use crate::system::{Edge, System};

/// The values of one input that are tried in every configuration. `start`, which runs once, may have more.
const MOST_VALUES: u128 = 100_000;
/// The combinations of the inputs of one call.
const MOST_COMBINATIONS: u128 = 20_000_000;

/// The machine cannot be enumerated.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub struct NotFinite {
    reason: String,
}

impl NotFinite {
    /// Refuses a sample whose configurations are not the machine's, and so cannot be counted. One that bounds only the
    /// number of instances passes.
    pub fn check_data(system: &System<'_>) -> Result<(), Self> {
        let machine = system.machine;
        let variables = machine.variables.iter().map(|variable| &variable.field);
        let of_variables =
            variables.filter(|field| field.ty.is_for_variables()).map(|field| match field.ty.tally() {
                Some(_) => format!("the tally `{}` reads the clock, and `now()` can be any time", field.name),
                None => format!("`{}` can have any number of keys", field.name),
            });
        let applications =
            system.edges.iter().flat_map(|edge| edge.inputs.applications.iter().map(move |it| (edge, it)));
        let of_functions = applications.map(|(edge, application)| {
            let what = match application.function {
                Function::Builtin(Builtin::Format(_)) => "`format`",
                Function::Builtin(Builtin::Get(_)) => "`get` on a `Json`",
                Function::Builtin(Builtin::Offset(_) | Builtin::DateOfDay) => "a time zone",
                Function::Builtin(_) => "a test against a computed text",
                Function::Matches(_) => "a pattern that is not decided",
            };
            format!("`{}` depends on {what}, whose cases cannot be listed", machine[edge.transition].name)
        });
        of_variables.chain(of_functions).next().map_or(Ok(()), |reason| Err(Self { reason }))
    }

    pub fn help(&self) -> &'static str {
        "`vsm check` proves machines of any size, and `vsm simulate` takes random runs through them"
    }
}

pub fn check(system: &System<'_>, plan: &Plan) -> Result<(), NotFinite> {
    if !system.is_exact && !system.encoding.extent.is_sample() {
        let reason = "it has an open collection, a tally, a shared variable, or a function that takes any text or time";
        return Err(NotFinite { reason: reason.to_owned() });
    }
    let counts = plan.stages.iter().filter_map(|stage| match stage {
        Stage::Choose(choice) => Some((choice.most_values(&system.terms), choice.input)),
        _ => None,
    });
    let counts: Vec<_> = counts.collect();
    let Some(&(values, widest)) = counts.iter().max() else { return Ok(()) };
    let combinations = counts.iter().fold(1, |product: u128, (count, _)| product.saturating_mul(*count));
    let edge = &system.edges[plan.rule.edge];
    let most_values = if edge.source.is_some() { MOST_VALUES } else { MOST_COMBINATIONS };
    if values <= most_values && combinations <= MOST_COMBINATIONS {
        return Ok(());
    }

    let reads_clock =
        |now| system.terms.support([], [now]).iter().any(|now| counts.iter().any(|c| c.1 == *now));
    let (call, input) = (&system.machine[edge.transition].name, describe(system, edge, widest));
    let reason = if edge.inputs.now.is_some_and(reads_clock) {
        "it reads the clock, and `now()` can be any time".to_owned()
    } else if system.terms.range(widest) == Some(ANY_IDENTITY) {
        format!("in `{call}`, {input} can be any of endlessly many texts or JSON values")
    } else if values > most_values {
        format!("in `{call}`, {input} has more than {most_values} values")
    } else {
        format!(
            "the inputs of `{call}` have more than {MOST_COMBINATIONS} combinations, and the widest is {input}"
        )
    };
    Err(NotFinite { reason })
}

/// An input is named by the expression that reads it, which begins with a parameter or a call.
fn describe(system: &System<'_>, edge: &Edge, input: Variable) -> String {
    let (machine, name) = (system.machine, system.terms.name(input));
    let root = name.split(|letter: char| !letter.is_alphanumeric() && letter != '_').next().unwrap_or(name);
    let is_call = name[root.len()..].starts_with('(');
    if !is_call && machine[edge.transition].parameters.iter().any(|parameter| parameter.field.name == root) {
        format!("the parameter `{root}`")
    } else if is_call && edge.inputs.queries.iter().any(|asked| machine[asked.query].name == root) {
        format!("the answer of the query `{root}`")
    } else if is_call && edge.inputs.effects.iter().any(|ran| machine[ran.effect].name == root) {
        format!("the result of the effect `{root}`")
    } else {
        format!("`{name}`")
    }
}
