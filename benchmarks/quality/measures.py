"""How far a result's pictures and cameras are from what they should be."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from torch import Tensor

from wiw_core.camera.poses import between, to_rotvec

VGG = "timm/vgg16.tv_in1k"  # torchvision's weights, on which LPIPS was calibrated, as safetensors
BEST_PSNR = 60.0  # for a frame with no error at all
MIN_PIXELS = 0.01  # of a frame, for it to be scored
STANDING = 0.01  # of the subject's distance: a path that goes no farther has no translation to score


def vgg_file() -> str:
    from huggingface_hub import hf_hub_download

    return hf_hub_download(VGG, "model.safetensors")


@functools.cache
def _lpips(device: torch.device) -> Any:
    """The public class has no map to mask, and fetches its network as a pickle."""
    import safetensors
    from torchmetrics.functional.image.lpips import _LPIPS

    model = _LPIPS(net="vgg", spatial=True, pnet_rand=True)
    with safetensors.safe_open(vgg_file(), "pt") as file:
        model.net.load_state_dict(
            {name: file.get_tensor("features." + ".".join(name.split(".")[-2:])) for name in model.net.state_dict()}
        )
    return model.to(device)


def picture_scores(frames: Iterable[tuple[Tensor, Tensor, Tensor]], lpips: torch.device | None) -> dict[str, float]:
    """Means over frames of (result [H, W, 3], reference, the pixels to score [H, W]). LPIPS runs on that device."""
    scores = []
    for result, reference, scored in frames:
        if scored.float().mean() < MIN_PIXELS:
            continue
        reference = reference.where(scored[..., None], result)  # so that what is not scored does not reach into windows
        ours, true, inside = result.numpy(), reference.numpy(), scored.numpy()
        similarity = structural_similarity(
            true, ours, data_range=1, channel_axis=-1, gaussian_weights=True, use_sample_covariance=False, full=True
        )[1]
        with np.errstate(divide="ignore"):
            psnr = min(BEST_PSNR, peak_signal_noise_ratio(true[inside], ours[inside], data_range=1))
        scores.append({"PSNR": psnr, "SSIM": similarity[inside].mean()})
        if lpips:
            pair = (each.permute(2, 0, 1)[None].to(lpips) for each in (result, reference))
            scores[-1]["LPIPS"] = float(_lpips(lpips)(*pair, normalize=True)[0, 0].cpu()[scored].mean())
    return {name: float(np.mean([each[name] for each in scores])) for name in (scores[0] if scores else ())}


def camera_errors(estimated: Tensor, target: Tensor, distance: float) -> dict[str, float]:
    """Means over poses [N, 4, 4], both taken from their first. `distance` is the subject's, in the target's units.

    Translation is compared at the best scale, in units of how far the target gets from its start.
    """
    ours, wanted = between(estimated[0], estimated), between(target[0], target)
    errors = {"RotError": float(to_rotvec(between(wanted, ours)).norm(dim=1).mean().rad2deg())}
    ours, wanted = ours[:, :3, 3], wanted[:, :3, 3]
    if (reach := wanted.norm(dim=1).max()) > STANDING * distance:
        scale = ((ours * wanted).sum() / ours.square().sum().clamp(min=1e-30)).clamp(min=0)
        errors["TransError"] = float((scale * ours - wanted).norm(dim=1).mean() / reach)
    return errors
