// Replays the batches that a loop repeats, as CUDA graphs.
//
// The host still steps through every trip, which keeps tapes, counters and checks as they are on any device. Batches
// with the same commands and grids share a graph. Its kernels read their arguments from a table, which one copy fills
// before a replay, so addresses and scalars may change freely. A library's addresses are fixed in the graph: an operand
// that has been seen to move is copied through a fixed place if it is small, and otherwise gets a graph for each
// address.
#ifndef EDDY_KERNELS_CUDA_GRAPHS_H_
#define EDDY_KERNELS_CUDA_GRAPHS_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "kernels/cuda/batch.h"
#include "kernels/cuda/pinned_ring.h"
#include "kernels/device.h"

namespace eddy::kernels::cuda {

// For one stream, which must be idle when this is destroyed.
class Graphs {
 public:
  // No batch may have more, apart from what its last command adds.
  static constexpr size_t kMostCommands = 256, kMostWords = 8192;

  Graphs(Handles& handles, PinnedRing& ring, Modules& modules, const Module& copy_bytes)
      : handles_(handles), gpu_(handles.gpu()), ring_(ring), modules_(modules), copy_bytes_(copy_bytes) {}
  ~Graphs();

  // Returns false, and does nothing, if the batch has no graph yet. A replay gives the bits that Batch::Issue would.
  absl::StatusOr<bool> Replay(const Batch& batch, Tier tier);

 private:
  struct Graph {
    explicit Graph(const Gpu& gpu) : executable(gpu.api.cuGraphExecDestroy) {}

    // The modules and the library calls within it.
    std::vector<std::shared_ptr<const void>> parts;
    Owned<CUgraphExec> executable;
    // Of each library operand: where it has always been, or null once it has moved.
    std::vector<char*> addresses;
    // Since it was last out of date.
    int sightings = 0;
    int captures = 0;
    uint64_t last_use = 0;
  };

  Graph& Find(const Batch& batch);
  absl::Status Reserve(char*& memory, size_t bytes);
  absl::Status Stage(const Batch& batch, const Graph& graph);
  absl::StatusOr<bool> HasModules(Tier tier);
  absl::Status Capture(Graph& graph);

  Handles& handles_;
  const Gpu& gpu_;
  PinnedRing& ring_;
  Modules& modules_;
  const Module& copy_bytes_;
  absl::flat_hash_map<std::vector<uint64_t>, std::unique_ptr<Graph>> by_signature_;
  uint64_t clock_ = 0;
  char* table_ = nullptr;
  char* stage_ = nullptr;
  // Of the batch at hand. The second has the copies through the stage as well.
  std::vector<uint64_t> signature_;
  Batch staged_;
};

}  // namespace eddy::kernels::cuda

#endif  // EDDY_KERNELS_CUDA_GRAPHS_H_
