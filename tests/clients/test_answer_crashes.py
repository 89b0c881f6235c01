"""A person's yes is cut off at random points, and the server lives.

`VSM_CUT_ANSWERS` says, for each store, how many `vsm answer` are killed, and how many requests are dropped.
"""

import json
import math
import os
import random
import re
import signal
import socket
import subprocess
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Event
from urllib.parse import urlencode, urljoin, urlsplit

import httpx2
import pytest

from support.web import StatelessClient, hidden_fields, listening
from support.workspace import FIXTURES, PATIENCE, VSM, eventually

CUT_ANSWERS = int(os.environ.get("VSM_CUT_ANSWERS", "40"))
SERVINGS = [(transport, tools) for transport in ["stdio", "http"] for tools in ["plain", "gate"]]
CUSTOMERS = 2
PHASES = {
    "killed": ["before the intent", "before the effect", "during the effect", "after the effect"],
    "dropped": ["before the request's end", "before the effect", "during the effect", "after the effect"],
}
# A cut may miss the phase that it aims at, but not this many times.
MOST_MISSES = 100


class Booking:
    """One question, and how far the host has got with its effect."""

    def __init__(self, token, is_held, duration):
        self.token, self.is_held, self.duration = token, is_held, duration
        self.receipt = f"R-{uuid.uuid4()}"
        self.has_begun, self.has_ended, self.is_cut = Event(), Event(), Event()

    def perform(self):
        self.has_begun.set()
        if self.is_held:
            self.is_cut.wait(PATIENCE)
        time.sleep(self.duration)
        self.has_ended.set()
        return self.receipt

    def phase(self):
        if self.has_ended.is_set():
            return "after the effect"
        return "during the effect" if self.has_begun.is_set() else "before the effect"

    def wait_for(self, phase):
        event = {"during the effect": self.has_begun, "after the effect": self.has_ended}.get(phase)
        assert not event or event.wait(PATIENCE), f"{self.token} never reached the host"


class Customer:
    """An agent that cannot ask, and its person, who answers in a terminal or a browser."""

    def __init__(self, name, server, is_gate, workspace, bookings):
        self.name, self.random = name, random.Random(name)
        self.server, self.workspace, self.bookings = server, workspace, bookings
        self.instance = None if is_gate else server.call("booking_start")
        self.browser = httpx2.Client(timeout=PATIENCE, trust_env=False)
        self.cuts = {cut: Counter() for cut in PHASES}
        self.events = Counter()

    def work(self, quota):
        with self.browser, ThreadPoolExecutor(2) as self.rivals:
            for _ in range(2 * quota + MOST_MISSES + quota // 2):
                unfinished = [cut for cut in PHASES if self.cuts[cut].total() < quota or self.missing(cut)]
                if not unfinished:
                    return
                cut = self.random.choice(unfinished)
                self.book(cut, self.random.choice(self.missing(cut) or PHASES[cut]))
        raise AssertionError(f"too few cuts landed: {self.cuts}")

    def missing(self, cut):
        return [phase for phase in PHASES[cut] if not self.cuts[cut][phase]]

    def book(self, cut, aim):
        self.events["questions"] += 1
        token = f"{self.name}-{self.events['questions']}"
        booking = Booking(token, aim == "during the effect", self.random.uniform(0, 0.01))
        self.bookings[token] = booking
        asked = self.call(token)
        assert asked.get("code") == "awaiting_person", asked
        self.url = re.search(r"http://[^ ,]+", asked.get("url", asked["message"]))[0]
        self.question, self.form = self.url.split("/")[-1], self.open_form()

        rivals = {
            "second click": self.click,
            "second answer": self.answer,
            "early repeat": lambda: self.call(token),
        }
        chosen = [name for name in rivals if self.random.random() < 0.2]
        racing = {
            name: self.rivals.submit(after, self.random.uniform(0, 0.05), rivals[name]) for name in chosen
        }
        try:
            phase = self.kill_answer(booking, aim) if cut == "killed" else self.drop_request(booking, aim)
        finally:
            booking.is_cut.set()
        self.cuts[cut].update([phase] if phase else [])
        self.events.update(chosen)
        early = {name: rival.result() for name, rival in racing.items()}.get("early repeat")

        result = early if early and early["outcome"] == "ok" else self.see_through(booking)
        assert result["reply"] == booking.receipt, (token, cut, phase, result)
        self.instance = self.instance and result

    def see_through(self, booking):
        """The person says yes again if they are still asked, and the agent repeats its call."""
        has_begun = booking.has_begun.is_set()
        if any(question["id"] == self.question for question in self.workspace.listing("pending")):
            assert not has_begun, f"{booking.token} has reached the host, and is still asked about"
            self.events["answered again"] += 1
            self.random.choice([self.click, self.answer])()

        def repeat():
            result = self.call(booking.token)
            assert result.get("code", result["outcome"]) in ["ok", "busy"], (booking.token, result)
            return result["outcome"] == "ok" and result

        return eventually(repeat)

    def call(self, token):
        if not self.instance:
            return self.server.call("book", token=token)
        place = {name: self.instance[name] for name in ["instance", "revision"]}
        return self.server.call("booking_book", token=token, **place)

    def open_form(self):
        if not self.browser.cookies:
            code = self.workspace.operate("login").stdout.strip()
            self.browser.post(urljoin(self.url, "sign-in"), data={"credential": code})
        return hidden_fields(self.browser.get(self.url).raise_for_status().text) | {"value.confirm": "true"}

    def click(self):
        page = self.browser.post(self.url, data=self.form)
        assert page.status_code == 303, page.text

    def answer(self):
        answered = self.workspace.operate("answer", self.question, "--yes")
        assert answered.returncode in [0, 1], answered.stderr

    def kill_answer(self, booking, aim):
        """Gives the phase in which the kill landed, or `None` if the process had ended."""
        store = self.workspace.store
        with subprocess.Popen(
            [VSM, "answer", self.question, "--yes", "--store", store, "--log-level", "info"],
            cwd=self.workspace.folder,
            env=self.workspace.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                has_intent = aim == "before the effect" and any(" intent " in line for line in process.stderr)
                booking.wait_for(aim)
                time.sleep(self.random.uniform(0, 0.06 if aim == "before the intent" else 0.01))
            finally:
                process.kill()
            phase, log = booking.phase(), process.stderr.read()
        assert "panicked" not in log, log
        if phase == "before the effect" and not has_intent and " intent " not in log:
            phase = "before the intent"
        return phase if process.returncode == -signal.SIGKILL else None

    def drop_request(self, booking, aim):
        """Sends Yes, and closes the connection without reading from it. Gives the phase in which it did."""
        address, body = urlsplit(self.url), urlencode(self.form, doseq=True)
        cookies = "; ".join(f"{name}={value}" for name, value in self.browser.cookies.items())
        request = (
            f"POST {address.path} HTTP/1.1\r\nHost: {address.netloc}\r\nCookie: {cookies}\r\n"
            f"Content-Type: application/x-www-form-urlencoded\r\nContent-Length: {len(body)}\r\n\r\n{body}"
        ).encode()
        with socket.create_connection((address.hostname, address.port)) as connection:
            if aim == "before the request's end":
                connection.sendall(request[: self.random.randrange(len(request))])
                return aim
            connection.sendall(request)
            booking.wait_for(aim)
            # The server's first steps are quick, so short waits must be as likely as long ones.
            time.sleep(0.02 * self.random.random() ** 3)
            return booking.phase()


def after(seconds, act):
    time.sleep(seconds)
    return act()


@pytest.mark.parametrize(("transport", "tools"), SERVINGS)
def test_one_yes_is_one_effect_and_the_agent_gets_its_result(workspace, host, serve, store, transport, tools):
    machine, flags = FIXTURES / "booking.vsm", ["--gate"] * (tools == "gate")
    bookings = {}
    host.answer = lambda token: bookings[token].perform()
    with ExitStack() as stack:
        if transport == "http":
            server = StatelessClient(stack.enter_context(listening(workspace, machine, *flags)))
        else:
            server = serve("--inbox", "127.0.0.1:0", *flags, machine=machine)
        names = [f"{store}-{transport}-{tools}-{number}" for number in range(CUSTOMERS)]
        customers = [Customer(name, server, tools == "gate", workspace, bookings) for name in names]
        quota = math.ceil(CUT_ANSWERS / len(SERVINGS) / CUSTOMERS)
        with ThreadPoolExecutor(CUSTOMERS) as pool:
            list(pool.map(lambda customer: customer.work(quota), customers))

        assert host.counts() == dict.fromkeys(bookings, 1)
        instances = workspace.listing("instances")
        assert sum(instance["data"]["booked"] for instance in instances) == len(bookings)
        assert [instance for instance in instances if instance["effect"]] == []
        assert workspace.listing("pending") == []
        replay = workspace.operate("replay", "--all")
        assert replay.returncode == 0, replay.stdout + replay.stderr

    cuts = {cut: dict(sum((customer.cuts[cut] for customer in customers), Counter())) for cut in PHASES}
    events = dict(sum((customer.events for customer in customers), Counter()))
    print(f"{store}, {transport}, {tools}: {json.dumps(cuts | {'events': events})}")
