DOT_ATOMIC = 'tl.atomic_add(total_ptr, tl.sum(a * b, axis=0), sem="relaxed")'
LARGEST_ATOMIC = 'tl.atomic_max(best_ptr, tl.max(words, axis=0), sem="relaxed")'


def tuned_dot(blocks, options="", total="new_zeros", more=""):
    configs = f"[triton.Config(dict(BLOCK=b)) for b in {blocks}] + [{more}]"
    tuner = f"@triton.autotune({configs}, ['n'], {options})\n@triton.jit"
    old = ("@triton.jit", "(triton.cdiv(len(a), 1024),)", ", BLOCK=1024", "new_zeros")
    return old, (tuner, "lambda meta: (triton.cdiv(len(a), meta['BLOCK']),)", "", total)


RESET = "reset_to_zero=['total_ptr']"

WRONG = {
    "stage_counts": [
        ('"launches": 3', '"launches": 2', "more partial sums than one block"),
        (": 5,", ": 4,", "rounds down"),
        ("4889", "4888", "final sum is stored too"),
    ],
    "dot": [
        (", other=0", "", "masked-off lane.*`other=`"),
        (", other=0)\n    b", ")\n    b", "masked-off lanes happened to hold 0"),
        (DOT_ATOMIC, "tl.store(total_ptr, tl.load(total_ptr) + tl.sum(a * b))", "1,025.*race"),
        (DOT_ATOMIC, "tl.atomic_add(total_ptr + 0 * offsets, a * b)", "budget is 1"),
        ("new_zeros", "new_empty", "no value to start from"),
        ("tl.sum(a * b, axis=0)", "tl.sum(a) * tl.sum(b)", "Multiply first"),
        ("return total", "return (a * b).sum()", "torch do the work"),
        ("a * b,", "a.to(tl.int32) * b,", "7 float32"),
        ("tl.program_id(0) * BLOCK + ", "", "worked on the same elements"),
        (
            "def dot(a, b):\n    total = a.new_zeros(())",
            "def dot(a, b, total=torch.zeros((), device=helpers.DEVICE)):",
            "call 2.*left over",
        ),
        (
            "def dot(a, b):\n    total = a.new_zeros(())",
            "def dot(a, b, total=torch.zeros((), device=helpers.DEVICE)):\n    total.zero_()",
            "later call overwrites",
        ),
        ("return total", "return total.item()", "Python `float`. Return a tensor"),
        ("tl.sum(a * b, axis=0)", "a * b", "reduce the block first"),
        ("tl.sum(a * b, axis=0)", "a * b, mask=offsets < n", "reduce the block first"),
        ("](a, b, total", "](a.clone(), b, total", "fill or copy"),
        (*tuned_dot((128, 32), RESET), "`BLOCK=32` fails.*the budget is(?!.*reset_to_zero)"),
        (*tuned_dot((64, 256), "reset_to_zero=['total']"), "spelled like one of the kernel's"),
        (*tuned_dot((256,), RESET, more="triton.Config(dict(BLOK=512))"), "`BLOK=512` fails"),
        (*tuned_dot((256, 1024)), "right when it runs once.*`reset_to_zero=`"),
        (*tuned_dot((64, 256), RESET, "new_empty"), "no value to start from.*skip those trials"),
        (
            *tuned_dot((64, 256), "reset_to_zero=['total_ptr', 'a_ptr']"),
            "changed its input `a`.*never for an input",
        ),
    ],
    "half_sum": [
        (
            "tl.sum(x.to(tl.float32), axis=0)",
            "tl.sum(x).to(tl.float32)",
            "wide enough.*rounded to float16",
        ),
        ("(), dtype=torch.float32", "()", "only 2 bytes wide"),
        ("](x, total", "](x.float(), total", "reads a copy"),
    ],
    "digit_counts": [
        ("tl.zeros((256,), tl.int32)", "0", "Loop-carried variable"),
        (", 256, mask=offsets < n)", ", 256)", "masked-off lanes were counted"),
        ("ROUNDS=8", "ROUNDS=1", "is right.*atomic updates, and the budget"),
        ("BLOCK=1024, ROUNDS=8", "BLOCK=8192, ROUNDS=1", "8,192 lanes"),
        ("(keys >> shift)", "keys", "lowest digit"),
        (
            "    tl.atomic_add(",
            "    if tl.program_id(0) == 0:\n"
            "        tl.atomic_xchg(counts_ptr + tl.arange(0, 256), table)\n"
            "    else:\n"
            "        tl.atomic_add(",
            "from last to first",
        ),
        ("(0) * ROUNDS + i", "(0) + i", "exactly one program"),
        ("ROUNDS=8", "ROUNDS=69", "single program"),
        (" & 255", "", "has no bin for 773"),
        (
            (" & 255", "256, mask=offsets < n)"),
            ("", "256, mask=(offsets < n) & (keys >> shift < 256))"),
            "bits above the digit(?!.*program)",
        ),
        (
            "    counts = keys.new_zeros(256, dtype=torch.int64)",
            "    zeros = keys.new_zeros(256, dtype=torch.int64)\n"
            '    counts = globals().setdefault("COUNTS", zeros)',
            "left over",
        ),
        (">> shift", ">> shift.to(tl.int32)", "tl.cast"),
        ("& 255", "% 256", "has no bin for -1"),
        ("(keys >>", "(tl.abs(keys) >>", "no key is negative"),
        ("keys >> shift", "keys // (1 << shift)", "no key is negative"),
    ],
    "where_largest": [
        ("other=-(2**31)", "other=0", "Every value is negative"),
        ("(), -(2**63),", "(), 0,", "Every value is negative"),
        ("tl.max(words, axis=0)", "tl.min(words, axis=0)", "should give 1"),
        (LARGEST_ATOMIC, "tl.store(best_ptr, max(tl.load(best_ptr), tl.max(words)))", "race"),
        ("return 2**31 - 1 - best.item() % 2**32", "return x.argmax().item()", "torch do the work"),
        (
            LARGEST_ATOMIC,
            "if tl.atomic_max(best_ptr, tl.max(words)) >> 32 == tl.max(x):\n"
            "        tl.atomic_xchg(best_ptr, tl.max(words))",
            "first must win",
        ),
        ("1 - offsets)", "1 - tl.arange(0, BLOCK))", "its lane in a block of 1,024"),
        ("other=-(2**31)", "other=1 - 2**31", "should give 0\\.\\n"),
        ("x.to(tl.int64)", "x.to(tl.float32).to(tl.int64)", "should give"),
        ("(2**31 - 1 - offsets)", "(2**31 - 1 - offsets % 2**20)", "1,048,581 int32"),
        ("triton.cdiv(len(x), 1024)", "128", "on a tiny input"),
    ],
}

RIGHT = {
    "dot": [
        ("1024", "64"),
        tuned_dot((128, 256, 512, 1024), RESET),
        tuned_dot((256, 1024), "restore_value=['total_ptr']"),
    ],
    "half_sum": [
        ("256", "1024"),
        ("tl.sum(x.to(tl.float32), axis=0)", "tl.sum(x, axis=0, dtype=tl.float32)"),
    ],
    "digit_counts": [
        ("ROUNDS=8", "ROUNDS=16"),
        (
            "    for i in range(ROUNDS):\n"
            "        offsets = (tl.program_id(0) * ROUNDS + i) * BLOCK",
            "    for i in range(tl.cdiv(n, tl.num_programs(0) * BLOCK)):\n"
            "        offsets = (i * tl.num_programs(0) + tl.program_id(0)) * BLOCK",
        ),
    ],
    "where_largest": [
        ("1024", "256"),
    ],
}
