//! The words that a query may use, as a pattern for a model's grammar.

use crate::tables::schema::Table;

const KEYWORDS: &str = "select distinct from where and or not in is null like between exists as on join left inner group \
    by having order asc desc limit offset union all except intersect case when then else end cast integer real text \
    with over partition rows preceding following current row regexp glob nulls first last true false";
const FUNCTIONS: &str = "count sum avg min max median percentile stddev variance corr group_concat abs round floor ceil \
    sqrt power length lower upper trim substr instr replace split_part word_count regexp_extract coalesce nullif date time \
    datetime cast strftime julianday unixepoch year quarter month day hour minute second row_number rank dense_rank lag lead";
/// Any alias can be given and sorted by. Elsewhere a query can only refer to one that is known beforehand.
const NEW_NAME: &str = "(?:AS|ORDER BY|GROUP BY|HAVING) [a-zA-Z_][a-zA-Z0-9_]*|[a-zA-Z]{1,2}[0-9]?";
const ALIASES: &str = "total average difference share";
const PUNCTUATION: &str = r"[ \n(),.*+/<>=!|%-]";

/// Matches a query that names only these tables and their columns. A small model otherwise makes columns up.
pub fn pattern(tables: &[Table]) -> String {
    let mut words: Vec<String> =
        [KEYWORDS, ALIASES].iter().flat_map(|list| list.split_whitespace()).map(Into::into).collect();
    for table in tables {
        for name in table.columns.iter().map(|column| &column.name).chain([&table.name]) {
            // The names in an SQLite file are not ours, and may need their quotes.
            words.push(format!("\"?{}\"?", regex::escape(name.trim_matches('"'))));
        }
    }
    words.sort();
    words.dedup();
    let call = format!(r"(?i:{})\(", Vec::from_iter(FUNCTIONS.split_whitespace()).join("|"));
    let word = format!(r"(?i:{})|{NEW_NAME}|[0-9]+|(?:'[^'\n]*')+", words.join("|"));
    format!(
        r"(?:SELECT|WITH)(?:{PUNCTUATION}+(?:{call}{PUNCTUATION}*)*(?:{word}))+(?:{PUNCTUATION}+(?:{call})+\*)?[ )]*;"
    )
}
