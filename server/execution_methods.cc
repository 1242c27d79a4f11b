// Run, forward, backward, and value and gradient.
#include <optional>

#include "server/job_access.h"
#include "server/methods.h"
#include "server/profile_message.h"

namespace eddy::server {
namespace {

using Messages = google::protobuf::RepeatedPtrField<v1::Value>;

// One execution's conversions between messages and values.
class Execution {
 public:
  Execution(Call& call, const v1::CallOptions& options, const Send<v1::Event>& send)
      : call_(call), options_(options), send_(send) {
    call.Release(options.release());
    if (options.profile()) room_ -= kProfileBytes;
  }
  ~Execution() {
    if (profile_.has_value()) call_.context().set_profile(nullptr);
  }

  // With a job's weights, if the request asks for them.
  template <typename Request>
  absl::StatusOr<engine::Values> Inputs(const Request& request, const engine::Function& function,
                                        v1::Results& results) {
    EDDY_ASSIGN_OR_RETURN(engine::Values inputs, call_.DecodeInputs(request.inputs(), function));
    if (!request.has_weights()) return inputs;
    EDDY_ASSIGN_OR_RETURN(const auto weights, FindWeights(call_, request.weights()));
    EDDY_RETURN_IF_ERROR(weights->Supply(function, inputs));
    results.set_step(weights->step);
    return inputs;
  }

  // Waits for a core.
  absl::Status Begin() {
    if (!v1::CallOptions::Tier_IsValid(options_.tier()))
      return Error(Reason::kUnknownField, "there is no tier ", options_.tier());
    // The most that its rows and spans can come to.
    constexpr int64_t kProfileMemory = 16 << 20;
    if (options_.profile()) EDDY_RETURN_IF_ERROR(call_.Reserve(kProfileMemory, "the profile"));
    EDDY_RETURN_IF_ERROR(call_.AcquireCore());
    call_.context().stream().set_tier(options_.tier() == v1::CallOptions::TIER_INTERPRETED ? kernels::Tier::kInterpreted
                                      : options_.tier() == v1::CallOptions::TIER_COMPILED  ? kernels::Tier::kCompiled
                                                                                           : kernels::Tier::kAutomatic);
    if (options_.profile()) call_.context().set_profile(&profile_.emplace());
    call_.context().set_checks_numerics(options_.check_numerics());
    return absl::OkStatus();
  }

  void ReturnProfile(v1::Results& results) const {
    if (profile_.has_value()) EncodeProfile(*profile_, *results.mutable_profile());
  }

  absl::StatusOr<engine::Values> Cotangents(const Messages& messages, const engine::SplitFunction& split) {
    EDDY_RETURN_IF_ERROR(split.CheckCotangentCount(messages.size()));
    engine::Values cotangents;
    for (int i = 0; i < messages.size(); ++i) {
      absl::StatusOr<runtime::Value> cotangent =
          call_.Decode(messages[i], split.function().source().body().results[i]->type);
      if (!cotangent.ok()) return WithContext(cotangent.status(), absl::StrCat("the cotangent of output ", i));
      cotangents.push_back(*std::move(cotangent));
    }
    return cotangents;
  }

  // As an EmitSink. A reader that is slow holds up this run, but no core.
  absl::Status operator()(std::string_view name, runtime::Value value) const {
    if (!send_) return absl::OkStatus();
    // An earlier op may yet turn out to have failed.
    EDDY_RETURN_IF_ERROR(call_.context().stream().Synchronize());
    v1::Event event;
    event.mutable_emit()->set_name(name);
    v1::CallOptions options;
    options.set_numbers(options_.numbers());
    int64_t room = kInlineBytes;
    EDDY_RETURN_IF_ERROR(call_.Encode(std::move(value), options, room, *event.mutable_emit()->mutable_value()));
    call_.ReleaseCore();
    EDDY_RETURN_IF_ERROR(send_(event));
    // The caller has the handle now, if there is one, whatever becomes of the run.
    call_.Commit();
    return call_.AcquireCore();
  }

  absl::Status Return(engine::Values values, Messages& out) {
    for (runtime::Value& value : values)
      EDDY_RETURN_IF_ERROR(call_.Encode(std::move(value), options_, room_, *out.Add()));
    return absl::OkStatus();
  }

  absl::Status ReturnGradients(engine::Values gradients, const engine::SplitFunction& split, v1::Results& results) {
    engine::Values indices(gradients.begin() + static_cast<ptrdiff_t>(split.gradient_count()), gradients.end());
    gradients.resize(split.gradient_count());
    EDDY_RETURN_IF_ERROR(Return(std::move(gradients), *results.mutable_gradients()));
    return Return(std::move(indices), *results.mutable_gradient_indices());
  }

 private:
  Call& call_;
  const v1::CallOptions& options_;
  const Send<v1::Event>& send_;
  int64_t room_ = kInlineBytes;
  std::optional<runtime::Profile> profile_;
};

}  // namespace

absl::Status Execute(Call& call, const v1::RunRequest& request, const Send<v1::Event>& send, v1::Results& results) {
  Execution execution(call, request.options(), send);
  EDDY_ASSIGN_OR_RETURN(const StoredProgram stored, call.Find<StoredProgram>(request.program()));
  EDDY_ASSIGN_OR_RETURN(engine::Values inputs, execution.Inputs(request, *stored.function, results));
  EDDY_RETURN_IF_ERROR(execution.Begin());
  EDDY_ASSIGN_OR_RETURN(engine::Values outputs, stored.function->Run(std::move(inputs), call.context(), execution));
  execution.ReturnProfile(results);
  return execution.Return(std::move(outputs), *results.mutable_outputs());
}

absl::Status Execute(Call& call, const v1::ForwardRequest& request, const Send<v1::Event>& send, v1::Results& results) {
  Execution execution(call, request.options(), send);
  EDDY_ASSIGN_OR_RETURN(const StoredSplit stored, call.Find<StoredSplit>(request.split()));
  EDDY_ASSIGN_OR_RETURN(engine::Values inputs, execution.Inputs(request, stored.split->function(), results));
  EDDY_RETURN_IF_ERROR(execution.Begin());
  const auto state = std::make_shared<engine::SavedState>();
  EDDY_ASSIGN_OR_RETURN(engine::Values outputs,
                        stored.split->Forward(std::move(inputs), call.context(), execution, *state));
  results.mutable_saved()->set_nbytes(state->nbytes);
  EDDY_ASSIGN_OR_RETURN(*results.mutable_saved()->mutable_handle(), call.Store(StoredState{stored.split, state}));
  execution.ReturnProfile(results);
  return execution.Return(std::move(outputs), *results.mutable_outputs());
}

absl::Status Execute(Call& call, const v1::BackwardRequest& request, const Send<v1::Event>& send,
                     v1::Results& results) {
  Execution execution(call, request.options(), send);
  EDDY_ASSIGN_OR_RETURN(const StoredState stored, call.Find<StoredState>(request.saved()));
  EDDY_ASSIGN_OR_RETURN(engine::Values cotangents, execution.Cotangents(request.cotangents(), *stored.split));
  EDDY_RETURN_IF_ERROR(execution.Begin());
  EDDY_ASSIGN_OR_RETURN(engine::Values gradients,
                        stored.split->Backward(*stored.state, std::move(cotangents), call.context(), execution));
  if (!request.retain()) call.UseUp(request.saved());
  execution.ReturnProfile(results);
  return execution.ReturnGradients(std::move(gradients), *stored.split, results);
}

absl::Status Execute(Call& call, const v1::ValueAndGradRequest& request, const Send<v1::Event>& send,
                     v1::Results& results) {
  Execution execution(call, request.options(), send);
  EDDY_ASSIGN_OR_RETURN(const StoredSplit stored, call.Find<StoredSplit>(request.split()));
  EDDY_ASSIGN_OR_RETURN(engine::Values inputs, execution.Inputs(request, stored.split->function(), results));
  engine::Values cotangents;
  if (!request.cotangents().empty()) {
    EDDY_ASSIGN_OR_RETURN(cotangents, execution.Cotangents(request.cotangents(), *stored.split));
  }
  EDDY_RETURN_IF_ERROR(execution.Begin());
  EDDY_ASSIGN_OR_RETURN(
      auto both, stored.split->ValueAndGrad(std::move(inputs), std::move(cotangents), call.context(), execution));
  EDDY_RETURN_IF_ERROR(execution.Return(std::move(both.first), *results.mutable_outputs()));
  execution.ReturnProfile(results);
  return execution.ReturnGradients(std::move(both.second), *stored.split, results);
}

}  // namespace eddy::server
