"""The airline's tools as an MCP server on stdio: `python3 server.py DATA_FOLDER`.

It needs only the standard library, so that the example runs with nothing installed.
"""

import inspect
import json
import sys
from pathlib import Path
from typing import Any, get_origin

from tools import TOOLS, Airline

JSON_TYPES = {str: "string", int: "integer", float: "number", list: "array"}
Message = dict[str, Any]


def describe(name: str) -> Message:
    function = getattr(Airline, name)
    _, *parameters = inspect.signature(function).parameters.values()
    properties = {
        parameter.name: {"type": JSON_TYPES[get_origin(parameter.annotation) or parameter.annotation]}
        for parameter in parameters
    }
    return {
        "name": name,
        "description": inspect.getdoc(function),
        "inputSchema": {"type": "object", "properties": properties, "required": list(properties)},
        "annotations": {"readOnlyHint": TOOLS[name] == "reads"},
    }


def call(airline: Airline, name: str, arguments: Message) -> str:
    """As in the benchmark, a failure is an ordinary answer that begins with "Error:"."""
    try:
        answer = getattr(airline, name)(**arguments)
    except Exception as error:
        return f"Error: {error}"
    return answer if isinstance(answer, str) else json.dumps(answer)


def respond(airline: Airline, method: str, params: Message) -> Message:
    result: Message
    if method == "initialize":
        identity = {"name": "airline", "version": "1"}
        result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": identity}
    elif method == "ping":
        result = {}
    elif method == "tools/list":
        result = {"tools": [describe(name) for name in TOOLS]}
    elif method != "tools/call":
        return {"error": {"code": -32601, "message": f"there is no method {method}"}}
    elif params.get("name") in TOOLS:
        text = call(airline, params["name"], params.get("arguments") or {})
        result = {"content": [{"type": "text", "text": text}]}
    else:
        return {"error": {"code": -32602, "message": f"there is no tool {params.get('name')}"}}
    return {"result": result}


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        airline = Airline(Path(sys.argv[1]))
    except (OSError, ValueError) as error:
        sys.exit(f"cannot read the airline's data: {error}")
    for line in filter(bytes.strip, sys.stdin.buffer):
        message = json.loads(line)
        if "id" in message and "method" in message:
            response = respond(airline, message["method"], message.get("params") or {})
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **response}), flush=True)


if __name__ == "__main__":
    main()
