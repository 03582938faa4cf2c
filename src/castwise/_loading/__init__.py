"""The loader: samples or whole arrays in, batches in the right dtypes out."""

from castwise import _pickles

_pickles.provide_released_names(__name__)
