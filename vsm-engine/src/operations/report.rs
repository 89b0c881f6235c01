//! What the report-only gates in a store would have refused or asked, by rule.

use std::collections::BTreeMap;

use super::Summary;
use crate::engine::reasons::AskedQuestion;
use crate::engine::{Engine, EntryKind, Error, LogEntry, Would};

/// The calls that one version of a machine has seen in one project.
#[derive(Clone, Debug, Default)]
pub struct GateReport {
    pub calls: u64,
    pub rows: BTreeMap<ReportKey, ReportRow>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReportKey {
    pub would: Would,
    /// `None` if no `rule` was the cause.
    pub rule: Option<String>,
    pub call: String,
    /// A refusal's code, or the role that is asked.
    pub detail: String,
}

/// How often it was, and the latest time.
#[derive(Clone, Debug, Default)]
pub struct ReportRow {
    pub count: u64,
    pub instance: String,
    pub sequence: i64,
    pub at: String,
    pub message: String,
}

impl Engine {
    /// Adds the calls in an instance's journal to `report`.
    pub async fn add_to_report(&self, report: &mut GateReport, instance: &Summary) -> Result<(), Error> {
        let mut from = 1;
        while let page @ [.., last] = &self.log(&instance.id, from).await?[..] {
            from = last.sequence + 1;
            page.iter().for_each(|entry| report.add(&instance.id, entry));
        }
        Ok(())
    }
}

impl GateReport {
    fn add(&mut self, instance: &str, entry: &LogEntry) {
        let Some(call) = &entry.call else { return };
        let is_end =
            matches!(entry.kind, EntryKind::Step | EntryKind::TurnedAway | EntryKind::UnknownOutcome);
        self.calls += u64::from(is_end && entry.sequence > 1 && entry.caller.as_deref() != Some("timer"));
        let Some(would) = entry.would else { return };
        let text = |name| entry.json.get(name).and_then(|it| it.as_str()).map(str::to_owned);
        let mut causes = match would {
            Would::Ask => {
                let asked = AskedQuestion::in_entry(&entry.json).unwrap_or_default();
                asked.into_iter().map(|it| (it.rule, it.role, it.text)).collect()
            }
            Would::Refuse => {
                let code = entry.code.clone().unwrap_or_else(|| "fault".to_owned());
                vec![(text("rule"), code, text("message").unwrap_or_default())]
            }
            Would::Doubt => {
                let message = "the host failed without saying that nothing happened".to_owned();
                vec![(None, "in_doubt".to_owned(), message)]
            }
        };
        causes.dedup_by(|one, other| (&one.0, &one.1) == (&other.0, &other.1));
        for (rule, detail, message) in causes {
            let row = self.rows.entry(ReportKey { would, rule, call: call.clone(), detail }).or_default();
            row.count += 1;
            if entry.at >= row.at {
                let (instance, at) = (instance.to_owned(), entry.at.clone());
                *row = ReportRow { count: row.count, instance, sequence: entry.sequence, at, message };
            }
        }
    }
}
