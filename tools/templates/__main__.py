"""Write workflows/ and web/docs/ again from the nodes' current schemas: python -m tools.templates"""

import json
import tempfile
from pathlib import Path

from ..headless.options import WORKFLOWS as FOLDER
from ..headless.private import private_server
from .help import FOLDER as HELP
from .help import pages
from .layout import Workflow
from .workflows import WORKFLOWS


def main() -> None:
    with tempfile.TemporaryDirectory() as base, private_server(Path(base)) as server:
        schemas = server.request("/object_info")
    for build in WORKFLOWS:
        flow = Workflow(schemas)
        build(flow)
        text = json.dumps(flow.saved(), indent=1, ensure_ascii=False) + "\n"
        (FOLDER / f"{build.__name__}.json").write_text(text, encoding="utf-8")
    HELP.mkdir(exist_ok=True)
    for name, text in pages(schemas).items():
        (HELP / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
