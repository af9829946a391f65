"""The same steps as in `on_gpu`, for the model of a card."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from gpusim.core import hardware
from gpusim.core.launching import current_settings
from gpusim.ptx import launching
from helpers.cuda_cpp.builds import Build
from helpers.cuda_cpp.resources import Limits
from helpers.cuda_cpp.settings import Settings
from helpers.cuda_cpp.signatures import Parameter


class Card:
    arch = hardware.ARCH
    limits = Limits(
        hardware.RESIDENT_WARPS,
        hardware.RESIDENT_BLOCKS,
        hardware.MAX_SHARED_BYTES + hardware.RESERVED_SHARED_BYTES,
        hardware.RESERVED_SHARED_BYTES,
        hardware.MAX_SHARED_BYTES,
    )

    def load(self, build: Build) -> launching.Loaded:
        return launching.Loaded()

    def function(self, module: Any, build: Build, name: str, types: list[Parameter]) -> "Function":
        return Function(module, build, name, types)


@dataclass(eq=False)
class Function:
    module: launching.Loaded
    build: Build
    name: str
    parameters: list[Parameter]

    def __post_init__(self) -> None:
        self.__name__ = self.name

    def launch(self, settings: Settings, args: Sequence[Any], values: Sequence[Any]) -> None:
        grid, block, shared = settings

        def again(args: tuple, kwargs: dict[str, Any]) -> None:
            self.launch(settings, args, values)

        code: Any = self.build
        run = launching.ThreadRun(
            self, grid, tuple(args), {}, again, code, current_settings(), {}, {}
        )
        run.block, run.shared = block, shared
        arguments = [
            (p.name, x if p.is_pointer else struct.pack("<" + p.code, value))
            for p, x, value in zip(self.parameters, args, values, strict=True)
        ]
        for name, x in arguments:
            if isinstance(x, torch.Tensor) and x.is_meta:
                raise ValueError(f"`{name}` is on the meta device, so it has no memory")
        launching.launch(run, self.build.program(self.name), self.module, arguments)


_CARD = Card()


def card_for(args: Sequence[Any] = (), parameters: Sequence[Parameter] = ()) -> Card:
    return _CARD
