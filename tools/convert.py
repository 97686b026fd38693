"""Convert a LingBot-World download, or a GGUF file, to one bf16 or 8-bit safetensors file."""

import argparse
import signal
import sys
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="the downloaded folder, or a .safetensors or .gguf file")
    parser.add_argument("--precision", choices=("bf16", "int8", "fp8"), default="bf16")
    parser.add_argument("--out", type=Path, help="by default beside the source, with the precision in its name")
    options = parser.parse_args()

    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    from tools import environment

    environment.continue_in(environment.set_up())
    from tqdm import tqdm

    from wiw_core.backbone.checkpoint import open_checkpoint
    from wiw_core.backbone.convert import convert, converted_path

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the unfinished file is removed
    try:
        checkpoint = open_checkpoint(options.source.absolute())
        target = options.out or converted_path(checkpoint.path, options.precision)
        with tqdm(total=len(checkpoint.header), unit="tensor", disable=None) as bar:
            convert(checkpoint, target, options.precision, bar.update)
    except (ValueError, OSError) as error:
        raise SystemExit(f"error: {error}") from None
    except KeyboardInterrupt:
        raise SystemExit("Stopped. Nothing was written.") from None
    print(f"Wrote {target}")


if __name__ == "__main__":
    main()
