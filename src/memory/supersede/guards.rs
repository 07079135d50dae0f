//! What speaks against a change being about an older memory, however alike their meanings are.

use super::claim::{Claim, Shape, Word};
use super::lexicon::{self, has_stem};

fn words(claim: &Claim) -> impl Iterator<Item = &Word> {
    claim.subject.iter().chain(&claim.object).chain(&claim.circumstance)
}

pub fn has(claim: &Claim, word: &Word) -> bool {
    words(claim).any(|other| other == word)
}

pub fn people(claim: &Claim) -> Vec<&Word> {
    words(claim).filter(|word| has_stem(lexicon::PEOPLE, &word.stem)).collect()
}

pub fn may_overturn(new: &Claim, old: &Claim) -> bool {
    let is_telling = |word: &&Word| !has_stem(lexicon::GENERIC, &word.stem);
    let shares_a_word = words(new).filter(is_telling).any(|word| has(old, word));
    // Without a known verb, the first word at least is the subject's.
    let first = new.object.iter().take(usize::from(new.verb.is_none() && !new.is_own()));
    let has_other_subject = !old.is_own()
        && !new.subject.iter().chain(first).filter(is_telling).all(|word| has(old, word))
        || !old.is_own()
            && !old.is_mine
            && words(old)
                .next()
                .is_some_and(|first| first.shape == Shape::Name && !has(new, first) && (new.is_own() || new.is_denied));
    // "We moved the savings account" has to name the whole of what the old memory is about.
    let changes_another = new.is_personal
        && !new.is_denied
        && !old.is_own()
        && !new.object.is_empty()
        && new.preposition.is_some()
        && !old.subject.iter().filter(is_telling).all(|word| has(new, word));
    let is_elsewhere = new.preposition == old.preposition
        && [&new.object, &new.circumstance, &old.object, &old.circumstance].iter().all(|part| !part.is_empty())
        && !new.circumstance.iter().any(|word| has(old, word))
        && new.object.last() != old.object.last();
    let is_fitting = match new.is_denied {
        // A denial has to name what it ends, and one that says more than the old memory is an exception to it.
        true => {
            !old.is_denied
                && shares_a_word
                && !(words(old).all(|word| has(new, word)) && words(new).count() > words(old).count())
        }
        false => old.is_denied || !words(old).any(|word| has_stem(lexicon::ADDITIVE, &word.stem)),
    };
    !old.is_past
        && people(new).iter().all(|person| has(old, person))
        && (people(old) == people(new) || shares_a_word && !new.is_own())
        && !has_other_subject
        && !changes_another
        && !is_elsewhere
        && is_fitting
}
