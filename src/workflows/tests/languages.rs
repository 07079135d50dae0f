//! One suite of small projects, which runs against the real tools of every language.

use super::*;

/// A project with the function `twice`, in which `BODY` stands for its result.
struct Sample {
    files: &'static [(&'static str, &'static str)],
    /// The function `twice`, which is also the end of the first file.
    function: &'static str,
    /// An expression that parses, and that can't be compiled or loaded.
    broken: &'static str,
}

impl Sample {
    fn function(&self, name: &str, body: &str) -> String {
        self.function.replace("twice", name).replace("BODY", body)
    }

    fn rig(&self, action: &str, body: &str) -> Rig {
        let first = self.files[0].1.replace("FUNCTION", &self.function("twice", body));
        let files: Vec<_> =
            [(self.files[0].0, first.as_str())].into_iter().chain(self.files[1..].iter().copied()).collect();
        Rig::changing(action, &files)
    }

    fn check(&self) {
        let path = self.files[0].0;
        let add = |body: &str| {
            let rig = self
                .rig("edit", "x + x")
                .answering(NEW_NAME, &["a_new_name"])
                .answering("example", &["thrice(2) -> 6"]);
            let mut rig = rig.writing(ADD, "", &[&self.function("thrice", body)]);
            (
                rig.run(format!("Add thrice to {path}. For 2 it gives 6.").as_str()),
                rig.scratch.read(path).contains("thrice"),
            )
        };
        let (right, was_added) = add("x * 3");
        assert!(
            was_added && right.answer.starts_with("Tested: `thrice(2)` gives 6, as the task says."),
            "{}",
            right.answer
        );
        for (body, cause) in [("x * x", "expected 6, but got 4"), (self.broken, "no attempt worked")] {
            let (wrong, was_added) = add(body);
            wrong.assert_handed_back(cause);
            assert!(!was_added);
        }

        let mut rig = self.rig("fix", "x + 0 + 0").answering("command", &["all tests"]);
        rig = rig.writing(MEND, "", &[&self.function("twice", "x + x")]);
        rig.run("The tests fail.").assert_says("failed before, and passes now");
        assert!(rig.scratch.read(path).contains("x + x"));
    }
}

#[test]
fn python() {
    let test =
        "import unittest, m\nclass T(unittest.TestCase):\n    def test(self): self.assertEqual(m.twice(5), 10)\n";
    let files = vec![("m.py", "FUNCTION\n"), ("test_m.py", test)].leak();
    Sample { files, function: "def twice(x):\n    return BODY", broken: "nowhere(x)" }.check();
}

const RUST: Sample = Sample {
    files: &[
        ("src/lib.rs", "FUNCTION\n"),
        ("Cargo.toml", "[package]\nname = \"m\"\nedition = \"2021\"\n\n[lib]\ndoctest = false\n"),
        ("tests/m.rs", "#[test]\nfn doubles() {\n    assert_eq!(m::twice(5), 10);\n}\n"),
    ],
    function: "pub fn twice(x: i32) -> i32 {\n    BODY\n}",
    broken: "nowhere(x)",
};

#[test]
fn rust() {
    RUST.check();
}

#[test]
fn a_rebuild_may_take_much_longer_than_the_tests_did() {
    let makefile = "test:\n\tgrep -q 'x + x' m.c && sleep 9\n";
    let rig = Rig::changing("fix", &[("m.c", "int twice(int x) { return x; }\n"), ("Makefile", makefile)])
        .answering("command", &["make test"]);
    rig.writing(MEND, "", &["int twice(int x) { return x + x; }"]).run("make test fails").assert_says("passes now");
}

#[test]
fn c() {
    let files = &[
        ("m.c", "FUNCTION\n"),
        ("test/main.c", "#include <assert.h>\nint twice(int);\nint main(void) { assert(twice(5) == 10); }\n"),
        ("Makefile", "test:\n\tcc m.c test/main.c -o t && ./t\n.PHONY: test\n"),
    ];
    Sample { files, function: "int twice(int x) {\n    return BODY;\n}", broken: "nowhere(x)" }.check();
}

#[test]
#[ignore = "needs a C++ compiler"]
fn toolchain_cpp() {
    let files = &[
        ("m.cpp", "FUNCTION\n"),
        ("test/main.cpp", "#include <cassert>\nint twice(int);\nint main() { assert(twice(5) == 10); }\n"),
        ("Makefile", "test:\n\tc++ m.cpp test/main.cpp -o t && ./t\n.PHONY: test\n"),
    ];
    Sample { files, function: "int twice(int x) {\n    return BODY;\n}", broken: "nowhere(x)" }.check();
}

#[test]
#[ignore = "needs a C++ compiler"]
fn toolchain_a_piped_error_is_followed_and_the_compiler_is_run_again() {
    let code = "struct A { int f() const; };\n\nint A::f() {\n    return 1;\n}\n";
    let fix = |function: &str| {
        let mut rig =
            Rig::changing("fix", &[("a.cpp", code), ("version.py", "build = 1\n")]).writing(MEND, "", &[function]);
        let input = Some("/home/kim/p/a.cpp:3:5: error: no declaration matches 'int A::f()'".into());
        rig.run(Task { input, ..Task::from("build is broken, fix it") })
    };
    fix("int A::f() const {\n    return 1;\n}").assert_says("a.cpp` failed before, and passes now.\n\nChanged a.cpp.");
    fix("int A::f() {\n    return 2;\n}").assert_handed_back("no declaration matches");
}

const GO: Sample = Sample {
    files: &[
        ("m.go", "package m\n\nFUNCTION\n"),
        ("go.mod", "module m\n\ngo 1.16\n"),
        ("cmd/main.go", "package main\n\nfunc main() {}\n"),
        (
            "m_test.go",
            "package m\n\nimport \"testing\"\n\nfunc TestTwice(t *testing.T) {\n\tif twice(5) != 10 {\n\t\tt.Fatal(\"wrong\")\n\t}\n}\n",
        ),
    ],
    function: "func twice(x int) int {\n\treturn BODY\n}",
    broken: "nowhere(x)",
};

#[test]
#[ignore = "needs Go"]
fn toolchain_go() {
    GO.check();
}

#[test]
#[ignore = "needs Go"]
fn toolchain_a_new_test_sees_its_function_and_is_built_run_and_formatted() {
    let test = |package: &str| {
        format!(
            "package {package}\n\nimport \"os\"\n\nfunc TestZero(t *testing.T) {{ if twice(0) != 0 {{ t.Fail() }} }}"
        )
    };
    let mut rig = GO.rig("create", "x + x").writing(COMPOSE, "go", &[&test("main"), &test("m")]);
    rig.run("Write a test for twice() in zero_test.go.").assert_says("`go test ./...` passes, with the new tests");
    let written = rig.scratch.read("zero_test.go");
    assert!(
        rig.was_shown("return x + x") && written.contains("\"testing\"") && written.contains("{\n\tif twice(0)"),
        "{written}"
    );
}

#[test]
#[ignore = "needs Node"]
fn toolchain_javascript() {
    let files = &[
        ("m.js", "FUNCTION\n\nmodule.exports = { twice };\n"),
        ("package.json", r#"{"scripts": {"test": "node test/m.js"}}"#),
        ("test/m.js", "require('assert').equal(require('../m').twice(5), 10);\n"),
    ];
    Sample { files, function: "function twice(x) {\n  return BODY;\n}", broken: "null.x" }.check();
}

#[test]
#[ignore = "needs tsc and ts-node"]
fn toolchain_typescript() {
    let files = &[
        ("m.ts", "FUNCTION\n"),
        ("package.json", r#"{"scripts": {"test": "ts-node -T test/m.ts"}}"#),
        ("tsconfig.json", r#"{"compilerOptions": {"target": "es2020", "module": "commonjs", "types": []}}"#),
        ("test/m.ts", "import { twice } from '../m';\nif (twice(5) !== 10) throw new Error('wrong');\n"),
    ];
    Sample { files, function: "export function twice(x: number): number {\n  return BODY;\n}", broken: "nowhere(x)" }
        .check();
}

#[test]
#[ignore = "needs a JDK"]
fn toolchain_java() {
    let files = &[
        ("src/p/M.java", "package p;\n\npublic class M {\nFUNCTION\n}\n"),
        (
            "test/T.java",
            "class T { public static void main(String[] a) { if (p.M.twice(5) != 10) throw new Error(); } }\n",
        ),
        ("Makefile", "test:\n\tjavac -d out -sourcepath src test/T.java && java -cp out T\n.PHONY: test\n"),
    ];
    Sample {
        files,
        function: "    public static int twice(int x) {\n        return BODY;\n    }",
        broken: "nowhere(x)",
    }
    .check();
}
