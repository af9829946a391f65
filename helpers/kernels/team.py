"""The device functions of lesson 14, as text to give to `helpers.cuda`.

Each needs `TOOLS` before it, and whichever of the others it calls. All but `TOOLS` are answers to
the lesson's exercises. `TOOLS` has a file to itself, because the lesson shows that file.
"""

from pathlib import Path

from helpers.kernels import snippets

TOOLS = (Path(__file__).with_name("csrc") / "team" / "team_tools.cuh").read_text()
WARP_SCAN = snippets.solution("lesson14.cuh", "WARP_SCAN")
BLOCK_SCAN = snippets.solution("lesson14.cuh", "BLOCK_SCAN")
LOAD_TILE = snippets.solution("lesson14.cuh", "LOAD_TILE")
SCAN_COUNTERS = snippets.solution("lesson14.cuh", "SCAN_COUNTERS")
SPLIT_TILE = snippets.solution("lesson14.cuh", "SPLIT_TILE")
