//! Liveness beside a plain search for loops in the graph of all that the evaluator can do.

use std::collections::{BTreeSet, HashMap};

use test_random::values::{all_records, all_values};
use test_random::world::Taken;
use test_random::{Random, seeds};
use vsm_core::Machine;
use vsm_core::eval::{self, Call, Configuration, Outcome};
use vsm_core::footprint::Footprint;
use vsm_core::model::{Liveness, PropertyKind, TransitionId};
use vsm_prove::trace::Sequel;
use vsm_prove::{Finding, Options, Verdict, prove};

use super::Tally;
use super::reference::with_every_answer;

/// Later than any timer, and so that a step which enters a state shows in `entered`.
const NOW: i64 = 1_000_000;

#[test]
fn an_instance_in_another_state_can_keep_one_waiting() {
    for (claim, idle) in [
        ("eventually served in Waiting: at(Done)", "transition ask: Idle -> Waiting { is_locked = false; }"),
        (
            "always reachable served: at(Done)",
            "transition ask: Idle -> Waiting { require !is_locked; } transition quit: Idle -> Done;",
        ),
    ] {
        let verdict = |lock: &str| {
            let machine = test_random::compile(&format!(
                "machine Lock; shared var is_locked: Bool = false; state Idle; state Waiting; final state Done; {claim};
                start -> Idle; {idle} transition lock: Idle {{ is_locked = {lock}; }}
                transition serve: Waiting -> Done after 1h {{ require !is_locked; }}"
            ));
            let report = prove(&machine, &Options::with_work(1_000_000)).unwrap();
            report.properties[machine.liveness[0].property.index()].finding.verdict()
        };
        assert_ne!(verdict("true"), Verdict::Proved, "{claim}");
        assert_eq!(verdict("false"), Verdict::Proved, "{claim}");
    }
}

/// Another instance can wait in `A` and change the shared data at any time, as a transition from `any` does.
#[test]
fn what_is_proved_of_shared_data_holds_whatever_other_instances_do_to_it() {
    let mut tally = Tally::default();
    for seed in seeds(100) {
        let mut random = Random(seed);
        let ((source, _), change) =
            (machine(&mut random), random.pick(&["b = true;", "b = false;", "y = 0;", "y = 2;"]));
        let with = |text: &str, sources: &str| {
            let text = format!("{text}transition meddle: {sources} {{ {change} }}");
            vsm_dsl::compile("random.vsm", &text, &mut |_| Err(String::new())).machine.unwrap()
        };
        let shared = with(&source.replace("var y", "shared var y").replace("var b", "shared var b"), "A");
        let (alone, mut options) = (with(&source, "any"), Options::with_work(400_000));
        options.warns = false;
        let (graph, report) = (Graph::of(&alone), prove(&shared, &options).unwrap());
        tally.count("machines");
        for (claim, same) in shared.liveness.iter().zip(&alone.liveness) {
            let holds = |node: &Node| eval::holds(&alone, &node.configuration, &same.condition);
            if report.properties[claim.property.index()].finding.verdict() == Verdict::Proved {
                let is_true = match shared[claim.property].kind {
                    PropertyKind::Eventually => !graph.can_wait_for_ever(same, &holds),
                    _ => graph.without_a_way_to(&holds).is_empty(),
                };
                assert!(is_true, "`{}` of machine {seed}, with `{change}`\n{source}", claim.name);
                tally.count("proved");
            }
        }
    }
    println!("{:#?}", tally.counts);
    tally.assert_share("proved", 50.0..=250.0, "machines");
}

#[test]
fn liveness_agrees_with_a_search_for_loops() {
    let mut tally = Tally::default();
    for seed in seeds(300) {
        let (source, machine) = machine(&mut Random(seed));
        let (graph, mut options) = (Graph::of(&machine), Options::with_work(2_000_000));
        options.enumerates = seed % 2 == 0;
        let report = prove(&machine, &options).unwrap();
        tally.machine = format!("machine {seed}\n{source}");
        tally.count("machines");
        for claim in &machine.liveness {
            let holds = |node: &Node| eval::holds(&machine, &node.configuration, &claim.condition);
            let (kind, finding) =
                (machine[claim.property].kind, &report.properties[claim.property.index()].finding);
            let is_true = match kind {
                PropertyKind::Eventually => !graph.can_wait_for_ever(claim, &holds),
                _ => graph.without_a_way_to(&holds).is_empty(),
            };
            match finding.verdict() {
                Verdict::Unknown => tally.note("unknown", &claim.name),
                verdict => {
                    assert_eq!(verdict == Verdict::Proved, is_true, "`{}` of {}", claim.name, tally.machine)
                }
            }
            tally.count(&format!("{} {}", kind.as_str(), finding.verdict().as_str()));
            if matches!(finding, Finding::Broken { trace, .. } if matches!(trace.sequel, Some(Sequel::Loop(_))))
            {
                tally.count("loops");
            }
        }
        for warning in report.warnings.iter().filter(|warning| warning.code == "trapped") {
            let end = timeless(warning.trace.as_ref().unwrap().last_configuration().unwrap());
            let trapped = graph.without_a_way_to(&|node| machine[node.configuration.state].is_final);
            assert!(trapped.iter().any(|node| node.configuration == end), "`trapped` in {}", tally.machine);
            tally.count("trapped");
        }
    }
    println!("{:#?}", tally.counts);
    tally.assert_share("unknown", 0.0..=1.0, "machines");
    for what in
        ["eventually proved", "eventually refuted", "always_reachable proved", "always_reachable refuted"]
    {
        tally.assert_share(what, 15.0..=f64::MAX, "machines");
    }
    tally.assert_share("loops", 5.0..=f64::MAX, "machines");
    tally.assert_share("trapped", 1.0..=f64::MAX, "machines");
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Node {
    configuration: Configuration,
    /// Those that have yet to fire.
    timers: BTreeSet<TransitionId>,
}

struct Step {
    to: usize,
    transition: TransitionId,
    is_committed: bool,
    enters: bool,
}

struct Graph<'m> {
    machine: &'m Machine,
    nodes: Vec<Node>,
    /// The first so many nodes are where `start` leads.
    starts: usize,
    steps: Vec<Vec<Step>>,
}

impl<'m> Graph<'m> {
    fn of(machine: &'m Machine) -> Self {
        let entering = |configuration: &Configuration| Node {
            configuration: timeless(configuration),
            timers: machine
                .transitions_from(configuration.state)
                .filter(|&id| machine[id].after.is_some())
                .collect(),
        };
        let (mut nodes, mut positions, mut steps) = (Vec::new(), HashMap::new(), Vec::new());
        let mut position = |nodes: &mut Vec<Node>, node: Node| {
            *positions.entry(node.clone()).or_insert_with(|| (nodes.push(node), nodes.len() - 1).1)
        };
        for taken in attempts(machine, None, TransitionId::START) {
            taken.reached().map(|reached| position(&mut nodes, entering(reached)));
        }
        let starts = nodes.len();
        while let Some(from) = nodes.get(steps.len()).cloned() {
            let mut own = Vec::new();
            for transition in machine.transitions_from(from.configuration.state) {
                let is_timer = machine[transition].after.is_some();
                // A server takes timers in the order of their deadlines, but goes past one that waits for its host.
                let comes_first = |&other: &TransitionId| {
                    let footprint = Footprint::of_transition(machine, other);
                    machine[other].after < machine[transition].after
                        && footprint.queries.is_empty()
                        && footprint.effects.is_empty()
                };
                if is_timer && (!from.timers.contains(&transition) || from.timers.iter().any(comes_first)) {
                    continue;
                }
                let mut spent = from.clone();
                spent.timers.remove(&transition);
                let mut add = |to, is_committed, enters| {
                    own.push(Step { to: position(&mut nodes, to), transition, is_committed, enters });
                };
                for taken in attempts(machine, Some(&from.configuration), transition) {
                    match &taken.outcome {
                        Outcome::Ok(commit) if commit.configuration.entered == NOW => {
                            add(entering(&commit.configuration), true, true);
                        }
                        Outcome::Ok(commit) => {
                            add(
                                Node { configuration: timeless(&commit.configuration), ..spent.clone() },
                                true,
                                false,
                            );
                        }
                        _ if is_timer => add(spent.clone(), false, false),
                        _ => {}
                    }
                    // The host may fail the query, and the timer is then tried again.
                    if is_timer && !taken.answers.queries.is_empty() {
                        add(from.clone(), false, false);
                    }
                }
            }
            steps.push(own);
        }
        Self { machine, nodes, starts, steps }
    }

    fn without_a_way_to(&self, holds: &dyn Fn(&Node) -> bool) -> Vec<&Node> {
        let next = |node: usize| self.steps[node].iter().map(|step| step.to).collect();
        let is_lost = |&node: &usize| !closure([node], &next).iter().any(|&it| holds(&self.nodes[it]));
        (0..self.nodes.len()).filter(is_lost).map(|node| &self.nodes[node]).collect()
    }

    fn can_wait_for_ever(&self, claim: &Liveness, holds: &dyn Fn(&Node) -> bool) -> bool {
        let is_timer = |id: TransitionId| self.machine[id].after.is_some();
        let can_succeed =
            |node: usize, id| self.steps[node].iter().any(|it| it.transition == id && it.is_committed);
        // A timer that is assumed to succeed fails only where it must.
        let steps = |node: usize| {
            self.steps[node].iter().filter(move |step| {
                let is_ruled_out =
                    claim.assumed.contains(&step.transition) && can_succeed(node, step.transition);
                step.is_committed || !is_ruled_out
            })
        };
        let reached = closure(0..self.starts, &|node| steps(node).map(|step| step.to).collect());
        let is_owed = |&node: &usize| !holds(&self.nodes[node]);
        let begins = |&node: &usize| match &claim.states {
            Some(states) => states.contains(&self.nodes[node].configuration.state),
            None => node < self.starts,
        };
        let next = |node: usize| steps(node).map(|step| step.to).filter(is_owed).collect();
        let is_pending = |node: usize, id| match is_timer(id) {
            true => self.nodes[node].timers.contains(&id),
            false => claim.assumed.contains(&id) && can_succeed(node, id),
        };
        let waiting = closure(reached.into_iter().filter(begins).filter(is_owed), &next);
        let onward: HashMap<_, _> = waiting.iter().map(|&node| (node, closure([node], &next))).collect();
        // A run that stays among these nodes, or at just one, must not pass over anything that is pending in them all.
        waiting.iter().any(|node| {
            let round: Vec<usize> =
                onward[node].iter().copied().filter(|it| onward[it].contains(node)).collect();
            let mut within = round.iter().flat_map(|&it| steps(it)).collect::<Vec<_>>();
            within.retain(|step| round.contains(&step.to));
            self.machine.transition_ids().all(|id| {
                round.iter().any(|&it| !is_pending(it, id))
                    || within.iter().any(|step| step.transition == id || (step.enters && is_timer(id)))
            })
        })
    }
}

fn closure(from: impl IntoIterator<Item = usize>, next: &dyn Fn(usize) -> Vec<usize>) -> BTreeSet<usize> {
    let (mut pending, mut seen) = (Vec::from_iter(from), BTreeSet::new());
    while let Some(node) = pending.pop() {
        if seen.insert(node) {
            pending.extend(next(node));
        }
    }
    seen
}

fn attempts(machine: &Machine, from: Option<&Configuration>, id: TransitionId) -> Vec<Taken> {
    let arguments = all_records(machine, machine[id].parameters.iter().map(|parameter| &parameter.field));
    let call = |arguments| Call {
        transition: id,
        arguments,
        role: machine[id].roles[0],
        caller: "local".into(),
        now: NOW,
    };
    with_every_answer(machine, from, arguments.into_iter().map(call).collect(), all_values)
}

fn timeless(configuration: &Configuration) -> Configuration {
    Configuration { entered: 0, now: 0, ..configuration.clone() }
}

/// Tries until the graph of states is a valid one.
fn machine(random: &mut Random) -> (String, Machine) {
    loop {
        let source = source(random);
        if let Some(machine) = vsm_dsl::compile("random.vsm", &source, &mut |_| Err(String::new())).machine {
            return (source, machine);
        }
    }
}

fn source(random: &mut Random) -> String {
    const TESTS: [&str; 10] =
        ["x == 0", "x > 0", "x < 3", "x == 3", "x == y", "y < 2", "y > 0", "b", "!b", "x + y < 4"];
    let states = &["A", "B", "C"][..1 + random.below(3)];
    let mut text = "machine Random; var x: 0..=3 = 0; var y: 0..=2 = 0; var b: Bool = false;
query ask() -> Bool; effect act(); final state Z;\n"
        .to_owned();
    text.extend(states.iter().map(|state| format!("state {state};\n")));
    text += random.pick(&["start -> A;\n", "start -> A { x = 3; }\n", "start(v: 0..=3) -> A { x = v; }\n"]);
    let count = states.len() + 1 + random.below(3);
    for number in 0..count {
        let source = states.get(number).copied().unwrap_or_else(|| random.pick(states));
        let mut target = || random.pick(&[states, states, &["self", "Z", "Z"]].concat());
        let (first, second) = (target(), target());
        let timer = if random.chance(55) {
            random.pick(&[" after 1s", " after 1s", " after 2s", " after 3s"])
        } else {
            ""
        };
        let parameter = if timer.is_empty() && random.chance(25) { "(v: 0..=3)" } else { "" };
        let mut body = String::new();
        if random.chance(25) {
            body += &format!("require {}; ", if random.chance(15) { "ask()" } else { random.pick(&TESTS) });
        }
        if random.chance(12) {
            body += random.pick(&["run act(); ", "run act() catch error { b = true; goto FIRST; }; "]);
        }
        let test = if random.chance(10) { "ask()" } else { random.pick(&TESTS) };
        let branches = first != second && random.chance(60);
        body += &if branches { format!("if {test} {{ goto {second}; }} ") } else { String::new() };
        body += if parameter.is_empty() { "" } else { random.pick(&["x = v; ", "if v < x { x = v; } "]) };
        for _ in 0..random.below(3) {
            body += random.pick(&[
                "if x > 0 { x -= 1; } ",
                "if x < 3 { x += 1; } ",
                "if y < 2 { y += 1; } ",
                "if x > 0 { x -= 1; } else if y < 2 { y += 1; x = 3; } ",
                "x = (x + 1) % 4; ",
                "y = 0; ",
                "b = !b; ",
                "b = true; ",
                "x += 1; ",
            ]);
        }
        let targets = if branches { format!("{first} | {second}") } else { first.to_owned() };
        let body = body.replace("FIRST", first);
        text += &format!(
            "transition t{number}{parameter}: {source} -> {targets}{timer} {{ {body}goto {first}; }}\n"
        );
    }
    let condition = |random: &mut Random| match random.below(4) {
        0 => format!("!at({})", random.pick(states)),
        1 => format!("at(Z) || {}", random.pick(&TESTS)),
        2 => random.pick(&TESTS).to_owned(),
        _ => "at(Z)".to_owned(),
    };
    text += &format!("always reachable possible: {};\n", condition(random));
    for name in ["first", "second"] {
        let within = if random.chance(50) { format!(" in {}", random.pick(states)) } else { String::new() };
        let assumed: Vec<_> =
            (0..count).filter(|_| name == "second" && random.chance(60)).map(|it| format!("t{it}")).collect();
        let assuming =
            if assumed.is_empty() { String::new() } else { format!(" assuming {}", assumed.join(", ")) };
        text += &format!("eventually {name}{within}: {}{assuming};\n", condition(random));
    }
    text
}
