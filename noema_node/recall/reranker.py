"""Reorder the best matches with a cross-encoder, which reads each one together with the query."""

import math
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from noema_node.model.errors import NoemaError
from noema_node.model.text import languages
from noema_node.recall import model_files
from noema_node.store.config.cortex_md import DEFAULT_RERANKER, SearchSettings

if TYPE_CHECKING:
    from noema_node.recall.bert import Bert

# These two bound the cost of a query.
CANDIDATES = 48
_MOST_TOKENS = 256
# How much one point of the model's logit counts, against the logarithm of a match's score.
WEIGHT = 0.1

_loaded: dict[str, "Bert"] = {}


def load(model: str, *, download: bool) -> "Bert":
    if model not in _loaded:
        found = model_files.bert(model, _MOST_TOKENS, download=download)
        if not found.can_judge:
            raise NoemaError(f"the model {model} is not a cross-encoder. Fix `search.rerank_model`")
        _loaded[model] = found
    return _loaded[model]


def _is_english(text: str) -> bool:
    words = re.findall(r"[^\W\d_]+", text.lower())
    other = sum(len(word) for word in words if languages.script_of(word) != "latin")
    return 10 * other <= sum(map(len, words)) and not languages.guess(words)["latin"]


def reordered(
    settings: SearchSettings,
    query: str,
    matches: Sequence[tuple[float, str, str]],
    warn: Callable[[str], None],
) -> list[tuple[int, float]]:
    """Take matches, best first, as a positive score, what leads up to the text, and the text.
    Give each one's index and new score, in the new order.

    Those that the model reads trade places, and a score goes with its place. So scores keep their
    scale, and a match that it does not read, such as one in another language, stays where it is.
    """
    scores = [score for score, _, _ in matches]
    unchanged = [*enumerate(scores)]
    query = query[:500].encode(errors="replace").decode()

    def can_read(text: str) -> bool:
        # Whoever chooses another model knows which languages it reads.
        return settings.rerank_model != DEFAULT_RERANKER or _is_english(text)

    texts = [f"{lead[-200:]}\n{text[:2000]}" for _, lead, text in matches[:CANDIDATES]]
    places = [place for place, text in enumerate(texts) if can_read(text)]
    if len(places) < 2 or not can_read(query):
        return unchanged
    try:
        model = load(settings.rerank_model, download=False)
        logits = model.judge(query, [texts[place] for place in places]).tolist()
    except Exception as error:  # Damaged weights can fail in any way, and the results still stand.
        warn(f"These results are not reranked: {str(error).rstrip('.')}.")
        return unchanged
    blend = {p: math.log(scores[p]) + WEIGHT * x for p, x in zip(places, logits, strict=True)}
    moved = dict(zip(places, sorted(places, key=lambda place: -blend[place]), strict=True))
    return [(moved.get(place, place), score) for place, score in unchanged]
