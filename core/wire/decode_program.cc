// From a message to a program.
#include <algorithm>

#include "core/ir/paced_containers.h"
#include "core/ir/reader.h"
#include "core/ir/verifier.h"
#include "core/wire/program.h"
#include "core/wire/types.h"

namespace eddy::wire {
namespace {

absl::StatusOr<ir::Attribute> DecodeAttribute(const v1::Attribute& attribute) {
  EDDY_RETURN_IF_ERROR(RequireKnownFields(attribute));
  switch (attribute.kind_case()) {
    case v1::Attribute::kIntValue:
      return attribute.int_value();
    case v1::Attribute::kBoolValue:
      return attribute.bool_value();
    case v1::Attribute::kIntsValue:
      EDDY_RETURN_IF_ERROR(ir::CheckAttributeLength(attribute.ints_value().values_size()));
      return ir::Ints(attribute.ints_value().values().begin(), attribute.ints_value().values().end());
    case v1::Attribute::kStringValue:
      EDDY_RETURN_IF_ERROR(ir::CheckAttributeLength(attribute.string_value().size()));
      return attribute.string_value();
    case v1::Attribute::kDtypeValue:
      return DecodeDType(attribute.dtype_value());
    case v1::Attribute::kTensorValue:
      return DecodeLiteral(attribute.tensor_value());
    case v1::Attribute::KIND_NOT_SET:
      return InvalidProgram("it has no value");
  }
}

class Decoder {
 public:
  Decoder(const v1::Program& message, ir::Program& program)
      : message_(message), program_(program), reader_(program), used_(message.regions_size()) {}

  absl::Status Run() {
    EDDY_RETURN_IF_ERROR(ir::CheckIrVersion(message_.ir_version()));
    EDDY_RETURN_IF_ERROR(RequireKnownFields(message_));
    if (message_.regions().empty()) return InvalidProgram("the program has no regions");
    EDDY_RETURN_IF_ERROR(ir::CheckWidth(message_.input_names_size(), "inputs"));
    EDDY_RETURN_IF_ERROR(ir::CheckWidth(message_.output_names_size(), "outputs"));
    EDDY_RETURN_IF_ERROR(ir::CheckNameCount(message_.files_size(), "files"));
    for (const auto* names : {&message_.input_names(), &message_.output_names(), &message_.files()}) {
      for (const std::string& name : *names) EDDY_RETURN_IF_ERROR(ir::CheckName(name));
    }
    for (const std::string& file : message_.files()) {
      ir::Pace();
      files_.push_back(program_.InternFile(file));
    }
    program_.input_names = ir::PacedCopy(message_.input_names());
    program_.output_names = ir::PacedCopy(message_.output_names());
    EDDY_RETURN_IF_ERROR(DecodeRegion(0, program_.body()));
    const auto unused = std::find(used_.begin(), used_.end(), false);
    return unused == used_.end() ? absl::OkStatus()
                                 : InvalidProgram("region ", unused - used_.begin(), " belongs to no op");
  }

 private:
  absl::Status Define(const v1::Definition& definition, ir::Value* value) {
    EDDY_RETURN_IF_ERROR(RequireKnownFields(definition));
    value->typed = definition.has_type();
    if (value->typed) {
      EDDY_ASSIGN_OR_RETURN(value->type, DecodeType(definition.type(), &program_));
    }
    return reader_.Define(definition.id(), value);
  }

  absl::Status Use(absl::Span<const uint32_t> ids, ir::Values& values) const {
    EDDY_RETURN_IF_ERROR(ir::CheckWidth(ids.size(), "operands or yielded values"));
    for (uint32_t id : ids) {
      EDDY_ASSIGN_OR_RETURN(values.emplace_back(), reader_.Use(id));
    }
    return absl::OkStatus();
  }

  absl::Status DecodeRegion(uint32_t index, ir::Region& region) {
    if (index >= used_.size()) return InvalidProgram("there is no region ", index);
    if (used_[index]) return InvalidProgram("region ", index, " is used twice");
    used_[index] = true;
    const v1::Region& message = message_.regions(static_cast<int>(index));
    EDDY_RETURN_IF_ERROR(RequireKnownFields(message));
    EDDY_RETURN_IF_ERROR(reader_.EnterRegion());
    EDDY_RETURN_IF_ERROR(ir::CheckWidth(message.arguments_size(), "arguments"));
    for (const v1::Definition& argument : message.arguments())
      EDDY_RETURN_IF_ERROR(Define(argument, program_.AddArgument(region)));
    for (const v1::Op& op : message.ops()) {
      ir::Location location;
      if (op.has_location()) {
        if (op.location().file() >= files_.size())
          return InvalidProgram("a location refers to file ", op.location().file(), " of ", files_.size());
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
    EDDY_RETURN_IF_ERROR(RequireKnownFields(message));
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
    EDDY_RETURN_IF_ERROR(ir::CheckWidth(message.results_size(), "results"));
    for (const v1::Definition& result : message.results()) EDDY_RETURN_IF_ERROR(Define(result, program_.AddResult(op)));
    return absl::OkStatus();
  }

  const v1::Program& message_;
  ir::Program& program_;
  ir::Reader<uint32_t> reader_;
  std::vector<bool> used_;
  std::vector<std::string_view> files_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ir::Program>> DecodeProgram(const v1::Program& message) {
  auto program = std::make_unique<ir::Program>();
  EDDY_RETURN_IF_ERROR(Decoder(message, *program).Run());
  EDDY_RETURN_IF_ERROR(ir::Verify(*program));
  return program;
}

}  // namespace eddy::wire
