"""The speculative method, beside free requests, preemption and chunked prefill."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
from cases import CASES, ROUTES, body, regex_case
from servers import CRAMPED, REASONING, serve
from tiny_model import make_tokenizer

PROMPT = '{"first name": "Al", "tags": [1, 2, 3]} (1+2)+3 12.50 abcabcabc yes no ' * 2
LITERAL = regex_case("the quick brown fox [0-9] jumps over the lazy dog [a-c]")
COUNTERS = ("num_preemptions", "spec_decode_num_draft_tokens", "spec_decode_num_accepted_tokens")


@pytest.fixture(scope="module")
def drafting(wide_model, tmp_path_factory):
    flags = [
        *CRAMPED,
        "--speculative-config",
        '{"method": "guided"}',
        *REASONING,
        "--guided-budget",
    ]
    with serve(wide_model, flags, tmp_path_factory.mktemp("drafting")) as running:
        yield running


def counters(server):
    return [server.metric(f"{name}_total") for name in COUNTERS]


def test_a_crowd_writes_what_it_does_without_these_drafts(drafting, server):
    cases = [CASES["model"], CASES["spaced_key"], CASES["lark"], LITERAL]
    bodies = [body(route, *case[:2]) for case, route in itertools.product(cases, ROUTES)]
    bodies += [{"ignore_eos": True}] * 2

    def outputs(server):
        def ask(number, extra):
            answer = server.chat(
                f"{number} {PROMPT}", max_tokens=48, temperature=0, extra_body=extra
            )
            return answer.choices[0].message.content, answer.choices[0].finish_reason

        with ThreadPoolExecutor(len(bodies)) as pool:
            return list(pool.map(ask, itertools.count(), bodies))

    assert outputs(drafting) == outputs(server)
    assert min(counters(drafting)) > 0
    assert "without drafts" not in drafting.log()


def test_a_free_request_is_given_no_draft(drafting):
    before = counters(drafting)
    drafting.chat(PROMPT, max_tokens=12, extra_body={"ignore_eos": True})
    assert counters(drafting) == before


def test_drafts_begin_when_reasoning_ends(drafting):
    extra = body("backend", *LITERAL[:2])
    extra |= {"chat_template_kwargs": {"enable_thinking": True}, "thinking_token_budget": 5}
    *_, before = counters(drafting)
    never_end = {str(make_tokenizer().eos_token_id): -100}
    answer = drafting.chat(max_tokens=80, temperature=0, logit_bias=never_end, extra_body=extra)
    (choice,) = answer.choices
    assert choice.message.reasoning and LITERAL.check(choice.message.content)
    assert counters(drafting)[-1] > before + 10
