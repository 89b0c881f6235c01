//! Whether a step slows down, or takes more memory, as an open collection grows.

use std::num::NonZero;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context as _, Result};
use serde_json::json;
use vsm_engine::store::StoreAddress;

use crate::durability::{median, resident_mebibytes};
use crate::in_process::{Served, runtime};
use crate::table::{self, Comparison, comparison};

/// `vsm check` proves it, with `shared` and without.
const MACHINE: &str = "
    machine Ledger;
    type Account = Text(1..=20);
    const SUPPLY = 1_000_000_000;
    SHARED var balance: Map<Account, 0..=SUPPLY> = [0; Account];
    SHARED var issued: 0..=SUPPLY = 0;
    invariant conserved: balance.values().sum(|it| it) == issued;
    state Open;
    start -> Open;
    transition issue(to: Account): Open {
        require issued < SUPPLY;
        issued += 1;
        balance[to] += 1;
    }
    transition issue_many(all: List<Account, 0..=8>): Open {
        require issued + 8 <= SUPPLY;
        for to in all { issued += 1; balance[to] += 1; }
    }";
const FEW_KEYS: usize = 1_000;
const KEYS_IN_A_STEP: usize = 8;
const STEPS_IN_A_ROUND: usize = 500;

pub fn run(keys: usize, repeat: NonZero<usize>) -> Result<()> {
    let (folder, runtime) = (tempfile::tempdir()?, runtime()?);
    let mut rows = Vec::new();
    for sharing in ["", "shared"] {
        rows.extend(runtime.block_on(compare(folder.path(), sharing, keys, repeat.get()))?);
    }
    table::print_comparisons(&rows);
    Ok(())
}

async fn compare(folder: &Path, sharing: &str, keys: usize, repeat: usize) -> Result<[Comparison; 2]> {
    // Both stores are open when memory is first measured, so that only the keys make a difference.
    let mut small = Ledger::open(&folder.join(format!("small{sharing}.db")), sharing).await?;
    let mut large = Ledger::open(&folder.join(format!("large{sharing}.db")), sharing).await?;
    let memory = || resident_mebibytes().context("this system does not report resident memory");
    for ledger in [&mut small, &mut large] {
        ledger.grow_to(FEW_KEYS).await?;
        // SQLite's caches fill up to a fixed size.
        for _ in 0..10 {
            ledger.round().await?;
        }
    }
    let memory_before = memory()?;
    large.grow_to(keys).await?;
    // They take turns, so that a drift in the disk's speed treats them alike.
    let (mut few, mut many) = (Vec::new(), Vec::new());
    for _ in 0..repeat * 3 {
        few.push(small.round().await?);
        many.push(large.round().await?);
    }
    let what = format!("{keys} {sharing} keys").replace("  ", " ");
    let row = |measure: &str, unit: &str, (own, peer): (f64, f64)| {
        let (work, ratio) = (format!("{measure} at {what}"), own / peer);
        let (own, peer) = (format!("{own:.1} {unit}"), format!("at {FEW_KEYS}: {peer:.1} {unit}"));
        comparison([&work, &own, &peer, &format!("{ratio:.2}×")])
    };
    Ok([row("A step", "µs", (median(many), median(few))), row("Memory", "MiB", (memory()?, memory_before))])
}

struct Ledger {
    served: Served,
    instance: String,
    keys: usize,
    steps: usize,
}

impl Ledger {
    async fn open(path: &Path, sharing: &str) -> Result<Self> {
        let served =
            Served::open(&MACHINE.replace("SHARED", sharing), &StoreAddress::Sqlite(path.to_owned())).await?;
        Ok(Self { instance: served.start(json!({})).await?, served, keys: 0, steps: 0 })
    }

    async fn grow_to(&mut self, keys: usize) -> Result<()> {
        for first in (self.keys..keys).step_by(KEYS_IN_A_STEP) {
            let all: Vec<_> = (first..keys.min(first + KEYS_IN_A_STEP)).map(|key| key.to_string()).collect();
            self.served.step(&self.instance, "issue_many", json!({"all": all})).await?;
        }
        self.keys = self.keys.max(keys);
        Ok(())
    }

    /// The microseconds of one step. Each changes another of the keys, which are stored in no order.
    async fn round(&mut self) -> Result<f64> {
        let began = Instant::now();
        for _ in 0..STEPS_IN_A_ROUND {
            self.steps += 1;
            self.served
                .step(&self.instance, "issue", json!({"to": (self.steps % self.keys).to_string()}))
                .await?;
        }
        Ok(began.elapsed().as_secs_f64() * 1e6 / STEPS_IN_A_ROUND as f64)
    }
}
