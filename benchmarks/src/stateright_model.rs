//! tests/cases/protocols/two_phase.vsm with N = 8 as a Stateright model. Its states are small and never allocate.

use stateright::{Checker, Model, Property};

const PARTICIPANTS: usize = 8;

struct TwoPhase;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Configuration {
    coordinator: Coordinator,
    phases: [Phase; PARTICIPANTS],
    /// Sets of participants, a bit each.
    voted: u8,
    counted: u8,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(u8)]
enum Coordinator {
    #[default]
    Collecting,
    CommitSent,
    AbortSent,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(u8)]
enum Phase {
    #[default]
    Working,
    Prepared,
    Committed,
    Aborted,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Action {
    CountVote(usize),
    Decide(Coordinator),
    Prepare(usize),
    Become(usize, Phase),
}

/// Prints the number of states, if the invariant holds in all of them.
pub fn check(threads: usize) -> anyhow::Result<()> {
    let checker = TwoPhase.checker().threads(threads).spawn_bfs().join();
    anyhow::ensure!(checker.discoveries().is_empty(), "the invariant is broken");
    println!("{}", checker.unique_state_count());
    // Freeing the states one by one is not part of checking them.
    std::process::exit(0)
}

impl Model for TwoPhase {
    type State = Configuration;
    type Action = Action;

    fn init_states(&self) -> Vec<Configuration> {
        vec![Configuration::default()]
    }

    fn actions(&self, state: &Configuration, actions: &mut Vec<Action>) {
        if state.coordinator == Coordinator::Collecting {
            actions.extend((state.counted == u8::MAX).then_some(Action::Decide(Coordinator::CommitSent)));
            actions.push(Action::Decide(Coordinator::AbortSent));
        }
        for (rm, phase) in state.phases.into_iter().enumerate() {
            if phase == Phase::Working {
                actions.extend([Action::Prepare(rm), Action::Become(rm, Phase::Aborted)]);
            }
            actions.extend(match state.coordinator {
                Coordinator::Collecting => (state.voted >> rm & 1 == 1).then_some(Action::CountVote(rm)),
                Coordinator::CommitSent => Some(Action::Become(rm, Phase::Committed)),
                Coordinator::AbortSent => Some(Action::Become(rm, Phase::Aborted)),
            });
        }
    }

    fn next_state(&self, state: &Configuration, action: Action) -> Option<Configuration> {
        let mut next = *state;
        match action {
            Action::CountVote(rm) => next.counted |= 1 << rm,
            Action::Decide(decision) => next.coordinator = decision,
            Action::Prepare(rm) => (next.phases[rm], next.voted) = (Phase::Prepared, next.voted | 1 << rm),
            Action::Become(rm, phase) => next.phases[rm] = phase,
        }
        // A step that changes nothing needs no look-up.
        (next != *state).then_some(next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![Property::always("consistent", |_, state: &Configuration| {
            !(state.phases.contains(&Phase::Committed) && state.phases.contains(&Phase::Aborted))
        })]
    }
}
