// Kernels as the GPU runs them. Each is compiled when it is first wanted, or before that in the background.
#ifndef EDDY_KERNELS_CUDA_MODULES_H_
#define EDDY_KERNELS_CUDA_MODULES_H_

#include <array>
#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "kernels/cuda/compiler.h"
#include "kernels/cuda/gpu.h"

namespace eddy::kernels::cuda {

// No size is ever part of one, and neither is any text of a user's.
struct Source {
  // Of the file in code/ that it needs, without the extension. Profilers show it too.
  std::string file;
  // A type with `Arguments` and `Run`.
  std::string kernel;
  // Goes before that.
  std::string definitions;
};

// How a kernel gets its arguments: with its launch, or in a graph, from a table that is filled before each replay.
enum class Passing { kByValue, kByTable };

// Differs for each module and each library call, over the life of the process.
uint64_t NewIdentity();

// Thread-safe.
class Module : public std::enable_shared_from_this<Module> {
 public:
  Module(const Gpu& gpu, Compiler& compiler, Source source)
      : gpu_(gpu), compiler_(compiler), source_(std::move(source)) {}
  ~Module();

  uint64_t identity() const { return identity_; }

  // Null while it is not loaded.
  CUfunction Loaded(Passing passing) const { return form(passing).function.load(std::memory_order_acquire); }
  absl::StatusOr<CUfunction> Load(Passing passing) const;

 private:
  friend class Modules;

  struct Form {
    std::atomic<CUfunction> function = nullptr;
    std::atomic<bool> requested = false;
    absl::Mutex mutex;
    CUmodule module ABSL_GUARDED_BY(mutex) = nullptr;
  };
  Form& form(Passing passing) const { return forms_[static_cast<int>(passing)]; }

  const Gpu& gpu_;
  Compiler& compiler_;
  const Source source_;
  const uint64_t identity_ = NewIdentity();
  mutable std::array<Form, 2> forms_;
};

// Shares modules between all programs. Thread-safe. It must outlive them.
class Modules {
 public:
  Modules(const Gpu& gpu, const std::filesystem::path& cache_folder, int threads);
  ~Modules();

  std::shared_ptr<const Module> Find(Source source);
  // Has it loaded in the background, unless nothing holds it by then.
  void Request(const Module& module, Passing passing);

 private:
  void Work();

  const Gpu& gpu_;
  Compiler compiler_;
  absl::Mutex mutex_;
  absl::flat_hash_map<std::string, std::shared_ptr<const Module>> by_text_ ABSL_GUARDED_BY(mutex_);
  // The size at which those that nothing uses are next unloaded.
  size_t sweep_at_ ABSL_GUARDED_BY(mutex_);
  std::deque<std::pair<std::weak_ptr<const Module>, Passing>> requests_ ABSL_GUARDED_BY(mutex_);
  bool closing_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::thread> workers_;
};

// The variants of one kernel, between which a launch chooses. Thread-safe, and lock-free once a variant has been used.
class ModuleFamily {
 public:
  ModuleFamily(Modules& modules, int variants, std::function<Source(int)> source)
      : modules_(modules), source_(std::move(source)), variants_(variants) {}

  const Module& operator[](int variant) const;
  // For one that is likely to be launched.
  void Request(int variant) const { modules_.Request((*this)[variant], Passing::kByValue); }

 private:
  Modules& modules_;
  const std::function<Source(int)> source_;
  mutable std::vector<std::atomic<const Module*>> variants_;
  mutable absl::Mutex mutex_;
  mutable std::vector<std::shared_ptr<const Module>> held_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace eddy::kernels::cuda

#endif  // EDDY_KERNELS_CUDA_MODULES_H_
