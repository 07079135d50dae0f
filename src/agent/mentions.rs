//! The files that a text names.

use std::path::Path;

/// A bare name that more files than this share names none of them.
const NAMESAKES: usize = 2;
/// Of files that are neither code nor tables.
const EXTENSIONS: &str =
    "txt md rst ini cfg conf toml yaml yml xml html css sh sql old bak zip gz tar pdf docx png jpg svg";

#[derive(Clone, Debug, Default)]
pub struct Mentions {
    /// In the order of the text.
    pub files: Vec<String>,
    /// Those of them that it marks with `@`.
    pub attached: Vec<String>,
    pub folders: Vec<String>,
    /// Words that look like a file's path, where there is none.
    pub absent: Vec<String>,
}

impl Mentions {
    /// `files` are the workspace's, without ignored ones, which count when their whole path is given.
    pub fn find(text: &str, root: &Path, files: &[String]) -> Self {
        let mut mentions = Self::default();
        let lowered = text.to_ascii_lowercase();
        // Names with spaces or in other scripts don't stand out as words, so they are looked for.
        let unusual = files.iter().filter(|name| !name.chars().all(is_path_character)).filter_map(|name| {
            let spelt = [name.as_str(), base_name(name)]
                .into_iter()
                .find(|spelt| !spelt.chars().all(is_path_character) && lowered.contains(&spelt.to_ascii_lowercase()))?;
            let start = lowered.find(&spelt.to_ascii_lowercase())?;
            Some((start..start + spelt.len(), vec![name.clone()]))
        });
        let mut found: Vec<_> = unusual.collect();
        let taken: Vec<_> = found.iter().map(|(place, _)| place.clone()).collect();
        found.retain(|(place, _)| {
            !taken.iter().any(|other| other != place && other.start <= place.start && place.end <= other.end)
        });
        for word in text.split(|character| !is_path_character(character)) {
            let start = word.as_ptr().addr() - text.as_ptr().addr();
            let word = word.trim_end_matches('.').trim_start_matches("./");
            if word.is_empty() || taken.iter().any(|place| place.contains(&start)) {
                continue;
            }
            let folder = word.trim_end_matches('/');
            if !mentions.folders.iter().any(|other| other == folder)
                && files.iter().any(|name| name.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/')))
            {
                mentions.folders.push(folder.into());
            }
            match named_by(word, root, files) {
                names if !names.is_empty() => found.push((start..start + word.len(), names)),
                _ if looks_like_a_file(word) && !word.starts_with('.') || word.starts_with('.') && word.len() > 5 => {
                    mentions.absent.extend((!mentions.absent.iter().any(|other| other == word)).then(|| word.into()));
                }
                _ => {}
            }
        }
        found.sort_by_key(|(place, _)| place.start);
        for (place, names) in found {
            for name in names {
                if text[..place.start].ends_with('@') && !mentions.attached.contains(&name) {
                    mentions.attached.push(name.clone());
                }
                mentions.files.extend((!mentions.files.contains(&name)).then_some(name));
            }
        }
        mentions
    }

    /// Whether it names no file.
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.absent.is_empty()
    }

    /// Those of `absent` that are files by their names, as `os.path` is not.
    pub fn new_files(&self) -> impl Iterator<Item = &String> {
        self.absent.iter().filter(|name| {
            let path = Path::new(name);
            let is_usual =
                path.extension().is_none_or(|own| EXTENSIONS.split(' ').any(|usual| own.eq_ignore_ascii_case(usual)));
            is_usual || name.contains('/') || crate::languages::is_code(path) || crate::tables::kind(path).is_some()
        })
    }

    pub fn has_new_file(&self) -> bool {
        self.new_files().next().is_some()
    }

    pub fn all(&self) -> impl Iterator<Item = &String> {
        self.files.iter().chain(&self.absent)
    }
}

fn named_by(word: &str, root: &Path, files: &[String]) -> Vec<String> {
    let inside = Path::new(word).strip_prefix(root).ok().and_then(Path::to_str).unwrap_or(word);
    if !inside.starts_with('/') && !inside.contains("..") && root.join(inside).is_file() {
        return vec![inside.into()];
    }
    let fits = |name: &&String| name.eq_ignore_ascii_case(word) || base_name(name).eq_ignore_ascii_case(word);
    let names: Vec<_> = files.iter().filter(|_| looks_like_a_file(word)).filter(fits).cloned().collect();
    if names.len() <= NAMESAKES { names } else { Vec::new() }
}

fn is_path_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "._-/+".contains(character)
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn looks_like_a_file(word: &str) -> bool {
    let is_extension = |part: &str| part.len() <= 5 && part.starts_with(|first: char| first.is_ascii_alphabetic());
    !word.starts_with('/') && base_name(word).rsplit_once('.').is_some_and(|(_, extension)| is_extension(extension))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Scratch;

    #[test]
    fn names_are_found_in_any_script_and_never_inside_other_words() {
        let files = ["a.txt", "data.txt", "src/Main.py", "笔记.txt", "my notes.md", "Makefile"].map(String::from);
        let scratch = Scratch::with(&files.each_ref().map(|name| (name.as_str(), "")));
        let find = |text: &str| Mentions::find(text, &scratch.path(""), &files);
        let found = find(
            "把笔记.txt和data.txt的内容写入out/new.txt, then see @main.py, 'my notes.md' and the Makefile. Use 3.8.1.",
        );
        assert_eq!(found.files, ["笔记.txt", "data.txt", "src/Main.py", "my notes.md", "Makefile"]);
        assert_eq!((found.attached, found.absent), (vec!["src/Main.py".to_owned()], vec!["out/new.txt".to_owned()]));
        assert!(find("Delete the .tmp files, but not ../a or /etc/passwd.").is_empty());
    }
}
