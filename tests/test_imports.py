import ast
import subprocess
import sys

from tools.environment import ROOT

# A folder of wiw_core may import only those before it.
ORDER = [
    "media",
    "camera",
    "depth",
    "tracking",
    "scene",
    "editing",
    "render",
    "body",
    "evidence",
    "backbone",
    "memory",
    "sampling",
    "selftest",
]
WITH_ONLY_TORCH = """
import sys
sys.modules.update(dict.fromkeys(["av", "cv2", "scipy", "einops", "gguf", "pygltflib", "OpenEXR", "PIL", "pytest"]))
import torch
from benchmarks import gpu
tiny, device = gpu.Config(32, 32, 1, 1, 16), torch.device("cpu")
print(gpu.parity(device), *dict(gpu.measure(gpu.Rig(device, None, tiny, tiny, (32, 32)))), sep="\\n")
"""


def imports(folder):
    for path in (ROOT / folder).rglob("*.py"):
        package = path.relative_to(ROOT).parts[:-1]
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                base = package[: len(package) - node.level + 1] if node.level else ()
                yield package, (*base, *(node.module or "").split("."))
            elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
                yield package, tuple(str(getattr(node.args[0], "value", "")).split("."))
            elif isinstance(node, ast.Import):
                yield from ((package, tuple(alias.name.split("."))) for alias in node.names)


def test_imports_run_one_way():
    for package, target in imports("wiw_core"):
        assert not target[0].startswith(("comfy", "nodes", "folder_paths", "tools")), (package, target)
        assert len(package) == 1 or target[:2] != ("wiw_core", "pipeline"), (package, target)
        if target[0] == "wiw_core" and len(package) > 1 and target[1] in ORDER:
            assert ORDER.index(target[1]) <= ORDER.index(package[1]), (package, target)


def test_tests_import_benchmarks_and_never_the_reverse():
    for folder in ("wiw_core", "nodes", "tools", "benchmarks"):
        for package, target in imports(folder):
            assert target[0] not in ("tests", "support"), (package, target)
            assert folder == "benchmarks" or target[0] != "benchmarks", (package, target)


def test_only_the_adapter_reaches_into_the_host():
    for package, target in imports("nodes"):
        assert package == ("nodes", "host") or target[0] not in ("comfy", "folder_paths", "server"), (package, target)


def test_the_gpu_benchmarks_transformer_rows_need_only_torch():
    result = subprocess.run([sys.executable, "-c", WITH_ONLY_TORCH], cwd=ROOT, capture_output=True, text=True)
    assert result.stdout.startswith("passed") and "14B fp8" in result.stdout, result.stderr
    assert "failed" not in result.stdout
