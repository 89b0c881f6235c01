//! Evaluates what a question shows before the call is made: a parameter's choices, a prompt, or a `#[url]`.

use super::evaluator::{Evaluator, Stop};
use super::{Answers, Call, Configuration, Question};
use crate::model::{Expr, LocalId, Machine, Prompt, QueryId, Template, TemplatePart};
use crate::show;
use crate::value::Value;

/// The members of the list or set `choices`, given the arguments in `bound`.
///
/// `None` if only the step itself can tell. The error is a query that must be answered first.
pub(crate) fn choices(
    machine: &Machine,
    from: Option<&Configuration>,
    (call, answers): (&Call, &Answers),
    bound: &[(LocalId, Value)],
    choices: &Expr,
) -> Result<Option<Vec<Value>>, (QueryId, Vec<Value>)> {
    let mut evaluator = Evaluator::for_step(machine, from, call, answers);
    evaluator.locals = bound.to_vec();
    match evaluator.value(choices).map_err(|stop| *stop) {
        Ok(all) => Ok(Some(all.parts().to_vec())),
        Err(Stop::Ask(Question::Query(id, arguments))) => Err((id, arguments)),
        Err(_) => Ok(None),
    }
}

/// The prompt in the first of `styles` that has one, or else the one without a style.
pub fn styled<'p>(prompts: &'p [Prompt], styles: &[&str]) -> Option<&'p Template> {
    let mut wanted = styles.iter().copied().map(Some).chain([None]);
    wanted.find_map(|style| prompts.iter().find(|prompt| prompt.style.as_deref() == style)).map(|it| &it.text)
}

/// `template` with its values filled in; `None` if it reads something that is not known.
pub fn wording(
    machine: &Machine,
    configuration: Option<&Configuration>,
    bound: &[(LocalId, Value)],
    template: &Template,
) -> Option<String> {
    let mut evaluator = Evaluator::outside_steps(machine, configuration);
    evaluator.locals = bound.to_vec();
    evaluator.render_question(template).ok()
}

/// An address with its values percent-encoded, so that none can add a segment, a parameter or a host.
///
/// The one exception is a value that begins the address and has a scheme of its own.
pub fn address(machine: &Machine, configuration: &Configuration, template: &Template) -> Option<String> {
    let (mut evaluator, mut address) = (Evaluator::between_steps(machine, configuration), String::new());
    for part in &template.parts {
        let expr = match part {
            TemplatePart::Text(text) => {
                address.push_str(text);
                continue;
            }
            TemplatePart::Value(expr) => expr,
        };
        let text = plain(&evaluator.value(expr).ok()?, &expr.ty);
        if address.is_empty() && text.contains("://") {
            address = show::visible(&text);
            continue;
        }
        // A browser resolves `..` as a segment however it is encoded.
        if matches!(text.as_str(), "." | "..") && !address.contains(['?', '#']) {
            return None;
        }
        address += &show::percent_encoded(&text);
    }
    Some(address)
}

fn plain(value: &Value, ty: &crate::Type) -> String {
    match (value, ty.item()) {
        (Value::Text(text), _) => text.to_string(),
        (Value::Option(Some(held)), Some(item)) => plain(held, item),
        _ => show::in_prose(value, ty),
    }
}
