"""The files of the `llmlingua2` scorer: making them, fetching them and finding them again."""

import os

# onnxruntime reports its use to Microsoft unless this is set before it is first imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
