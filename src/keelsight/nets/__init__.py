"""The networks. Importing the table is cheap; building a network needs torch."""

import os

# The hub's client reads this once, when it is imported.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
