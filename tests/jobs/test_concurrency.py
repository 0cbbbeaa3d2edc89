"""Calls from several threads or tasks run together, and one that ends frees its place."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import guided
from toy_backend import plain_greedy, toy_model

DIGITS = guided.Regex("[0-9]{30}")
ENDLESS = guided.Regex("[0-9]{400}")
PROMPTS = [f"Count from {n}" for n in range(6)]
EXPECTED = [plain_greedy(each, DIGITS) for each in PROMPTS]


def test_threads_share_calls():
    llm, backend = toy_model()
    inside = threading.Lock()

    def alone(_):
        assert inside.acquire(blocking=False)
        time.sleep(0.002)  # as a model lets go of the interpreter lock
        inside.release()

    backend.before = alone
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda p: llm.generate(p, DIGITS, raw=True), PROMPTS)) == EXPECTED
    assert max(map(len, backend.calls)) > 2


def test_a_short_call_does_not_wait_for_a_long_one():
    llm, backend = toy_model()
    backend.before = lambda _: time.sleep(0.002)

    def steps_for(wanted):
        start = len(backend.calls)
        llm.generate("Go", wanted, raw=True, draft=False)
        return len(backend.calls) - start

    with ThreadPoolExecutor(5) as pool:
        long, *short = pool.map(
            steps_for, [guided.Regex("[0-2]{400}"), *[guided.Regex("[0-2]")] * 40]
        )
    assert long >= 400 and max(short) < 200


def test_threads_mix_every_job():
    llm, _ = toy_model(max_sequences=4)
    labels = ["Ada", "Ada is", "Oslo"]
    chances = toy_model()[0].classify("Who?", labels)

    def work(number):
        prompt = PROMPTS[number % 6]
        if number % 3 == 0:
            return llm.classify("Who?", labels) == pytest.approx(chances)
        if number % 3 == 1:
            return [*llm.stream(prompt, DIGITS, raw=True)][-1] == EXPECTED[number % 6]
        return llm.generate(PROMPTS, DIGITS, raw=True) == EXPECTED

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(30)))


def test_a_prompt_that_breaks_the_model_fails_no_other_call():
    llm, backend = toy_model()
    poison = llm._engine.target.tokenizer.convert_tokens_to_ids("~")
    backend.before = lambda feeds: [1 / (poison not in feed.tokens) for feed in feeds]

    async def main():
        calls = (llm.agenerate(each, DIGITS, raw=True) for each in [PROMPTS[0], "~", PROMPTS[1]])
        return await asyncio.gather(*calls, return_exceptions=True)

    first, error, last = asyncio.run(main())
    assert [first, last] == EXPECTED[:2] and isinstance(error, ZeroDivisionError)


def test_tasks_share_calls_in_the_same_way_on_every_run():
    async def main():
        llm, backend = toy_model()
        calls = (llm.agenerate(each, DIGITS, raw=True) for each in PROMPTS)
        assert await asyncio.gather(*calls) == EXPECTED
        return backend.calls

    calls = asyncio.run(main())
    assert max(map(len, calls)) == 6
    assert all(asyncio.run(main()) == calls for _ in range(5))


def test_the_async_twins_give_the_same():
    (llm, _), labels = toy_model(), ["Ada", "Oslo"]

    async def main():
        texts = [each async for each in llm.astream(PROMPTS[0], DIGITS, raw=True, draft=False)]
        return texts, await llm.aclassify(PROMPTS, labels)

    texts, chances = asyncio.run(main())
    assert texts == list(llm.stream(PROMPTS[0], DIGITS, raw=True, draft=False))
    assert chances == llm.classify(PROMPTS, labels)


def test_each_of_many_streams_sees_every_step():
    llm, _ = toy_model()

    async def watch(prompt):
        return [each async for each in llm.astream(prompt, digits, raw=True, draft=False)]

    async def main():
        return await asyncio.gather(*map(watch, PROMPTS))

    digits = guided.Regex("[0-2]{30}")
    # Each takes one step of its own as it joins.
    assert all(len(texts) > 30 - len(PROMPTS) for texts in asyncio.run(main()))


def test_cancelling_a_task_frees_its_place():
    llm, backend = toy_model(max_sequences=1)

    async def main():
        endless = asyncio.create_task(llm.agenerate("Go", ENDLESS, raw=True, draft=False))
        while len(backend.calls) < 3:
            await asyncio.sleep(0)
        endless.cancel()
        return await llm.agenerate(PROMPTS[0], DIGITS, raw=True)

    backend.before = lambda _: time.sleep(0.001)
    assert asyncio.run(main()) == EXPECTED[0] and len(backend.calls) < 100


def test_closing_a_stream_frees_its_place():
    llm, backend = toy_model(max_sequences=1)
    stream = llm.stream("Go", ENDLESS, raw=True, draft=False)
    next(stream), next(stream)
    assert len(backend.calls) == 2
    stream.close()
    assert llm.generate(PROMPTS[0], DIGITS, raw=True) == EXPECTED[0] and len(backend.calls) < 40


def test_a_call_within_a_stream_s_loop_does_not_wait_for_it():
    llm, _ = toy_model(max_sequences=1)
    for text in llm.stream(PROMPTS[0], DIGITS, raw=True):
        assert EXPECTED[0].startswith(text)
        assert llm.generate(PROMPTS[1], DIGITS, raw=True) == EXPECTED[1]
