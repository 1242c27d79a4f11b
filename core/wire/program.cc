#include "core/wire/program.h"

#include <algorithm>
#include <deque>

#include "core/ir/paced_containers.h"
#include "core/ir/reader.h"
#include "core/ir/verifier.h"
#include "core/wire/types.h"
#include "google/protobuf/io/coded_stream.h"

namespace eddy::wire {
namespace {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return Error(Reason::kInvalidProgram, parts...);
}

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
  // See LiteralEntry.
  void operator()(const ir::Literal&) const {}

  v1::Attribute& out;
};

std::vector<std::string> Copied(const google::protobuf::RepeatedPtrField<std::string>& names) {
  std::vector<std::string> copies = ir::PacedVector<std::string>(names.size());
  for (int i = 0; i < names.size(); ++i, ir::Pace()) copies[i] = names[i];
  return copies;
}

class Decoder {
 public:
  Decoder(const v1::Program& message, ir::Program& program)
      : message_(message), program_(program), reader_(program), used_(message.regions_size()) {}

  absl::Status Run() {
    EDDY_RETURN_IF_ERROR(ir::CheckIrVersion(message_.ir_version()));
    EDDY_RETURN_IF_ERROR(RequireKnownFields(message_));
    if (message_.regions().empty()) return Invalid("the program has no regions");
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
    program_.input_names = Copied(message_.input_names());
    program_.output_names = Copied(message_.output_names());
    EDDY_RETURN_IF_ERROR(DecodeRegion(0, program_.body()));
    const auto unused = std::find(used_.begin(), used_.end(), false);
    return unused == used_.end() ? absl::OkStatus() : Invalid("region ", unused - used_.begin(), " belongs to no op");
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
    if (index >= used_.size()) return Invalid("there is no region ", index);
    if (used_[index]) return Invalid("region ", index, " is used twice");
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

// A field of a message that holds these bytes.
absl::Cord Field(int number, absl::Cord bytes) {
  using google::protobuf::io::CodedOutputStream;
  constexpr uint32_t kLengthDelimited = 2;
  uint8_t prefix[16];
  const uint8_t* end = CodedOutputStream::WriteVarint64ToArray(
      bytes.size(), CodedOutputStream::WriteTagToArray(number << 3 | kLengthDelimited, prefix));
  bytes.Prepend(std::string_view(reinterpret_cast<const char*>(prefix), end - prefix));
  return bytes;
}

// An entry of an op's attributes. It borrows the elements, which a message would copy in one long step.
absl::Cord LiteralEntry(std::string_view name, const ir::Literal& literal) {
  constexpr int kKey = 1, kValue = 2;
  v1::Tensor type;
  type.set_dtype(EncodeDType(literal.dtype()));
  type.mutable_shape()->Assign(literal.shape().begin(), literal.shape().end());
  absl::Cord tensor(type.SerializeAsString()), entry = Field(kKey, absl::Cord(name));
  tensor.Append(Field(v1::Tensor::kDataFieldNumber, ir::Borrowed(literal.bytes())));
  entry.Append(Field(kValue, Field(v1::Attribute::kTensorValueFieldNumber, std::move(tensor))));
  return Field(v1::Op::kAttributesFieldNumber, std::move(entry));
}

// A whole message would take ten times the memory of its bytes, and could not be serialised in steps. Messages that
// follow each other are read as one, so it is written in pieces.
class Encoder {
 public:
  Encoder(const ir::Program& program, size_t limit) : program_(program), limit_(limit) {}

  std::string Run() && {
    v1::Program version;
    version.set_ir_version(ir::kIrVersion);
    head_.Append(version.SerializeAsString());
    for (const std::string& name : program_.input_names) AddName(v1::Program::kInputNamesFieldNumber, name);
    for (const std::string& name : program_.output_names) AddName(v1::Program::kOutputNamesFieldNumber, name);
    EncodeRegion(program_.body());
    for (absl::Cord& region : regions_) {
      ir::Pace();
      head_.Append(Field(v1::Program::kRegionsFieldNumber, std::move(region)));
    }
    return ir::PacedString(head_);
  }

 private:
  void AddName(int field, std::string_view name) {
    ir::Pace();
    head_.Append(Field(field, absl::Cord(name)));
  }

  uint32_t EncodeRegion(const ir::Region& region) {
    const uint32_t index = regions_.size();
    absl::Cord& bytes = regions_.emplace_back();
    const auto add = [&](int field, absl::Cord piece) {
      size_ += piece.size();
      bytes.Append(Field(field, std::move(piece)));
    };
    for (size_t i = 0; i < region.arguments.size() && size_ <= limit_; ++i)
      add(v1::Region::kArgumentsFieldNumber, Define(*region.arguments[i]));
    for (size_t i = 0; i < region.ops.size() && size_ <= limit_; ++i)
      add(v1::Region::kOpsFieldNumber, EncodeOp(*region.ops[i]));
    v1::Region rest;
    for (const ir::Value* result : region.results) rest.add_results(result->id);
    bytes.Append(rest.SerializeAsString());
    return index;
  }

  absl::Cord Define(const ir::Value& value) const {
    ir::Pace();
    v1::Definition out;
    out.set_id(value.id);
    // Only the names of the inputs' sizes mean anything to a reader.
    const bool is_input = value.op == nullptr && value.region->parent == nullptr;
    EncodeType(value.type, is_input ? &program_ : nullptr, *out.mutable_type());
    return absl::Cord(out.SerializeAsString());
  }

  absl::Cord EncodeOp(const ir::Op& op) {
    ir::Pace();
    v1::Op out;
    absl::Cord bytes;
    out.set_name(op.info().name);
    for (const ir::Value* operand : op.operands) out.add_operands(operand->id);
    for (const ir::Value* result : op.results) bytes.Append(Field(v1::Op::kResultsFieldNumber, Define(*result)));
    for (const auto& [attr, value] : op.attributes) {
      if (const auto* literal = std::get_if<ir::Literal>(&value)) {
        bytes.Append(LiteralEntry(ir::Info(attr).name, *literal));
      } else {
        std::visit(AttributeEncoder{(*out.mutable_attributes())[ir::Info(attr).name]}, value);
      }
    }
    for (const ir::Region* region : op.regions) out.add_regions(EncodeRegion(*region));
    if (!op.location.file.empty()) {
      const auto [file, added] = files_.try_emplace(op.location.file, files_.size());
      if (added) AddName(v1::Program::kFilesFieldNumber, op.location.file);
      out.mutable_location()->set_file(file->second);
      out.mutable_location()->set_line(op.location.line);
    }
    bytes.Append(out.SerializeAsString());
    return bytes;
  }

  const ir::Program& program_;
  const size_t limit_;
  // All but the regions.
  absl::Cord head_;
  std::deque<absl::Cord> regions_;
  size_t size_ = 0;
  absl::flat_hash_map<std::string_view, uint32_t> files_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ir::Program>> DecodeProgram(const v1::Program& message) {
  auto program = std::make_unique<ir::Program>();
  EDDY_RETURN_IF_ERROR(Decoder(message, *program).Run());
  EDDY_RETURN_IF_ERROR(ir::Verify(*program));
  return program;
}

std::string SerializeProgram(const ir::Program& program, size_t limit) { return Encoder(program, limit).Run(); }

}  // namespace eddy::wire
