"""Explorers: a few controls that redraw a picture."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

import ipywidgets
from helpers.show.display import BadInput, Notice, Picture
from traitlets import TraitError

_LONGEST_BUTTON_ROW = 60  # characters


class Explorer:
    """Live in Jupyter. Where widgets do not run, as on GitHub, it shows its first picture."""

    def __init__(self, draw: Callable[..., Picture], controls: dict[str, Any]) -> None:
        self.draw, self.controls = draw, controls
        self.first = self._picture()
        self.view = ipywidgets.HTML(self.first._repr_mimebundle_()[0]["text/html"])
        for control in controls.values():
            control.observe(self._redraw, names="value")
        self.widget = ipywidgets.VBox([*controls.values(), self.view])

    def _picture(self) -> Picture:
        picture = self.draw(**{name: control.value for name, control in self.controls.items()})
        if not hasattr(picture, "_repr_mimebundle_"):
            kind = type(picture).__name__
            raise BadInput(f"An explorer's function has to return a picture, and this is a {kind}.")
        return picture

    def _redraw(self, _change: object) -> None:
        try:
            self.view.value = self._picture()._repr_mimebundle_()[0]["text/html"]
        except Exception as error:  # Jupyter would hide it in a log and keep the old picture
            title = "Cannot draw that." if isinstance(error, BadInput) else type(error).__name__
            self.view.value = Notice("bad", title, str(error))._repr_html_()

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        data, metadata = self.first._repr_mimebundle_()
        del data["text/html"]
        # Spelled out, because a widget of ipywidgets 7, which Colab has, gives no bundle.
        view = {"version_major": 2, "version_minor": 0, "model_id": self.widget.model_id}
        return {"application/vnd.jupyter.widget-view+json": view, **data}, metadata


def explore(
    draw: Callable[..., Picture], start: dict[str, Any] | None = None, **choices: Any
) -> Explorer:
    """Call `draw(**values)` again whenever a control moves.

    Each keyword makes a control: a range or list of numbers a slider, a list of strings a row of
    buttons, a bool a checkbox, a string a text box. `start` gives the values to open with.
    """
    controls = {name: _control(name, options) for name, options in choices.items()}
    for name, value in (start or {}).items():
        if name not in controls:
            raise BadInput(f"`start` names `{name}`, but the controls are: {', '.join(controls)}.")
        try:
            controls[name].value = value
        except TraitError:
            raise BadInput(f"`{name}` cannot start at {value!r}: that is not a choice.") from None
    return Explorer(draw, controls)


def _control(name: str, options: bool | str | Sequence[Any]) -> Any:
    label = re.sub(r"_us$", " (µs)", name).replace("_", " ")
    look = {"description": label, "style": {"description_width": "9em"}}
    if isinstance(options, bool):
        return ipywidgets.Checkbox(value=options, **look)
    wide = {"layout": {"width": "36em", "max_width": "100%"}}
    if isinstance(options, str):
        return ipywidgets.Text(value=options, continuous_update=False, **look, **wide)
    if not isinstance(options, Collection) or not len(options):
        raise BadInput(f"`{name}` needs a list or a range of choices, and got {options!r}.")
    if not all(isinstance(option, str) for option in options):
        labelled = [(f"{o:,}" if type(o) is int else str(o), o) for o in options]
        return ipywidgets.SelectionSlider(options=labelled, continuous_update=False, **look, **wide)
    if sum(len(option) + 4 for option in options) > _LONGEST_BUTTON_ROW:
        return ipywidgets.Dropdown(options=list(options), **look, **wide)
    buttons = ipywidgets.ToggleButtons(options=list(options), **look)
    buttons.style.button_width = "auto"
    buttons.layout.display = "flex"
    return buttons
