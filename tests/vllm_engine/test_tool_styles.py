"""No style of tool call that vLLM knows is refused: guided serves it, or hands it over."""

import pytest
from cases import TOOL
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionToolsParam
from vllm.tool_parsers import structural_tag_registry as registry

import guided

HANDED_OVER = {"deepseek_v3_2", "deepseek_v4", "deepseek_v4_1", "glm_4_7"}  # each has its own XML


@pytest.mark.parametrize("style", sorted(registry.SUPPORTED_STRUCTURAL_TAG_MODELS))
@pytest.mark.parametrize("choice", ["auto", "required"])
def test_tool_call_style(style, choice):
    tools = [ChatCompletionToolsParam.model_validate(TOOL)]
    tag = registry.get_model_structural_tag(style, tools, choice, reasoning=False)
    if style in HANDED_OVER:
        with pytest.raises(guided.UnsupportedTagError):
            guided.StructuralTag(tag.model_dump_json())
    else:
        guided.StructuralTag(tag.model_dump_json())
