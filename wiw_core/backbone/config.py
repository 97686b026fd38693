"""The sizes of a model."""

from dataclasses import dataclass

HEAD_SIZE = 128  # of both released models
TEXT_ROWS = 512
TIME_FEATURES = 256
INPUT_CHANNELS = 36
CAMERA_FEATURES = 1536
EPS = 1e-6


@dataclass(frozen=True)
class Config:
    width: int
    ffn_width: int
    layers: int
    heads: int
    text_width: int = 4096

    def __post_init__(self) -> None:
        if self.heads < 1 or self.width % (2 * self.heads):
            raise ValueError(f"A width of {self.width} cannot be split into {self.heads} heads of even size.")

    @property
    def head_size(self) -> int:
        return self.width // self.heads


LINGBOT_14B = Config(width=5120, ffn_width=13824, layers=40, heads=40)
LINGBOT_1_3B = Config(width=1536, ffn_width=8960, layers=30, heads=12)
