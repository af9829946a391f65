WRONG = {
    "network_of_four": [
        ("[(1, 2)],", "", r"It turns `\[1, 3, 2, 4\]`"),
        ("[(0, 2), (1, 3)],", "[(0, 2), (1, 3), (1, 2)],", "Stage 2 uses a wire twice"),
        ("[(0, 2), (1, 3)],", "[(0, 2)], [(1, 3)],", "in 4 stages"),
        ("[(1, 2)],", "(1, 2),", "list of pairs"),
        ("[(1, 2)],", "[...],", "still blank"),
    ],
    "row_medians": [
        ('float("inf")', "0.0", "padding held 0"),
        ('"inf"', '"-inf"', "padding sorted ahead"),
        ('float("inf")', "1e9", "not one of the row's keys.*huge or infinite"),
        ("length // 2", "(length + 1) // 2", "after the median"),
        ("row * length", "(row << LOG)", "out of bounds"),
        ("x = network(x, LOG)", "x = network(x, LOG); tl.store(out_ptr + row, 0.0)", "budget"),
        ("x = network(x, LOG)", "pass", "as it came, unsorted"),
        (
            "tl.where(lanes == length // 2, x, 0.0)",
            "(lanes == length // 2) * x",
            "infinity times 0",
        ),
        ("tl.sum(", "tl.max(", "holds 0.0, and should hold -"),
        (', other=float("inf")', "", "held 0 in this run.*undefined"),
    ],
    "half_keys": [
        ("bits ^ 0x7FFF", "bits", "still backwards"),
        (" - 0x3FF", "", "not yet last: 1,023"),
        ("0x3FF", "0x400", "numbers wrapped around"),
        ("bits ^ 0x7FFF", "-(bits & 0x7FFF)", "not yet last: 1\\."),
        (
            "def half_keys(x):",
            "from helpers.kernels.ordered_keys import to_ordered\n"
            "@triton.jit\n"
            "def half_keys_kernel(x_ptr, keys_ptr, n, BLOCK: tl.constexpr):\n"
            "    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)\n"
            "    tl.store(keys_ptr + i, to_ordered(tl.load(x_ptr + i, i < n)), i < n)\n"
            "def half_keys(x):",
            "`to_ordered` is the course's function",
        ),
    ],
    "row_argsort": [
        ("(keys.to(tl.int64) << 32)", "(keys >> 16 << 16)", "All 32 bits"),
        (
            "+ lanes\n    tl.store(out_ptr + offsets, network(tags, LOG) & 0xFFFF",
            "+ (63 - lanes)\n    tl.store(out_ptr + offsets, 63 - (network(tags, LOG) & 63)",
            "left to right",
        ),
        ("0x7FFFFFFF", "0", "spare lanes"),
        ("0x7FFFFFFF", "0x7F000001", "NaNs included"),
        ("return out", "return x.argsort(stable=True)", "torch do the work"),
        (
            "to_key(tl.load(x_ptr + offsets, mask=mask))",
            "tl.load(x_ptr + offsets, mask=mask).to(tl.int32, bitcast=True)",
            "not on negative ones",
        ),
    ],
}

RIGHT = {
    "network_of_four": [
        ("[(0, 2), (1, 3)],", "((1, 3), (0, 2)),"),
    ],
    "row_medians": [
        ("network(x, LOG)", "-tl.sort(-x, descending=True)"),
        (
            "tl.sum(tl.where(lanes == length // 2, x, 0.0)",
            'tl.min(tl.where(lanes >= length // 2, x, float("inf"))',
        ),
    ],
    "half_keys": [
        ("bits ^ 0x7FFF", "~bits | -0x8000"),
    ],
    "row_argsort": [
        ("(length - 1).bit_length()", "6"),
    ],
}
