// From a program to the bytes of a message.
#include <algorithm>
#include <deque>

#include "core/ir/paced_containers.h"
#include "core/wire/program.h"
#include "core/wire/types.h"
#include "google/protobuf/io/coded_stream.h"

namespace eddy::wire {
namespace {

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

std::string SerializeProgram(const ir::Program& program, size_t limit) { return Encoder(program, limit).Run(); }

}  // namespace eddy::wire
