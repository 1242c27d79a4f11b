// The one file that uses NVIDIA's cudnn-frontend, which knows the graphs of ops that cuDNN's engines recognise.
#include "kernels/cuda/cudnn_attention.h"

#include <cudnn_frontend.h>

#include <exception>
#include <unordered_map>
#include <vector>

#include "absl/log/log.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "core/ir/error.h"

// The frontend looks cuDNN's functions up here. It would also load libcudart, from wherever the system has one, but
// only to ask for the architecture, which it is told, or for what nothing here uses.
void* cudnn_frontend::cudnn_dlhandle = nullptr;

namespace eddy::kernels::cuda {
namespace {

namespace fe = cudnn_frontend;
using Node = std::shared_ptr<fe::graph::Tensor_attributes>;

int64_t UidOf(int operand) { return operand + 1; }

fe::DataType_t TypeOf(ir::DType dtype) {
  using enum ir::DType;
  return dtype == kF16    ? fe::DataType_t::HALF
         : dtype == kBF16 ? fe::DataType_t::BFLOAT16
         : dtype == kF32  ? fe::DataType_t::FLOAT
                          : fe::DataType_t::INT32;
}

void Describe(absl::Span<const Tensor> operands, float scale, bool is_causal, fe::graph::Graph& graph) {
  const auto describe = [&](Node node, AttentionOperand operand) {
    const Tensor& x = operands[operand];
    node->set_uid(UidOf(operand)).set_data_type(TypeOf(x.dtype));
    node->set_dim({x.shape.begin(), x.shape.end()}).set_stride({x.strides.begin(), x.strides.end()});
    return node;
  };
  const auto input = [&](AttentionOperand operand) { return describe(graph.tensor({}), operand); };
  const auto output = [&](const Node& node, AttentionOperand operand) { describe(node, operand)->set_output(true); };

  graph.set_io_data_type(TypeOf(operands[kQ].dtype));
  graph.set_intermediate_data_type(fe::DataType_t::FLOAT).set_compute_data_type(fe::DataType_t::FLOAT);
  if (operands.size() <= kDy) {
    fe::graph::SDPA_attributes settings;
    settings.set_generate_stats(true).set_attn_scale(scale).set_causal_mask(is_causal);
    const auto [y, sums] = graph.sdpa(input(kQ), input(kK), input(kV), settings);
    output(y, kY);
    output(sums, kSums);
    return;
  }
  fe::graph::SDPA_backward_attributes settings;
  settings.set_deterministic_algorithm(true).set_attn_scale(scale).set_causal_mask(is_causal);
  if (operands.size() > kKeyCounts)
    settings.set_padding_mask(true).set_seq_len_q(input(kQueryCounts)).set_seq_len_kv(input(kKeyCounts));
  const auto [dq, dk, dv] =
      graph.sdpa_backward(input(kQ), input(kK), input(kV), input(kY), input(kDy), input(kSums), settings);
  output(dq, kDq);
  output(dk, kDk);
  output(dv, kDv);
}

// Runs a step of the frontend's, which fails now by its result and now by an exception.
template <typename Step>
absl::Status Try(absl::StatusCode code, Step step) {
  try {
    fe::error_t error = step();
    return error.is_good() ? absl::OkStatus() : absl::Status(code, absl::StrCat("cuDNN: ", error.get_message()));
  } catch (const std::exception& exception) {
    return {code, absl::StrCat("cuDNN: ", exception.what())};
  }
}

fe::error_t ChooseEngine(fe::graph::Graph& graph, int architecture, bool is_gradient) {
  if (fe::error_t error = graph.create_execution_plans({fe::HeurMode_t::A}); error.is_bad()) return error;
  // On Hopper and on Blackwell's data centre GPUs, NVIDIA promises that to ask for determinism is enough.
  if (is_gradient && architecture / 10 != 9 && architecture / 10 != 10)
    graph.deselect_numeric_notes({fe::NumericalNote_t::NONDETERMINISTIC});
  if (fe::error_t error = graph.check_support(); error.is_bad()) return error;
  return graph.build_plans(fe::BuildPlanPolicy_t::HEURISTICS_CHOICE);
}

class AttentionCall final : public LibraryCall {
 public:
  explicit AttentionCall(std::shared_ptr<const void> planner) : planner_(std::move(planner)) {}

  absl::Status Plan(cudnnHandle_t handle, int architecture, absl::Span<const Tensor> operands, float scale,
                    bool is_causal) {
    return Try(absl::StatusCode::kUnimplemented, [&] {
      absl::MutexLock lock(mutex_);
      fe::graph::Graph& graph = graph_;
      graph.set_sm_version(architecture);
      Describe(operands, scale, is_causal, graph);
      fe::error_t error = graph.validate();
      if (error.is_good()) error = graph.build_operation_graph(handle);
      if (error.is_good()) error = ChooseEngine(graph, architecture, operands.size() > kDy);
      return error.is_good() ? graph.get_workspace_size(workspace_bytes_) : error;
    });
  }

  absl::Status Run(Handles& handles, absl::Span<char* const> addresses) const override {
    EDDY_ASSIGN_OR_RETURN(const cudnnHandle_t handle, handles.cudnn());
    std::unordered_map<int64_t, void*> by_uid;
    for (int i = 0; i + 1 < std::ssize(addresses); ++i) by_uid[UidOf(i)] = addresses[i];
    return Try(absl::StatusCode::kInternal, [&] {
      // cuDNN does not promise that two threads may execute one plan at once.
      absl::MutexLock lock(mutex_);
      return graph_.execute(handle, by_uid, addresses.back());
    });
  }

 private:
  const std::shared_ptr<const void> planner_;
  mutable absl::Mutex mutex_;
  fe::graph::Graph graph_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

// A plan refers to the handle that it was made with. A lane's would not do, as that goes when the server is idle.
struct CudnnAttention::Planner {
  explicit Planner(const Gpu& gpu) : gpu(gpu), handle(gpu.api.cudnnDestroy) {}

  const Gpu& gpu;
  absl::Mutex mutex;
  Owned<cudnnHandle_t> handle ABSL_GUARDED_BY(mutex);
};

CudnnAttention::CudnnAttention(const Gpu& gpu) : planner_(std::make_shared<Planner>(gpu)) {
  fe::cudnn_dlhandle = gpu.api.cudnn_library;
}

absl::StatusOr<std::shared_ptr<const LibraryCall>> CudnnAttention::Plan(absl::Span<const Tensor> operands, float scale,
                                                                        bool is_causal) const {
  Planner& planner = *planner_;
  EDDY_RETURN_IF_ERROR(planner.gpu.Enter());
  absl::MutexLock lock(planner.mutex);
  if (planner.handle == nullptr) EDDY_RETURN_IF_ERROR(EDDY_CUDA(planner.gpu, cudnnCreate, planner.handle.out()));
  auto call = std::make_shared<AttentionCall>(planner_);
  const absl::Status status = call->Plan(planner.handle, planner.gpu.architecture(), operands, scale, is_causal);
  if (status.ok()) return call;
  LOG_FIRST_N(WARNING, 10) << "an attention runs on slower kernels than cuDNN's. " << status.message();
  return status;
}

}  // namespace eddy::kernels::cuda
