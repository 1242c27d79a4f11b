#include "tests/fuzz/mutator.h"

#include <algorithm>
#include <vector>

#include "core/wire/types.h"
#include "tests/fuzz/any_field.h"

namespace eddy::fuzz {
namespace {

using Ids = std::vector<uint32_t>;

// Calls `visit` on the id in each definition and each use.
template <typename Visitor>
void ForEachId(v1::Program& program, Visitor visit) {
  for (v1::Region& region : *program.mutable_regions()) {
    for (v1::Definition& argument : *region.mutable_arguments()) argument.set_id(visit(argument.id()));
    for (v1::Op& op : *region.mutable_ops()) {
      for (uint32_t& id : *op.mutable_operands()) id = visit(id);
      for (v1::Definition& result : *op.mutable_results()) result.set_id(visit(result.id()));
    }
    for (uint32_t& id : *region.mutable_results()) id = visit(id);
  }
}

// Makes one change, at a random place before, between or after the ops of some region.
class Editor {
 public:
  Editor(v1::Program& program, Dice& dice) : program_(program), dice_(dice) {
    if (program.regions().empty()) program.add_regions();
    ForEachId(program, [&](uint32_t id) {
      next_id_ = std::max(next_id_, id + 1);
      return id;
    });
    region_index_ = dice.Below(program.regions_size());
    position_ = dice.Below(region().ops_size() + 1);
    FindVisible();
  }

  void Mutate() {
    constexpr void (Editor::* kChanges[])() = {&Editor::InsertOp, &Editor::InsertOp, &Editor::Resize, &Editor::Retype,
                                               &Editor::Yield};
    constexpr void (Editor::* kChangesOfAnOp[])() = {
        &Editor::RenameOp, &Editor::Rewire,   &Editor::ChangeAttribute, &Editor::ChangeAttribute,
        &Editor::Enclose,  &Editor::DeleteOp, &Editor::ChangeAnyField};
    if (region().ops().empty() || dice_.OneIn(3)) return (this->*dice_.Pick(kChanges))();
    if (position_ == region().ops_size()) {
      --position_;
      FindVisible();
    }
    (this->*dice_.Pick(kChangesOfAnOp))();
  }

  void Graft(v1::Program guest) {
    if (guest.regions().empty()) return;
    const uint32_t first_id = next_id_, first_region = program_.regions_size() - 1;
    absl::flat_hash_map<uint32_t, uint32_t> replaced;
    for (const v1::Definition& input : guest.regions(0).arguments()) {
      if (dice_.OneIn(3)) {
        replaced[input.id()] = AnyValue();
        continue;
      }
      v1::Definition& added = *program_.mutable_regions(0)->add_arguments() = input;
      added.set_id(first_id + input.id());
      program_.add_input_names(absl::StrCat("x", added.id()));
    }
    ForEachId(guest, [&](uint32_t id) { return replaced.contains(id) ? replaced[id] : first_id + id; });
    for (v1::Region& each : *guest.mutable_regions()) {
      for (v1::Op& op : *each.mutable_ops()) {
        op.clear_location();
        for (uint32_t& index : *op.mutable_regions()) index += first_region;
      }
    }
    for (int i = 1; i < guest.regions_size(); ++i) *program_.add_regions() = guest.regions(i);
    for (const v1::Op& op : guest.regions(0).ops()) Insert(op);
    if (!guest.regions(0).results().empty()) Use(dice_.Pick(guest.regions(0).results()));
  }

 private:
  v1::Region& region() { return *program_.mutable_regions(region_index_); }
  v1::Op& op() { return *region().mutable_ops(position_); }

  void FindVisible() {
    std::vector<std::pair<int, int>> owners(program_.regions_size(), {-1, 0});
    for (int r = 0; r < program_.regions_size(); ++r) {
      for (int i = 0; i < program_.regions(r).ops_size(); ++i) {
        for (uint32_t inner : program_.regions(r).ops(i).regions()) {
          if (inner < owners.size()) owners[inner] = {r, i};
        }
      }
    }
    visible_.clear();
    // Each owner is used once, since they may form a cycle.
    for (std::pair at(region_index_, position_); at.first >= 0; at = std::exchange(owners[at.first], {-1, 0})) {
      const v1::Region& around = program_.regions(at.first);
      for (int i = at.second - 1; i >= 0; --i) {
        for (const v1::Definition& result : around.ops(i).results()) visible_.push_back(result.id());
      }
      for (const v1::Definition& argument : around.arguments()) visible_.push_back(argument.id());
    }
  }

  // Near ones are likelier.
  uint32_t AnyValue() { return visible_.empty() ? 0 : visible_[dice_.Below(1 + dice_.Below(visible_.size()))]; }

  // Leaves the place after the op.
  void Insert(const v1::Op& op) {
    auto& ops = *region().mutable_ops();
    *ops.Add() = op;
    std::rotate(ops.pointer_begin() + position_++, ops.pointer_end() - 1, ops.pointer_end());
  }

  uint32_t Add(v1::Op op) {
    op.add_results()->set_id(next_id_);
    Insert(op);
    return next_id_++;
  }

  static v1::Op NewOp(std::string_view name, const Ids& operands = {}) {
    v1::Op op;
    op.set_name(name);
    op.mutable_operands()->Assign(operands.begin(), operands.end());
    return op;
  }

  uint32_t Constant(v1::Dtype dtype, int64_t value) {
    v1::Op op = NewOp("constant");
    v1::Tensor& tensor = *(*op.mutable_attributes())["value"].mutable_tensor_value();
    tensor.set_dtype(dtype);
    tensor.add_ints(value);
    return Add(op);
  }

  // Keeps a new value from being dead code.
  void Use(uint32_t id) {
    if (region_index_ == 0 && dice_.OneIn(2)) {
      program_.clear_output_names();
      return region().add_results(id);
    }
    const int user = position_ + dice_.Below(std::min(3, region().ops_size() - position_ + 1));
    auto& uses =
        user < region().ops_size() ? *region().mutable_ops(user)->mutable_operands() : *region().mutable_results();
    if (!uses.empty()) dice_.Pick(uses) = id;
  }

  v1::Dtype AnyDType() { return wire::EncodeDType(dice_.Pick(ir::kAllDTypes)); }

  void FillTensor(v1::Tensor& tensor) {
    const absl::StatusOr<ir::Type> type = wire::DecodeTensorType(tensor);
    if (!type.ok() || ir::ElementCount(type->shape) > 100) return;
    tensor.clear_data();
    tensor.clear_floats();
    tensor.clear_ints();
    for (int64_t i = 0; i < ir::ElementCount(type->shape); ++i)
      ir::IsFloat(type->dtype) ? tensor.add_floats(dice_.Float()) : tensor.add_ints(dice_.Integer());
  }

  void Change(v1::Attribute& attribute, ir::AttrKind kind) {
    switch (kind) {
      case ir::AttrKind::kInt:
        return attribute.set_int_value(dice_.Integer());
      case ir::AttrKind::kBool:
        return attribute.set_bool_value(dice_.OneIn(2));
      case ir::AttrKind::kString:
        return attribute.set_string_value("text");
      case ir::AttrKind::kDType:
        return attribute.set_dtype_value(AnyDType());
      case ir::AttrKind::kInts: {
        auto& values = *attribute.mutable_ints_value()->mutable_values();
        if (!values.empty() && dice_.OneIn(8)) return values.RemoveLast();
        if (!values.empty() && dice_.OneIn(8)) return std::swap(dice_.Pick(values), dice_.Pick(values));
        return values.empty() || dice_.OneIn(8) ? values.Add(dice_.Integer())
                                                : void(dice_.Pick(values) = dice_.Integer());
      }
      case ir::AttrKind::kTensor: {
        v1::Tensor& tensor = *attribute.mutable_tensor_value();
        if (tensor.dtype() == v1::DTYPE_UNSPECIFIED || dice_.OneIn(8)) tensor.set_dtype(AnyDType());
        if (dice_.OneIn(8)) tensor.add_shape(dice_.Below(4));
        return FillTensor(tensor);
      }
    }
  }

  // Gives the op the attributes that it needs, and no others than it may have.
  void FitAttributes(v1::Op& op, const ir::OpInfo& info) {
    const auto had = std::exchange(*op.mutable_attributes(), {});
    for (const ir::AttrUse& use : info.attributes) {
      const auto [name, kind] = ir::Info(use.attr);
      if (had.contains(name)) {
        (*op.mutable_attributes())[name] = had.at(name);
      } else if (use.required || dice_.OneIn(3)) {
        Change((*op.mutable_attributes())[name], kind);
      }
    }
  }

  void InsertOp() {
    const ir::OpInfo& info = dice_.Pick(ir::OpTable());
    const uint32_t first = AnyValue();
    const int repeats = dice_.Below(4);
    Ids operands;
    for (const ir::OperandInfo& operand : info.operands) {
      const bool is_number = operand.kind == ir::OperandKind::kSize || operand.kind == ir::OperandKind::kOffset ||
                             operand.kind == ir::OperandKind::kIndex;
      for (int i = 0; i < (operand.variadic ? repeats : 1); ++i) {
        operands.push_back(dice_.OneIn(4) ? AnyValue() : is_number ? Constant(v1::DTYPE_I64, dice_.Integer()) : first);
      }
    }
    v1::Op added = NewOp(info.name, operands);
    FitAttributes(added, info);
    info.Has(ir::kEffect) ? Insert(added) : Use(Add(added));
  }

  void Yield() {
    position_ = region().ops_size();
    FindVisible();
    Use(AnyValue());
  }

  // Changes one size wherever the inputs have it, or has it unknown until the run.
  void Resize() {
    std::vector<v1::Size*> sizes;
    for (v1::Definition& input : *program_.mutable_regions(0)->mutable_arguments()) {
      for (v1::Size& size : *input.mutable_type()->mutable_sizes()) sizes.push_back(&size);
    }
    if (sizes.empty()) return;
    const v1::Size before = *dice_.Pick(sizes);
    const int64_t after = dice_.OneIn(3) ? before.fixed() : dice_.OneIn(2) ? dice_.Below(70) : dice_.Integer();
    const bool is_static = dice_.OneIn(2);
    for (v1::Size* size : sizes) {
      if (size->fixed() != before.fixed() || size->name() != before.name()) continue;
      is_static ? size->set_fixed(after) : size->set_name(absl::StrCat(dice_.OneIn(2) ? "m" : "n", after));
    }
  }

  // Changes one dtype throughout.
  void Retype() {
    if (program_.regions(0).arguments().empty()) return;
    const v1::Dtype before = dice_.Pick(program_.regions(0).arguments()).type().dtype(), after = AnyDType();
    for (v1::Region& each : *program_.mutable_regions()) {
      for (v1::Definition& argument : *each.mutable_arguments()) {
        if (argument.type().dtype() == before) argument.mutable_type()->set_dtype(after);
      }
      for (v1::Op& op : *each.mutable_ops()) {
        for (auto& [name, attribute] : *op.mutable_attributes()) {
          if (attribute.has_dtype_value() && attribute.dtype_value() == before) attribute.set_dtype_value(after);
          if (!attribute.has_tensor_value() || attribute.tensor_value().dtype() != before) continue;
          attribute.mutable_tensor_value()->set_dtype(after);
          FillTensor(*attribute.mutable_tensor_value());
        }
      }
    }
  }

  void RenameOp() {
    const std::optional<ir::OpKind> kind = ir::FindOp(op().name());
    std::vector<const ir::OpInfo*> alike;
    for (const ir::OpInfo& info : ir::OpTable()) {
      if (!kind.has_value() || info.rule == ir::Info(*kind).rule || dice_.OneIn(200)) alike.push_back(&info);
    }
    const ir::OpInfo& info = *dice_.Pick(alike);
    op().set_name(info.name);
    FitAttributes(op(), info);
  }

  void Rewire() {
    if (!op().operands().empty()) dice_.Pick(*op().mutable_operands()) = AnyValue();
  }

  void ChangeAttribute() {
    const std::optional<ir::OpKind> kind = ir::FindOp(op().name());
    if (!kind.has_value() || ir::Info(*kind).attributes.empty()) return Rewire();
    const auto [name, attribute_kind] = ir::Info(dice_.Pick(ir::Info(*kind).attributes).attr);
    Change((*op().mutable_attributes())[name], attribute_kind);
  }

  // A walk from the top of the message seldom gets as far as an op's rarer fields.
  void ChangeAnyField() { MutateAnyField(op(), dice_); }

  // Its first operand takes the place of its results.
  void DeleteOp() {
    if (!op().regions().empty()) return;
    const v1::Op deleted = op();
    const uint32_t heir = deleted.operands().empty() ? AnyValue() : deleted.operands(0);
    region().mutable_ops()->DeleteSubrange(position_, 1);
    for (const v1::Definition& result : deleted.results())
      ForEachId(program_, [&](uint32_t id) { return id == result.id() ? heir : id; });
  }

  // Returns the region's index.
  uint32_t NewRegion(const Ids& arguments, const std::vector<v1::Op>& ops, const Ids& results) {
    v1::Region& added = *program_.add_regions();
    for (uint32_t id : arguments) added.add_arguments()->set_id(id);
    added.mutable_ops()->Assign(ops.begin(), ops.end());
    added.mutable_results()->Assign(results.begin(), results.end());
    return program_.regions_size() - 1;
  }

  // Moves an op into a checkpoint, a branch, an inner gradient or a loop. Its result keeps its id, within and without.
  void Enclose() {
    if (op().operands().empty() || op().results_size() != 1) return;
    v1::Op inner = op(), outer;
    region().mutable_ops()->DeleteSubrange(position_, 1);
    const uint32_t x = inner.operands(0), y = inner.results(0).id(), carried = next_id_++;
    const int way = dice_.Below(4);
    if (way >= 2) inner.set_operands(0, carried);
    if (way == 0) {
      outer = NewOp("checkpoint");
      outer.add_regions(NewRegion({}, {inner}, {y}));
    } else if (way == 1) {
      outer = NewOp("if", {dice_.OneIn(2) ? AnyValue() : Constant(v1::DTYPE_BOOL, dice_.Below(2))});
      outer.add_regions(NewRegion({}, {inner}, {y}));
      outer.add_regions(NewRegion({}, {}, {x}));
    } else if (way == 2) {
      outer = NewOp("vjp", {x});
      outer.add_regions(NewRegion({carried}, {inner}, {y}));
    } else {
      const uint32_t zero = Constant(v1::DTYPE_I64, 0), one = Constant(v1::DTYPE_I64, 1);
      const uint32_t end = Constant(v1::DTYPE_I64, dice_.Below(40)), trip = next_id_++, next = next_id_++;
      v1::Op test = NewOp("less", {trip, end}), step = NewOp("add", {trip, one});
      test.add_results()->set_id(next);
      step.add_results()->set_id(next);
      outer = NewOp("while", {zero, x});
      outer.add_regions(NewRegion({trip, carried}, {test}, {next}));
      outer.add_regions(NewRegion({trip, carried}, {inner, step}, {next, y}));
      outer.add_results()->set_id(trip);
    }
    outer.add_results()->set_id(y);
    Insert(outer);
    if (way == 2) Use(Add(NewOp("pullback", {y, y})));
  }

  v1::Program& program_;
  Dice& dice_;
  int region_index_, position_;
  uint32_t next_id_ = 0;
  // At the place, with the nearest first.
  Ids visible_;
};

}  // namespace

void Mutate(v1::Program& program, Dice& dice) {
  dice.OneIn(10) ? MutateAnyField(program, dice) : Editor(program, dice).Mutate();
}

void Graft(v1::Program& host, v1::Program guest, Dice& dice) { Editor(host, dice).Graft(std::move(guest)); }

}  // namespace eddy::fuzz
