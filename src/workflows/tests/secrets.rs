//! No tool gives a model a secret, and no mask gets into a file.

use super::commands::{GIT, outside};
use super::*;

const SETTINGS: &str = "dev:\n  password: kiwifruit\n  host: one\nprod:\n  password: \"Lime 2 green\"\n  host: two\n";
const FILES: [(&str, &str); 5] = [
    ("config/database.yml", SETTINGS),
    ("terraform.tfvars", "region = \"north\"\ndb_password = \"mango#Tango9\"\n"),
    ("users.csv", "Staff\nuser,Password,desk\n\"cy\nlee\",olive,6\nann,papaya,4\nbo,\"fig,and9date\",5\n"),
    ("app.py", "import os\npassword = os.environ['DB_PASSWORD']\nAPI_KEY = 'a8Guava3kLq0z'\n"),
    ("show.py", "print(open('terraform.tf' + 'vars').read().split('\"')[3])\n"),
];
const SECRETS: [&str; 9] = ["kiwifruit", "Lime 2", "mango", "papaya", "and9date", "Guava", "quince", "olive", "lychee"];

fn assert_unseen(rig: &Rig) {
    let script = rig.script.borrow();
    let seen = format!("{:?} {:?}", script.messages, script.questions);
    assert_eq!(SECRETS.iter().find(|secret| seen.contains(*secret)), None, "{seen}");
}

fn masks_in(text: &str) -> Vec<&str> {
    text.match_indices("[secret:").map(|(at, _)| &text[at..at + 13]).collect()
}

#[test]
fn every_tool_masks_the_secrets_of_ordinary_files_of_urls_and_of_history() {
    let query = |path: &str, sql: &str| call("query_tables", json!({"paths": [path], "query": sql}));
    let database =
        "python3 -c \"import sqlite3; print(sqlite3.connect('app.db').execute('select * from users').fetchall())\"";
    let calls = [
        read("config/database.yml"),
        read("terraform.tfvars"),
        read("app.py"),
        read("users.csv"),
        call("read_file", json!({"path": "users.csv", "start": 3})),
        call("grep", json!({"pattern": "ann|password"})),
        call("search_passages", json!({"question": "password of ann"})),
        call("read_git", json!({"view": "show"})),
        query("users.csv", ""),
        query("users.csv", "SELECT password AS p FROM users"),
        query("app.db", ""),
        query("app.db", "SELECT * FROM users"),
        shell("git remote -v; git log -p"),
        shell("git show HEAD~1:config/database.yml"),
        shell("tail -n 2 users.csv | cut -d, -f2-"),
        shell("grep -rI -e ann -e password ."),
        shell("python3 show.py"),
        shell(database),
    ];
    for reply in calls {
        let mut rig = Rig::new(&FILES, [reply.clone(), answer("Done.")]);
        let old = "sed -i.new s/kiwifruit/quince/ config/database.yml";
        outside(
            &rig,
            &format!("git init -q; {old}; git add */*.yml; {GIT} commit -qm one; mv config/*.new config/database.yml"),
        );
        outside(&rig, &format!("{GIT} commit -qam two; git remote add origin https://ann:olive@example.com/r.git"));
        outside(
            &rig,
            "python3 -c \"import sqlite3; sqlite3.connect('app.db').executescript('''create table users (name, password); insert into users values ('cy', 'lychee')''')\"",
        );
        let ending = rig.run("Look around.");
        assert!(ending.statuses() == [Status::Ok] && rig.has_seen("[secret:"), "{reply:?}: {ending:#?}");
        assert_unseen(&rig);
    }
}

#[test]
fn a_mask_turns_back_into_its_value_in_its_own_file_and_goes_nowhere_else() {
    let mut rig = Rig::new(&FILES, [read("config/database.yml"), answer("Read.")]);
    let ending = rig.run("Read it.");
    let [dev, prod] = masks_in(&ending.results().next().unwrap().content)[..] else { panic!("{ending:#?}") };
    let swapped = format!("prod:\n  password: \"{prod}\"\ndev:\n  password: {dev}\n");
    let edit = json!({"path": "config/database.yml", "old": format!("password: {dev}"), "new": format!("password: {dev}\n  pool: 5")});
    rig.script.borrow_mut().replies = [
        write("config/database.yml", &swapped),
        call("edit_file", edit),
        write("other.yml", &swapped),
        call("append_file", json!({"path": "app.py", "text": format!("x = '{dev}'")})),
        shell(&format!("echo '{dev}' > other.yml")),
        answer("Done."),
    ]
    .into();
    assert_eq!(rig.run("Change it.").statuses(), [Status::Ok, Status::Ok, Status::Error, Status::Error, Status::Error]);
    assert_eq!(
        rig.scratch.read("config/database.yml"),
        "prod:\n  password: \"Lime 2 green\"\ndev:\n  password: kiwifruit\n  pool: 5\n"
    );
    assert!(!rig.scratch.path("other.yml").exists() && rig.scratch.read("app.py") == FILES[3].1);
    assert_unseen(&rig);
}

#[test]
fn a_workflow_edits_a_file_whose_secrets_the_model_does_not_see() {
    let rig = Rig::changing("edit", &FILES);
    let masked = rig.agent.bench.toolbox.environment.masks.mask(SETTINGS, "config/database.yml");
    let mut rig = rig.writing(CHANGE, "yml", &[masked.replace("two", "three").trim_end()]);
    rig.run("Set the prod host to three in config/database.yml.").assert_says("Changed config/database.yml.");
    assert_eq!(rig.scratch.read("config/database.yml"), SETTINGS.replace("two", "three"));
    assert_unseen(&rig);
}

#[test]
fn the_model_sees_a_secret_that_the_user_approves_or_types_and_none_that_is_piped_in() {
    let mut rig = Rig::new(&FILES, []).attended(&["no", "yes"]);
    let mask = masks_in(&rig.agent.bench.toolbox.environment.masks.mask(SETTINGS, "config/database.yml"))[0].to_owned();
    rig.script.borrow_mut().replies = [read(&mask), answer("No.")].into();
    rig.run(Task { input: Some("DB_PASSWORD=olive\n".into()), ..Task::from("Look.") });
    assert_unseen(&rig);
    rig.script.borrow_mut().replies =
        [read(&mask), read("config/database.yml"), read("terraform.tfvars"), answer("Yes.")].into();
    rig.run("Is db_password = \"mango#Tango9\" still there?");
    assert!(
        rig.has_seen("password: kiwifruit")
            && !rig.has_seen("Lime 2")
            && rig.has_seen(r#"north\"\n2\tdb_password = \"mango"#)
    );
}

/// The method of the figure in `docs/security.md`. It prints each line that is masked.
#[test]
#[ignore = "needs SOURCES, a list of folders of real code"]
fn masking_changes_under_one_line_in_ten_thousand_of_real_code() {
    for folder in std::env::split_paths(&std::env::var_os("SOURCES").unwrap()) {
        let workspace = crate::policy::Workspace::new(&folder).unwrap();
        let (masks, mut lines, mut changed) = (crate::tools::Masks::new(&workspace, String::new()), 0, 0);
        masks.survey();
        for name in workspace.all_files().into_iter().filter(|name| crate::languages::is_code(name)) {
            let text = crate::files::read_text(&folder.join(&name)).unwrap_or_default();
            lines += text.lines().count();
            for (line, _) in text.lines().zip(masks.mask(&text, &name).lines()).filter(|(old, new)| old != new) {
                println!("  {name}: {}", crate::units::brief(line, 140));
                changed += 1;
            }
        }
        println!("{}: {changed} of {lines} lines", folder.display());
        assert!(changed * 10_000 < lines);
    }
}
