//! The user's global git settings, for commands. Their file is hidden, since it may hold credentials, but a commit needs
//! its author, its ignore file, its filters and its hooks.

use crate::secrets;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The sections that say how git works with files and history, and not how it reaches a server.
const SECTIONS: &str = "user author committer core filter diff merge init alias add am apply blame branch checkout commit \
    feature format grep i18n index log pull rebase rerere safe stash status submodule tag";
/// Those of their keys that need a person, a key or a daemon.
const LEFT_OUT: [&str; 7] = ["sign", "editor", "pager", "sshcommand", "askpass", "fsmonitor", "gitproxy"];
/// The keys whose values may name files that git reads or runs.
const NAMING_FILES: &str =
    "excludesfile attributesfile hookspath templatedir template clean smudge process textconv driver";

#[derive(Default)]
pub struct GitSettings {
    /// As a configuration file.
    pub text: String,
    /// The files that they name.
    pub readable: Vec<PathBuf>,
    /// The text of the global attributes file.
    pub attributes: String,
    /// Whether the user's own commits are signed.
    pub signs: bool,
}

impl GitSettings {
    pub fn of_user(workspace: &Path, home: Option<&Path>) -> Self {
        let (mut settings, Some(home)) = (Self::default(), home) else { return Self::default() };
        let mut git = Command::new("git");
        git.args(["config", "--list", "--show-scope", "-z"])
            .env("HOME", home)
            .current_dir(workspace)
            .stdin(Stdio::null());
        let listing = git.output().map_or(String::new(), |output| String::from_utf8_lossy(&output.stdout).into());
        let usual = std::env::var_os("XDG_CONFIG_HOME").map_or(home.join(".config"), PathBuf::from).join("git");
        for (key, name) in [("core.excludesfile", "ignore"), ("core.attributesfile", "attributes")] {
            if usual.join(name).is_file() {
                settings.add(key, &usual.join(name).to_string_lossy(), home);
            }
        }
        for pair in listing.split('\0').collect::<Vec<_>>().chunks_exact(2).filter(|pair| pair[0] == "global") {
            let (key, value) = pair[1].split_once('\n').unwrap_or((pair[1], "true"));
            settings.add(key, value, home);
        }
        // Git would tidy up in the background, after the command has ended.
        settings.text += "[gc]\nauto = 0\n[maintenance]\nauto = false\n";
        settings
    }

    fn add(&mut self, key: &str, value: &str, home: &Path) {
        let (group, name) = key.rsplit_once('.').unwrap_or_default();
        let (section, subsection) = group.split_once('.').map_or((group, None), |(section, own)| (section, Some(own)));
        self.signs |= key == "commit.gpgsign" && value == "true";
        let is_left_out = section != "alias" && LEFT_OUT.iter().any(|word| name.contains(word));
        if !SECTIONS.split_whitespace().any(|own| own == section) || is_left_out || secrets::holds_one(value) {
            return;
        }
        let mut value = value.to_owned();
        if NAMING_FILES.split(' ').any(|own| own == name) {
            // A command has another home folder.
            let folder = format!("{}/", home.display());
            value = ["~/", "$HOME/", "${HOME}/"].iter().fold(value, |value, sign| value.replace(sign, &folder));
            let is_private = |path: &Path| {
                home.starts_with(path) || [".ssh", ".gnupg", ".aws"].iter().any(|own| path.starts_with(home.join(own)))
            };
            let paths = value.split([' ', '"', '\'']).chain([value.as_str()]).map(Path::new);
            self.readable
                .extend(paths.filter(|path| path.is_absolute() && path.exists() && !is_private(path)).map(Into::into));
        }
        if name == "attributesfile" {
            self.attributes = crate::files::read_text(value.as_ref()).unwrap_or_default();
        }
        let quoted =
            |text: &str| format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"));
        self.text += &format!(
            "[{section}{}]\n{name} = {}\n",
            subsection.map_or(String::new(), |own| format!(" {}", quoted(own))),
            quoted(&value)
        );
    }
}
