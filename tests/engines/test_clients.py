"""OpenAI's clients, with their default settings, against the built-in server and a real model."""

import os
import subprocess
import sys
from pathlib import Path

import instructor
import openai
import pytest
from langchain_openai import ChatOpenAI
from pydantic import BaseModel
from pydantic_ai import Agent, NativeOutput
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from benchmarks.server.processes import NAME, built_in, serving

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "I live in Oslo, Norway. Give my city and my country."
CHAT = [{"role": "user", "content": QUESTION}]


class Place(BaseModel):
    city: str
    country: str


OSLO = Place(city="Oslo", country="Norway")


@pytest.fixture(scope="module", params=["GGUF", "Hub"])
def url(request, tmp_path_factory):
    model, python = MODEL, sys.executable
    if request.param == "GGUF":
        python = str(Path(os.environ["GUIDED_TEST_ENVIRONMENTS"], "llama_cpp", "bin", "python"))
        program = "import sys, drive_llama_cpp; print(drive_llama_cpp.source(sys.argv[1]))"
        command = [python, "-c", program, tmp_path_factory.mktemp("gguf")]
        model = subprocess.check_output(command, text=True).strip()
    with serving(built_in(model, python=python)) as server:
        yield server.url


def test_the_openai_sdk(url):
    chats = openai.OpenAI(base_url=url, api_key="none").chat.completions
    asked = {"model": NAME, "messages": CHAT}
    assert chats.parse(**asked, response_format=Place).choices[0].message.parsed == OSLO
    with chats.stream(**asked, response_format=Place) as stream:
        pieces = [each.delta for each in stream if each.type == "content.delta"]
    assert len(pieces) > 2 and Place.model_validate_json("".join(pieces)) == OSLO
    tools = [openai.pydantic_function_tool(Place)]
    choice = {"type": "function", "function": {"name": "Place"}}
    with chats.stream(**asked, tools=tools, tool_choice=choice) as stream:
        (call,) = stream.get_final_completion().choices[0].message.tool_calls
    assert call.function.parsed_arguments == OSLO


@pytest.mark.parametrize("mode", ["TOOLS", "JSON_SCHEMA"])
def test_instructor(url, mode):
    sdk = openai.OpenAI(base_url=url, api_key="none")
    client = instructor.from_openai(sdk, instructor.Mode[mode])
    assert (
        client.create(model=NAME, messages=CHAT, response_model=Place).model_dump()
        == OSLO.model_dump()
    )
    *_, last = client.create_partial(model=NAME, messages=CHAT, response_model=Place)
    assert last.model_dump() == OSLO.model_dump()


@pytest.mark.parametrize("output", [Place, NativeOutput(Place)], ids=["as a tool", "native"])
def test_pydantic_ai(url, output):
    model = OpenAIChatModel(NAME, provider=OpenAIProvider(base_url=url, api_key="none"))
    agent = Agent(model, output_type=output)
    assert agent.run_sync(QUESTION).output == OSLO
    assert agent.run_stream_sync(QUESTION).get_output() == OSLO


@pytest.mark.parametrize("method", ["json_schema", "function_calling"])
def test_langchain(url, method):
    chat = ChatOpenAI(model=NAME, base_url=url, api_key="none")
    structured = chat.with_structured_output(Place, method=method)
    assert structured.invoke(QUESTION) == [*structured.stream(QUESTION)][-1] == OSLO
    assert "Paris" in chat.invoke("What is the capital of France?").content
