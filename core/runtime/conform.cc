#include "core/runtime/conform.h"

#include "absl/container/flat_hash_map.h"
#include "core/ir/error.h"

namespace eddy::runtime {
namespace {

// The sizes that the inputs so far have given to symbols.
class Binder {
 public:
  Binder(const ir::Program& program, Context& context) : program_(program), context_(context) {}

  absl::Status Bind(int index, Value& input) {
    const ir::Type& declared = program_.body().arguments[index]->type;
    const ir::Type given = TypeOf(input);
    if (!given.CompatibleWith(declared)) {
      return Error(given.SameKind(declared) ? Reason::kShapeMismatch : Reason::kInvalidInput, Describe(index),
                   " must be ", ToString(declared), ", but is ", ToString(given));
    }
    for (int axis = 0; axis < declared.rank(); ++axis) {
      if (!ir::IsSymbol(declared.shape[axis])) continue;
      const ir::Dim size = ir::IsStatic(given.shape[axis]) ? given.shape[axis] : FirstSize(input, axis);
      if (size == ir::kUnknown) continue;
      const Binding& bound = bindings_.try_emplace(declared.shape[axis], Binding{size, index}).first->second;
      if (bound.size != size) {
        return Error(Reason::kShapeMismatch, "the size ", Quoted(program_.SymbolName(declared.shape[axis])), " is ",
                     bound.size, " in ", Describe(bound.input), ", but ", size, " in ", Describe(index));
      }
    }
    return absl::OkStatus();
  }

  // Holds an array to its declared sizes, and no others. A name that no input gives a size to is 0, so that all its
  // uses agree.
  absl::Status Restrict(int index, Value& input) {
    if (!std::holds_alternative<Array>(input)) return absl::OkStatus();
    ir::Shape shape = program_.body().arguments[index]->type.shape;
    for (ir::Dim& dim : shape) dim = ir::IsSymbol(dim) ? bindings_[dim].size : dim;
    EDDY_RETURN_IF_ERROR(WithContext(Conform(input, shape, context_), Describe(index)));
    EDDY_ASSIGN_OR_RETURN(input, std::get<Array>(std::move(input)).WithElementShape(std::move(shape), context_));
    return absl::OkStatus();
  }

 private:
  struct Binding {
    ir::Dim size = 0;
    int input = 0;
  };

  std::string Describe(int index) const { return absl::StrCat("input ", Quoted(program_.input_names[index])); }

  // The size of the first tensor within a value, or kUnknown if there is none.
  ir::Dim FirstSize(const Value& value, int axis) const {
    if (const auto* tensor = std::get_if<Tensor>(&value)) return tensor->shape[axis];
    ir::Dim size = ir::kUnknown;
    const auto look = [&](int64_t, const Value& element) {
      size = FirstSize(element, axis);
      return size == ir::kUnknown ? context_.Poll() : absl::CancelledError();
    };
    std::get<Array>(value).ForEach(look).IgnoreError();
    return size;
  }

  const ir::Program& program_;
  Context& context_;
  absl::flat_hash_map<ir::Dim, Binding> bindings_;
};

}  // namespace

absl::Status Conform(Value& value, const ir::Shape& shape, Context& context) {
  auto* array = std::get_if<Array>(&value);
  const ir::Shape& known = array != nullptr ? array->type().shape : std::get<Tensor>(value).shape;
  bool proved = true;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!ir::IsStatic(shape[axis]) || known[axis] == shape[axis]) continue;
    if (ir::IsStatic(known[axis])) {
      return Error(Reason::kShapeMismatch, "an element must have shape ", ir::ShapeToString(shape), ", but has ",
                   ir::ShapeToString(known));
    }
    proved = false;
  }
  if (proved) return absl::OkStatus();
  EDDY_RETURN_IF_ERROR(array->ForEach([&](int64_t, Value element) {
    EDDY_RETURN_IF_ERROR(context.Poll());
    return Conform(element, shape, context);
  }));
  array->Narrow(shape);
  return absl::OkStatus();
}

absl::Status ConformInputs(const ir::Program& program, std::vector<Value>& inputs, Context& context) {
  Binder binder(program, context);
  for (int i = 0; i < std::ssize(inputs); ++i) EDDY_RETURN_IF_ERROR(binder.Bind(i, inputs[i]));
  for (int i = 0; i < std::ssize(inputs); ++i) EDDY_RETURN_IF_ERROR(binder.Restrict(i, inputs[i]));
  return absl::OkStatus();
}

absl::Status ConformInput(const ir::Program& program, int index, Value& input, Context& context) {
  return Binder(program, context).Bind(index, input);
}

}  // namespace eddy::runtime
