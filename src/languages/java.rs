//! Java, with javac, Maven or Gradle, and google-java-format.

use super::project::{beside, folder_of, quoted, stem_of, within};
use super::{Language, PROBED, Probe, Project, Signs, is_on_path};

pub struct Java;

impl Language for Java {
    fn name(&self) -> &'static str {
        "java"
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["java"]
    }

    fn grammar(&self, _: &str) -> tree_sitter::Language {
        tree_sitter_java::LANGUAGE.into()
    }

    fn signs(&self) -> Signs {
        Signs {
            failed_test: r"^(?:\[ERROR\] )?(\S+).* <<< (?:FAILURE|ERROR)!$|^\d+\) (\w+)\(|^(\S+ > .+) FAILED$",
            broken: r"\.java:\d+: error|COMPILATION ERROR|Compilation failed",
            undefined: r"symbol: +(?:method|class|variable) (\w+)",
            place: r"(\S+\.java):\[(\d+),",
            foreign: r"\bat (?:java|jdk|sun|org\.junit|junit|org\.hamcrest|org\.apache\.maven|org\.gradle)\.",
        }
    }

    fn programs(&self) -> &'static [&'static str] {
        &["java", "mvn", "gradle"]
    }

    fn build(&self, project: &Project, path: &str) -> Option<String> {
        // A test needs libraries that only the build tool can find.
        (!path.contains("src/test/")).then(|| compile(project, path, path)).flatten()
    }

    fn tests(&self, project: &Project, path: &str, _: &[String]) -> Option<String> {
        if let Some(folder) = project.folder_with(path, "pom.xml", "") {
            return Some(within(folder, "mvn --offline --batch-mode --quiet test"));
        }
        let folder =
            ["build.gradle", "build.gradle.kts"].iter().find_map(|name| project.folder_with(path, name, ""))?;
        let has_wrapper = project.has(&beside(folder, "gradlew")) && !is_on_path("gradle");
        Some(within(
            folder,
            &format!("{} --offline --no-daemon test", if has_wrapper { "./gradlew" } else { "gradle" }),
        ))
    }

    fn format(&self, _: &Project, path: &str) -> Option<String> {
        is_on_path("google-java-format").then(|| format!("google-java-format -i {}", quoted(path)))
    }

    fn probe(&self, project: &Project, path: &str, expression: &str) -> Option<Probe> {
        let (package, file) = (package(project, path)?, beside(folder_of(path), "SconceProbe.java"));
        let own = if package.is_empty() { String::new() } else { format!("{package}.") };
        let (header, parent) = if package.is_empty() {
            // Nothing can be imported from a class that is in no package.
            (String::new(), format!(" extends {}", stem_of(path)))
        } else {
            (format!("package {package}; import static {own}{}.*;", stem_of(path)), String::new())
        };
        let text = format!(
            "{header} import java.util.*;\n\
             class SconceProbe{parent} {{ public static void main(String[] arguments) {{ try {{\n\
             String list = Arrays.deepToString(new Object[] {{ {expression} }});\n\
             System.out.println(\"{PROBED}\" + list.substring(1, list.length() - 1));\n\
             }} catch (Exception error) {{ throw new RuntimeException(error); }} }} }}\n"
        );
        let command = format!("{} && java -cp $TMPDIR/classes {own}SconceProbe", compile(project, path, &file)?);
        Some(Probe { file: Some((file, text)), command })
    }

    fn run(&self, _: &Project, path: &str) -> Option<String> {
        Some(format!("java {}", quoted(path)))
    }

    fn names_files_after_types(&self) -> bool {
        true
    }
}

/// The file's package, which is empty if it declares none.
fn package(project: &Project, path: &str) -> Option<String> {
    let text = (project.read)(path)?;
    let name =
        text.lines().find_map(|line| line.trim().strip_prefix("package ")?.split(';').next()).unwrap_or_default();
    name.trim().chars().all(|letter| letter.is_alphanumeric() || "._".contains(letter)).then(|| name.trim().into())
}

/// Compiles `file`, and what it needs from the source tree that `path` is in, into the temporary folder.
fn compile(project: &Project, path: &str, file: &str) -> Option<String> {
    let root = folder_of(path).trim_end_matches(&package(project, path)?.replace('.', "/")).trim_end_matches('/');
    let root = quoted(if root.is_empty() { "." } else { root });
    // Only the sources count, and no class that an earlier run has left.
    Some(format!("javac -encoding UTF-8 -d $TMPDIR/classes -sourcepath {root} {}", quoted(file)))
}
