//! Takes a unified diff apart.

/// One run of changes, with the lines around it.
#[derive(Debug, Default, PartialEq)]
pub struct Hunk {
    pub path: String,
    /// Of its first change in the new file, counted from one.
    pub line: usize,
    pub before: String,
    pub after: String,
    /// The lines that it adds.
    pub added: String,
}

impl Hunk {
    /// What it changes, with each run of lines cut to the words that differ and those that they hang on.
    pub fn in_words(&self) -> String {
        let [old, new] = [&self.before, &self.after].map(|text| text.lines().map(str::trim).collect::<Vec<_>>());
        let operations = similar::capture_diff_slices(similar::Algorithm::Myers, &old, &new);
        let changes = operations
            .iter()
            .map(|operation| operation.as_tag_tuple())
            .filter(|(tag, ..)| *tag != similar::DiffTag::Equal);
        let sentence = |gone: String, come: String| {
            let [gone, come] = [&gone, &come].map(|text| text.split(' ').collect::<Vec<_>>());
            let start = gone.iter().zip(&come).take_while(|(one, other)| one == other).count();
            let end = gone[start..]
                .iter()
                .rev()
                .zip(come[start..].iter().rev())
                .take_while(|(one, other)| one == other)
                .count();
            match [&gone, &come].map(|words| words[start..words.len() - end].join(" ")) {
                [gone, come] if gone.is_empty() => format!("`{come}` was added"),
                [gone, come] if come.is_empty() => format!("`{gone}` was removed"),
                [gone, come] => format!("`{gone}` became `{come}`"),
            }
        };
        changes.map(|(_, gone, come)| sentence(old[gone].join(" "), new[come].join(" "))).collect::<Vec<_>>().join("; ")
    }
}

pub fn hunks(diff: &str) -> Vec<Hunk> {
    let (mut hunks, mut path, mut previous) = (Vec::<Hunk>::new(), "", "");
    let mut lines = diff.lines().peekable();
    let mut has_changed = false;
    while let Some(line) = lines.next() {
        let starts_file = line.starts_with("--- ") && lines.peek().is_some_and(|next| next.starts_with("+++ "));
        if starts_file || line.starts_with("+++ ") && previous.starts_with("--- ") {
            let name = line[4..].split('\t').next().unwrap_or_default();
            if name != "/dev/null" {
                path = name.strip_prefix(if starts_file { "a/" } else { "b/" }).unwrap_or(name);
            }
        } else if let Some(ranges) = line.strip_prefix("@@ ") {
            let start = ranges.split_once('+').and_then(|(_, new)| new.split([',', ' ']).next()?.parse().ok());
            hunks.push(Hunk { path: path.into(), line: start.unwrap_or(1), ..Hunk::default() });
            has_changed = false;
        } else if let Some((hunk, (sign, text))) = hunks.last_mut().zip(line.split_at_checked(1)) {
            has_changed |= sign != " ";
            hunk.line += usize::from(!has_changed);
            for (side, signs) in [(&mut hunk.before, " -"), (&mut hunk.after, " +"), (&mut hunk.added, "+")] {
                if signs.contains(sign) {
                    side.extend([text, "\n"]);
                }
            }
        }
        previous = line;
    }
    hunks
}

#[test]
fn each_hunk_has_its_file_its_line_and_both_sides() {
    let diff = "diff --git a/a.c b/a.c\n--- a/a.c\n+++ b/a.c\n@@ -4,3 +4,3 @@ f\n x\n-y\n+z\n--- a/b\n+++ /dev/null\n@@ -1 +0,0 @@\n-b\n";
    let first =
        Hunk { path: "a.c".into(), line: 5, before: "x\ny\n".into(), after: "x\nz\n".into(), added: "z\n".into() };
    assert_eq!(first.in_words(), "`y` became `z`");
    assert_eq!(hunks(diff), [first, Hunk { path: "b".into(), before: "b\n".into(), ..Hunk::default() }]);
}
