#include "core/training/rule.h"

#include <cmath>
#include <functional>

#include "core/ir/error.h"

namespace eddy::training {
namespace {

using enum ir::OpKind;

// One parameter's share of an update.
struct Element {
  // The gradient, with the decay in it.
  Term DecayedGradient() const { return decay == 0 ? gradient : gradient + decay * parameter; }

  Term parameter, gradient, learning_rate, step;
  std::vector<Term> slots;
  double decay;
};

class ElementwiseRule final : public Rule {
 public:
  // It updates the slots, and returns the new parameter.
  using Formula = std::function<Term(Element&)>;

  ElementwiseRule(std::vector<std::string> slots, double initial, WeightDecay decay, Formula formula)
      : slots_(std::move(slots)), initial_(initial), decay_(std::move(decay)), formula_(std::move(formula)) {}

  bool is_elementwise() const override { return true; }

  absl::StatusOr<std::vector<Slot>> SlotsFor(const std::vector<Parameter>& trained) const override {
    EDDY_RETURN_IF_ERROR(CheckSetting("the weight decay", decay_.rate));
    std::vector<Slot> all;
    for (int i = 0; i < std::ssize(trained); ++i) {
      const ir::Type wide = {ir::Widened(trained[i].type.dtype), trained[i].type.shape};
      for (const std::string& slot : slots_)
        all.push_back({absl::StrCat(slot, "/", trained[i].name), wide, initial_, i});
    }
    return all;
  }

  void Write(const std::vector<Parameter>& trained, Values& values) const override {
    ir::Builder* b = values.learning_rate.b;
    const Term step = Term{b, values.step}.As(ir::DType::kF64);
    for (size_t i = 0; i < trained.size(); ++i) {
      Element element = {values.parameters[i], values.gradients[i], values.learning_rate, step};
      element.decay = decay_.exempt.contains(trained[i].name) ? 0 : decay_.rate;
      const absl::Span<ir::Value*> own = absl::MakeSpan(values.slots).subspan(i * slots_.size(), slots_.size());
      for (ir::Value* slot : own) element.slots.push_back({b, slot});
      values.parameters[i] = formula_(element);
      std::ranges::transform(element.slots, own.begin(), &Term::value);
    }
  }

 private:
  const std::vector<std::string> slots_;
  const double initial_;
  const WeightDecay decay_;
  const Formula formula_;
};

}  // namespace

absl::Status CheckSetting(std::string_view name, double value, double end) {
  if (value >= 0 && value < end) return absl::OkStatus();
  return Error(Reason::kInvalidInput, name, " must be at least 0 and ",
               std::isinf(end) ? "finite" : absl::StrCat("below ", end), ", but is ", value);
}

NewRule Sgd(double momentum, bool nesterov, WeightDecay decay) {
  EDDY_RETURN_IF_ERROR(CheckSetting("the momentum", momentum));
  if (nesterov && momentum == 0) return Error(Reason::kInvalidInput, "Nesterov's method needs a momentum");
  const auto formula = [=](Element& x) {
    Term direction = x.DecayedGradient();
    if (momentum > 0) {
      x.slots[0] = momentum * x.slots[0] + direction;
      direction = nesterov ? direction + momentum * x.slots[0] : x.slots[0];
    }
    return x.parameter - direction * x.learning_rate;
  };
  return std::make_unique<ElementwiseRule>(std::vector<std::string>(momentum > 0 ? 1 : 0, "momentum"), 0,
                                           std::move(decay), formula);
}

NewRule Adam(double beta1, double beta2, double epsilon, bool is_decoupled, WeightDecay decay) {
  EDDY_RETURN_IF_ERROR(CheckSetting("beta1", beta1, 1));
  EDDY_RETURN_IF_ERROR(CheckSetting("beta2", beta2, 1));
  EDDY_RETURN_IF_ERROR(CheckSetting("epsilon", epsilon));
  const auto formula = [=](Element& x) {
    const auto bias = [&](double beta) { return 1 - x.step.Like(beta).Apply(kPow, x.step); };
    const Term gradient = is_decoupled ? x.gradient : x.DecayedGradient();
    const Term start = is_decoupled && x.decay != 0 ? x.parameter * (1 - x.learning_rate * x.decay) : x.parameter;
    Term &mean = x.slots[0], &square = x.slots[1];
    mean = mean + (gradient - mean) * (1 - beta1);
    square = square * beta2 + gradient * gradient * (1 - beta2);
    const Term spread = square.Apply(kSqrt) * (1 / bias(beta2).Apply(kSqrt)) + epsilon;
    return start - mean / spread * (x.learning_rate / bias(beta1));
  };
  return std::make_unique<ElementwiseRule>(std::vector<std::string>{"mean", "mean_square"}, 0, std::move(decay),
                                           formula);
}

NewRule Adagrad(double epsilon, double initial_accumulator, WeightDecay decay) {
  EDDY_RETURN_IF_ERROR(CheckSetting("epsilon", epsilon));
  EDDY_RETURN_IF_ERROR(CheckSetting("the initial accumulator", initial_accumulator));
  const auto formula = [=](Element& x) {
    const Term gradient = x.DecayedGradient();
    x.slots[0] = x.slots[0] + gradient * gradient;
    return x.parameter - gradient / (x.slots[0].Apply(kSqrt) + epsilon) * x.learning_rate;
  };
  return std::make_unique<ElementwiseRule>(std::vector<std::string>{"sum_square"}, initial_accumulator,
                                           std::move(decay), formula);
}

}  // namespace eddy::training
