"""transformers' `default_data_collator` and `DataCollatorWithPadding`, done column by column."""

from castwise._collating.fused.collator import FusedCollator, fused

__all__ = ["FusedCollator", "fused"]
