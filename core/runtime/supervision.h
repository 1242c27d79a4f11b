// Holds work on programs to the rules of a run: it polls, and its memory is charged.
#ifndef EDDY_CORE_RUNTIME_SUPERVISION_H_
#define EDDY_CORE_RUNTIME_SUPERVISION_H_

#include <cstdint>
#include <type_traits>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/ir/error.h"
#include "core/runtime/context.h"

namespace eddy::runtime {

// Pays for memory on the heap. It should outlive that memory, since it sees that the system gets its pages back.
class HeapCharge {
 public:
  HeapCharge() = default;
  // Takes over bytes that have been charged.
  HeapCharge(kernels::Account& account, int64_t bytes) : account_(&account), bytes_(bytes) {}

  HeapCharge(HeapCharge&& other) noexcept { *this = std::move(other); }
  HeapCharge& operator=(HeapCharge&& other) noexcept {
    std::swap(account_, other.account_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~HeapCharge();

 private:
  kernels::Account* account_ = nullptr;
  int64_t bytes_ = 0;
};

// Runs `work` under ir::Paced. Each step polls the context, and charges its account for all that the work has taken
// from the heap. Returns the charge for what is still taken at the end.
absl::StatusOr<HeapCharge> Supervise(Context& context, absl::FunctionRef<absl::Status()> work);

template <typename T>
struct Charged {
  HeapCharge charge;
  T value;
};

// The same for work that returns a StatusOr.
template <typename Make, typename T = typename std::invoke_result_t<Make>::value_type>
absl::StatusOr<Charged<T>> MakeSupervised(Context& context, Make make) {
  Charged<T> made = {};
  EDDY_ASSIGN_OR_RETURN(made.charge, Supervise(context, [&]() -> absl::Status {
                          EDDY_ASSIGN_OR_RETURN(made.value, make());
                          return absl::OkStatus();
                        }));
  return made;
}

}  // namespace eddy::runtime

#endif  // EDDY_CORE_RUNTIME_SUPERVISION_H_
