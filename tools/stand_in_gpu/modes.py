"""The machines that the stand-in can play."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path

MODES = {
    "dynamic": "an NVIDIA card with dynamic VRAM, ComfyUI's default",
    "dynamic-full": "the same with no room for weights, so that each is sent again for every use",
    "static": "an NVIDIA card with --disable-dynamic-vram",
    "static-full": "the same with --novram, so that weights stay in RAM",
    "apple": "an Apple GPU",
}
SETTINGS_FILE = "stand_in_gpu.json"  # in a server's base folder


@dataclass(frozen=True)
class Card:
    mode: str = "dynamic"
    gib: float = 24

    def __post_init__(self) -> None:
        if self.mode not in MODES:
            raise ValueError(f"The stand-in GPU has no mode {self.mode!r}. It has: {', '.join(MODES)}.")

    @property
    def is_dynamic(self) -> bool:
        return self.mode.startswith("dynamic")

    @property
    def is_full(self) -> bool:
        return self.mode.endswith("full")

    @property
    def is_apple(self) -> bool:
        return self.mode == "apple"

    def write(self, base: Path) -> None:
        (base / SETTINGS_FILE).write_text(json.dumps(dataclasses.asdict(self)), encoding="utf-8")

    @classmethod
    def read(cls, base: Path | str) -> "Card":
        return cls(**json.loads(Path(base, SETTINGS_FILE).read_bytes()))
