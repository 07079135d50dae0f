//! Each test builds the small file that it reads, or takes one that a common library wrote.

use super::*;
use std::io::{Cursor, Write};
use zip::write::{SimpleFileOptions, ZipWriter};

/// Written by python-docx, openpyxl, xlwt, odfpy, and ReportLab with pypdf. The first two keep only their content.
const REPORT: &[u8] = include_bytes!("../../tests/fixtures/documents/report.docx");
const ORDERS: &[u8] = include_bytes!("../../tests/fixtures/documents/orders.xlsx");
const OLD_SHEET: &[u8] = include_bytes!("../../tests/fixtures/documents/old.xls");
const OPEN_SHEET: &[u8] = include_bytes!("../../tests/fixtures/documents/open.ods");
const LOCKED: &[u8] = include_bytes!("../../tests/fixtures/documents/locked.pdf");
const RESTRICTED: &[u8] = include_bytes!("../../tests/fixtures/documents/restricted.pdf");

/// The lines that have text, each after its place. A heading has `=` there in place of `:`.
fn described(lines: Vec<Line>) -> Vec<String> {
    let describe = |line: &Line| format!("{}{} {}", line.place, if line.is_heading { " =" } else { ":" }, line.text);
    lines.iter().filter(|line| !line.text.is_empty()).map(describe).collect()
}

fn read(name: &str, bytes: &[u8]) -> Vec<String> {
    described(lines(Path::new(name), bytes).unwrap())
}

fn error(name: &str, bytes: &[u8]) -> String {
    lines(Path::new(name), bytes).unwrap_err().to_string()
}

fn headings(name: &str, text: &str) -> Vec<String> {
    read(name, text.as_bytes()).into_iter().filter(|line| line.contains(" = ")).collect()
}

fn archive(parts: &[(&str, &str)]) -> Vec<u8> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in parts {
        writer.start_file(*name, SimpleFileOptions::default()).unwrap();
        writer.write_all(content.as_bytes()).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// A PDF with a page for each content stream. A page can draw `/Picture`, and `/Loop`, which draws itself.
fn pdf(contents: &[&str]) -> Vec<u8> {
    pdf_with(HELVETICA, "", contents)
}

const HELVETICA: &str = "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>";

/// The same in that font, and with more keys on each page. The first stream is object 7, and the second 9.
fn pdf_with(font: &str, keys: &str, contents: &[&str]) -> Vec<u8> {
    let stream = |keys: &str, data: &str| format!("<< {keys} /Length {} >>\nstream\n{data}\nendstream", data.len());
    let kids: Vec<String> = (0..contents.len()).map(|page| format!("{} 0 R", 6 + 2 * page)).collect();
    let resources = "/Resources << /Font << /F 3 0 R >> /XObject << /Picture 4 0 R /Loop 5 0 R >> >>";
    let mut objects = vec![
        "<< /Type /Catalog /Pages 2 0 R >>".into(),
        format!("<< /Type /Pages /Kids [{}] /MediaBox [0 0 600 800] {resources} >>", kids.join(" ")),
        font.into(),
        stream("/Subtype /Image /Width 2 /Height 1 /BitsPerComponent 8 /ColorSpace /DeviceGray", "Tf"),
        stream("/Subtype /Form", "/Loop Do"),
    ];
    for content in contents {
        objects.push(format!("<< /Type /Page /Parent 2 0 R {keys} /Contents {} 0 R >>", objects.len() + 2));
        objects.push(stream("", content));
    }
    let size = objects.len() + 1;
    let mut file = String::from("%PDF-1.4\n");
    let mut table = format!("xref\n0 {size}\n0000000000 65535 f \n");
    for (number, object) in (1..).zip(objects) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    format!("{file}{table}trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{}\n%%EOF", file.len()).into_bytes()
}

fn showing(text: &str) -> String {
    format!("BT /F 12 Tf 14 TL 50 700 Td {text} ET")
}

#[test]
fn text_is_decoded_and_numbered_as_grep_numbers_it() {
    assert_eq!(read("a.txt", b"Jos\xe9 \xe0 Gen\xe8ve\r\n\r\na\rb\n"), ["1: José à Genève", "3: a\rb"]);
    assert_eq!(read("a.txt", b"\xff\xfeh\0i\0"), ["1: hi"]);
    assert!(read("empty.pdf", b"").is_empty());
    assert!(error("a.png", b"\x89PNG\0").starts_with("it is binary"));
}

#[test]
fn headings_depend_on_the_kind_of_text() {
    let markdown = "---\ntitle: x\n---\n# One\n````\n```\n# comment\n````\n#tag\n\nTwo\n---\n";
    assert_eq!(headings("a.MD", markdown), ["4 = # One", "11 = Two"]);
    assert_eq!(headings("README", "=====\nTitle\n=====\ntext\nmore\n~~~~\n"), ["2 = Title"]);
    assert!(headings("a.py", "# comment\n").is_empty());
}

#[test]
fn html_is_rendered() {
    let page = b"<script>hidden</script><h2>Valves</h2><p>The <b>stem</b> &amp; seat.</p><pre># comment</pre>";
    let lines = described(rendered_html(page).unwrap());
    assert_eq!(lines[..2], ["paragraph 1 = Valves", "paragraph 2: The stem & seat."]);
    assert!(lines.contains(&"paragraph 4: # comment".into()), "{lines:?}");
}

#[test]
fn a_pdf_is_read_page_by_page() {
    let first = showing(r#"(Gr\366\337e) Tj (second) ' 0 0 (third) ""#);
    let last = format!("/Picture Do {}", showing("(Beside a picture) Tj"));
    let expected = ["page 1: Größe", "page 1: second", "page 1: third", "page 3: Beside a picture"];
    assert_eq!(read("download", &pdf(&[&first, "", &last])), expected);
}

#[test]
fn a_scan_is_named_as_one() {
    assert_eq!(error("a.pdf", &pdf(&["/Picture Do"])), "it has no text; if it is a scan, run OCR on it first");
}

#[test]
fn a_pdf_is_read_unless_it_needs_a_password() {
    assert_eq!(read("a.pdf", RESTRICTED), ["page 1: Open to all"]);
    assert_eq!(error("a.pdf", LOCKED), ENCRYPTED);
}

#[test]
fn a_damaged_page_costs_only_itself_and_a_scanned_one_is_named() {
    let file = pdf(&["Tf", "/Loop Do", "/Picture Do", &showing("(Whole) Tj")]);
    assert_eq!(read("a.pdf", &file), ["page 3: [This page is a picture, with no text.]", "page 4: Whole"]);
}

#[test]
fn a_pdf_has_whole_words_whatever_its_font_s_widths_and_ligatures() {
    let map = "begincmap 1 begincodespacerange <0000> <ffff> endcodespacerange 1 beginbfrange <0061> <007a> <0061> endbfrange \
               1 beginbfchar <0060> <fb01> endbfchar endcmap";
    let font = "<< /Type /Font /Subtype /Type0 /BaseFont /Arial /Encoding /Identity-H /ToUnicode 9 0 R /DescendantFonts \
                [<< /Type /Font /Subtype /CIDFontType2 /BaseFont /Arial /DW 100 /W [96 122 600] /CIDSystemInfo \
                << /Registry (Adobe) /Ordering (Identity) /Supplement 0 >> /FontDescriptor << /FontName /Arial >> >>] >>";
    let glyphs = ["70", "72", "6f", "60", "74"].map(|code| format!("<00{code}> Tj 7.2 0 Td ")).concat();
    assert_eq!(read("a.pdf", &pdf_with(font, "", &[&showing(&glyphs), map]))[0], "page 1: profit");
}

#[test]
fn a_filled_form_gives_its_values() {
    let fields = "/Annots [<< /Subtype /Widget /Rect [120 696 300 712] /V (Ada Lovelace) >> \
                  << /Subtype /Widget /Rect [320 696 332 712] /AS /Yes >>]";
    let line = &read("a.pdf", &pdf_with(HELVETICA, fields, &[&showing("(Name:) Tj")]))[0];
    assert_eq!(one_line(line), "page 1: Name: Ada Lovelace [x]");
}

#[test]
fn a_figure_stands_in_its_column_and_apart_from_its_note() {
    let statement = |left: usize| {
        let table = format!(
            "(Item) Tj 200 0 Td (Paid in) Tj 100 0 Td (Paid out) Tj -300 -14 Td (Rent) Tj {left} 0 Td (75.00) Tj"
        );
        read("a.pdf", &pdf(&[&showing(&table)]))
    };
    for (left, title) in [(200, "Paid in"), (300, "Paid out")] {
        let lines = statement(left);
        assert_eq!(lines[0].find(title), lines[1].find("75.00"), "{lines:#?}");
    }
    let bold = "(2,00) Tj 10.2 0 Td (007,3) Tj -10.2 0 Td (2,) Tj";
    assert_eq!(read("a.pdf", &pdf(&[&showing(bold)])), ["page 1: 2,007,3"]);
    assert_eq!(read("a.pdf", &pdf(&[&showing("($250) Tj /F 7 Tf 5 Ts (12) Tj")])), ["page 1: $250^12"]);
}

#[test]
fn columns_of_prose_are_read_one_after_the_other() {
    let line = |side: &str, number: usize| format!("This is line {number} of the {side} column");
    let rows: String =
        (0..6).map(|n| format!("({}) Tj 250 0 Td ({}) Tj -250 -14 Td ", line("left", n), line("right", n))).collect();
    let expected: Vec<String> =
        ["left", "right"].iter().flat_map(|side| (0..6).map(|n| format!("page 1: {}", line(side, n)))).collect();
    assert_eq!(read("a.pdf", &pdf(&[&showing(&rows)])), expected);
}

#[test]
fn a_word_file_has_its_clauses_numbers_and_keeps_superscripts_apart() {
    let run = |text: &str| format!("<w:r><w:t>{text}</w:t></w:r>");
    let raised =
        |text: &str| format!(r#"<w:r><w:rPr><w:vertAlign w:val="superscript"/></w:rPr><w:t>{text}</w:t></w:r>"#);
    let clause = |text: &str| format!(r#"<w:p><w:pPr><w:pStyle w:val="Clause"/></w:pPr>{text}</w:p>"#);
    let item = |text: &str| {
        format!(r#"<w:p><w:pPr><w:numPr><w:ilvl w:val="1"/><w:numId w:val="4"/></w:numPr></w:pPr>{text}</w:p>"#)
    };
    let document = [
        clause(&(run("Up to 10") + &raised("1") + &raised("2") + &run(" parts"))),
        item(&(run("$250") + &raised("1"))),
        item(&(run("on the 1") + &raised("st"))),
        clause(&run("Law")),
        item(&run("Seat")),
    ];
    let numbering = r#"<w:abstractNum w:abstractNumId="0">
        <w:lvl w:ilvl="0"><w:start w:val="6"/><w:numFmt w:val="decimal"/><w:lvlText w:val="%1."/></w:lvl>
        <w:lvl w:ilvl="1"><w:start w:val="1"/><w:numFmt w:val="lowerRoman"/><w:lvlText w:val="%1(%2)"/></w:lvl>
        </w:abstractNum><w:num w:numId="4"><w:abstractNumId w:val="0"/></w:num>"#;
    let file = archive(&[
        ("word/document.xml", &document.concat()),
        ("word/numbering.xml", numbering),
        ("word/styles.xml", r#"<w:style w:styleId="Clause"><w:numPr><w:numId w:val="4"/></w:numPr></w:style>"#),
    ]);
    let texts: Vec<String> = lines(Path::new("a.docx"), &file).unwrap().into_iter().map(|line| line.text).collect();
    assert_eq!(texts, ["6. Up to 10^12 parts", "6(i) $250^1", "6(ii) on the 1st", "7. Law", "7(i) Seat"]);
}

#[test]
fn a_word_file_gives_headings_paragraphs_and_rows() {
    let expected = [
        "paragraph 1 = Pumps",
        "paragraph 2: Grease the stem & seat <yearly>.",
        "paragraph 3: Part | Note | Count",
        "paragraph 4: Seal |  | 4",
    ];
    assert_eq!(read("a.docx", REPORT), expected);
}

#[test]
fn a_word_file_is_read_as_its_reader_sees_it() {
    let document = r#"<w:document>
        <w:p><w:pPr><w:pStyle w:val="Titre1"/></w:pPr><w:r><w:t>Prix</w:t></w:r></w:p>
        <w:p><w:del><w:r><w:t>ten</w:t></w:r></w:del><w:ins><w:r><w:t>twelve</w:t></w:r></w:ins>
            <w:r><w:instrText>PAGE</w:instrText><w:tab/><w:t>&#8364;</w:t><w:footnoteReference w:id="7"/></w:r></w:p>
        <w:tr><w:trPr><w:del/></w:trPr><w:tc><w:p><w:r><w:t>gone</w:t></w:r></w:p></w:tc></w:tr>
        <w:p><w:r><w:lastRenderedPageBreak/><w:t>Overleaf</w:t></w:r></w:p>
    </w:document>"#;
    let file = archive(&[
        ("word/document.xml", document),
        ("word/styles.xml", r#"<w:style w:styleId="Titre1"><w:name w:val="heading 1"/></w:style>"#),
        ("word/footnotes.xml", r#"<w:footnote w:id="7"><w:p><w:r><w:t>With tax.</w:t></w:r></w:p></w:footnote>"#),
    ]);
    let expected = ["page 1 = Prix", "page 1: twelve €[^1]", "page 1: [^1]: With tax.", "page 2: Overleaf"];
    assert_eq!(read("a.docx", &file), expected);
}

#[test]
fn a_spreadsheet_gives_rows_by_their_numbers() {
    let expected = [
        "Orders!2 = Orders",
        "Orders!2: Item | Price | Due | Paid",
        "Orders!3: Nuts & bolts | 0.3 | 2024-02-29 | true",
        "Orders!5: Größe |  | 2024-03-01 14:30:00 | 1200",
        "Far!1 = Far",
        "Far!1: 09:05:00",
        "Far!1048576:  | corner",
    ];
    assert_eq!(read("a.xlsx", ORDERS), expected);
    assert_eq!(read("misnamed.xls", ORDERS), expected);
    assert_eq!(read("a.xls", OLD_SHEET), ["Old!2 = Old", "Old!2: Größe | 2.5 | 2024-02-29"]);
    assert_eq!(read("a.ods", OPEN_SHEET), ["Open!1 = Open", "Open!1: Seal | 4 | 2024-02-29"]);
}

#[test]
fn a_notebook_gives_source_and_text_output_by_cell() {
    let notebook = serde_json::json!({"cells": [
        {"cell_type": "markdown", "source": ["# Fit\n", "![](data:image/png;base64,AAAA==)"]},
        {"cell_type": "code", "source": "# comment\n", "outputs": [
            {"output_type": "stream", "text": ["0.93\n"]},
            {"output_type": "display_data", "data": {"image/png": "AAAA"}},
            {"output_type": "error", "ename": "KeyError", "evalue": "'x'"},
        ]},
    ]});
    let expected = [
        "cell 1 = # Fit",
        "cell 1: ![](data:image/png;base64,…)",
        "cell 2: # comment",
        "cell 2: Output:",
        "cell 2: 0.93",
        "cell 2: Output:",
        "cell 2: KeyError: 'x'",
    ];
    assert_eq!(read("a.ipynb", notebook.to_string().as_bytes()), expected);
    assert!(error("a.ipynb", b"[]").contains("not a notebook"));
}

#[test]
fn old_and_encrypted_office_files_say_what_to_do() {
    let stream_name: Vec<u8> = "EncryptedPackage".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let encrypted = [COMPOUND_FILE, &stream_name].concat();
    assert_eq!(error("a.docx", &encrypted), ENCRYPTED);
    assert_eq!(error("a.xlsx", &encrypted), ENCRYPTED);
    assert_eq!(error("a.doc", COMPOUND_FILE), OLD_WORD);
}

#[test]
fn what_is_too_large_is_refused() {
    assert!(error("a.txt", &vec![0; LARGEST as usize + 1]).contains("the limit is 64 MB"));
    assert!(error("a.txt", &vec![b'\n'; MOST_LINES + 1]).contains("lines; split it"));
}

#[test]
fn a_cut_or_garbled_file_never_panics() {
    let page = pdf(&[&showing("(Text) Tj")]);
    let files =
        [("a.pdf", &*page), ("a.docx", REPORT), ("a.xlsx", ORDERS), ("a.xls", OLD_SHEET), ("a.ods", OPEN_SHEET)];
    for (name, whole) in files {
        assert!(error(name, &whole[..100]).starts_with("it can't be read"), "{name}");
        for position in (0..whole.len()).step_by(23) {
            let mut garbled = whole.to_vec();
            garbled[position] ^= 0xff;
            let _ = lines(Path::new(name), &garbled);
            let _ = lines(Path::new(name), &whole[..position]);
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_pdf_that_would_fill_the_memory_is_refused() {
    let mut packed = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(format!("0 0 m {}S", "1 1 l ".repeat(20_000_000)).as_bytes()).unwrap();
    let drawing = crate::files::hex(&packed.finish().unwrap());
    let file = String::from_utf8(pdf(&[&drawing])).unwrap();
    let file = file.replace("<<  /Length", "<< /Filter [/ASCIIHexDecode /FlateDecode] /Length");
    assert!(error("a.pdf", file.as_bytes()).contains("takes over 1 GB of memory"));
}

/// The method of the figure in `docs/reading.md`. A word is a run of letters, a figure, or one Chinese or Japanese character.
#[test]
#[ignore = "needs pdftotext, and PDFS, a folder of public PDF files"]
fn nearly_all_words_that_pdftotext_finds_are_found() {
    let word = regex::Regex::new(
        r"[\p{Han}\p{Hiragana}\p{Katakana}]|[0-9]+(?:[.,][0-9]+)*|[\p{L}--\p{Han}--\p{Hiragana}--\p{Katakana}]+",
    )
    .unwrap();
    let words = |text: &str| {
        Vec::from_iter(word.find_iter(&text.nfkc().collect::<String>()).map(|own| own.as_str().to_owned()))
    };
    let (mut shares, mut all, mut all_found) = (Vec::new(), 0, 0);
    for path in crate::files::entries(std::env::var("PDFS").unwrap().as_ref()).unwrap() {
        let output = std::process::Command::new("pdftotext").arg(&path).arg("-").output().unwrap();
        let wanted = words(&String::from_utf8_lossy(&output.stdout));
        let text =
            Vec::from_iter(lines(&path, &std::fs::read(&path).unwrap()).into_iter().flatten().map(|line| line.text));
        let mut counts = std::collections::HashMap::<String, isize>::new();
        words(&text.join("\n")).into_iter().for_each(|own| *counts.entry(own).or_default() += 1);
        let missed = Vec::from_iter(wanted.iter().filter(|own| {
            let count = counts.entry(own.to_string()).or_default();
            *count -= 1;
            *count < 0
        }));
        if !wanted.is_empty() {
            (all, all_found) = (all + wanted.len(), all_found + wanted.len() - missed.len());
            shares.push(1.0 - missed.len() as f64 / wanted.len() as f64);
            println!(
                "{:.3} of {} in {}: {:?}",
                shares[shares.len() - 1],
                wanted.len(),
                path.display(),
                &missed[..missed.len().min(8)]
            );
        }
    }
    let (share, mean) = (all_found as f64 / all as f64, shares.iter().sum::<f64>() / shares.len() as f64);
    println!("{share:.4} of {all} words in {} files; the mean of the files is {mean:.4}", shares.len());
    assert!(shares.len() >= 40 && share >= 0.98);
}
