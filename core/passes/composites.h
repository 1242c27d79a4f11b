// The definitions of the composite ops.
#ifndef EDDY_CORE_PASSES_COMPOSITES_H_
#define EDDY_CORE_PASSES_COMPOSITES_H_

#include "core/ir/builder.h"

namespace eddy::passes {

// Writes ops that compute the results of a composite op. They may be composite, and may broadcast.
ir::Values ExpandComposite(ir::Builder& b, const ir::Op& op);

// For attention and attention_grad.
ir::Values ExpandAttention(ir::Builder& b, const ir::Op& op);

// Two more families. Each returns null for other ops.
ir::Value* ExpandRandom(ir::Builder& b, const ir::Op& op);
ir::Value* ExpandSegments(ir::Builder& b, const ir::Op& op);

// Half types are computed in f32 from end to end.
inline ir::Value* Widened(ir::Builder& b, ir::Value* x) { return b.Cast(x, ir::Widened(x->type.dtype)); }

// Rewrites a product of vectors, or of a batch with one matrix, as one of matrices. Returns null for other products.
ir::Value* ExpandMatMul(ir::Builder& b, const ir::Op& op);

}  // namespace eddy::passes

#endif  // EDDY_CORE_PASSES_COMPOSITES_H_
