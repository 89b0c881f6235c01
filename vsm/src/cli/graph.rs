//! `vsm graph`: export a machine for review.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use vsm_core::Machine;
use vsm_core::show::{alternatives, visible};
use vsm_prove::Report;
use vsm_review::{Problem, Run, Subject, Tool};

use super::check::{ProofFlags, prove};
use super::stored::StoreFlag;
use super::{Failure, load, output, steps};

/// Unless they are set otherwise, Mermaid draws no more than this.
const MERMAID_CHARACTERS: usize = 50_000;
const MERMAID_EDGES: usize = 500;
/// JSON has an edge for each source and target, so a short file can ask for millions.
const JSON_EDGES: usize = 100_000;

/// Export a machine for review: its state graph, its types, or a page with everything.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  vsm graph machines/refund.vsm --detail brief
  vsm graph machines/refund.vsm --format html > refund.html
  vsm graph machines/refund.vsm --format svg --property fully_refunded > run.svg")]
pub struct Arguments {
    /// The machine [default with --instance: the version that the instance runs].
    #[arg(required_unless_present = "instance")]
    file: Option<PathBuf>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// How much each state and transition says.
    #[arg(long, value_enum, default_value_t)]
    detail: Detail,
    /// Draw how the types compose, in place of the states. The page always has both.
    #[arg(long, group = "view")]
    types: bool,
    /// With --types, draw only this type and those that it is made of.
    #[arg(long, requires = "types", value_name = "TYPE")]
    root: Option<String>,
    /// Lay these steps over the graph: a script, a trace as a JSON array, or `-` for standard input.
    #[arg(long, group = "view", value_name = "STEPS.jsonl")]
    trace: Option<PathBuf>,
    /// Lay the counterexample of this property over the graph, or the run that meets this `reachable`.
    #[arg(long, group = "view", value_name = "NAME", conflicts_with = "no_proof")]
    property: Option<String>,
    /// Lay this stored instance's journal over the graph.
    #[arg(long, group = "view")]
    instance: Option<String>,
    #[command(flatten)]
    store: StoreFlag,
    #[command(flatten)]
    proof: ProofFlags,
    /// Draw without proving, and so without verdicts and the prover's warnings.
    #[arg(long)]
    no_proof: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    #[default]
    Mermaid,
    Dot,
    Svg,
    Json,
    Html,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Detail {
    /// Names, roles, timers and effects
    Brief,
    /// Also documentation, parameters, guards, confirmations, contracts, props, updates and replies
    #[default]
    Standard,
    /// Also types, refusal messages, assertions and every local value
    Full,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    let stored = arguments.instance.as_deref().map(|id| journal(&arguments.store, id)).transpose()?;
    let (machine, problems) = match (&arguments.file, &stored) {
        (Some(file), _) => drawable(file)?,
        (None, Some((machine, _))) => (machine.clone(), Vec::new()),
        (None, None) => return Err(Failure::new("there is nothing to draw").help("name a file").status(2)),
    };
    let mut run = match (stored, &arguments.trace) {
        (Some((its, _)), _) if its.name != machine.name => {
            return Err(Failure::new(format!(
                "the instance is of `{}`, not of `{}`",
                its.name, machine.name
            ))
            .help("leave out the file, to draw the machine that the instance runs"));
        }
        (Some((_, run)), _) => Some(run),
        (None, Some(path)) => Some(Run::of_script("The given run", &machine, &steps::all(path)?)),
        (None, None) => None,
    };
    for stranger in run.iter().flat_map(|run| run.strangers(&machine)) {
        output::eprint(format_args!("warning: the run has `{stranger}`, which this version has not\n"));
    }

    let shows_types = arguments.types && arguments.format != Format::Html;
    let proves = !arguments.no_proof && !shows_types && !problems.iter().any(|problem| problem.is_error);
    let report = proves.then(|| prove(&machine, arguments.proof.options())).transpose()?;
    if let Some(name) = &arguments.property {
        run = Some(finding(name, report.as_ref())?);
    }
    let subject = Subject { machine: &machine, report: report.as_ref(), problems, run };
    output::print_exactly(export(&subject, &arguments)?);
    Ok(ExitCode::SUCCESS)
}

fn export(subject: &Subject<'_>, arguments: &Arguments) -> Result<String, Failure> {
    let detail = match arguments.detail {
        Detail::Brief => vsm_review::Detail::Brief,
        Detail::Standard => vsm_review::Detail::Standard,
        Detail::Full => vsm_review::Detail::Full,
    };
    let diagram = || match (&arguments.root, arguments.types) {
        (Some(root), _) => vsm_review::types_from(subject.machine, root, detail).map_err(Failure::new),
        (None, true) => Ok(vsm_review::types(subject.machine, detail)),
        (None, false) => Ok(subject.states(detail)),
    };
    if arguments.root.is_some() && matches!(arguments.format, Format::Json | Format::Html) {
        return Err(Failure::new("this format has all the types").help("leave out `--root`").status(2));
    }
    Ok(match arguments.format {
        Format::Mermaid => {
            let text = diagram()?.mermaid();
            if text.chars().count() > MERMAID_CHARACTERS || text.matches(" -->").count() > MERMAID_EDGES {
                output::eprint(
                    "warning: this is more than Mermaid draws by default; try `--detail brief` or `--format dot`\n",
                );
            }
            text
        }
        Format::Dot => diagram()?.dot(),
        Format::Svg => diagram()?
            .svg()
            .map_err(|error| Failure::new(error).help("have Graphviz draw it: `--format dot | dot -Tsvg`"))?,
        Format::Json if arguments.types => format!("{:#}\n", vsm_review::types_json(subject.machine)),
        Format::Json => {
            let each = subject.machine.transitions.iter().map(|each| each.sources.len() * each.targets.len());
            if each.sum::<usize>() > JSON_EDGES {
                return Err(Failure::new(format!("the graph has more than {JSON_EDGES} edges"))
                    .help("`--format dot` writes a transition from many states once"));
            }
            format!("{:#}\n", subject.json(detail))
        }
        Format::Html => subject.page(detail, tools(subject.machine).as_deref().map_err(String::as_str)),
    })
}

/// A machine whose only errors are in its state graph can still be drawn.
fn drawable(path: &Path) -> Result<(Machine, Vec<Problem>), Failure> {
    let source = load::one(path)?;
    let problems = source.compilation.diagnostics.iter().map(|diagnostic| Problem {
        code: diagnostic.code.as_str(),
        message: diagnostic.message.clone(),
        span: diagnostic.span,
        is_error: diagnostic.is_error(),
    });
    let machine = source.compilation.machine.as_ref().map_or_else(|| source.machine(), Ok)?;
    Ok((machine.clone(), problems.collect()))
}

fn journal(store: &StoreFlag, id: &str) -> Result<(Machine, Run), Failure> {
    let (mut machine, mut entries) = (Machine::default(), Vec::new());
    store.operate(async |engine| {
        let mut from = 1;
        loop {
            let page = engine.log(id, from).await?;
            let Some(last) = page.last() else { break };
            from = last.sequence + 1;
            entries.extend(page.into_iter().map(|each| each.json));
        }
        // An instance's first entry names its version, and so does each migration.
        let version = entries.iter().rev().find_map(|entry| entry.get("version")?.as_str());
        machine = Machine::clone(&*engine.machine_of(version.unwrap_or_default()).await?);
        Ok(ExitCode::SUCCESS)
    })?;
    Ok((machine, Run::of_journal(format!("The journal of {id}"), &entries)))
}

/// The run that the prover found for the property called `name`.
fn finding(name: &str, report: Option<&Report<'_>>) -> Result<Run, Failure> {
    let report =
        report.ok_or_else(|| Failure::new("an invalid machine is not proved, so it has no runs to show"))?;
    let machine = report.machine;
    let runs =
        report.properties.iter().filter_map(|each| Some((&machine[each.property], each.finding.trace()?)));
    let Some((property, trace)) = runs.clone().find(|(property, _)| property.name == name) else {
        let mut names: Vec<_> = runs.map(|(property, _)| format!("`{}`", property.name)).collect();
        names.dedup();
        let help = match names.is_empty() {
            true => {
                "only a refuted property or a `reachable` has one, and this machine has neither".to_owned()
            }
            false => format!("there is one for {}", alternatives(names.into_iter())),
        };
        return Err(Failure::new(format!("there is no run for a property `{}`", visible(name))).help(help));
    };
    let verb = if property.kind == vsm_core::model::PropertyKind::Reachable { "meets" } else { "breaks" };
    Ok(Run::of_trace(format!("A run that {verb} {} {name}", property.kind.as_str()), machine, trace))
}

fn tools(machine: &Machine) -> Result<Vec<Tool>, String> {
    let listed = vsm_server::mcp::tools_of(Arc::new(machine.clone())).map_err(|error| error.to_string())?;
    let each = listed.into_iter().map(|tool| Tool {
        input_schema: tool.schema_as_json_value().into(),
        name: tool.name.into_owned(),
        description: tool.description.unwrap_or_default().into_owned(),
    });
    Ok(each.collect())
}
