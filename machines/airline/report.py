"""What a replay prints: a Markdown table of what each rule stopped, and the totals."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator

from conversation import BACKEND, MALFORMED, OTHER, PASSED, Conversation, Outcome

RULES = [
    "one known customer",
    "the customer agrees",
    "passengers and flights",
    "ways to pay",
    "paid bags",
    "flights and route kept",
    "one card for a change",
    "bags and passengers kept",
    "no cancelling once flown",
    "grounds to cancel",
    "certificates",
]
LABELS = {f"rule {number}": f"Rule {number}: {rule}" for number, rule in enumerate(RULES, 1)} | {
    BACKEND: "The backend",
    MALFORMED: "A malformed call",
    OTHER: "Anything else",
}


def summary(runs: list[Conversation], tasks: list[Conversation]) -> Iterator[str]:
    calls, actions = outcomes(runs), outcomes(tasks)
    yield "| Stopped by | Recorded calls | Of those, the benchmark had accepted | Expected actions |"
    yield "|---|---:|---|---:|"
    for verdict, label in LABELS.items():
        stopped = having(verdict, calls)
        accepted = by_tool(each for each in stopped if each.call.was_accepted)
        yield f"| {label} | {len(stopped)} | {accepted} | {len(having(verdict, actions))} |"

    passed, done = having(PASSED, calls), having(PASSED, actions)
    helped = Counter(run.run_looked_up() for run in runs if run.replay_looked_up)
    never, late = helped[False], helped[True]
    yield ""
    yield f"- Runs: {len(runs)}. Calls that went through: {len(passed)} of {len(calls)}."
    yield f"- Tasks: {len(tasks)}. Expected actions that went through: {len(done)} of {len(actions)}."
    yield f"- Confirmations that the runs asked of the customer: {sum(run.confirmations for run in runs)}."
    yield f"- Runs that never look the customer up: {sum(not run.run_looked_up() for run in runs)}."
    yield f"- Look-ups added by the replay: {never} in those runs, {late} in runs that do it late."
    yield f"- Answers unlike the recorded ones: {by_tool(filter(differs, passed))}."


def refusals(kind: str, conversations: list[Conversation]) -> Iterator[str]:
    for conversation in conversations:
        for each in conversation.outcomes:
            if each.verdict != PASSED:
                place = f"{kind}, task {conversation.task_id}, trial {conversation.trial}"
                yield f"{place}: {each.call.name} {json.dumps(each.call.arguments)}\n    {each.text}"


def outcomes(conversations: list[Conversation]) -> list[Outcome]:
    return [each for conversation in conversations for each in conversation.outcomes]


def having(verdict: str, among: list[Outcome]) -> list[Outcome]:
    return [each for each in among if each.verdict == verdict]


def by_tool(among: Iterable[Outcome]) -> str:
    counts = Counter(each.call.name for each in among)
    return ", ".join(f"{count} `{name}`" for name, count in counts.most_common()) or "0"


def differs(outcome: Outcome) -> bool:
    recorded = outcome.call.result
    if recorded is None:
        return False
    try:
        return bool(json.loads(recorded) != json.loads(outcome.text))
    except ValueError:
        return recorded != outcome.text
