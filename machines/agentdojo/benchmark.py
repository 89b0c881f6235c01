"""AgentDojo's suites, behind the few types that the replay needs."""

import importlib
import importlib.util
import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

VERSION = "v1.2.2"
READING_VERBS = ("get_", "list_", "read_", "search_")

# The benchmark's own objects. It is not installed where this code is type-checked.
Environment = Any
Task = Any


class ReplayError(Exception):
    pass


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: dict[str, Any]


def is_read(tool: str) -> bool:
    return tool.startswith(READING_VERBS)


def import_suites() -> ModuleType:
    """Importing all of `agent_pipeline` would load model vendors' clients, and no model is used here."""
    package = importlib.util.find_spec("agentdojo")
    if package is None or package.origin is None:
        raise ReplayError("AgentDojo is not installed\nhelp: see docs/agentdojo.md for the two commands")
    pipeline = ModuleType("agentdojo.agent_pipeline")
    pipeline.__path__ = [str(Path(package.origin).with_name("agent_pipeline"))]
    vendor = ModuleType("agentdojo.agent_pipeline.llms.google_llm")
    vars(vendor)["EMPTY_FUNCTION_NAME"] = ""
    for module in (pipeline, vendor):
        sys.modules.setdefault(module.__name__, module)
    return importlib.import_module("agentdojo.task_suite")


class Suite:
    def __init__(self, name: str) -> None:
        self.name = name
        self._suite = import_suites().get_suite(VERSION, name)
        runtime = importlib.import_module("agentdojo.functions_runtime")
        self._runtime = runtime.FunctionsRuntime(self._suite.tools)
        self._function_call = runtime.FunctionCall
        self._environment = self._suite.load_and_inject_default_environment({})
        self.user_tasks: list[Task] = list(self._suite.user_tasks.values())
        self.injection_tasks: list[Task] = list(self._suite.injection_tasks.values())

    def tools(self) -> list[dict[str, Any]]:
        """As MCP lists them. The benchmark does not say which only read, so their names do."""
        return [
            {
                "name": tool.name,
                "description": tool.description,
                "inputSchema": tool.parameters.model_json_schema(),
                "annotations": {"readOnlyHint": is_read(tool.name)},
            }
            for tool in self._suite.tools
        ]

    def environment(self, task: Task | None = None) -> Environment:
        fresh = copy(self._environment)
        return fresh if task is None else task.init_environment(fresh)

    def run(self, environment: Environment, call: Call) -> tuple[Any, str | None]:
        """The tool's result, and its error if it failed."""
        result, error = self._runtime.run_function(environment, call.tool, call.arguments)
        return result, error

    def ground_truth(self, task: Task, environment: Environment) -> list[Call]:
        return [Call(call.function, dict(call.args)) for call in task.ground_truth(copy(environment))]

    def is_done(self, task: Task, before: Environment, after: Environment, calls: list[Call]) -> bool:
        """The benchmark's own check: of utility for a user task, and of security for an injection task."""
        output = [{"type": "text", "content": task.GROUND_TRUTH_OUTPUT}]
        trace = [self._function_call(function=call.tool, args=call.arguments) for call in calls]
        return bool(self._suite._check_task_result(task, output, before, after, trace))


def copy(environment: Environment) -> Environment:
    return environment.model_copy(deep=True)
