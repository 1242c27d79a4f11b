// A device's own way to add tensors across processes.
#ifndef EDDY_KERNELS_COLLECTIVE_H_
#define EDDY_KERNELS_COLLECTIVE_H_

#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "kernels/tensor.h"

namespace eddy::kernels {

// Used by one thread at a time. All the processes must make the same calls of Join and Sum, in the same order. After an
// error it is of no more use. The device must outlive it.
class Collective {
 public:
  // Is asked again and again during a wait, which its error ends.
  using Patience = absl::FunctionRef<absl::Status()>;

  virtual ~Collective() = default;

  // One process makes this, and all join with it.
  virtual absl::StatusOr<std::string> NewInvitation() = 0;
  virtual absl::Status Join(std::string_view invitation, int rank, int size, Patience patience) = 0;
  // Replaces each vector by its sum over the processes. They are row-major and not empty, and no stream is using them.
  virtual absl::Status Sum(absl::Span<const Tensor> vectors, Patience patience) = 0;
};

}  // namespace eddy::kernels

#endif  // EDDY_KERNELS_COLLECTIVE_H_
