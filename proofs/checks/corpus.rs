//! The machines that are checked, each proved and exported once.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex};

use test_random::{Profile, compile, generate, seeds};
use vsm_core::Machine;
use vsm_prove::lower::Cell;
use vsm_prove::{Finding, Options, Verdict};
use vsm_verifiers::{Export, ExportError, Verifier};

pub struct Proof {
    /// The file, from the root of the repository, or a random machine's profile and seed.
    pub path: String,
    pub machine: Machine,
    pub verdict: Verdict,
    /// For each property.
    pub findings: Vec<Finding>,
    /// What the fields of the model's `Data` hold, after `state`.
    pub cells: Vec<Cell>,
    pub export: Export,
    /// Holds all four outputs, laid out as in `proofs/generated`.
    pub folder: PathBuf,
    /// The one in SMT-LIB.
    pub script: PathBuf,
}

/// A machine that has a proof in SMT-LIB, and no model for the verifiers.
pub struct Refused {
    pub path: String,
    pub machine: Machine,
    pub verdict: Verdict,
    pub script: PathBuf,
    pub error: ExportError,
}

pub static PROOFS: LazyLock<&[Proof]> = LazyLock::new(|| &CORPUS.0);
pub static REFUSED: LazyLock<&[Refused]> = LazyLock::new(|| &CORPUS.1);

static CORPUS: LazyLock<(Vec<Proof>, Vec<Refused>)> = LazyLock::new(|| {
    std::fs::remove_dir_all(scratch().join("outputs")).ok();
    let mut machines = Vec::new();
    for path in
        ["machines", "tests/cases", "tests/agreement/machines", "proofs/checks/machines"].map(files).concat()
    {
        let path = path.to_str().unwrap().replace('\\', "/");
        if path.ends_with(".vsm") && !path.starts_with("tests/cases/invalid") {
            match vsm_codegen::load(root(), Path::new(&path)) {
                Ok(loaded) => machines.push((path, loaded.machine)),
                Err(error) => assert!(error.to_string().contains("` is a library"), "{error}"),
            }
        }
    }
    for seed in seeds(10) {
        for profile in [Profile::Finite, Profile::Wide] {
            machines.push((format!("random/{profile:?}_{seed}"), compile(&generate(seed, profile))));
        }
    }
    let (mut proofs, mut refused) = (Vec::new(), Vec::new());
    for each in in_parallel(&machines, |(path, machine)| Proof::of(path, machine, &scratch().join("outputs")))
    {
        match each {
            Ok(proof) => proofs.push(proof),
            Err(machine) => refused.push(*machine),
        }
    }
    (proofs, refused)
});

/// No harness is expected to pass or to fail for a machine that has no verdict.
#[test]
fn only_a_few_random_machines_have_no_verdict() {
    let unknown = PROOFS.iter().filter(|proof| proof.verdict == Verdict::Unknown);
    let unknown: Vec<_> = unknown.map(|proof| &proof.path).collect();
    println!("{} of {} machines are unknown: {unknown:?}", unknown.len(), PROOFS.len());
    assert!(unknown.iter().all(|path| path.starts_with("random/Wide")), "{unknown:?}");
    assert!(100 * unknown.len() <= 2 * PROOFS.len(), "{unknown:?}");
}

impl Proof {
    /// Writes the outputs to the machine's own folder in `outputs`.
    pub fn of(path: &str, machine: &Machine, outputs: &Path) -> Result<Self, Box<Refused>> {
        let work = if path.starts_with("random") { 1_000_000 } else { Options::USUAL_WORK };
        let mut options = Options::with_work(work).with_invariant().unrolled();
        options.warns = false;
        let mut report = vsm_prove::prove(machine, &options).unwrap();
        let folder = outputs.join(path.trim_end_matches(".vsm"));
        let script = folder.join(folder.file_name().unwrap()).with_extension("smt2");
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(&script, report.obligations_as_smt().unwrap()).unwrap();

        let (path, machine, verdict) = (path.to_owned(), machine.clone(), report.verdict());
        let export = match vsm_verifiers::export(&mut report) {
            Ok(export) => export,
            Err(error) => return Err(Box::new(Refused { path, machine, verdict, script, error })),
        };
        for verifier in Verifier::ALL {
            export.write(verifier, &folder.join(verifier.name())).unwrap();
        }
        let findings = report.properties.iter().map(|each| each.finding.clone()).collect();
        let cells = report.induction().unwrap().system.encoding.cells.keys().copied().collect();
        Ok(Self { path, machine, verdict, findings, cells, export, folder, script })
    }

    pub fn stem(&self) -> &str {
        Path::new(&self.path).file_stem().unwrap().to_str().unwrap()
    }

    pub fn is_example(&self) -> bool {
        self.path.starts_with("machines/")
    }

    pub fn text(&self, verifier: Verifier) -> &str {
        &self.export.files(verifier).last().unwrap().text
    }

    pub fn source(&self, verifier: Verifier) -> PathBuf {
        self.folder.join(verifier.name()).join(&self.export.files(verifier).last().unwrap().path)
    }
}

/// The refund example's output with one slip, to show that a check can fail.
pub fn spoilt(verifier: Verifier, right: &str, wrong: &str) -> PathBuf {
    let refund = PROOFS.iter().find(|proof| proof.path == "machines/refund.vsm").unwrap();
    let (text, path) = (refund.text(verifier), unique("rs"));
    assert!(text.contains(right), "no `{right}`");
    std::fs::write(&path, text.replacen(right, wrong, 1)).unwrap();
    path
}

/// A path in the scratch folder that this run has not used.
pub fn unique(extension: &str) -> PathBuf {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    scratch().join(format!("outputs/{}.{extension}", COUNT.fetch_add(1, Ordering::Relaxed)))
}

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Kept between runs, for the builds in it.
pub fn scratch() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("proofs")
}

/// All the files under `path`, in order. A relative path goes from the root of the repository.
pub fn files(path: impl AsRef<Path>) -> Vec<PathBuf> {
    let path = path.as_ref();
    let Ok(entries) = std::fs::read_dir(root().join(path)) else { return vec![path.to_owned()] };
    let mut all: Vec<_> = entries.flat_map(|entry| files(path.join(entry.unwrap().file_name()))).collect();
    all.sort();
    all
}

/// Goes on after a failure, so that one run reports them all.
pub fn in_parallel<'i, Item: Sync, T: Send>(
    items: &'i [Item],
    work: impl Fn(&'i Item) -> T + Sync,
) -> Vec<T> {
    let (waiting, done) = (Mutex::new(items.iter().enumerate()), Mutex::new(Vec::new()));
    let next = || waiting.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                for (position, item) in std::iter::from_fn(next) {
                    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(item)));
                    done.lock().unwrap().extend(result.map(|result| (position, result)));
                }
            });
        }
    });
    let mut done = done.into_inner().unwrap();
    assert_eq!(done.len(), items.len(), "some machines failed");
    done.sort_by_key(|(position, _)| *position);
    done.into_iter().map(|(_, result)| result).collect()
}
