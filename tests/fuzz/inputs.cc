#include "tests/fuzz/inputs.h"

#include "absl/strings/numbers.h"
#include "core/ir/error.h"
#include "core/runtime/views.h"

namespace eddy::fuzz {
namespace {

class Maker {
 public:
  Maker(const ir::Program& program, Dice& dice, runtime::Context& context)
      : program_(program), dice_(dice), context_(context), usual_size_(1 + dice.Below(4)) {}

  absl::StatusOr<runtime::Value> Make(const ir::Type& type) {
    if (type.is_tensor()) return MakeTensor(type);
    ir::Shape element_shape = type.shape;
    for (ir::Dim& dim : element_shape) dim = std::max(dim, ir::kUnknown);
    runtime::Array array(type.dtype, type.depth, element_shape);
    for (int i = 0, length = type.depth > 3 ? 0 : dice_.Below(4); i < length; ++i) {
      EDDY_ASSIGN_OR_RETURN(runtime::Value element, Make(type.Element()));
      EDDY_RETURN_IF_ERROR(array.Set(i, std::move(element), context_));
    }
    return array;
  }

 private:
  int64_t SizeOf(ir::Dim dim) {
    if (ir::IsStatic(dim)) return dim;
    const std::string_view name = program_.SymbolName(dim);
    uint32_t size = 0;
    if (absl::SimpleAtoi(name.substr(name.find_last_not_of("0123456789") + 1), &size)) return size;
    return dice_.OneIn(16) ? dice_.Below(6) : usual_size_;
  }

  absl::StatusOr<runtime::Tensor> MakeTensor(ir::Type type) {
    for (ir::Dim& dim : type.shape) dim = SizeOf(dim);
    EDDY_RETURN_IF_ERROR(ir::CheckTensorShape(type.shape));
    const int64_t count = ir::ElementCount(type.shape);
    elements_left_ -= count;
    if (elements_left_ < 0) return absl::ResourceExhaustedError("the inputs would be large");
    std::string bytes;
    // Most integers are indices, and one that is out of range would end the run.
    const bool is_wild = dice_.OneIn(8);
    ir::VisitDType(type.dtype, [&]<typename T>() {
      for (int64_t i = 0; i < count; ++i) {
        const T element = ir::IsFloat(type.dtype) ? static_cast<T>(dice_.Float())
                                                  : static_cast<T>(is_wild ? dice_.Integer() : dice_.Below(2));
        bytes.append(reinterpret_cast<const char*>(&element), sizeof(T));
      }
    });
    return runtime::TensorFromBytes(type.dtype, type.shape, bytes, context_.stream());
  }

  const ir::Program& program_;
  Dice& dice_;
  runtime::Context& context_;
  // Sizes that nothing ties together often have to agree.
  const int64_t usual_size_;
  int64_t elements_left_ = 1 << 16;
};

}  // namespace

absl::StatusOr<std::vector<runtime::Value>> RandomInputs(const ir::Program& program, Dice& dice,
                                                         runtime::Context& context) {
  Maker maker(program, dice, context);
  std::vector<runtime::Value> inputs;
  for (const ir::Value* input : program.body().arguments) {
    EDDY_ASSIGN_OR_RETURN(inputs.emplace_back(), maker.Make(input->type));
  }
  return inputs;
}

}  // namespace eddy::fuzz
