//! Model-written transcripts of whole jobs, as a capable model does them. Each has to run to its end under default settings,
//! with the results that the model counted on and with no objection.

mod analysis;
mod debugging;
mod feature;
mod server;
mod tour;

use crate::common::Place;
use crate::common::script::*;
use serde_json::Value;

/// A call, the status that it is to have, and a part of its result.
type Step = (Value, &'static str, &'static str);

fn works(call: Value, part: &'static str) -> Step {
    (call, "ok", part)
}

fn fails(call: Value, part: &'static str) -> Step {
    (call, "error", part)
}

/// Gives the project as the job leaves it, and what Sconce adds to the model's `conclusion`.
fn play(files: &[(&str, &str)], task: &str, steps: Vec<Step>, conclusion: &str) -> (Place, String) {
    let place = Place::new();
    files.iter().for_each(|(name, text)| place.write(name, text));
    let replies: Vec<_> = steps.iter().map(|(call, ..)| call.clone()).chain([answer(conclusion)]).collect();
    let output = place.run(&["run", task, "--json", "--allow", "all", "--endpoint", &Script::new(replies).address]);
    let results = output.results();
    for ((call, status, part), result) in steps.iter().zip(&results) {
        assert!(result.starts_with(status) && result.contains(part), "{call}\n{result}");
    }
    let notes = output.texts("note", "text");
    assert!(notes.iter().all(|note| note.ends_with("Now do the task.")), "{notes:?}");
    assert_eq!((output.status, results.len()), (Some(0), steps.len()), "{}", output.answer());
    let added = output.answer().strip_prefix(conclusion).unwrap().trim().to_owned();
    (place, added)
}
