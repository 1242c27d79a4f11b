// From a graph to its execution. The one engine is for attention, and $EDDY_EMULATOR_NO_ENGINE takes it away.
#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "tests/cuda/emulator/cudnn_descriptor.h"
#include "tests/cuda/emulator/cudnn_handle.h"
#include "tests/cuda/emulator/memory.h"
#include "tests/cuda/emulator/op_graph.h"
#include "tests/cuda/emulator/stream.h"

namespace eddy::emulator {
namespace {

constexpr cudnnStatus_t kOk = CUDNN_STATUS_SUCCESS;
constexpr cudnnStatus_t kBad = CUDNN_STATUS_BAD_PARAM;

struct Engine {
  Element factors;
  int64_t workspace_bytes;
};

// Whether its rows, or its columns if it is transposed, are of a head's size, contiguous, and aligned to 16 bytes.
bool HoldsHeads(const GraphTensor& x) {
  const int along = x.strides[3] == 1 ? 3 : 2;
  for (int axis = 0; axis < 4; ++axis) {
    if (axis == along ? x.strides[axis] != 1 : x.strides[axis] % 8 != 0) return false;
  }
  return x.sizes[along] % 8 == 0 && x.sizes[along] <= 256 && x.alignment % 16 == 0;
}

// As the statistics and the lengths must be.
bool IsPackedColumn(const GraphTensor& x) {
  return x.strides[3] == 1 && x.sizes[3] == 1 && x.extent() == x.sizes[0] * x.sizes[1] * x.sizes[2];
}

// There is none for the backward that adds up dq in f32 with atomics, whose bits would vary.
std::optional<Engine> FindEngine(const OpGraph& graph) {
  if (std::getenv("EDDY_EMULATOR_NO_ENGINE") != nullptr) return std::nullopt;
  std::set<Element> halves;
  for (const auto& [uid, x] : graph.tensors) {
    if (x.is_virtual || x.is_by_value) continue;
    if (!(x.is_half() ? HoldsHeads(x) : IsPackedColumn(x))) return std::nullopt;
    if (x.is_half()) halves.insert(*ElementOf(x.type));
  }
  if (halves.size() != 1) return std::nullopt;
  std::vector<Index> products;
  for (const Descriptor::Part& operation : graph.operations) {
    if (operation->type == CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR) return Engine{*halves.begin(), 0};
    if (operation->type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
      products.push_back(GraphTensor((*operation)[CUDNN_ATTR_OPERATION_MATMUL_CDESC]).sizes);
  }
  if (products.size() == 2) return Engine{*halves.begin(), 16};
  const auto [batch, heads, queries, keys] = products.empty() ? Index() : products[0];
  if (products.size() != 5 || queries * keys == 1) return std::nullopt;
  const auto padded = [](int64_t length) { return (length + 127) / 128 * 128; };
  return Engine{*halves.begin(), batch * heads * padded(queries) * padded(keys) * 2};
}

cudnnHandle_t HandleOf(const Descriptor& graph) {
  return reinterpret_cast<cudnnHandle_t>(graph.Number(CUDNN_ATTR_OPERATIONGRAPH_HANDLE));
}

cudnnStatus_t FindResults(Descriptor& heuristics) {
  const Descriptor::Attribute graph = heuristics.attributes.at(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
  if (graph.parts[0]->type != CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR) return Reject(kBad, "that is not a graph");
  const std::optional<Engine> found = FindEngine(*OpGraph::Of(*graph.parts[0]));
  if (!found) return kOk;
  Descriptor engine = {CUDNN_BACKEND_ENGINE_DESCRIPTOR, true}, config = {CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, true};
  engine.attributes[CUDNN_ATTR_ENGINE_OPERATION_GRAPH] = graph;
  engine.attributes[CUDNN_ATTR_ENGINE_GLOBAL_INDEX].numbers = {0};
  engine.attributes[CUDNN_ATTR_ENGINE_NUMERICAL_NOTE].numbers = {CUDNN_NUMERICAL_NOTE_TENSOR_CORE};
  engine.attributes[CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE].numbers = {CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION};
  config.attributes[CUDNN_ATTR_ENGINECFG_ENGINE].parts = {std::make_shared<Descriptor>(engine)};
  config.attributes[CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE].numbers = {found->workspace_bytes};
  config.attributes[CUDNN_ATTR_ENGINECFG_SHARED_MEMORY_USED].numbers = {0};
  heuristics.attributes[CUDNN_ATTR_ENGINEHEUR_RESULTS].parts = {std::make_shared<Descriptor>(config)};
  return kOk;
}

const Descriptor& GraphOf(const Descriptor& plan) {
  return plan[CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG][CUDNN_ATTR_ENGINECFG_ENGINE][CUDNN_ATTR_ENGINE_OPERATION_GRAPH];
}

cudnnStatus_t Compile(const Call& call, Descriptor& plan) {
  const Descriptor& config = plan[CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG];
  if (config.type != CUDNN_BACKEND_ENGINECFG_DESCRIPTOR) return Reject(kBad, "that is not an engine's configuration");
  if (const cudnnStatus_t error = CheckCudnn(call, HandleOf(GraphOf(plan)))) return error;
  if (CheckUnsafeCall()) return CUDNN_STATUS_EXECUTION_FAILED;
  plan.attributes[CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE] = config.attributes.at(CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE);
  return kOk;
}

cudnnStatus_t Finalize(const Call& call, Descriptor& descriptor) {
  if (const cudnnStatus_t error = descriptor.CheckComplete()) return error;
  switch (descriptor.type) {
    case CUDNN_BACKEND_TENSOR_DESCRIPTOR:
      return CheckTensor(descriptor);
    case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR:
      return OpGraph::Of(descriptor) ? CheckCudnn(call, HandleOf(descriptor)) : kBad;
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR:
      return FindResults(descriptor);
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
      return Compile(call, descriptor);
    default:
      if (descriptor.attributes.empty()) return Reject(CUDNN_STATUS_NOT_SUPPORTED, "the descriptor is not emulated");
      return descriptor.Tensors(Use::kOutput).empty() ? kOk : CheckOperation(descriptor);
  }
}

// Null unless it is final and of that type.
std::shared_ptr<const Descriptor> FindFinal(cudnnBackendDescriptor_t handle, cudnnBackendDescriptorType_t type) {
  const auto descriptor = Handles<Descriptor>::Find(handle);
  return descriptor != nullptr && descriptor->is_final && descriptor->type == type ? descriptor : nullptr;
}

}  // namespace

extern "C" {

void cudnnGetLastErrorString(char* message, size_t room) { std::snprintf(message, room, "(from the emulator)"); }

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle) {
  const Call call(__func__);
  const auto descriptor = Handles<Descriptor>::Find(handle);
  if (descriptor == nullptr || descriptor->is_final) return Reject(kBad, "no such descriptor, or it is final");
  const cudnnStatus_t status = Finalize(call, *descriptor);
  descriptor->is_final = status == kOk;
  return status;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan_handle,
                                  cudnnBackendDescriptor_t pack_handle) {
  const Call call(__func__);
  if (const cudnnStatus_t error = CheckCudnn(call, handle)) return error;
  const auto plan = FindFinal(plan_handle, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  const auto pack = FindFinal(pack_handle, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  if (plan == nullptr || pack == nullptr) return Reject(kBad, "it needs a final plan and a final variant pack");
  if (const cudnnStatus_t error = CheckCudnn(call, HandleOf(GraphOf(*plan)))) return error;
  const OpGraph graph = *OpGraph::Of(GraphOf(*plan));
  const Engine engine = *FindEngine(graph);

  const std::vector<int64_t>& uids = pack->attributes.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS).numbers;
  const std::vector<int64_t>& pointers = pack->attributes.at(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).numbers;
  if (uids.size() != pointers.size()) return Reject(kBad, "the numbers of uids and of pointers differ");
  void* workspace = reinterpret_cast<void*>(pack->Number(CUDNN_ATTR_VARIANT_PACK_WORKSPACE));
  // The frontend puts floats of its own before it, and does not align what follows.
  std::vector<Operand> inputs, outputs = {Operand("workspace", workspace, engine.workspace_bytes, sizeof(float))};
  std::map<int64_t, void*> addresses;
  // These are read now, as a kernel's arguments are.
  const auto by_value = std::make_shared<std::map<int64_t, float>>();
  for (const auto& [uid, x] : graph.tensors) {
    if (x.is_virtual) continue;
    const auto found = std::ranges::find(uids, uid);
    void* start = found == uids.end() ? nullptr : reinterpret_cast<void*>(pointers[found - uids.begin()]);
    if (start == nullptr) return Reject(kBad, "tensor ", uid, " has no address");
    addresses[uid] = x.is_by_value ? &((*by_value)[uid] = *static_cast<float*>(start)) : start;
    if (x.is_by_value) continue;
    const bool is_output = graph.outputs.contains(uid);
    (is_output ? outputs : inputs)
        .emplace_back(is_output ? "output" : "input", start, x.extent() * (x.is_half() ? 2 : 4), x.alignment);
  }
  return EnqueueCudnn(handle, inputs, outputs, [graph, engine, workspace, addresses, by_value] {
    Count(kAttentionCalls);
    Poison(workspace, engine.workspace_bytes);
    graph.Run(addresses, engine.factors);
  });
}

}  // extern "C"
}  // namespace eddy::emulator
