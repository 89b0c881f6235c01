//! Checks that patterns cover every value of a type, and finds an example if not. It uses Maranget's matrix method.

use vsm_core::model::Pattern;
use vsm_core::types::Field;
use vsm_core::{Span, Type, Value};

use super::Checker;
use crate::diagnostic::Code;

/// Covering is as hard as satisfiability, so the search stops after looking at this many patterns.
const MAX_WORK: usize = 20_000_000;
const MAX_SPLITS: usize = 2_000;

/// One arm's patterns for the columns that are left, the next one last.
type Row<'p> = Vec<&'p Pattern>;

/// A set of values that no pattern in a column tells apart, except by their parts.
enum Case<'t> {
    Bool(bool),
    Numbers(i128),
    None,
    Some(&'t Type),
    Variant(usize, &'t str, &'t [Field]),
    Struct(&'t str, &'t [Field]),
    /// The values that no literal names.
    Other,
}

struct TooHard;

impl Checker<'_> {
    pub(super) fn require_cover<'p>(
        &mut self,
        patterns: impl Iterator<Item = &'p Pattern>,
        ty: &Type,
        span: Span,
        help: &str,
    ) -> Option<()> {
        let rows = patterns.map(|pattern| vec![pattern]).collect();
        match Search::default().missing(rows, vec![ty], 0) {
            Ok(None) => Some(()),
            Ok(Some(example)) => {
                self.fail(Code::NotExhaustive, span, format!("`{}` is not covered", example.concat()), help)
            }
            Err(TooHard) => {
                let message =
                    "these patterns have too many combinations to check that they cover every value";
                self.fail(Code::TooManyValues, span, message, "end with a `_` arm")
            }
        }
    }
}

#[derive(Default)]
struct Search {
    work: usize,
}

impl Search {
    /// A value for each column that together match no row, the next column last.
    fn missing<'p>(
        &mut self,
        mut rows: Vec<Row<'p>>,
        mut columns: Vec<&Type>,
        depth: usize,
    ) -> Result<Option<Vec<String>>, TooHard> {
        self.work += rows.len() * columns.len() + 1;
        if self.work > MAX_WORK || depth > MAX_SPLITS {
            return Err(TooHard);
        }
        if rows.iter().any(|row| row.iter().all(|pattern| is_wildcard(pattern))) {
            return Ok(None);
        }
        let Some(ty) = columns.pop().filter(|_| !rows.is_empty() || depth == 0) else {
            return Ok(Some(Vec::new()));
        };
        let mut headed: Vec<(&Pattern, Row)> = Vec::new();
        while let Some(mut row) = rows.pop() {
            self.work += row.len();
            match row.pop() {
                _ if self.work > MAX_WORK => return Err(TooHard),
                Some(Pattern::Or(alternatives)) => {
                    rows.extend(alternatives.iter().map(|it| [&row[..], &[it]].concat()))
                }
                head => headed.extend(head.map(|head| (head, row))),
            }
        }
        for case in cases(ty, headed.iter().map(|(head, _)| *head), depth == 0) {
            self.work += headed.len();
            let parts = case.parts();
            let narrow = |(head, rest): &(&'p Pattern, Row<'p>)| {
                Some(
                    rest.iter()
                        .copied()
                        .chain(case.inner_patterns(head, parts.len())?.into_iter().rev())
                        .collect(),
                )
            };
            let inner_columns: Vec<_> = columns.iter().copied().chain(parts.iter().rev().copied()).collect();
            let width = inner_columns.len();
            if let Some(mut example) =
                self.missing(headed.iter().filter_map(narrow).collect(), inner_columns, depth + 1)?
            {
                example.resize(width, "_".to_owned());
                let shown: Vec<_> = example.drain(columns.len()..).rev().collect();
                example.push(case.show(ty, &shown));
                return Ok(Some(example));
            }
        }
        Ok(None)
    }
}

fn is_wildcard(pattern: &Pattern) -> bool {
    matches!(pattern, Pattern::Any | Pattern::Bind(_))
}

fn number_range(pattern: &Pattern) -> Option<(i128, i128)> {
    match pattern {
        Pattern::Literal(Value::Number(count)) => Some((*count, *count)),
        Pattern::Range(low, high) => Some((*low, *high)),
        _ => None,
    }
}

fn cases<'t, 'p>(
    ty: &'t Type,
    heads: impl Iterator<Item = &'p Pattern> + Clone,
    is_outermost: bool,
) -> Vec<Case<'t>> {
    match ty.base() {
        Type::Never => Vec::new(),
        _ if !is_outermost && heads.clone().all(is_wildcard) => vec![Case::Other],
        Type::Bool => vec![Case::Bool(false), Case::Bool(true)],
        Type::Option(held) => vec![Case::None, Case::Some(held)],
        Type::Struct(declared) => vec![Case::Struct(&declared.name, &declared.fields)],
        Type::Enum(declared) => declared
            .variants
            .iter()
            .enumerate()
            .map(|(position, it)| Case::Variant(position, &it.name, &it.fields))
            .collect(),
        Type::Number(range) => {
            // Each stretch between two edges is covered as a whole or not at all, so its first number stands for it.
            let edges = heads.filter_map(number_range).flat_map(|(low, high)| [low, high.saturating_add(1)]);
            let starts: std::collections::BTreeSet<_> =
                edges.filter(|edge| range.contains(*edge)).chain([range.min]).collect();
            starts.into_iter().map(Case::Numbers).collect()
        }
        _ => vec![Case::Other],
    }
}

impl<'t> Case<'t> {
    fn parts(&self) -> Vec<&'t Type> {
        match self {
            Self::Some(held) => vec![held],
            Self::Variant(_, _, fields) | Self::Struct(_, fields) => {
                fields.iter().map(|field| &field.ty).collect()
            }
            _ => Vec::new(),
        }
    }

    /// What `head` asks of the parts, if it matches this case at all.
    fn inner_patterns<'p>(&self, head: &'p Pattern, count: usize) -> Option<Vec<&'p Pattern>> {
        const ANY: &Pattern = &Pattern::Any;
        let matches = match (self, head) {
            (Self::Some(_), Pattern::Some(inner)) => return Some(vec![inner]),
            (Self::Variant(position, ..), Pattern::Variant(other, _)) if position != other => false,
            (Self::Variant(..), Pattern::Variant(_, fields))
            | (Self::Struct(..), Pattern::Struct(fields)) => {
                let mut inner = vec![ANY; count];
                fields.iter().for_each(|(position, pattern)| inner[*position] = pattern);
                return Some(inner);
            }
            (Self::Bool(truth), Pattern::Literal(value)) => *value == Value::Bool(*truth),
            (Self::None, Pattern::Literal(value)) => *value == Value::NONE,
            (Self::Variant(position, ..), Pattern::Literal(value)) => *value == Value::variant(*position),
            (Self::Numbers(first), _) if !is_wildcard(head) => {
                number_range(head).is_some_and(|(low, high)| (low..=high).contains(first))
            }
            _ => is_wildcard(head),
        };
        matches.then(|| vec![ANY; count])
    }

    fn show(&self, ty: &Type, parts: &[String]) -> String {
        match self {
            Self::Bool(truth) => truth.to_string(),
            Self::Numbers(first) => ty.as_number().map(|range| range.unit.show(*first)).unwrap_or_default(),
            Self::None => "None".to_owned(),
            Self::Some(_) => format!("Some({})", parts.concat()),
            Self::Variant(_, name, []) => (*name).to_owned(),
            Self::Variant(_, name, fields) | Self::Struct(name, fields) => {
                let known = fields.iter().zip(parts).filter(|(_, part)| *part != "_");
                let mut shown: Vec<_> =
                    known.map(|(field, part)| format!("{}: {part}", field.name)).collect();
                shown.extend((shown.len() < fields.len()).then(|| "..".to_owned()));
                format!("{name} {{ {} }}", shown.join(", "))
            }
            Self::Other => "_".to_owned(),
        }
    }
}
