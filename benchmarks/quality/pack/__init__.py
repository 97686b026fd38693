"""Loaded only into the quality benchmark's private server, where the scenes are."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[3]))  # last, so that the host's own modules come first

from benchmarks.quality.probes import NODE_CLASS_MAPPINGS

__all__ = ["NODE_CLASS_MAPPINGS"]
