"""What a caller may give as prompts, and their token ids."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Set
from functools import cached_property, partial
from itertools import accumulate
from types import MappingProxyType
from typing import Any, NamedTuple

from guided.chat import chats
from guided.chat.chats import Chat
from guided.chat.control_tokens import CUT, ControlTokens, refusal
from guided.chat.media import check_media, has_media
from guided.chat.message_checks import check_chat
from guided.chat.templates import Template
from guided.chat.tool_use import ToolUse
from guided.errors import GuidedError

Prompt = str | Chat
_CHARACTERS_A_TOKEN = 8  # Few texts have more.
_PIECE = 16_384  # characters


class Encoded(NamedTuple):
    """A prompt's ids. A chat has none yet if it has media, or if it is for a server."""

    token_ids: list[int] | None
    place: str
    chat: Chat = ()
    options: Mapping[str, Any] = MappingProxyType({})

    @property
    def length(self) -> int:
        return (
            sum(map(len, chats.texts_of(self.chat)))
            if self.token_ids is None
            else len(self.token_ids)
        )

    @property
    def kind(self) -> object:
        """Prompts of one kind can share a batch."""
        return repr(self.options) if self.token_ids is None else None

    def begun(self, text: str) -> Encoded:
        """For a chat: with this text at the end of the model's turn, which is to go on."""
        if not text:
            return self
        prefill = chats.prefill_of(self.chat, self.options)
        turn = {"role": "assistant", "content": (prefill or "") + text}
        options = {**self.options, "add_generation_prompt": False, "continue_final_message": True}
        return self._replace(chat=[*self.chat[: -1 if prefill else None], turn], options=options)


def is_one_prompt(prompts: object) -> bool:
    """Tell a text or a chat from a list of them."""
    return isinstance(prompts, str) or chats.is_chat(prompts)


def listed(prompts: Any) -> Prompt | list[Prompt]:
    # A table would give the names of its columns, and a set has no order for the results.
    is_table = hasattr(prompts, "columns") or hasattr(prompts, "column_names")
    if is_table or isinstance(prompts, (Mapping, Set, bytes)) or not isinstance(prompts, Iterable):
        raise GuidedError(
            "prompts must be a string, a list of chat messages, or an iterable of either, "
            f"not {type(prompts).__name__}" + (": pass one of its columns" if is_table else "")
        )
    return prompts if isinstance(prompts, str) else list(prompts)


def list_prompts(prompts: Any) -> dict[str, Prompt]:
    """Give each prompt, under the name that an error calls it by."""
    if is_one_prompt(prompts := listed(prompts)):
        return {"the prompt": prompts}
    return {f"prompts[{number}]": prompt for number, prompt in enumerate(prompts)}


class Target(NamedTuple):
    """What a request has to know of the model."""

    tokenizer: Any  # with the methods of transformers' that `Encoder` and `Template` call
    vocabulary: Any  # a `guided.Vocabulary`, with the end tokens of the call
    longest_prompt: int | None = None  # in tokens
    processor: Any = None  # for media
    has_encoder: bool = False
    keeps_first_space: bool = False  # which a SentencePiece model writes before its answer
    encoder: type[Encoder] | None = None  # in place of the usual one

    def encoder_for(self, options: Mapping[str, Any]) -> Encoder:
        return (self.encoder or Encoder)(self, options)


class Encoder:
    """Gives the ids of prompts whose users' text `control` has cut."""

    can_frame = True  # Words of guided's own may stand around an answer, and begin it.

    def __init__(self, target: Target, options: Mapping[str, Any]) -> None:
        self._target, tokenizer, vocabulary = target, target.tokenizer, target.vocabulary
        special = vocabulary.special_tokens
        self.template = template = Template(
            target.processor if chats.has_chat_format(target.processor) else tokenizer,
            options,
            [name for name, token in special.items() if token in vocabulary.eos_token_ids],
        )
        # mistral-common reads every text as plain text already.
        self.control = ControlTokens(
            tokenizer, *((special, template.source) if template.is_text else ({}, ""))
        )
        self.tool_use = ToolUse(template)

    def count(self, text: str, place: str) -> int:
        """Its tokens."""
        return len(self.control.encode(self.control.cut(text), place))

    def cut(self, chat: Chat) -> Chat:
        """The assistant's messages keep their markers of thinking."""
        block = self.template.block
        # Harmony's markers for thinking also make turns.
        spared = self.control.find("".join(block[:2])) if block and not block.sign else ()
        return self.control.cut_chat(list(map(chats.with_parts, chat)), spared)

    def can_append(self, chat: Chat) -> bool:
        """Whether text after this chat's rendering begins the model's turn."""
        return self.template.is_text and not (has_media(chat) or self._target.has_encoder)

    def encode(
        self, prompt: Prompt, place: str, options: Mapping[str, Any], lead: str = ""
    ) -> Encoded:
        """`options` are the template's."""
        template, (tokenizer, _, most, processor, *_) = self.template, self._target
        if isinstance(prompt, str):
            token_ids = self._with_special_tokens(self._encode_text(prompt, place))
        elif not template.exists:
            raise GuidedError(
                f"{place} is a chat, but the tokenizer has no chat template: pass text"
            )
        elif has_media(prompt):
            if CUT in template.render(prompt, place, options):
                raise refusal(place)
            fitted = chats.fit_to_template(processor, prompt, place, options)
            return Encoded(None, place, fitted, options)
        elif template.is_text:
            token_ids = self._encode_text(template.render(prompt, place, options) + lead, place)
            if template.formatter is processor:  # Unlike a tokenizer, it adds them to a chat.
                token_ids = self._with_special_tokens(token_ids)
        else:
            token_ids = chats.encode_by_mistral_common(tokenizer, prompt, place, options)
        if most is not None and len(token_ids) > most:
            raise too_long(place, f"{len(token_ids):,} tokens", most)
        if not token_ids and tokenizer.bos_token_id is None:
            raise GuidedError(f"{place} is empty, and the tokenizer has no token to start from")
        return Encoded(token_ids or [tokenizer.bos_token_id], place)

    def check(self, prompt: Prompt, place: str) -> None:
        if not isinstance(prompt, str):
            check_chat(prompt, place)
            check_media(self._target.processor, prompt, place)
        texts = [prompt] if isinstance(prompt, str) else list(chats.texts_of(prompt))
        # Encoding a text that cannot fit could take minutes, and a hundred times its memory.
        size = sum(map(len, texts))
        most = self._target.longest_prompt
        if most is not None and size > most and size > most * self._longest_token:
            raise too_long(place, f"{size:,} characters", most)
        check_unicode("".join(texts), place)

    @cached_property
    def _longest_token(self) -> int:
        vocabulary = self._target.vocabulary
        return max(map(len, [*filter(None, vocabulary.tokens), *vocabulary.special_tokens]))

    def _encode_text(self, text: str, place: str) -> list[int]:
        if not self.template.is_text and text.startswith(
            (*self._target.tokenizer.all_special_tokens,)
        ):
            raise GuidedError(
                f"{place} is a rendered chat, but this tokenizer would read its control tokens as "
                "plain text: pass the list of messages"
            )
        check_unicode(text, place)
        return self.ids_of(text, place)

    def ids_of(self, text: str, place: str) -> list[int]:
        """A text that is far too long is refused once its start has filled the context twice."""
        most = self._target.longest_prompt
        if most is not None and len(text) > max(most * _CHARACTERS_A_TOKEN, _PIECE):
            pieces = (text[n : n + _PIECE].replace(CUT, "") for n in range(0, len(text), _PIECE))
            encode = partial(self._target.tokenizer.encode, add_special_tokens=False)
            if any(count > 2 * most for count in accumulate(map(len, map(encode, pieces)))):
                raise too_long(place, f"over {2 * most:,} tokens", most)
        return self.control.encode(text, place)

    def _with_special_tokens(self, token_ids: list[int]) -> list[int]:
        """A chat that is already rendered begins with the tokens that the tokenizer puts first."""
        before, after = self._added_tokens
        return [*(() if token_ids[: len(before)] == before else before), *token_ids, *after]

    @cached_property
    def _added_tokens(self) -> tuple[list[int], list[int]]:
        tokenizer = self._target.tokenizer
        whole, own = tokenizer.encode("a"), tokenizer.encode("a", add_special_tokens=False)
        start = whole.index(own[0]) if own else len(whole)
        return whole[:start], whole[start + len(own) :]


def check_unicode(text: str, place: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise GuidedError(f"{place} is not valid Unicode: it has {text[error.start]!r}") from None


def too_long(place: str, size: str, most: int) -> GuidedError:
    error = GuidedError(
        f"{place} has {size}, which leaves no room for output: the model's context takes a "
        f"prompt of at most {most:,} tokens"
    )
    error.is_too_long = True
    return error
