"""guided serves every style of tool call that vLLM knows."""

import pytest
from cases import TOOL
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionToolsParam
from vllm.tool_parsers import structural_tag_registry as registry

import guided

MARKERS = {"<ctrl3>": 257, "<ctrl4>": 258}  # Ergo's calls are between control tokens.
TOKENS = [*(bytes([byte]) for byte in range(256)), None, None, None]
VOCABULARY = guided.Vocabulary(TOKENS, [256], special_tokens=MARKERS)


@pytest.mark.parametrize("style", sorted(registry.SUPPORTED_STRUCTURAL_TAG_MODELS))
@pytest.mark.parametrize("choice", ["auto", "required"])
def test_tool_call_style(style, choice):
    tools = [ChatCompletionToolsParam.model_validate(TOOL)]
    tag = registry.get_model_structural_tag(style, tools, choice, reasoning=False)
    matcher = guided.compile(guided.StructuralTag(tag.model_dump_json()), VOCABULARY).matcher()
    assert choice == "auto" or not matcher.can_end
    assert any(matcher.count_allowed([token]) for token in [*range(256), *MARKERS.values()])
