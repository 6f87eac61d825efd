"""Download the default embedding model, unless it is in the cache."""

import sys

from noema_node import NoemaError
from noema_node.recall import embedders

try:
    embedders.load(embedders.DEFAULT_MODEL, download=True)
except NoemaError as error:
    sys.exit(str(error))
