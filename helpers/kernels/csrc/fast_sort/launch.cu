// The host's part: lay out the scratch memory, and launch the kernels. The launches depend on the
// sizes and the plan alone, so a graph can replay them.

#include <map>
#include <stdexcept>

#include "finish.cuh"
#include "interface.h"
#include "sample.cuh"
#include "short_rows.cuh"
#include "split.cuh"
#if WITH_INDICES
#include "select.cuh"
#include "warp_select.cuh"
#endif
#if WITH_RADIX_SORT
#include "radix.cuh"
#endif

static void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

static void require(bool condition, const char* problem) {
  if (!condition) throw std::invalid_argument(problem);
}

// Hands out the workspace. From a null one, it only adds up the bytes.
struct Arena {
  uintptr_t start;
  size_t bytes = 0;

  explicit Arena(void* workspace) : start(reinterpret_cast<uintptr_t>(workspace)) {}

  template <typename T>
  T* take(size_t count) {
    T* taken = reinterpret_cast<T*>(start + bytes);
    bytes += (count * sizeof(T) + 255) / 256 * 256;
    return taken;
  }

  Array array(size_t count, void* low) {
    return {static_cast<Array::Low*>(low), take<u32>(Array::WIDE * count)};
  }
  Array array(size_t count) { return array(count, take<Array::Low>(count)); }
};

// The levels of a plan, and where their tables lie in the workspace.
struct Layout {
  std::vector<Level> levels;
  Array borrowed;  // holds keys until the finish, in the result's memory if that has room

  Layout(int64_t rows, int64_t length, int64_t keep, const Plan& plan, Arena& arena, void* result) {
    int64_t n = rows * length, segments = rows;
    require(n >= 1 && n <= INT32_MAX && !plan.empty() && plan.size() % 3 == 0,
            "this plan cannot sort so many keys");
    Array spare = arena.array(n);
    bool same_size = sizeof(Array::Low) == (WITH_INDICES ? sizeof(int64_t) : sizeof(Bits));
    borrowed = same_size && keep == length ? arena.array(n, result) : arena.array(n);
    for (size_t i = 0; i < plan.size(); i += 3) {
      for (int j = 0; j < 3; j++)
        require(plan[i + j] >= 1 && plan[i + j] <= (j ? CAPACITY : MAX_BUCKETS),
                "a level's fanout, samples or tile is out of range");
      Level level{u32(plan[i]), u32(plan[i + 1]), u32(plan[i + 2])};
      int64_t slots = n / level.tile + segments, offsets = (level.fanout + 1) * slots;
      require(offsets <= UINT32_MAX, "the plan has too many tiles");
      level.slots = slots;
      // Keys go back and forth between the two arrays, so that the finish reads from `spare`.
      level.keys = (plan.size() - i) / 3 % 2 ? spare : borrowed;
      level.offsets = arena.take<u16>(offsets);
      level.jobs = arena.take<Job>(i ? slots : 0);
      segments *= level.fanout;
      level.splitters = arena.take<Key>(segments);
      level.buckets = arena.take<Bucket>(segments);
      levels.push_back(level);
    }
  }
};

// When a kernel starts.
//   IN_TURN  After the kernel ahead of it has ended. The first kernel of a call must wait like
//            this, because the caller's kernels may still be writing the keys.
//   EARLY    Perhaps before the kernel ahead of it ends (programmatic dependent launch).
//   ALONE    In turn, and with shared memory for only one block on each SM, which leaves much L1
//            cache for scattered loads. This is for the kernels that sample. Started early, their
//            few blocks would crowd onto the first SMs to fall idle.
enum Start { IN_TURN, EARLY, ALONE };

// Sets a kernel's attributes on a device, and returns whether the kernel can start early there.
static bool configure(const void* kernel, int device, int bytes, Start start) {
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
  if (start == ALONE) {
    int shared_per_sm;
    check(cudaDeviceGetAttribute(&shared_per_sm, cudaDevAttrMaxSharedMemoryPerMultiprocessor,
                                 device));
    int percent = 100 * (bytes + 2048) / shared_per_sm + 1;
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout, percent));
  }
  // Code for an older card has no way to wait for the kernel ahead, even on a card that has.
  cudaFuncAttributes compiled;
  check(cudaFuncGetAttributes(&compiled, kernel));
  return compiled.ptxVersion >= 90;
}

// What `configure` returned, for each kernel and device. Each thread has its own, to need no lock.
static thread_local std::map<std::pair<const void*, int>, bool> can_start_early;

struct Launcher {
  cudaStream_t stream;
  int device;

  explicit Launcher(cudaStream_t stream) : stream(stream) { check(cudaGetDevice(&device)); }

  template <typename... Arguments>
  void operator()(void (*kernel)(Arguments...), u32 blocks, Start start, Arguments... arguments) {
    in_shape<sizeof(Shared)>(kernel, blocks, THREADS, start, arguments...);
  }

  template <int bytes, typename... Arguments>
  void in_shape(void (*kernel)(Arguments...), u32 blocks, u32 threads, Start start,
                Arguments... arguments) {
    std::pair key{reinterpret_cast<const void*>(kernel), device};
    if (!can_start_early.count(key))
      can_start_early.emplace(key, configure(key.first, device, bytes, start));
    cudaLaunchAttribute overlap{cudaLaunchAttributeProgrammaticStreamSerialization};
    overlap.val.programmaticStreamSerializationAllowed = 1;
    bool overlaps = start == EARLY && can_start_early[key];
    cudaLaunchConfig_t config{blocks, threads, bytes, stream, &overlap, overlaps};
    check(cudaLaunchKernelEx(&config, kernel, arguments...));
  }
};

static Output output_of(const Task& task) {
  Codec codec(task.is_signed, task.fraction_bits, task.descending, task.length);
  Input input{static_cast<const Bits*>(task.elements), codec};
  return {static_cast<Bits*>(task.values), task.indices, input, u32(task.step)};
}

void sort_short_rows(const Task& task, const Plan& plan, const Allocate&) {
  int64_t rows_each = plan.at(0);
  require(rows_each * task.length <= CAPACITY, "this plan cannot sort so many keys");
  Launcher(task.stream)(sort_rows, (task.rows + rows_each - 1) / rows_each, IN_TURN,
                        output_of(task), u32(task.rows), u32(rows_each), u32(task.length),
                        u32(task.keep));
}

int64_t sort_workspace(int64_t rows, int64_t length, int64_t keep, const Plan& plan) {
  Arena arena(nullptr);
  Layout(rows, length, keep, plan, arena, nullptr);
  return arena.bytes;
}

// A sample and a split for each level, and then the finish.
void sample_sort(const Task& task, const Plan& plan, const Allocate& allocate) {
  Arena arena(allocate(sort_workspace(task.rows, task.length, task.keep, plan)));
  Layout layout(task.rows, task.length, task.keep, plan, arena,
                WITH_INDICES ? task.indices : task.values);
  Launcher launch(task.stream);
  Output out = output_of(task);
  u32 length = task.length, keep = task.keep, segments = task.rows;

  const Level* parent = nullptr;
  for (const Level& level : layout.levels) {
    auto deep_enough = [&](auto six, auto seven, auto eight) {
      return level.fanout <= 64 ? six : level.fanout <= 128 ? seven : eight;
    };
    if (parent) {
      // Only the last level may drop buckets: a level needs all its segments to fill its `jobs`.
      bool last = &level == &layout.levels.back();
      launch(sample_bucket, segments, ALONE, *parent, level, length, last ? keep : length);
      launch(deep_enough(split_again<6>, split_again<7>, split_again<8>), level.slots, EARLY,
             *parent, level);
    } else {
      u32 tiles = (length + level.tile - 1) / level.tile;
      launch(sample_input, segments, ALONE, out.row, length, tiles, level);
      launch(deep_enough(split_input<6>, split_input<7>, split_input<8>), segments * tiles, EARLY,
             out.row, length, tiles, level);
    }
    segments *= level.fanout;
    parent = &level;
  }
  launch(finish, segments, EARLY, *parent, layout.borrowed, out, length, keep);
}

#if WITH_INDICES
static Selection lay_out(int64_t rows, const Plan& plan, Arena& arena) {
  require(plan.size() == 3 && plan[0] >= 1 && plan[0] <= ITEMS && plan[1] >= 0 && plan[2] >= 0,
          "a selection's samples, rank or room is out of range");
  return {u32(plan[0]),          u32(plan[1]),          u32(plan[2]),
          arena.take<Key>(rows), arena.take<u32>(rows), arena.array(rows * plan[2])};
}

void select_first(const Task& task, const Plan& plan, const Allocate& allocate) {
  require(3 * task.keep <= CAPACITY, "a block cannot select so many keys");
  Arena needed(nullptr);
  lay_out(task.rows, plan, needed);
  Arena arena(allocate(needed.bytes));
  Selection selection = lay_out(task.rows, plan, arena);
  Launcher launch(task.stream);
  Output out = output_of(task);
  u32 length = task.length, tiles = (length + FILTER_TILE - 1) / FILTER_TILE;
  launch(pick_threshold, task.rows, IN_TURN, out.row, length, selection);
  launch.in_shape<0>(filter, task.rows * tiles, FILTER_THREADS, EARLY, out.row, length, tiles,
                     selection);
  launch(choose_best, task.rows, EARLY, out, length, u32(task.keep), selection);
}

void warp_select(const Task& task, const Plan&, const Allocate&) {
  u32 parts = (task.length + WARP_KEYS - 1) / WARP_KEYS, rows_each = parts > 1 ? 1 : WARP_ROWS;
  require(parts <= MOST_PARTS && task.keep <= 32, "warps cannot select so many keys");
  Launcher(task.stream).in_shape<0>(select_by_warps, (task.rows + rows_each - 1) / rows_each,
                                    32 * parts * rows_each, IN_TURN, output_of(task),
                                    u32(task.rows), u32(task.length), u32(task.keep), parts);
}
#endif

#if WITH_RADIX_SORT
static RadixSort lay_out(const Task& task, Arena& arena) {
  size_t counts = task.rows * Tile<PASSES - 1>::in_a_row(task.length) * DIGITS;  // the most
  size_t spare = PASSES > 1 ? task.rows * task.length : 0;
  return {output_of(task),
          u32(task.length),
          arena.take<u32>(counts),
          arena.take<u32>(counts / CHUNK + 1),
          arena.take<u32>(1),
          arena.take<Bits>(spare),
          arena.take<u32>(spare)};
}

template <int PASS>
static void radix_pass(Launcher& launch, const RadixSort& sort, u32 rows) {
  static_assert(sizeof(ScatterShared<PASS>) <= sizeof(Shared), "two blocks have to fit on an SM");
  u32 tiles = rows * Tile<PASS>::in_a_row(sort.length), counts = tiles * DIGITS;
  launch.in_shape<0>(count_digits<PASS>, tiles, THREADS, PASS ? EARLY : IN_TURN, sort);
  launch.in_shape<0>(scan_counts, (counts + CHUNK - 1) / CHUNK, THREADS, EARLY, sort, counts);
  launch.in_shape<sizeof(ScatterShared<PASS>)>(scatter_digits<PASS>, tiles, THREADS, EARLY, sort);
}

void radix_sort(const Task& task, const Plan&, const Allocate& allocate) {
  require(task.keep == task.length && task.rows * task.length <= INT32_MAX,
          "the radix sort cannot sort these keys");
  Arena needed(nullptr);
  lay_out(task, needed);
  Arena arena(allocate(needed.bytes));
  RadixSort sort = lay_out(task, arena);
  Launcher launch(task.stream);
  radix_pass<0>(launch, sort, task.rows);
  if constexpr (PASSES == 2) radix_pass<PASSES - 1>(launch, sort, task.rows);
}
#endif
