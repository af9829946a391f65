"""Shorten errors in templates, such as CUB's, and move them to the line that used the template.

The compiler reports a wrong argument deep in the library's header, and names the learner's line
only at the end of a chain of instantiations. It spells out every template argument at each step.
"""

import re

_HEADER = r"^(?:\S.*/)?include/(?:\S*/)?([\w.]+)\(\d+\)"  # where a message about a header begins
_REST = r"\n?(?:(?:[ \t].*|.*: note #.*|)\n)*"  # of a message: its indented lines and its notes
_ERROR_IN_A_HEADER = re.compile(_HEADER + r": error: (.*)" + _REST, re.MULTILINE)
# CUB 2.8 warns of its own deprecated code, in every kernel that uses it.
_WARNING_IN_A_HEADER = re.compile(_HEADER + r": warning.*" + _REST, re.MULTILINE)
_OUTERMOST_USE = re.compile(r'" at line (\d+) of (.+?)\s*\Z')
_NOTE_ON_AN_OVERLOAD_OF_CUB = re.compile(_HEADER + r": note #.*cub::.*\n(?: .*\n)*", re.MULTILINE)
_VERSION_NAMESPACE = re.compile(r"(?<=cub::)CUB_\w+::|(?<=cuda::std::)__\d+::")
_NAMES_OF_PARAMETERS = re.compile(r"<\w+(?:, \w+)*>(?=::\w+.* \[with )")  # "[with" repeats them


def shortened(log: str) -> str:
    """The log, with one error for each wrong use of a template, and no warnings from headers."""
    blamed: set[str] = set()

    def moved(error: re.Match[str]) -> str:
        if not (use := _OUTERMOST_USE.search(error[0])):
            return error[0]
        if (place := f"{use[2]}({use[1]})") in blamed:
            return ""
        blamed.add(place)
        return f"{place}: error: inside {error[1]}, which this line uses: {error[2]}\n"

    log = _NAMES_OF_PARAMETERS.sub("", _VERSION_NAMESPACE.sub("", log))
    log = _WARNING_IN_A_HEADER.sub("", log)
    return _NOTE_ON_AN_OVERLOAD_OF_CUB.sub("", _ERROR_IN_A_HEADER.sub(moved, log))
