"""Run a small BERT with NumPy, from the weights that its makers publish.

fastembed needs a conversion to ONNX, which not every model or mirror has, and torch is larger than
all the rest of Noema. Nearly all the time goes into matrix products, whichever library runs them.
"""

import json
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]

FILES = ("config.json", "model.safetensors", "tokenizer.json")
# Texts run together up to about this many tokens, so that their states stay in the CPU's cache.
_TOKENS_AT_ONCE = 256
_KIND = {"model_type": "bert", "hidden_act": "gelu"}


def _weights(file: Path) -> dict[str, Matrix]:
    """A safetensors file holds no code. It is mapped, so unused words' vectors are never read."""
    data = np.asarray(np.memmap(file, np.uint8, "r"))
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    found = {}
    for name, entry in json.loads(data[8:start].tobytes()).items():
        if entry.get("dtype") == "F32":
            first, end = entry["data_offsets"]
            array = data[start + first : start + end].view("<f4").reshape(entry["shape"])
            # NumPy multiplies slowly if the file's header left the numbers unaligned.
            found[name.removeprefix("bert.")] = np.require(array, requirements="A")
    return found


def _gelu(x: Matrix) -> Matrix:
    """NumPy has no erf. This usual form with tanh is within 0.001 of it."""
    y: Matrix = x * x
    y *= 0.0356774
    y += 0.7978846
    y *= x
    np.tanh(y, out=y)
    y += 1
    y *= x
    y *= 0.5
    return y


class Bert:
    """Each text is cut at `most_tokens`. None is padded, so no result depends on its company."""

    def __init__(self, folder: Path, most_tokens: int) -> None:
        from tokenizers import Tokenizer

        self._config = json.loads((folder / "config.json").read_bytes())
        self._weights = _weights(folder / "model.safetensors")
        if not _KIND.items() <= self._config.items() or not self._weights:
            raise ValueError("it is not a BERT with 32-bit weights")
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(most_tokens)
        self.can_judge = len(self._weights.get("classifier.bias", ())) == 1

    def embed(self, texts: Sequence[str]) -> Matrix:
        """For each text, the mean of its tokens' states."""
        return np.array([one.mean(axis=0) for one in self._states([(text,) for text in texts])])

    def judge(self, query: str, texts: Sequence[str]) -> Matrix:
        """A cross-encoder's logit for each text as an answer to the query."""
        first = np.concatenate([*self._states([(query, text) for text in texts], only_first=True)])
        logits = self._dense(np.tanh(self._dense(first, "pooler.dense")), "classifier")
        if not np.isfinite(logits).all():
            raise ValueError("the model's weights are damaged")
        return logits.reshape(len(texts))

    def _states(self, inputs: Sequence[Any], only_first: bool = False) -> Iterator[Matrix]:
        group = []
        for count, one in enumerate(inputs, 1):
            group.append(self._tokenizer.encode(*one))
            if sum(map(len, group)) >= _TOKENS_AT_ONCE or count == len(inputs):
                yield from self._run(group, only_first)
                group = []

    def _run(self, group: list[Any], only_first: bool) -> list[Matrix]:
        def rows(table: str, places: list[Any]) -> Matrix:
            return self._weights[f"embeddings.{table}_embeddings.weight"].take(
                np.concatenate(places), 0
            )

        x = rows("word", [one.ids for one in group])
        x += rows("token_type", [one.type_ids for one in group])
        x += rows("position", [np.arange(len(one)) for one in group])
        x = self._norm(x, "embeddings.LayerNorm")
        spans = asking = [slice(*ends) for ends in pairwise(np.cumsum([0, *map(len, group)]))]
        layers = self._config["num_hidden_layers"]
        for layer in range(layers):
            name = f"encoder.layer.{layer}"
            keys, values = (self._dense(x, f"{name}.attention.self.{p}") for p in ("key", "value"))
            if only_first and layer == layers - 1:
                x = x[[span.start for span in spans]]
                asking = [slice(place, place + 1) for place in range(len(group))]
            queries = self._dense(x, f"{name}.attention.self.query")
            pairs = zip(asking, spans, strict=True)
            seen = np.concatenate([self._attend(queries[a], keys[s], values[s]) for a, s in pairs])
            x = self._add(x, seen, f"{name}.attention.output")
            x = self._add(x, _gelu(self._dense(x, f"{name}.intermediate.dense")), f"{name}.output")
        return [x[span] for span in asking]

    def _attend(self, *parts: Matrix) -> Matrix:
        heads = self._config["num_attention_heads"]
        queries, keys, values = (p.reshape(len(p), heads, -1).swapaxes(0, 1) for p in parts)
        shares = (queries * keys.shape[2] ** -0.5) @ keys.swapaxes(1, 2)
        shares -= shares.max(axis=2, keepdims=True)
        # Numbers near zero are slow to multiply, and change nothing.
        np.exp(np.maximum(shares, -30, out=shares), out=shares)
        seen: Matrix = shares @ values / shares.sum(axis=2, keepdims=True)
        return seen.swapaxes(0, 1).reshape(parts[0].shape)

    def _dense(self, x: Matrix, name: str) -> Matrix:
        y = x @ self._weights[f"{name}.weight"].T
        y += self._weights[f"{name}.bias"]
        return y

    def _add(self, x: Matrix, change: Matrix, name: str) -> Matrix:
        return self._norm(x + self._dense(change, f"{name}.dense"), f"{name}.LayerNorm")

    def _norm(self, x: Matrix, name: str) -> Matrix:
        x -= x.mean(axis=1, keepdims=True)
        x /= np.sqrt((x * x).mean(axis=1, keepdims=True) + self._config["layer_norm_eps"])
        x *= self._weights[f"{name}.weight"]
        x += self._weights[f"{name}.bias"]
        return x
