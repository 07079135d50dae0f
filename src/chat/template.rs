//! The model's own chat template, used so that the transcript only ever grows.

use super::dialect::call_id;
use super::{ceiling, jinja};
use anyhow::{Context, Result, anyhow};
use minijinja::value::Serde;
use minijinja::{Environment, Error, ErrorKind};
use sconce_models::tokenizer::{Markup, Tokenizer};
use serde_json::{Value, json};
use std::sync::Arc;

/// Stands in for a reply. What a template puts after it is what follows any reply.
const PROBE: &str = "\u{fdd1}";

/// Stands in for the date, so that its line can be found.
const DATE: &str = "\u{fdd3}";

#[derive(Clone)]
pub struct Template {
    environment: Arc<Environment<'static>>,
    reasons: bool,
    /// How hard the model is told to reason, if the template can say that.
    pub effort: Option<&'static str>,
    /// Whether it takes bare functions as `xml_tools`, as SmolLM3 was trained to read them.
    takes_xml_tools: bool,
}

/// What a template puts between the user's words and each kind of reply. It is empty where the template can't say.
pub struct Headers {
    pub usual: String,
    pub direct: String,
    pub earlier_answer: String,
    pub earlier_calls: String,
}

/// A call's result.
pub struct Answered<'a> {
    pub tool: &'a str,
    pub text: Markup,
}

fn message(role: &str, content: &str) -> Value {
    json!({"role": role, "content": content})
}

impl Template {
    pub fn of(tokenizer: &Tokenizer, reasons: bool) -> Result<Self> {
        let source = tokenizer
            .chat_template()
            .context("the model has no chat template; use an instruct model, or `generate --raw`")?;
        Self::new(
            source,
            tokenizer.decode(tokenizer.bos().as_slice()),
            tokenizer.decode(&tokenizer.ends()[..1]),
            reasons,
        )
    }

    pub(super) fn new(source: &str, bos: String, eos: String, reasons: bool) -> Result<Self> {
        let mut environment = jinja::environment(source).map_err(unusable)?;
        environment.add_global("bos_token", bos);
        environment.add_global("eos_token", eos);
        Ok(Self {
            environment: Arc::new(environment),
            reasons,
            effort: None,
            takes_xml_tools: source.contains("xml_tools"),
        })
    }

    pub fn with_reasoning(&self, reasons: bool) -> Self {
        Self { reasons, ..self.clone() }
    }

    /// Leaves out the line that gives today's date, which would void the cached preamble each day.
    pub fn without_date(mut self) -> Self {
        Arc::make_mut(&mut self.environment).add_function("strftime_now", |_format: String| DATE);
        self
    }

    pub fn headers(&self) -> Headers {
        let header = |template: &Self, later: &[Value]| {
            let text = template.render(&[&[message("user", PROBE)], later].concat(), &[]).unwrap_or_default();
            text.split(PROBE).nth(1).unwrap_or_default().to_owned()
        };
        let call = json!({"id": call_id(0), "type": "function", "function": {"name": "a", "arguments": {}}});
        let calling = json!({"role": "assistant", "content": PROBE, "tool_calls": [call]});
        let result = json!({"role": "tool", "tool_call_id": call_id(0), "name": "a", "content": "?"});
        Headers {
            usual: header(self, &[]),
            direct: header(&self.with_reasoning(false), &[]),
            earlier_answer: header(self, &[message("assistant", PROBE), message("user", "?")]),
            earlier_calls: header(self, &[calling, result]),
        }
    }

    /// A conversation's start, up to where the first reply begins.
    pub fn opening(&self, system: Option<&Markup>, tools: &[Value], user: &Markup) -> Result<Markup> {
        let first = message("user", user.as_str());
        let Some(system) = system else { return self.render(&[first], tools).map(Markup::trusted) };
        let rendered = self.render(&[message("system", system.as_str()), first], tools);
        // Some templates refuse the system role, and some drop it silently.
        match rendered.ok().filter(|text| text.contains(system.as_str().trim())) {
            Some(text) => Ok(Markup::trusted(text)),
            None => self.opening(None, tools, system.clone().push_trusted("\n\n").push(user)),
        }
    }

    /// Whether the template would tell the model of each of these tools.
    pub fn declares(&self, tools: &[Value]) -> bool {
        let is_named =
            |text: &str, tool: &Value| tool["function"]["name"].as_str().is_some_and(|name| text.contains(name));
        let [with, without] = [tools, &[]].map(|tools| self.render(&[message("user", "?")], tools).ok());
        with != without && with.is_some_and(|text| tools.iter().all(|tool| is_named(&text, tool)))
    }

    /// What lies between the end of one reply's text and the start of the next.
    pub fn continuation(&self, user: &Markup) -> Result<Markup> {
        let text =
            self.render(&[message("user", "?"), message("assistant", PROBE), message("user", user.as_str())], &[])?;
        let (_, after) = text.split_once(PROBE).context("the model's chat template leaves out earlier replies")?;
        Ok(Markup::trusted(after))
    }

    /// What lies between a reply's calls, which `end_of_calls` ends, and the next reply. Nothing, if the template can't say.
    pub fn after_calls(&self, end_of_calls: &str, mut results: Vec<Answered>, user: Option<Markup>) -> Option<Markup> {
        let attempt = |results: &[Answered], user: Option<&Markup>, calls: usize| {
            let call = |(index, result): (usize, &Answered)| {
                let arguments = json!({"a": if index + 1 == calls { PROBE } else { "" }});
                json!({"id": call_id(index), "type": "function", "function": {"name": result.tool, "arguments": arguments}})
            };
            let is_one_call = calls == 1;
            let calls: Vec<_> = results.iter().enumerate().take(calls).map(call).collect();
            let mut messages =
                vec![message("user", "?"), json!({"role": "assistant", "content": "", "tool_calls": calls})];
            messages.extend(results.iter().enumerate().map(|(index, Answered { tool, text })| {
                json!({"role": "tool", "tool_call_id": call_id(index), "name": tool, "content": text.as_str()})
            }));
            messages.extend(user.map(|user| message("user", user.as_str())));
            let mut text = self.render(&messages, &[]).ok()?;
            if is_one_call && !text.contains(PROBE) {
                // This template leaves calls out, and takes them as the reply's text.
                messages[1]["content"] = format!("{PROBE}{end_of_calls}").into();
                text = self
                    .render(&messages, &[])
                    .ok()
                    .filter(|text| results.iter().all(|result| text.contains(result.text.as_str())))?;
            }
            Some(Markup::trusted(text.split_once(PROBE)?.1.split_once(end_of_calls)?.1))
        };
        // Some templates take only one call a reply, and some take no user's turn straight after results.
        let render =
            |results: &[Answered], user| attempt(results, user, results.len()).or_else(|| attempt(results, user, 1));
        if let rendered @ Some(_) = render(&results, user.as_ref()) {
            return rendered;
        }
        results.last_mut()?.text.push_trusted("\n\n").push(&user.clone()?);
        render(&results, None)
    }

    pub(super) fn render(&self, messages: &[Value], tools: &[Value]) -> Result<String> {
        let mut context = json!({"messages": messages, "tools": null, "add_generation_prompt": true});
        context["enable_thinking"] = self.reasons.into();
        if let Some(effort) = self.effort {
            context["reasoning_effort"] = effort.into();
        }
        if self.takes_xml_tools {
            context["xml_tools"] = tools.iter().map(|tool| tool["function"].clone()).collect();
        } else if !tools.is_empty() {
            context["tools"] = tools.into();
        }
        let environment = Arc::clone(&self.environment);
        let rendered = ceiling::under(move || environment.get_template("chat")?.render(Serde(context)));
        let mut text = rendered.unwrap_or(Err(ErrorKind::OutOfFuel.into())).map_err(unusable)?;
        // A message could hold the mark too, and then no line may be dropped for it.
        if text.contains(DATE) && !Value::from(messages).to_string().contains(DATE) {
            text = text.split_inclusive('\n').filter(|line| !line.contains(DATE)).collect();
        }
        Ok(text)
    }
}

fn unusable(error: Error) -> anyhow::Error {
    let cause = if error.kind() == ErrorKind::OutOfFuel {
        "it takes too much memory or time".into()
    } else {
        error.to_string()
    };
    anyhow!("the model's chat template can't be used ({cause}); `generate --raw` works without it")
}

#[cfg(test)]
mod tests {
    use super::*;

    const TURNS: &str = "{% for m in messages %}[{{ m.role }}]{{ m.content }}{{ eos_token }}{% endfor %}[assistant]";

    fn template(source: &str) -> Result<Template> {
        Template::new(source, "<s>".into(), "</s>".into(), false)
    }

    fn opening(source: &str) -> Result<String> {
        Ok(template(source)?.opening(Some(&Markup::trusted("S")), &[], &Markup::trusted("U"))?.as_str().into())
    }

    #[test]
    fn a_continuation_holds_only_what_is_new() {
        assert_eq!(opening(TURNS).unwrap(), "[system]S</s>[user]U</s>[assistant]");
        let rewriting = TURNS.replace("m.content", "m.content.split('</think>')[::-1][0]");
        let next = template(&rewriting).unwrap().continuation(&Markup::trusted("next")).unwrap();
        assert_eq!(next.as_str(), "</s>[user]next</s>[assistant]");
    }

    #[test]
    #[ignore = "needs what benches/jinja_references.py prints, in the file that RENDERINGS names"]
    fn real_templates_render_as_in_python() {
        let cases: Vec<Value> =
            serde_json::from_slice(&std::fs::read(std::env::var("RENDERINGS").unwrap()).unwrap()).unwrap();
        for case in &cases {
            let source = std::fs::read_to_string(case["path"].as_str().unwrap()).unwrap();
            let template =
                Template::new(&source, "<s>".into(), "</s>".into(), case["enable_thinking"] == true).unwrap();
            let rendered = template
                .render(case["messages"].as_array().unwrap(), case["tools"].as_array().map_or(&[], Vec::as_slice));
            assert_eq!(rendered.as_deref().ok(), case["text"].as_str(), "{} {rendered:?}", case["path"]);
        }
        assert!(cases.iter().any(|case| case["text"].is_string()));
    }

    #[test]
    fn values_are_spelled_as_python_spells_them() {
        let source = "{{ tools | tojson }} {{ tools[0] | tojson(indent=1, ensure_ascii=true) }} {{ tools[0] }} {{ none }}\n{% generation %}\n{{ 'a,b'.split(',')[::-1] }}{% endgeneration %}";
        let expected = "[{\"é\": [\"<'\", 1e-07, true]}] {\n \"\\u00e9\": [\n  \"<'\",\n  1e-07,\n  true\n ]\n} {'é': [\"<'\", 1e-07, True]} None\n['b', 'a']";
        assert_eq!(template(source).unwrap().render(&[], &[json!({"é": ["<'", 1e-7, true]})]).unwrap(), expected);
    }

    #[test]
    fn a_steady_preamble_has_no_date() {
        let source = "Date: {{ strftime_now('%Y') }}\nMode: {{ enable_thinking }}\n{% for t in xml_tools %}{{ t }}{% endfor %}\
            {% for m in messages %}[{{ m.content }}]{% endfor %}";
        let tools = [json!({"type": "function", "function": {"name": "ring"}})];
        let opening = template(source).unwrap().without_date().opening(None, &tools, &Markup::trusted("U")).unwrap();
        assert_eq!(opening.as_str(), "Mode: False\n{'name': 'ring'}[U]");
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
        let doubled = "{% set n = namespace(l=['a']) %}{% for i in range(60) %}{% set n.l = [n.l, n.l] %}{% endfor %}";
        let deep = "{% set n = namespace(l=[]) %}{% for i in range(900) %}{% set n.l = [n.l] %}{% endfor %}{{ n.l }}";
        let greedy = ["{{ n.l }}", "{{ n.l | tojson }}", "{{ ''.join(n.l) }}", "{{ '{}'.format(n.l) }}"];
        let mut sources = greedy.map(|end| format!("{doubled}{end}")).to_vec();
        sources.extend(
            [
                "{% zebra %}",
                "{{ oops",
                endless,
                deep,
                "{{ '{:99999999999}'.format(1) }}",
                "{{ '%99999999999s' | format(1) }}",
                "{{ 'a\\nb' | indent(99999999999) }}",
                "{{ (',' * 90000000).split(',') | length }}",
                "{{ ''.join(['y' * 9000000] * 9000) }}",
                "{{ range(9999) | list | tojson(separators=['y' * 9000000, '']) }}",
            ]
            .map(String::from),
        );
        for source in &sources {
            assert!(opening(source).unwrap_err().to_string().contains("chat template can't be used"), "{source}");
        }
    }
}
