"""Turn texts into vectors of length 1: in this process, or at an endpoint."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from noema_node.model.errors import NoemaError, missing_extra
from noema_node.recall import model_client, model_files
from noema_node.recall.bert import Matrix
from noema_node.store.config.cortex_md import DEFAULT_MODEL, MULTILINGUAL_MODEL, SearchSettings

# The multilingual model was trained on texts of this length, and does worse on longer ones.
_MULTILINGUAL_TOKENS = 128

_loaded: dict[str, Callable[[Sequence[str]], Iterable[Any]]] = {}


def load(model: str, *, download: bool) -> Callable[[Sequence[str]], Iterable[Any]]:
    if model in _loaded:
        return _loaded[model]
    if model != MULTILINGUAL_MODEL:
        _loaded[model] = _from_fastembed(model, download)
        return _loaded[model]
    try:
        # Someone who chose this model by name in the first release has fastembed's copy.
        _loaded[model] = _from_fastembed(model, False)
    except NoemaError:
        _loaded[model] = model_files.bert(model, _MULTILINGUAL_TOKENS, download=download).embed
    return _loaded[model]


def _from_fastembed(model: str, download: bool) -> Callable[[Sequence[str]], Iterable[Any]]:
    cache = model_files.prepared_cache()
    try:
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType
        from loguru import logger
    except ImportError as error:
        raise missing_extra("semantic") from error
    logger.disable("fastembed")
    known = {found["model"].lower() for found in TextEmbedding.list_supported_models()}
    if DEFAULT_MODEL.lower() not in known:
        TextEmbedding.add_custom_model(
            DEFAULT_MODEL, PoolingType.MEAN, True, ModelSource(hf=DEFAULT_MODEL), 384
        )
    if model.lower() not in {*known, DEFAULT_MODEL.lower()}:
        raise NoemaError(
            f"fastembed has no model {model!r}. For `--model` or `search.embedding_model`, "
            "use english, multilingual or a name that it lists"
        )
    try:
        return partial(
            TextEmbedding(model, cache, local_files_only=not download).embed, batch_size=8
        )
    except Exception as error:  # The hub, the tokenizer and ONNX each raise their own kinds.
        raise model_files.absent(model, error, download) from error


def embed(settings: SearchSettings, texts: Sequence[str], *, may_wait: bool) -> Matrix:
    """Without `may_wait`, as for a query, it downloads no model and gives an endpoint 10 s."""
    if not settings.endpoint:
        rows = [*load(settings.model, download=may_wait)(texts)]
    else:
        request = {"model": settings.model, "input": texts}
        rows = model_client.post(settings.endpoint, "/embeddings", request, 120 if may_wait else 10)
    try:
        if settings.endpoint:
            found: Any = rows
            rows = [
                item["embedding"] for item in sorted(found["data"], key=lambda i: i.get("index", 0))
            ]
        matrix = np.array(rows, np.float32)
        if (
            matrix.ndim != 2
            or len(matrix) != len(texts)
            or not matrix.size
            or not np.isfinite(matrix).all()
        ):
            raise ValueError
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise NoemaError(f"{settings.model} did not give one vector for each text") from error
    matrix /= np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-12)
    return matrix
