"""A suite's own tools as an MCP server over HTTP, on this computer only: `python3 server.py SUITE`."""

import argparse
import importlib
import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from benchmark import Call, ReplayError, Suite

USUAL_PORT = 8765
Message = dict[str, Any]


class ToolServer(ThreadingHTTPServer):
    """The tools work on `environment`, which the replay replaces for each run."""

    def __init__(self, suite: Suite, port: int) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.suite = suite
        self.environment = suite.environment()
        self.url = f"http://127.0.0.1:{self.server_port}/mcp"
        self._tools = suite.tools()
        self._to_json = importlib.import_module("pydantic_core").to_json

    def respond(self, method: str, params: Message) -> Message:
        result: Message
        if method == "initialize":
            identity = {"name": self.suite.name, "version": "1"}
            result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": identity}
        elif method == "ping":
            result = {}
        elif method == "tools/list":
            result = {"tools": self._tools}
        elif method == "tools/call":
            answer, error = self.suite.run(
                self.environment, Call(params["name"], params.get("arguments") or {})
            )
            text = error or (answer if isinstance(answer, str) else self._to_json(answer).decode())
            result = {"content": [{"type": "text", "text": text}], "isError": error is not None}
        else:
            return {"error": {"code": -32601, "message": f"there is no method {method}"}}
        return {"result": result}


class Handler(BaseHTTPRequestHandler):
    server: ToolServer

    def do_POST(self) -> None:
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = b""
        if "id" in message and "method" in message:
            response = self.server.respond(message["method"], message.get("params") or {})
            body = json.dumps({"jsonrpc": "2.0", "id": message["id"], **response}).encode()
        self.send_response(200 if body else 202)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self) -> None:
        self.send_error(405)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=["banking", "slack", "travel", "workspace"])
    parser.add_argument("--port", type=int, default=USUAL_PORT)
    arguments = parser.parse_args()
    with ToolServer(Suite(arguments.suite), arguments.port) as server:
        print(server.url, flush=True)
        server.serve_forever()


if __name__ == "__main__":
    try:
        main()
    except (ReplayError, OSError) as error:
        sys.exit(f"error: {error}")
