"""A glTF file's arrays, and its nodes' transforms at any time."""

import base64
import contextlib
import functools
import json
import struct
import urllib.parse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.interpolate import CubicHermiteSpline
from scipy.spatial.transform import Rotation, Slerp

from ..libraries import format_library

COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
MAX_ROWS = 2**24
SAME_KEY_SECONDS = 1e-4  # keys closer than this are one key, whose time was rounded differently in two channels
POINTER = "KHR_animation_pointer"
MESHOPT = {"EXT_meshopt_compression", "KHR_meshopt_compression"}
GLB_HEADER = "<4s8xI4x"  # the magic word, and the length of the JSON that follows

Key = tuple[int | None, str]  # (node, property), or (None, JSON pointer)


@contextlib.contextmanager
def malformed() -> Iterator[None]:
    """Turn the errors that a damaged glTF causes, such as a missing index or field, into one ValueError."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, OSError, ArithmeticError, RecursionError, struct.error) as error:
        raise ValueError(f"it is not a whole glTF 2.0 file ({error!r})") from error


def distinct(names: Sequence[str | None]) -> list[str]:
    """Names to choose by. What has none, or shares one, goes by its place in the list, from 1."""
    return [name if name and names.count(name) == 1 else f"{name or ''} {n}".strip() for n, name in enumerate(names, 1)]


def buffer_files(path: Path) -> list[Path]:
    """The files in its folder that hold a glTF's arrays and textures. A damaged file has none."""
    try:
        with malformed(), path.open("rb") as file:
            magic, length = struct.unpack(GLB_HEADER, file.read(struct.calcsize(GLB_HEADER)))
            gltf = json.loads(file.read(length) if magic == b"glTF" else path.read_bytes())
            uris = [each.get("uri", "data:") for kind in ("buffers", "images") for each in gltf.get(kind, ())]
            files = [(path.parent / urllib.parse.unquote(uri)).resolve() for uri in uris if not uri.startswith("data:")]
            return [file for file in files if file.is_relative_to(path.parent.resolve()) and file.is_file()]
    except ValueError:
        return []


def _samplers(animation: Any) -> dict[Key, Any]:
    samplers = {}
    for channel in animation.channels:
        pointer = (channel.target.extensions or {}).get(POINTER, {}).get("pointer")
        key = (None, pointer) if pointer else (channel.target.node, channel.target.path)
        samplers[key] = animation.samplers[channel.sampler]
    return samplers


class GltfScene:
    def __init__(self, path: Path, animation: str = "") -> None:
        """`animation` names the clip to play, or several with commas between, if the file has a choice of them."""
        content, self.folder = path.read_bytes(), path.parent
        reader, binary = format_library("pygltflib").GLTF2, content.startswith(b"glTF")
        self.gltf = reader.load_from_bytes(content) if binary else reader.gltf_from_json(content.decode("utf-8-sig"))
        self.parents = {child: n for n, node in enumerate(self.gltf.nodes) for child in node.children or ()}
        self.content = functools.cache(self._content)
        # For each animated property, its sampler in each of the playing animations, by their names.
        self.channels: dict[Key, dict[str, Any]] = {}
        for name, samplers in self._playing(animation).items():
            for key, sampler in samplers.items():
                self.channels.setdefault(key, {})[name] = sampler

    def _playing(self, wanted: str) -> dict[str, dict[Key, Any]]:
        """The chosen animations, and those of other objects, since exporters write one for each object."""
        animations = self.gltf.animations
        clips = dict(zip(distinct([each.name for each in animations]), map(_samplers, animations)))
        chosen = [wanted] if wanted in clips else [each.strip() for each in wanted.split(",") if each.strip()]
        if unknown := [name for name in chosen if name not in clips]:
            raise ValueError(f"it has no animation called {unknown[0]}. It has {', '.join(clips) or 'none'}")
        skeletons = {joint: min(skin.joints) for skin in self.gltf.skins for joint in skin.joints}

        def objects(name: str) -> set[Key]:
            return {
                (node, part) if node is None or part == "weights" else (skeletons.get(node, node), "pose")
                for node, part in clips[name]
            }

        taken = {each for name in chosen for each in objects(name)}
        return {name: clips[name] for name in clips if name in chosen or not objects(name) & taken}

    def _sampler(self, key: Key) -> Any:
        if len(samplers := self.channels.get(key, {})) > 1:
            raise ValueError(f"it has a choice of clips. Set animation to one of: {', '.join(samplers)}")
        return next(iter(samplers.values()), None)

    def _content(self, uri: str | None) -> bytes:
        if uri is None:
            return self.gltf.binary_blob()
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2])
        file = (self.folder / urllib.parse.unquote(uri)).resolve()
        if not file.is_relative_to(self.folder.resolve()) or not file.is_file():
            raise ValueError(f"it needs {uri}, which is not in its folder")
        return file.read_bytes()

    def view(self, index: int) -> memoryview:
        view = self.gltf.bufferViews[index]
        if MESHOPT & set(view.extensions or ()) and not self.gltf.buffers[view.buffer].uri:  # it has no plain copy
            raise ValueError("its data is compressed with meshopt. Export it without compression")
        return memoryview(self.content(self.gltf.buffers[view.buffer].uri))[view.byteOffset or 0 :][: view.byteLength]

    def _stored(self, place: Any, component: int, shape: tuple[int, int]) -> np.ndarray:
        dtype = np.dtype(COMPONENTS[component])
        strides = (self.gltf.bufferViews[place.bufferView].byteStride or shape[1] * dtype.itemsize, dtype.itemsize)
        return np.ndarray(shape, dtype, self.view(place.bufferView), place.byteOffset or 0, strides)

    def array(self, index: int) -> np.ndarray:
        """The values [count, width] of that accessor."""
        accessor = self.gltf.accessors[index]
        if accessor.bufferView is None and not accessor.sparse:
            raise ValueError("its data is compressed. Export it without compression")
        if accessor.count > MAX_ROWS:
            raise ValueError(f"one of its arrays has more than {MAX_ROWS} rows")
        component, shape = accessor.componentType, (accessor.count, WIDTHS[accessor.type])
        dtype = np.dtype(COMPONENTS[component])
        values = (
            np.zeros(shape, dtype) if accessor.bufferView is None else self._stored(accessor, component, shape).copy()
        )
        if some := accessor.sparse:
            rows = self._stored(some.indices, some.indices.componentType, (some.count, 1))[:, 0]
            values[rows] = self._stored(some.values, component, (some.count, shape[1]))
        return (
            values / np.iinfo(dtype).max if accessor.normalized else values.astype(float if dtype.kind == "f" else int)
        )

    def lineage(self, node: int) -> list[int]:
        """The node and its parents."""
        line = [node]
        while line[-1] in self.parents:
            if len(line) > len(self.parents):
                raise ValueError("its nodes are their own parents")
            line.append(self.parents[line[-1]])
        return line

    def key_times(self, keys: Sequence[Key]) -> np.ndarray:
        found = [self.array(self._sampler(key).input)[:, 0] for key in keys if key in self.channels]
        times = np.sort(np.concatenate(found)) if found else np.zeros(1)
        return times[np.diff(times, prepend=-np.inf) > SAME_KEY_SECONDS]

    def animated(self, key: Key, times: np.ndarray, rest: Any) -> np.ndarray:
        """A property's values [len(times), width]. It has the value `rest` if it is not animated."""
        if (sampler := self._sampler(key)) is None:
            return np.tile(np.array(rest, float), (len(times), 1))
        keys, values = self.array(sampler.input)[:, 0], self.array(sampler.output)
        times, cubic = times.clip(keys[0], keys[-1]), sampler.interpolation == "CUBICSPLINE"
        values = values.reshape(len(keys) * (3 if cubic else 1), -1)  # morph weights come as one long column
        if sampler.interpolation == "STEP" or len(keys) == 1:
            return (values[1::3] if cubic else values)[np.searchsorted(keys, times + 1e-5) - 1]
        if cubic:  # each key has a tangent in, a value and a tangent out
            spans = np.searchsorted(keys, times, side="right").clip(1, len(keys) - 1) - 1
            return np.stack(
                [
                    CubicHermiteSpline(keys[n : n + 2], values[[3 * n + 1, 3 * n + 4]], values[[3 * n + 2, 3 * n + 3]])(
                        time
                    )
                    for n, time in zip(spans, times)
                ]
            )
        if key[1] == "rotation":
            return Slerp(keys, Rotation.from_quat(values))(times).as_quat()
        return np.column_stack([np.interp(times, keys, column) for column in values.T])

    def world(self, node: int, times: np.ndarray) -> np.ndarray:
        """The node's transform to the world [len(times), 4, 4]."""
        world = np.tile(np.eye(4), (len(times), 1, 1))
        for index in self.lineage(node):
            each, local = self.gltf.nodes[index], np.tile(np.eye(4), (len(times), 1, 1))
            if each.matrix:
                local[:] = np.reshape(each.matrix, (4, 4)).T
            else:
                turn = Rotation.from_quat(self.animated((index, "rotation"), times, each.rotation or (0, 0, 0, 1)))
                local[:, :3, :3] = (
                    turn.as_matrix() * self.animated((index, "scale"), times, each.scale or (1, 1, 1))[:, None]
                )
                local[:, :3, 3] = self.animated((index, "translation"), times, each.translation or (0, 0, 0))
            world = local @ world
        return world
