"""Run lesson 15's sort once, for a profiler to watch. The command is in data/reports/split.txt."""

import helpers
import torch
from helpers.kernels import sort_parts

settings = sort_parts.Settings()
kernels = helpers.cuda(sort_parts.constants(settings), *sort_parts.PARTS.values())
keys = torch.randn(helpers.fit(100_000_000, bytes_each=24), device="cuda")
sort_parts.sample_sort(kernels, settings, keys)
torch.cuda.synchronize()
