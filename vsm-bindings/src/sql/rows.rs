//! Gives rows the shape of the declared result.

use vsm_core::{Json, Type};

use crate::{Answer, Cause, Limits, required};

/// Rows as JSON objects, up to the size that an answer may have.
pub(super) struct Rows {
    rows: Vec<Json>,
    bytes: usize,
    limits: Limits,
}

impl Rows {
    pub fn new(limits: Limits) -> Self {
        Self { rows: Vec::new(), bytes: 0, limits }
    }

    pub fn push(&mut self, row: Json) -> Result<(), Answer> {
        self.bytes += row.to_string().len();
        self.rows.push(row);
        if self.bytes > self.limits.max_answer_bytes {
            Err(Answer::not_sent(self.limits.too_long()))
        } else {
            Ok(())
        }
    }

    /// A collection takes every row, an option at most one, and any other type exactly one.
    pub fn into_value(mut self, declared: &Type) -> Result<Json, Answer> {
        match required(declared) {
            Type::List { item, .. } | Type::Set(item) => {
                Ok(Json::array(self.rows.into_iter().map(|row| row_as(row, item))))
            }
            Type::Json => Ok(Json::Array(self.rows)),
            _ if self.rows.len() > 1 => Err(Answer::not_sent(Cause::quoting(
                format!("several rows matched, but the result is one `{declared}`"),
                format!("{} rows", self.rows.len()),
            ))),
            _ => match self.rows.pop() {
                Some(row) => Ok(row_as(row, declared)),
                None if matches!(declared.base(), Type::Option(_)) => Ok(Json::Null),
                None => Err(Answer::Rejected("no row matched".to_owned())),
            },
        }
    }
}

/// A row's columns are a struct's fields. Otherwise its only column is the value.
fn row_as(row: Json, declared: &Type) -> Json {
    let Json::Object(mut columns) = row else { return row };
    let field_type = |name: &str| {
        let fields: Vec<_> = match required(declared) {
            Type::Struct(declared) => declared.fields.iter().collect(),
            Type::Enum(declared) => declared.variants.iter().flat_map(|variant| &variant.fields).collect(),
            _ => Vec::new(),
        };
        fields.into_iter().find(|field| field.json_name == name).map(|field| &field.ty)
    };
    if let [(name, cell)] = columns.as_mut_slice()
        && field_type(name).is_none()
    {
        return cell_as(std::mem::take(cell), declared);
    }
    Json::object(columns.into_iter().map(|(name, cell)| match field_type(&name) {
        Some(ty) => (name, cell_as(cell, ty)),
        None => (name, cell),
    }))
}

/// SQLite has no Booleans, and an id that is text to a machine is often a number in a table.
fn cell_as(cell: Json, declared: &Type) -> Json {
    match (&cell, required(declared)) {
        (Json::Number(number), Type::Bool) if ["0", "1"].contains(&number.as_str()) => {
            (number.as_str() == "1").into()
        }
        (Json::Number(number), Type::Text(_)) => number.as_str().into(),
        _ => cell,
    }
}
