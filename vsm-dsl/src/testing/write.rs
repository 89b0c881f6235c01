//! Writes values and runs as the text of a test.

use vsm_core::eval::{self, Answers, Call, EffectOutcome, Question};
use vsm_core::model::{HostCallId, PropertyId, RoleId};
use vsm_core::script::DEFAULT_CALLER;
use vsm_core::time::format_time;
use vsm_core::types::{Field, Unit};
use vsm_core::{Json, Machine, Type, Value, show};

use super::host::HostRequest;
use super::store::Store;

/// A call, all that was answered during it, and the name of its instance if the run has several.
pub type RecordedStep<'s> = (&'s Call, &'s Answers, Option<&'s str>);

/// What to add to the end of `file` so that it has a test which repeats a run that broke `property`. `None` if it
/// has that test already.
pub fn counterexample<'s>(
    machine: &Machine,
    property: PropertyId,
    steps: impl IntoIterator<Item = RecordedStep<'s>>,
    file: &str,
) -> Option<String> {
    let file = crate::with_plain_line_ends(file);
    let claim = format!(
        "{} {} survives a run that broke it",
        machine[property].kind.as_str(),
        machine[property].name
    );
    let numbered = (2..).map(|number| format!("{claim} ({number})"));
    let name = std::iter::once(claim.clone()).chain(numbered).find(|name| !file.contains(&quoted(name)))?;
    let test = write_test(machine, &name, steps);
    let test = crate::format(&test).unwrap_or(test);
    let gap = if file.ends_with('\n') { "\n" } else { "\n\n" };
    (!file.contains(&test[test.find(" {\n")?..])).then(|| format!("{gap}{test}"))
}

/// A test that repeats a run from `start`, and passes once no step of it faults.
///
/// Each call is a `try`, since a mended machine may refuse any of them.
fn write_test<'s>(
    machine: &Machine,
    name: &str,
    steps: impl IntoIterator<Item = RecordedStep<'s>>,
) -> String {
    let (mut lines, mut now, mut store) = (Vec::new(), 0, Store::default());
    let mut rejected = Vec::new();
    for (call, answers, instance) in steps {
        let position = store.position(instance.unwrap_or_default());
        let configuration = store.before(machine, call.transition, position);
        if call.now > now {
            now = call.now;
            lines.push(format!("clock {}", quoted(&format_time(now.into()))));
        }
        for ((id, arguments), value) in &answers.queries {
            let asked = HostRequest::exactly(HostCallId::Query(*id), arguments).show(machine);
            lines.extend(eval::host_answer(machine, *id, value).map(|answer| match answer {
                Ok(value) => format!("answer {asked} = {}", literal(value, &machine[*id].result)),
                Err(error) => format!("reject {asked} {}", quoted(error)),
            }));
        }
        let before_effect = Answers { effect: None, ..answers.clone() };
        if let Err(Question::Effect(id, _)) =
            eval::step(machine, configuration.as_ref(), call, &before_effect)
        {
            let effect = &machine[id];
            lines.extend(match (&answers.effect, &effect.result) {
                (Some(EffectOutcome::Rejected(reason)), _) => {
                    rejected.push(id);
                    Some(format!("reject {} {}", effect.name, quoted(reason)))
                }
                (Some(EffectOutcome::Done(Some(value))), Some(ty)) => {
                    Some(format!("answer {} = {}", effect.name, literal(value, ty)))
                }
                _ => rejected.contains(&id).then(|| format!("answer {}", effect.name)),
            });
        }
        lines.push(attempt(machine, call, instance));
        if let Ok(mut outcome) = eval::step(machine, configuration.as_ref(), call, answers)
            && let Some(stepped) = store.commit(machine, (call.transition, position), None, &mut outcome)
        {
            store.give_name(stepped, instance.unwrap_or_default().into());
        }
    }
    let body: String = lines.iter().map(|line| format!("    {line};\n")).collect();
    format!("test {} {{\n{body}}}\n", quoted(name))
}

fn attempt(machine: &Machine, call: &Call, instance: Option<&str>) -> String {
    let transition = &machine[call.transition];
    let fields = transition.parameters.iter().map(|parameter| &parameter.field);
    let mut line = format!("try {}", invocation(&transition.name, &members(fields, &call.arguments)));
    line += &on(instance);
    if transition.after.is_none() && transition.roles != [RoleId::AGENT] {
        line += &format!(" by {}", machine[call.role].name);
    }
    if &*call.caller != DEFAULT_CALLER {
        line += &format!(" as {}", quoted(&call.caller));
    }
    line
}

pub(super) fn invocation(name: &str, arguments: &[String]) -> String {
    if arguments.is_empty() { name.to_owned() } else { format!("{name}({})", arguments.join(", ")) }
}

/// The clause that names a call's instance, with a space before it.
pub(super) fn on(instance: Option<&str>) -> String {
    instance.map(|name| format!(" on {}", quoted(name))).unwrap_or_default()
}

/// A value as a test writes it where one of type `ty` is expected.
pub(super) fn literal(value: &Value, ty: &Type) -> String {
    let record = |name: &str, fields: &[Field], parts: &[Value]| match fields {
        [] => format!("{name} {{}}"),
        _ => format!("{name} {{ {} }}", members(fields, parts).join(", ")),
    };
    match (value, ty.base()) {
        (Value::Secret(secret), _) => quoted(secret.expose()),
        (Value::Number(count), Type::Number(number)) if number.unit == Unit::Time => {
            quoted(&format_time(*count))
        }
        (_, Type::Json | Type::Map { .. }) => quoted(&value.to_json(ty).to_string()),
        (Value::Option(Some(held)), Type::Option(item)) => format!("Some({})", literal(held, item)),
        (Value::Variant(position, parts), Type::Enum(declared)) => match declared.variants.get(*position) {
            Some(variant) if !parts.is_empty() => record(&variant.name, &variant.fields, parts),
            _ => show::literal(value, ty),
        },
        (Value::Items(parts), Type::Struct(declared)) => record(&declared.name, &declared.fields, parts),
        (Value::Items(items), Type::List { item, .. }) => {
            format!("[{}]", items.iter().map(|each| literal(each, item)).collect::<Vec<_>>().join(", "))
        }
        _ => show::literal(value, ty),
    }
}

/// A value as a caller sends it. The secrets of a test are in its text, so they are no secrets.
pub(super) fn json(value: &Value, ty: &Type) -> Json {
    if let Value::Secret(secret) = value { secret.expose().into() } else { value.to_json(ty) }
}

fn members<'f>(fields: impl IntoIterator<Item = &'f Field>, values: &[Value]) -> Vec<String> {
    let each = fields.into_iter().zip(values);
    each.map(|(field, value)| format!("{}: {}", field.name, literal(value, &field.ty))).collect()
}

pub(super) fn quoted(text: &str) -> String {
    show::literal(&Value::text(text), &Type::Never)
}
