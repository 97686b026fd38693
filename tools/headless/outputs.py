"""Which of a workflow's nodes save something, in what format, and what the command calls each result."""

import argparse
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from wiw_core.sampling.take_file import SUFFIX as TAKE_SUFFIX

from .graph import Graph, Schemas, needed_by, nodes_of, title_of, widget_values
from .names import BY_CHOICE, BY_SUFFIX, CAMERA_SUFFIX, CAMERA_TAG, FORMATS, H264, NO_PASSES, PASS_TAGS, PASSES, Name
from .options import out_format

SAVE_SHOT = "WiWSaveShot"
VIDEO_SAVERS = ("SaveVideo", SAVE_SHOT)
SHOT_MAKERS = ("WiWFinish", "WiWDraft")  # only their videos have passes
DRAFT_TAG = "draft"


@dataclass(frozen=True)
class Output:
    """One node that saves."""

    key: str
    title: str
    tag: str  # follows the main result's stem in this one's name; the main result has none
    suffix: str = ""  # empty where only the saved files will tell
    saved_as: str = ""  # how Save Shot's file names begin
    passes: str = NO_PASSES

    def name(self, main: Name) -> Name:
        if self.suffix == TAKE_SUFFIX:  # which says "take" already
            return main.tagged("" if self.tag == "take" else self.tag).as_file(TAKE_SUFFIX)
        return main.tagged(self.tag).with_suffix(self.suffix) if self.suffix else main.tagged(self.tag).as_file("")

    def names(self, main: Name) -> Iterator[Name]:
        """All that it will write, as far as that is known beforehand."""
        own = self.name(main)
        if self.suffix:
            yield own
        else:
            files = (each.name for each in own.folder.glob("*") if each.is_file())
            yield from (own.as_file(file[len(own.stem) :]) for file in files if file.startswith(f"{own.stem}."))
            yield from (Name.parse(file) for file in (own.folder / own.stem).glob("*.npy"))
        if own.digits:  # frames hold no sound, so each track is a file
            tracks = (own.tagged(f"track{number}").as_file(".wav") for number in itertools.count(2))
            yield from (own.as_file(".wav"), *itertools.takewhile(Name.existing, tracks))
        if self.passes != NO_PASSES:
            if (self.suffix, self.passes) != (".exr", PASSES["layers"]):  # those go into the picture's own files
                yield from (own.tagged(tag).as_frames(".exr") for tag in PASS_TAGS[self.passes])
            yield own.tagged(CAMERA_TAG).as_file(CAMERA_SUFFIX)


def _to_save_shot(graph: Graph, key: str, schemas: Schemas, choice: str) -> None:
    if SAVE_SHOT not in schemas:
        raise ValueError("This ComfyUI has an older World in World, which saves only an .mp4 with no passes.")
    old = graph[key]["inputs"]
    inputs = widget_values(schemas[SAVE_SHOT]["input"], iter(()))
    inputs |= {name: old[name] for name in ("video", "filename_prefix") if name in old} | {"format": choice}
    graph[key] = {"class_type": SAVE_SHOT, "inputs": inputs, "_meta": {"title": "Save Shot"}}
    for node in graph.values():  # Save Video hands its video on, and Save Shot does not
        node["inputs"] |= {name: old["video"] for name, value in node["inputs"].items() if value == [key, 0]}


def set_format(graph: Graph, schemas: Schemas, options: argparse.Namespace) -> None:
    """Put Save Shot in the place of each Save Video, unless the result is a plain .mp4."""
    wanted = FORMATS[options.format] if options.format else out_format(options) or H264
    if wanted != H264 or options.passes or any(each.node_type == SAVE_SHOT for each in options.overrides):
        for key in [key for key, node in graph.items() if node["class_type"] == "SaveVideo"]:
            _to_save_shot(graph, key, schemas, wanted.choice)
    for inputs in (node["inputs"] for node in nodes_of(graph, SAVE_SHOT)):
        if options.format:
            inputs["format"] = wanted.choice
        if options.passes and "video" in inputs and graph[inputs["video"][0]]["class_type"] in SHOT_MAKERS:
            inputs["passes"] = PASSES[options.passes]


def _saves(node: dict[str, Any], schemas: Schemas) -> bool:
    is_output = schemas.get(node["class_type"], {}).get("output_node", False)
    return is_output and ("filename_prefix" in node["inputs"] or "Save" in node["class_type"])


def _savers(graph: Graph, schemas: Schemas, draft: bool) -> list[str]:
    """A draft run leaves out all that needs a Sampler, and a full run leaves out the draft."""
    parts = {key: needed_by(graph, key) for key, node in graph.items() if _saves(node, schemas)}
    sampled = [key for key, part in parts.items() if nodes_of(part, "WiWSampler")]
    if draft:
        keys = [key for key in parts if key not in sampled]
    else:
        keys = [key for key, part in parts.items() if key in sampled or not nodes_of(part, "WiWDraft")]
    if not (keys if draft else sampled):
        raise ValueError(f"The workflow has no Save Video node for its {'draft' if draft else 'Sampler'}.")
    return keys


def _suffix(node: dict[str, Any]) -> str:
    if node["class_type"] != SAVE_SHOT:
        return {"SaveVideo": H264.suffix, "WiWSaveTake": TAKE_SUFFIX}.get(node["class_type"], "")
    choice, passes = (str(node["inputs"].get(name)) for name in ("format", "passes"))
    if choice not in BY_CHOICE or passes not in PASS_TAGS:
        raise ValueError(f"{title_of(node)} needs its format and passes chosen on the node, or given with --set.")
    return BY_CHOICE[choice].suffix


def _last_part(node: dict[str, Any]) -> tuple[str, str]:
    """The folders of its filename_prefix, and the rest in letters that any system takes for a file's name."""
    prefix = node["inputs"].get("filename_prefix")
    folder, slash, last = (prefix if isinstance(prefix, str) else "").replace("\\", "/").rpartition("/")
    return folder + slash, re.sub(r"[^\w-]+", "_", last).strip("_") or "output"


def _own_words(node: dict[str, Any], main: dict[str, Any] | None) -> str:
    """What tells its prefix from the main result's: b, for shared_world_b beside shared_world_a."""
    words, others = _last_part(node)[1].split("_"), _last_part(main)[1].split("_") if main else []
    shared = next((at for at, word in enumerate(words) if others[at : at + 1] != [word]), len(words))
    return "_".join(words[shared:])


def _main(graph: Graph, keys: list[str], options: argparse.Namespace) -> str | None:
    """The last video, or better the last that is generated, or better still the last in the format of --out."""
    wanted, videos = out_format(options), [key for key in keys if graph[key]["class_type"] in VIDEO_SAVERS]

    def rank(key: str) -> tuple[bool, bool]:
        is_generated = bool(nodes_of(needed_by(graph, key), "WiWSampler"))
        return is_generated, wanted is not None and _suffix(graph[key]) == wanted.suffix

    main = max(reversed(videos), key=rank, default=None)
    if main and wanted and _suffix(graph[main]) != wanted.suffix:
        graph[main]["inputs"]["format"] = BY_SUFFIX[wanted.suffix].choice
    if options.passes and not any(graph[key]["inputs"].get("passes", NO_PASSES) != NO_PASSES for key in videos):
        raise ValueError("--passes needs a workflow that saves the video of a Finish or a Draft node directly.")
    return main


def plan(graph: Graph, schemas: Schemas, options: argparse.Namespace, draft: bool) -> tuple[list[Output], Graph]:
    """All that this run saves, with the main video first, and the part of `graph` that makes it."""
    keys = _savers(graph, schemas, draft)
    main = _main(graph, keys, options)
    outputs: list[Output] = []
    taken = {DRAFT_TAG}
    for key in sorted(keys, key=lambda key: (key != main, graph[key]["class_type"] != SAVE_SHOT)):
        node, tag, saved_as, passes = graph[key], "", "", NO_PASSES
        if key != main:
            words = _own_words(node, graph[main] if main else None)
            numbered = (f"{words}_{number}".lstrip("_") for number in range(2, len(taken) + 3))
            tag = next(each for each in (words, *numbered) if each and each.casefold() not in taken)
        suffix = _suffix(node)
        if node["class_type"] == SAVE_SHOT:
            folder, saved_as = _last_part(node)
            node["inputs"]["filename_prefix"], passes = folder + saved_as, node["inputs"]["passes"]
        beside = (*PASS_TAGS[passes], CAMERA_TAG) if passes != NO_PASSES else ()
        taken |= {each.casefold() for each in (tag, *(f"{tag}_{each}".lstrip("_") for each in beside))}
        outputs.append(Output(key, title_of(node), tag, suffix, saved_as, passes))
    return outputs, {key: node for each in keys for key, node in needed_by(graph, each).items()}
