#include "core/training/averager.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "core/ir/error.h"

namespace eddy::training {
namespace {

using autodiff::Rows;
using enum ir::OpKind;

void TermOutputs(ProgramWriter& writer, const std::vector<Rows>& term) {
  for (const Rows& rows : term) writer.Output(rows.values);
  for (const Rows& rows : term) {
    if (rows.indices != nullptr) writer.Output(rows.indices);
  }
}

Rows Merged(ir::Builder& b, Rows rows) {
  const ir::Values sizes = b.Sizes(rows.values);
  return autodiff::MergeRows(b, rows, {sizes.begin() + 1, sizes.end()});
}

absl::StatusOr<Function> WriteAdmit(const std::vector<Parameter>& parameters, runtime::Context& context) {
  ProgramWriter writer;
  ir::Builder& b = writer.builder();
  std::vector<Rows> term = TermInputs(writer, parameters, "", /*is_wide=*/false);
  for (size_t i = 0; i < term.size(); ++i) {
    ir::Value* indices = term[i].indices;
    if (indices == nullptr) continue;
    const std::string which = absl::StrCat("the gradient of ", Quoted(parameters[i].name));
    const int64_t rows = parameters[i].type.shape[0];
    b.Check(b.Apply(kEqual, {b.Size(indices, 0), b.Size(term[i].values, 0)}),
            which + " needs one index for each of its rows");
    ir::Value* fits =
        b.Apply(kBitwiseAnd, {b.Apply(kGreaterEqual, {indices, b.Int(0)}), b.Apply(kLess, {indices, b.Int(rows)})});
    b.Check(b.Apply(kMin, {fits}), absl::StrCat("the indices of ", which, " must be from 0 to ", rows - 1));
    term[i] = Merged(b, term[i]);
  }
  TermOutputs(writer, term);
  return std::move(writer).Load(context);
}

absl::StatusOr<Function> WriteGreatest(const std::vector<Parameter>& parameters, runtime::Context& context) {
  ProgramWriter writer;
  ir::Builder& b = writer.builder();
  Term greatest = {&b, b.Zeros(ir::DType::kF64, {})};
  for (const Rows& rows : TermInputs(writer, parameters, "", /*is_wide=*/false)) {
    if (ir::IsFloat(rows.values->type.dtype)) greatest = Greater(greatest, {&b, rows.values});
  }
  writer.Output(greatest.value);
  return std::move(writer).Load(context);
}

absl::StatusOr<Function> WriteAdd(const std::vector<Parameter>& parameters, runtime::Context& context) {
  ProgramWriter writer;
  ir::Builder& b = writer.builder();
  std::vector<Rows> total = TermInputs(writer, parameters, "total/", /*is_wide=*/true);
  const std::vector<Rows> term = TermInputs(writer, parameters, "term/", /*is_wide=*/false);
  const Term weight = {&b, writer.ScalarInput("weight", ir::DType::kF64)};
  for (size_t i = 0; i < total.size(); ++i) {
    const ir::DType dtype = total[i].values->type.dtype;
    if (!ir::IsFloat(dtype)) {
      total[i] = term[i];
      continue;
    }
    ir::Value* scaled = (Term{&b, term[i].values}.As(dtype) * weight).value;
    if (parameters[i].is_sparse) {
      total[i] = Merged(b, {b.Apply(kConcat, {total[i].indices, term[i].indices}, FirstAxis()),
                            b.Apply(kConcat, {total[i].values, scaled}, FirstAxis())});
    } else {
      total[i].values = b.Add(total[i].values, scaled);
    }
  }
  TermOutputs(writer, total);
  return std::move(writer).Load(context);
}

absl::StatusOr<Function> WriteDivide(const std::vector<Parameter>& parameters, runtime::Context& context) {
  ProgramWriter writer;
  ir::Builder& b = writer.builder();
  std::vector<Rows> total = TermInputs(writer, parameters, "total/", /*is_wide=*/true);
  const Term weight = {&b, writer.ScalarInput("weight", ir::DType::kF64)};
  for (Rows& rows : total) {
    if (ir::IsFloat(rows.values->type.dtype)) rows.values = (Term{&b, rows.values} / weight).value;
  }
  TermOutputs(writer, total);
  return std::move(writer).Load(context);
}

absl::StatusOr<Function> WriteMerge(const std::vector<Parameter>& parameters, runtime::Context& context) {
  ProgramWriter writer;
  std::vector<Rows> total = TermInputs(writer, parameters, "total/", /*is_wide=*/true);
  for (Rows& rows : total) {
    if (rows.indices != nullptr) rows = Merged(writer.builder(), rows);
  }
  TermOutputs(writer, total);
  return std::move(writer).Load(context);
}

}  // namespace

std::vector<Rows> TermInputs(ProgramWriter& writer, const std::vector<Parameter>& parameters, std::string_view prefix,
                             bool is_wide) {
  std::vector<Rows> term;
  for (const Parameter& parameter : parameters) {
    ir::Type type = parameter.type;
    if (is_wide) type.dtype = ir::Widened(type.dtype);
    if (parameter.is_sparse) type.shape[0] = ir::kUnknown;
    term.push_back({nullptr, writer.Input(absl::StrCat(prefix, parameter.name), type)});
  }
  for (size_t i = 0; i < term.size(); ++i) {
    if (parameters[i].is_sparse)
      term[i].indices =
          writer.Input(absl::StrCat("indices of ", prefix, parameters[i].name), {ir::DType::kI64, {ir::kUnknown}});
  }
  return term;
}

absl::StatusOr<Averager> Averager::Make(std::vector<Parameter> parameters, runtime::Context& context) {
  Averager averager;
  EDDY_ASSIGN_OR_RETURN(averager.admit_, WriteAdmit(parameters, context));
  EDDY_ASSIGN_OR_RETURN(averager.greatest_, WriteGreatest(parameters, context));
  EDDY_ASSIGN_OR_RETURN(averager.add_, WriteAdd(parameters, context));
  EDDY_ASSIGN_OR_RETURN(averager.divide_, WriteDivide(parameters, context));
  if (std::ranges::any_of(parameters, &Parameter::is_sparse)) {
    EDDY_ASSIGN_OR_RETURN(averager.merge_, WriteMerge(parameters, context));
  }
  averager.parameters_ = std::move(parameters);
  return averager;
}

absl::StatusOr<engine::Values> Averager::Admit(engine::Values term, runtime::Context& context) const {
  absl::StatusOr<engine::Values> admitted = RunQuietly(*admit_, std::move(term), context);
  return absl::IsFailedPrecondition(admitted.status()) ? Error(Reason::kInvalidInput, admitted.status().message())
                                                       : std::move(admitted);
}

absl::StatusOr<bool> Averager::IsFinite(const engine::Values& term, runtime::Context& context) const {
  EDDY_ASSIGN_OR_RETURN(const engine::Values greatest, RunQuietly(*greatest_, term, context));
  return std::isfinite(NumberOf(greatest[0]));
}

absl::StatusOr<engine::Values> Averager::AddTo(engine::Values total, engine::Values term, double weight,
                                               runtime::Context& context) const {
  std::ranges::move(term, std::back_inserter(total));
  total.emplace_back(HostScalar(weight));
  return RunQuietly(*add_, std::move(total), context);
}

absl::Status Averager::Scale(Sum& sum, runtime::Context& context) const {
  if (!std::exchange(sum.is_one_term_, false)) return absl::OkStatus();
  engine::Values zeros;
  for (size_t i = 0; i < sum.values_.size(); ++i) {
    ir::Type type = add_->source().body().arguments[i]->type;
    std::ranges::replace_if(type.shape, ir::IsSymbol, 0);
    zeros.emplace_back(runtime::Tensor::Repeat(type.dtype, {}, type.shape));
  }
  EDDY_ASSIGN_OR_RETURN(sum.values_, AddTo(std::move(zeros), std::move(sum.values_), sum.weight_, context));
  return absl::OkStatus();
}

absl::Status Averager::Add(Sum& sum, engine::Values term, double weight, runtime::Context& context) const {
  if (sum.empty()) {
    sum.values_ = std::move(term);
    sum.is_one_term_ = true;
  } else {
    EDDY_RETURN_IF_ERROR(Scale(sum, context));
    EDDY_ASSIGN_OR_RETURN(sum.values_, AddTo(std::move(sum.values_), std::move(term), weight, context));
  }
  sum.weight_ += weight;
  return absl::OkStatus();
}

absl::StatusOr<engine::Values> Averager::Mean(Sum sum, runtime::Context& context) const {
  if (sum.is_one_term_) {
    if (std::ranges::none_of(parameters_, [](const Parameter& each) { return ir::IsHalf(each.type.dtype); }))
      return std::move(sum.values_);
    sum.weight_ = 1;
    EDDY_RETURN_IF_ERROR(Scale(sum, context));
  }
  sum.values_.emplace_back(HostScalar(sum.weight_));
  return RunQuietly(*divide_, std::move(sum.values_), context);
}

absl::StatusOr<engine::Values> Averager::Total(Sum sum, runtime::Context& context) const {
  EDDY_RETURN_IF_ERROR(Scale(sum, context));
  return std::move(sum.values_);
}

absl::StatusOr<Averager::Sum> Averager::FromTotal(engine::Values total, double weight,
                                                  runtime::Context& context) const {
  Sum sum;
  sum.weight_ = weight;
  sum.values_ = std::move(total);
  if (merge_ == nullptr) return sum;
  EDDY_ASSIGN_OR_RETURN(sum.values_, RunQuietly(*merge_, std::move(sum.values_), context));
  return sum;
}

}  // namespace eddy::training
