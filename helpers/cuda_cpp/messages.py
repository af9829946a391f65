"""Put the compiler's log into a learner's terms."""

import re
from collections.abc import Iterator

from helpers.cuda_cpp import host_code, parts, template_errors

_MOST_LINES = 40
_NOISE = re.compile(r"ptxas (info|\s+\.)|\s+\d+ bytes stack frame|Remark:|\d+ .*errors? detected")
_PLACE = re.compile(r"^([^\s/][^/\n(]*)\((\d+)\)(?=:)", re.MULTILINE)  # but not in a header
_PLACE_IN_WORDS = re.compile(r"\bline (\d+) of ([^/\n)]+)(?=\)|$)", re.MULTILINE)
# The error, its line of code, and a caret under the first word of that line.
_SEMICOLON = re.compile(
    r'^(.+)\((\d+)\): error: expected a ";".*\n(\s+)(?:__.*\n\s*|.*\n\3)\^', re.M
)
_ONLY_FOR_THE_GPU = (
    "Only code for the GPU is compiled. Its functions start with __global__ or __device__, and its "
    "variables with __device__, __constant__ or constexpr. Python allocates and launches."
)
# Advice on the first error, by a pattern for the first two lines of that error.
_ADVICE = {
    r"must be a modifiable lvalue": "Is it `const`? A `const` pointer is only for reading.",
    r'overloaded function "atomic\w+".*\n\s*argument types are: \([^*]*\)': (
        "An atomic takes an address, as in `atomicAdd(&counts[i], 1)`."
    ),
    r'"[\w ]+ \(\*\)\(\)"': "One of these is a function. To call it, put `()` after its name.",
    r"cub::Block\w+.*matches the argument list|inside block_\w+\.cuh": (
        "Each of CUB's classes serves one type and one number of items. Compare the arrays that "
        "you pass with what the class was given between `<` and `>`."
    ),
    r"JIT mode": _ONLY_FOR_THE_GPU,
}


def tidied(log: str) -> str:
    """The errors and warnings, without reports, remarks and all but the last of a run of notes."""
    log = re.sub(r"(?m)^(?:.*: note #.*\n(?: .*\n)*)+(?=.*: note #)", "", log)
    log = re.sub(r"(?m)^.*: warning #[\w-]+: #warning directive: (.*)\n.*\n\s*\^", r"\1", log)
    log = re.sub(r"(,? and host \w+ are| is) not allowed in JIT mode.*", "", log)
    log = re.sub(r"(?m)^__nv_name_map\(\d+\)(.*)\n.*\n\s*\^", r"In the name from Python\1", log)
    log = _PLACE.sub(lambda found: parts.place(found[1], found[2]), log)
    log = _PLACE_IN_WORDS.sub(lambda found: parts.place(found[2], found[1]), log)
    lines = [line for line in log.strip().splitlines() if line.strip() and not _NOISE.match(line)]
    return "\n".join(lines[:_MOST_LINES] + ["[the rest is left out]"] * (len(lines) > _MOST_LINES))


def explained(log: str, text: str, host_functions: list[str]) -> str:
    """The log of a `text` that did not compile, with advice."""
    log, lines = template_errors.shortened(log), list(parts.numbered_lines(text))

    def with_line_before(error: re.Match[str]) -> str:
        places = [line[:2] for line in lines]
        at = places.index(place) if (place := (error[1], int(error[2]))) in places else 0
        for name, number, line in reversed(lines[:at]):
            if (code := host_code.without_literals(line).strip()) and not code.startswith("#"):
                advice = f'The ";" may belong at the end of {parts.place(name, number)}:'
                return f"{error[0]}\n{advice}\n  {line}"
        return error[0]

    # The compiler notices a missing brace only much later, and may blame a semicolon.
    said = list(_unmatched_braces(lines))
    said.append(tidied(log if said else _SEMICOLON.sub(with_line_before, log)))
    missing = re.findall(r'identifier "(\w+)" is undefined|has no member "(\w+)"', log)
    names = dict.fromkeys(name for pair in missing for name in pair if name in host_functions)
    said += [f"`{name}` is a host function. Put __device__ before it." for name in names]
    first_error = "\n".join(log.partition("error")[2].split("\n")[:2])
    said += [advice for pattern, advice in _ADVICE.items() if re.search(pattern, first_error)]
    return "\n".join(said).strip()


def _unmatched_braces(lines: list[tuple[str, int, str]]) -> Iterator[str]:
    for name in dict.fromkeys(name for name, _, _ in lines):
        code = host_code.without_literals("\n".join(x for part, _, x in lines if part == name))
        if (opened := code.count("{")) != (closed := code.count("}")):
            where = "The text" if name == parts.UNNAMED else name
            yield f"{where} has {opened} `{{` but {closed} `}}`. Fix that first."


def of_nvcc(log: str, source: str, labelled: str) -> str:
    """The log for a `source` that nvcc got as cuda.cu. `labelled` is it with its parts' names."""
    log, text = template_errors.shortened(log), parts.joined((labelled,))
    numbers = (number for number, line in enumerate(source.split("\n"), start=1) if line.strip())
    for number, (name, own, _) in zip(numbers, parts.numbered_lines(text), strict=False):
        log = re.sub(rf"(?m)^\S*\bcuda\.cu\({number}\)", f"{name}({own})", log)
    return explained(log, text, [])
