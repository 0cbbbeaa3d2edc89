"""What a model is given as its cache, for a call on a row of several sequences.

Transformers' own paged attention needs a change to the model's config, which other threads would
see. These need none. They hand out stand-ins for what a packed row does not have, and a model that
uses one raises `Unsuited`, so that it is run in another way and never gives wrong logits.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import torch
import transformers
from torch.nn.functional import scaled_dot_product_attention

from guided.hf.backends.cells import Cells, Places
from guided.hf.backends.groups import Group, Stack, View
from guided.hf.backends.traits import Reach

# With more tokens, a copy of the mask for each head costs more than folding the heads saves.
_MOST_FOLDED = 128


class Unsuited(Exception):
    """The model cannot be run in this way."""


class _StandIn:
    """Any use of it raises `Unsuited`."""

    def _refuse(self, *_: Any) -> NoReturn:
        raise Unsuited

    __bool__ = __index__ = __int__ = __getitem__ = __getattr__ = __neg__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __matmul__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __mod__ = __floordiv__ = _refuse

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        raise Unsuited


class MaskedCache(transformers.Cache):
    """Gives each layer the cells of one group. The model attends to them under a mask."""

    def __init__(
        self, cells: Cells, new: Places, groups: Sequence[Group], reaches: Sequence[Reach]
    ) -> None:
        super().__init__(layers=[])
        self._cells, self._new, self._groups, self._reaches = cells, new, groups, reaches
        self.filled: set[int] = set()

    def get_seq_length(self, layer_idx: int = 0) -> Any:
        """Many models ask, and then take their positions from `position_ids`."""
        return _StandIn()

    def update(self, key_states: Any, value_states: Any, layer_idx: int, *_: Any, **__: Any) -> Any:
        pools, (view,) = self._store(key_states, value_states, layer_idx)
        return view.places.read(pools[0]), view.places.read(pools[1])

    def _store(
        self, keys: Any, values: Any, layer: int
    ) -> tuple[list[torch.Tensor], list[View | Stack]]:
        if layer in self.filled or layer >= len(self._reaches) or keys.ndim != 4 or len(keys) != 1:
            raise Unsuited
        self.filled.add(layer)
        pools = [self._cells.store((layer, n), self._new, x) for n, x in enumerate((keys, values))]
        return pools, [group.view(self._reaches[layer]) for group in self._groups]


class GroupedCache(MaskedCache):
    """Lets the model make no mask, and attends for each group when the model calls torch's SDPA."""

    def get_query_offset(self, layer_idx: int = 0) -> int:
        return 0

    def get_mask_sizes(self, query_length: int, layer_idx: int) -> tuple[int, int]:
        return 1, 0  # within any window, so that no mask is needed

    def update(self, key_states: Any, value_states: Any, layer_idx: int, *_: Any, **__: Any) -> Any:
        pools, views = self._store(key_states, value_states, layer_idx)
        layer = _Layer(pools[0], pools[1], self._groups, views)
        keys = _States(layer, layer.keys, key_states.shape)
        return keys, _States(layer, layer.values, value_states.shape)


class _Layer(NamedTuple):
    keys: torch.Tensor
    values: torch.Tensor
    groups: Sequence[Group]
    views: Sequence[View | Stack]

    def attend(self, query: torch.Tensor, **options: Any) -> torch.Tensor:
        if len(self.groups) == 1:
            return self._attend(query, self.views[0], options)
        pairs = zip(self.groups, self.views, strict=True)
        return torch.cat([self._attend(query[:, :, g.tokens], v, options) for g, v in pairs], dim=2)

    def _attend(
        self, query: torch.Tensor, view: View | Stack, options: dict[str, Any]
    ) -> torch.Tensor:
        keys, values = view.places.read(self.keys), view.places.read(self.values)
        if isinstance(view, Stack):
            return _attend_in_rows(query, keys, values, view, options)
        (_, heads, tokens, size), key_heads = query.shape, keys.shape[1]
        copies = heads // key_heads
        if tokens <= _MOST_FOLDED:
            # The heads that share a key become rows of one head, which reads each key once. For
            # one token in bfloat16 on a CPU, that is seven times as quick as `enable_gqa`.
            query = query.reshape(1, key_heads, copies * tokens, size)
            mask = None if view.sees_all else view.mask(query.dtype, query.device, copies)
            output = scaled_dot_product_attention(query, keys, values, mask, **options)
        else:
            keys, values = (x.transpose(0, 1).expand(-1, copies, -1, -1) for x in (keys, values))
            if query.is_cuda:
                # Given heads with a stride of 0, its kernel reads the wrong row of the mask for a
                # token that is alone in its block, such as the last of 129.
                keys, values = keys.contiguous(), values.contiguous()
            query = query.reshape(key_heads, copies, tokens, size)
            mask = None if view.is_causal else view.mask(query.dtype, query.device)
            output = scaled_dot_product_attention(
                query, keys, values, mask, is_causal=view.is_causal, **options
            )
        return output.reshape(1, heads, tokens, -1)


def _attend_in_rows(
    query: torch.Tensor, keys: Any, values: Any, stack: Stack, options: dict[str, Any]
) -> torch.Tensor:
    def in_rows(states: torch.Tensor) -> torch.Tensor:
        return states.view(states.shape[1], stack.rows, -1, states.shape[3]).transpose(0, 1)

    (_, heads, _, size), key_heads = query.shape, keys.shape[1]
    query = in_rows(stack.padded.read(query[0].transpose(0, 1)))
    query = query.reshape(stack.rows, key_heads, -1, size)  # folded, as for a view
    mask = stack.mask(query.dtype, query.device, heads // key_heads)
    output = scaled_dot_product_attention(query, in_rows(keys), in_rows(values), mask, **options)
    by_token = output.reshape(stack.rows, heads, -1, output.shape[3]).transpose(1, 2)
    return stack.real.read(by_token.flatten(0, 1))


class _States(_StandIn):
    """Keys or values. All that a model can do with them is plain causal attention."""

    def __init__(self, layer: _Layer, pool: torch.Tensor, shape: torch.Size) -> None:
        self.layer, self.pool, self.shape = layer, pool, shape
        self.dtype, self.device = pool.dtype, pool.device

    def to(self, device: Any) -> _States:
        """A layer that uses an earlier one's keys asks for them on its own device."""
        return self if device == self.device else self._refuse()

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is not scaled_dot_product_attention or len(args) != 3:
            raise Unsuited
        (query, keys, values), options = args, dict(kwargs or {})
        options.pop("enable_gqa", None)
        if not (
            type(keys) is type(values) is cls
            and keys.pool is keys.layer.keys
            and values.pool is keys.layer.values
            and options.pop("attn_mask", None) is None
            and (options.pop("is_causal", False) or query.shape[2] == 1)
            and (len(query), query.shape[2]) == (1, keys.shape[2])
        ):
            raise Unsuited
        return keys.layer.attend(query, **options)
