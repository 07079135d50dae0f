//! A document's text, line by line, each with where it stands.

use crate::encoding::TextForm;
use anyhow::{Result, anyhow, ensure};
use std::panic;
use std::path::Path;

const TEXT: [&str; 10] = ["txt", "text", "md", "markdown", "rst", "adoc", "org", "eml", "csv", "tsv"];
const HTML: [&str; 3] = ["html", "htm", "xhtml"];
/// So wide that a paragraph stays one line, yet a table's rule is not endless.
const HTML_WIDTH: usize = 2000;

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Line(usize),
    Page(usize),
    /// Only the heading can say.
    Unknown,
}

pub struct Line {
    pub text: String,
    pub place: Place,
    pub is_heading: bool,
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

pub fn is_document(path: &Path) -> bool {
    let extension = extension(path);
    extension == "pdf" || TEXT.contains(&&*extension) || HTML.contains(&&*extension) || path.ends_with("README")
}

pub fn lines(path: &Path, bytes: &[u8]) -> Result<Vec<Line>> {
    let extension = extension(path);
    if extension == "pdf" || bytes.starts_with(b"%PDF-") {
        return pdf(bytes);
    }
    let text = TextForm::sniff(bytes)
        .map(|form| form.decode(bytes))
        .ok_or_else(|| anyhow!("it is not text, Markdown, HTML or PDF"))?;
    if HTML.contains(&&*extension) {
        // Fenced, so that a comment in a listing is not taken for a heading.
        let text = text.replace("<pre", "<p>```</p><pre").replace("</pre>", "</pre><p>```</p>");
        let text = guarded(|| {
            html2text::config::plain_no_decorate()
                .raw_mode(true)
                .allow_width_overflow()
                .string_from_read(text.as_bytes(), HTML_WIDTH)
        })?;
        return Ok(marked(&text, true, |_| Place::Unknown));
    }
    Ok(marked(&text, ["md", "markdown"].contains(&&*extension), Place::Line))
}

/// With `has_headings`, a line outside a code fence that begins with `#` is one.
fn marked(text: &str, has_headings: bool, place: impl Fn(usize) -> Place) -> Vec<Line> {
    let mut is_code = false;
    let line = |(number, text): (usize, &str)| {
        is_code ^= ["```", "~~~"].iter().any(|fence| text.trim_start().starts_with(fence));
        let title = text
            .trim_start_matches('#')
            .strip_prefix(' ')
            .filter(|_| has_headings && !is_code && text.starts_with('#'));
        Line { text: title.unwrap_or(text).trim_end().into(), place: place(number), is_heading: title.is_some() }
    };
    let text = if text.contains('\n') { text.into() } else { text.replace('\r', "\n") };
    (1..).zip(text.lines()).map(line).collect()
}

fn pdf(bytes: &[u8]) -> Result<Vec<Line>> {
    let pages = guarded(|| pdf_extract::extract_text_from_mem_by_pages(bytes))?;
    ensure!(pages.iter().any(|page| !page.trim().is_empty()), "it has no text; if it is a scan, run OCR on it first");
    Ok((1..).zip(&pages).flat_map(|(number, page)| marked(page, false, |_| Place::Page(number))).collect())
}

/// The readers panic on some damaged files.
fn guarded<T, E: std::fmt::Display>(read: impl FnOnce() -> Result<T, E>) -> Result<T> {
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    let outcome = panic::catch_unwind(panic::AssertUnwindSafe(read));
    panic::set_hook(hook);
    let cause = match outcome {
        Ok(Ok(read)) => return Ok(read),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "it is damaged, or uses a rare feature".into(),
    };
    Err(anyhow!("it can't be read ({}); save it again, or as text", crate::units::brief(&cause, 120)))
}
