"""The pieces that lesson 14 measures, and lends to its checks, are the lesson's own solutions."""

import re

import pytest
from helpers.checks import exercises_of
from helpers.kernels import team
from helpers.notebook.sources import answer_cell, find_lesson

SOURCE = find_lesson("14")


def code_of(text):
    return re.sub(r"//.*", "", text).split()


@pytest.mark.parametrize("name", exercises_of(SOURCE))
def test_piece_is_the_solution(name):
    _, solution, _ = answer_cell(SOURCE, name).solution().split('"""')
    assert code_of(getattr(team, name)) == code_of(solution)
