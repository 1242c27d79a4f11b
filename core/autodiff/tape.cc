#include "core/autodiff/tape.h"

#include <algorithm>

#include "core/autodiff/remaking.h"
#include "core/ir/error.h"

namespace eddy::autodiff {
namespace {

using ir::Builder;
using ir::Op;
using ir::OpKind;
using ir::Region;
using ir::Value;
using ir::Values;

bool IsLoopBody(const Region& region) { return region.parent != nullptr && region.parent->kind == OpKind::kWhile; }

// The op that defines a value, or else the one that owns its region.
const Op* Cause(const Value* value) { return value->op != nullptr ? value->op : value->region->parent; }

}  // namespace

Tape::Tape(ir::Program& program, absl::Status& status)
    : program_(program),
      status_(status),
      variance_(program),
      outputs_(program.body().results.begin(), program.body().results.end()) {
  Survey(program.body());
}

void Tape::Survey(const Region& region) {
  for (Value* argument : region.arguments) NoteSizes(argument);
  for (const Op* op : region.ops) {
    const int position = ops_begun_++;
    if (!op->regions.empty()) position_[op] = position;
    for (const Region* inner : op->regions) Survey(*inner);
    for (Value* result : op->results) NoteSizes(result);
  }
}

void Tape::NoteSizes(Value* value) {
  ir::Pace();
  for (int axis = 0; axis < value->type.rank() && value->type.is_tensor(); ++axis) {
    if (!ir::IsSymbol(value->type.shape[axis])) continue;
    std::vector<SizeSource>& sources = size_sources_[value->type.shape[axis]];
    if (sources.empty() || !sources.back().tensor->region->Encloses(value->region)) {
      sources.push_back({value, axis, ops_begun_});
    }
  }
}

void Tape::Enter(const Region& forward, Region& mirror, Value* trip) {
  mirrors_.erase(&forward);
  Mirror& entered = mirrors_[&forward];
  entered.region = &mirror;
  entered.trip = trip;
}

void Tape::Leave(const Region& forward) {
  Mirror& mirror = mirrors_.at(&forward);
  std::ranges::sort(mirror.pending, [](const Value* a, const Value* b) {
    ir::Pace();
    return a->id < b->id;
  });
  // Making a value again asks for more.
  for (size_t done = 0; done < mirror.pending.size();) {
    Value* value = mirror.pending[done++];
    ir::Pace();
    Value* provided = Provide(value);
    stand_ins_.Replace(mirror.fetched.For(value).at(value), provided);
  }
  for (const Op* op : mirror.fetches) {
    ir::Pace();
    fetches_.For(op).insert(op);
  }
  mirror.region->ops.insert(mirror.region->ops.begin(), mirror.fetches.begin(), mirror.fetches.end());
  mirrors_.erase(&forward);
}

void Tape::Finish(Region& backward) {
  Splice(program_.body());
  stand_ins_.ApplyWithin(backward);
  MoveToFirstUse(backward, fetches_);
}

ir::Location Tape::Source(const Value* value) const {
  if (sources_.contains(value)) return sources_.For(value).at(value);
  return Cause(value) != nullptr ? Cause(value)->location : ir::Location();
}

Builder Tape::InMirror(const Value* value) {
  Mirror& mirror = mirrors_.at(value->region);
  const Builder b(program_, *mirror.region, mirror.fetches, {}, status_);
  return Cause(value) != nullptr ? b.For(*Cause(value)) : b;
}

Builder Tape::At(Insertions& insertions, const void* key, Region& region, const Op* cause) {
  const Builder b(program_, region, insertions[key], {}, status_);
  return cause != nullptr ? b.For(*cause) : b;
}

Builder Tape::Before(Op& op) { return At(before_, &op, *op.parent, &op); }

bool Tape::AffordYields(const Op& branch) {
  yields_ += std::max<int64_t>(std::ssize(branch.regions) - 2, 0);
  if (yields_ > ir::kMaxOps / 4) {
    status_.Update(
        ir::AtOp(Error(Reason::kLimitExceeded, "the gradient needs too many values from too many branches"), branch));
  }
  return status_.ok();
}

Value* Tape::Fetch(Value* value) {
  Mirror& mirror = mirrors_.at(value->region);
  if (mirror.fetched.contains(value)) return mirror.fetched.For(value).at(value);
  const Op* op = value->op;
  Value* result = nullptr;
  if (op != nullptr && op->kind == OpKind::kSize) {
    result = Size(op->operands[0], op->axis());
  } else if (op != nullptr && op->kind == OpKind::kConstant) {
    result = Remake(value);
  } else {
    result = program_.AddResult(*program_.NewOp(OpKind::kStopGradient, *mirror.region, {}), value->type);
    mirror.pending.push_back(value);
  }
  return mirror.fetched.For(value)[value] = result;
}

Values Tape::FetchAll(const Values& values) {
  Values fetched;
  for (Value* value : values) fetched.push_back(Fetch(value));
  return fetched;
}

Value* Tape::Provide(Value* value) {
  if (const std::optional<Counter> counter = AsCounter(value)) {
    Builder b = InMirror(value);
    return b.Add(Fetch(counter->start), b.Multiply(mirrors_.at(value->region).trip, b.Int(counter->step)));
  }
  const auto known = [&](const Value* other) -> std::optional<double> {
    if (remaking_costs_.contains(other)) return remaking_costs_.For(other).at(other);
    const bool is_at_hand = outputs_.contains(other) || mirrors_.at(other->region).fetched.contains(other);
    return is_at_hand ? std::optional(0.0) : std::nullopt;
  };
  const std::optional<double> cost =
      outputs_.contains(value) ? std::nullopt : CostIfBetterRemade(value, variance_, known);
  if (!cost.has_value()) return Load(value);
  remaking_costs_.For(value)[value] = *cost;
  return Remake(value);
}

Value* Tape::Remake(const Value* value) {
  Values operands = FetchAll(value->op->operands);
  return InMirror(value).Apply(value->op->kind, std::move(operands), value->op->attributes);
}

Value* Tape::Lift(Value* value) {
  std::vector<Region*> path;
  for (Region* region = value->region; region->parent != nullptr; region = region->parent->parent)
    path.push_back(region);
  return path.empty() ? value : Hoist(value, path);
}

Value* Tape::Load(Value* value) {
  // The regions that the value can leave as it is, innermost first: branches, and loops that it does not vary with.
  std::vector<Region*> path;
  Region* region = value->region;
  for (; region->parent != nullptr; region = region->parent->parent) {
    if (IsLoopBody(*region) && variance_.LoopDepth(*region) <= variance_.Of(value)) break;
    path.push_back(region);
  }
  if (!path.empty()) return Fetch(Hoist(value, path));
  if (region->parent == nullptr) return saved_.emplace_back(value);
  Value* tape = Fetch(Record(value));
  return InMirror(value).Apply(OpKind::kArrayRead, {tape, mirrors_.at(region).trip});
}

// Threads a placeholder in along `path`, and the value back out. Wherever the value's region does not run, the
// placeholder comes out instead, and backward does not look at it.
Value* Tape::Hoist(Value* value, const std::vector<Region*>& path) {
  const Value* original = value;
  Op& outermost = *path.back()->parent;
  Builder b = Before(outermost);
  Values sizes = SizesKnownBefore(outermost, value);
  ir::Type type = value->type;
  for (int axis = 0; axis < type.rank(); ++axis) {
    if (sizes[axis] != nullptr) continue;
    type.shape[axis] = ir::kUnknown;
    if (type.is_tensor()) sizes[axis] = b.Int(0);
  }
  Value* held = type.is_array() ? b.EmptyArray(type.dtype, type.depth, sizes) : b.Zeros(type.dtype, sizes);

  std::vector<Value*> held_before(path.size());
  for (size_t level = path.size(); level-- > 0;) {
    held_before[level] = held;
    if (IsLoopBody(*path[level])) held = b.AddCarried(*path[level]->parent, held, type).in_body;
  }
  for (size_t level = 0; level < path.size(); ++level) {
    Op& op = *path[level]->parent;
    if (IsLoopBody(*path[level])) {
      path[level]->results.back() = value;
      value = op.results.back();
      continue;
    }
    if (!AffordYields(op)) return held_before.back();
    Values yields;
    for (const Region* branch : op.regions) yields.push_back(branch == path[level] ? value : held_before[level]);
    value = b.AddBranchResult(op, yields);
  }
  sources_.For(value).emplace(value, Source(original));
  if (IsTape(original)) tapes_.For(value).insert(value);
  return value;
}

// Makes the value's loop append it to a new array on every trip, and returns the array.
Value* Tape::Record(Value* value) {
  Region& body = *value->region;
  Op& loop = *body.parent;
  Builder b = Before(loop);
  Value* empty = b.EmptyArray(value->type.dtype, value->type.depth + 1, SizesKnownBefore(loop, value));
  const Builder::Carried tape = b.AddCarried(loop, empty, empty->type);
  body.results[tape.index] = At(at_end_, &body, body, Cause(value)).Apply(OpKind::kArrayAppend, {tape.in_body, value});
  for (const Value* array : {tape.result, body.results[tape.index]}) tapes_.For(array).insert(array);
  sources_.For(tape.result).emplace(tape.result, Source(value));
  return tape.result;
}

Value* Tape::TripCount(Op& loop) {
  Builder b = Before(loop);
  Value* zero = b.Int(0);
  const Builder::Carried count = b.AddCarried(loop, zero, zero->type);
  Builder end = At(at_end_, &Body(loop), Body(loop), &loop);
  Body(loop).results[count.index] = end.Add(count.in_body, end.Int(1));
  return Fetch(count.result);
}

Tape::SizeSource* Tape::FindSource(ir::Dim symbol, const Region* from) {
  const auto found = size_sources_.find(symbol);
  if (found == size_sources_.end()) return nullptr;
  const auto source =
      std::ranges::find_if(found->second, [&](const SizeSource& s) { return s.tensor->region->Encloses(from); });
  return source == found->second.end() ? nullptr : &*source;
}

// The size is taken right after the tensor is made, because a later use would keep it from being updated in place.
Value* Tape::ForwardSize(SizeSource& source) {
  if (source.size != nullptr) return source.size;
  Value* tensor = source.tensor;
  Builder b = tensor->op != nullptr ? At(after_, tensor->op, *tensor->region, tensor->op)
                                    : At(at_start_, tensor->region, *tensor->region, Cause(tensor));
  source.size = b.Size(tensor, source.axis);
  variance_.NoteSize(source.size);
  return source.size;
}

Values Tape::SizesKnownBefore(Op& op, const Value* value) {
  Values sizes;
  for (ir::Dim dim : value->type.shape) {
    SizeSource* source = FindSource(dim, value->region);
    const bool outside =
        source != nullptr && source->position <= position_.at(&op) && source->tensor->region->Encloses(op.parent);
    sizes.push_back(ir::IsStatic(dim) ? Before(op).Int(dim) : outside ? ForwardSize(*source) : nullptr);
  }
  return sizes;
}

Value* Tape::Size(Value* tensor, int axis) {
  const ir::Dim dim = tensor->type.shape[axis];
  if (ir::IsStatic(dim)) return InMirror(tensor).Int(dim);
  SizeSource& source = *FindSource(dim, tensor->region);
  Value* size = ForwardSize(source);
  auto& fetched = mirrors_.at(size->region).fetched;
  if (fetched.contains(size)) return fetched.For(size).at(size);
  if (size->region->parent != nullptr) {
    Value* loaded = SizeWithin(source);
    return fetched.For(size)[size] = loaded;
  }
  // As the size of a tensor without elements it keeps its symbol in the backward program, where a number would not.
  Builder b = At(at_end_, size->region, *size->region, size->op);
  Value* carrier = b.Zeros(ir::DType::kBool, {size, b.Int(0)});
  return fetched.For(size)[size] = InMirror(size).Size(Load(carrier), 0);
}

// A size that varies need not be taped if it was an operand, or is that of an element of an input.
Value* Tape::SizeWithin(const SizeSource& source) {
  const Op* op = source.tensor->op;
  if (op == nullptr || variance_.Of(source.size) == 0) return Load(source.size);
  for (Value* operand : op->SizeOperands()) {
    if (operand->as_size == source.size->as_size && (operand->op == nullptr || operand->op->kind != OpKind::kSize))
      return Fetch(operand);
  }
  if (op->kind != OpKind::kArrayRead || Cause(op->operands[0]) != nullptr) return Load(source.size);
  return InMirror(source.size).Size(Fetch(source.tensor), source.axis);
}

void Tape::Splice(Region& region) {
  std::vector<Op*> ops;
  const auto insert = [&](const Insertions& insertions, const void* key) {
    if (const auto found = insertions.find(key); found != insertions.end()) {
      ops.insert(ops.end(), found->second.begin(), found->second.end());
    }
  };
  insert(at_start_, &region);
  for (Op* op : region.ops) {
    ir::Pace();
    insert(before_, op);
    ops.push_back(op);
    insert(after_, op);
    for (Region* inner : op->regions) Splice(*inner);
  }
  insert(at_end_, &region);
  region.ops = std::move(ops);
}

}  // namespace eddy::autodiff
