"""A small agent that answers questions about a folder, on any OpenAI-compatible server.

    python agent.py --base-url http://localhost:8080/v1 --model qwen3-8b --context-window 32768 ~/src/project

It reads one question per line. It keeps no history of its own, so `--session NAME` goes on where it left off.
"""

import argparse
import json
import os
import sys
from itertools import islice
from pathlib import Path
from typing import Any

import openai

from sidecar_client import Client, Model, Session, SidecarError, completer
from sidecar_protocol import Compaction

SYSTEM = "You answer questions about the files in one folder. Read before you answer, and be brief."
PAGE_LINES, LINE_CHARS, MOST_STEPS = 200, 500, 50


def tool(name: str, description: str, **properties: str) -> dict[str, Any]:
    types = {key: {"type": kind} for key, kind in properties.items()}
    parameters = {"type": "object", "properties": types, "required": ["path"]}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


TOOLS = [
    tool("list_files", "List a folder. The top one is '.'.", path="string"),
    tool("read_file", f"Read {PAGE_LINES} lines of a file, from first_line on.", path="string", first_line="integer"),
]


def run_tool(folder: Path, name: str, arguments: str) -> str:
    """A bad call is the model's mistake, so the model is told."""
    try:
        given = json.loads(arguments)
        path = (folder / given["path"]).resolve()  # Follows links, so none leads out.
        if not path.is_relative_to(folder):
            return "Error: that path is outside the folder."
        if name == "list_files":
            return "\n".join(sorted(each.name + "/" * each.is_dir() for each in path.iterdir())) or "It is empty."
        if name != "read_file":
            return f"Error: there is no tool named {name}."
        if not path.is_file():
            return "Error: that is not a file."
        skipped = max(int(given.get("first_line", 1)) - 1, 0)
        with path.open(encoding="utf-8", errors="replace") as file:
            lines = islice(enumerate(file, 1), skipped, skipped + PAGE_LINES)
            return "\n".join(f"{number} {line.rstrip()[:LINE_CHARS]}" for number, line in lines) or "No such lines."
    except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
        return f"Error: {error!r}"


def answer(question: str, session: Session, llm: openai.OpenAI, folder: Path, max_tokens: int) -> str:
    tools = TOOLS + session.recall_tools()
    session.append([{"role": "user", "content": question}])
    for _ in range(MOST_STEPS):
        reply = session.send(llm.chat.completions.create, system=SYSTEM, tools=tools, max_tokens=max_tokens)
        message = reply.choices[0].message
        session.append([message])
        if not message.tool_calls:
            return str(message.content or "")
        for call in (each for each in message.tool_calls if each.type != "custom"):
            name, arguments = call.function.name, call.function.arguments
            note(f"{name} {arguments}")
            result = session.recall(name, arguments) or run_tool(folder, name, arguments)
            session.append([{"role": "tool", "tool_call_id": call.id, "content": result}])
    return f"I stopped after {MOST_STEPS} steps."


def printable(text: str) -> str:
    return "".join(each for each in text if each.isprintable() or each in "\n\t")


def note(text: str) -> None:
    print(f"[{printable(text)}]", file=sys.stderr)


def note_compaction(record: Compaction) -> None:
    if record.status == "completed":
        note(f"compacted by {record.strategy}: {record.before} -> {record.after} tokens")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="all that the agent may read")
    parser.add_argument("--base-url", required=True, help="the server, which is sent what the agent reads")
    parser.add_argument("--model", required=True)
    parser.add_argument("--context-window", type=int, required=True)
    parser.add_argument("--max-output-tokens", type=int, default=1024)
    parser.add_argument("--api-key-env", metavar="NAME", help="the variable that holds the key; by default, no key")
    parser.add_argument("--session", metavar="NAME", help="the session to create or go on with")
    given = parser.parse_args()
    folder = given.folder.resolve()
    if not folder.is_dir():
        parser.error(f"{given.folder} is not a folder")
    if given.api_key_env and not os.environ.get(given.api_key_env):
        parser.error(f"{given.api_key_env} is not set")

    llm = openai.OpenAI(base_url=given.base_url, api_key=os.environ[given.api_key_env] if given.api_key_env else "none")
    model = Model(given.model, given.context_window, given.max_output_tokens)
    with Client(complete=completer(llm.chat.completions.create, cap="max_tokens")) as client:
        client.on("session/compaction", note_compaction)
        session = client.open(given.session, dialect="openai-chat", model=model, workspace=folder)
        note(f"session {session.id}")
        for question in filter(None, map(str.strip, sys.stdin)):
            print(printable(answer(question, session, llm, folder, model.max_output_tokens)), flush=True)


if __name__ == "__main__":
    try:
        main()
    except (SidecarError, openai.OpenAIError) as error:
        sys.exit(f"agent: {printable(str(error))}")
    except KeyboardInterrupt:
        sys.exit(130)
