//! A diff for programs.

use vsm_core::Json;
use vsm_core::script::Step;

use super::Purpose;
use crate::diff::joint::Scope;
use crate::diff::replay::{Ending, Example, Place, StepResult};
use crate::diff::{Change, Diff, Edit};

impl Diff<'_> {
    pub fn json(&self) -> Json {
        let [old, new] = [self.old, self.new].map(|machine| {
            let file = machine.sources.files.first().map(|file| file.path.as_str());
            Json::object([("file", file.into()), ("name", machine.name.as_str().into())])
        });
        let changes = Json::array(self.changes.iter().map(change));
        Json::object([
            ("old", old),
            ("new", new),
            ("verdict", self.shift().as_str().into()),
            ("changes", changes),
        ])
    }
}

fn change(change: &Change) -> Json {
    let lines = |wanted| {
        Json::array(change.lines.iter().filter(|(edit, _)| *edit == wanted).map(|(_, line)| line.as_str()))
    };
    let members = [
        ("kind", change.kind.as_str().into()),
        ("name", change.name.as_str().into()),
        ("change", change.edit.as_str().into()),
        ("verdict", change.judgement.shift().map(|shift| shift.as_str()).into()),
        ("removed_lines", lines(Edit::Removed)),
        ("added_lines", lines(Edit::Added)),
        ("through", Json::array(change.causes.iter().map(String::as_str))),
        ("notes", Json::array(change.judgement.notes.iter().map(String::as_str))),
    ];
    let examples = change.judgement.examples().map(|(purpose, each)| {
        let name = match purpose {
            Purpose::NewlyAllowed => "newly_allowed",
            Purpose::NoLongerAllowed => "no_longer_allowed",
            Purpose::Differs => "differs",
        };
        (name, example(each, purpose))
    });
    Json::object(members.into_iter().chain(examples))
}

fn example(example: &Example, purpose: Purpose) -> Json {
    let subject = match example.scope {
        Scope::Calls => "call",
        Scope::Contract => "contract",
        Scope::Claim => "property",
    };
    let trace =
        example.run.as_ref().map(|run| Json::array(run.iter().chain([&example.step]).map(Step::to_json)));
    let members = [
        ("of", subject.into()),
        ("from", example.from.as_ref().map(|from| Json::object(place(from))).into()),
        ("step", example.step.to_json()),
        ("trace", trace.into()),
        ("both_get_there", example.is_run_of_both.into()),
    ];
    Json::object(
        members.into_iter().chain(purpose.versions().into_iter().zip(example.endings.iter().map(ending))),
    )
}

fn place(place: &Place) -> Vec<(&'static str, Json)> {
    vec![
        ("state", place.state.as_str().into()),
        ("data", Json::Object(place.data.clone())),
        ("established", Json::Object(place.established.clone())),
    ]
}

fn ending(ending: &Ending) -> Json {
    let mut members = match &ending.result {
        StepResult::Committed { place: end, reply } => {
            [vec![("outcome", "ok".into())], place(end), vec![("reply", reply.clone())]].concat()
        }
        StepResult::Refused { code, message } => {
            vec![
                ("outcome", "refused".into()),
                ("code", (*code).into()),
                ("message", message.as_str().into()),
            ]
        }
        StepResult::Fault { message } => {
            vec![("outcome", "fault".into()), ("message", message.as_str().into())]
        }
    };
    let effect = ending
        .effect
        .as_ref()
        .map(|(name, args)| Json::object([("name", name.as_str().into()), ("args", args.clone())]));
    members.extend([
        ("asks", Json::array(ending.questions.iter().map(ToString::to_string))),
        ("runs", effect.into()),
    ]);
    Json::object(members)
}
