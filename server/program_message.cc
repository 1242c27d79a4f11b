#include "server/program_message.h"

#include "core/wire/types.h"

namespace eddy::server {
namespace {

void DescribeAll(const ir::Program& program, const ir::Values& values, const std::vector<std::string>& names,
                 google::protobuf::RepeatedPtrField<v1::NamedType>& out) {
  // Past the limit the response is refused anyway.
  int64_t bytes = 0;
  for (size_t i = 0; i < values.size() && bytes <= kMaxResponseBytes; ++i) {
    v1::NamedType& described = *out.Add();
    described.set_name(names[i]);
    wire::EncodeType(values[i]->type, &program, *described.mutable_type());
    bytes += static_cast<int64_t>(described.ByteSizeLong());
  }
}

}  // namespace

absl::Status Describe(Call& call, std::string_view handle, const StoredProgram& stored, v1::LoadedProgram& out) {
  EDDY_RETURN_IF_ERROR(call.AcquireCoreToPrepare());
  const ir::Program& program = stored.function->source();
  out.set_handle(handle);
  out.set_display_name(stored.display_name);
  DescribeAll(program, program.body().arguments, program.input_names, *out.mutable_inputs());
  DescribeAll(program, program.body().results, program.output_names, *out.mutable_outputs());
  for (int i = 0; i < stored.function->input_count(); ++i) {
    if (stored.function->IsParameter(i)) out.add_parameter_names(program.input_names[i]);
  }
  const auto count_ops = [&] {
    ir::ForEachOp(program.body(), [&](const ir::Op&) { out.set_op_count(out.op_count() + 1); });
    return call.context().Poll();
  };
  return ir::Paced([&](int64_t) { return call.context().Poll(); }, count_ops);
}

absl::Status StoreProgram(Call& call, const StoredProgram& stored, v1::LoadedProgram& out) {
  EDDY_ASSIGN_OR_RETURN(const std::string handle, call.Store(stored));
  return Describe(call, handle, stored, out);
}

}  // namespace eddy::server
