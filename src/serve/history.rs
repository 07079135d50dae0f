//! The tokens of recent replies. A client sends a reply back as text, which seldom tokenizes as it was written, and lacks its reasoning.

use crate::protocol::{Message, Reply, Sampled};
use std::collections::VecDeque;
use twox_hash::XxHash3_64;

const KEPT_REPLIES: usize = 512;

/// Stands for a conversation up to some message.
#[derive(Clone, Copy, PartialEq)]
pub struct Key(u64);

impl Key {
    pub fn of(system: &str) -> Self {
        Self(XxHash3_64::oneshot(system.as_bytes()))
    }

    /// The same, whatever spacing, order of keys or spelling of numbers a client gives a call's arguments.
    pub fn then(self, message: &Message) -> Self {
        let essence = match message {
            Message::Assistant(reply) => {
                let calls = reply.calls.iter().map(|call| {
                    let mut arguments = call.arguments.clone();
                    arguments.sort_all_objects();
                    format!(
                        "{} {}",
                        call.name,
                        arguments.to_string().replace(".0,", ",").replace(".0}", "}").replace(".0]", "]")
                    )
                });
                format!("{:?}", (reply.text.trim(), calls.collect::<Vec<_>>()))
            }
            other => format!("{other:?}"),
        };
        Self(XxHash3_64::oneshot_with_seed(self.0, essence.as_bytes()))
    }
}

#[derive(Default)]
pub struct History(VecDeque<(Key, Sampled)>);

impl History {
    /// `before` stands for what the reply followed.
    pub fn keep(&mut self, before: Key, reply: &Reply) {
        self.0.truncate(KEPT_REPLIES);
        if let Some(sampled) = reply.sampled.clone().filter(|_| !reply.broken_call) {
            self.0.push_front((before.then(&Message::Assistant(reply.clone())), sampled));
        }
    }

    /// Gives each reply that we wrote its tokens back. The key stands for all the messages.
    pub fn restore(&mut self, mut key: Key, messages: &mut [Message]) -> Key {
        for message in messages {
            key = key.then(message);
            if let Message::Assistant(reply) = message
                && let Some(known) =
                    self.0.iter().position(|(known, _)| *known == key).and_then(|index| self.0.remove(index))
            {
                reply.sampled = Some(known.1.clone());
                self.0.push_front(known);
            }
        }
        key
    }
}
