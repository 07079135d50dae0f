"""Print how Python renders each chat template in a folder, for the test `real_templates_render_as_in_python`.

Needs jinja2. usage: jinja_references.py FOLDER > renderings.json
"""

import json
import sys
from datetime import datetime
from itertools import product
from pathlib import Path
from typing import Any, NoReturn

from jinja2.sandbox import ImmutableSandboxedEnvironment

PROPERTIES = {
    "path": {"type": "string", "description": 'A <file> & it\'s "name", 中文'},
    "mode": {"type": "string", "enum": ["a", "b"]},
    "rate": {"type": ["number", "null"], "minimum": 1e-7, "default": 2.0},
    "rows": {"type": "array", "items": {"type": "object", "properties": {"ok": {"type": "boolean"}}}},
}
TOOL = {
    "name": "save",
    "description": "Saves.\nTwice.",
    "parameters": {"type": "object", "properties": PROPERTIES, "required": ["path"]},
}
ARGUMENTS = {"path": "a\n'é'", "rate": 0.5, "rows": [{"ok": True, "not": None}], "flag": False}
SYSTEM, USER = {"role": "system", "content": "Be brief."}, {"role": "user", "content": " Hello, 世界 🦀\n"}
CALL = {"id": "call00001", "type": "function", "function": {"name": "save", "arguments": ARGUMENTS}}
CALLING = {"role": "assistant", "content": "", "tool_calls": [CALL]}
RESULT = {"role": "tool", "tool_call_id": "call00001", "name": "save", "content": "Saved <it>."}
ANSWER = {"role": "assistant", "content": "<think>\nHm.\n</think>\n\nDone."}
CONVERSATIONS: list[list[dict[str, Any]]] = [
    [USER],
    [SYSTEM, USER],
    [SYSTEM, USER, ANSWER, USER],
    [SYSTEM, USER, SYSTEM, USER],
    [USER, CALLING, RESULT],
    [USER, {**CALLING, "content": "First.", "tool_calls": [CALL, CALL]}, RESULT, RESULT],
    [SYSTEM, USER, CALLING, RESULT, ANSWER, USER],
]


def refuse(message: str) -> NoReturn:
    raise ValueError(message)


def render(source: str, context: dict[str, Any]) -> str | None:
    """As transformers does. Its `generation` tag only marks a span, as a true `if` would."""
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = lambda value, **options: json.dumps(value, **{"ensure_ascii": False, **options})
    environment.globals.update(raise_exception=refuse, strftime_now=datetime.now().strftime)
    template = environment.from_string(
        source.replace(" generation %", " if true %").replace(" endgeneration", " endif")
    )
    try:
        return str(template.render(**context, bos_token="<s>", eos_token="</s>", add_generation_prompt=True))
    except Exception:
        return None


def main() -> None:
    cases = []
    tool_lists = [None, [{"type": "function", "function": TOOL}]]
    for path, messages, tools, reasons in product(
        sorted(Path(sys.argv[1]).glob("*.jinja")), CONVERSATIONS, tool_lists, [False, True]
    ):
        context = {"messages": messages, "tools": tools, "enable_thinking": reasons}
        cases.append({"path": str(path.resolve()), **context, "text": render(path.read_text(), context)})
    json.dump(cases, sys.stdout)


if __name__ == "__main__":
    main()
