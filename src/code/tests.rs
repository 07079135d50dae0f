use super::rename::Renaming;
use super::*;

/// The file with `code` for the part that has `line`, or as new code if that is empty.
fn merged(path: &str, text: &str, line: &str, code: &str, asked: &str) -> anyhow::Result<String> {
    let source = Source::new(path, text);
    let part =
        parts(&source).into_iter().find(|part| !line.is_empty() && source.slice(part.lines.clone()).contains(line));
    Reply { code, lines: part.map_or(0..0, |part| part.lines), seen: &[], asked, with_comments: false }.merged(&source)
}

fn rewritten(path: &str, text: &str, name: &str, code: &str) -> anyhow::Result<String> {
    let source = Source::new(path, text);
    let own = source.definitions.iter().find(|definition| definition.name == name).unwrap();
    Reply { code, lines: own.first..own.last + 1, seen: &[], asked: "", with_comments: false }.merged(&source)
}

#[test]
fn a_loose_match_forgives_only_white_space_between_whole_tokens() {
    for (text, old) in
        [("max_port=8080", "port = 80"), ("max_port=8080", "port=80"), ("ab = 1", "a b = 1"), ("a <= b", "a < = c")]
    {
        assert!(replace::edit("a.ini", text, old, "x").is_err(), "{text} {old}");
    }
    assert_eq!(
        replace::edit("a.ini", "max_port=80\nport=80\n", "port = 80", "port = 443").unwrap(),
        "max_port=80\nport = 443\n"
    );
    assert_eq!(replace::edit("a.txt", "to 5\u{a0}kg", "5 kg", "6 kg").unwrap(), "to 6 kg");
    assert_eq!(replace::edit("a.txt", "今天天气很好", "天气", "心情").unwrap(), "今天心情很好");
}

#[test]
fn an_edit_is_indented_as_its_file_is_or_refused() {
    let tabs = "def f(x):\n\tif x:\n\t\treturn 1\n\treturn 0\n";
    let wanted = "def f(x):\n\tif x:\n\t\tif x > 1:\n\t\t\treturn 2\n\t\treturn 1\n\treturn 0\n";
    for (old, new) in [
        ("    if x:\n        return 1", "    if x:\n        if x > 1:\n            return 2\n        return 1"),
        ("        return 1", "        if x > 1:\n            return 2\n        return 1"),
        ("\t\t\t\treturn 1", "\t\t\t\tif x > 1:\n\t\t\t\t\treturn 2\n\t\t\t\treturn 1"),
        ("return 1", "if x > 1:\n            return 2\n        return 1"),
    ] {
        assert_eq!(replace::edit("a.py", tabs, old, new).unwrap(), wanted, "{old:?}");
    }
    for broken in [
        "def f():\n\ta\n    b\n",
        "def f():\n    a\n        b\n",
        "def f():\na\n",
        " a\n",
        "if a:\n    b\n  else:\n    c\n",
    ] {
        assert!(check_still_parses("a.py", tabs, broken).is_err(), "{broken:?}");
    }
    check("a.py", "if a: b\nelse:\n  # c\n\td; e\nx = (1,\n      2)\nclass A:\n  @b\n  def c(): pass\n").unwrap();
}

#[test]
fn a_file_that_parsed_still_parses() {
    for (path, good, bad) in [
        ("a.ipynb", r#"{"source": ["rate = 1"]}"#, "{\"source\": [\"rate = 1\nfee = 2\"]}"),
        ("a.toml", "a = 1", "a = "),
        ("a.yml", "a: [1]", "a: [1"),
        ("a.jsonl", "1\n2\n", "1\n{\n"),
        ("a.rs", "fn a() {}", "fn a() {"),
        ("a.js", "f(1)", "f(1"),
    ] {
        assert!(check_still_parses(path, good, bad).unwrap_err().to_string().contains("no longer parse"), "{path}");
        check_still_parses(path, bad, bad).unwrap();
    }
}

#[test]
fn a_rewritten_method_keeps_its_docstring_comments_and_indentation_and_brings_its_import() {
    let text =
        "import os\n\n\nclass A:\n\tdef f(self, x):\n\t\t\"\"\"Doc.\"\"\"\n\t\t# why\n\t\ty = 'a'\n\n\t\treturn x\n";
    let reply = "import math\nimport sys\n\nclass A:\n    def f(self, x):\n        \"\"\"Other.\"\"\"\n        y = \"a\"  # same\n        return math.ceil(x)\n\nprint(A().f(1))\n";
    let wanted = text.replace("import os\n", "import os\nimport math\n").replace("return x", "return math.ceil(x)");
    assert_eq!(rewritten("a.py", text, "f", reply).unwrap(), wanted);
    for idle in ["def f(self, x):\n    y = \"a\"\n    return x  # fixed\n", "def f(self, x:\n"] {
        assert!(rewritten("a.py", text, "f", idle).is_err(), "{idle}");
    }
    let class = "class A {\n  // Doubles.\n  f(x) {\n    return x;\n  }\n}\n";
    assert_eq!(
        rewritten("a.js", class, "f", "f(x) {\n  return 2 * x;\n}\n").unwrap(),
        class.replace("return x", "return 2 * x")
    );
}

#[test]
fn a_change_to_comments_may_not_change_code() {
    let source = Source::new("a.py", "def f(x):\n    return x\n");
    let piece = Piece::of(&source, &source.definitions[0], true).unwrap();
    let documented = "# Why.\ndef f(x):\n    \"\"\"Gives x.\"\"\"\n    return x\n";
    assert_eq!(piece.rewritten(&source, documented, &[]).unwrap(), documented);
    assert!(piece.rewritten(&source, &documented.replace("return x", "return 1"), &[]).is_err());
}

#[test]
fn a_rename_follows_identifiers() {
    let renaming = |old| Renaming { old, new: "X", is_member: false, is_free: true, modules: ["util".into()].into() };
    let text = "import os, util\n# We join them.\n__all__ = ['join']\nutil.join(join, rejoin, os.path.join, ''.join, 'join')\n";
    let renamed = renaming("join").apply(&Source::new("a.py", text));
    let wanted =
        "import os, util\n# We join them.\n__all__ = ['X']\nutil.X(X, rejoin, os.path.join, ''.join, 'join')\n";
    assert_eq!((renamed.text.as_str(), renamed.count, renamed.left), (wanted, 3, vec![2, 4]));
    let renamed = renaming("is_int").apply(&Source::new("a.js", "// See is_int.\nis_int(a.is_int, is_integer);\n"));
    assert_eq!(renamed.text, "// See X.\nX(a.X, is_integer);\n");
    let method = Renaming { is_member: true, is_free: false, ..renaming("open") };
    let renamed = method.apply(&Source::new("a.py", "class A:\n    def open(self):\n        open(self.open())\n"));
    assert_eq!(renamed.text, "class A:\n    def X(self):\n        open(self.X())\n");
}

#[test]
fn mutants_change_one_token_of_code() {
    let source = Source::new("a.py", "x = 1\ndef f(a):\n    return a + 1 if a < 3 else '1 + 2'\n");
    let lines: Vec<String> = mutants(&source, &(1..3)).map(|text| text.lines().nth(2).unwrap().trim().into()).collect();
    assert!(
        lines.contains(&"return a if a < 3 else '1 + 2'".into())
            && lines.contains(&"return a + 1 if a <= 3 else '1 + 2'".into())
    );
    assert!(lines.iter().all(|line| line.ends_with("'1 + 2'")) && lines.len() < 12);
}

#[test]
fn an_addition_goes_after_its_like_and_into_the_exports() {
    let text = "__all__ = [\n    'a',\n]\n\n\ndef a():\n    pass\n\n\nif __name__ == '__main__':\n    a()\n";
    let added = merged("p/m.py", text, "", "def a():\n    return 1\n\ndef b():\n    pass\n\nx = b()\n", "b").unwrap();
    assert_eq!(added, text.replace("'a',\n", "'a',\n    'b',\n").replace("pass\n", "pass\n\n\ndef b():\n    pass\n"));
    let entry = Source::new("p/__init__.py", "from .m import a\n\n__all__ = (\"a\",)\n");
    assert_eq!(export_from(&entry, "m", "b").unwrap(), "from .m import a, b\n\n__all__ = (\"a\", \"b\",)\n");
    assert_eq!(export_from(&Source::new("p/__init__.py", "from .m import *\n"), "m", "b"), None);

    let added = merged("m.js", "function a() {}\n\nmodule.exports = { a };\n", "", "function b() {}\n", "b").unwrap();
    assert_eq!(added, "function a() {}\n\nfunction b() {}\n\nmodule.exports = { a, b };\n");
    let module = "export class A {\n  f() {}\n}\n";
    assert!(merged("m.ts", module, "", "function b() {}\n", "b").unwrap().ends_with("}\n\nexport function b() {}\n"));
}

#[test]
fn a_member_goes_into_its_class_with_or_without_the_class_around_it() {
    for (path, text, reply, wanted) in [
        (
            "m.ts",
            "class A {\n  f() {}\n}\n",
            "get g() { return 1; }\n",
            "class A {\n  f() {}\n\n  get g() { return 1; }\n}\n",
        ),
        (
            "m.py",
            "class A:\n    def f(self): 0\n",
            "class A:\n    def g(self): 1\n",
            "class A:\n    def f(self): 0\n\n    def g(self): 1\n",
        ),
        (
            "m.rs",
            "impl A {\n    fn f() {}\n}\n",
            "fn g(&self) {}\n",
            "impl A {\n    fn f() {}\n\n    fn g(&self) {}\n}\n",
        ),
        ("A.java", "class A {\n  void f() {}\n}\n", "void g() {}\n", "class A {\n  void f() {}\n\n  void g() {}\n}\n"),
        (
            "m.go",
            "package m\n\nfunc (b B) g() {}\n",
            "func (a A) g() {}\n",
            "package m\n\nfunc (b B) g() {}\n\nfunc (a A) g() {}\n",
        ),
    ] {
        assert_eq!(merged(path, text, "", reply, "g").unwrap(), wanted);
    }
}

#[test]
fn what_a_reply_only_leaves_out_is_kept() {
    let class = "class Box:\n    def a(self):\n        return 1\n\n    def b(self):\n        return 2\n";
    for reply in ["class Box:\n    def b(self):\n        return 3\n", "def b(self):\n    return 3\n"] {
        assert_eq!(merged("m.py", class, "def b", reply, "").unwrap(), class.replace('2', "3"));
    }
    let branches: String =
        (0..90).map(|n| format!("    }} else if (x === {n}) {{\n      y = {n};\n      z = 0;\n")).collect();
    let long = format!("function f(x) {{\n  for (;;) {{\n    if (x) {{\n{branches}    }}\n  }}\n}}\n");
    for reply in ["} else if (x === 40) {\n  y = -40;\n  z = 0;\n}\n", "y = -40;\n"] {
        assert_eq!(
            merged("m.js", &long, "y = 40;", reply, "").unwrap(),
            long.replace("y = 40;", "y = -40;"),
            "{reply}"
        );
    }
    let prose: String = (0..90).map(|n| format!("Sentence number {n} is here.\n\n")).collect();
    let changed =
        merged("a.md", &prose, "number 40 ", "Sentence number 40 is here.\n\nAnother follows.\n", "").unwrap();
    assert_eq!(changed.lines().filter(|line| !line.is_empty()).count(), 91);
}

#[test]
fn a_url_in_a_raw_string_is_no_comment() {
    for (path, text) in [
        ("a.js", "function f() {\n  return `see http://old/${1}`;\n}\n\nf();\n"),
        ("a.go", "package a\n\nfunc f() string {\n\treturn `\nhttp://old/\n`\n}\n"),
        ("a.rs", "use a;\n\nfn f() -> &'static str {\n    r#\"\"http://old/\"#\n}\n"),
    ] {
        let wanted = text.replace("old", "new");
        assert_eq!(rewritten(path, text, "f", &wanted).unwrap(), wanted);
    }
}

#[test]
fn standard_imports_are_added_and_a_name_from_nowhere_is_refused() {
    let python = Source::new("a.py", "import os\n");
    assert_eq!(
        imports::complete(&python, "import os\nre.sub(os.sep)\n".into()).unwrap(),
        "import os\nimport re\nre.sub(os.sep)\n"
    );
    assert!(imports::complete(&python, "import os\ng(1)\n".into()).is_err());
    let go = "package a\nimport (\n\t\"os\"\n\t\"time\"\n)\nfunc F(e E) error { os.Exit(e.N); return fmt.Errorf(other.A) }\n";
    assert_eq!(imports::complete(&Source::new("a.go", ""), go.into()).unwrap(), go.replace("time", "fmt"));
}

#[test]
fn the_parts_of_a_file_hold_each_of_its_lines_once() {
    for (path, text) in [
        ("a.rs", include_str!("merge.rs")),
        ("a.md", include_str!("../../docs/agent.md")),
        ("a.rb", include_str!("parts.rs")),
    ] {
        let source = Source::new(path, text);
        let rows: Vec<usize> = parts(&source).into_iter().flat_map(|part| part.lines).collect();
        assert!(rows.is_sorted_by(|one, next| one < next), "{path}");
        assert!(text.lines().enumerate().all(|(row, line)| line.trim().is_empty() || rows.contains(&row)), "{path}");
    }
}

#[test]
fn the_code_that_wrote_a_failure_s_message_ranks_first() {
    let code = "def get_address(text):\n    if text:\n        return convert(text)\n\n\ndef convert(x):\n    if not x:\n        raise ValueError(f'no sense can be made of {x}')\n";
    let complaint = "ValueError: no sense can be made of None".into();
    let clues =
        relevance::Clues { task: "get the address of None".into(), is_fault: true, complaint, ..Default::default() };
    assert_eq!(relevance::rank(&[Source::new("m.py", code).into()], &clues)[0].part.name, "convert");
}
