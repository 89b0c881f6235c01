//! `date`, `hour` and `weekday`, written out as arithmetic on a time and its zone's offset.

use vsm_core::model::{Arithmetic, Builtin, Expr, ExprKind};
use vsm_core::time::{EPOCH_DAY, LAST_DAY, Zone};
use vsm_core::types::{NumberType, TextFormat, TextType, Unit};
use vsm_core::{Type, Value};

use super::Checker;
use super::expressions::{exactly, literal};
use crate::diagnostic::Code;
use crate::syntax::ast;

const HOUR: i128 = 3_600_000;

#[derive(Clone, Copy)]
pub enum CalendarPart {
    Date,
    Hour,
    Weekday,
}

impl<'a> Checker<'a> {
    pub(super) fn calendar(&mut self, part: CalendarPart, time: Expr, zone: &'a ast::Expr) -> Option<Expr> {
        let name = self.constant_text(zone)?;
        let Some(zone) = Zone::named(&name) else {
            let message = format!("there is no time zone {}", self.quote(zone.span));
            return self.fail(
                Code::UnknownName,
                zone.span,
                message,
                "name one as in \"Europe/Oslo\" or \"UTC\"",
            );
        };
        let (span, time) = (time.span, self.convert(time, &Type::Number(NumberType::TIME))?);
        let local = self.new_local("time", span, time.ty.clone());
        let read = Expr { kind: ExprKind::Local(local), ty: time.ty.clone(), span };
        let constant = |unit, count| literal(Value::Number(count), exactly(unit, count), span);
        let offset = if zone.offsets().nth(1).is_none() {
            constant(Unit::Duration, zone.offset_at(0))
        } else {
            let ty = Type::Number(NumberType { unit: Unit::Duration, min: -26 * HOUR, max: 26 * HOUR });
            Expr { kind: ExprKind::Apply(Builtin::Offset(zone), vec![read.clone()]), ty, span }
        };

        let mut value = self.arithmetic(Arithmetic::Subtract, "-", read, constant(Unit::Time, 0))?;
        value = self.arithmetic(Arithmetic::Add, "+", value, offset)?;
        let (unit, steps): (i128, &[_]) = match part {
            CalendarPart::Hour => (HOUR, &[(Arithmetic::Remainder, 24)]),
            // The first day of 1970 was a Thursday.
            CalendarPart::Weekday => {
                (24 * HOUR, &[(Arithmetic::Add, 3), (Arithmetic::Remainder, 7), (Arithmetic::Add, 1)])
            }
            CalendarPart::Date => (24 * HOUR, &[(Arithmetic::Min, LAST_DAY - EPOCH_DAY)]),
        };
        value = self.arithmetic(Arithmetic::Divide, "/", value, constant(Unit::Duration, unit))?;
        for &(operator, operand) in steps {
            value = self.arithmetic(operator, "", value, constant(Unit::INTEGER, operand.into()))?;
        }
        if matches!(part, CalendarPart::Date) {
            let ty = Type::Text(TextType::of_format(TextFormat::Date));
            value = Expr { kind: ExprKind::Apply(Builtin::DateOfDay, vec![value]), ty, span };
        }
        Some(Expr { ty: value.ty.clone(), kind: ExprKind::Block(vec![(local, time)], Box::new(value)), span })
    }
}
