//! The model's own chat template, used so that the transcript only ever grows.

use anyhow::{Context, Result, anyhow};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, Error, ErrorKind};
use sconce_models::tokenizer::{Markup, Tokenizer};
use serde_json::json;

/// Steps that one rendering may take. Real templates need thousands.
const FUEL: u64 = 5_000_000;
/// Stands in for a reply. What a template puts after it is what follows any reply.
const PROBE: &str = "\u{fdd1}";

pub struct Template {
    environment: Environment<'static>,
}

impl Template {
    pub fn of(tokenizer: &Tokenizer) -> Result<Self> {
        let source = tokenizer
            .chat_template()
            .context("the model has no chat template; use an instruct model, or `generate --raw`")?;
        Self::new(source, tokenizer.decode(tokenizer.bos().as_slice()), tokenizer.decode(&tokenizer.ends()[..1]))
    }

    fn new(source: &str, bos: String, eos: String) -> Result<Self> {
        let mut environment = Environment::new();
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        environment.set_fuel(Some(FUEL));
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_global("bos_token", bos);
        environment.add_global("eos_token", eos);
        environment.add_function("raise_exception", |message: String| {
            Err::<(), _>(Error::new(ErrorKind::InvalidOperation, message))
        });
        environment.add_function("strftime_now", |format: String| {
            let now = jiff::fmt::strtime::format(format, &jiff::ZonedDateTime::now());
            now.map_err(|error| Error::new(ErrorKind::InvalidOperation, error.to_string()))
        });
        environment.add_template_owned("chat", source.to_owned()).map_err(unusable)?;
        Ok(Self { environment })
    }

    /// A conversation's start, up to where the first reply begins.
    pub fn opening(&self, system: Option<&Markup>, user: &Markup) -> Result<Markup> {
        let Some(system) = system else { return self.render(&[("user", user.as_str())]).map(Markup::trusted) };
        let rendered = self.render(&[("system", system.as_str()), ("user", user.as_str())]);
        // Some templates refuse the system role, and some drop it silently.
        match rendered.ok().filter(|text| text.contains(system.as_str().trim())) {
            Some(text) => Ok(Markup::trusted(text)),
            None => self.opening(None, system.clone().push_trusted("\n\n").push(user)),
        }
    }

    /// What lies between the end of one reply's text and the start of the next.
    pub fn continuation(&self, user: &Markup) -> Result<Markup> {
        let text = self.render(&[("user", "?"), ("assistant", PROBE), ("user", user.as_str())])?;
        let (_, after) = text.split_once(PROBE).context("the model's chat template leaves out earlier replies")?;
        Ok(Markup::trusted(after))
    }

    fn render(&self, messages: &[(&str, &str)]) -> Result<String> {
        let messages: Vec<_> =
            messages.iter().map(|(role, content)| json!({"role": role, "content": content})).collect();
        let context = json!({"messages": messages, "add_generation_prompt": true});
        self.environment.get_template("chat").and_then(|template| template.render(Serde(context))).map_err(unusable)
    }
}

fn unusable(error: Error) -> anyhow::Error {
    anyhow!("the model's chat template can't be used ({error}); `generate --raw` works without it")
}

#[cfg(test)]
mod tests {
    use super::*;

    const TURNS: &str = "{% for m in messages %}[{{ m.role }}]{{ m.content }}{{ eos_token }}{% endfor %}[assistant]";

    fn template(source: &str) -> Result<Template> {
        Template::new(source, "<s>".into(), "</s>".into())
    }

    fn opening(source: &str) -> Result<String> {
        Ok(template(source)?.opening(Some(&Markup::trusted("S")), &Markup::trusted("U"))?.as_str().into())
    }

    #[test]
    fn a_continuation_holds_only_what_is_new() {
        assert_eq!(opening(TURNS).unwrap(), "[system]S</s>[user]U</s>[assistant]");
        let rewriting = TURNS.replace("m.content", "m.content.split('</think>')[::-1][0]");
        let next = template(&rewriting).unwrap().continuation(&Markup::trusted("next")).unwrap();
        assert_eq!(next.as_str(), "</s>[user]next</s>[assistant]");
    }

    #[test]
    fn without_a_system_role_the_prompt_joins_the_first_turn() {
        let refusing =
            format!("{{% if messages[0].role == 'system' %}}{{{{ raise_exception('no') }}}}{{% endif %}}{TURNS}");
        for source in [refusing, TURNS.replace("in messages", "in messages if m.role != 'system'")] {
            assert_eq!(opening(&source).unwrap(), "[user]S\n\nU</s>[assistant]");
        }
    }

    #[test]
    fn a_broken_or_endless_template_is_refused() {
        let endless = "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}";
        for source in ["{% generation %}{% endgeneration %}", "{{ oops", endless] {
            assert!(opening(source).unwrap_err().to_string().contains("chat template can't be used"));
        }
    }
}
