"""guided serves every style of tool call that vLLM knows."""

import pytest
from cases import TOOL
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionToolsParam
from vllm.tool_parsers import structural_tag_registry as registry

import guided

BYTES = guided.Vocabulary([*(bytes([byte]) for byte in range(256)), None], [256])


@pytest.mark.parametrize("style", sorted(registry.SUPPORTED_STRUCTURAL_TAG_MODELS))
@pytest.mark.parametrize("choice", ["auto", "required"])
def test_tool_call_style(style, choice):
    tools = [ChatCompletionToolsParam.model_validate(TOOL)]
    tag = registry.get_model_structural_tag(style, tools, choice, reasoning=False)
    matcher = guided.compile(guided.StructuralTag(tag.model_dump_json()), BYTES).matcher()
    assert choice == "auto" or not matcher.can_end
    assert any(matcher.count_allowed([byte]) for byte in range(256))
