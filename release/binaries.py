"""Makes what Bazel has built fit to leave the checkout."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# Paths in bazel-bin.
LIBRARY = "api/libthunkrt.so"
PLUGIN = "pjrt/libthunkrt_pjrt.so"
COMMAND = "tools/thin_thunkrt"
PYTHON_SHIM = "tools/libthunkrt_python.so"

# Debian has these only as shared libraries, with the same symbols as any other release. In a
# process that has one, such as TensorFlow's Protobuf or PyTorch's Gloo, each would call into the
# other. So we carry copies in which the symbols that contain these words have a prefix.
PRIVATE_LIBRARIES = {"libprotobuf-lite": "6google8protobuf", "libgloo": "4gloo"}


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def build(names: Iterable[str], scratch: Path | None = None) -> Path:
    """Gives bazel-bin. With `scratch`, all that Bazel leaves is in there and in its disk cache."""
    targets = ["//" + ":".join(name.rsplit("/", 1)) for name in names]
    if scratch is None:
        subprocess.run(["bazel", "build", "--show_result=0", *targets], cwd=ROOT, check=True)
        return ROOT / "bazel-bin"
    start = ["bazel", "--batch", f"--output_base={scratch}"]
    no_links = "--experimental_convenience_symlinks=ignore"
    subprocess.run([*start, "build", no_links, *targets], cwd=ROOT, check=True)
    return next(scratch.glob("execroot/thunkrt/bazel-out/*-opt/bin"))


def system_libraries(binaries: Iterable[Path]) -> dict[str, Path]:
    """Those that the binaries load, by soname."""
    found = re.findall(r"(\S+) => (/.*) \(0x", output_of("ldd", *binaries))
    return {soname: Path(path) for soname, path in found if not soname.startswith("libthunkrt")}


def stage(places: Mapping[Path, Path]) -> None:
    """Copies each binary to its place, where it finds libthunkrt.so by a relative path."""
    library_folder = next(to.parent for to in places.values() if to.name == Path(LIBRARY).name)
    library_folder.mkdir(parents=True, exist_ok=True)
    renamed: dict[str, str] = {}
    symbols: list[str] = []
    for soname, path in system_libraries(places).items():
        if word := PRIVATE_LIBRARIES.get(soname.partition(".so")[0]):
            renamed[soname] = soname.replace("lib", "libthunkrt_", 1)
            shutil.copyfile(path, library_folder / renamed[soname])
            defined = output_of("nm", "--dynamic", "--defined-only", "--just-symbols", path)
            symbols += [symbol for symbol in defined.split() if word in symbol]

    with tempfile.NamedTemporaryFile("w") as table:
        print("\n".join(f"{name} thunkrt_{name}" for name in symbols), file=table, flush=True)
        for soname in renamed.values():
            _patch(library_folder / soname, "--rename-dynamic-symbols", table.name)
            _patch(library_folder / soname, "--set-soname", soname)
        for source, place in places.items():
            place.parent.mkdir(parents=True, exist_ok=True)
            subprocess.run(["llvm-strip-22", "-o", place, source], check=True)
            place.chmod(0o755)
            _patch(place, "--set-rpath", "$ORIGIN/" + os.path.relpath(library_folder, place.parent))
            needed = output_of("patchelf", "--print-needed", place).split()
            for soname in sorted(renamed.keys() & needed):
                _patch(place, "--replace-needed", soname, renamed[soname])
            if renamed.keys() & needed:
                _patch(place, "--rename-dynamic-symbols", table.name)


def _patch(binary: Path, *arguments: str) -> None:
    subprocess.run(["patchelf", *arguments, binary], check=True)
