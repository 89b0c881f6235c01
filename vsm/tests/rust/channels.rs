//! Machines driven over a channel, and with a host, that a program brings itself.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use vsm::EffectError;
use vsm::embed::channel::{Answer, Channel, Kind, Question, async_trait};
use vsm::embed::{Ask, Caller, Host, HostCall, Report, Toolbox};
use vsm::{ErrorKind, Json, Machine};

const PAYOUT: &str = r#"
    machine Payout;
    effect send(sum: 1..=100);
    state Open;
    final state Paid;
    start -> Open;
    transition pay(#[prompt("Wie viel?", style = "german")] sum: 1..=100): Open -> Paid {
        confirm "Send {sum}?";
        run send(sum);
    }
"#;

const UNLOCK: &str = "
    machine Unlock;
    effect open(password: Secret);
    state Shut;
    final state Open;
    start -> Shut;
    transition unlock(password: Secret): Shut -> Open by user { run open(password); }
";

/// Gives its answers in order, and keeps the questions.
#[derive(Default)]
struct Scripted {
    answers: VecDeque<Answer>,
    asked: Vec<Question>,
}

#[async_trait]
impl Channel for Scripted {
    async fn ask(&mut self, question: &Question) -> Answer {
        self.asked.push(question.clone());
        self.answers.pop_front().unwrap_or(Answer::Unreachable)
    }
}

fn saying(answers: impl IntoIterator<Item = Answer>) -> Scripted {
    Scripted { answers: answers.into_iter().collect(), asked: Vec::new() }
}

fn filled(json: &str) -> Answer {
    Answer::Accept(Json::parse(json).unwrap())
}

#[derive(Clone, Copy, Debug, Default)]
enum Behaviour {
    #[default]
    Succeeds,
    Rejects,
    Fails,
    Panics,
    Hangs,
}

#[derive(Default)]
struct Recorder {
    behaviour: Behaviour,
    calls: Mutex<Vec<String>>,
}

impl Recorder {
    fn calls(&self) -> Vec<String> {
        self.calls.lock().unwrap().clone()
    }
}

impl Host for Recorder {
    async fn call(&self, call: &HostCall<'_>) -> Result<Json, EffectError> {
        assert!(call.idempotency_key().is_some());
        let arguments = call.arguments();
        self.calls.lock().unwrap().push(format!("{}.{} {arguments}", call.machine(), call.name()));
        match self.behaviour {
            Behaviour::Succeeds => Ok(Json::Null),
            Behaviour::Rejects => Err(EffectError::Rejected("no funds".to_owned())),
            Behaviour::Fails => Err(EffectError::Unknown("the line went dead".to_owned())),
            Behaviour::Panics => panic!("the host has a bug"),
            Behaviour::Hangs => std::future::pending().await,
        }
    }

    fn timeout(&self, _name: &str) -> Duration {
        Duration::from_millis(50)
    }
}

fn machine(source: &str) -> Machine {
    Machine::from_files([("machine.vsm", source)]).unwrap()
}

async fn hosted(machine: Machine, behaviour: Behaviour, store: &str) -> (Toolbox, Arc<Recorder>) {
    let host = Arc::new(Recorder { behaviour, ..Recorder::default() });
    (Toolbox::builder().machine(machine, host.clone()).open(store).await.unwrap(), host)
}

fn owner() -> Caller {
    Caller::agent("owner")
}

fn paying(confirmation: Answer) -> Scripted {
    saying([filled(r#"{"sum": 5}"#), confirmation])
}

fn instance(report: &Report) -> &str {
    report.text("instance").unwrap()
}

#[tokio::test]
async fn a_channel_takes_a_deploy_to_production_and_only_the_sign_off_is_the_persons() {
    let deploy = Machine::load(concat!(env!("CARGO_MANIFEST_DIR"), "/../machines/deploy.vsm")).unwrap();
    let (toolbox, host) = hosted(deploy, Behaviour::Succeeds, "memory").await;
    let configure = |environment: &str| {
        [
            Answer::call("configure"),
            filled(&format!(r#"{{"environment": "{environment}"}}"#)),
            filled(r#"{"replicas": 2}"#),
        ]
    };
    let sign_off = [Answer::call("sign_off"), filled(r#"{"agree": true}"#)];
    let (apply, finish) = ([Answer::call("apply")], [Answer::call("finish")]);
    let answers = [&configure("Staging")[..], &apply, &configure("Production"), &sign_off, &apply, &finish];
    let mut channel = saying(answers.concat());

    let report = Ask::over(&mut channel, owner()).start(&toolbox, "Deploy").await.unwrap();

    assert_eq!((report.text("status"), report.text("state")), (Some("ended"), Some("Done")), "{report:?}");
    assert_eq!(host.calls().len(), 2);
    assert!(host.calls()[1].contains("Production"));
    let persons = channel.asked.iter().filter(|it| !it.is_for_agent && it.kind == Kind::Survey);
    let fields: Vec<_> = persons.flat_map(|it| &it.form.fields).map(|field| &field.name).collect();
    assert_eq!(fields, ["agree"]);
}

#[tokio::test]
async fn a_wrong_answer_is_asked_again_with_the_reason_in_the_chosen_style() {
    let (toolbox, host) = hosted(machine(PAYOUT), Behaviour::Succeeds, "memory").await;
    let mut channel = saying([filled(r#"{"sum": 500}"#), filled(r#"{"sum": 50}"#), Answer::yes()]);

    Ask::over(&mut channel, owner()).style("german").start(&toolbox, "Payout").await.unwrap();

    assert_eq!(host.calls(), [r#"Payout.send {"sum":50}"#]);
    let [first, again, confirmation] = &channel.asked[..] else { panic!("{:?}", channel.asked) };
    assert!(first.form.schema().to_string().contains("Wie viel?"));
    assert!(again.form.problems().unwrap().contains("100"));
    assert_eq!((confirmation.form.message.as_str(), confirmation.is_for_agent), ("Send 50?", false));
}

#[tokio::test]
async fn nothing_but_a_yes_runs_the_effect() {
    for answer in [Answer::Decline, Answer::Cancel, Answer::Silence, Answer::Unreachable, filled("{}")] {
        let (toolbox, host) = hosted(machine(PAYOUT), Behaviour::Succeeds, "memory").await;
        let report = Ask::over(&mut paying(answer), owner()).start(&toolbox, "Payout").await.unwrap();
        assert_eq!((report.is_ok(), report.text("state")), (false, Some("Open")), "{report:?}");
        assert!(host.calls().is_empty());

        Ask::over(&mut paying(Answer::yes()), owner()).drive(&toolbox, instance(&report)).await.unwrap();
        assert_eq!(host.calls().len(), 1);
    }
}

#[tokio::test]
async fn an_instance_outlives_its_toolbox_and_is_open_only_to_its_owner() {
    let folder = tempfile::tempdir().unwrap();
    let store = format!("sqlite:{}", folder.path().join("store.db").display());
    let (toolbox, _) = hosted(machine(PAYOUT), Behaviour::Succeeds, &store).await;
    let begun = Ask::over(&mut saying([Answer::Cancel]), owner()).start(&toolbox, "Payout").await.unwrap();
    toolbox.close().await;

    let (toolbox, host) = hosted(machine(PAYOUT), Behaviour::Succeeds, &store).await;
    let mut channel = paying(Answer::yes());
    let other = Caller::new("other", ["agent", "user"]);
    let refused = Ask::over(&mut channel, other).drive(&toolbox, instance(&begun)).await.unwrap();
    assert_eq!(refused.text("code"), Some("unknown_instance"));
    let paid = Ask::over(&mut channel, owner()).drive(&toolbox, instance(&begun)).await.unwrap();
    assert_eq!((paid.text("state"), host.calls().len()), (Some("Paid"), 1));
}

#[tokio::test]
async fn an_effect_is_taken_again_only_after_the_host_rejected_it() {
    use Behaviour::{Fails, Hangs, Panics, Rejects};
    for (behaviour, code, calls) in [
        (Rejects, "effect_failed", 2),
        (Fails, "in_doubt", 1),
        (Panics, "in_doubt", 1),
        (Hangs, "in_doubt", 1),
    ] {
        let (toolbox, host) = hosted(machine(PAYOUT), behaviour, "memory").await;
        let first = Ask::over(&mut paying(Answer::yes()), owner()).start(&toolbox, "Payout").await.unwrap();
        assert_eq!(first.text("code"), Some(code), "{behaviour:?}: {first:?}");
        Ask::over(&mut paying(Answer::yes()), owner()).drive(&toolbox, instance(&first)).await.unwrap();
        assert_eq!(host.calls().len(), calls, "{behaviour:?}");
    }
}

#[tokio::test]
async fn only_a_private_channel_is_asked_for_a_secret() {
    let (toolbox, host) = hosted(machine(UNLOCK), Behaviour::Succeeds, "memory").await;
    let mut channel = Scripted::default();
    let waiting = Ask::over(&mut channel, owner()).start(&toolbox, "Unlock").await.unwrap();
    assert_eq!(waiting.text("status"), Some("waiting"));
    assert!(channel.asked.iter().all(|question| question.form.fields.is_empty()));

    let mut channel = saying([filled(r#"{"password": "open sesame"}"#)]);
    let opened = Ask::over_private(&mut channel, owner()).drive(&toolbox, instance(&waiting)).await.unwrap();
    assert_eq!(host.calls(), [r#"Unlock.open {"password":"open sesame"}"#]);
    assert!(!opened.into_json().to_string().contains("sesame"));
}

#[tokio::test]
async fn a_toolbox_does_not_open_with_a_mistake() {
    let with = |source: &str| Toolbox::builder().machine(machine(source), Recorder::default());
    let refuted = PAYOUT.replace("effect send(sum: 1..=100);", "effect send(sum: 1..=100) needs sum < 100;");
    let mistakes = [
        (with(&refuted), "memory", ErrorKind::Refuted, "`Payout` is refuted"),
        (Toolbox::builder(), "memory", ErrorKind::Setup, "no machine"),
        (Toolbox::builder().machine(machine(PAYOUT), ()), "memory", ErrorKind::Setup, "does not bind `send`"),
        (
            with(PAYOUT).machine(machine(PAYOUT), Recorder::default()),
            "memory",
            ErrorKind::Setup,
            "two machines",
        ),
        (with(PAYOUT), "floppy", ErrorKind::Setup, "no store"),
    ];
    for (builder, store, kind, words) in mistakes {
        let error = builder.open(store).await.unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[tokio::test]
async fn the_command_resolves_what_a_rust_host_left_in_doubt() {
    let folder = tempfile::tempdir().unwrap();
    let store = format!("sqlite:{}", folder.path().join("store.db").display());
    let (toolbox, host) = hosted(machine(PAYOUT), Behaviour::Fails, &store).await;
    let doubted = Ask::over(&mut paying(Answer::yes()), owner()).start(&toolbox, "Payout").await.unwrap();

    let arguments = ["resolve", instance(&doubted), "--ok", "null", "--store", &store];
    let resolved = std::process::Command::new(env!("CARGO_BIN_EXE_vsm")).args(arguments).output().unwrap();
    assert!(resolved.status.success(), "{resolved:?}");

    let paid =
        Ask::over(&mut Scripted::default(), owner()).drive(&toolbox, instance(&doubted)).await.unwrap();
    assert_eq!((paid.text("state"), host.calls().len()), (Some("Paid"), 1));
}
