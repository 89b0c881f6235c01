//! Patterns as an author writes them. The model keeps no place in the text for them.

use vsm_core::model::Pattern;
use vsm_core::show::literal;
use vsm_core::types::Field;
use vsm_core::{Machine, Type, Value};

pub fn pattern(machine: &Machine, written: &Pattern, ty: &Type) -> String {
    let record = |name: &str, fields: &[Field], parts: &[(usize, Pattern)]| {
        let each = parts.iter().filter_map(|(position, part)| {
            let field = fields.get(*position)?;
            let inner = pattern(machine, part, &field.ty);
            Some(if inner == field.name { inner } else { format!("{}: {inner}", field.name) })
        });
        let each: Vec<_> = each.collect();
        if each.is_empty() { name.to_owned() } else { format!("{name} {{ {} }}", each.join(", ")) }
    };
    match (written, ty.base()) {
        (Pattern::Bind(local), _) => machine[*local].name.clone(),
        (Pattern::Literal(value), _) => literal(value, ty),
        (Pattern::Range(min, max), _) => {
            format!("{}..={}", literal(&Value::Number(*min), ty), literal(&Value::Number(*max), ty))
        }
        (Pattern::Or(all), _) => {
            all.iter().map(|each| pattern(machine, each, ty)).collect::<Vec<_>>().join(" | ")
        }
        (Pattern::Some(inner), Type::Option(item)) => format!("Some({})", pattern(machine, inner, item)),
        (Pattern::Variant(position, parts), Type::Enum(declared)) => {
            let variant = &declared.variants[*position];
            record(&variant.name, &variant.fields, parts)
        }
        (Pattern::Struct(parts), Type::Struct(declared)) => record(&declared.name, &declared.fields, parts),
        _ => "anything".to_owned(),
    }
}
