#include "core/training/program_writer.h"

#include "core/ir/error.h"
#include "core/ir/verifier.h"

namespace eddy::training {

ir::Value* ProgramWriter::Input(std::string name, ir::Type type) {
  ir::Value* input = program_->AddArgument(program_->body());
  ir::AssignType(*program_, *input, std::move(type));
  program_->input_names.push_back(std::move(name));
  return input;
}

int ProgramWriter::Output(ir::Value* value) {
  const int position = static_cast<int>(program_->output_names.size());
  program_->body().results.push_back(value);
  program_->output_names.push_back(absl::StrCat("output_", position));
  return position;
}

absl::StatusOr<Function> ProgramWriter::Load(runtime::Context& context) && {
  EDDY_RETURN_IF_ERROR(status_);
  const auto read = [&]() -> absl::StatusOr<std::unique_ptr<ir::Program>> {
    std::unique_ptr<ir::Program> program = program_->Clone();
    EDDY_RETURN_IF_ERROR(ir::Reinfer(*program));
    return program;
  };
  return engine::Function::Load(read, context);
}

double NumberOf(const runtime::Value& scalar) {
  const auto& x = std::get<runtime::Tensor>(scalar);
  return ir::VisitDType(x.dtype, [&]<typename T>() { return static_cast<double>(x.immediate.As<T>()); });
}

absl::StatusOr<engine::Values> RunQuietly(const engine::Function& function, engine::Values inputs,
                                          runtime::Context& context) {
  return function.Run(std::move(inputs), context,
                      [](std::string_view, const runtime::Value&) { return absl::OkStatus(); });
}

}  // namespace eddy::training
