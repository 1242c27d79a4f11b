#include "kernels/cuda/modules.h"

#include <sys/resource.h>

#include <algorithm>

#include "absl/strings/substitute.h"
#include "core/ir/error.h"

namespace eddy::kernels::cuda {
namespace {

constexpr size_t kMostIdleModules = 4096;
constexpr int kMostWorkers = 8;

std::string TextOf(const Source& source, Passing passing) {
  const bool by_table = passing == Passing::kByTable;
  return absl::Substitute(
      R"(#include "$0.cuh"
using namespace eddy::code;
$1using Kernel = $2;
extern "C" __global__ void __launch_bounds__(kBlock) eddy_$0($3 arguments) { Kernel::Run($4arguments); }
)",
      source.file, source.definitions, source.kernel,
      by_table ? "const Kernel::Arguments* __restrict__" : "const __grid_constant__ Kernel::Arguments",
      by_table ? "*" : "");
}

}  // namespace

uint64_t NewIdentity() {
  static std::atomic<uint64_t> last = 0;
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

Module::~Module() {
  for (Form& form : forms_) {
    absl::MutexLock lock(form.mutex);
    if (form.module != nullptr && gpu_.Enter().ok()) gpu_.api.cuModuleUnload(form.module);
  }
}

absl::StatusOr<CUfunction> Module::Load(Passing passing) const {
  if (const CUfunction function = Loaded(passing)) return function;
  Form& own = form(passing);
  absl::MutexLock lock(own.mutex);
  if (const CUfunction function = Loaded(passing)) return function;
  EDDY_RETURN_IF_ERROR(gpu_.Enter());
  if (own.module == nullptr) {
    EDDY_ASSIGN_OR_RETURN(const std::string cubin, compiler_.Compile(TextOf(source_, passing)));
    EDDY_RETURN_IF_ERROR(EDDY_CUDA(gpu_, cuModuleLoadData, &own.module, cubin.data()));
  }
  CUfunction function = nullptr;
  EDDY_RETURN_IF_ERROR(EDDY_CUDA(gpu_, cuModuleGetFunction, &function, own.module, ("eddy_" + source_.file).c_str()));
  own.function.store(function, std::memory_order_release);
  return function;
}

Modules::Modules(const Gpu& gpu, const std::filesystem::path& cache_folder, int threads)
    : gpu_(gpu), compiler_(gpu.api, gpu.architecture(), cache_folder), sweep_at_(kMostIdleModules) {
  for (int i = 0; i < std::min(threads, kMostWorkers); ++i) workers_.emplace_back([this] { Work(); });
}

Modules::~Modules() {
  {
    absl::MutexLock lock(mutex_);
    closing_ = true;
  }
  for (std::thread& worker : workers_) worker.join();
}

std::shared_ptr<const Module> Modules::Find(Source source) {
  std::string text = TextOf(source, Passing::kByValue);
  // Unloading may wait for the GPU, so it comes after the lock is released.
  std::vector<std::shared_ptr<const Module>> idle;
  absl::MutexLock lock(mutex_);
  if (by_text_.size() >= sweep_at_) {
    absl::erase_if(by_text_, [&](auto& entry) {
      if (entry.second.use_count() == 1) idle.push_back(std::move(entry.second));
      return entry.second == nullptr;
    });
    sweep_at_ = by_text_.size() + kMostIdleModules;
  }
  std::shared_ptr<const Module>& module = by_text_[std::move(text)];
  if (module == nullptr) module = std::make_shared<Module>(gpu_, compiler_, std::move(source));
  return module;
}

void Modules::Request(const Module& module, Passing passing) {
  if (module.form(passing).requested.exchange(true, std::memory_order_relaxed)) return;
  absl::MutexLock lock(mutex_);
  requests_.emplace_back(module.weak_from_this(), passing);
}

void Modules::Work() {
  // On Linux this is for the calling thread alone.
  constexpr int kNiceness = 5;
  setpriority(PRIO_PROCESS, 0, kNiceness);
  const auto has_news = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return closing_ || !requests_.empty(); };
  while (true) {
    absl::ReleasableMutexLock lock(mutex_, absl::Condition(&has_news));
    if (closing_) return;
    const std::shared_ptr<const Module> module = requests_.front().first.lock();
    const Passing passing = requests_.front().second;
    requests_.pop_front();
    lock.Release();
    if (module == nullptr) continue;
    // With only the table and this thread to hold it, its program has gone. A launch would meet any error again.
    if (module.use_count() <= 2 || !module->Load(passing).ok()) module->form(passing).requested = false;
  }
}

const Module& ModuleFamily::operator[](int variant) const {
  if (const Module* module = variants_[variant].load(std::memory_order_acquire)) return *module;
  absl::MutexLock lock(mutex_);
  const Module* module = held_.emplace_back(modules_.Find(source_(variant))).get();
  variants_[variant].store(module, std::memory_order_release);
  return *module;
}

}  // namespace eddy::kernels::cuda
