//! Whether a new memory replaces an old one, judged by what each affirms and denies.
//!
//! Likeness can't tell: the ports of two services are more alike than a preference and its reversal.
//! In doubt both stay, since the user can name the one that is replaced.

mod claim;
mod guards;
mod lexicon;
mod reworded;
#[cfg(test)]
mod tests;

use super::terms::is_unspaced;
use claim::{Change, Claim, Reading, Shape, Word};
use lexicon::{choice_of, has_stem};

pub fn replaces(new: &str, old: &str) -> bool {
    supersedes(&Reading::of(new), &Reading::of(old))
}

pub fn tells_of_a_change(text: &str) -> bool {
    let reading = Reading::of(text);
    reading.change > Change::None && !reading.is_addition
}

/// For the one memory that is much like `new` in meaning.
pub fn may_replace(new: &str, old: &str) -> bool {
    let (new_reading, old) = (Reading::of(new), Reading::of(old));
    let is_overturned = |old: &Claim| new_reading.claims.iter().any(|new| guards::may_overturn(new, old));
    let has_affirmed = old.claims.iter().any(|claim| !claim.is_denied);
    let principal: Vec<_> = old.claims.iter().filter(|claim| claim.is_denied != has_affirmed).collect();
    tells_of_a_change(new)
        && matches!(principal[..], [only] if is_overturned(only) && !(only.is_list && new_reading.claims.iter().all(|new| new.is_denied)))
}

/// All that the old one affirms must be said again or overturned, or something would be lost.
fn supersedes(new: &Reading, old: &Reading) -> bool {
    let has_affirmed = old.claims.iter().any(|claim| !claim.is_denied);
    let is_settled = |old: &Claim| {
        new.claims.iter().any(|claim| match (claim.is_denied, old.is_denied) {
            (true, false) => {
                is_on_the_same(claim, old) && (claim.circumstance.is_empty() || claim.circumstance == old.circumstance)
            }
            (false, true) => is_on_the_same(old, claim) && claim.circumstance == old.circumstance,
            _ if restates(claim, old) => true,
            (false, false) => !new.is_addition && changes_the_value(claim, old, new.change > Change::None),
            (true, true) => false,
        }) || !new.is_addition && new.claims.iter().any(|claim| reworded::overturns(claim, old, new.change))
    };
    !old.claims.is_empty() && old.claims.iter().filter(|claim| claim.is_denied != has_affirmed).all(is_settled)
}

fn have_one_verb(one: &Claim, other: &Claim) -> bool {
    let moves = |one: &Claim, other: &Claim| one.verb == Some("moved") && matches!(other.verb, Some("live" | "is"));
    one.verb == other.verb || one.is_liking() && other.is_liking() || moves(one, other) || moves(other, one)
}

fn restates(new: &Claim, old: &Claim) -> bool {
    have_one_verb(new, old)
        && (&new.subject, &new.object, &new.preposition, &new.circumstance)
            == (&old.subject, &old.object, &old.preposition, &old.circumstance)
}

/// Whether `denial` is about the very thing that `claim` affirms, in whatever circumstances.
fn is_on_the_same(denial: &Claim, claim: &Claim) -> bool {
    let (denied, affirmed) = (denial.core(), claim.core());
    // The user's own statement begins with its verb: "I drink coffee", "Don't book window seats".
    let without_verb = |claim: &Claim, other: &[&Word]| {
        let has_verb = claim.object.first().is_some_and(|verb| !verb.stem.starts_with(is_unspaced));
        claim.verb.is_none() && claim.is_own() && has_verb && !other.is_empty() && claim.core()[1..] == *other
    };
    if denied == affirmed {
        let has_topic = !denial.object.is_empty() || denial.circumstance == claim.circumstance;
        let is_implied = denial.verb.is_none() || claim.verb.is_none() && denial.is_liking();
        return has_topic && (have_one_verb(denial, claim) || is_implied || denial.is_order && claim.is_liking());
    }
    without_verb(claim, &denied) && (denial.verb.is_none() || denial.is_liking() && claim.is_order)
        || without_verb(denial, &affirmed) && denial.is_order && claim.is_liking()
}

/// Where two lists of words differ, with how many they share before and after.
struct Difference<'a> {
    before: usize,
    old: &'a [&'a Word],
    new: &'a [&'a Word],
    after: usize,
}

impl<'a> Difference<'a> {
    fn between(old: &'a [&'a Word], new: &'a [&'a Word]) -> Self {
        let before = old.iter().zip(new).take_while(|(one, other)| one == other).count();
        let (old, new) = (&old[before..], &new[before..]);
        let after = old.iter().rev().zip(new.iter().rev()).take_while(|(one, other)| one == other).count();
        Self { before, old: &old[..old.len() - after], new: &new[..new.len() - after], after }
    }

    fn is_all(&self, shapes: &[Shape]) -> bool {
        self.old.iter().chain(self.new).all(|word| shapes.contains(&word.shape))
    }

    /// The choice of which each side holds a word, if any.
    fn choices(&self) -> [Option<usize>; 2] {
        [self.old, self.new].map(|words| words.iter().find_map(|word| choice_of(&word.stem)))
    }
}

/// Whether the two give different values to something that has just one.
fn changes_the_value(new: &Claim, old: &Claim, is_update: bool) -> bool {
    let (old_words, new_words) = (old.predicate(), new.predicate());
    let change = Difference::between(&old_words, &new_words);
    let is_switch = is_update && new.verb == Some("use") && old.is_liking();
    let are_parallel = new.subject == old.subject
        && (have_one_verb(new, old) || is_switch)
        && (new.preposition == old.preposition || new.verb == Some("moved") || old.verb == Some("moved"));
    if !are_parallel || change.old.is_empty() || change.new.is_empty() || old.is_past || new.is_past {
        return false;
    }
    let is_own = old.is_own() && old.subject.is_empty();
    let [old_choice, new_choice] = change.choices();
    let are_opposed = old_choice.is_some() && old_choice == new_choice && change.old.len().max(change.new.len()) <= 2;
    // "Tea in the morning" and "tea in the evening" differ in the circumstance, not in the value.
    let is_in_object = old.circumstance == new.circumstance || old.object.is_empty();
    let has_context =
        is_in_object && change.after > usize::from(old_words[old_words.len() - 1].stem.starts_with(is_unspaced));
    let is_listed = |list: &str| old.subject.iter().any(|word| has_stem(list, &word.stem));
    match old.verb {
        Some("live" | "moved") => is_in_object,
        Some("is") if change.is_all(&[Shape::Number, Shape::Date, Shape::Identifier]) => {
            is_in_object || change.after == 0
        }
        Some("is") if is_listed(lexicon::ATTRIBUTES) => is_in_object,
        Some("is") => {
            let is_unspaced = change.old.iter().chain(change.new).any(|word| word.stem.starts_with(is_unspaced));
            let is_named = change.is_all(&[Shape::Name, Shape::Identifier, Shape::Number]) || is_unspaced;
            let has_one = is_listed(lexicon::OFFICES) || is_update && !old.subject.is_empty();
            is_in_object && (has_one && is_named || are_opposed && (is_update || !is_own))
        }
        _ if change.is_all(&[Shape::Number]) || !is_own && change.is_all(&[Shape::Number, Shape::Date]) => {
            let least_before = if old.verb.is_some() { 0 } else { 2 - usize::from(is_own) };
            // Inside a sentence a figure is often a label, as in "locker 7". An amount has a unit, or is spelt out.
            let is_amount = old_words[change.before..].iter().take(change.old.len() + 1).any(|word| {
                word.shape == Shape::Number
                    && word.stem.is_ascii()
                    && !word.stem.contains(|letter: char| letter.is_ascii_digit())
                    && !has_stem(lexicon::ORDINALS, &word.stem)
            });
            change.before >= least_before
                && (is_amount && is_in_object
                    || change.after <= 1 + usize::from(change.old[0].stem.starts_with(is_unspaced)))
        }
        Some("prefer") => is_in_object && (are_opposed || has_context && (is_update || old_choice == new_choice)),
        Some("like" | "use") if is_update => is_in_object && (are_opposed || has_context),
        Some("use") => is_in_object && are_opposed && (old.is_order || has_context),
        Some(_) => false,
        None if old.is_order && change.before > 0 => {
            are_opposed && (is_in_object || old.object.len() == 1) || is_update && has_context
        }
        None => {
            is_update
                && change.before > 0
                && is_in_object
                && change.is_all(&[Shape::Name])
                && if is_own { old_choice.is_none() } else { are_opposed }
        }
    }
}
