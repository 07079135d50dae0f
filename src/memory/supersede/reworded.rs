//! Whether a claim overturns one that is put in other words: it may bring one new value, and no new subject.

use super::claim::{Change, Claim, Shape, Word};
use super::guards::{has, people};
use super::lexicon::{self, choice_of, has_stem};
use crate::memory::terms::is_unspaced;

/// A character of unspaced text counts as half a word.
fn halves(words: &[&Word]) -> usize {
    words.iter().map(|word| if word.stem.starts_with(is_unspaced) { 1 } else { 2 }).sum()
}

/// Those of a claim's words that say what it is about: not the user's own verb, which is so often another.
fn topic(claim: &Claim) -> Vec<&Word> {
    let words = claim.subject.iter().chain(claim.predicate());
    let has_verb = claim.is_own()
        && claim.verb.is_none()
        && claim.object.first().is_some_and(|verb| {
            verb.shape != Shape::Number
                && (claim.is_order || verb.shape == Shape::Plain)
                && !verb.stem.starts_with(is_unspaced)
        });
    words.skip(usize::from(has_verb)).filter(|word| !has_stem(lexicon::GENERIC, &word.stem)).collect()
}

/// Whether both are said of the same person or thing.
fn have_one_subject(new: &Claim, old: &Claim) -> bool {
    let is_named_in = |claim: &Claim, other: &Claim| {
        let subject: Vec<&Word> =
            if claim.verb.is_some() { claim.subject.iter().collect() } else { claim.object.iter().take(1).collect() };
        claim.is_own() && claim.subject.is_empty()
            || subject.iter().all(|word| has(other, word) || has_stem(lexicon::GENERIC, &word.stem))
    };
    let leaves_its_value = old.verb == Some("is")
        && old.is_mine
        && new.subject.is_empty()
        && old.predicate().iter().all(|word| has(new, word));
    people(new) == people(old)
        && (is_named_in(new, old)
            || new.verb.is_none() && new.is_denied && topic(new).iter().all(|word| has(old, word)))
        && (is_named_in(old, new) || leaves_its_value)
}

pub fn overturns(new: &Claim, old: &Claim, change: Change) -> bool {
    if old.is_past || old.is_list || !have_one_subject(new, old) {
        return false;
    }
    let (new_topic, old_topic) = (topic(new), topic(old));
    let (shared, added): (Vec<&Word>, Vec<&Word>) = new_topic.iter().partition(|word| has(old, word));
    let dropped: Vec<&Word> = old_topic.iter().copied().filter(|word| !has(new, word)).collect();
    let have_one_verb = super::have_one_verb(new, old) || new.verb.is_none() || old.verb.is_none();
    if new.is_denied != old.is_denied {
        // "I quit smoking" has only its verb.
        let all: Vec<&Word> = if new_topic.is_empty() { new.predicate() } else { new_topic };
        let is_at_heart = old.predicate().iter().take(2).any(|word| all.contains(word));
        let is_meant =
            change > Change::None && new.is_denied || dropped.is_empty() && (have_one_verb || change > Change::None);
        // 茶 is in 奶茶, and yet is not the same.
        let is_whole = dropped.is_empty() || all.iter().all(|word| !word.stem.starts_with(is_unspaced));
        return (old.is_own() || !new.is_own())
            && all.iter().all(|word| has(old, word))
            && halves(&all) >= 2
            && is_at_heart
            && is_meant
            && is_whole;
    }
    let places = new_topic.chunk_by(|one, other| has(old, one) == has(old, other)).filter(|run| !has(old, run[0]));
    if new.is_denied || places.count() != 1 || halves(&shared) < 2 {
        return false;
    }
    let are =
        |words: &[&Word], shapes: &[Shape]| !words.is_empty() && words.iter().all(|word| shapes.contains(&word.shape));
    let both_are = |shapes: &[Shape]| are(&added, shapes) && are(&dropped, shapes);
    let [added_choice, dropped_choice] = [&added, &dropped].map(|words| {
        let choice = choice_of(&words.first()?.stem);
        choice.filter(|_| words.iter().all(|word| choice_of(&word.stem) == choice))
    });
    // In "tea in the evening" the evening is no value.
    let is_circumstance =
        added.iter().all(|word| new.circumstance.contains(word)) && !new.is_order && new.verb != Some("is");
    let is_stated = change == Change::Stated;
    match () {
        () if added_choice.is_some() && added_choice == dropped_choice => {
            is_stated
                || !is_circumstance
                    && (change > Change::None || new.is_order && old.is_order)
                    && added_choice != choice_of("morn")
        }
        () if both_are(&[Shape::Number, Shape::Date]) => change > Change::None,
        () if both_are(&[Shape::Name, Shape::Identifier, Shape::Number]) => {
            is_stated || change == Change::Hinted && matches!(new.verb, Some("is" | "live")) && !new.subject.is_empty()
        }
        // It names the old value beside the new one.
        () => {
            is_stated
                && (dropped.is_empty()
                    || old.verb == Some("is") && dropped.iter().all(|word| old.subject.contains(word)))
                && are(&added, &[Shape::Name, Shape::Identifier, Shape::Plain])
                && halves(&added) <= 4
        }
    }
}
