//! A command does what it would do in the user's own shell or says how it differed, and undo loses nothing.

use super::commands::{GIT, LISTING, outside, repositories};
use super::*;
use crate::undo::Way;
use rand::prelude::*;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

impl Rig {
    /// Runs a task that is one command, and gives that command's result.
    pub(super) fn command(&mut self, command: &str) -> ToolResult {
        self.script.borrow_mut().replies = [shell(command), answer("Done.")].into();
        self.run("Do it.").results().next().unwrap().clone()
    }

    /// As `command`, but the user runs `meanwhile` where the command says `PAUSE`.
    fn interleaved(mut self, command: &str, meanwhile: &str) -> (Self, ToolResult) {
        let signals = self.scratch.path("../signals");
        std::fs::create_dir(&signals).unwrap();
        let settings = self.agent.bench.toolbox.environment.sandbox.settings.clone();
        self = self.sandboxed(SandboxSettings { write: vec![signals], ..settings });
        let wait = |name: &str| format!("until [ -e ../signals/{name} ]; do sleep 0.02; done");
        let script = format!("{}; {meanwhile}; touch ../signals/go", wait("up"));
        let mut user = Command::new("bash").args(["-c", &script]).current_dir(self.scratch.path("")).spawn().unwrap();
        let result = self.command(&command.replace("PAUSE", &format!("touch ../signals/up; {}", wait("go"))));
        assert!(user.wait().unwrap().success());
        (self, result)
    }

    fn take_back(&self, way: Way) -> Option<crate::undo::Undone> {
        let workspace = &self.agent.bench.toolbox.environment.workspace;
        crate::undo::undo(&Sessions(self.scratch.path("../sessions")), None, workspace, way).unwrap()
    }
}

const REDO: Way = Way { redoes: true, skips: false };

#[test]
#[cfg(target_os = "linux")]
fn a_program_that_has_a_database_open_loses_no_commit() {
    let program = "import sqlite3, sys\ndb = sqlite3.connect('app.db', isolation_level=None)\n\
        db.executescript('pragma journal_mode = wal; create table t (n)')\n\
        for line in sys.stdin: db.execute('insert into t values (1)'); print(flush=True)";
    let query = |sql: &str| {
        format!(
            "python3 -c \"import sqlite3; print(sqlite3.connect('app.db', isolation_level=None).execute('{sql}').fetchall())\""
        )
    };
    for mut rig in repositories(&[]) {
        let mut command = Command::new("python3");
        command.args(["-c", program]).current_dir(rig.scratch.path("")).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut program = command.spawn().unwrap();
        let (mut input, mut output) = (program.stdin.take().unwrap(), BufReader::new(program.stdout.take().unwrap()));
        let mut commit = move || {
            input.write_all(b"\n").unwrap();
            output.read_line(&mut String::new()).unwrap();
        };
        commit();
        assert!(rig.command(&query("select count(*) from t")).content.contains("[(1,)]"));
        commit();
        assert_eq!(rig.command(&query("insert into t values (2)")).status, Status::Ok);
        assert!(rig.undo().restored.is_empty());
        commit();
        drop(commit);
        assert!(program.wait().unwrap().success());
        assert_eq!(outside(&rig, &query("select count(*) from t")), "[(4,)]\n");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn an_edit_does_not_cut_a_program_off_from_its_file() {
    let mut rig = Rig::new(&[("app.log", "one\n")], [write("app.log", "two\n"), answer("No.")]);
    let _open = std::fs::File::options().append(true).open(rig.scratch.path("app.log")).unwrap();
    assert!(rig.run("Do it.").statuses() == [Status::Error] && rig.has_seen("has app.log open"));
    assert_eq!(rig.scratch.read("app.log"), "one\n");
}

#[test]
fn a_popped_stash_is_undone_with_its_files_or_not_at_all() {
    for mut rig in repositories(&[]) {
        outside(&rig, &format!("echo work > a && {GIT} stash -q"));
        rig.command("git stash pop");
        outside(&rig, "git branch mine");
        assert!(rig.undo().is_blocked && rig.scratch.read("a") == "work\n");
        outside(&rig, "git branch -D mine && echo more >> a");
        assert_eq!(Vec::from_iter(rig.undo().refused), ["a"]);
        outside(&rig, "echo work > a");
        assert!(rig.undo().refused.is_empty());
        assert_eq!(outside(&rig, "cat a; git stash list | wc -l | tr -d ' '"), "1\n1\n");
        assert!(rig.take_back(REDO).unwrap().refused.is_empty());
        assert_eq!(outside(&rig, "cat a; git stash list"), "work\n");
    }
}

#[test]
fn what_the_user_saves_during_a_command_outlives_an_undo() {
    for rig in repositories(&[]) {
        let (rig, _) = rig.interleaved("echo 2 > a; PAUSE", "echo mine > new; echo too > g/h");
        rig.undo();
        assert_eq!(rig.scratch.read("a"), "1\n");
        rig.take_back(REDO);
        assert_eq!(outside(&rig, "cat a new g/h"), "2\nmine\ntoo\n");
    }
}

#[test]
fn moves_permissions_and_large_files_are_undone_and_redone() {
    let moving = call("move_file", json!({"path": "d", "to": "x/moved"}));
    let replies = [write("d/e/f", "new"), moving, shell("chmod 700 g; rm a; truncate -s 300M big"), answer("Done.")];
    let mut rig = Rig::new(&[("a", "1\n"), ("d/e/f", "2\n"), ("g/h", "3\n")], replies);
    let listing = "find . -printf '%p %y %m\\n' -type f -size -9 -exec cat {} ';' | sort";
    let before = outside(&rig, listing);
    rig.run("Do it.");
    let after = outside(&rig, listing);
    for _ in 0..2 {
        assert!(rig.undo().refused.is_empty() && outside(&rig, listing) == before);
        assert!(rig.take_back(REDO).unwrap().refused.is_empty());
        assert_eq!(outside(&rig, listing), after);
    }
    assert!(rig.take_back(REDO).is_none());
}

#[test]
#[cfg(target_os = "linux")]
fn a_guided_model_s_job_in_the_background_finishes_or_is_reported_and_not_applied() {
    for mut rig in repositories(&[]).into_iter().map(|rig| rig.aided(&[Aid::Examples])) {
        let slow = |seconds: f32| {
            format!("nohup sh -c 'exec > a; echo {seconds}; sleep {seconds}; echo end' >/dev/null 2>&1 &")
        };
        assert!(rig.command(&slow(0.3)).status == Status::Ok && rig.scratch.read("a") == "0.3\nend\n");
        let result = rig.command(&slow(600.0));
        assert!(result.status == Status::Error && result.content.contains("sleep running"), "{result:?}");
        assert_eq!(rig.scratch.read("a"), "0.3\nend\n");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_daemon_is_kept_when_it_is_started_again_and_waits_between_tasks() {
    let daemon = shell("setsid -f sh -c 'until [ -e go ]; do sleep 0.05; done; echo end >seen'");
    let wait = call("shell_job", json!({"job": 1, "wait": 60}));
    let mut rig = Rig::new(&[], [daemon.clone(), daemon, answer("Started."), wait, answer("Ended.")]);
    let results: Vec<_> = rig.run("Start it.").results().map(|result| result.content.clone()).collect();
    assert!(results[0].contains("run the command again") && results[1].contains("Job 1"), "{results:?}");
    outside(&rig, "touch go; sleep 0.5; test ! -e seen");
    rig.run("Wait for it.").assert_answered("Ended.\n\nCreated seen.");
}

#[test]
#[cfg(target_os = "linux")]
fn a_copy_of_a_hidden_file_is_whole_and_what_may_lack_one_says_so() {
    for mut rig in repositories(&[]).into_iter().filter(|rig| rig.agent.bench.toolbox.environment.sandbox.can_overlay())
    {
        outside(&rig, "echo KEY=kiwi > g/.env && git add g && echo KEY=lime > d/.env && echo .env >> .gitignore");
        assert!(!rig.command("cp -r g backup; cat backup/.e*").content.contains("kiwi"));
        assert_eq!(rig.scratch.read("backup/.env"), "KEY=kiwi\n");
        for command in ["tar cf g.tar g", "grep -rs kiwi ."] {
            assert!(rig.command(command).content.contains("Hidden from commands"), "{command}");
        }
        assert_eq!(rig.command("git mv d/e/f f && git mv a d/a && git mv d other && mv g third").status, Status::Ok);
        assert_eq!(outside(&rig, "cat f other/a other/.env third/.env"), "2\n1\nKEY=lime\nKEY=kiwi\n");
    }
}

#[test]
fn git_has_the_user_s_global_settings_but_no_credentials() {
    for rig in repositories(&[]) {
        let config = "[user]\nname = Ann\nemail = ann@example.com\n[credential]\nhelper = kiwi\n[commit]\ngpgsign = true\n\
            [filter \"big\"]\nclean = ~/tools/shout\n[core]\nattributesFile = ~/attributes\n";
        let tool = "printf '#!/bin/sh\\ntr a-z A-Z\\n' > tools/shout; chmod +x tools/shout";
        outside(
            &rig,
            &format!("mkdir -p ../home/{{tools,.config/git}}; cd ../home; echo '{config}' > .gitconfig; {tool}"),
        );
        outside(&rig, "echo '*.tmp' > ../home/.config/git/ignore; echo '*.bin filter=big' > ../home/attributes");
        outside(&rig, "echo x > a.tmp; echo data > a.bin; echo KEY=1 > g/.env; git add g; git config user.name Local");
        let settings = rig.agent.bench.toolbox.environment.sandbox.settings.clone();
        let home = Some(rig.scratch.path("../home").canonicalize().unwrap());
        let mut rig = rig.sandboxed(SandboxSettings { home, ..settings });
        let result = rig.command("git add -A && git commit -qm second && git config --list");
        assert!(result.content.contains("is not signed") && !result.content.contains("kiwi"), "{result:?}");
        let shown = outside(&rig, "git show --format='%an %ae' --name-only; git show HEAD:a.bin");
        assert_eq!(shown, "Local ann@example.com\n\na.bin\ng/.env\nDATA\n");
    }
}

#[test]
fn a_prompt_that_runs_git_status_meanwhile_costs_the_command_nothing() {
    for command in
        ["echo 2 > a; git add a; PAUSE; echo printed", "touch d/e/f; git status -s; echo 2 > a; PAUSE; echo printed"]
    {
        for rig in repositories(&[]) {
            let (rig, result) = rig.interleaved(command, "touch -d 2001-01-01 g/h; git status >/dev/null");
            assert!(result.status == Status::Ok && result.content.contains("printed"), "{result:?}");
            assert_eq!(outside(&rig, "git status -s"), if command.contains("add") { "M  a\n" } else { " M a\n" });
        }
    }
}

#[test]
fn a_real_conflict_keeps_the_user_s_file_and_the_command_s_output() {
    for rig in repositories(&[]).into_iter().filter(|rig| rig.agent.bench.toolbox.environment.sandbox.can_overlay()) {
        let (rig, result) = rig.interleaved("echo 2 > a; PAUSE; echo printed", "echo mine > a");
        assert!(result.content.contains("a was changed by something else") && result.content.contains("printed"));
        assert_eq!(rig.scratch.read("a"), "mine\n");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn folders_are_renamed_links_are_links_and_holes_stay_holes() {
    for mut rig in repositories(&[]) {
        let commands =
            ["git mv d e", "python3 -c 'import os; os.rename(\"g\", \"h\")'", "ln a b", "echo 2 >> a", "mkfifo pipe"];
        for command in commands.into_iter().chain(["truncate -s 50M holes; echo end >> holes"]) {
            assert_eq!(rig.command(command).status, Status::Ok, "{command}");
        }
        let facts =
            "cat e/e/f h/h b; stat -c %h b; stat -c %F pipe; tail -c 4 holes; test $(du -k holes | cut -f1) -lt 999";
        assert_eq!(outside(&rig, facts), "2\n3\n1\n2\n2\nfifo\nend\n");
    }
}

#[test]
fn a_check_obeys_the_rules_and_is_in_the_journal() {
    let check = |rules: &str| {
        let rules = toml::from_str::<crate::config::Config>(rules).unwrap().rule;
        let mut rig = Rig::new(&[], [answer("Done.")]).sandboxed(SandboxSettings { rules, ..Default::default() });
        (rig.agent.session.settings.check, rig.agent.bench.policy.allow) = (Some("echo looked".into()), Allow::Read);
        (rig.run("Do it."), format!("{:?}", rig.journal()))
    };
    let (ending, journal) = check("");
    assert!(ending.statuses() == [Status::Ok] && journal.contains("looked\\n"));
    check("rule = [{action = 'deny', command = 'echo'}]").0.assert_handed_back("a rule denies this command");
}

/// An ordinary command on a few names, which may well fail.
fn random_command(random: &mut StdRng, step: usize) -> String {
    let mut pick = |names: &'static str| *names.split(' ').collect::<Vec<_>>().choose(random).unwrap();
    let (file, other) = (pick("a b link g/h d/e/f d/n"), pick("a b g/h g/i d/n"));
    let (folder, target) = (pick("d g k d/e"), pick("g k m d/e"));
    let commit = format!("GIT_AUTHOR_DATE=2020-01-01T00:00Z GIT_COMMITTER_DATE=2020-01-01T00:00Z {GIT}");
    let commands = [
        format!("echo {step} > {file}"),
        format!("echo {step} >> {file}"),
        format!("sed -i s/^/{step}/ {file}"),
        format!("rm {file}"),
        format!("rm -r {folder}"),
        format!("mkdir -p {folder}; touch {other}"),
        format!("mv {file} {other}"),
        format!("mv {folder} {target}"),
        format!("cp -r {folder} {target}"),
        format!("ln -sf {file} {other}"),
        format!("ln {file} {other}"),
        format!("chmod 755 {file}"),
        format!("git mv {folder} {target}"),
        format!("git rm -qf {file}"),
        format!("git add -A; {commit} commit -qm {step}"),
        format!("git add {file}"),
        format!("{commit} stash -q"),
        format!("git checkout -qb b{step}"),
        "git stash pop -q".into(),
        "git reset -q --hard".into(),
        "git clean -fdq".into(),
    ];
    commands.choose(random).unwrap().clone()
}

#[test]
#[cfg(target_os = "linux")]
fn random_commands_leave_the_same_tree_as_in_a_shell_and_no_undo_loses_what_the_user_wrote() {
    let state = format!(
        "{LISTING}; find . -name .git -prune -o -type f -links +1 -print | sort; git status -s; git branch; git log --format=%s; git stash list | wc -l"
    );
    for seed in 0..8 {
        let (mut random, [on_overlay, on_copy, direct]) = (StdRng::seed_from_u64(seed), repositories(&[]));
        let (mut rigs, mut written, mut history) = ([on_overlay, on_copy], Vec::new(), String::new());
        for step in 0..14 {
            if random.random_bool(0.3) {
                written.push(format!("the user's version {step}."));
                let name = ["a", "b", "mine"].choose(&mut random).unwrap();
                // The user saves a new file, or moves an old version aside first.
                let script = format!("mv {name} kept{step}; echo \"{}\" > {name}", written.last().unwrap());
                rigs.iter().chain([&direct]).for_each(|rig| _ = outside(rig, &script));
                history += &format!("{script}\n");
            }
            let command = random_command(&mut random, step);
            history += &format!("{command}\n");
            outside(&direct, &format!("{command}; true"));
            for rig in &mut rigs {
                let result = rig.command(&command);
                assert_eq!(
                    outside(rig, &state),
                    outside(&direct, &state),
                    "seed {seed}, {result:?}, after:\n{history}"
                );
            }
        }
        for rig in &rigs {
            while rig.take_back(Way { skips: true, redoes: false }).is_some() {
                let everywhere = outside(rig, "grep -rha \"user's version\" . ../sessions/*.undo; true");
                assert_eq!(written.iter().find(|text| !everywhere.contains(*text)), None, "seed {seed}:\n{history}");
            }
        }
    }
}
