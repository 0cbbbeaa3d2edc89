"""Masks stay with their rows, whatever the scheduler does to the batch."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from cases import CASES, PRESSED, ROUTES, body, regex_case
from tiny_model import make_tokenizer

import guided

# Drafts are copied from the prompt, so some of them fit each constraint and most do not.
PROMPT = '{"first name": "Al", "tags": [1, 2, 3]} (1+2)+3 12.50 abcabcabc yes no ' * 2
COUNTERS = ("num_preemptions", "spec_decode_num_draft_tokens", "spec_decode_num_accepted_tokens")
VOCABULARY = guided.Vocabulary.from_tokenizer(make_tokenizer())
KINDS = {
    "json": guided.JsonSchema,
    "regex": guided.Regex,
    "choice": guided.Choice,
    "grammar": guided.Grammar,
}


def was_pressed(case, tokens, budget):
    """By the tokens that were kept, and so by no draft that was rolled back."""
    matcher = guided.compile(KINDS[case.kind](case.value), VOCABULARY).matcher(budget)
    for token in tokens:
        if matcher.is_pressed:
            return True
        assert matcher.advance(token)
    return False


def test_a_mixed_crowd(server):
    def constrained(number, route, case):
        extra = body(route, case.kind, case.value) | {"return_token_ids": True}
        options = {"temperature": number % 3 / 2, "seed": number, "extra_body": extra}
        (choice,) = server.chat(f"{number} {PROMPT}", max_tokens=48, **options).choices
        ending = (choice.finish_reason, choice.stop_reason)
        assert ending == (PRESSED if was_pressed(case, choice.token_ids, 48) else ("stop", None))
        endings.add(ending)
        assert case.check(choice.message.content)

    def free():
        answer = server.chat(PROMPT, max_tokens=24, temperature=0, extra_body={"ignore_eos": True})
        return answer.choices[0].message.content

    def hang_up(route):
        extra = body(route, "regex", "[a-z]{99}")
        with server.chat(PROMPT, max_tokens=100, stream=True, extra_body=extra) as stream:
            assert len(list(itertools.islice(stream, 4))) == 4

    alone, endings = free(), set()
    before = [server.metric(f"{name}_total") for name in COUNTERS]
    cases = [*CASES.values(), regex_case("(abc){12}"), regex_case("[0-9]{40}")]
    jobs = list(enumerate(itertools.product(cases, ROUTES)))
    with ThreadPoolExecutor(32) as pool:
        checks, unconstrained = [pool.submit(hang_up, route) for route in ROUTES], []
        for number, (case, route) in jobs:
            checks.append(pool.submit(constrained, number, route, case))
            if number % 6 == 0:
                unconstrained.append(pool.submit(free))
    for check in checks:
        check.result()
    assert len(endings) == 2
    assert {each.result() for each in unconstrained} == {alone}
    for name, earlier in zip(COUNTERS, before, strict=True):
        assert server.metric(f"{name}_total") > earlier, f"the crowd caused no {name}"


@pytest.mark.parametrize("route", ROUTES)
def test_throughput_does_not_fall_with_ten_choices(server, route):
    def tokens_per_second(n):
        kind, value, _ = CASES["spaced_key"]
        started = time.perf_counter()
        answer = server.chat(max_tokens=28, n=n, extra_body=body(route, kind, value))
        return answer.usage.completion_tokens / (time.perf_counter() - started)

    one, ten = tokens_per_second(1), tokens_per_second(10)
    print(f"{route}: {one:.1f} tokens/s with n=1, {ten:.1f} with n=10")
    assert ten > one
