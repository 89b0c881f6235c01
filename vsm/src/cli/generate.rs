//! `vsm gen`.

use std::path::PathBuf;
use std::process::ExitCode;

use vsm_core::Machine;
use vsm_prove::Verdict;

use super::check::ProofFlags;
use super::{Failure, load, output};

/// Write a machine as Rust, or its proof for other tools to check.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  vsm gen rust machines/refund.vsm --out src\n  vsm gen smt machines/refund.vsm --out proof && z3 proof/refund.smt2"
)]
pub struct Arguments {
    target: Target,
    /// The machine.
    file: PathBuf,
    /// The folder to write to, which is made if need be.
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Write Horn clauses, which are `sat` if the machine has no fault, and leave the lemmas to the solver.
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
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    let machine = load::machine(&arguments.file)?;
    let (extension, text) = match (arguments.target, arguments.horn) {
        (Target::Rust, false) => return rust(&machine, &arguments),
        (Target::Rust, true) => return Err(Failure::new("`--horn` is only for `smt`").status(2)),
        (Target::Smt, true) => ("horn.smt2", vsm_prove::horn_clauses(&machine)),
        (Target::Smt, false) => ("smt2", obligations(&machine, &arguments.proof)?),
    };
    let text = text.ok_or_else(|| {
        Failure::new(format!("`{}` could not be turned into formulas within the limits", machine.name))
            .help("raise `--timeout`, or make its collections smaller")
    })?;
    let stem = arguments.file.file_stem().unwrap_or_default().to_string_lossy();
    let path = arguments.out.join(format!("{stem}.{extension}"));
    std::fs::create_dir_all(&arguments.out)
        .and_then(|()| std::fs::write(&path, text))
        .map_err(|error| Failure::new(format!("cannot write `{}`: {error}", path.display())))?;
    output::print_exactly(format_args!("{}\n", path.display()));
    Ok(ExitCode::SUCCESS)
}

fn rust(machine: &Machine, arguments: &Arguments) -> Result<ExitCode, Failure> {
    let mut options = arguments.proof.options();
    options.warns = false;
    let report = super::check::prove(machine, options)?;
    match report.verdict() {
        Verdict::Refuted => return Err(Failure::new(report.objections().trim_end())),
        Verdict::Unknown if !arguments.allow_unproved => {
            let help =
                "raise `--timeout`, or pass `--allow-unproved`: every property is still checked at each step";
            return Err(Failure::new(report.objections()).help(help).status(super::failure::UNKNOWN));
        }
        _ => {}
    }
    let module = vsm_codegen::Module::new(machine, report.verdict() == Verdict::Proved);
    output::print_exactly(format_args!(
        "{}\n",
        module.write(&arguments.out).map_err(Failure::new)?.display()
    ));
    Ok(ExitCode::SUCCESS)
}

fn obligations(machine: &Machine, flags: &ProofFlags) -> Result<Option<String>, Failure> {
    let mut options = flags.options().with_invariant();
    options.warns = false;
    let mut report = super::check::prove(machine, options)?;
    if report.verdict() != Verdict::Proved {
        let verdict = report.verdict().as_str();
        output::eprint(format_args!(
            "note: `{}` is {verdict}, so not every check will be `unsat`\n",
            machine.name
        ));
    }
    Ok(report.obligations_as_smt())
}
