//! Compares tables by their columns' titles and their rows' keys, so that another order changes nothing.

use std::collections::{HashMap, HashSet, VecDeque};

/// The file or sheet, with its header and then its rows.
type Table = (String, Vec<Vec<String>>);

/// Tables are paired by their sheets' names, or else in order. Between two formats, a number may be spelled otherwise.
pub fn differences(old: &[Table], new: &[Table], same_format: bool) -> Vec<String> {
    let sheet = |table: &Table| table.0.split_once(", sheet ").map(|(_, sheet)| sheet.to_owned());
    let (mut unpaired, mut found) = (Vec::from_iter(new), Vec::new());
    for table in old {
        let Some(place) = unpaired.iter().position(|other| old.len() == 1 || sheet(other) == sheet(table)) else {
            found.push(format!("Removed: {}", table.0));
            continue;
        };
        let lead = sheet(table).map(|name| format!("{name}: ")).unwrap_or_default();
        found.extend(of_one(&table.1, &unpaired.remove(place).1, same_format).iter().map(|own| format!("{lead}{own}")));
    }
    found.extend(unpaired.iter().map(|table| format!("Added: {}", table.0)));
    found
}

fn of_one(old: &[Vec<String>], new: &[Vec<String>], same_format: bool) -> Vec<String> {
    let ([old_titles, old @ ..], [new_titles, new @ ..]) = (old, new) else { return Vec::new() };
    let (mut shared, mut found) = (Vec::<(usize, usize)>::new(), Vec::new());
    for (index, title) in old_titles.iter().enumerate() {
        let is_it = |other: &usize| {
            new_titles[*other].eq_ignore_ascii_case(title) && shared.iter().all(|pair| pair.1 != *other)
        };
        match (0..new_titles.len()).find(is_it) {
            Some(other) => shared.push((index, other)),
            None => found.push(format!("Removed the column {title}")),
        }
    }
    let added = (0..new_titles.len()).filter(|index| shared.iter().all(|pair| pair.1 != *index));
    found.extend(added.map(|index| format!("Added the column {}", new_titles[index])));

    let plain = |cell: &String| {
        cell.parse::<f64>().ok().filter(|_| !same_format).map_or_else(|| cell.clone(), |own| own.to_string())
    };
    // The key is the fewest columns from the left that tell the rows of each table apart.
    let keys = |width: usize| -> [Vec<Vec<String>>; 2] {
        let key = |row: &Vec<String>, side: usize| {
            shared[..width].iter().map(|pair| plain(&row[[pair.0, pair.1][side]])).collect()
        };
        [old.iter().map(|row| key(row, 0)).collect(), new.iter().map(|row| key(row, 1)).collect()]
    };
    let is_unique = |width: &usize| keys(*width).iter().all(|own| HashSet::<_>::from_iter(own).len() == own.len());
    let width = (1..shared.len().min(4)).find(is_unique).unwrap_or(shared.len());
    let [old_keys, new_keys] = keys(width);
    let mut places: HashMap<_, VecDeque<usize>> = HashMap::new();
    new_keys.iter().enumerate().for_each(|(index, key)| places.entry(key).or_default().push_back(index));
    for (row, key) in old.iter().zip(&old_keys) {
        let Some(other) = places.get_mut(key).and_then(VecDeque::pop_front).map(|index| &new[index]) else {
            found.push(format!("Removed the row {}", row.join(" | ")));
            continue;
        };
        let shown = |cell: &String| if cell.is_empty() { "(empty)".into() } else { cell.clone() };
        let changed = shared.iter().filter(|(one, two)| plain(&row[*one]) != plain(&other[*two]));
        let cells = Vec::from_iter(
            changed.map(|(one, two)| format!("{} {} → {}", old_titles[*one], shown(&row[*one]), shown(&other[*two]))),
        );
        found.extend((!cells.is_empty()).then(|| format!("Changed {}: {}", key.join(", "), cells.join("; "))));
    }
    let mut added = Vec::from_iter(places.into_values().flatten());
    added.sort_unstable();
    found.extend(added.into_iter().map(|index| format!("Added the row {}", new[index].join(" | "))));
    found
}
