"""Many callers spend one shared budget, on two replicas that are killed at random."""

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor

from support.workspace import FIXTURES, PATIENCE

CALLERS = 64
BUDGET = 150
MACHINE = FIXTURES / "budget.vsm"


def spend(name, replicas):
    """Pays until the budget is spent, and gives the tokens of the payments that were acknowledged."""
    chance, paid = random.Random(name), []

    def see_through(tool, **arguments):
        # Each caller waits its turn behind all the others, and behind each doubt.
        deadline = time.monotonic() + 5 * PATIENCE
        while time.monotonic() < deadline:
            result = chance.choice(replicas).send(tool, **arguments).result(5 * PATIENCE)
            if result.get("code", result["outcome"]) not in {"lost", "in_doubt", "busy"}:
                return result
            time.sleep(chance.uniform(0.05, 0.3))
        raise AssertionError(f"{name} never got through: {result}")

    instance = see_through("budget_start", spender=name)["instance"]
    for number in range(10 * BUDGET):
        token = f"{name}-{number}"
        revision = see_through("vsm_status", instance=instance)["revision"]
        result = see_through(
            "budget_pay", instance=instance, revision=revision, token=token, request_id=token
        )
        assert result["data"]["recent"]["sum"] == result["data"]["spent"] <= BUDGET, result
        match result.get("code", result["outcome"]):
            case "ok":
                paid.append(token)
            case "guard":
                break
            case code:
                assert code == "effect_failed", result
    return paid


def settle_doubts(workspace, host):
    """Does an operator's work, and says how many doubts there were."""
    in_doubt = workspace.listing("instances", "--in-doubt")
    for instance in in_doubt:
        happened = host.has_performed(instance["effect"]["args"]["token"])
        outcome = ["--ok", "null"] if happened else ["--err", "it never arrived"]
        resolved = workspace.operate("resolve", instance["instance"], *outcome)
        assert (json.loads(resolved.stdout)["outcome"] == "ok") == happened, resolved.stderr
    return len(in_doubt)


def test_a_shared_budget_is_never_passed_and_all_of_it_is_spent(workspace, host, serve, store):
    replicas = [serve(machine=MACHINE) for _ in range(2)]
    for replica in replicas:
        assert replica.call("vsm_status", instance="none")["code"] == "unknown_instance"
    chance, kills, doubts = random.Random(store), 0, 0
    with ThreadPoolExecutor(CALLERS) as pool:
        spenders = [pool.submit(spend, f"caller{number}", replicas) for number in range(CALLERS)]
        next_kill = 0
        while not all(spender.done() for spender in spenders):
            time.sleep(0.1)
            doubts += settle_doubts(workspace, host)
            # Kills go by the payments made, so that their number does not depend on the computer's speed.
            if next_kill <= len(host.counts()) < BUDGET:
                victim = chance.randrange(len(replicas))
                replicas[victim].kill()
                replicas[victim] = serve(machine=MACHINE)
                kills, next_kill = kills + 1, len(host.counts()) + chance.randint(3, 15)
    paid = [token for spender in spenders for token in spender.result()]

    assert host.counts() == dict.fromkeys(paid, 1)
    assert len(paid) == BUDGET and kills >= 3
    assert not workspace.listing("instances", "--in-doubt")
    data = {row["variable"]: row for row in workspace.listing("data")}
    assert data["spent"]["value"] == len(data["recent"]["value"]) == BUDGET
    shares = workspace.listing("data", data["shares"]["holder"], "shares")
    assert sum(share["value"] for share in shares) == BUDGET
    replay = workspace.operate("replay", "--all")
    assert replay.returncode == 0, replay.stdout + replay.stderr
    print(f"{store}: {kills} kills, {doubts} doubts, {len(shares)} callers paid")
