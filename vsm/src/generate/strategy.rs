//! Strategies for proptest. A value shrinks by drawing it again from smaller choices, so it stays valid.

use std::fmt;
use std::sync::Arc;

use proptest::prelude::Rng;
use proptest::strategy::{BoxedStrategy, NewTree, Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use vsm_core::{Json, Value};

use super::draw::Draw;
use super::{Source, accepted, type_named};
use crate::elicit::Model;
use crate::{Elicit, Error, Machine};

/// Only this many of a value's first choices are shrunk, which bounds the time that it takes.
const MOST_SHRUNK: usize = 512;

/// The valid values of a derived type.
pub fn strategy<T: Elicit + fmt::Debug + Clone>() -> BoxedStrategy<T> {
    Drawn(Arc::new(|source| accepted(&*Model::of::<T>()?, source))).boxed()
}

/// The valid values of the type that `machine` declares as `type_name`.
pub fn json_strategy(machine: &Machine, type_name: &str) -> Result<BoxedStrategy<Json>, Error> {
    let (model, ty) = (machine.model.clone(), type_named(&machine.model, type_name)?.clone());
    let draw = move |source: &mut dyn Source| {
        let value = Draw::new(&model, source).value(&ty)?;
        Ok((value.clone(), value.to_json(&ty)))
    };
    Ok(Drawn(Arc::new(draw)).boxed())
}

/// Gives the value in a form that can be compared too.
type Drawing<T> = Arc<dyn Fn(&mut dyn Source) -> Result<(Value, T), Error>>;

struct Drawn<T>(Drawing<T>);

/// Bisects each choice in turn, between zero and the least that is known to fail the test.
struct Shrinking<T> {
    draw: Drawing<T>,
    choices: Vec<u64>,
    failing: (Value, T),
    /// A choice under test, how many choices are used with it, and what they give.
    trial: Option<(u64, usize, (Value, T))>,
    position: usize,
    /// Choices below this at `position` are taken to pass.
    low: u64,
    /// What the last trial that passed gave.
    passing: Option<Value>,
}

impl<T: fmt::Debug + Clone> Strategy for Drawn<T> {
    type Tree = Shrinking<T>;
    type Value = T;

    fn new_tree(&self, runner: &mut TestRunner) -> NewTree<Self> {
        let mut choices = Vec::new();
        let mut recorded = || {
            let choice = runner.rng().next_u64();
            choices.push(choice);
            choice
        };
        let failing = (self.0)(&mut recorded).map_err(|error| error.to_string())?;
        Ok(Shrinking {
            draw: self.0.clone(),
            choices,
            failing,
            trial: None,
            position: 0,
            low: 0,
            passing: None,
        })
    }
}

impl<T> Shrinking<T> {
    /// Finds the next choice that gives a value which has not just been tested.
    fn propose(&mut self) -> bool {
        while self.position < self.choices.len().min(MOST_SHRUNK) {
            let high = self.choices[self.position];
            if self.low >= high {
                (self.position, self.low, self.passing) = (self.position + 1, 0, None);
                continue;
            }
            let choice = if self.low == 0 { 0 } else { self.low + (high - self.low) / 2 };
            let mut replayed = (self.choices.iter().enumerate())
                .map(|(position, earlier)| if position == self.position { choice } else { *earlier });
            let mut has_run_out = false;
            let drawn = (self.draw)(&mut || {
                replayed.next().unwrap_or_else(|| {
                    has_run_out = true;
                    0
                })
            });
            let used = self.choices.len() - replayed.len();
            match drawn {
                // A value that takes more choices is no simpler: most likely it had to be drawn again.
                _ if has_run_out => self.low = choice + 1,
                Ok((value, _)) if value == self.failing.0 => self.choices[self.position] = choice,
                Ok(drawn) if self.passing.as_ref() != Some(&drawn.0) => {
                    self.trial = Some((choice, used, drawn));
                    return true;
                }
                _ => self.low = choice + 1,
            }
        }
        false
    }
}

impl<T: fmt::Debug + Clone> ValueTree for Shrinking<T> {
    type Value = T;

    fn current(&self) -> T {
        self.trial.as_ref().map_or(&self.failing, |(.., drawn)| drawn).1.clone()
    }

    fn simplify(&mut self) -> bool {
        if let Some((choice, used, drawn)) = self.trial.take() {
            (self.choices[self.position], self.failing) = (choice, drawn);
            self.choices.truncate(used);
        }
        self.propose()
    }

    fn complicate(&mut self) -> bool {
        let Some((choice, _, (value, _))) = self.trial.take() else { return false };
        (self.low, self.passing) = (choice + 1, Some(value));
        self.propose();
        true
    }
}

impl<T> fmt::Debug for Drawn<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("vsm::generate::strategy")
    }
}
