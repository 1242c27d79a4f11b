#include "tests/cuda/emulator/grid.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "tests/cuda/emulator/call.h"
#include "tests/cuda/emulator/elements.h"
#include "tests/cuda/emulator/fiber.h"
#include "tests/cuda/emulator/memory.h"
#include "tests/cuda/emulator/prelude.h"

namespace eddy::emulator {
namespace {

constexpr unsigned kWarpSize = 32;
constexpr size_t kMostSharedBytes = 48 << 10;

enum class State { kReady, kAtBarrier, kAtWarpOp, kExited };

struct Thread {
  State state = State::kReady;
  char* stack = nullptr;
  void* context = nullptr;
  uint64_t offered = 0;  // To a shuffle.
  uint64_t received = 0;
  unsigned source_lane = 0;
};

struct Warp {
  unsigned lanes = 0;
  unsigned waiting = 0;
  unsigned exited = 0;
  WarpOp op = WarpOp::kSync;
};

// Visits each number below `size` once, in an order that depends on `random`.
class Permutation {
 public:
  Permutation(unsigned size, std::minstd_rand& random) : size_(size), at_(random() % size), step_(random() % size) {
    while (std::gcd(step_, size) != 1) ++step_;
  }

  unsigned Next() { return at_ = at_ + step_ >= size_ ? at_ + step_ - size_ : at_ + step_; }

 private:
  const unsigned size_;
  unsigned at_;
  unsigned step_;
};

struct Grid {
  const Module& module;
  const KernelEntry& entry;
  const unsigned blocks;
  const char* const parameters;
  std::minstd_rand random;
  std::vector<Thread> threads;

  unsigned block = 0;
  std::array<Warp, 32> warps;
  // Taken from the back, so that a warp gets as far ahead of the others as it can.
  std::vector<unsigned> ready;
  int barrier_line = 0;  // 0 when nobody waits at one.
  unsigned thread = 0;
  char* stack = nullptr;  // That of `thread`.
  void* scheduler = nullptr;
};

// Compiled code calls the built-ins with nothing that says which launch it belongs to.
Grid*& RunningGrid() {
  static Grid* grid = nullptr;
  return grid;
}

std::vector<char*>& SpareStacks() {
  static auto& stacks = *new std::vector<char*>;
  return stacks;
}

void Suspend(State state) {
  Grid& grid = *RunningGrid();
  Thread& thread = grid.threads[grid.thread];
  thread.state = state;
  SwitchContext(&thread.context, grid.scheduler);
}

// Ends the launch from inside one of its threads.
template <typename... Words>
[[noreturn, gnu::cold, gnu::noinline]] void Abort(CUresult error, const Words&... words) {
  const Grid& grid = *RunningGrid();
  Fault(error, "kernel ", grid.module.program.name, ", block ", grid.block, ", thread ", grid.thread, ": ", words...);
  Suspend(State::kExited);
  __builtin_unreachable();
}

void StartThread() {
  const Grid& grid = *RunningGrid();
  grid.entry.call(grid.entry.kernel, grid.parameters);
  Suspend(State::kExited);
}

void MakeReady(Grid& grid, unsigned first, unsigned count, State from) {
  Permutation order(count, grid.random);
  for (unsigned i = 0; i < count; ++i) {
    const unsigned index = first + order.Next();
    if (grid.threads[index].state != from) continue;
    grid.threads[index].state = State::kReady;
    grid.ready.push_back(index);
  }
}

void FinishWarpOpIfComplete(Grid& grid, unsigned index) {
  Warp& warp = grid.warps[index];
  if (warp.waiting == 0 || warp.waiting + (warp.op == WarpOp::kSync ? warp.exited : 0) != warp.lanes) return;
  Thread* lanes = &grid.threads[index * kWarpSize];
  for (Thread& lane : absl::MakeSpan(lanes, warp.lanes)) {
    lane.received = lane.source_lane < warp.lanes ? lanes[lane.source_lane].offered : kPoison;
  }
  warp.waiting = 0;
  MakeReady(grid, index * kWarpSize, warp.lanes, State::kAtWarpOp);
}

void Resume(Grid& grid, unsigned index) {
  Thread& thread = grid.threads[index];
  if (thread.stack == nullptr) {
    if (SpareStacks().empty()) SpareStacks().push_back(NewStack());
    thread.stack = SpareStacks().back();
    SpareStacks().pop_back();
    thread.context = NewContext(thread.stack, StartThread);
  }
  grid.thread = index;
  grid.stack = thread.stack;
  SwitchContext(&grid.scheduler, thread.context);
  if (thread.state == State::kExited) {
    SpareStacks().push_back(std::exchange(thread.stack, nullptr));
    ++grid.warps[index / kWarpSize].exited;
  }
  FinishWarpOpIfComplete(grid, index / kWarpSize);
}

void RunBlock(Grid& grid) {
  const unsigned count = grid.threads.size();
  for (const absl::Span<char> variable : grid.module.image->variables) Poison(variable.data(), variable.size());
  const auto warps = absl::MakeSpan(grid.warps.data(), (count + kWarpSize - 1) / kWarpSize);
  for (unsigned i = 0; i < warps.size(); ++i) warps[i] = {.lanes = std::min(kWarpSize, count - i * kWarpSize)};
  for (Thread& thread : grid.threads) thread.state = State::kAtBarrier;
  do {
    grid.barrier_line = 0;
    MakeReady(grid, 0, count, State::kAtBarrier);
    while (!grid.ready.empty()) {
      const unsigned next = grid.ready.back();
      grid.ready.pop_back();
      Resume(grid, next);
      if (StickyError() != CUDA_SUCCESS) return;
    }
    for (const Warp& warp : warps) {
      if (warp.waiting == 0) continue;
      return Fault(CUDA_ERROR_LAUNCH_FAILED, "kernel ", grid.module.program.name, ", block ", grid.block, ": only ",
                   warp.waiting, " threads of warp ", &warp - warps.data(), " reach a shuffle or __syncwarp");
    }
  } while (grid.barrier_line != 0);
}

void SyncThreads(int line) {
  Grid& grid = *RunningGrid();
  if (grid.barrier_line != 0 && grid.barrier_line != line) {
    Abort(CUDA_ERROR_LAUNCH_FAILED, "threads wait at different barriers, on lines ", grid.barrier_line, " and ", line);
  }
  grid.barrier_line = line;
  Suspend(State::kAtBarrier);
}

unsigned SourceLane(WarpOp op, unsigned lane, unsigned operand, unsigned width) {
  const unsigned first = lane & ~(width - 1);
  operand %= kWarpSize;
  if (op == WarpOp::kIndex) return first + operand % width;
  if (op == WarpOp::kUp) return lane >= first + operand ? lane - operand : lane;
  const unsigned source = op == WarpOp::kXor ? lane ^ operand : lane + operand;
  return source < first + width ? source : lane;
}

uint64_t Shuffle(WarpOp op, unsigned mask, uint64_t bits, unsigned operand, unsigned width) {
  Grid& grid = *RunningGrid();
  Warp& warp = grid.warps[grid.thread / kWarpSize];
  if (mask != ~0u) Abort(CUDA_ERROR_LAUNCH_FAILED, "only the full mask is emulated");
  if (width > kWarpSize || !std::has_single_bit(width)) Abort(CUDA_ERROR_LAUNCH_FAILED, "a shuffle of width ", width);
  if (warp.waiting++ != 0 && warp.op != op) Abort(CUDA_ERROR_LAUNCH_FAILED, "a warp waits at different shuffles");
  warp.op = op;
  Thread& thread = grid.threads[grid.thread];
  thread.offered = bits;
  thread.source_lane = SourceLane(op, grid.thread % kWarpSize, operand, width);
  Suspend(State::kAtWarpOp);
  return thread.received;
}

bool Holds(absl::Span<const char> range, const void* start, size_t bytes) {
  const size_t offset = reinterpret_cast<uintptr_t>(start) - reinterpret_cast<uintptr_t>(range.data());
  return offset <= range.size() && bytes <= range.size() - offset;
}

[[gnu::noinline]] void AbortAsMisaligned(const void* start, size_t bytes, size_t alignment) {
  Abort(CUDA_ERROR_MISALIGNED_ADDRESS, "an access is misaligned for a type that needs ", alignment, ": ",
        DescribeRange(reinterpret_cast<uintptr_t>(start), bytes));
}

enum Access : bool { kLoad, kStore };

[[gnu::noinline]] void CheckNonlocalAccess(const void* start, size_t bytes, Access access) {
  const auto address = reinterpret_cast<uintptr_t>(start);
  if (Exists(address, bytes) || bytes == 0) return;
  const Image& image = *RunningGrid()->module.image;
  for (const absl::Span<char> variable : image.variables) {
    if (Holds(variable, start, bytes)) return;
  }
  if ((access == kLoad && Holds(image.constants, start, bytes)) || IsPinned(address, bytes)) return;
  Abort(CUDA_ERROR_ILLEGAL_ADDRESS, access == kStore ? "a store of " : "a load of ",
        Holds(image.mapping, start, 0) ? absl::StrCat(bytes, " bytes out of bounds of shared memory")
                                       : DescribeRange(address, bytes));
}

template <Access kAccess>
void Check(const void* start, size_t bytes, size_t alignment) {
  if ((reinterpret_cast<uintptr_t>(start) & (alignment - 1)) != 0) AbortAsMisaligned(start, bytes, alignment);
  if (!Holds({RunningGrid()->stack, kStackBytes}, start, bytes)) CheckNonlocalAccess(start, bytes, kAccess);
}

uint64_t& AtomicCell(uint64_t* cell) {
  Check<kStore>(cell, sizeof(*cell), sizeof(*cell));
  return *cell;
}

uint64_t AtomicCas(uint64_t* cell, uint64_t expected, uint64_t value) {
  return AtomicCell(cell) == expected ? std::exchange(*cell, value) : *cell;
}

uint64_t AtomicMin(uint64_t* cell, uint64_t value) { return std::exchange(*cell, std::min(AtomicCell(cell), value)); }

float NarrowTowardZero(double x) {
  const float nearest = static_cast<float>(x);
  return std::fabs(nearest) > std::fabs(x) ? std::nextafter(nearest, 0.0f) : nearest;
}

template <typename To, typename From>
To Reinterpret(From x) {
  return std::bit_cast<To>(x);
}

template <typename Function>
void* Erase(Function function) {
  return reinterpret_cast<void*>(+function);
}

}  // namespace

void RunGrid(Module& module, unsigned blocks, unsigned threads, std::string_view parameters) {
  const auto& entry = *static_cast<const KernelEntry*>(module.image->symbol);
  const std::string& name = module.program.name;
  size_t shared_bytes = 0;
  for (const absl::Span<char> variable : module.image->variables) shared_bytes += variable.size();
  // The real driver refuses these at the launch, when the emulator has not yet compiled the kernel.
  constexpr CUresult kRefused = CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
  if (parameters.size() != entry.parameter_bytes) {
    return Fault(kRefused, "kernel ", name, " takes ", entry.parameter_bytes, " bytes of parameters, but got ",
                 parameters.size());
  }
  if (threads > entry.launch_bound) {
    return Fault(kRefused, "kernel ", name, " has ", threads, " threads, past its bound of ", entry.launch_bound);
  }
  if (shared_bytes > kMostSharedBytes) {
    return Fault(kRefused, "kernel ", name, " has ", shared_bytes, " bytes of static shared memory");
  }

  struct alignas(256) Chunk {
    char bytes[256];
  };
  std::vector<Chunk> aligned(parameters.size() / sizeof(Chunk) + 1);
  std::memcpy(aligned.data(), parameters.data(), parameters.size());
  Grid grid{module,
            entry,
            blocks,
            reinterpret_cast<char*>(aligned.data()),
            std::minstd_rand(++module.runs),
            std::vector<Thread>(threads)};
  RunningGrid() = &grid;
  Permutation order(blocks, grid.random);
  for (unsigned i = 0; i < blocks && StickyError() == CUDA_SUCCESS; ++i) {
    grid.block = order.Next();
    RunBlock(grid);
  }
  RunningGrid() = nullptr;
}

void* FindBuiltIn(const char* name) {
  static const auto& built_ins = *new absl::flat_hash_map<std::string_view, void*>{
      {"__eddy_thread", Erase([] { return RunningGrid()->thread; })},
      {"__eddy_block", Erase([] { return RunningGrid()->block; })},
      {"__eddy_threads", Erase([]() -> unsigned { return RunningGrid()->threads.size(); })},
      {"__eddy_blocks", Erase([] { return RunningGrid()->blocks; })},
      {"__eddy_shuffle", Erase(Shuffle)},
      {"__syncthreads", Erase(SyncThreads)},
      {"__syncwarp", Erase([](unsigned mask) { Shuffle(WarpOp::kSync, mask, 0, 0, kWarpSize); })},
      {"atomicCAS", Erase(AtomicCas)},
      {"atomicMin", Erase(AtomicMin)},
      {"__float_as_uint", Erase(Reinterpret<uint32_t, float>)},
      {"__uint_as_float", Erase(Reinterpret<float, uint32_t>)},
      {"__double_as_longlong", Erase(Reinterpret<int64_t, double>)},
      {"__longlong_as_double", Erase(Reinterpret<double, int64_t>)},
      {"__double2float_rz", Erase(NarrowTowardZero)},
      {"HalfToFloat", Erase(HalfToFloat)},
      {"FloatToHalf", Erase(FloatToHalf)},
      {"FloatToBFloat", Erase(FloatToBFloat)},
      {"__eddy_load", Erase(Check<kLoad>)},
      {"__eddy_store", Erase(Check<kStore>)},
      {"__ubsan_handle_divrem_overflow_minimal_abort",
       Erase([] { Abort(CUDA_ERROR_LAUNCH_FAILED, "an integer is divided by zero"); })},
      {"__ubsan_handle_missing_return_minimal",
       Erase([] { Abort(CUDA_ERROR_LAUNCH_FAILED, "a function ends without returning a value"); })},
  };
  if (const auto found = built_ins.find(name); found != built_ins.end()) return found->second;
  static void* const math = dlopen("libm.so.6", RTLD_NOW);
  static void* const wide_integers = dlopen("libgcc_s.so.1", RTLD_NOW);
  void* function = dlsym(math, name);
  return function != nullptr ? function : dlsym(wide_integers, name);
}

}  // namespace eddy::emulator
