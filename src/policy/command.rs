//! What a shell command would run, as far as its text tells.

use tree_sitter::{Node, Parser};

const LONGEST: usize = 200_000;
const DEEPEST: usize = 4;
/// They run the text that they are given.
const SHELLS: [&str; 9] = ["sh", "bash", "dash", "zsh", "ksh", "ash", "eval", "source", "."];
/// They run a program that their arguments name.
const WRAPPERS: [&str; 19] = [
    "env", "sudo", "doas", "xargs", "nohup", "time", "timeout", "command", "builtin", "exec", "nice", "ionice",
    "setsid", "stdbuf", "find", "busybox", "watch", "flock", "chroot",
];

/// They create the paths that their arguments name.
const MAKERS: [&str; 9] = ["mkdir", "touch", "tee", "cp", "mv", "ln", "install", "rsync", "dd"];
/// They change the permissions, owner or times of the paths that their arguments name.
const RETOUCHERS: [&str; 6] = ["chmod", "chown", "chgrp", "touch", "setfacl", "setfattr"];

/// Nothing, where it is only known when the command runs.
type Word = Option<String>;

#[derive(Debug, Default)]
pub struct Script {
    /// Each simple command, wherever it stands: in a list, a pipeline, a substitution or a loop.
    commands: Vec<Vec<Word>>,
    /// The places of those that have another command run.
    delegating: Vec<usize>,
    /// Those that a wrapper or an inner shell may run.
    inner: Vec<Vec<Word>>,
    pub written: Vec<String>,
    read: Vec<String>,
    /// Whether it may run something that its text doesn't show.
    pub is_opaque: bool,
    /// Whether the shell may read even its text otherwise.
    is_garbled: bool,
    /// Whether it does more than run its commands: sets variables, defines functions or writes files.
    has_effects: bool,
    /// Whether it starts something in the background.
    forks: bool,
}

fn literal(node: Node, source: &str) -> Word {
    let text = source.get(node.byte_range())?;
    let is_plain = |part: Node| match part.kind() {
        "word" | "number" => !source[part.byte_range()].contains(['*', '?', '[', '{', '~']),
        "string" => part.named_children(&mut part.walk()).all(|inner| inner.kind() == "string_content"),
        kind => kind == "raw_string",
    };
    match node.kind() {
        "command_name" => return literal(node.named_child(0)?, source),
        "concatenation" if node.children(&mut node.walk()).all(is_plain) => {}
        _ if is_plain(node) => {}
        _ => return None,
    }
    shlex::split(text).filter(|words| words.len() == 1)?.pop()
}

fn program(words: &[Word]) -> Option<&str> {
    words.first()?.as_deref()?.rsplit('/').next()
}

impl Script {
    pub fn parse(source: &str) -> Self {
        Self::nested(source, 0)
    }

    fn nested(source: &str, depth: usize) -> Self {
        let (mut parser, mut script) = (Parser::new(), Self::default());
        // The shell joins continued lines before anything else, even inside a word.
        // But not in a comment, or after an escaped backslash.
        let is_unclear =
            source.split('\n').any(|line| line.ends_with('\\') && (line.contains('#') || line.ends_with("\\\\")));
        let source = &source.replace("\\\n", "");
        let is_usable = source.len() <= LONGEST
            && depth <= DEEPEST
            && parser.set_language(&tree_sitter_bash::LANGUAGE.into()).is_ok();
        let Some(tree) = is_usable.then(|| parser.parse(source, None)).flatten() else {
            return Self { is_opaque: true, ..script };
        };
        script.is_garbled = is_unclear || tree.root_node().has_error();
        let mut nodes = vec![tree.root_node()];
        while let Some(node) = nodes.pop() {
            nodes.extend(node.named_children(&mut node.walk()));
            script.forks |=
                node.kind() != "binary_expression" && node.children(&mut node.walk()).any(|part| part.kind() == "&");
            let field = |name: &str| -> Vec<Word> {
                node.children_by_field_name(name, &mut node.walk()).map(|word| literal(word, source)).collect()
            };
            match node.kind() {
                "command" => script.add([field("name"), field("argument")].concat(), depth),
                "file_redirect" => script.redirect(&source[node.byte_range()], field("destination")),
                "program"
                | "list"
                | "pipeline"
                | "redirected_statement"
                | "subshell"
                | "comment"
                | "command_name"
                | "word"
                | "number"
                | "string"
                | "string_content"
                | "raw_string"
                | "concatenation"
                | "file_descriptor" => {}
                _ => script.has_effects = true,
            }
        }
        script.is_opaque |= script.is_garbled;
        script
    }

    fn redirect(&mut self, text: &str, mut targets: Vec<Word>) {
        // Words after a redirection's target are further arguments of its command.
        self.is_garbled |= targets.len() > 1;
        let (operator, target) =
            (text.trim_start_matches(|letter: char| letter.is_ascii_digit()), targets.drain(..).next().flatten());
        if operator.starts_with('<') && !operator.starts_with("<>") {
            self.read.extend(target);
        } else if !target
            .as_deref()
            .is_some_and(|target| target == "/dev/null" || operator.starts_with(">&") && target.parse::<u8>().is_ok())
        {
            self.has_effects = true;
            self.written.extend(target);
        }
    }

    fn add(&mut self, words: Vec<Word>, depth: usize) {
        let (inner_before, is_shell) = (self.inner.len(), program(&words).is_some_and(|name| SHELLS.contains(&name)));
        let is_wrapped = program(&words).is_some_and(|name| WRAPPERS.contains(&name));
        let runs_any = |start: usize| {
            program(&words) != Some("find")
                || start > 0
                    && words[start - 1]
                        .as_deref()
                        .is_some_and(|flag| flag.starts_with("-exec") || flag.starts_with("-ok"))
        };
        for start in
            (0..if is_wrapped { words.len().min(32) } else { 1 }).filter(|start| *start == 0 || runs_any(*start))
        {
            let command = &words[start..];
            self.inner.extend((start > 0).then(|| command.to_vec()));
            match program(command) {
                None => self.is_opaque = true,
                Some(name) if SHELLS.contains(&name) || ["alias", "trap"].contains(&name) => {
                    let flag = command.iter().position(|word| {
                        word.as_deref().is_some_and(|word| word.starts_with('-') && word.ends_with('c'))
                    });
                    let text = if name == "eval" {
                        command.get(1..)
                    } else {
                        flag.and_then(|flag| command.get(flag + 1..flag + 2))
                    };
                    let text = text.and_then(|words| words.iter().cloned().collect::<Option<Vec<_>>>());
                    let inner = text.map_or(Self { is_opaque: true, ..Self::default() }, |words| {
                        Self::nested(&words.join(" "), depth + 1)
                    });
                    self.is_opaque |= inner.is_opaque;
                    self.forks |= inner.forks;
                    self.inner.extend(inner.commands.into_iter().chain(inner.inner));
                    self.written.extend(inner.written);
                }
                Some(_) => {}
            }
        }
        let is_hook = program(&words).is_some_and(|name| ["alias", "trap"].contains(&name));
        self.delegating.extend((is_shell || is_hook || self.inner.len() > inner_before).then_some(self.commands.len()));
        self.commands.push(words);
    }

    /// Whether it starts something in the background, and does not wait for it.
    pub fn leaves_jobs(&self) -> bool {
        self.forks && self.commands.iter().chain(&self.inner).all(|command| program(command) != Some("wait"))
    }

    /// The words that a program which makes files is given.
    pub fn made(&self) -> impl Iterator<Item = &str> {
        self.operands_of(&MAKERS).map(|word| word.trim_start_matches("of="))
    }

    /// The words that a program such as `chmod` is given.
    pub fn retouched(&self) -> impl Iterator<Item = &str> {
        self.operands_of(&RETOUCHERS)
    }

    fn operands_of(&self, programs: &'static [&str]) -> impl Iterator<Item = &str> {
        let commands = self.commands.iter().chain(&self.inner);
        let commands = commands.filter(|command| program(command).is_some_and(|name| programs.contains(&name)));
        commands
            .flat_map(|command| command[1..].iter().flatten())
            .map(String::as_str)
            .filter(|word| !word.starts_with('-'))
    }

    /// Every word that could be a path.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        let words = self.commands.iter().chain(&self.inner).flatten().flatten().chain(&self.read);
        words.flat_map(|word| [Some(word.as_str()), word.split_once('=').map(|(_, value)| value)]).flatten()
    }

    /// Whether some command is the pattern's program, with the pattern's arguments among its own in any order.
    /// Nothing, if that depends on what is only known when it runs.
    pub fn runs(&self, pattern: &[String]) -> Option<bool> {
        let letters = |word: &str| word.strip_prefix('-').filter(|rest| !rest.starts_with('-')).map(str::to_owned);
        let mut verdict = (!self.is_opaque).then_some(false);
        for command in
            self.commands.iter().chain(&self.inner).filter(|command| program(command) == pattern[0].rsplit('/').next())
        {
            let flags: String = command.iter().flatten().filter_map(|word| letters(word)).collect();
            let has = |wanted: &String| {
                command[1..].iter().flatten().any(|word| word == wanted)
                    || letters(wanted).is_some_and(|wanted| wanted.chars().all(|letter| flags.contains(letter)))
            };
            if pattern[1..].iter().all(has) {
                return Some(true);
            }
            verdict = verdict.filter(|_| {
                command.iter().all(Option::is_some) && self.commands.iter().all(|outer| program(outer) != Some("xargs"))
            });
        }
        verdict
    }

    /// Whether all that it does is run commands that each begin with one of the patterns.
    /// One that has another run must be a pattern whole, or allowing `find` would allow anything.
    pub fn only_runs(&self, patterns: &[&[String]]) -> bool {
        let begins = |command: &[Word], pattern: &[String]| {
            pattern.len() <= command.len()
                && pattern.iter().zip(command).all(|(wanted, word)| word.as_ref() == Some(wanted))
        };
        let is_listed = |(index, command): (usize, &Vec<Word>)| {
            let least = if self.delegating.contains(&index) { command.len() } else { 0 };
            patterns.iter().any(|pattern| pattern.len() >= least && begins(command, pattern))
        };
        !self.is_garbled
            && !self.has_effects
            && !self.commands.is_empty()
            && self.commands.iter().enumerate().all(is_listed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<String> {
        text.split(' ').map(Into::into).collect()
    }

    #[test]
    fn a_command_is_found_however_it_is_put() {
        let runs = |text: &str| Script::parse(text).runs(&words("rm -rf"));
        for text in [
            "rm -fr a",
            "ls && /bin/rm -r -f a",
            "echo $(r'm' -rf a)",
            "A=1 env B=2 \\rm a -rf",
            "r\\\nm -rf a",
            "sh -c 'cd; rm -rf a'",
            "for a in b; do (eval \"rm -rf a\"); done",
            "find . -exec rm -rf {} +",
            "cat <<E\n$(rm -rf a)\nE",
            "f() { rm -rf a; }; f",
            "ls\nrm -rf `ls`",
        ] {
            assert_eq!(runs(text), Some(true), "{text}");
        }
        for text in [
            "$X -rf a",
            "echo rm -rf a | sh",
            "rm $FLAGS a",
            "/bin/r? -rf a",
            "ls (",
            "echo -rf a | xargs rm",
            "rm 2>x -rf a",
            "sh run.sh",
        ] {
            assert_eq!(runs(text), None, "{text}");
        }
        for text in ["rm a", "echo 'rm -rf a'", "rmdir -rf a", "find . -name '*.c' # rm -rf", "grep -rf rm *.c"] {
            assert_eq!(runs(text), Some(false), "{text}");
        }
    }

    #[test]
    fn an_allowed_command_carries_nothing_else_along() {
        let is_allowed = |text: &str| Script::parse(text).only_runs(&[&words("git status"), &words("wc")]);
        for text in ["git status", "git 'status' -s 2>&1 | wc -l >/dev/null", "wc *.c < a"] {
            assert!(is_allowed(text), "{text}");
        }
        for text in [
            "git status; rm a",
            "git status $(rm a)",
            "git status # a\\\nrm a",
            "git status a\\\\\nrm a",
            "git statusx",
            "./git status",
            "PATH=. git status",
            "git status > a",
            "wc >&a",
            "git -c x=y status",
            "wc() { :; }",
            "",
        ] {
            assert!(!is_allowed(text), "{text}");
        }
    }
}
