"""The sampler's costs, on a CPU: python -m benchmarks.sampler [--json]

Arithmetic and memory at the real sizes come from running the real code on the meta device. Times are a small model's.
"""

import argparse
import dataclasses
import json
import statistics
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from wiw_core.backbone.checkpoint import random_model
from wiw_core.backbone.config import LINGBOT_1_3B, LINGBOT_14B, Config
from wiw_core.backbone.precision import Precision, stored_bytes
from wiw_core.backbone.transformer import Transformer
from wiw_core.memory.plan import GIB, Memory, Plan, Weights, activation_bytes, layer_bytes, make_plan
from wiw_core.memory.regions import Demand
from wiw_core.memory.store import Placement, pack, unpack
from wiw_core.sampling.rollout import rollout

from .jobs import FULL_SIZE, random_job
from .meters import chunk_seconds, last_chunk_flops, machine, peak_bytes
from .plain import plain_rollout

STEADY = 5  # the first chunk whose own passes, and the commit before them, all have a full window
CARD_OVERHEAD = 1.25 * GIB  # the driver, the desktop and the host's own reserve
SMALL = Config(width=256, ffn_width=704, layers=4, heads=2)  # the 14B model's proportions, with its attention share
SMALL_SIZE = (192, 112)


def plan_for(config: Config, precision: Precision, card_gib: float) -> Plan:
    weights = Weights(stored_bytes(Transformer(config).state_dict(), precision), precision)
    return make_plan(config, torch.bfloat16, Demand(), weights, Memory(int(card_gib * GIB - CARD_OVERHEAD), 64 * GIB))


def _flops(config: Config, roll: Callable[..., Iterator[Tensor]]) -> float:
    model = Transformer(config, dtype=torch.bfloat16).requires_grad_(False)
    return last_chunk_flops(roll(model, *random_job(config, FULL_SIZE, STEADY + 1, holes=False), "meta")) / 1e12


def _flops_by_layer(config: Config, roll: Callable[..., Iterator[Tensor]]) -> float:
    """The same count, sooner: each layer after the first adds the same amount."""
    one, two = (_flops(dataclasses.replace(config, layers=layers), roll) for layers in (1, 2))
    return one + (two - one) * (config.layers - 1)


def _full_size() -> dict[str, float]:
    shallow = dataclasses.replace(LINGBOT_14B, layers=3)
    job = random_job(shallow, FULL_SIZE, STEADY)
    sizes = (shallow, torch.bfloat16, job[0].demand, False)
    peak = peak_bytes(rollout(Transformer(shallow, dtype=torch.bfloat16).requires_grad_(False), *job, "meta"))
    return {
        "tflop_per_chunk_14b": _flops(LINGBOT_14B, rollout),
        "baseline_tflop_per_chunk_14b": _flops_by_layer(LINGBOT_14B, plain_rollout),
        "tflop_per_chunk_1_3b": _flops_by_layer(LINGBOT_1_3B, rollout),
        "baseline_tflop_per_chunk_1_3b": _flops_by_layer(LINGBOT_1_3B, plain_rollout),
        "activation_gib_14b_measured": (peak - shallow.layers * layer_bytes(*sizes)) / GIB,
        "activation_gib_14b_planned": activation_bytes(*sizes) / GIB,
    }


def _plans() -> dict[str, float]:
    figures: dict[str, float] = {}
    cases: list[tuple[str, Config, Precision, int]] = [
        ("14b_at_16", LINGBOT_14B, "int8", 16),
        ("14b_bf16_at_16", LINGBOT_14B, "bf16", 16),
        ("14b_at_12", LINGBOT_14B, "int8", 12),
        ("14b_at_24", LINGBOT_14B, "int8", 24),
        ("1_3b_at_8", LINGBOT_1_3B, "bf16", 8),
    ]
    for name, config, precision, card in cases:
        plan = plan_for(config, precision, card)
        figures |= {f"device_gib_{name}": plan.device_peak / GIB, f"host_gib_{name}": plan.ram_peak / GIB}
    return figures


def _small_model() -> dict[str, float]:
    model, chunks = random_model(SMALL), STEADY + 3
    short, long = (random_job(SMALL, SMALL_SIZE, count) for count in (chunks, 10 * chunks))
    streamed = Placement(SMALL.layers)
    runs = {
        "ours": lambda: rollout(model, *short),
        "streamed": lambda: rollout(model, *short, placement=streamed),
        "baseline": lambda: plain_rollout(model, *short),
    }
    times: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(4):  # in turns, so that the machine's mood falls on all alike
        for name, start in runs.items():
            times[name] += chunk_seconds(start())[STEADY:]
    steady = {name: statistics.median(found) for name, found in times.items()}
    late = statistics.median(chunk_seconds(rollout(model, *long))[-2 * chunks :])
    peaks = [peak_bytes(rollout(model, *job)) for job in (short, long)]
    demand = short[0].demand
    planned = activation_bytes(SMALL, torch.float32, demand, False)
    planned += SMALL.layers * layer_bytes(SMALL, torch.float32, demand, False)
    keys = torch.randn(1024, SMALL.heads, SMALL.head_size)
    exact, packed = (
        torch.cat(list(rollout(model, *short, placement=dataclasses.replace(streamed, packed=packed))), dim=1)
        for packed in (False, True)
    )
    return {
        "chunk_time_growth_10x": late / steady["ours"],
        "peak_memory_growth_10x": peaks[1] / peaks[0],
        "cpu_speedup_over_baseline": steady["baseline"] / steady["ours"],
        "cpu_streamed_over_resident_time": steady["streamed"] / steady["ours"],
        "small_model_planned_over_measured": planned / peaks[0],
        "kv_8bit_value_error": float((unpack(pack(keys), keys.dtype) - keys).norm() / keys.norm()),
        "kv_8bit_latent_error": float((packed - exact).norm() / exact.norm()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    as_json = parser.parse_args().json
    figures = _small_model() | _full_size() | _plans()
    report = {name: float(f"{value:.4g}") for name, value in figures.items()} | {"machine": machine()}
    print(json.dumps(report) if as_json else "\n".join(f"{name:40}{value}" for name, value in report.items()))


if __name__ == "__main__":
    main()
