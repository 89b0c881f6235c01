//! Moves a value's numbers until its `where`s hold, for rules that chance would never meet.
//!
//! This is the alternating variable method: one number at a time is pushed, in strides that grow, for as
//! long as that brings the value closer.

use vsm_core::types::NumberType;
use vsm_core::{Machine, Type, Value};

use super::distance::{self, parts};

/// How many candidates one repair may measure.
const MOST_MEASUREMENTS: usize = 4_000;

/// A number within a value: its position at each depth, what it is now, and what it may be.
struct Number {
    path: Vec<usize>,
    count: i128,
    range: NumberType,
}

pub fn of(machine: &Machine, mut value: Value, ty: &Type) -> Option<Value> {
    let mut numbers = Vec::new();
    find_numbers(&value, ty, &mut Vec::new(), &mut numbers);
    let (mut distance, mut allowance) = (distance::of(machine, &value, ty), MOST_MEASUREMENTS);
    loop {
        let before = distance;
        for Number { path, count, range } in &mut numbers {
            // A failure shortens the stride, and one each way at the shortest ends the turn.
            let (mut stride, mut failures) = (1_i128, 0);
            while distance > 0 && failures < 2 {
                allowance = allowance.checked_sub(1)?;
                let moved = count.saturating_add(stride).clamp(range.min, range.max);
                let candidate = replaced(&value, path, moved);
                let closer = Some(distance::of(machine, &candidate, ty)).filter(|after| *after < distance);
                if let Some(after) = closer {
                    (value, distance, *count) = (candidate, after, moved);
                    (stride, failures) = (stride.saturating_mul(4), 0);
                } else if stride.unsigned_abs() > 1 {
                    stride /= 8.min(stride.saturating_abs());
                } else {
                    (stride, failures) = (-stride, failures + 1);
                }
            }
        }
        if distance == 0 {
            return is_valid(machine, &value, ty).then_some(value);
        }
        if distance == before {
            return None;
        }
    }
}

fn is_valid(machine: &Machine, value: &Value, ty: &Type) -> bool {
    vsm_core::eval::misfit(machine, value, ty).is_none()
        && parts(value, ty).into_iter().all(|(part, ty)| is_valid(machine, part, ty))
}

fn find_numbers(value: &Value, ty: &Type, path: &mut Vec<usize>, found: &mut Vec<Number>) {
    if let Some((count, range)) = value.as_number().zip(ty.as_number()) {
        found.push(Number { path: path.clone(), count, range });
    }
    for (position, (part, ty)) in parts(value, ty).into_iter().enumerate() {
        path.push(position);
        find_numbers(part, ty, path, found);
        path.pop();
    }
}

fn replaced(value: &Value, path: &[usize], count: i128) -> Value {
    let Some((&position, rest)) = path.split_first() else { return Value::Number(count) };
    let mut changed = value.clone();
    match &mut changed {
        Value::Option(Some(held)) => *held = replaced(held, rest, count).into(),
        Value::Items(items) | Value::Variant(_, items) => {
            items.edit(|items| items[position] = replaced(&items[position], rest, count));
        }
        _ => {}
    }
    changed
}
