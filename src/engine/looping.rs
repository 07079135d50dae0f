//! Tells when a reply has got stuck repeating itself.

/// The longest phrase that counts, in tokens.
const PERIOD: usize = 32;
/// How many tokens must repeat a phrase exactly.
const EXACT_TOKENS: usize = 256;
/// The same for a longer passage, such as an item of a list.
const LONG_PERIOD: usize = 256;
const LONG_TOKENS: usize = 2048;
/// How many tokens other than numbers must repeat a phrase whose numbers change. Tables do that too, so it takes more.
const NUMBERED_TOKENS: usize = 400;
/// A shorter phrase between numbers is the punctuation of data.
const SHORTEST_NUMBERED_PHRASE: usize = 7;

pub fn is_looping(reply: &[u32], is_number: impl Fn(u32) -> bool) -> bool {
    if reply.last_chunk::<EXACT_TOKENS>().is_some_and(|tail| period(tail, PERIOD).is_some())
        || reply.last_chunk::<LONG_TOKENS>().is_some_and(|tail| period(tail, LONG_PERIOD).is_some())
    {
        return true;
    }
    if reply.len() < NUMBERED_TOKENS {
        return false;
    }
    let words: Vec<u32> = reply.iter().rev().copied().filter(|id| !is_number(*id)).take(NUMBERED_TOKENS).collect();
    words.len() == NUMBERED_TOKENS && period(&words, PERIOD).is_some_and(|period| period >= SHORTEST_NUMBERED_PHRASE)
}

fn period(tokens: &[u32], longest: usize) -> Option<usize> {
    (1..=longest).find(|period| tokens[*period..] == tokens[..tokens.len() - period])
}

#[test]
fn only_a_long_repetition_is_a_loop() {
    let repeating =
        |period: u32, len: u32| is_looping(&[vec![99], (0..len).map(|n| n % period).collect()].concat(), |_| false);
    assert!(repeating(1, 256) && repeating(32, 300) && !repeating(3, 255) && !repeating(33, 900));
    assert!(repeating(33, 2048) && repeating(256, 2048) && !repeating(257, 4000));
}

#[test]
fn a_phrase_with_changing_numbers_is_a_loop_and_a_list_of_numbers_is_not() {
    let numbered = |words: u32, lines: u32| {
        let reply: Vec<u32> = (0..lines).flat_map(|line| (0..words).chain([1000 + line])).collect();
        is_looping(&reply, |id| id >= 1000)
    };
    assert!(numbered(8, 50) && !numbered(8, 40) && !numbered(2, 900));
}
