//! The toggle three times over. Each takes `steps` events, and gives the count that it ends with.

use std::hint::black_box;

use anyhow::{Context as _, Result};
use vsm_core::eval::{self, Answers, Call, Configuration, Outcome, Request};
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
    let text = include_str!("../toggle.vsm");
    vsm_dsl::compile("toggle.vsm", text, &mut |_| Err(String::new())).machine.context("the toggle is invalid")
}

/// XState's events are ready-made objects, and so are the calls here unless `reads_json`.
pub fn evaluated(machine: &Machine, steps: usize, reads_json: bool) -> Result<i64> {
    let answers = Answers::default();
    let read = |(call, arguments): &(&str, Json), from: Option<&Configuration>| {
        Request { call, arguments, role: None, caller: "local", now: 0 }.read(machine, from).ok()
    };
    let take = |call: &Call, from: Option<&Configuration>| match eval::step(machine, from, call, &answers) {
        Ok(Outcome::Ok(commit)) => Some(commit.configuration),
        _ => None,
    };
    let requests = EVENTS.map(|event| match event {
        Some(weight) => ("switch_on", Json::from(serde_json::json!({"weight": weight}))),
        None => ("switch_off", Json::Null),
    });
    let off = read(&("start", Json::Null), None).and_then(|start| take(&start, None));
    let on = read(&requests[0], off.as_ref()).and_then(|call| take(&call, off.as_ref()));
    let calls = requests.each_ref().map(|it| read(it, off.as_ref()).or_else(|| read(it, on.as_ref())));

    let mut current = off.context("the toggle did not start")?;
    for (request, call) in requests.iter().zip(&calls).cycle().take(steps) {
        let next = match reads_json {
            true => read(request, Some(&current)).and_then(|call| take(&call, Some(&current))),
            false => call.as_ref().and_then(|call| take(call, Some(&current))),
        };
        current = next.unwrap_or(current);
    }
    let count = current.variables.first().and_then(Value::as_number);
    Ok(count.context("the toggle has no count")?.try_into()?)
}
