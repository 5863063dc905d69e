"""The build hook that compiles the kernels of the common jobs into the package.

`GAINTREE_PRECOMPILE` selects other jobs: `none`, `all`, or names separated by commas.
"""

import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class PrecompileHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        groups = os.environ.get("GAINTREE_PRECOMPILE", "").replace(",", " ").split()
        if groups == ["none"]:
            return
        source_directory = Path(self.root, "src")
        portable = runpy.run_path(str(source_directory / "gaintree/_jit/portable.py"))
        relative_path = f"gaintree/{portable['PRECOMPILED_PATH']}"
        if version == "editable":
            output_directory = str(source_directory / relative_path)
        else:
            self._temporary_directory = tempfile.TemporaryDirectory()
            output_directory = self._temporary_directory.name
            build_data["force_include"][output_directory] = relative_path
            # The machine code is for one Python ABI, operating system and architecture.
            build_data.update(pure_python=False, infer_tag=True)
        # The user's Numba settings, such as NUMBA_DISABLE_JIT, must not get into the package.
        environment = {name: value for name, value in os.environ.items() if "NUMBA_" not in name}
        # pip isolates the build through PYTHONPATH, so its entries stay.
        search_path = filter(None, [str(source_directory), os.environ.get("PYTHONPATH")])
        environment["PYTHONPATH"] = os.pathsep.join(search_path)
        self.app.display_info("Precompiling the kernels on all cores.")
        command = [sys.executable, "-m", "gaintree.precompile", output_directory, *groups]
        subprocess.run(command, env=environment, check=True)
