use super::*;
use serde_json::json;

const FILES: [(&str, &str); 7] = [
    ("README.md", "# todo\n\n    python3 -m todo.cli add TITLE\n    python3 -m todo.cli list\n"),
    ("todo/__init__.py", ""),
    ("todo/item.py", "from dataclasses import dataclass\n\n\n@dataclass\nclass Item:\n    title: str\n"),
    (
        "todo/store.py",
        r#"import json
from pathlib import Path

from todo.item import Item


def load(path):
    rows = json.loads(Path(path).read_text()) if Path(path).exists() else []
    return [Item(row["title"]) for row in rows]


def save(path, items):
    Path(path).write_text(json.dumps([{"title": item.title} for item in items]))
"#,
    ),
    ("todo/view.py", "def render(items):\n    return [f\"- {item.title}\" for item in items]\n"),
    (
        "todo/cli.py",
        r#"import argparse

from todo import store, view
from todo.item import Item


def main(words=None):
    parser = argparse.ArgumentParser()
    parser.add_argument("action", choices=["add", "list"])
    parser.add_argument("title", nargs="?")
    parser.add_argument("--file", default="todo.json")
    args = parser.parse_args(words)
    items = store.load(args.file)
    if args.action == "add":
        store.save(args.file, [*items, Item(args.title)])
    else:
        print("\n".join(view.render(items)))


if __name__ == "__main__":
    main()
"#,
    ),
    (
        "test_view.py",
        r#"import unittest

from todo.item import Item
from todo.view import render


class View(unittest.TestCase):
    def test_plain(self):
        self.assertEqual(render([Item("milk")]), ["- milk"])
"#,
    ),
];

const NEW_TEST: &str = r#"["- milk"])

    def test_soonest_first(self):
        items = [Item("milk"), Item("tax", date(2030, 5, 1)), Item("rent", date(2030, 4, 1))]
        self.assertEqual(render(items), ["- rent (due 2030-04-01)", "- tax (due 2030-05-01)", "- milk"])
"#;

const VIEW: &str = r#"from datetime import date


def render(items):
    ordered = sorted(items, key=lambda item: item.due or date.max)
    return [f"- {item.title}" + (f" (due {item.due})" if item.due else "") for item in ordered]
"#;

#[test]
fn a_feature_across_five_files() {
    let plan = |done: usize| {
        let steps = ["Item and store", "View", "Command line", "Docs"].into_iter().enumerate();
        call(
            "plan",
            json!({"steps": steps.map(|(index, text)| json!({"text": text, "done": index < done})).collect::<Vec<_>>()}),
        )
    };
    let tests = || shell("python3 -m unittest");
    let steps = vec![
        works(call("find_files", json!({"pattern": "*.py"})), "todo/store.py"),
        works(read("todo/item.py"), "6\t    title: str"),
        works(read("todo/store.py"), "def save"),
        works(read("todo/view.py"), "def render"),
        works(read("todo/cli.py"), "def main"),
        works(read("test_view.py"), "test_plain"),
        works(call("grep", json!({"pattern": "Item\\("})), "todo/cli.py:15"),
        works(tests(), "Ran 1 test"),
        works(
            shell("todo() { python3 -m todo.cli --file /tmp/t.json \"$@\"; }; todo add milk; cat /tmp/t.json"),
            "milk",
        ),
        works(plan(0), ""),
        works(edit("todo/item.py", "import dataclass\n", "import dataclass\nfrom datetime import date\n"), "Changed"),
        works(edit("todo/item.py", "    title: str\n", "    title: str\n    due: \"date | None\" = None\n"), "Changed"),
        works(edit("todo/store.py", "import json\n", "import json\nfrom datetime import date\n"), "Changed"),
        works(
            edit(
                "todo/store.py",
                r#"Item(row["title"])"#,
                r#"Item(row["title"], row.get("due") and date.fromisoformat(row["due"]))"#,
            ),
            "Changed",
        ),
        works(edit("todo/store.py", "item.title}", r#"item.title, "due": item.due}"#), "Changed"),
        works(plan(1), ""),
        works(edit("test_view.py", "import unittest\n", "import unittest\nfrom datetime import date\n"), "Changed"),
        works(edit("test_view.py", "[\"- milk\"])\n", NEW_TEST), "Changed"),
        fails(tests(), "FAIL: test_soonest_first"),
        works(write("todo/view.py", VIEW), "Changed"),
        works(tests(), "Ran 2 tests"),
        works(edit("todo/cli.py", "import argparse\n", "import argparse\nfrom datetime import date\n"), "Changed"),
        works(
            edit(
                "todo/cli.py",
                "    args = ",
                "    parser.add_argument(\"--due\", type=date.fromisoformat)\n    args = ",
            ),
            "Changed",
        ),
        works(edit("todo/cli.py", "Item(args.title)", "Item(args.title, args.due)"), "Changed"),
        fails(shell("todo add rent --due 2030-04-01"), "not JSON serializable"),
        works(edit("todo/store.py", "item.due}", "item.due and item.due.isoformat()}"), "Changed"),
        works(shell("todo add rent --due 2030-04-01 && todo list"), "- rent (due 2030-04-01)\n- milk"),
        fails(shell("todo add tax --due soon"), "invalid fromisoformat value"),
        works(edit("README.md", "add TITLE", "add TITLE [--due YYYY-MM-DD]"), "Changed"),
        works(tests(), "OK"),
        works(plan(4), ""),
    ];
    let task = "Give items an optional due date, and list the soonest first.";
    let (_, added) = play(&FILES, task, steps, "Items take `--due`, and old lists still load.");
    let changed = "Changed README.md, test_view.py, todo/cli.py, todo/item.py, todo/store.py, todo/view.py.";
    assert!(added.starts_with("Tested: ") && added.ends_with(changed), "{added}");
}
