"""Turn texts into vectors of length 1: in this process, or at an endpoint."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from noema_node.model.errors import NoemaError, missing_extra
from noema_node.recall import model_client
from noema_node.store.config.cortex_md import DEFAULT_MODEL, SearchSettings

Matrix = NDArray[np.float32]

_loaded: dict[str, Any] = {}


def load(model: str, *, download: bool) -> Any:
    if model in _loaded:
        return _loaded[model]
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        import platformdirs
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
        raise NoemaError(f"fastembed has no model {model!r}. Fix `search.embedding_model`")
    cache = os.environ.get("FASTEMBED_CACHE_PATH") or platformdirs.user_cache_dir(
        "noema-node", False
    )
    try:
        _loaded[model] = TextEmbedding(model, cache, local_files_only=not download)
    except Exception as error:  # The hub, the tokenizer and ONNX each raise their own kinds.
        step = f"Check the network ({error})" if download else "Run `noema embeddings backfill`"
        raise NoemaError(f"the model {model} is not on this machine. {step}") from error
    return _loaded[model]


def embed(settings: SearchSettings, texts: Sequence[str], *, may_wait: bool) -> Matrix:
    """Without `may_wait`, as for a query, it downloads no model and gives an endpoint 10 s."""
    if not settings.endpoint:
        rows = [*load(settings.model, download=may_wait).embed(texts, batch_size=8)]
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
