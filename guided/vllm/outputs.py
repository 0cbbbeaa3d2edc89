"""What both routes change in vLLM's output processor, which every token passes on its way out."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from guided.vllm.endings import INCOMPLETE, PRESSED, Receipts, Replay, receipt
from guided.vllm.internals import MISFIT, find, misfit
from guided.vllm.log import PREFIX, report

_ENGINE = "vllm.v1.engine"
_OUTPUTS = f"{_ENGINE}.output_processor:OutputProcessor"
_STATE = f"{_ENGINE}.output_processor:RequestState"

SIGNATURES = {
    f"{_OUTPUTS}.add_request": "self request ...",
    f"{_OUTPUTS}.process_outputs": "self engine_core_outputs ...",
    f"{_STATE}.make_request_output": (
        "self new_token_ids pooling_output finish_reason stop_reason ..."
    ),
}


def install(start: Callable[[Any, Any], Receipts | Replay | None]) -> None:
    """`start` takes the tokenizer and a request, and gives what will follow its output."""
    outputs_class, state_class = find(_OUTPUTS), find(_STATE)
    reasons = find(f"{_ENGINE}:FinishReason")
    vllm_add, vllm_process = outputs_class.add_request, outputs_class.process_outputs
    vllm_make = state_class.make_request_output

    def add_request(outputs: Any, request: Any, *others: Any, **keywords: Any) -> None:
        follower, params = start(outputs.tokenizer, request), request.sampling_params
        vllm_add(outputs, request, *others, **keywords)
        if follower is None:
            # The last chunk of a streamed prompt may have ended the request.
            if (state := outputs.request_states.get(request.request_id)) is not None:
                state.guided_follower = state.guided_cause = None
            return
        state = outputs.request_states[request.request_id]
        state.guided_follower = follower
        if params.ignore_eos and hasattr(state.detokenizer, "decode_next"):
            _hide_tokens(state.detokenizer, params.all_stop_token_ids - set(params.stop_token_ids))

    def process_outputs(outputs: Any, engine_core_outputs: Any, *others: Any, **named: Any) -> Any:
        failed = []
        for output in engine_core_outputs:
            state = outputs.request_states.get(output.request_id)
            if state is None or (follower := state.guided_follower) is None:
                continue
            if isinstance(follower, Replay):
                state.guided_cause = follower.read(output.new_token_ids)
            elif failure := _read_receipt(output, state):
                _fail(output, failure)
                state.guided_cause = INCOMPLETE  # A stop string would outrank the error.
                failed.append(output.request_id)
        processed = vllm_process(outputs, engine_core_outputs, *others, **named)
        processed.reqs_to_abort.extend(failed)
        return processed

    # `stop` becomes `length` only here: any earlier, the end token would be decoded as text.
    def make_request_output(
        state: Any,
        new_token_ids: list[int],
        pooling_output: Any,
        finish_reason: Any,
        stop_reason: int | str | None,
        *others: Any,
        **keywords: Any,
    ) -> Any:
        if state.guided_cause is not None and finish_reason == reasons.STOP:
            finish_reason = reasons.LENGTH
            stop_reason = stop_reason if isinstance(stop_reason, str) else state.guided_cause
        return vllm_make(
            state, new_token_ids, pooling_output, finish_reason, stop_reason, *others, **keywords
        )

    # What a request has until these patches have seen it, so that one that evades them fails.
    state_class.guided_follower, state_class.guided_cause = None, INCOMPLETE
    outputs_class.add_request, outputs_class.process_outputs = add_request, process_outputs
    state_class.make_request_output = make_request_output


def _read_receipt(output: Any, state: Any) -> str | None:
    """Restore vLLM's own `stop_reason`, or return why the request must fail."""
    message = str(output.stop_reason) if output.error is None else output.error.message
    if PREFIX in message:  # A refusal reads the same, whichever process made it.
        return message[message.index(PREFIX) :]
    reason = state.guided_follower.read(len(output.new_token_ids), output.stop_reason)
    if reason is not None:
        state.guided_cause, output.stop_reason = reason
    elif output.new_token_ids:
        cause = "the engine sent tokens that guided had not checked. Is GUIDED_VLLM=1 set there?"
        return report(misfit(cause), f"ending request {output.request_id}")
    return None


def _fail(output: Any, cause: str) -> None:
    """Give the client the cause, and not a bare 500. A server then drops the step's tokens."""
    code = "internal_error" if MISFIT in cause else "validation_error"
    output.error = find("vllm.outputs:RequestError")(code=code, message=cause)
    output.finish_reason, output.stop_reason = find(f"{_ENGINE}:FinishReason.ERROR"), cause


def _hide_tokens(detokenizer: Any, tokens: set[int]) -> None:
    """End tokens pad an output under `ignore_eos`, and a parser may have them decoded."""
    vllm_decode = detokenizer.decode_next

    def decode_next(token: int) -> str:
        text: str = vllm_decode(token)
        return "" if token in tokens else text

    detokenizer.decode_next = decode_next


def rehearse() -> None:
    """Pass outputs through vLLM's patched output processor, and see how they end."""
    endings = {
        receipt(1, None, 7): ("stop", 7),
        receipt(1, PRESSED, 7): ("length", PRESSED),
        f"{PREFIX}cause": ("error", f"{PREFIX}cause"),
    }
    for sent, expected in endings.items():
        try:
            found = _ending(sent)
        except Exception as error:
            raise misfit(f"{_OUTPUTS} failed on a trial output: {error!r}") from None
        if found != expected:
            raise misfit(f"{_OUTPUTS} ended a trial output with {found}, not {expected}")


def _ending(stop_reason: str) -> tuple[str, object]:
    outputs, params = _build(_OUTPUTS), _build("vllm:SamplingParams")
    names = dict.fromkeys(["request_id", "external_req_id"], "trial")
    request = _build(
        f"{_ENGINE}:EngineCoreRequest", prompt_token_ids=[0], sampling_params=params, **names
    )
    outputs.add_request(request, None)
    outputs.request_states["trial"].guided_follower = Receipts()
    output = _build(f"{_ENGINE}:EngineCoreOutput", request_id="trial", new_token_ids=[7])
    output.finish_reason, output.stop_reason = find(f"{_ENGINE}:FinishReason.STOP"), stop_reason
    (completion,) = outputs.process_outputs([output]).request_outputs[0].outputs
    return completion.finish_reason, completion.stop_reason


def _build(path: str, **given: object) -> Any:
    """Any other argument that the class requires is None, so that a new one does no harm."""
    parameters = inspect.signature(find(path)).parameters.values()
    return find(path)(**{p.name: None for p in parameters if p.default is p.empty} | given)
