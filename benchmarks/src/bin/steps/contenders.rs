//! The toggle three times over. Each takes `steps` events, and gives the count that it ends with.

use std::hint::black_box;

use anyhow::{Context as _, Result, bail};
use vsm_core::eval::{self, Answers, Outcome, Request};
use vsm_core::{Json, Machine, Value};

vsm::machine!("toggle.vsm");

/// `None` switches off. One switch on is refused by the guard, and one switch off by the state.
const EVENTS: [Option<i64>; 16] = {
    let (mut events, mut position) = ([None; 16], 0);
    while position < 8 {
        events[position * 2] = Some(position as i64 + 1);
        position += 1;
    }
    events
};

/// Each step is a call that the optimiser cannot see through, so that it cannot sum the loop up.
fn play<State>(mut state: State, steps: usize, step: fn(State, Option<i64>) -> (State, bool)) -> State {
    let (step, events) = black_box((step, EVENTS));
    for position in 0..steps {
        (state, _) = step(state, events[position % EVENTS.len()]);
    }
    state
}

pub fn generated(steps: usize) -> Result<i64> {
    use toggle::State::{Off, On};
    let ended = play(toggle::start()?.into(), steps, |state, event| match (state, event) {
        (Off(off), Some(weight)) => match off.switch_on(weight) {
            Ok(on) => (On(on), true),
            Err(refused) => (Off(refused.token), false),
        },
        (On(on), None) => match on.switch_off() {
            Ok(off) => (Off(off), true),
            Err(refused) => (On(refused.token), false),
        },
        (state, _) => (state, false),
    });
    Ok(ended.variables().count())
}

/// With the same checks: the argument's range, the guard, the count's range and both invariants.
pub fn hand_written(steps: usize) -> Result<i64> {
    use State::{Off, On};
    const LIMIT: i64 = 1_000_000_000_000;
    enum State {
        Off(i64),
        On(i64),
    }
    let (Off(count) | On(count)) = play(Off(0), steps, |state, event| match (state, event) {
        (Off(count), Some(weight @ 1..=9)) if weight != 7 && count + weight <= LIMIT => {
            let next = count + weight;
            let holds = (0..=LIMIT).contains(&next) && next >= count && next > 0;
            if holds { (On(next), true) } else { (Off(count), false) }
        }
        (On(count), None) => (Off(count), true),
        (state, _) => (state, false),
    });
    Ok(count)
}

pub fn compile() -> Result<Machine> {
    let text = include_str!("../../../toggle.vsm");
    vsm_dsl::compile("toggle.vsm", text, &mut |_| Err(String::new())).machine.context("the toggle is invalid")
}

/// Each call is found by its name and has its arguments read from JSON, as XState's events are plain objects.
pub fn evaluated(machine: &Machine, steps: usize) -> Result<i64> {
    let requests = EVENTS.map(|event| match event {
        Some(weight) => ("switch_on", Json::from(serde_json::json!({"weight": weight}))),
        None => ("switch_off", Json::Null),
    });
    let (mut current, answers) = (None, Answers::default());
    let start = ("start", Json::Null);
    for (call, arguments) in std::iter::once(&start).chain(requests.iter().cycle().take(steps)) {
        let request = Request { call, arguments, role: None, caller: "local", now: 0 };
        if let Ok(call) = request.read(machine, current.as_ref())
            && let Ok(Outcome::Ok(commit)) = eval::step(machine, current.as_ref(), &call, &answers)
        {
            current = Some(commit.configuration);
        }
    }
    match current.as_ref().map(|it| &it.variables[..]) {
        Some([Value::Number(count)]) => Ok(i64::try_from(*count)?),
        _ => bail!("the toggle did not start"),
    }
}
