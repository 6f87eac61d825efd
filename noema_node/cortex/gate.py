"""The one gate that every local change passes before it is logged."""

from ..model import limits, names
from ..model.trace import Doc
from .batch import Batch


def refusal(work: Batch, trace_id: str, doc: Doc) -> str:
    """Why a change may not be logged, with the way out. Empty if it may."""
    if len(doc.text.encode()) > limits.TRACE_BYTES:
        return TOO_LARGE
    if trace_id.startswith(names.DIVERGENCE):
        source = trace_id.removeprefix(names.DIVERGENCE)
        return f"it is a divergence, which Noema writes; settle it with `noema resolve {source}`"
    if work.log.is_forgotten(trace_id):
        return "its id was forgotten for good; delete the file, or remove its `id` line"
    return ""


TOO_LARGE = "it is over the limit of 4 MiB for a trace; split it"
