#include "core/wire/program.h"

#include <algorithm>

#include "core/ir/reader.h"
#include "core/ir/verifier.h"
#include "core/wire/types.h"

namespace eddy::wire {
namespace {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return Error(Reason::kInvalidProgram, parts...);
}

absl::StatusOr<ir::Attribute> DecodeAttribute(const v1::Attribute& attribute) {
  switch (attribute.kind_case()) {
    case v1::Attribute::kIntValue:
      return attribute.int_value();
    case v1::Attribute::kBoolValue:
      return attribute.bool_value();
    case v1::Attribute::kIntsValue:
      return ir::Ints(attribute.ints_value().values().begin(), attribute.ints_value().values().end());
    case v1::Attribute::kStringValue:
      return attribute.string_value();
    case v1::Attribute::kDtypeValue:
      return DecodeDType(attribute.dtype_value());
    case v1::Attribute::kTensorValue:
      return DecodeLiteral(attribute.tensor_value());
    case v1::Attribute::KIND_NOT_SET:
      return Invalid("it has no value");
  }
}

struct AttributeEncoder {
  void operator()(int64_t value) const { out.set_int_value(value); }
  void operator()(bool value) const { out.set_bool_value(value); }
  void operator()(const ir::Ints& values) const {
    out.mutable_ints_value()->mutable_values()->Assign(values.begin(), values.end());
  }
  void operator()(const std::string& value) const { out.set_string_value(value); }
  void operator()(ir::DType dtype) const { out.set_dtype_value(EncodeDType(dtype)); }
  void operator()(const ir::Literal& literal) const { EncodeLiteral(literal, false, *out.mutable_tensor_value()); }

  v1::Attribute& out;
};

class Decoder {
 public:
  Decoder(const v1::Program& message, ir::Program& program)
      : message_(message), program_(program), reader_(program), used_(message.regions_size()) {
    for (const std::string& file : message.files()) files_.push_back(program.InternFile(file));
  }

  absl::Status Run() {
    EDDY_RETURN_IF_ERROR(ir::CheckIrVersion(message_.ir_version()));
    if (message_.regions().empty()) return Invalid("the program has no regions");
    for (const auto* names : {&message_.input_names(), &message_.output_names(), &message_.files()}) {
      for (const std::string& name : *names) EDDY_RETURN_IF_ERROR(ir::CheckName(name));
    }
    program_.input_names.assign(message_.input_names().begin(), message_.input_names().end());
    program_.output_names.assign(message_.output_names().begin(), message_.output_names().end());
    EDDY_RETURN_IF_ERROR(DecodeRegion(0, program_.body()));
    const auto unused = std::find(used_.begin(), used_.end(), false);
    return unused == used_.end() ? absl::OkStatus() : Invalid("region ", unused - used_.begin(), " belongs to no op");
  }

 private:
  absl::Status Define(const v1::Definition& definition, ir::Value* value) {
    value->typed = definition.has_type();
    if (value->typed) {
      EDDY_ASSIGN_OR_RETURN(value->type, DecodeType(definition.type(), &program_));
    }
    return reader_.Define(definition.id(), value);
  }

  absl::Status Use(absl::Span<const uint32_t> ids, ir::Values& values) const {
    for (uint32_t id : ids) {
      EDDY_ASSIGN_OR_RETURN(values.emplace_back(), reader_.Use(id));
    }
    return absl::OkStatus();
  }

  absl::Status DecodeRegion(uint32_t index, ir::Region& region) {
    if (index >= used_.size()) return Invalid("there is no region ", index);
    if (used_[index]) return Invalid("region ", index, " is used twice");
    used_[index] = true;
    const v1::Region& message = message_.regions(static_cast<int>(index));
    EDDY_RETURN_IF_ERROR(reader_.EnterRegion());
    for (const v1::Definition& argument : message.arguments())
      EDDY_RETURN_IF_ERROR(Define(argument, program_.AddArgument(region)));
    for (const v1::Op& op : message.ops()) {
      ir::Location location;
      if (op.has_location()) {
        if (op.location().file() >= files_.size())
          return Invalid("a location refers to file ", op.location().file(), " of ", files_.size());
        location = {files_[op.location().file()], op.location().line()};
      }
      const absl::StatusOr<ir::Op*> decoded = reader_.NewOp(op.name(), region, location);
      if (!decoded.ok()) {
        return location.file.empty()
                   ? decoded.status()
                   : WithContext(decoded.status(), absl::StrCat(Printable(location.file), ":", location.line));
      }
      EDDY_RETURN_IF_ERROR(ir::AtOp(DecodeOp(op, **decoded), **decoded));
    }
    EDDY_RETURN_IF_ERROR(Use(message.results(), region.results));
    reader_.LeaveRegion();
    return absl::OkStatus();
  }

  absl::Status DecodeOp(const v1::Op& message, ir::Op& op) {
    EDDY_RETURN_IF_ERROR(Use(message.operands(), op.operands));
    for (const auto& [name, attribute] : message.attributes()) {
      EDDY_ASSIGN_OR_RETURN(const ir::Attr attr, ir::FindAttribute(op, name));
      absl::StatusOr<ir::Attribute> value = DecodeAttribute(attribute);
      if (!value.ok()) return WithContext(value.status(), absl::StrCat("the attribute ", name));
      op.Set(attr, *std::move(value));
    }
    for (uint32_t index : message.regions()) {
      EDDY_ASSIGN_OR_RETURN(ir::Region * region, reader_.NewRegion(op));
      EDDY_RETURN_IF_ERROR(DecodeRegion(index, *region));
    }
    for (const v1::Definition& result : message.results()) EDDY_RETURN_IF_ERROR(Define(result, program_.AddResult(op)));
    return absl::OkStatus();
  }

  const v1::Program& message_;
  ir::Program& program_;
  ir::Reader<uint32_t> reader_;
  std::vector<bool> used_;
  std::vector<std::string_view> files_;
};

class Encoder {
 public:
  Encoder(const ir::Program& program, v1::Program& out) : program_(program), out_(out) {}

  uint32_t EncodeRegion(const ir::Region& region) {
    const uint32_t index = out_.regions_size();
    v1::Region& message = *out_.add_regions();
    for (const ir::Value* argument : region.arguments) Define(*argument, *message.add_arguments());
    for (const ir::Op* op : region.ops) EncodeOp(*op, *message.add_ops());
    for (const ir::Value* result : region.results) message.add_results(result->id);
    return index;
  }

 private:
  void Define(const ir::Value& value, v1::Definition& out) const {
    out.set_id(value.id);
    // Only the names of the inputs' sizes mean anything to a reader.
    const bool is_input = value.op == nullptr && value.region->parent == nullptr;
    EncodeType(value.type, is_input ? &program_ : nullptr, *out.mutable_type());
  }

  void EncodeOp(const ir::Op& op, v1::Op& out) {
    out.set_name(op.info().name);
    for (const ir::Value* operand : op.operands) out.add_operands(operand->id);
    for (const ir::Value* result : op.results) Define(*result, *out.add_results());
    for (const auto& [attr, value] : op.attributes)
      std::visit(AttributeEncoder{(*out.mutable_attributes())[ir::Info(attr).name]}, value);
    for (const ir::Region* region : op.regions) out.add_regions(EncodeRegion(*region));
    if (op.location.file.empty()) return;
    const auto [file, added] = files_.try_emplace(op.location.file, out_.files_size());
    if (added) out_.add_files(op.location.file);
    out.mutable_location()->set_file(file->second);
    out.mutable_location()->set_line(op.location.line);
  }

  const ir::Program& program_;
  v1::Program& out_;
  absl::flat_hash_map<std::string_view, uint32_t> files_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ir::Program>> DecodeProgram(const v1::Program& message) {
  auto program = std::make_unique<ir::Program>();
  EDDY_RETURN_IF_ERROR(Decoder(message, *program).Run());
  EDDY_RETURN_IF_ERROR(ir::Verify(*program));
  return program;
}

v1::Program EncodeProgram(const ir::Program& program) {
  v1::Program message;
  message.set_ir_version(ir::kIrVersion);
  message.mutable_input_names()->Assign(program.input_names.begin(), program.input_names.end());
  message.mutable_output_names()->Assign(program.output_names.begin(), program.output_names.end());
  Encoder(program, message).EncodeRegion(program.body());
  return message;
}

}  // namespace eddy::wire
