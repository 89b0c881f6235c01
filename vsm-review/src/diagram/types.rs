//! How the types compose, and which parts of the machine are made of them.

use vsm_core::show::{alternatives, visible};
use vsm_core::types::Field;
use vsm_core::{Machine, Type};

use super::{Actor, Diagram, Edge, Node, Shape, id_of};
use crate::wording::quoting::{key, quote};
use crate::wording::{self, Detail, Line, Tone};

/// A box: a declared type, or a part of the machine that holds or takes data.
pub struct Holder<'m> {
    pub keyword: &'static str,
    pub name: &'m str,
    pub doc: Option<String>,
    /// Each line of its definition.
    pub rows: Vec<String>,
    /// Each part's name, and its type.
    pub parts: Vec<(String, &'m Type)>,
}

/// An arrow leads from each box to the declared types that it is made of.
pub fn types(machine: &Machine, detail: Detail) -> Diagram {
    let mut holders = declared_types(machine);
    let declared = holders.len();
    if detail > Detail::Brief || declared == 0 {
        holders.extend(users(machine, detail));
    }
    draw(&machine.name, &holders, declared, detail)
}

/// Only the declared type `root`, and those that it is made of. The error says which types there are.
pub fn types_from(machine: &Machine, root: &str, detail: Detail) -> Result<Diagram, String> {
    let (mut others, mut holders, mut wanted) = (declared_types(machine), Vec::new(), vec![root.to_owned()]);
    while let Some(name) = wanted.pop() {
        if let Some(position) = others.iter().position(|holder| holder.name == name) {
            wanted.extend(parts_of(&others[position]).into_iter().rev().map(|(name, _)| name.to_owned()));
            holders.push(others.remove(position));
        }
    }
    if holders.is_empty() {
        let help = match others.len() {
            0 => "none is declared".to_owned(),
            _ => format!("name {}", alternatives(others.iter().map(|holder| format!("`{}`", holder.name)))),
        };
        return Err(format!("there is no type `{}`\nhelp: {help}", visible(root)));
    }
    Ok(draw(root, &holders, holders.len(), detail))
}

/// The first `declared` of `holders` are types.
fn draw(name: &str, holders: &[Holder<'_>], declared: usize, detail: Detail) -> Diagram {
    let mut diagram = Diagram {
        name: name.to_owned(),
        is_compact: false,
        heading: vec![Line::new(Tone::Title, format!("The types of {name}"))],
        nodes: holders
            .iter()
            .enumerate()
            .map(|(index, holder)| node(holder, index < declared, detail))
            .collect(),
        edges: Vec::new(),
    };
    for (from, holder) in holders.iter().enumerate() {
        for (name, parts) in parts_of(holder) {
            if let Some(to) = holders[..declared].iter().position(|other| other.name == name) {
                let lines = (!parts.is_empty()).then(|| Line::new(Tone::Plain, parts.join(", ")));
                let lines = lines.into_iter().collect();
                diagram.edges.push(Edge { from, to, item: None, lines, actor: Actor::Nobody, mark: None });
            }
        }
    }
    diagram
}

pub fn declared_types(machine: &Machine) -> Vec<Holder<'_>> {
    let each = machine.types.iter().filter_map(|ty| {
        let (mut holder, span, refinement) = match ty {
            Type::Alias(alias) => {
                let (rows, parts) = (vec![alias.ty.to_string()], vec![(String::new(), &alias.ty)]);
                let holder =
                    Holder { keyword: "type", name: &alias.name, doc: wording::doc(&alias.doc), rows, parts };
                (holder, alias.span, &alias.refinement)
            }
            Type::Struct(record) => (
                of_fields("struct", &record.name, &record.doc, &record.fields),
                record.span,
                &record.refinement,
            ),
            Type::Enum(choice) => {
                let mut holder = of_fields("enum", &choice.name, &choice.doc, []);
                for variant in &choice.variants {
                    let inner = of_fields("", &variant.name, &None, &variant.fields);
                    let fields = if inner.rows.is_empty() {
                        String::new()
                    } else {
                        format!(" {{ {} }}", inner.rows.join(", "))
                    };
                    holder.rows.push(format!("{}{fields}", variant.name));
                    holder.parts.extend(
                        inner.parts.into_iter().map(|(name, ty)| (format!("{}.{name}", variant.name), ty)),
                    );
                }
                (holder, choice.span, &None)
            }
            _ => return None,
        };
        holder
            .rows
            .extend(refinement.iter().map(|each| format!("where {}", quote(machine, each.condition.span))));
        Some((span, holder))
    });
    let mut all: Vec<_> = each.collect();
    all.sort_by_key(|(span, _)| *span);
    all.into_iter().map(|(_, holder)| holder).collect()
}

/// The variables and states; in full, also all that takes parameters.
fn users(machine: &Machine, detail: Detail) -> Vec<Holder<'_>> {
    let variables = machine.variables.iter().map(|variable| &variable.field);
    let mut all = vec![of_fields("machine", &machine.name, &None, variables)];
    for (row, _) in all[0].rows.iter_mut().zip(&machine.variables).filter(|(_, variable)| variable.is_shared)
    {
        row.insert_str(0, "shared ");
    }
    all.extend(
        machine
            .states
            .iter()
            .map(|each| of_fields("state", &each.name, &None, each.fields.iter().map(|it| &it.field))),
    );
    if detail == Detail::Full {
        all.extend(machine.props.iter().map(|each| of_fields("prop", &each.name, &None, &each.parameters)));
        all.extend(
            machine.queries.iter().map(|each| {
                of_fields("query", &each.name, &None, &each.parameters).giving(Some(&each.result))
            }),
        );
        all.extend(machine.effects.iter().map(|each| {
            of_fields("effect", &each.name, &None, each.parameters.iter().map(|it| &it.field))
                .giving(each.result.as_ref())
        }));
        all.extend(machine.transitions.iter().map(|each| {
            of_fields("transition", &each.name, &None, each.parameters.iter().map(|it| &it.field))
        }));
    }
    let mut is_first = true;
    // The machine's own box stays, so that the graph is never empty.
    all.retain(|holder| std::mem::take(&mut is_first) || !holder.rows.is_empty());
    all
}

fn of_fields<'m>(
    keyword: &'static str,
    name: &'m str,
    doc: &Option<String>,
    fields: impl IntoIterator<Item = &'m Field>,
) -> Holder<'m> {
    let each = fields
        .into_iter()
        .map(|field| (wording::field(field, Detail::Full), (field.name.clone(), &field.ty)));
    let (rows, parts) = each.unzip();
    Holder { keyword, name, doc: wording::doc(doc), rows, parts }
}

impl<'m> Holder<'m> {
    fn giving(mut self, result: Option<&'m Type>) -> Self {
        self.rows.extend(result.map(|ty| format!("gives {ty}")));
        self.parts.extend(result.map(|ty| ("result".to_owned(), ty)));
        self
    }
}

/// The declared types that `holder` is made of, each with the names of the parts in which it occurs.
pub fn parts_of<'h>(holder: &'h Holder<'_>) -> Vec<(&'h str, Vec<&'h str>)> {
    let mut found: Vec<(&str, Vec<&str>)> = Vec::new();
    for (part, ty) in &holder.parts {
        let mut pending = vec![*ty];
        while let Some(ty) = pending.pop() {
            let name = match ty {
                Type::Alias(alias) => &alias.name,
                Type::Struct(record) => &record.name,
                Type::Enum(choice) => &choice.name,
                Type::Open(open) => {
                    pending.extend([&open.value, &open.key]);
                    continue;
                }
                Type::Tally(tally) => {
                    pending.push(&tally.amount);
                    continue;
                }
                _ => {
                    pending.extend(ty.item().into_iter().chain(ty.map_key()));
                    continue;
                }
            };
            let position = found.iter().position(|(known, _)| known == name).unwrap_or(found.len());
            if position == found.len() {
                found.push((name, Vec::new()));
            }
            let parts = &mut found[position].1;
            if !part.is_empty() && parts.last() != Some(&part.as_str()) {
                parts.push(part);
            }
        }
    }
    found
}

fn node(holder: &Holder<'_>, is_type: bool, detail: Detail) -> Node {
    let mut lines = vec![Line::new(Tone::Title, format!("{} {}", holder.keyword, holder.name))];
    if detail > Detail::Brief {
        lines.extend(holder.doc.iter().map(|doc| Line::new(Tone::Aside, doc)));
    }
    lines.extend(holder.rows.iter().map(|row| Line::new(Tone::Plain, row)));
    let (id, shape) = match is_type {
        true => (id_of(holder.name), Shape::Type),
        false => (format!("{}_{}", holder.keyword, id_of(holder.name)), Shape::State),
    };
    Node { id, item: Some(key(holder.keyword, holder.name)), shape, lines, mark: None }
}
