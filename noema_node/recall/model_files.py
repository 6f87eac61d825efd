"""Find a model's files in the cache, or download them from Hugging Face."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from noema_node.model.errors import NoemaError, missing_extra

if TYPE_CHECKING:
    from noema_node.recall.bert import Bert


def prepared_cache() -> str:
    """Call it before importing a model's libraries, which read their settings only once."""
    import platformdirs

    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    return os.environ.get("FASTEMBED_CACHE_PATH") or platformdirs.user_cache_dir(
        "noema-node", False
    )


def absent(model: str, error: Exception, download: bool) -> NoemaError:
    step = (
        f"Check its name and the network ({error})"
        if download
        else "Run `noema embeddings backfill`"
    )
    return NoemaError(f"the model {model} is not on this machine. {step}")


def bert(model: str, most_tokens: int, *, download: bool) -> "Bert":
    """`model` is a name on the hub, or the absolute path of a folder."""
    cache = prepared_cache()
    try:
        from huggingface_hub import hf_hub_download

        from noema_node.recall.bert import FILES, Bert
    except ImportError as error:
        raise missing_extra("semantic") from error

    def fetch(name: str, local: bool) -> Path:
        return Path(hf_hub_download(model, name, cache_dir=cache, local_files_only=local))

    if not (folder := Path(model)).is_absolute():
        try:
            try:
                files = [fetch(name, True) for name in FILES]
            except OSError:
                files = [fetch(name, not download) for name in FILES]
        except Exception as error:  # The hub raises many kinds.
            raise absent(model, error, download) from error
        folder = files[0].parent
    try:
        return Bert(folder, most_tokens)
    except Exception as error:  # The tokenizer raises a bare Exception.
        raise NoemaError(f"the model in {folder} cannot be loaded: {error}") from error
