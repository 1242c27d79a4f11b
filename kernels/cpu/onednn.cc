#include "kernels/cpu/onednn.h"

#include <array>
#include <atomic>
#include <exception>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/synchronization/mutex.h"
#include "core/ir/error.h"
#include "oneapi/dnnl/dnnl.hpp"
#include "oneapi/dnnl/dnnl_threadpool.hpp"

namespace eddy::kernels::cpu {
namespace {

using Layout = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;
// The op, and every size, stride and setting.
using Key = std::array<int64_t, 20>;

constexpr auto kF32 = dnnl::memory::data_type::f32;
constexpr size_t kMostPlans = 512;

// Where an argument of a primitive lies: in one of the caller's three arrays, or in scratch memory.
enum Place { kFirst, kSecond, kThird, kReordered, kScratchpad, kPlaces };

struct Argument {
  int role;
  Layout layout;
  Place place;
};

struct Step {
  dnnl::primitive primitive;
  std::vector<Argument> arguments;
};

// Without steps if oneDNN is not to be used.
struct Plan {
  template <typename Descriptor>
  void Add(const Descriptor& descriptor, std::vector<Argument> arguments) {
    arguments.push_back({DNNL_ARG_SCRATCHPAD, descriptor.scratchpad_desc(), kScratchpad});
    for (const Argument& argument : arguments) {
      bytes[argument.place] = std::max(bytes[argument.place], static_cast<int64_t>(argument.layout.get_size()));
    }
    steps.push_back({dnnl::primitive(descriptor.get()), std::move(arguments)});
  }

  std::vector<Step> steps;
  std::array<int64_t, kPlaces> bytes = {};
};

// Gives oneDNN's tasks to ForEach. Their number does not depend on load, and so neither do the results.
class StreamThreads final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  explicit StreamThreads(CpuStream& stream) : stream_(stream) {}

  int get_num_threads() const override { return stream_.threads(); }
  bool get_in_parallel() const override { return in_parallel_; }
  uint64_t get_flags() const override { return 0; }
  void wait() override {}

  // Once the run is stopped the remaining tasks are skipped, and Execute returns the error.
  void parallel_for(int count, const std::function<void(int, int)>& task) override {
    in_parallel_ = true;
    const auto tasks = [&](int64_t begin, int64_t end, Worker&) {
      for (int64_t i = begin; i < end; ++i) task(static_cast<int>(i), count);
    };
    if (status_.ok()) status_ = stream_.ForEach(count, kCostPerPoll, tasks);
    in_parallel_ = false;
  }

  const absl::Status& status() const { return status_; }

 private:
  CpuStream& stream_;
  bool in_parallel_ = false;
  absl::Status status_;
};

// With the library's own scratchpad, a primitive that two threads run at once gives wrong answers.
dnnl::primitive_attr Attributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  return attributes;
}

// Reference code is slower than our own, and that built on GEMM allocates behind the account's back.
bool IsQuick(const dnnl::primitive_desc_base& descriptor) {
  const std::string_view name = descriptor.impl_info_str();
  return !absl::StrContains(name, "ref") && !absl::StrContains(name, "gemm:");
}

Plan PlanProduct(const dnnl::engine& engine, const Product& product) {
  const Layout a({product.m, product.k}, kF32, {product.a_strides.row, product.a_strides.column});
  const Layout b({product.k, product.n}, kF32, {product.b_strides.row, product.b_strides.column});
  const Layout c({product.m, product.n}, kF32, {product.c_row_stride, 1});
  dnnl::primitive_attr attributes = Attributes();
  if (product.accumulate) {
    dnnl::post_ops add;
    add.append_sum();
    attributes.set_post_ops(add);
  }
  const dnnl::matmul::primitive_desc descriptor(engine, a, b, c, attributes);
  Plan plan;
  if (IsQuick(descriptor)) {
    plan.Add(descriptor, {{DNNL_ARG_SRC, a, kFirst}, {DNNL_ARG_WEIGHTS, b, kSecond}, {DNNL_ARG_DST, c, kThird}});
  }
  return plan;
}

Plan PlanConvolution(const dnnl::engine& engine, const Convolution& conv) {
  using Dims = dnnl::memory::dims;
  const auto both = [&](int64_t Slide::* setting) {
    return Dims{conv.space.height.*setting, conv.space.width.*setting};
  };
  const auto& [height, width] = conv.space;
  const Layout x({conv.batch, conv.groups * conv.inputs, height.input, width.input}, kF32, Tag::nhwc);
  const Layout y({conv.batch, conv.groups * conv.outputs, height.output, width.output}, kF32, Tag::nhwc);
  Dims w_dims = {conv.outputs, conv.inputs, height.window, width.window};
  if (conv.groups > 1) w_dims.insert(w_dims.begin(), conv.groups);
  const Layout w(w_dims, kF32, conv.groups > 1 ? Tag::gohwi : Tag::ohwi), any_w(w_dims, kF32, Tag::any);
  const Dims strides = both(&Slide::stride), low = both(&Slide::pad_low), high = both(&Slide::pad_high);
  const Dims gaps = {height.dilation - 1, width.dilation - 1};
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;

  Plan plan;
  const auto add_reorder = [&](const Layout& from, Place from_place, const Layout& to, Place to_place) {
    plan.Add(dnnl::reorder::primitive_desc(engine, from, engine, to, Attributes()),
             {{DNNL_ARG_FROM, from, from_place}, {DNNL_ARG_TO, to, to_place}});
  };
  const dnnl::convolution_forward::primitive_desc forward(engine, dnnl::prop_kind::forward_training, kDirect, x, any_w,
                                                          y, strides, gaps, low, high, Attributes());
  if (conv.kind == ir::OpKind::kConv) {
    if (!IsQuick(forward)) return plan;
    const Layout packed = forward.weights_desc();
    add_reorder(w, kSecond, packed, kReordered);
    plan.Add(forward, {{DNNL_ARG_SRC, x, kFirst}, {DNNL_ARG_WEIGHTS, packed, kReordered}, {DNNL_ARG_DST, y, kThird}});
  } else if (conv.kind == ir::OpKind::kConvInputGrad) {
    const dnnl::convolution_backward_data::primitive_desc backward(engine, kDirect, x, any_w, y, strides, gaps, low,
                                                                   high, forward, Attributes());
    if (!IsQuick(backward)) return plan;
    const Layout packed = backward.weights_desc();
    add_reorder(w, kSecond, packed, kReordered);
    plan.Add(backward,
             {{DNNL_ARG_DIFF_SRC, x, kFirst}, {DNNL_ARG_WEIGHTS, packed, kReordered}, {DNNL_ARG_DIFF_DST, y, kThird}});
  } else {
    const dnnl::convolution_backward_weights::primitive_desc backward(engine, kDirect, x, any_w, y, strides, gaps, low,
                                                                      high, forward, Attributes());
    if (!IsQuick(backward)) return plan;
    const Layout packed = backward.diff_weights_desc();
    plan.Add(backward,
             {{DNNL_ARG_SRC, x, kFirst}, {DNNL_ARG_DIFF_WEIGHTS, packed, kReordered}, {DNNL_ARG_DIFF_DST, y, kThird}});
    add_reorder(packed, kReordered, w, kSecond);
  }
  return plan;
}

}  // namespace

class OneDnn::Plans {
 public:
  using Planner = absl::FunctionRef<Plan(const dnnl::engine&)>;

  // `arrays` has the caller's three.
  absl::StatusOr<bool> Execute(CpuStream& stream, const Key& key, Planner planner, std::array<void*, kPlaces> arrays) {
    // The setting belongs to the calling thread.
    dnnl_threadpool_interop_set_max_concurrency(stream.threads());
    try {
      const std::shared_ptr<const Plan> plan = Find(key, planner);
      if (plan->steps.empty()) return false;
      std::array<Buffer, kPlaces> scratch;
      for (Place place : {kReordered, kScratchpad}) {
        EDDY_ASSIGN_OR_RETURN(scratch[place], stream.AllocateBytes(plan->bytes[place]));
        arrays[place] = scratch[place].address();
      }
      StreamThreads threads(stream);
      const dnnl::stream queue = dnnl::threadpool_interop::make_stream(engine_, &threads);
      for (const Step& step : plan->steps) {
        std::unordered_map<int, dnnl::memory> arguments;
        for (const auto& [role, layout, place] : step.arguments) {
          arguments.emplace(role, dnnl::memory(layout, engine_, arrays[place]));
        }
        step.primitive.execute(queue, arguments);
        EDDY_RETURN_IF_ERROR(threads.status());
      }
    } catch (const std::exception& error) {
      return absl::InternalError(absl::StrCat("oneDNN failed: ", error.what()));
    }
    EDDY_RETURN_IF_ERROR(stream.control().Poll());
    return true;
  }

 private:
  std::shared_ptr<const Plan> Find(const Key& key, Planner planner) ABSL_LOCKS_EXCLUDED(mutex_) {
    {
      absl::ReaderMutexLock lock(mutex_);
      if (const auto found = plans_.find(key); found != plans_.end()) return found->second;
    }
    auto plan = std::make_shared<Plan>();
    try {
      *plan = planner(engine_);
    } catch (const dnnl::error& error) {
      // To fall back on a passing failure would make the bits depend on load.
      if (error.status == dnnl_out_of_memory) throw;
    }
    absl::MutexLock lock(mutex_);
    // A plan that is dropped too early is quickly made again from oneDNN's own cache.
    if (plans_.size() >= kMostPlans) plans_.clear();
    return plans_.try_emplace(key, std::move(plan)).first->second;
  }

  const dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  absl::Mutex mutex_;
  absl::flat_hash_map<Key, std::shared_ptr<const Plan>> plans_ ABSL_GUARDED_BY(mutex_);
};

OneDnn::OneDnn() : plans_(std::make_unique<Plans>()) {}
OneDnn::~OneDnn() = default;

absl::StatusOr<bool> OneDnn::Multiply(CpuStream& stream, const Product& product) {
  const auto& [m, n, k, a, a_strides, b, b_strides, c, c_row_stride, accumulate, thin, b_strip_stride, terms_each] =
      product;
  const Key key = {static_cast<int64_t>(ir::OpKind::kMatMul),
                   m,
                   n,
                   k,
                   a_strides.row,
                   a_strides.column,
                   b_strides.row,
                   b_strides.column,
                   c_row_stride,
                   accumulate};
  return plans_->Execute(stream, key, [&](const dnnl::engine& engine) { return PlanProduct(engine, product); },
                         {const_cast<char*>(a), const_cast<char*>(b), c});
}

absl::StatusOr<bool> OneDnn::Convolve(CpuStream& stream, const Convolution& conv) {
  Key key = {static_cast<int64_t>(conv.kind), conv.batch, conv.groups, conv.inputs, conv.outputs};
  auto next = key.begin() + 5;
  for (const Slide& slide : {conv.space.height, conv.space.width}) {
    for (int64_t setting : {slide.input, slide.window, slide.stride, slide.dilation, slide.pad_low, slide.pad_high}) {
      *next++ = setting;
    }
  }
  return plans_->Execute(stream, key, [&](const dnnl::engine& engine) { return PlanConvolution(engine, conv); },
                         {conv.x, conv.w, conv.y});
}

}  // namespace eddy::kernels::cpu
