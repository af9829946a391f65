"""Run a notebook top to bottom in a fresh kernel, and make its outputs fit to save."""

import re
import tempfile
from collections.abc import Mapping

from add2sort.lab import WIDGET
from helpers import device
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbformat import NotebookNode

_PLACE_OF_WARNING = re.compile(r"^\S+:\d+: (?=\w*Warning: )", re.MULTILINE)


def execute(
    notebook: NotebookNode, environment: Mapping[str, str] | None = None, **options: object
) -> None:
    """Fill in the outputs. A cell that raises stops the run with nbclient's CellExecutionError."""
    with tempfile.TemporaryDirectory() as folder:
        # With no folders to search, "python3" is this interpreter, whatever else is installed.
        manager = AsyncKernelManager(
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
            transport="ipc",
            ip=f"{folder}/kernel",
        )
        client = NotebookClient(
            notebook,
            manager,
            timeout=600,
            record_timing=False,
            store_widget_state=False,
            coalesce_streams=True,
            **options,
        )
        variables = {**device.USER_ENVIRONMENT, **(environment or {})}
        client.execute(cwd=folder, env=variables, cleanup_kc=True)


def keep_static_outputs(notebook: NotebookNode) -> None:
    """Drop widgets, the HTML copy of each picture, and the file names in warnings."""
    for cell in notebook.cells:
        for output in list(cell.get("outputs", ())):
            data = output.get("data", {})
            if output.get("name") == "stderr":
                output.text = _PLACE_OF_WARNING.sub("", output.text)
            elif "image/png" in data:
                data.pop(WIDGET, None)
                data.pop("text/html", None)
            elif WIDGET in data:
                cell.outputs.remove(output)
