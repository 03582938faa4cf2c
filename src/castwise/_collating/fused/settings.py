"""Recognises the two collators, and reads how they are set up."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

import torch

from castwise._casting.memory import default_device
from castwise._provenance import is_own, runs_own

MASK = "attention_mask"
_COLLATORS = "transformers.data.data_collator"
_TOKENIZERS = "transformers.tokenization_utils_base"


class Settings(NamedTuple):
    """All that a collator's output depends on, apart from the samples."""

    default_dtype: torch.dtype
    fills: tuple[tuple[str, int], ...] = ()
    """The keys that are padded. The first decides the lengths."""
    on_left: bool = False
    multiple: int = 1


def is_known(collator: Any) -> bool:
    module = sys.modules.get(_COLLATORS)
    return module is not None and (
        collator is module.default_data_collator
        or type(collator) in (module.DefaultDataCollator, module.DataCollatorWithPadding)
    )


def settings_of(collator: Any) -> Settings | None:
    """None unless the known collator runs the code that was shipped, set up in a known way."""
    if default_device():
        return None
    module, cls = sys.modules[_COLLATORS], type(collator)
    is_object = cls in (module.DefaultDataCollator, module.DataCollatorWithPadding)
    if is_object and not (collator.return_tensors == "pt" and runs_own(collator, cls, "__call__")):
        return None
    if cls is module.DataCollatorWithPadding:
        return _padding_settings(collator)
    function = module.default_data_collator if is_object else collator
    inner = "torch_default_data_collator"
    if is_own(function, module, "default_data_collator") and is_own(
        getattr(module, inner, None), module, inner
    ):
        return Settings(torch.get_default_dtype())
    return None


def _padding_settings(collator: Any) -> Settings | None:
    tokenizer, multiple = collator.tokenizer, collator.pad_to_multiple_of
    base = getattr(sys.modules.get(_TOKENIZERS), "PreTrainedTokenizerBase", None)
    to_longest = collator.padding is True or collator.padding == "longest"
    if not to_longest or collator.max_length is not None:
        return None
    if base is None or not runs_own(tokenizer, base, "pad", "_pad"):
        return None
    names, side = tokenizer.model_input_names, tokenizer.padding_side
    fills = {
        names[0]: tokenizer.pad_token_id,
        "token_type_ids": tokenizer.pad_token_type_id,
        "special_tokens_mask": 1,
        **({MASK: 0} if MASK in names else {}),
    }
    multiple = 1 if multiple is None else multiple
    if any(type(number) is not int for number in (multiple, *fills.values())):
        return None
    if multiple < 1 or side not in ("left", "right"):
        return None
    return Settings(torch.get_default_dtype(), tuple(fills.items()), side == "left", multiple)
