#include "kernels/cuda/graphs.h"

#include <algorithm>

#include "absl/log/log.h"
#include "core/ir/error.h"
#include "kernels/cuda/copy_bytes.h"

namespace eddy::kernels::cuda {
namespace {

// None of these thresholds has been tuned on a GPU. A replay is a copy and a launch, so it costs a few launches.
constexpr size_t kFewestCommands = 6;
constexpr int kSightingsBeforeCapture = 4;
constexpr size_t kMostGraphs = 256;
// After so many, no small operand is trusted to stay where it is.
constexpr int kMostHopefulCaptures = 2;
constexpr int kFailed = -1;

constexpr int64_t kLargestStaged = 512 << 10;
constexpr size_t kStageBytes = LibraryCall::kMostOperands * kLargestStaged;
// Each operand may be copied both ways. The last command may have as many words as any kernel can.
constexpr size_t kTableBytes = Graphs::kMostWords * sizeof(uint64_t) + (32 << 10) +
                               (Graphs::kMostCommands + 1) * 2 * LibraryCall::kMostOperands * sizeof(ByteCopy);

}  // namespace

Graphs::~Graphs() {
  for (const char* memory : {table_, stage_}) {
    if (memory != nullptr) gpu_.api.cuMemFreeAsync(DevicePointer(memory), handles_.stream());
  }
}

Graphs::Graph& Graphs::Find(const Batch& batch) {
  signature_.clear();
  for (const Batch::Command& command : batch.commands) {
    signature_.push_back(command.call != nullptr ? command.call->identity() : command.module->identity());
    signature_.push_back(command.blocks);
  }
  for (const LibraryCall::Operand& operand : batch.operands)
    signature_.push_back(operand.bytes > kLargestStaged ? DevicePointer(operand.address) : operand.bytes);
  auto found = by_signature_.find(signature_);
  if (found == by_signature_.end()) {
    if (by_signature_.size() >= kMostGraphs)
      by_signature_.erase(
          std::ranges::min_element(by_signature_, {}, [](auto& entry) { return entry.second->last_use; }));
    found = by_signature_.emplace(signature_, std::make_unique<Graph>(gpu_)).first;
    for (const LibraryCall::Operand& operand : batch.operands) found->second->addresses.push_back(operand.address);
  }

  Graph& graph = *found->second;
  graph.last_use = ++clock_;
  for (size_t i = 0; i < batch.operands.size(); ++i) {
    if (graph.addresses[i] == nullptr || graph.addresses[i] == batch.operands[i].address) continue;
    graph.addresses[i] = nullptr;
    if (graph.executable == nullptr) continue;
    graph.executable.Reset();
    graph.sightings = 0;
  }
  if (graph.executable == nullptr && graph.captures >= kMostHopefulCaptures) {
    for (size_t i = 0; i < batch.operands.size(); ++i) {
      if (batch.operands[i].bytes <= kLargestStaged) graph.addresses[i] = nullptr;
    }
  }
  graph.sightings = std::min(graph.sightings + 1, kSightingsBeforeCapture);
  return graph;
}

absl::Status Graphs::Reserve(char*& memory, size_t bytes) {
  if (memory != nullptr) return absl::OkStatus();
  CUdeviceptr address = 0;
  EDDY_RETURN_IF_ERROR(EDDY_CUDA(gpu_, cuMemAllocFromPoolAsync, &address, bytes, gpu_.pool(), handles_.stream()));
  memory = reinterpret_cast<char*>(address);
  return absl::OkStatus();
}

absl::Status Graphs::Stage(const Batch& batch, const Graph& graph) {
  staged_.Clear();
  for (const Batch::Command& command : batch.commands) {
    if (command.call == nullptr) {
      staged_.Add(*command.module, command.blocks,
                  absl::MakeConstSpan(batch.words).subspan(command.first, command.count));
      continue;
    }
    absl::InlinedVector<LibraryCall::Operand, LibraryCall::kMostOperands> operands;
    absl::InlinedVector<ByteCopy, LibraryCall::kMostOperands> in, out;
    for (uint32_t i = 0; i < command.count; ++i) {
      LibraryCall::Operand& operand = operands.emplace_back(batch.operands[command.first + i]);
      if (graph.addresses[command.first + i] != nullptr || operand.bytes == 0) continue;
      EDDY_RETURN_IF_ERROR(Reserve(stage_, kStageBytes));
      char* place = stage_ + i * kLargestStaged;
      if (operand.is_read) in.push_back({operand.address, place, operand.bytes});
      if (operand.is_written) out.push_back({place, operand.address, operand.bytes});
      operand.address = place;
    }
    AddCopies(copy_bytes_, in, staged_);
    staged_.Add(*command.call, operands);
    AddCopies(copy_bytes_, out, staged_);
  }
  return Reserve(table_, kTableBytes);
}

absl::StatusOr<bool> Graphs::HasModules(Tier tier) {
  bool has_all = true;
  for (const Batch::Command& command : staged_.commands) {
    if (command.module == nullptr || command.module->Loaded(Passing::kByTable) != nullptr) continue;
    modules_.Request(*command.module, Passing::kByTable);
    has_all = false;
  }
  if (tier != Tier::kCompiled) return has_all;
  for (const Batch::Command& command : staged_.commands) {
    if (command.module != nullptr) EDDY_RETURN_IF_ERROR(command.module->Load(Passing::kByTable).status());
  }
  return true;
}

// The same calls have been made outside a capture before, so the libraries have loaded what they need.
absl::Status Graphs::Capture(Graph& graph) {
  Owned<CUgraph> captured(gpu_.api.cuGraphDestroy);
  EDDY_RETURN_IF_ERROR(EDDY_CUDA(gpu_, cuStreamBeginCapture, handles_.stream(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  absl::Status status = staged_.Issue(handles_, reinterpret_cast<const uint64_t*>(table_));
  status.Update(EDDY_CUDA(gpu_, cuStreamEndCapture, handles_.stream(), captured.out()));
  EDDY_RETURN_IF_ERROR(status);
  EDDY_RETURN_IF_ERROR(EDDY_CUDA(gpu_, cuGraphInstantiate, graph.executable.out(), captured, 0));
  graph.parts.clear();
  for (const Batch::Command& command : staged_.commands) {
    if (command.module != nullptr) graph.parts.push_back(command.module->shared_from_this());
    if (command.call != nullptr) graph.parts.push_back(command.call->shared_from_this());
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> Graphs::Replay(const Batch& batch, Tier tier) {
  if (tier == Tier::kInterpreted || batch.commands.size() < kFewestCommands) return false;
  Graph& graph = Find(batch);
  if (graph.captures == kFailed || graph.sightings < (tier == Tier::kCompiled ? 2 : kSightingsBeforeCapture))
    return false;
  // Without memory for a graph, the batch can still be launched.
  if (!Stage(batch, graph).ok()) return false;
  if (graph.executable == nullptr) {
    EDDY_ASSIGN_OR_RETURN(const bool has_modules, HasModules(tier));
    if (!has_modules) return false;
    if (const absl::Status status = Capture(graph); !status.ok()) {
      LOG_FIRST_N(WARNING, 10) << "a loop runs without a CUDA graph: " << status.message();
      graph.captures = kFailed;
      return false;
    }
    ++graph.captures;
  }
  const auto* words = reinterpret_cast<const char*>(staged_.words.data());
  EDDY_RETURN_IF_ERROR(ring_.Upload({words, staged_.words.size() * sizeof(uint64_t)}, table_));
  EDDY_RETURN_IF_ERROR(EDDY_CUDA(gpu_, cuGraphLaunch, graph.executable, handles_.stream()));
  return true;
}

}  // namespace eddy::kernels::cuda
