#include "core/training/feed.h"

#include <algorithm>

#include "absl/strings/strip.h"
#include "core/ir/error.h"
#include "core/training/model.h"

namespace eddy::training {
namespace {

using ir::Value;
using enum ir::OpKind;

Value* Gather(ir::Builder& b, Value* x, Value* indices) { return b.Apply(kGather, {x, indices}, FirstAxis()); }
Value* Slice(ir::Builder& b, Value* x, Value* start, Value* size) {
  return b.Apply(kSlice, {x, start, size}, {{ir::Attr::kAxes, ir::Ints{0}}});
}

// The chosen examples of a ragged column, in each of the forms that a program may take them in.
class Ragged {
 public:
  Ragged(ir::Builder& b, Value* values, Value* offsets, Value* chosen)
      : b_(b),
        values_(values),
        count_(b.Size(chosen, 0)),
        starts_(Gather(b, offsets, chosen)),
        lengths_(b.Subtract(Gather(b, offsets, b.Add(chosen, b.Int(1))), starts_)) {}

  Value* Lengths() const { return lengths_; }
  Value* Offsets() const {
    return b_.Apply(kConcat,
                    {b_.Zeros(ir::DType::kI64, {b_.Int(1)}), b_.Apply(kCumulativeSum, {lengths_}, FirstAxis())},
                    FirstAxis());
  }
  Value* Values(const ir::Type& wanted) const {
    return wanted.is_array() ? AsArray() : wanted.rank() > values_->type.rank() ? Padded() : Joined();
  }

 private:
  Value* Joined() const {
    Value *offsets = Offsets(), *total = b_.Apply(kSum, {lengths_});
    Value* shifts = b_.Subtract(starts_, Slice(b_, offsets, b_.Int(0), count_));
    return Gather(b_, values_, b_.Add(b_.Iota(total), Gather(b_, shifts, b_.Apply(kSegmentIds, {offsets, total}))));
  }

  Value* Padded() const {
    Value* longest = b_.Apply(kMax, {lengths_});
    const auto column = [&](Value* x) { return b_.Reshape(x, {count_, b_.Int(1)}); };
    Value* exists = b_.Apply(kLess, {b_.Iota(longest), column(lengths_)});
    Value* rows = Gather(b_, values_, b_.Select(exists, b_.Add(column(starts_), b_.Iota(longest)), b_.Int(0)));
    ir::Values sizes = {count_, longest};
    sizes.resize(rows->type.rank(), b_.Int(1));
    return b_.Select(b_.Reshape(exists, sizes), rows, b_.Zeros(rows->type.dtype, {}));
  }

  Value* AsArray() const {
    ir::Values sizes = b_.Sizes(values_);
    sizes[0] = nullptr;
    const auto append = [&](ir::Builder& in, Value* i, const ir::Values& state) -> ir::Values {
      return {in.Apply(kArrayAppend, {state[0], Slice(in, values_, Gather(in, starts_, i), Gather(in, lengths_, i))})};
    };
    return b_.CountedLoop(count_, /*reverse=*/false, {b_.EmptyArray(values_->type.dtype, 1, sizes)}, append)[0];
  }

  ir::Builder& b_;
  Value *const values_, *const count_, *const starts_, *const lengths_;
};

// From a key to the order of an epoch.
absl::StatusOr<Function> WriteOrder(int64_t size, bool shuffles, runtime::Context& context) {
  ProgramWriter writer;
  ir::Builder& b = writer.builder();
  Value *key = writer.ScalarInput("key", ir::DType::kI64), *all = b.Iota(b.Int(size));
  writer.Output(shuffles ? b.Apply(kArgSort, {b.Apply(kPhilox, {key, all})}, FirstAxis()) : all);
  return std::move(writer).Load(context);
}

}  // namespace

absl::StatusOr<Feed> Feed::Make(const Dataset& dataset, const engine::Function& target, FeedOptions options,
                                runtime::Context& context) {
  if (options.batch_size < 1)
    return Error(Reason::kInvalidInput, "the batch size must be at least 1, but is ", options.batch_size);
  Feed feed;
  feed.options_ = options;
  feed.example_count_ = dataset.size;
  feed.batches_per_epoch_ =
      options.drops_remainder ? dataset.size / options.batch_size : (dataset.size - 1) / options.batch_size + 1;
  if (feed.batches_per_epoch_ == 0)
    return Error(Reason::kInvalidInput, "its ", dataset.size, " examples do not fill one batch of ",
                 options.batch_size);
  EDDY_ASSIGN_OR_RETURN(feed.order_, WriteOrder(dataset.size, options.seed.has_value(), context));

  ProgramWriter writer;
  ir::Builder& b = writer.builder();
  Value *order = writer.Input("order", {ir::DType::kI64, {dataset.size}}),
        *start = writer.ScalarInput("start", ir::DType::kI64);
  Value* chosen = Slice(b, order, start, writer.ScalarInput("size", ir::DType::kI64));
  const auto take = [&](const runtime::Tensor& tensor) {
    feed.columns_.emplace_back(tensor);
    return writer.Input(absl::StrCat("column ", feed.columns_.size()), runtime::TypeOf(tensor));
  };
  feed.sources_.assign(target.input_count(), -1);
  for (int input = 0; input < target.input_count(); ++input) {
    std::string_view name = target.source().input_names[input];
    const bool is_column = dataset.columns.contains(std::string(name));
    const bool is_offsets = !is_column && absl::ConsumeSuffix(&name, "_offsets");
    const bool is_lengths = !is_column && !is_offsets && absl::ConsumeSuffix(&name, "_lengths");
    const auto found = dataset.columns.find(std::string(name));
    if (found == dataset.columns.end()) continue;
    const Column& column = found->second;
    if (column.offsets.has_value()) {
      Value* values = take(column.values);
      const Ragged ragged(b, values, take(*column.offsets), chosen);
      feed.sources_[input] = writer.Output(is_offsets   ? ragged.Offsets()
                                           : is_lengths ? ragged.Lengths()
                                                        : ragged.Values(target.source().body().arguments[input]->type));
    } else if (is_column) {
      feed.sources_[input] = writer.Output(Gather(b, take(column.values), chosen));
    }
  }
  EDDY_ASSIGN_OR_RETURN(feed.pick_, std::move(writer).Load(context));
  return feed;
}

absl::StatusOr<Feed::Batch> Feed::Get(int64_t number, runtime::Context& context) {
  const int64_t epoch = options_.seed.has_value() ? number / batches_per_epoch_ : 0;
  if (epoch != epoch_) {
    EDDY_ASSIGN_OR_RETURN(engine::Values order,
                          RunQuietly(*order_, {HostScalar(DeriveKey(options_.seed.value_or(0), epoch))}, context));
    epochs_order_ = std::move(order[0]);
    epoch_ = epoch;
  }
  const int64_t start = number % batches_per_epoch_ * options_.batch_size;
  Batch batch = {.size = std::min(options_.batch_size, example_count_ - start)};
  engine::Values inputs = {epochs_order_, HostScalar(start), HostScalar(batch.size)};
  inputs.insert(inputs.end(), columns_.begin(), columns_.end());
  EDDY_ASSIGN_OR_RETURN(engine::Values picked, RunQuietly(*pick_, std::move(inputs), context));
  for (const int source : sources_) batch.inputs.push_back(source < 0 ? runtime::Value() : std::move(picked[source]));
  return batch;
}

}  // namespace eddy::training
