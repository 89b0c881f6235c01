//! A machine's proof and its graphs, as `vsm check` and `vsm graph` give them.

use std::fmt;

pub use vsm_prove::Verdict;
use vsm_review::{Detail, Diagram, Subject};

use crate::elicit::Model;
use crate::{Elicit, Error, ErrorKind, Machine};

/// What the prover found. Display it for a line on each property, and then the runs that break any.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Proof {
    /// That of the machine as a whole.
    pub verdict: Verdict,
    /// In the order of `vsm check --json`.
    pub properties: Vec<Property>,
    objections: String,
}

/// The verdict on one property.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Property {
    /// Such as `invariant` or `range`.
    pub kind: &'static str,
    /// As the machine has it.
    pub name: String,
    /// `Proved` means for every run.
    pub verdict: Verdict,
    /// How it was decided, in words.
    pub method: String,
}

/// A graph of states or of types.
pub struct Graph(Diagram);

impl Machine {
    /// Proves it, within the usual limit on work. That can take seconds, so do not call it on an async runtime's thread.
    pub fn prove(&self) -> Result<Proof, Error> {
        let mut options = vsm_prove::Options::with_work(vsm_prove::Options::USUAL_WORK);
        options.warns = false;
        let report = vsm_prove::prove(&self.model, &options)
            .map_err(|error| Error::new(ErrorKind::Unproved, error))?;
        let properties = report.properties.iter().map(|each| {
            let property = &self.model[each.property];
            let (verdict, method) = (each.finding.verdict(), report.method(&each.finding));
            Property { kind: property.kind.as_str(), name: property.name.clone(), verdict, method }
        });
        let verdict = report.verdict();
        let objections = if verdict == Verdict::Proved { String::new() } else { report.objections() };
        Ok(Proof { verdict, properties: properties.collect(), objections })
    }

    /// Its states and transitions.
    pub fn graph(&self) -> Graph {
        Graph(
            Subject { machine: &self.model, report: None, problems: Vec::new(), run: None }
                .states(Detail::Standard),
        )
    }

    /// The declared type `root`, and those that it is made of.
    pub fn type_graph(&self, root: &str) -> Result<Graph, Error> {
        Graph::from_root(&self.model, root)
    }
}

impl Graph {
    /// A derived or generated type, and those that it is made of.
    pub fn of_type<T: Elicit>() -> Result<Self, Error> {
        let model = Model::of::<T>()?;
        Self::from_root(&model.machine, &model.field.ty.to_string())
    }

    /// As Mermaid text.
    pub fn mermaid(&self) -> String {
        self.0.mermaid()
    }

    /// As Graphviz text.
    pub fn dot(&self) -> String {
        self.0.dot()
    }

    fn from_root(machine: &vsm_core::Machine, root: &str) -> Result<Self, Error> {
        vsm_review::types_from(machine, root, Detail::Standard)
            .map(Self)
            .map_err(|error| Error::new(ErrorKind::BadInput, error))
    }
}

impl fmt::Display for Proof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Property { kind, name, verdict, method } in &self.properties {
            writeln!(f, "{:7}  {kind} {name}, {method}", verdict.as_str())?;
        }
        f.write_str(&self.objections)
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph").finish_non_exhaustive()
    }
}
