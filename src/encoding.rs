//! How a text file is encoded, so that it can be read, and written back the same way.

use encoding_rs::{Encoding, GBK, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use std::io::Read;

/// With fewer bytes beyond ASCII than this, statistics can't tell one old encoding from another.
const ENOUGH_TO_GUESS: usize = 80;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TextForm {
    encoding: &'static Encoding,
    has_mark: bool,
}

impl TextForm {
    pub const UTF_8: Self = Self { encoding: UTF_8, has_mark: false };

    /// From a file, or its start. Nothing, if it is binary.
    pub fn sniff(bytes: &[u8]) -> Option<Self> {
        if let Some((encoding, _)) = Encoding::for_bom(bytes).filter(|_| !bytes.starts_with(b"\xff\xfe\0\0")) {
            return Some(Self { encoding, has_mark: true });
        }
        let encoding = if bytes.contains(&0) {
            unmarked_utf16(bytes)?
        } else if is_mostly_utf8(bytes) {
            UTF_8
        } else {
            legacy(bytes)
        };
        Some(Self { encoding, has_mark: false })
    }

    pub fn name(self) -> &'static str {
        self.encoding.name()
    }

    /// Whether only statistics speak for it.
    pub fn is_guessed(self) -> bool {
        self.encoding != UTF_8 && !self.is_utf16()
    }

    pub fn is_utf16(self) -> bool {
        [UTF_16LE, UTF_16BE].contains(&self.encoding)
    }

    /// Without the mark. What is malformed is replaced.
    pub fn decode(self, bytes: &[u8]) -> String {
        self.encoding.decode_with_bom_removal(bytes).0.into_owned()
    }

    /// Gives UTF-8, without the mark.
    pub fn reader(self, input: impl Read) -> impl Read {
        let mut builder = encoding_rs_io::DecodeReaderBytesBuilder::new();
        builder
            .encoding(Some(self.encoding).filter(|encoding| *encoding != UTF_8))
            .utf8_passthru(true)
            .strip_bom(true)
            .build(input)
    }

    /// Fails with a character that the encoding lacks.
    pub fn encode(self, text: &str) -> Result<Vec<u8>, char> {
        let marked = self.has_mark.then_some('\u{feff}').into_iter().chain(text.chars()).collect::<String>();
        if self.is_utf16() {
            return Ok(marked
                .encode_utf16()
                .flat_map(if self.encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes })
                .collect());
        }
        match self.encoding.encode(&marked) {
            (bytes, _, false) => Ok(bytes.into_owned()),
            _ => Err(text.chars().find(|letter| self.encoding.encode(&letter.to_string()).2).unwrap_or_default()),
        }
    }
}

/// Latin text has a zero in every second byte, and none in the others.
fn unmarked_utf16(bytes: &[u8]) -> Option<&'static Encoding> {
    let is_text = |encoding: &&'static Encoding| {
        let text = encoding.decode_without_bom_handling(bytes).0;
        text.chars().all(|letter| !letter.is_control() || letter.is_whitespace())
            && text.chars().filter(char::is_ascii).count() * 4 > bytes.len()
    };
    [UTF_16LE, UTF_16BE].into_iter().find(is_text).filter(|_| bytes.len() >= 8)
}

/// A log with a stray byte is still UTF-8, and so is a start that was cut inside a character.
fn is_mostly_utf8(bytes: &[u8]) -> bool {
    let chunks = bytes.utf8_chunks().map(|chunk| {
        (chunk.valid().chars().filter(|letter| !letter.is_ascii()).count(), usize::from(!chunk.invalid().is_empty()))
    });
    let (wide, invalid) = chunks.fold((0, 0), |sum, counts| (sum.0 + counts.0, sum.1 + counts.1));
    wide >= invalid * 4 || wide >= invalid && legacy(bytes) == WINDOWS_1252
}

fn legacy(bytes: &[u8]) -> &'static Encoding {
    if bytes.iter().filter(|byte| !byte.is_ascii()).count() >= ENOUGH_TO_GUESS {
        let mut detector = chardetng::EncodingDetector::new(chardetng::Iso2022JpDetection::Deny);
        detector.feed(&bytes[..bytes.len().min(1 << 20)], false);
        return detector.guess(None, chardetng::Utf8Detection::Deny);
    }
    // Common Chinese characters are pairs that, read as accents, would be capitals or signs in the middle of a word.
    let (mut votes, mut start) = (0, 0);
    for run in bytes.chunk_by(|one, other| one.is_ascii() == other.is_ascii()) {
        let is_capital =
            |index: Option<usize>| index.and_then(|index| bytes.get(index)).is_some_and(u8::is_ascii_uppercase);
        let in_capitals = is_capital(usize::checked_sub(start, 1)) && is_capital(Some(start + run.len()));
        let is_chinese = run.len() >= 4 || !in_capitals && matches!(run, [0xa1..=0xd7, 0xa1..=0xff]);
        votes += if run[0].is_ascii() {
            0
        } else if is_chinese {
            run.len() as isize
        } else {
            -2
        };
        start += run.len();
    }
    if votes > 0 && GBK.decode_without_bom_handling_and_without_replacement(bytes).is_some() {
        GBK
    } else {
        WINDOWS_1252
    }
}

#[test]
fn each_form_is_told_and_written_back_as_it_was() {
    let long = "这是一个很长的中文句子，用来测试编码的识别。".repeat(3);
    for (text, encoding, has_mark) in [
        ("größe = 1\n", WINDOWS_1252, false),
        ("été à Genève", WINDOWS_1252, false),
        ("Hyvää päivää\nää\n", WINDOWS_1252, false),
        ("AÇÃO", WINDOWS_1252, false),
        ("id是1", GBK, false),
        ("名称=测试\r\n", GBK, false),
        (&long, GBK, false),
        ("é 中 🦀", UTF_8, true),
        ("é 中 🦀", UTF_16BE, true),
        ("plain words\r\n", UTF_16LE, false),
    ] {
        let form = TextForm { encoding, has_mark };
        let (bytes, mut streamed) = (form.encode(text).unwrap(), String::new());
        form.reader(&bytes[..]).read_to_string(&mut streamed).unwrap();
        assert_eq!(
            (TextForm::sniff(&bytes), form.decode(&bytes).as_str(), streamed.as_str()),
            (Some(form), text, text)
        );
    }
    assert_eq!(TextForm::sniff(b"caf\xc3\xa9 \xff."), Some(TextForm::UTF_8));
    assert_eq!(TextForm::sniff(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"), None);
}
