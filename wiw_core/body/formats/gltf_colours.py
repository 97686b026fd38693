"""The base colour of a glTF's surfaces, with no lighting."""

import io
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ...images import sample
from ...media.colour import linear_to_srgb, srgb_to_linear
from ...media.gltf_scene import GltfScene
from ..skin import interpolate

MAX_TEXTURE_SIDE = 2048  # pixels; larger textures are scaled down, to bound memory
CLAMP, MIRROR = 33071, 33648  # glTF's codes; any other wrapping repeats


def _surface(file: GltfScene, primitive: Any) -> Any:
    return None if primitive.material is None else file.gltf.materials[primitive.material].pbrMetallicRoughness


def has_colours(file: GltfScene, primitives: list[Any]) -> bool:
    """One plain material for the whole figure is an exporter's default, and does not count as colour."""
    surfaces = [_surface(file, primitive) for primitive in primitives]
    return (
        any(surface and surface.baseColorTexture for surface in surfaces)
        or any(primitive.attributes.COLOR_0 is not None for primitive in primitives)
        or len({tuple(surface.baseColorFactor) for surface in surfaces if surface}) > 1
    )


def _picture(file: GltfScene, source: int) -> Tensor:
    entry = file.gltf.images[source]
    content = file.content(entry.uri) if entry.bufferView is None else file.view(entry.bufferView)
    try:
        with Image.open(io.BytesIO(content), formats=("PNG", "JPEG", "WEBP")) as image:
            image.thumbnail((MAX_TEXTURE_SIDE, MAX_TEXTURE_SIDE))
            return torch.from_numpy(np.array(image.convert("RGB"))) / 255
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError("one of its textures is damaged or too large") from error


def _wrapped(values: Tensor, mode: int | None) -> Tensor:
    return values if mode == CLAMP else 1 - (values % 2 - 1).abs() if mode == MIRROR else values % 1


def base_colours(file: GltfScene, primitive: Any, corners: Tensor, weights: Tensor) -> Tensor:
    """sRGB [P, 3] at points of a primitive, given by their three vertices and those vertices' weights."""

    def attribute(name: str) -> Tensor:
        return interpolate(torch.from_numpy(file.array(getattr(primitive.attributes, name))).float(), corners, weights)

    surface = _surface(file, primitive)
    colours = torch.tensor(surface.baseColorFactor[:3] if surface else [1.0] * 3).expand(len(corners), 3)
    if primitive.attributes.COLOR_0 is not None:
        colours = colours * attribute("COLOR_0")[:, :3]
    if surface and (use := surface.baseColorTexture):
        texture, moved = file.gltf.textures[use.index], (use.extensions or {}).get("KHR_texture_transform", {})
        uv = torch.view_as_complex(
            attribute(f"TEXCOORD_{use.texCoord or 0}") * torch.tensor(moved.get("scale", [1, 1]))
        )
        uv = uv * np.exp(-1j * moved.get("rotation", 0)) + complex(*moved.get("offset", [0, 0]))
        wrapping = None if texture.sampler is None else file.gltf.samplers[texture.sampler]
        u, v = _wrapped(uv.real, wrapping and wrapping.wrapS), _wrapped(uv.imag, wrapping and wrapping.wrapT)
        source = (texture.extensions or {}).get("EXT_texture_webp", {}).get("source", texture.source)
        if source is None and "KHR_texture_basisu" in (texture.extensions or {}):
            raise ValueError("its textures are compressed as KTX2. Export it without compression")
        colours = colours * srgb_to_linear(sample(_picture(file, source)[None], u[None, None], v[None, None])[0, 0])
    return linear_to_srgb(colours.nan_to_num(0).clamp(0, 1))
