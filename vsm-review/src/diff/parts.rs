//! The parts of two types, side by side by their names in JSON.

use vsm_core::Type;
use vsm_core::types::{Field, Variant};

/// Visits the two types, and each pair of types within them, behind any aliases and options.
pub fn pair_types<'t>(old: &'t Type, new: &'t Type, visit: &mut dyn FnMut(&'t Type, &'t Type)) {
    match (old.base(), new.base()) {
        (Type::Option(old), _) => pair_types(old, new, visit),
        (_, Type::Option(new)) => pair_types(old, new, visit),
        (old, new) => {
            visit(old, new);
            let fields = own_fields(old, new).filter_map(|(before, after)| Some((&before?.ty, &after.ty)));
            for (old, new) in fields.chain(old.item().zip(new.item())).chain(old.map_key().zip(new.map_key()))
            {
                pair_types(old, new, visit);
            }
        }
    }
}

/// Each of the new fields at any depth, with the old one if there is one.
pub fn all_fields<'t>(old: &'t Type, new: &'t Type) -> Vec<(Option<&'t Field>, &'t Field)> {
    let mut found = Vec::new();
    pair_types(old, new, &mut |old, new| found.extend(own_fields(old, new)));
    found
}

pub fn paired<'t>(
    old: &'t [Field],
    new: &'t [Field],
) -> impl Iterator<Item = (Option<&'t Field>, &'t Field)> {
    new.iter().map(|after| (old.iter().find(|before| before.json_name == after.json_name), after))
}

/// Whether a value of both types holds more as one of `new`: a field, or a map's value for another key.
pub fn has_new_parts(old: &Type, new: &Type) -> bool {
    let mut found = false;
    pair_types(old, new, &mut |old, new| {
        found |= own_fields(old, new).any(|(before, _)| before.is_none());
        if let Some((old, new)) = old.map_key().zip(new.map_key()) {
            let known: Vec<_> = old.keys().map(|key| key.to_json(old)).collect();
            found |= new.keys().any(|key| !known.contains(&key.to_json(new)));
        }
    });
    found
}

/// A person is shown the names in the machine's text, and not those in JSON.
pub fn read_alike(old: &Type, new: &Type) -> bool {
    let mut is_alike = true;
    pair_types(old, new, &mut |old, new| {
        is_alike &= variants(old, new).all(|(before, after)| before.name == after.name)
            && own_fields(old, new).all(|(before, after)| before.is_some_and(|each| each.name == after.name));
        if let (Type::Struct(old), Type::Struct(new)) = (old, new) {
            is_alike &= old.name == new.name;
        }
    });
    is_alike
}

fn own_fields<'t>(old: &'t Type, new: &'t Type) -> impl Iterator<Item = (Option<&'t Field>, &'t Field)> {
    let record = match (old, new) {
        (Type::Struct(old), Type::Struct(new)) => Some((&old.fields, &new.fields)),
        _ => None,
    };
    let records = variants(old, new).map(|(before, after)| (&before.fields, &after.fields));
    records.chain(record).flat_map(|(old, new)| paired(old, new))
}

/// Those that both have.
fn variants<'t>(old: &'t Type, new: &'t Type) -> impl Iterator<Item = (&'t Variant, &'t Variant)> {
    let [old, new] = [old, new].map(|ty| if let Type::Enum(ty) = ty { &ty.variants[..] } else { &[] });
    new.iter()
        .filter_map(|after| Some((old.iter().find(|before| before.json_name == after.json_name)?, after)))
}
