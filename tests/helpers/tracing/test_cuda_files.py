"""CUDA C++ as textbooks print it: whole files, constant memory, and messages that name the part."""

import math
import pickle
import random
import runpy
from types import SimpleNamespace

import helpers
import pytest
import torch
from helpers import DEVICE
from helpers.cuda_cpp import CompileError, compiler, host_code, template_errors
from helpers.kernels import sort_parts, team
from support.cuda_text import run

# Declarations that a file may have in any order. The last needs the others.
FOR_THE_GPU = [
    "typedef float real;\nenum Mode { PLAIN, DOUBLED = 2 };",
    "template <int N> constexpr int half_of(int n) { return n / N; }",
    "#define DEVICE __device__\n#define SCALE (WIDTH * 10)\nconst int A=1, WIDTH = half_of<2>(8);",
    """struct __align__(8) Box : Base {
      real v;
      real (*unused)(real) = nullptr;
      real (*rows)[2];
      DEVICE Box(real v) : v{v} {}
      Box(const char* file) : v{0} { std::ifstream in(file); }
     public:
      void show(std::ostream& out) const { out << v; }
      DEVICE real operator()() const { return v * DOUBLED; }
    };""",
    "namespace lib { void log() { std::cout << 1; } DEVICE real get(Box b) { return b(); } }",
    "static_assert(sizeof(Box) == 24);",
    "using namespace lib;\nvoid __global__ k(real* x) { *x = get(Box(*x)) + SCALE; }",
]
FOR_THE_HOST = [
    "#include <iostream>\n#include <thrust/device_vector.h>\n#include <cublas_v2.h>",
    "using std::vector; using namespace std::chrono; using namespace std;",
    '#define CHECK(call) \\\n  { if (call) { cerr << "}"; exit(1); } }\nusing std::cerr;',
    'float* x; static int v[3] = {1, 2, 3}; const std::string title = R"(" {)";',
    "struct Timer { cudaEvent_t start; Timer(); ~Timer() { stop(); } };\nTimer::Timer() {}",
    "template <class T = int> void fill(vector<T>& v) { for (auto& a : v) a = '{'; }",
    "__host__ auto later(int) -> torch::Tensor;  // } /*",
    "bool operator==(Timer a, Timer b) { return true; }",
    'extern "C" { void run() {\n#ifdef DEBUG\n  puts("__global__");\n#endif\n} }',
    "int main() { each([=] __device__(int i) {}); k<<<1, 1'000>>>(x); }",
    'PYBIND11_MODULE(name, m) { m.def("run", &run); }',
]


@pytest.mark.parametrize("seed", range(8))
def test_host_code_anywhere_in_a_file_changes_nothing(seed):
    chance = random.Random(seed)
    pieces = ["struct Base { void* operator new(size_t n) { return take(n); } };", *FOR_THE_GPU]
    for piece in FOR_THE_HOST:
        pieces.insert(chance.randint(0, len(pieces)), piece)
    text = "\n".join(pieces)
    helpers.cuda("\ufeff" + text).k[1, 1](x := torch.full([1], 3.0, device=DEVICE))
    assert x.item() == 46
    assert host_code.split(text)[0].count("\n") == text.count("\n")


def test_a_type_that_only_python_names_is_kept():
    text = """struct Twice { __device__ int operator()(int a) { return 2 * a; } };
        template <class F> __global__ void k(int* p) { *p = F()(21); }
        int main() {}"""
    helpers.cuda(text)["k<Twice>"][1, 1](out := torch.zeros(1, dtype=torch.int32, device=DEVICE))
    assert out.item() == 42


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("int one() { return 1; }\n__global__ void k(int* p) { *p = one(); }", "`one` is a host"),
        ("struct A { int a; A() { a = 1; } };\n__global__ void k() { A a; }", "line 2.*deleted"),
        ("int n;\n__global__ void k() { n = 1; }", "(?s)line 1.*variables with __device__"),
        ("__global__ void k() { } }\nint main() {}", "line 1: error"),
        ('#include "a.h"\n__global__ void k(real* p) {}', "(?s)a.h is left out.*line 2"),
    ],
)
def test_what_a_kernel_cannot_use_is_named(text, words):
    with pytest.raises(CompileError, match=words) as caught:
        helpers.cuda(text)
    assert "-default-device" not in str(caught.value)


def test_a_kernel_without_its_mark_is_named():
    with pytest.raises(AttributeError, match="`k` is a host function"):
        _ = helpers.cuda("void k(int* p) { *p = threadIdx.x; }").k


def test_all_the_maths_constants():
    pi, root = math.pi, math.sqrt
    values = {"E": math.e, "LN2": math.log(2), "LN10": math.log(10), "LOG2E": math.log2(math.e)}
    values |= {"LOG10E": math.log10(math.e), "PI": pi, "PI_2": pi / 2, "PI_4": pi / 4}
    values |= {"1_PI": 1 / pi, "2_PI": 2 / pi, "2_SQRTPI": 2 / root(pi), "SQRT2": root(2)}
    values["SQRT1_2"] = root(0.5)
    body = "".join(f"p[{i}] = M_{name};" for i, name in enumerate(values))
    out = torch.zeros(13, dtype=torch.float64, device=DEVICE)
    helpers.cuda(f"__global__ void k(double* p) {{ {body} }}").k[1, 1](out)
    assert out.tolist() == pytest.approx(list(values.values()), rel=1e-15)


@pytest.mark.parametrize(("kind", "dtype"), [("int", torch.int8), ("unsigned", torch.uint8)])
def test_dot_products_of_bytes(kind, dtype):
    text = f"""__global__ void k(const {kind}* x, {kind}* out) {{
      {kind} t = threadIdx.x, a = x[t], b = x[64 + t]; out += 3 * t;
      out[0] = __dp4a(a, b, t); out[1] = __dp2a_lo(a, b, t); out[2] = __dp2a_hi(a, b, t); }}"""
    x = torch.randint(-(2**31), 2**31, (2, 64), generator=torch.Generator().manual_seed(0)).int()
    out = torch.zeros(64, 3, dtype=torch.int32, device=DEVICE)
    helpers.cuda(text).k[1, 64](x.to(DEVICE), out)
    a, b = x.view(dtype).view(2, 64, 4).long()
    halves = x[0].view(torch.int16 if kind == "int" else torch.uint16).view(64, 2).long()
    sums = [product.sum(1) for product in (a * b, halves * b[:, :2], halves * b[:, 2:])]
    assert torch.equal(out.cpu().long(), torch.stack(sums, 1) + torch.arange(64)[:, None])


def test_grid_sync_is_refused_by_name_and_the_rest_of_the_grid_works():
    before = "#include <cooperative_groups.h>\nnamespace cg = cooperative_groups;"
    with pytest.raises(NotImplementedError, match=r"k calls `grid.sync\(\)`"):
        run("cg::this_grid().sync();", before=before)
    assert run("out[t] = cg::this_grid().thread_rank();", before=before) == list(range(64))


FILTER = """
__constant__ float weights[2][2];
namespace tuning { static __constant__ int shift = 1; }
__device__ __noinline__ float weight(int i) { return weights[i / 2][i % 2]; }
template <int N> __global__ void scaled(float* y) { y[threadIdx.x] = N * weight(threadIdx.x); }
__global__ void shifted(float* y) {
  __shared__ float s[4];
  s[threadIdx.x] = weight(threadIdx.x); __syncthreads();
  y[threadIdx.x] = s[3 - threadIdx.x] + tuning::shift;
}"""


def result_of(kernel):
    kernel[1, 4](y := torch.zeros(4, device=DEVICE))
    return y.tolist()


def test_constant_memory_is_filled_for_every_instance_and_copy():
    kernels, other = helpers.cuda(FILTER), helpers.cuda(FILTER)
    kernels.copy_to_symbol("weights", torch.tensor([[1.0, 3], [2, 4]], device=DEVICE).T)
    other.copy_to_symbol("weights", torch.ones(4))
    assert result_of(kernels.shifted) == [5, 4, 3, 2]
    assert result_of(kernels["scaled<2>"]) == [2, 4, 6, 8]
    kernels.copy_to_symbol("weights", torch.tensor(7.0))
    kernels.copy_to_symbol("tuning::shift", torch.tensor(10, dtype=torch.int32))
    assert result_of(kernels["scaled<2>"]) == [14, 4, 6, 8]
    assert result_of(kernels.shifted) == [14, 13, 12, 17]
    assert result_of(pickle.loads(pickle.dumps(kernels.shifted))) == [14, 13, 12, 17]
    assert result_of(other.shifted) == [2] * 4


@pytest.mark.slow
def test_a_trace_has_the_constants_from_outside_and_from_inside():
    kernels = helpers.cuda(FILTER)
    kernels.copy_to_symbol("weights", torch.arange(4.0))

    def wrapper(y):
        kernels.copy_to_symbol("weights", y[:1])
        kernels.shifted[1, 4](y)
        return y

    assert helpers.trace(wrapper, torch.full([4], 8.0)).result.tolist() == [4, 3, 2, 9]


@pytest.mark.parametrize(
    ("variable", "host", "value"),
    [
        ("__constant__ float w[4];", "", None),
        ("__constant__ float w[4] = {0};", "", 0),
        ("__constant__ float w[4] = {2};", "", 2),
        ("__constant__ float w[4] = {2};", "cudaMemcpyToSymbol(w, h, 16);", None),
        ("__device__ float w[4];", "cudaMemcpyFromSymbol(h, w, 16);", 0),
        ("__device__ float w[4];", "// cudaMemcpyToSymbol(w, h, 16);", 0),
        ("__device__ float w[4];", "CHECK(cudaMemcpyToSymbolAsync(\nw, h, 16));", None),
        ("__device__ float w[4];", "cudaGetSymbolAddress((void**)&p, w);", None),
        ("__managed__ float w[4];", "", 0),
        ("__device__ __managed__ float w[4];", "w[0] = 1;", None),
    ],
)
def test_a_variable_that_the_host_fills_is_not_silently_zero(variable, host, value):
    kernel = "__global__ void k(float* y) { y[threadIdx.x] = w[threadIdx.x]; }"
    kernels = helpers.cuda(f"{variable}\n{kernel}\nint main() {{ {host}\n}}")
    if value is None:
        with pytest.raises(ValueError, match=r'k uses `w`.*copy_to_symbol\("w"'):
            result_of(kernels.k)
    else:
        assert result_of(kernels.k) == [value, 0, 0, 0]
    kernels.copy_to_symbol("w", torch.arange(4.0))
    assert result_of(kernels.k) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("name", "values", "error", "words"),
    [
        ("wieghts", torch.ones(4), KeyError, "It has .*weights"),
        ("weights", [1.0], TypeError, "a tensor, not a list"),
        ("weights", torch.arange(4), TypeError, "torch.float32, not of torch.int64"),
        ("weights", torch.ones(5), ValueError, "1 to 4 elements, not 5"),
        ("weights", torch.ones(0), ValueError, "not 0"),
    ],
)
def test_values_that_do_not_fit_are_refused(name, values, error, words):
    with pytest.raises(error, match=words):
        helpers.cuda(FILTER).copy_to_symbol(name, values)


def in_a_cell(code, **names):
    return eval(code, {"helpers": helpers, "team": team, **names})


COUNT = """
__global__ void count(int* p) {
  int i = threadIdx.x;  // mine

  if (i < 64) p[i / 2] = i;
}
"""


@pytest.mark.parametrize(
    "sources",
    ["COUNT", "team.TOOLS, COUNT", "*['', team.TOOLS, COUNT]", "team.TOOLS + COUNT.strip()"],
)
def test_an_error_names_the_part_and_shows_the_line_before(sources):
    with pytest.raises(CompileError) as caught:
        in_a_cell(f"helpers.cuda({sources})", COUNT=COUNT.replace("x;", "x"))
    said = str(caught.value)
    assert said.startswith('COUNT, line 5: error: expected a ";"')
    assert "at the end of COUNT, line 3:\n    int i = threadIdx.x  // mine" in said


def test_a_part_of_an_assembled_sort_is_named_by_its_key():
    broken = sort_parts.PLAIN.swap(COUNT=COUNT.replace("= i;", "= j;"))
    with pytest.raises(CompileError, match='^COUNT, line 5: error: identifier "j"'):
        broken.compile()


def test_lines_around_a_part_keep_their_numbers():
    text = f"// 1\n{COUNT}\nint n = ;"
    with pytest.raises(CompileError, match="^line 9: error"):
        in_a_cell(f"helpers.cuda({text!r})", COUNT=COUNT)


@pytest.mark.slow
def test_races_and_rows_name_the_part():
    kernel = in_a_cell("helpers.cuda(team.TOOLS, COUNT)", COUNT=COUNT).count
    trace = helpers.trace(kernel[1, 64], torch.zeros(32, dtype=torch.int32))
    for said in (trace.races[0], trace.by_line()):
        assert "COUNT, line 5: if (i < 64)" in str(said)


def test_a_script_has_the_line_numbers_of_its_file(tmp_path):
    script = (
        f'import helpers\n\nCOUNT = r"""{COUNT.replace("= i;", "= j;")}"""\nhelpers.cuda(COUNT)'
    )
    (file := tmp_path / "my_sort.py").write_text(script)
    with pytest.raises(CompileError, match="^COUNT in my_sort.py, line 7: error"):
        runpy.run_path(str(file))


@pytest.mark.slow
@pytest.mark.parametrize(
    "headers",
    [
        "cuda_runtime_api.h cuda_profiler_api.h math_constants.h cuComplex.h",
        "cooperative_groups.h cooperative_groups/scan.h cooperative_groups/memcpy_async.h mma.h",
        "cooperative_groups.h cooperative_groups/reduce.h cuda/atomic",
    ],
)
def test_the_toolkits_headers_can_be_included(headers):
    assert run("out[t] = 1;", before="".join(f"#include <{h}>\n" for h in headers.split()))[0] == 1


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("x[0] = 1;", "Is it `const`?"),
        ("atomicAdd(out[0], 1);", "An atomic takes an address"),
        ("out[0] = lane >= 2;", "put `()` after its name"),
        ("for (;;) {", "The text has 3 `{` but 2 `}`"),
        ("atomicAdd(out, 1, 2);", None),
    ],
)
def test_common_mistakes_get_advice(body, advice):
    with pytest.raises(CompileError) as caught:
        helpers.cuda(
            "__device__ int lane() { return 0; }\n"
            f"__global__ void k(const int* x, int* out) {{\n  {body}\n}}"
        )
    assert advice in str(caught.value) if advice else "takes an address" not in str(caught.value)


@pytest.mark.parametrize(
    "call", ["Sort(temp.sort).Sort(keys, wide)", "Store(temp.store).Store(x, wide)"]
)
def test_a_wrong_type_for_a_class_of_cub_is_one_short_error_at_the_learners_line(call):
    ROWS = f"""#include <cub/block/block_radix_sort.cuh>
    #include <cub/block/block_store.cuh>
    __global__ void k(int* x) {{
      using Sort = cub::BlockRadixSort<int, 32, 2, int>;
      using Store = cub::BlockStore<int, 32, 2>;
      __shared__ union {{ Sort::TempStorage sort; Store::TempStorage store; }} temp;
      int keys[2] = {{}};
      long wide[2] = {{}};
      {call};
    }}"""
    with pytest.raises(CompileError, match=r"^ROWS, line 9: error") as caught:
        helpers.cuda(ROWS)
    said = str(caught.value)
    assert said.count("error") == 1 and "serves one type" in said
    assert "/" not in said and "CUB_" not in said and len(said) < 600


def test_the_loaded_compilers_own_headers_come_first(tmp_path, monkeypatch):
    (own := tmp_path / "cuda_runtime" / "include").mkdir(parents=True)
    loaded = SimpleNamespace(abs_path=str(tmp_path / "cuda_nvrtc" / "lib" / "libnvrtc.so.12"))
    installed = compiler._header_folders()
    monkeypatch.setattr(compiler.pathfinder, "load_nvidia_dynamic_lib", lambda name: loaded)
    assert compiler._header_folders.__wrapped__() == [str(own), *installed]


def test_a_librarys_warning_is_dropped_and_the_learners_is_kept():
    mine = "ROWS(3): warning #186-D: pointless comparison\n  if (n < 0u)\n        ^\n"
    library = (
        "/cuda/include/cub/warp/warp_scan.cuh(179): warning #1444-D: was declared deprecated\n"
        "  IS_INTEGER = 1\n  ^\n"
        '/cuda/include/cub/util_type.cuh(837): note #3287-D: because of a "deprecated" attribute\n'
        "  detected during:\n\n"
    )
    assert template_errors.shortened(library + mine + library) == mine


def test_a_missing_brace_is_not_blamed_on_the_next_part():
    OPEN = "__device__ int one() {\n  for (;;) {\n  return 1;\n}"
    with pytest.raises(CompileError) as caught:
        helpers.cuda(OPEN, "__global__ void k(int* x) { *x = one(); }")
    assert str(caught.value).startswith("OPEN has 2 `{` but 1 `}`")
    assert "may belong" not in str(caught.value)


def test_a_files_name_is_not_compiled():
    with pytest.raises(ValueError, match="read_text"):
        helpers.cuda("kernels/blur.cu")
