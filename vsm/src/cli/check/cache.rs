//! Each machine's lemmas, kept from one proof for the next. The prover checks them again, so a file here that is
//! missing, stale or broken costs only time.

use std::path::PathBuf;
use std::sync::Arc;

use vsm_core::{Json, Machine};
use vsm_engine::digest::digest;
use vsm_prove::Report;

use crate::cli::load;

/// A proof that takes less work than this is not worth a file.
const LEAST_WORK: u64 = 100_000;

pub fn read(machine: &Machine) -> Option<Arc<Json>> {
    Json::parse(&load::read_text(&file_of(machine)?).ok()?).ok().map(Arc::new)
}

pub fn write(report: &Report<'_>) -> Option<()> {
    let lemmas = (report.work >= LEAST_WORK).then(|| report.lemmas_to_keep())??;
    let file = file_of(report.machine)?;
    std::fs::create_dir_all(file.parent()?).and_then(|()| std::fs::write(&file, lemmas.to_string())).ok()
}

fn file_of(machine: &Machine) -> Option<PathBuf> {
    let source = std::fs::canonicalize(&machine.sources.files.first()?.path).ok()?;
    Some(dirs::cache_dir()?.join("vsm").join(digest([&*source.to_string_lossy()])).with_extension("json"))
}
