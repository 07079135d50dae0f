"""Check a running `sconce serve` with the official clients, and measure what batching gains.

Needs the openai and anthropic packages, and a model that calls tools. usage: server_clients.py [URL]
"""

import json
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import anthropic
import openai

URL = sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8080"
OPENAI: Any = openai.OpenAI(base_url=f"{URL}/v1", api_key="none")
ANTHROPIC: Any = anthropic.Anthropic(base_url=URL, api_key="none")
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOL = {"name": "get_weather", "description": "Get the current weather in a city."}
DEGREES = {"Oslo": 4, "Cairo": 31, "Lima": 19, "Quito": 14, "Riga": 7, "Pune": 28, "Graz": 11, "Cork": 9}
TOPICS = ["a lighthouse", "a fox", "a winter market", "an old clock"]

Messages = list[Any]
# Adds a reply and its results to the messages. Gives its text, how many calls it made, and its cached tokens.
Step = Callable[[Messages, bool], tuple[str, int, int]]


def weather(arguments: dict[str, str]) -> str:
    return f"It is {DEGREES[arguments['city']]} degrees in {arguments['city']}."


def openai_step(messages: Messages, streams: bool) -> tuple[str, int, int]:
    tools = [{"type": "function", "function": {**TOOL, "parameters": SCHEMA}}]
    request = {"model": "any", "messages": messages, "tools": tools}
    if streams:
        with OPENAI.chat.completions.stream(**request, stream_options={"include_usage": True}) as stream:
            completion = stream.get_final_completion()
    else:
        completion = OPENAI.chat.completions.create(**request)
    message = completion.choices[0].message
    messages.append(message.model_dump(exclude_none=True))
    for call in message.tool_calls or []:
        result = weather(json.loads(call.function.arguments))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return message.content or "", len(message.tool_calls or []), completion.usage.prompt_tokens_details.cached_tokens


def anthropic_step(messages: Messages, streams: bool) -> tuple[str, int, int]:
    request = {"model": "any", "max_tokens": 200, "messages": messages, "tools": [{**TOOL, "input_schema": SCHEMA}]}
    if streams:
        with ANTHROPIC.messages.stream(**request) as stream:
            message = stream.get_final_message()
    else:
        message = ANTHROPIC.messages.create(**request)
    calls = [block for block in message.content if block.type == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": weather(call.input)} for call in calls]
    messages.append({"role": "assistant", "content": message.content})
    messages.extend([{"role": "user", "content": results}] if results else [])
    text = "".join(block.text for block in message.content if block.type == "text")
    return text, len(calls), message.usage.cache_read_input_tokens


def converse(step: Step, streams: bool, cities: list[str]) -> None:
    messages: Messages = []
    cached = []
    for city in cities:
        messages.append({"role": "user", "content": f"How warm is it in {city}?"})
        _, calls, first = step(messages, streams)
        assert calls == 1, messages
        text, more, second = step(messages, streams)
        assert more == 0 and str(DEGREES[city]) in text, messages
        cached += [first, second]
    assert cached == sorted(set(cached)), cached
    print(f"{step.__name__}, streams={streams}: cached tokens {cached}; {text}")


def story(topic: str) -> tuple[str, int]:
    messages = [{"role": "user", "content": f"Write a long story about {topic}."}]
    completion = OPENAI.chat.completions.create(model="any", messages=messages, max_tokens=96, temperature=0)
    return completion.choices[0].message.content, completion.usage.completion_tokens


def throughput(clients: int) -> tuple[list[str], float]:
    started = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        stories = list(pool.map(story, TOPICS))
    return [text for text, _ in stories], sum(tokens for _, tokens in stories) / (time.perf_counter() - started)


def main() -> None:
    cities = list(DEGREES)
    for step in [openai_step, anthropic_step]:
        for streams in [False, True]:
            converse(step, streams, [cities.pop(), cities.pop()])
    cat, kitten, tax = (
        item.embedding for item in OPENAI.embeddings.create(model="any", input=["cat", "kitten", "tax"]).data
    )
    near, far = (sum(a * b for a, b in zip(cat, other, strict=True)) for other in [kitten, tax])
    assert near > far
    throughput(len(TOPICS))
    for _ in range(3):
        (alone, one), (together, four) = throughput(1), throughput(len(TOPICS))
        assert alone == together
        print(f"tokens a second: one client {one:.1f}, four {four:.1f}, ratio {four / one:.2f}; the same text")


if __name__ == "__main__":
    main()
