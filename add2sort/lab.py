"""The course's additions to JupyterLab: this extension of its server, and the folder `jupyter/`."""

import os
import sysconfig
from collections.abc import Mapping
from pathlib import Path
from typing import Any

WIDGET = "application/vnd.jupyter.widget-view+json"


def environment(variables: Mapping[str, str]) -> dict[str, str]:
    """`variables`, with the paths by which Jupyter finds `jupyter/`, and a terminal `add2sort`."""
    additions = str(Path(__file__).with_name("jupyter"))
    added = {"JUPYTER_PATH": additions, "JUPYTER_CONFIG_PATH": additions}
    added["PATH"] = sysconfig.get_path("scripts")
    return dict(variables) | {
        name: os.pathsep.join(filter(None, [variables.get(name), folder]))
        for name, folder in added.items()
    }


def save_explorers_as_pictures(model: dict[str, Any], **_: Any) -> None:
    """Save only the picture of an interactive figure: its widget shows an error in a new kernel."""
    if model.get("type") == "notebook":
        for cell in model.get("content", {}).get("cells", ()):
            for output in cell.get("outputs", ()):
                if "image/png" in output.get("data", ()):
                    output["data"].pop(WIDGET, None)


def _link_jupyter_server_extension(server: Any) -> None:
    # Otherwise a terminal may get a login shell, which resets the PATH and so loses the command.
    server.terminado_settings.setdefault("shell_command", [os.environ.get("SHELL") or "sh"])


def _load_jupyter_server_extension(server: Any) -> None:
    # Wait until all extensions have loaded, because jupytext replaces the contents manager.
    server.io_loop.add_callback(
        lambda: server.contents_manager.register_pre_save_hook(save_explorers_as_pictures)
    )
    # A terminal opens in the server's working directory, so move to the lessons. The TLS files are
    # read after that move, so their paths have to be absolute.
    for option in {"certfile", "keyfile", "ca_certs"}.intersection(server.ssl_options or ()):
        server.ssl_options[option] = os.path.abspath(server.ssl_options[option])
    os.chdir(server.root_dir)
