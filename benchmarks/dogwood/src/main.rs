//! Measures how many calls Dogwood decides in a second, and prints `WORKLOAD N CALLS_PER_SECOND`,
//! where N is the number of earlier calls.
//!
//! The history store built into `dogwood-language` is a reference interpreter. To show Dogwood at its
//! best, the authorizer here uses the same project's `dogwood-local-engine`, without its log on disk.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use dogwood_language::cedar::Schema;
use dogwood_language::{
    Authorizer, Decision, Event, EventBuilder, EventSignature, LoweredPolicySet, PartitionKey, PolicySchema,
    ServiceSchema, TemporalBindings, TemporalEngine, TemporalField, Validator, Value,
};
use dogwood_local_engine::{LocalTemporalEngine, TickRate};

type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

/// As vsm has.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SIZES: [i64; 2] = [10, 10_000];
const TIME_PER_CASE: Duration = Duration::from_millis(500);
/// The limit in `rolling-sum.dw`.
const LIMIT: i64 = 1_000_000_000;

struct Rules {
    policy: &'static str,
    actions: &'static str,
    events: &'static str,
}

const READ_BEFORE_WRITE: Rules = Rules {
    policy: include_str!("../policies/read-before-write.dw"),
    actions: include_str!("../policies/read-before-write.cedarschema"),
    events: include_str!("../policies/read-before-write.dwschema"),
};

const ROLLING_SUM: Rules = Rules {
    policy: include_str!("../policies/rolling-sum.dw"),
    actions: include_str!("../policies/rolling-sum.cedarschema"),
    events: include_str!("../policies/rolling-sum.dwschema"),
};

fn main() -> Result<()> {
    for size in SIZES {
        println!("read-before-write {size} {:.1}", read_before_write(size)?);
    }
    for size in SIZES {
        println!("rolling-sum {size} {:.1}", rolling_sum(size)?);
    }
    Ok(())
}

fn read_before_write(size: i64) -> Result<f64> {
    let file = |action, time, number: i64| {
        call(action, time, "path", Value::String(format!("file-{number}"))).build()
    };
    let mut case = Case::new(&READ_BEFORE_WRITE, (0..size).map(|i| file("read", i, i)))?;
    case.check(&file("read", size, size), Decision::Allow)?;
    case.check(&file("write", size, size), Decision::Deny)?;

    // Writes are spread evenly over the paths, so that neither old reads nor new ones are favoured.
    let count = calls_per_round(size);
    let writes: Vec<_> = (0..count).map(|i| file("write", size + i, i * size / count)).collect();
    case.calls_per_second(&writes)
}

fn rolling_sum(size: i64) -> Result<f64> {
    let pay = |time, amount| {
        call("pay", time, "amount", Value::Int(amount)).logged_field("serial", Value::Int(time)).build()
    };
    let mut case = Case::new(&ROLLING_SUM, (0..size).map(|i| pay(i, 1)))?;
    // The two sides of the limit show that every earlier payment counts, and counts once.
    case.check(&pay(size, LIMIT - size), Decision::Allow)?;
    case.check(&pay(size, LIMIT - size + 1), Decision::Deny)?;

    let payments: Vec<_> = (0..calls_per_round(size)).map(|i| pay(size + i, 1)).collect();
    case.calls_per_second(&payments)
}

/// Timed calls join the history too, so it is rewound after this many.
fn calls_per_round(size: i64) -> i64 {
    (size / 10).max(10)
}

/// A call with one argument, made at `time` milliseconds.
fn call(action: &str, time: i64, name: &str, value: Value) -> EventBuilder {
    // The history reads `field`, and the decision reads `request_context`.
    Event::builder(&format!("Action::{action}"), "request")
        .timestamp(time)
        .principal_for("Agent", "agent")
        .resource_for("Server", "server")
        .field("input", name, value.clone())
        .request_context("input", name, value)
}

/// An authorizer whose history can be rewound to just after the earlier calls.
struct Case {
    authorizer: Authorizer,
    history: History,
    snapshot: Vec<u8>,
}

impl Case {
    fn new(rules: &Rules, earlier: impl Iterator<Item = Event>) -> Result<Self> {
        let service = ServiceSchema::builder().event_schema_str(rules.events).build()?;
        let actions = PolicySchema::from_cedarschema_str(rules.actions)?;
        let policies = LoweredPolicySet::from_str(rules.policy, &service, &actions)?;
        if let Some(error) = Validator::new().validate(&policies).validation_errors().next() {
            return Err(format!("invalid policy: {error}").into());
        }

        let engine = LocalTemporalEngine::new().with_tick_rate(TickRate::per_second(1000));
        let mut history = History(Arc::new(Mutex::new(engine)));
        let authorizer =
            Authorizer::builder(policies).temporal_engine(history.clone()).partition_temporal().build()?;
        // Recorded without a decision, since deciding each payment would take quadratic time.
        for event in earlier {
            history.observe(&event);
        }
        let snapshot = history.engine().save_snapshot();
        Ok(Self { authorizer, history, snapshot })
    }

    fn rewind(&mut self) -> Result<()> {
        if !self.history.engine().load_snapshot(&self.snapshot) {
            return Err("the engine refused its own snapshot".into());
        }
        Ok(())
    }

    /// Fails unless `event`, made right after the earlier calls, gets the `wanted` decision.
    fn check(&mut self, event: &Event, wanted: Decision) -> Result<()> {
        self.rewind()?;
        self.decide(event, wanted)
    }

    fn decide(&mut self, event: &Event, wanted: Decision) -> Result<()> {
        let response = self.authorizer.is_authorized(event).ok_or("a call got no decision")?;
        // Dogwood also denies when it cannot evaluate, which must not pass for the rule at work.
        if response.decision() != wanted || response.diagnostics().errors().next().is_some() {
            return Err(format!("wanted {wanted:?} for {event:?}, got {response:?}").into());
        }
        Ok(())
    }

    /// Repeats the calls of `round`, all of which must be allowed, until the time is used up.
    fn calls_per_second(&mut self, round: &[Event]) -> Result<f64> {
        let mut calls = 0_u32;
        let mut spent = Duration::ZERO;
        while spent < TIME_PER_CASE {
            self.rewind()?;
            let start = Instant::now();
            // One round of slow calls can outlast the time, but reading the clock is not free either.
            for events in round.chunks(10) {
                for event in events {
                    self.decide(event, Decision::Allow)?;
                    calls += 1;
                }
                if spent + start.elapsed() >= TIME_PER_CASE {
                    break;
                }
            }
            spent += start.elapsed();
        }
        Ok(f64::from(calls) / spent.as_secs_f64())
    }
}

/// A shared engine. An authorizer owns its engine and never lends it, so filling and rewinding the
/// history need a second handle.
#[derive(Clone)]
struct History(Arc<Mutex<LocalTemporalEngine>>);

impl History {
    fn engine(&self) -> MutexGuard<'_, LocalTemporalEngine> {
        // Only the main thread takes the lock, and a panic there ends the program.
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl TemporalEngine for History {
    fn prepare(
        &mut self,
        leaves: &[TemporalField],
        schema: &Schema,
        events: &[EventSignature],
    ) -> Result<(), dogwood_language::Error> {
        self.engine().prepare(leaves, schema, events)
    }

    fn observe(&mut self, event: &Event) {
        self.engine().observe(event);
    }

    fn evaluate(&mut self) -> Result<TemporalBindings, String> {
        self.engine().evaluate()
    }

    fn supports_partitioning(&self) -> bool {
        self.engine().supports_partitioning()
    }

    fn set_partition_keys(&mut self, keys: &[PartitionKey]) {
        self.engine().set_partition_keys(keys);
    }
}
