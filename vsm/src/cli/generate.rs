//! `vsm gen`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use vsm_codegen::{Loaded, Modules};
use vsm_core::Machine;
use vsm_prove::{Options, Report, Verdict};
use vsm_verifiers::{ExportError, Verifier};

use super::check::ProofFlags;
use super::{Failure, load, output};

/// Write a machine as Rust, or its proof for other tools to check.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  vsm gen rust machines/refund.vsm --out src
  vsm gen smt machines/refund.vsm --out proof && z3 proof/refund.smt2
  vsm gen kani machines/refund.vsm --out refund-kani && cd refund-kani && cargo kani")]
pub struct Arguments {
    target: Target,
    /// The machine. `rust` takes several, and gives them the same types for a library that they share.
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The folder to write to, which is made if need be.
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Write Horn clauses, which are `sat` only if the machine has no fault, and leave the lemmas to the solver.
    #[arg(long)]
    horn: bool,
    /// Write Rust for a machine that is neither proved nor refuted.
    #[arg(long)]
    allow_unproved: bool,
    #[command(flatten)]
    proof: ProofFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Target {
    /// The module that `vsm::machine!` makes, for `mod name;`.
    Rust,
    /// SMT-LIB in which every `check-sat` is `unsat` exactly when the proof holds.
    Smt,
    /// A crate with a flat model of the machine, and a Kani harness for each transition.
    Kani,
    /// The same model in one file, with `requires` and `ensures` for Verus.
    Verus,
    /// The same model in a crate, with contracts for Creusot.
    Creusot,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    if arguments.horn && !matches!(arguments.target, Target::Smt) {
        return Err(Failure::new("`--horn` is only for `vsm gen smt`").status(2));
    }
    let written = match (arguments.target, &arguments.files[..]) {
        (Target::Rust, files) => vec![write_rust(files, &arguments)?],
        (Target::Smt, [file]) => vec![write_smt(file, &arguments)?],
        (Target::Kani, [file]) => write_model(file, Verifier::Kani, &arguments)?,
        (Target::Verus, [file]) => write_model(file, Verifier::Verus, &arguments)?,
        (Target::Creusot, [file]) => write_model(file, Verifier::Creusot, &arguments)?,
        _ => {
            let failure = Failure::new("only `vsm gen rust` takes several machines");
            return Err(failure.help("run the command once for each").status(2));
        }
    };
    written.iter().for_each(|path| output::print_exactly(format_args!("{}\n", path.display())));
    Ok(ExitCode::SUCCESS)
}

fn write_smt(file: &Path, arguments: &Arguments) -> Result<PathBuf, Failure> {
    let machine = &load::machine(file)?;
    let (extension, text) = match arguments.horn {
        true => ("horn.smt2", vsm_prove::horn_clauses(machine)),
        false => (
            "smt2",
            proof(machine, arguments.proof.options(), "not every check will be `unsat`")?
                .obligations_as_smt(),
        ),
    };
    let text = text.ok_or_else(|| ExportError::Unfinished(machine.name.clone()))?;
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let path = arguments.out.join(format!("{stem}.{extension}"));
    std::fs::create_dir_all(&arguments.out)
        .and_then(|()| std::fs::write(&path, text))
        .map_err(|error| ExportError::Unwritable(path.clone(), error))?;
    Ok(path)
}

fn write_rust(files: &[PathBuf], arguments: &Arguments) -> Result<PathBuf, Failure> {
    let mut machines = Vec::new();
    for file in files {
        let machine = load::machine(file)?;
        let is_proved = is_proved(&machine, arguments)?;
        machines.push((Loaded { machine, files: Vec::new() }, is_proved));
    }
    let modules = Modules::new(Path::new(""), &machines);
    modules.and_then(|all| all.write_module(&arguments.out)).map_err(Failure::new)
}

/// A machine that may not be written as Rust is a failure.
fn is_proved(machine: &Machine, arguments: &Arguments) -> Result<bool, Failure> {
    let mut options = arguments.proof.options();
    options.warns = false;
    let report = super::check::prove(machine, options)?;
    match report.verdict() {
        Verdict::Refuted => Err(Failure::new(report.objections().trim_end())),
        Verdict::Unknown if !arguments.allow_unproved => {
            let help = "`vsm check` says more; with `--allow-unproved`, every property is still checked at each step";
            Err(Failure::new(report.objections()).help(help).status(super::failure::UNKNOWN))
        }
        verdict => Ok(verdict == Verdict::Proved),
    }
}

fn write_model(file: &Path, verifier: Verifier, arguments: &Arguments) -> Result<Vec<PathBuf>, Failure> {
    let machine = &load::machine(file)?;
    vsm_verifiers::check_variables(machine)?;
    let mut report =
        proof(machine, arguments.proof.options().unrolled(), "not every obligation can be expected to hold")?;
    Ok(vsm_verifiers::export(&mut report)?.write(verifier, &arguments.out)?)
}

/// `consequence` is what it means for the output if the machine is not proved.
fn proof<'m>(machine: &'m Machine, options: Options, consequence: &str) -> Result<Report<'m>, Failure> {
    let mut options = options.with_invariant();
    options.warns = false;
    let report = super::check::prove(machine, options)?;
    if report.verdict() != Verdict::Proved {
        let verdict = report.verdict().as_str();
        output::eprint(format_args!("note: `{}` is {verdict}, so {consequence}\n", machine.name));
    }
    Ok(report)
}

impl From<ExportError> for Failure {
    fn from(error: ExportError) -> Self {
        Self::new(&error).help(error.help())
    }
}
