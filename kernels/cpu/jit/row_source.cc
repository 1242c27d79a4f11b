// A row of a fused op: whole vectors, and then one under a mask.
#include <algorithm>
#include <numeric>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_join.h"
#include "kernels/cpu/jit/emitter.h"
#include "kernels/cpu/jit/source.h"

namespace eddy::kernels::cpu {
namespace {

using ir::DType;

// LLVM splits a vector that the processor has no register for.
int VectorBytes() { return __builtin_cpu_supports("avx512f") ? 64 : 32; }

class RowWriter {
 public:
  explicit RowWriter(const RowCode& row) : row_(row) {
    int64_t widest = 4;
    for (const RowCode::Input& input : row.inputs)
      widest = std::max(widest, input.value->type.is_scalar() ? 0 : ir::ByteWidth(input.value->type.dtype));
    for (const ir::Op* op : row.ops) widest = std::max(widest, ir::ByteWidth(op->result()->type.dtype));
    lanes_ = static_cast<int>(VectorBytes() / widest);
  }

  std::string Write(size_t number) && {
    e_.Line("define void @f", number, "(ptr %inputs, ptr %outputs, i64 %count)", kFunctionAttributes, " {\nentry:");
    for (size_t i = 0; i < row_.inputs.size(); ++i) Open(row_.inputs[i], e_.Offset("%inputs", 2 * sizeof(void*) * i));
    for (size_t i = 0; i < row_.outputs.size(); ++i)
      targets_.push_back(e_.Let("load ptr, ptr ", e_.Offset("%outputs", sizeof(void*) * i)));
    e_.Line("%whole = and i64 %count, ", -lanes_);
    e_.Line("%any = icmp ne i64 %whole, 0\nbr i1 %any, label %vectors, label %ends\nvectors:");
    e_.Line("%i = phi i64 [0, %entry], [%next, %vectors]");
    WriteVector("%i", nullptr);
    e_.Line("%next = add i64 %i, ", lanes_, "\n%more = icmp ult i64 %next, %whole");
    e_.Line("br i1 %more, label %vectors, label %ends\nends:");
    e_.Line(
        "%rest = sub i64 %count, %whole\n%some = icmp ne i64 %rest, 0\nbr i1 %some, label %part, label %done\npart:");
    std::vector<int> positions(lanes_);
    std::iota(positions.begin(), positions.end(), 0);
    const Operand lane = {absl::StrCat("<i32 ", absl::StrJoin(positions, ", i32 "), ">"), DType::kI32, lanes_};
    const Operand mask = e_.Compare(lane, "lt", e_.Splat({e_.Let("trunc i64 %rest to i32"), DType::kI32}, lanes_));
    WriteVector("%whole", &mask);
    e_.Line("br label %done\ndone:\nret void\n}");
    return e_.text();
  }

 private:
  struct Reader {
    const ir::Value* value;
    std::string base;
    // Position i is at i & this, which is 0 if one vector repeats.
    std::string position_mask;
  };

  // `description` points to a RowInput.
  void Open(const RowCode::Input& input, const std::string& description) {
    const DType dtype = input.value->type.dtype;
    const std::string data = e_.Let("load ptr, ptr ", description);
    if (!input.may_repeat) return readers_.push_back({input.value, data, "-1"});
    const Operand repeated = e_.Splat(e_.Load(data, dtype), lanes_);
    if (input.value->type.is_scalar()) {
      values_[input.value] = repeated;
      return;
    }
    const std::string copy = e_.Let("alloca ", TypeName(dtype, lanes_, true), ", align 64");
    e_.Store(repeated, copy);
    const std::string repeats = Typed(e_.Load(e_.Offset(description, sizeof(void*)), DType::kBool));
    readers_.push_back({input.value, e_.Let("select ", repeats, ", ptr ", copy, ", ptr ", data),
                        e_.Let("select ", repeats, ", i64 0, i64 -1")});
  }

  void WriteVector(std::string_view position, const Operand* mask) {
    const auto element = [&](const ir::Value* value, std::string_view base, std::string_view at) {
      return e_.Let("getelementptr ", TypeName(value->type.dtype, 1, true), ", ptr ", base, ", i64 ", at);
    };
    for (const auto& [value, base, position_mask] : readers_) {
      values_[value] = e_.Load(element(value, base, e_.Let("and i64 ", position, ", ", position_mask)),
                               value->type.dtype, lanes_, mask);
    }
    for (const ir::Op* op : row_.ops) {
      std::vector<Operand> operands;
      for (const ir::Value* operand : op->operands) operands.push_back(values_.at(operand));
      values_[op->result()] = e_.Apply(*op, operands);
    }
    for (size_t i = 0; i < targets_.size(); ++i)
      e_.Store(values_.at(row_.outputs[i]), element(row_.outputs[i], targets_[i], position), mask);
  }

  const RowCode& row_;
  int lanes_;
  Emitter e_;
  std::vector<Reader> readers_;
  std::vector<std::string> targets_;
  absl::flat_hash_map<const ir::Value*, Operand> values_;
};

}  // namespace

Source RowSource(absl::Span<const RowCode> rows) {
  Source source;
  for (size_t i = 0; i < rows.size(); ++i) source.text += RowWriter(rows[i]).Write(i);
  return source;
}

}  // namespace eddy::kernels::cpu
