"""Decides whether an exception is about dtypes, and which operand is to blame."""
