"""Download the models that the tests use, unless they are in the cache."""

import sys

from noema_node import NoemaError
from noema_node.recall import embedders, reranker
from noema_node.store.config import cortex_md

try:
    embedders.load(cortex_md.DEFAULT_MODEL, download=True)
    reranker.load(cortex_md.DEFAULT_RERANKER, download=True)
    embedders.load(cortex_md.MULTILINGUAL_MODEL, download=True)
except NoemaError as error:
    sys.exit(str(error))
