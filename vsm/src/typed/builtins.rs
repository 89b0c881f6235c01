//! The built-in functions that need more than an expression. Each prepares what it can on its first use.

use std::sync::{Arc, OnceLock};

use vsm_core::model::{Builtin, Expr, ExprKind};
use vsm_core::time::{self, EPOCH_DAY, format_date};
use vsm_core::{Json, Type, Value};

use super::Source;
use super::encoding::Decode;

/// One `get::<T>(pointer)` of a machine. The model reads the JSON, so that it takes what the evaluator takes.
pub struct Lookup {
    source: &'static Source,
    pointer: &'static str,
    /// The result's type, as the machine spells it.
    result: &'static str,
    found: OnceLock<Option<Type>>,
}

pub struct Zone(&'static str, OnceLock<Option<time::Zone>>);

impl Lookup {
    pub const fn new(source: &'static Source, pointer: &'static str, result: &'static str) -> Self {
        Self { source, pointer, result, found: OnceLock::new() }
    }

    pub fn get<T: Decode>(&self, json: &Json) -> Option<T> {
        // INVARIANT: the code was generated from an expression of this type.
        let ty = self.found.get_or_init(|| self.find_type()).as_ref()?;
        let part = Value::Json(Arc::new(json.pointer(self.pointer)?.clone()));
        let value = Builtin::Get("".into()).apply(self.source.model(), &[(part, &Type::Json)], ty)?;
        Option::<T>::decode(&value, ty)?
    }

    fn find_type(&self) -> Option<Type> {
        let (machine, mut found) = (self.source.model(), None);
        let mut visit = |expr: &Expr| {
            if matches!(expr.kind, ExprKind::Apply(Builtin::Get(_), _)) && expr.ty.to_string() == self.result
            {
                found = Some(expr.ty.clone());
            }
        };
        machine.walk_expressions(&mut visit);
        machine.types.iter().flat_map(Type::refinements).for_each(|it| it.condition.walk(&mut visit));
        found
    }
}

impl Zone {
    pub const fn named(name: &'static str) -> Self {
        Self(name, OnceLock::new())
    }

    pub fn offset_at(&self, time: i128) -> i128 {
        // INVARIANT: the compiler found the zone in the same bundled database.
        self.1.get_or_init(|| time::Zone::named(self.0)).as_ref().map_or(0, |zone| zone.offset_at(time))
    }
}

/// The date that is so many days after 1970-01-01.
pub fn date_of_day(day: i64) -> Arc<str> {
    // INVARIANT: the compiler keeps the day on the calendar.
    format_date(day.saturating_add(EPOCH_DAY)).unwrap_or_default().into()
}
