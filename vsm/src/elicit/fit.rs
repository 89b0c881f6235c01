//! Whether values of one shape can be read as another, decided at compile time for `#[vsm::host]`.

use super::shape::{Body, Declared, Field, Format, Kind, Shape, Variant, have_fields};

/// Whether every value that the machine can pass fits the Rust type, leaving aside its `where`s and checks.
pub const fn takes_argument(rust: Shape, machine: Shape) -> bool {
    flows(machine, rust, true)
}

/// Whether the Rust type has the parts that the machine expects. Bounds are checked on each answer.
pub const fn gives_result(rust: Shape, machine: Shape) -> bool {
    flows(rust, machine, false)
}

const fn flows(from: Shape, to: Shape, always: bool) -> bool {
    let (from, to) = (from.base(), to.base());
    match (from.kind, to.kind) {
        (_, Kind::Json) => true,
        (Kind::Json, _) => !always,
        _ if from.is_optional && !to.is_optional => false,
        (Kind::Bool, Kind::Bool) | (Kind::Time, Kind::Time) | (Kind::Duration, Kind::Duration) => true,
        (Kind::Secret | Kind::Text { .. }, Kind::Secret) => always,
        (Kind::Secret, Kind::Text { .. }) => always && flows(Shape::text(Format::Any), to, always),
        (Kind::Number { .. }, Kind::Number { .. }) if !always => true,
        (
            Kind::Number { min, max, decimals, .. },
            Kind::Number { min: least, max: most, decimals: finer, .. },
        ) => {
            decimals <= finer && {
                let factor = 10_i128.saturating_pow(finer - decimals);
                least <= min.saturating_mul(factor) && max.saturating_mul(factor) <= most
            }
        }
        (Kind::Text { min, max, format }, Kind::Text { min: least, max: most, format: wanted }) => {
            !always || (least <= min && max <= most && has_format(format, wanted))
        }
        (Kind::List { item, min, max }, Kind::List { item: wanted, min: least, max: most }) => {
            (!always || (least <= min && max <= most)) && flows(*item, *wanted, always)
        }
        (Kind::Set(key), Kind::List { item, min, max }) => {
            let has_room = matches!(key.key_count(), Some(count) if min == 0 && count <= max as u64);
            (!always || has_room) && flows(*key, *item, always)
        }
        (Kind::Set(key) | Kind::List { item: key, .. }, Kind::Set(wanted)) => flows(*key, *wanted, always),
        (Kind::Map { key, value }, Kind::Map { key: wanted_key, value: wanted }) => {
            // A Rust map may lack a key, which is found out when it does.
            let value = if always { *value } else { Shape { is_optional: false, ..*value } };
            flows(*key, *wanted_key, always) && flows(value, *wanted, always)
        }
        (Kind::Declared(Declared { body: from, .. }), Kind::Declared(Declared { body: to, .. })) => {
            match (from, to) {
                (Body::Struct { fields, .. }, Body::Struct { fields: wanted, .. }) => {
                    fields_flow(fields, wanted, always)
                }
                (Body::Enum { tag, variants }, Body::Enum { tag: wanted_tag, variants: wanted }) => {
                    let is_tagged_alike =
                        !have_fields(variants) || (have_fields(wanted) && same(tag, wanted_tag));
                    is_tagged_alike && variants_flow(variants, wanted, always)
                }
                _ => false,
            }
        }
        _ => false,
    }
}

/// A field that is not wanted is ignored, as in any answer of a host.
const fn fields_flow(given: &[Field], mut wanted: &[Field], always: bool) -> bool {
    while let [field, rest @ ..] = wanted {
        let mut index = 0;
        while index < given.len() && !same(given[index].name(), field.name()) {
            index += 1;
        }
        let is_met = if index < given.len() {
            flows(given[index].shape, field.shape, always)
        } else {
            field.default.is_some() || field.shape.base().is_optional
        };
        if !is_met {
            return false;
        }
        wanted = rest;
    }
    true
}

const fn variants_flow(mut given: &[Variant], known: &[Variant], always: bool) -> bool {
    while let [variant, rest @ ..] = given {
        let mut index = 0;
        while index < known.len() && !same(known[index].name(), variant.name()) {
            index += 1;
        }
        if index == known.len() || !fields_flow(variant.fields, known[index].fields, always) {
            return false;
        }
        given = rest;
    }
    true
}

const fn has_format(given: Format, wanted: Format) -> bool {
    match (given, wanted) {
        (Format::Pattern(given), Format::Pattern(wanted)) => same(given, wanted),
        (_, Format::Any)
        | (Format::Email, Format::Email)
        | (Format::Url, Format::Url)
        | (Format::Uuid, Format::Uuid)
        | (Format::Date, Format::Date) => true,
        _ => false,
    }
}

const fn same(a: &str, b: &str) -> bool {
    let (a, b, mut index) = (a.as_bytes(), b.as_bytes(), 0);
    while index < a.len() && index < b.len() && a[index] == b[index] {
        index += 1;
    }
    index == a.len() && index == b.len()
}
