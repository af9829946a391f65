"""Bad input to a figure or an explorer gets a message that names the cause."""

import ipywidgets
import pytest
from helpers import explore
from helpers.figures import lesson07
from helpers.show.display import BadInput


def test_a_network_is_drawn_with_its_blank_stages():
    picture = lesson07.network([[(0, 1), (2, 3)], [...], ...], keys=[4, 3, 2, 1])
    assert "into [3, 4, 1, 2]" in picture.alt
    assert "stage 2: blank" in [text.get_text() for text in picture.figure.axes[0].texts]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: lesson07.network([[(0, 4)]], [1, 2, 3, 4]), r"Stage 1 holds \(0, 4\)"),
        (lambda: lesson07.network([(0, 1)], [1, 2]), "a stage is a list of pairs"),
        (lambda: lesson07.network(..., [1, 2]), "a list of stages"),
        (lambda: lesson07.explore_network([[(0, 1)]]), "sixteen keys"),
        (lambda: explore(print, {"m": 1}, n=[1]), "the controls are: n"),
        (lambda: explore(print, {"n": 2}, n=[1]), "cannot start at 2"),
        (lambda: explore(print, n=5), "a list or a range"),
        (lambda: explore(print, n=[]), "a list or a range"),
        (lambda: explore(lambda n: n, n=[1]), "has to return a picture"),
    ],
)
def test_the_cause_is_named_without_a_traceback(call, cause):
    with pytest.raises(BadInput, match=cause) as caught:
        call()
    assert caught.value._render_traceback_() == [str(caught.value)]


def test_an_explorer_says_what_to_type():
    explorer = lesson07.explore_bits()
    explorer.controls["number"].value = "<b>2,5"
    assert "&lt;b&gt;2,5&#x27; is not a number" in explorer.view.value


def test_an_explorer_shows_its_widget_without_help_from_ipywidgets_8(monkeypatch):
    explorer = lesson07.explore_bits()
    own = explorer.widget._repr_mimebundle_()
    del own["text/plain"]
    monkeypatch.delattr(ipywidgets.Widget, "_repr_mimebundle_")  # as in Colab's ipywidgets 7
    data, _ = explorer._repr_mimebundle_()
    assert own and own.items() <= data.items()
