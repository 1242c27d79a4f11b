// Writes the Body of an elementwise kernel, as code/map.cuh and code/reduce.cuh take it.
#ifndef EDDY_KERNELS_CUDA_BODY_H_
#define EDDY_KERNELS_CUDA_BODY_H_

#include <string>
#include <vector>

#include "absl/types/span.h"
#include "core/ir/program.h"
#include "kernels/cuda/modules.h"

namespace eddy::kernels::cuda {

// How many elements a thread takes, in a Map of tensors with these dtypes.
int MapWidth(absl::Span<const ir::DType> dtypes);

// The kernel's tensors are in the order of the calls of Load and Store.
class BodyWriter {
 public:
  // One element. Each is rounded to its dtype, so a group of ops gives the bits that they would one by one.
  struct Element {
    std::string name;
    ir::DType dtype;
  };

  Element Load(ir::DType dtype);
  Element Apply(ir::OpKind kind, ir::DType dtype, absl::Span<const Element> operands);
  // The position on the innermost axis.
  Element Position();
  void Store(const Element& element);
  // Its pack is what gets reduced. That fixes the width, on which the order of the terms depends.
  void Return(const Element& element);

  // How many elements a thread takes.
  int width() const { return fixed_width_ > 0 ? fixed_width_ : MapWidth(tensors_); }
  // Whether the kernel needs an ErrorSite.
  bool can_fail() const { return can_fail_; }
  std::string Definition() const;
  // For one variant of a Space.
  Source MapSource(int variant) const;

 private:
  Element Define(ir::DType dtype, const std::string& expression);
  std::string Collect(const Element& element);

  std::string before_, each_, after_;
  int elements_ = 0;
  std::vector<ir::DType> tensors_;
  int fixed_width_ = 0;
  bool can_fail_ = false;
};

// For an elementwise op, an iota or a `fused` op. It stores the results in order, but for a concat stores its parts,
// and for a reduction returns its operand.
BodyWriter BodyOf(const ir::Op& op);

}  // namespace eddy::kernels::cuda

#endif  // EDDY_KERNELS_CUDA_BODY_H_
