// Mutated Program messages, through verification, runs, splits and both halves. An input is four bytes, which seed the
// program's inputs and options, and then the message.
#include <cstring>
#include <iostream>
#include <optional>

#include "core/engine/split_function.h"
#include "core/text/text.h"
#include "core/wire/program.h"
#include "tests/fuzz/forms.h"
#include "tests/fuzz/inputs.h"
#include "tests/fuzz/mutator.h"
#include "tests/fuzz/rig.h"

namespace eddy::fuzz {
namespace {

constexpr int64_t kPollsToPrepare = 1'000'000, kPollsToRun = 10'000;

struct Input {
  static std::optional<Input> Read(const char* data, size_t size) {
    Input input;
    if (size < sizeof(seed) || !input.message.ParseFromString({data + sizeof(seed), size - sizeof(seed)}))
      return std::nullopt;
    std::memcpy(&input.seed, data, sizeof(seed));
    return input;
  }

  // Returns the size, or 0 if there is no room.
  size_t Write(char* data, size_t room) const {
    const size_t size = sizeof(seed) + message.ByteSizeLong();
    if (size > room) return 0;
    std::memcpy(data, &seed, sizeof(seed));
    message.SerializeWithCachedSizesToArray(reinterpret_cast<uint8_t*>(data + sizeof(seed)));
    return size;
  }

  uint32_t seed = 0;
  v1::Program message;
};

absl::Status Discard(std::string_view, const runtime::Value&) { return absl::OkStatus(); }

void CheckType(const runtime::Value& value, const ir::Type& promised) {
  CHECK(!runtime::IsAbsent(value));
  CHECK(runtime::TypeOf(value).CompatibleWith(promised))
      << ToString(runtime::TypeOf(value)) << " is not " << ToString(promised);
}

class Trial {
 public:
  explicit Trial(uint32_t seed) : dice_(seed) {
    rig_.Call(0).stream().set_tier(dice_.OneIn(16) ? kernels::Tier::kCompiled : kernels::Tier::kInterpreted);
  }

  void Try(const v1::Program& message) {
    auto loaded = engine::Function::Load([&] { return wire::DecodeProgram(message); }, rig_.Call(kPollsToPrepare));
    if (!Succeeded(loaded.status())) return;
    const std::shared_ptr<const engine::Function> function = *std::move(loaded);
    const ir::Program& source = function->source();
    if (std::getenv("EDDY_FUZZ_SHOW") != nullptr) std::cerr << text::Print(source, {.locations = false});
    if (dice_.OneIn(8)) CheckBothForms(source);

    const auto inputs = RandomInputs(source, dice_, rig_.Call(kPollsToPrepare));
    if (!Succeeded(inputs.status())) return;
    const auto outputs = function->Run(*inputs, rig_.Call(kPollsToRun), Discard);
    if (Succeeded(outputs.status())) CheckOutputs(source, *outputs);

    const engine::SplitOptions options = RandomOptions(source);
    const auto split = engine::SplitFunction::Make(function, options, rig_.Call(kPollsToPrepare));
    if (!Succeeded(split.status())) return;
    Differentiate(**split, options, *inputs);
    if (dice_.OneIn(8)) TryExported((*split)->backward_program());
  }

 private:
  static void CheckOutputs(const ir::Program& source, const engine::Values& outputs) {
    CHECK_EQ(outputs.size(), source.body().results.size());
    for (size_t i = 0; i < outputs.size(); ++i) CheckType(outputs[i], source.body().results[i]->type);
  }

  engine::SplitOptions RandomOptions(const ir::Program& source) {
    engine::SplitOptions options;
    for (size_t i = 0; i < source.input_names.size(); ++i) {
      if (!ir::IsFloat(source.body().arguments[i]->type.dtype) || dice_.OneIn(6)) continue;
      options.wrt.push_back(source.input_names[i]);
      if (dice_.OneIn(32)) options.sparse.push_back(source.input_names[i]);
    }
    if (dice_.OneIn(6)) options.memory_budget = int64_t{1} << dice_.Below(20);
    return options;
  }

  void Differentiate(const engine::SplitFunction& split, const engine::SplitOptions& options,
                     const engine::Values& inputs) {
    engine::SavedState saved;
    const auto outputs = split.Forward(inputs, rig_.Call(kPollsToRun), Discard, saved);
    if (!Succeeded(outputs.status())) return;
    CheckOutputs(split.function().source(), *outputs);

    engine::Values cotangents = *outputs;
    for (runtime::Value& cotangent : cotangents) {
      if (!ir::IsFloat(runtime::TypeOf(cotangent).dtype) || dice_.OneIn(6)) cotangent = std::monostate();
    }
    const auto gradients = split.Backward(std::move(saved), cotangents, rig_.Call(kPollsToPrepare), Discard);
    if (!Succeeded(gradients.status())) return;
    CHECK_EQ(gradients->size(), options.wrt.size() + options.sparse.size());
    for (size_t i = 0; i < options.wrt.size() && options.sparse.empty(); ++i)
      CheckType((*gradients)[i], runtime::TypeOf(inputs[*split.function().FindInput(options.wrt[i])]));
    if (dice_.OneIn(4)) Succeeded(split.ValueAndGrad(inputs, cotangents, rig_.Call(kPollsToPrepare), Discard).status());
  }

  // With saved values that no forward made, as any client may send them.
  void TryExported(const ir::Program& half) {
    v1::Program message;
    CHECK(message.ParseFromString(wire::SerializeProgram(half, std::string::npos)));
    if (ir::Depth(half.body()) < ir::kMaxNesting) CHECK_OK(wire::DecodeProgram(message)) << "\n" << text::Print(half);
    Try(message);
  }

  Dice dice_;
  Rig rig_;
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  if (const std::optional<Input> input = Input::Read(data, size)) Trial(input->seed).Try(input->message);
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t room, unsigned seed) {
  Dice dice(seed);
  Input input = Input::Read(data, size).value_or(Input());
  if (dice.OneIn(3)) input.seed = seed;
  Mutate(input.message, dice);
  return input.Write(data, room);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const char* host_data, size_t host_size, const char* guest_data,
                                            size_t guest_size, char* data, size_t room, unsigned seed) {
  Dice dice(seed);
  // libFuzzer asks for this as often as for a mutation, and programs would soon be too large to try quickly.
  if (!dice.OneIn(6)) return 0;
  std::optional<Input> host = Input::Read(host_data, host_size), guest = Input::Read(guest_data, guest_size);
  if (!host.has_value() || !guest.has_value()) return 0;
  Graft(host->message, std::move(guest->message), dice);
  return host->Write(data, room);
}

}  // namespace eddy::fuzz
