//! How a model is driven: what the catalog says of it, with the user's settings over that.

use super::Setup;
use super::options::{ChatArgs, SamplingArgs};
use crate::chat::ChatOptions;
use crate::config::{Scaffolding, Switch};
use crate::protocol::{Sampling, Samplings};
use sconce_models::catalog::{self, Drive, Entry};

impl Setup {
    pub fn scaffolding(&self, args: &ChatArgs, drive: &Drive) -> Scaffolding {
        let usual = drive.aids.iter().map(|aid| aid.parse().expect("the catalog names only known aids"));
        let adjustments = args.scaffolding.as_ref().or(self.config.scaffolding.as_ref());
        usual.chain(adjustments.into_iter().flatten().copied()).collect()
    }

    pub fn chat_options(&self, args: &ChatArgs, drive: &Drive) -> ChatOptions {
        let config = &self.config;
        let reasoning_tokens = match args.reasoning.or(config.reasoning) {
            Some(Switch::Off) => 0,
            _ => args.reasoning_tokens.or(config.reasoning_tokens).map_or(drive.reasoning_tokens, |tokens| tokens.0),
        };
        ChatOptions { dialect: args.dialect.or(config.dialect), reasoning_tokens, is_steady: true }
    }

    /// The makers' sampling for each mode, with the user's settings over it. `own` is what the model's file recommends.
    pub fn samplings(&self, args: &SamplingArgs, entry: Option<&Entry>, own: Sampling) -> Samplings {
        let of_mode = |mode: usize| {
            let usual = |recommended: catalog::Recommended| Sampling {
                temperature: recommended.temperature[mode],
                top_p: recommended.top_p[mode],
                top_k: recommended.top_k,
                presence_penalty: recommended.presence_penalty[mode],
                ..Sampling::default()
            };
            self.sampling(args, entry.and_then(|entry| entry.sampling).map_or(own, usual))
        };
        let reasoning = of_mode(0);
        Samplings { reasoning, direct: Sampling { seed: reasoning.seed, ..of_mode(1) } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{Config, Home, Temperature};

    fn setup() -> Setup {
        Setup {
            home: Home::at("/nowhere".into()),
            config: Config::default(),
            project_servers: None,
            editor_servers: Vec::new(),
            reporter: std::sync::Arc::new(crate::hub::Silent),
        }
    }

    #[test]
    fn a_model_is_driven_as_the_catalog_says_or_else_by_its_total_size() {
        let aids = |drive: &Drive| setup().scaffolding(&ChatArgs::default(), drive).names().join(" ");
        for entry in catalog::entries() {
            let expected = match entry.name.as_str() {
                "qwen3.5-4b" | "qwen3-4b" => "triage split evidence",
                "smollm3-3b" => "triage rewind split grounding first-tool",
                name if name.starts_with("smollm2") => {
                    "examples reminders triage narrowing rewind split grounding first-tool"
                }
                _ => "evidence",
            };
            assert_eq!(aids(catalog::drive(Some(entry), 0)), expected, "{}", entry.name);
        }
        let unknown = [1, 3, 7, 8, 30].map(|billions| &*catalog::drive(None, billions * 1_000_000_000).name);
        assert_eq!(unknown, ["narrow workflows", "workflows", "workflows, then the loop", "the loop", "the loop"]);
    }

    #[test]
    fn each_mode_has_its_makers_sampling_unless_the_user_sets_it() {
        let of = |args: &SamplingArgs| setup().samplings(args, catalog::find("qwen3.5-9b"), Sampling::default());
        let Samplings { reasoning, direct } = of(&SamplingArgs::default());
        assert_eq!((reasoning.temperature, reasoning.top_p, reasoning.top_k), (0.6, 0.95, 20));
        assert_eq!((direct.temperature, direct.top_p, direct.top_k, direct.presence_penalty), (0.7, 0.8, 20, 1.5));
        let greedy = of(&SamplingArgs { temperature: Some(Temperature(0.0)), ..SamplingArgs::default() });
        assert_eq!([greedy.reasoning.temperature, greedy.direct.temperature], [0.0; 2]);
    }
}
