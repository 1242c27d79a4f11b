// Attention and its gradient, for a device that does not claim them.
#include <limits>
#include <string>

#include "absl/strings/str_cat.h"
#include "core/passes/composites.h"

namespace eddy::passes {
namespace {

using ir::Attr;
using ir::Builder;
using ir::Op;
using ir::Value;
using enum ir::OpKind;

void CheckSizes(Builder& b, Value* x, Value* like, int first, int end, const std::string& complaint) {
  for (int axis = first; axis < end; ++axis) {
    if (x->type.shape[axis] != like->type.shape[axis])
      b.Check(b.Apply(kEqual, {b.Size(x, axis), b.Size(like, axis)}), complaint);
  }
}

// The products would broadcast where attention does not, and never look at y or logsumexp.
void CheckShapes(Builder& b, const Op& op) {
  Value *q = op.operands[0], *k = op.operands[1], *v = op.operands[2];
  const int last = q->type.rank() - 1;
  for (Value* x : {k, v}) CheckSizes(b, x, q, 0, last - 1, "the batch sizes differ");
  CheckSizes(b, k, q, last, last + 1, "the sizes of a query and of a key differ");
  CheckSizes(b, v, k, last - 1, last, "the numbers of keys and of values differ");
  if (op.kind == kAttention) return;
  for (const auto& [operand, name] : {std::pair(3, "y"), std::pair(4, "dy")}) {
    const std::string complaint = absl::StrCat(name, " must have the shape of attention's result");
    CheckSizes(b, op.operands[operand], q, 0, last, complaint);
    CheckSizes(b, op.operands[operand], v, last, last + 1, complaint);
  }
  CheckSizes(b, op.operands[5], q, 0, last, "logsumexp must have one element for each query");
}

Value* Scaled(Builder& b, const Op& op, Value* x) {
  return b.Multiply(x, b.Scalar(x, std::get<ir::Literal>(*op.Find(Attr::kScale)).FloatAt(0)));
}

Value* Scores(Builder& b, const Op& op, Value* q, Value* k) {
  Value* scores = Scaled(b, op, b.Apply(kMatMul, {q, b.MatrixTranspose(k)}));
  if (!op.Bool(Attr::kCausal)) return scores;
  const int axis = q->type.rank() - 2;
  Value* queries = b.Reshape(b.Iota(b.Size(q, axis)), {b.Size(q, axis), b.Int(1)});
  Value* sees = b.Apply(kGreaterEqual, {queries, b.Iota(b.Size(k, axis))});
  return b.Select(sees, scores, b.Scalar(scores, -std::numeric_limits<double>::infinity()));
}

}  // namespace

ir::Values ExpandAttention(Builder& b, const Op& op) {
  const ir::DType dtype = op.operands[0]->type.dtype;
  const int64_t last = op.operands[0]->type.rank() - 1;
  CheckShapes(b, op);
  Value *q = Widened(b, op.operands[0]), *k = Widened(b, op.operands[1]), *v = Widened(b, op.operands[2]);
  Value* scores = Scores(b, op, q, k);
  Value* weights = b.Apply(kSoftmax, {scores}, {{Attr::kAxis, last}});
  if (op.kind == kAttention) {
    return {b.Cast(b.Apply(kMatMul, {weights, v}), dtype),
            b.Apply(kStopGradient, {b.Reduce(kLogSumExp, scores, {last}, false)})};
  }
  Value* dy = Widened(b, op.operands[4]);
  Value* slopes = b.Apply(kMatMul, {dy, b.MatrixTranspose(v)});
  Value* mean = b.Reduce(kSum, b.Multiply(weights, slopes), {last}, true);
  Value* dscores = Scaled(b, op, b.Multiply(weights, b.Subtract(slopes, mean)));
  return {b.Cast(b.Apply(kMatMul, {dscores, k}), dtype),
          b.Cast(b.Apply(kMatMul, {b.MatrixTranspose(dscores), q}), dtype),
          b.Cast(b.Apply(kMatMul, {b.MatrixTranspose(weights), dy}), dtype)};
}

}  // namespace eddy::passes
