//! Durable steps on SQLite beside bare commits, and whether they slow down as a store grows.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context as _, Result, ensure};
use rusqlite::Connection;
use serde_json::json;
use tokio::task::JoinSet;
use vsm_engine::store::StoreAddress;

use crate::in_process::{ROUND, Served, rate, runtime};
use crate::table::{self, Comparison, comparison};

pub const MACHINE: &str = "
    machine Tally;
    const MOST = 1_000_000_000;
    var total: 0..=MOST = 0;
    state Counting;
    invariant never_falls: total >= old(total);
    start -> Counting;
    transition add(amount: 1..=9 = 1): Counting {
        require total + amount <= MOST;
        total += amount;
    }";
const CALLERS: usize = 64;
/// More instances than the engine keeps in memory, so that each step reads the store.
const SAMPLE: usize = 3200;
const STEPS_ON_ONE_INSTANCE: usize = 300;

pub fn run(repeat: usize) -> Result<()> {
    ensure!(!cfg!(debug_assertions), "the engine in this binary must be optimised: pass `--release`");
    let folder = tempfile::tempdir()?;
    let bench = Bench { floor: Floor::open(folder.path())?, folder: folder.path(), repeat };
    let rows = runtime()?.block_on(async {
        // Memory is measured first, and the smaller store first, before anything else has grown the heap.
        let (journal, instances) = (bench.growth_in_journal().await?, bench.growth_in_instances().await?);
        anyhow::Ok([bench.rates().await?, instances, journal].concat())
    })?;
    table::print_comparisons(&rows);
    Ok(())
}

struct Bench<'f> {
    floor: Floor,
    folder: &'f Path,
    repeat: usize,
}

/// What a step costs at one size of store.
struct Cost {
    size: usize,
    microseconds: f64,
    /// The same time, counted in the bare commits measured beside it, since a disk's speed drifts.
    commits: f64,
    mebibytes: f64,
}

impl Bench<'_> {
    /// The three take turns, so that a drift in the disk's speed treats them alike.
    async fn rates(&self) -> Result<[Comparison; 2]> {
        let tallies = self.open("rates.db").await?;
        let instances = start_many(&tallies, CALLERS, CALLERS).await?;
        let callers: Vec<_> = instances.into_iter().map(|id| (tallies.clone(), id)).collect();
        let (mut bare, mut one, mut many) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..self.repeat * 3 {
            bare.push(self.floor.rate()?);
            one.push(rate(&callers[..1], add).await?);
            many.push(rate(&callers, add).await?);
        }
        let floor = ("bare commits", median(bare));
        Ok([
            table::rates("Durable steps from one caller", median(one), floor),
            table::rates(&format!("Durable steps from {CALLERS} callers"), median(many), floor),
        ])
    }

    async fn open(&self, name: &str) -> Result<Served> {
        Served::open(MACHINE, &StoreAddress::Sqlite(self.folder.join(name))).await
    }

    async fn growth_in_instances(&self) -> Result<[Comparison; 2]> {
        let tallies = self.open("instances.db").await?;
        let small = self.cost(10_000, &tallies, &start_many(&tallies, 10_000, SAMPLE).await?).await?;
        let large = self.cost(100_000, &tallies, &start_many(&tallies, 90_000, SAMPLE).await?).await?;
        Ok(large.beside(&small, "stored instances"))
    }

    async fn growth_in_journal(&self) -> Result<[Comparison; 2]> {
        let tallies = self.open("journal.db").await?;
        let cost_at = async |entries| {
            let instance = tallies.start(json!({})).await?;
            for _ in 1..entries {
                tallies.step(&instance, "add", json!({})).await?;
            }
            self.cost(entries, &tallies, &vec![instance; STEPS_ON_ONE_INSTANCE]).await
        };
        let small = cost_at(1_000).await?;
        Ok(cost_at(10_000).await?.beside(&small, "journal entries"))
    }

    /// Takes a step on each of `instances` in turn.
    async fn cost(&self, size: usize, tallies: &Served, instances: &[String]) -> Result<Cost> {
        let (mut times, mut commits) = (Vec::new(), Vec::new());
        for _ in 0..self.repeat {
            let began = Instant::now();
            for instance in instances {
                tallies.step(instance, "add", json!({})).await?;
            }
            let seconds = began.elapsed().as_secs_f64() / instances.len() as f64;
            times.push(seconds * 1e6);
            commits.push(seconds * self.floor.rate()?);
        }
        let mebibytes = resident_mebibytes().context("this system does not report resident memory")?;
        Ok(Cost { size, microseconds: median(times), commits: median(commits), mebibytes })
    }
}

impl Cost {
    fn beside(&self, smaller: &Self, what: &str) -> [Comparison; 2] {
        let row = |measure: &str, figure: fn(&Self) -> f64, show: fn(&Self) -> String| {
            let (work, ratio) =
                (format!("{measure} at {} {what}", self.size), figure(self) / figure(smaller));
            let peer = format!("at {}: {}", smaller.size, show(smaller));
            comparison([&work, &show(self), &peer, &format!("{ratio:.2}×")])
        };
        [
            row(
                "A step",
                |cost| cost.commits,
                |cost| format!("{:.0} µs, {:.2} bare commits", cost.microseconds, cost.commits),
            ),
            row("Memory", |cost| cost.mebibytes, |cost| format!("{:.1} MiB", cost.mebibytes)),
        ]
    }
}

pub fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures.get(figures.len() / 2).copied().unwrap_or(f64::NAN)
}

/// Only Linux says.
pub fn resident_mebibytes() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0)
}

/// The least that any durable step must do, with the store's own settings.
struct Floor(Connection);

impl Floor {
    fn open(folder: &Path) -> Result<Self> {
        let connection = Connection::open(folder.join("floor.db"))?;
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
             CREATE TABLE IF NOT EXISTS commits (number INTEGER)",
        )?;
        Ok(Self(connection))
    }

    fn rate(&self) -> Result<f64> {
        let mut insert = self.0.prepare("INSERT INTO commits VALUES (?)")?;
        let (began, mut commits) = (Instant::now(), 0_u32);
        while began.elapsed() < ROUND {
            insert.execute([commits])?;
            commits += 1;
        }
        Ok(f64::from(commits) / began.elapsed().as_secs_f64())
    }
}

pub async fn add((tallies, instance): (Served, String)) -> Result<()> {
    tallies.step(&instance, "add", json!({})).await
}

/// Starts `count` instances, and gives about `kept` of them, evenly spread.
async fn start_many(tallies: &Served, count: usize, kept: usize) -> Result<Vec<String>> {
    let starters = (0..CALLERS).map(|first| {
        let tallies = tallies.clone();
        async move {
            let mut sample = Vec::new();
            for number in (first..count).step_by(CALLERS) {
                let instance = tallies.start(json!({})).await?;
                sample.extend((number % (count / kept) == 0).then_some(instance));
            }
            anyhow::Ok(sample)
        }
    });
    let samples = starters.collect::<JoinSet<_>>().join_all().await;
    Ok(samples.into_iter().collect::<Result<Vec<_>>>()?.concat())
}
