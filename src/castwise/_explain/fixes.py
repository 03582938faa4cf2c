"""Words the cure for a dtype, in the language of the line where it was born."""

from __future__ import annotations

from castwise._explain.following.traces import Trace
from castwise._explain.following.values import is_float

_TENSOR_METHODS = {"float32": ".float()", "int64": ".long()", "bool": ".bool()"}


def conversion(holder: str, dtype: str) -> str:
    """What to write after a value of this kind to give it a dtype."""
    if holder in ("tensor", "module"):
        return _TENSOR_METHODS.get(dtype, f".to(torch.{dtype})")
    if dtype == "bfloat16" or holder in ("image", "transform"):
        return f".to(torch.{dtype}), once it is a tensor,"
    return f".astype({spelling(holder, dtype)})"


def spelling(holder: str, dtype: str) -> str:
    if holder in ("tensor", "module") or dtype == "bfloat16":
        return f"torch.{dtype}"
    if holder in ("series", "frame"):
        return f'"{dtype}"'
    return "bool" if dtype == "bool" else f"np.{dtype}"


def cure(trace: Trace | None, wanted: str) -> str:
    """How to get `wanted` instead of the dtype that was traced."""
    if trace is None:
        return f"convert it with {conversion('tensor', wanted)}"
    place, how, holder, why = trace.birth
    if why.startswith("torch.Tensor"):
        return f"use torch.tensor(..., dtype=torch.{wanted}) at {place}"
    if holder == "transform":
        return f"use ToTensor, or add ToDtype(torch.{wanted}, scale=True), at {place}"
    if holder == "loader":
        return f"ask castwise.DataLoader for {wanted} with dtypes= at {place}"
    if holder == "number":
        return f"make it torch.tensor(..., dtype=torch.{wanted}) at {place}"
    if holder == "tensor" or wanted != "bfloat16":
        # A line that names a dtype, perhaps by position, cannot be passed a second one.
        if how == "allocated" and not why.startswith(("asks for", "Python's")):
            return f"pass dtype={spelling(holder, wanted)} at {place}"
        if how in ("allocated", "cast", "loose cast", "model cast"):
            return f"ask for {spelling(holder, wanted)} at {place}"
    return f"add {conversion(holder, wanted)} at {place}"


def _is_from_torchs_loader(trace: Trace) -> bool:
    loaders = [row.note for row in trace.trail if row.verb == "batched"]
    return trace.birth.holder != "loader" and any("castwise" not in note for note in loaders)


def fix_for(trace: Trace | None, wanted: str, role: str = "") -> str:
    """The whole sentence, which offers castwise's loader where that would do it."""
    text = cure(trace, wanted)
    if trace and trace.dtype == "uint8" and is_float(wanted) and role == "input":
        text += "" if trace.birth.holder == "transform" else ", and divide pixels by 255"
    elif trace and _is_from_torchs_loader(trace):
        if (trace.dtype, wanted) == ("float64", "float32"):
            text += ", or use castwise.DataLoader"
        elif role in ("input", "target"):
            option = "model=model" if role == "input" else "loss=criterion"
            text += f", or use castwise.DataLoader(..., {option})"
    return f"{text}."
