"""Count real packs with real tokenizers, to check the estimate that budgets use.

python scripts/measure/budgets.py --tokenizer FILE [--tokenizer FILE] FOLDER...

A FILE is a Hugging Face `tokenizer.json`, which needs `tokenizers`, or one of `dist/ranks/*.js` in
the npm package js-tiktoken, which needs `tiktoken`. Each FOLDER has notes of one kind.
"""

import argparse
import base64
import json
import os
import random
import shutil
import tempfile
from pathlib import Path
from statistics import mean

from noema_node import Cortex

BUDGETS = (200, 400, 1200)
QUERIES = 40


def counter(file):
    if file.suffix == ".json":
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(file))
        tokenizer.no_truncation()
        return lambda text: len(tokenizer.encode(text, add_special_tokens=False))
    import tiktoken

    source = file.read_text(encoding="utf-8")
    given, ranks = json.loads(source[source.index("{") : source.rindex("}") + 1]), {}
    for _, first, *pieces in map(str.split, given["bpe_ranks"].splitlines()):
        ranks |= {base64.b64decode(piece): i for i, piece in enumerate(pieces, int(first))}
    encoding = tiktoken.Encoding(
        file.stem, pat_str=given["pat_str"], mergeable_ranks=ranks, special_tokens={}
    )
    return lambda text: len(encoding.encode_ordinary(text))


def packs(folder, scratch):
    """By budget. The queries are stretches of the notes themselves."""
    rng = random.Random(0)
    texts = [file.read_text(encoding="utf-8") for file in sorted(folder.rglob("*.md"))]
    chosen = rng.choices([text for text in texts if len(text) > 80], k=QUERIES)
    queries = [text[rng.randrange(len(text) - 80) :][:80].replace('"', " ") for text in chosen]
    with Cortex.init(tempfile.mkdtemp(dir=scratch), "laptop") as cortex:
        shutil.copytree(folder, cortex.folder, dirs_exist_ok=True)
        return {b: [cortex.recall(query, budget=b).text for query in queries] for b in BUDGETS}


def main(scratch):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokenizer", type=Path, action="append", required=True)
    parser.add_argument("folders", type=Path, nargs="+")
    given = parser.parse_args()
    counters = {file.stem: counter(file) for file in given.tokenizer}
    for folder in given.folders:
        made = packs(folder, scratch)
        full = made[BUDGETS[-1]]
        line = f"{folder.name}: {mean(map(len, full)):,.0f} characters in {BUDGETS[-1]:,} tokens"
        for name, count in counters.items():
            shares = [count(text) / budget for budget, texts in made.items() for text in texts]
            line += (
                f"; {name} {mean(map(count, full)):,.0f}, fullest {max(shares):.0%},"
                f" {sum(share > 1 for share in shares)} of {len(shares)} over"
            )
        print(line, flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ |= {"HOME": home, "XDG_CONFIG_HOME": home, "XDG_DATA_HOME": home}
        main(home)
