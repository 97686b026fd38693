"""Tell a client which files a node has saved, so that it can fetch them."""

from pathlib import Path

import folder_paths


def saved_files(path: Path) -> dict[str, list[dict[str, str]]]:
    """A node's UI output for a file, or a folder of files, in the output folder. Each entry is a query for /view."""
    root = folder_paths.get_output_directory()
    return {
        "files": [
            {"filename": file.name, "subfolder": "/".join(file.parent.relative_to(root).parts), "type": "output"}
            for file in (sorted(path.iterdir()) if path.is_dir() else [path])
        ]
    }
