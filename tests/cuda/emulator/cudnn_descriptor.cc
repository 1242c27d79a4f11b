#include "tests/cuda/emulator/cudnn_descriptor.h"

#include <algorithm>
#include <cstring>

#include "tests/cuda/emulator/cudnn_handle.h"

namespace eddy::emulator {
namespace {

constexpr cudnnStatus_t kOk = CUDNN_STATUS_SUCCESS;
constexpr cudnnStatus_t kBad = CUDNN_STATUS_BAD_PARAM;

struct Rule {
  cudnnBackendDescriptorType_t owner;
  Descriptor::Name name;
  cudnnBackendAttributeType_t type;
  Use use;
  bool is_needed;
};

// The attributes that are emulated: those that cudnn-frontend uses for attention.
#define EDDY_RULE(owner, name, type, use, is_needed) \
  {CUDNN_BACKEND_##owner##_DESCRIPTOR, CUDNN_ATTR_##owner##_##name, CUDNN_TYPE_##type, Use::use, is_needed}
#define EDDY_TENSOR(operation, name, use, is_needed) \
  EDDY_RULE(OPERATION_##operation, name, BACKEND_DESCRIPTOR, use, is_needed)
constexpr Rule kRules[] = {
    EDDY_RULE(TENSOR, DATA_TYPE, DATA_TYPE, kSetting, true),
    EDDY_RULE(TENSOR, DIMENSIONS, INT64, kSetting, true),
    EDDY_RULE(TENSOR, STRIDES, INT64, kSetting, true),
    EDDY_RULE(TENSOR, UNIQUE_ID, INT64, kSetting, true),
    EDDY_RULE(TENSOR, BYTE_ALIGNMENT, INT64, kSetting, true),
    EDDY_RULE(TENSOR, IS_VIRTUAL, BOOLEAN, kSetting, false),
    EDDY_RULE(TENSOR, IS_BY_VALUE, BOOLEAN, kSetting, false),
    EDDY_RULE(MATMUL, COMP_TYPE, DATA_TYPE, kSetting, true),
    EDDY_RULE(POINTWISE, MODE, POINTWISE_MODE, kSetting, true),
    EDDY_RULE(POINTWISE, MATH_PREC, DATA_TYPE, kSetting, true),
    EDDY_RULE(POINTWISE, AXIS, INT64, kSetting, false),
    EDDY_RULE(REDUCTION, OPERATOR, REDUCTION_OPERATOR_TYPE, kSetting, true),
    EDDY_RULE(REDUCTION, COMP_TYPE, DATA_TYPE, kSetting, true),
    EDDY_RULE(REDUCTION, IS_DETERMINISTIC, BOOLEAN, kSetting, false),
    EDDY_RULE(OPERATION_MATMUL, DESC, BACKEND_DESCRIPTOR, kSetting, true),
    EDDY_TENSOR(MATMUL, ADESC, kInput, true),
    EDDY_TENSOR(MATMUL, BDESC, kInput, true),
    EDDY_TENSOR(MATMUL, GEMM_M_OVERRIDE_DESC, kInput, false),
    EDDY_TENSOR(MATMUL, GEMM_N_OVERRIDE_DESC, kInput, false),
    EDDY_TENSOR(MATMUL, GEMM_K_OVERRIDE_DESC, kInput, false),
    EDDY_TENSOR(MATMUL, CDESC, kOutput, true),
    EDDY_RULE(OPERATION_POINTWISE, PW_DESCRIPTOR, BACKEND_DESCRIPTOR, kSetting, true),
    EDDY_RULE(OPERATION_POINTWISE, ALPHA1, FLOAT, kSetting, false),
    EDDY_RULE(OPERATION_POINTWISE, ALPHA2, FLOAT, kSetting, false),
    EDDY_TENSOR(POINTWISE, XDESC, kInput, true),
    EDDY_TENSOR(POINTWISE, BDESC, kInput, false),
    EDDY_TENSOR(POINTWISE, TDESC, kInput, false),
    EDDY_TENSOR(POINTWISE, YDESC, kOutput, true),
    EDDY_RULE(OPERATION_REDUCTION, DESC, BACKEND_DESCRIPTOR, kSetting, true),
    EDDY_TENSOR(REDUCTION, XDESC, kInput, true),
    EDDY_TENSOR(REDUCTION, YDESC, kOutput, true),
    EDDY_TENSOR(RESHAPE, XDESC, kInput, true),
    EDDY_TENSOR(RESHAPE, YDESC, kOutput, true),
    EDDY_TENSOR(SOFTMAX, XDESC, kInput, true),
    EDDY_TENSOR(SOFTMAX, YDESC, kOutput, true),
    EDDY_TENSOR(SOFTMAX, STATS_DESC, kOutput, false),
    EDDY_RULE(OPERATION_DIAGONAL_BAND_MASK, COMPARISON_MODE, POINTWISE_MODE, kSetting, true),
    EDDY_TENSOR(DIAGONAL_BAND_MASK, XDESC, kInput, true),
    EDDY_TENSOR(DIAGONAL_BAND_MASK, BDESC, kInput, true),
    EDDY_TENSOR(DIAGONAL_BAND_MASK, YDESC, kOutput, true),
    EDDY_TENSOR(SDPA_FWD, QDESC, kInput, true),
    EDDY_TENSOR(SDPA_FWD, KDESC, kInput, true),
    EDDY_TENSOR(SDPA_FWD, VDESC, kInput, true),
    EDDY_TENSOR(SDPA_FWD, SCALEDESC, kInput, false),
    EDDY_TENSOR(SDPA_FWD, ODESC, kOutput, true),
    EDDY_TENSOR(SDPA_FWD, STATSDESC, kOutput, false),
    EDDY_RULE(OPERATIONGRAPH, OPS, BACKEND_DESCRIPTOR, kSetting, true),
    EDDY_RULE(OPERATIONGRAPH, HANDLE, HANDLE, kSetting, true),
    EDDY_RULE(ENGINEHEUR, OPERATION_GRAPH, BACKEND_DESCRIPTOR, kSetting, true),
    EDDY_RULE(ENGINEHEUR, MODE, HEUR_MODE, kSetting, true),
    EDDY_RULE(ENGINEHEUR, RESULTS, BACKEND_DESCRIPTOR, kAnswer, false),
    EDDY_RULE(ENGINE, OPERATION_GRAPH, BACKEND_DESCRIPTOR, kAnswer, true),
    EDDY_RULE(ENGINE, GLOBAL_INDEX, INT64, kAnswer, false),
    EDDY_RULE(ENGINE, NUMERICAL_NOTE, NUMERICAL_NOTE, kAnswer, false),
    EDDY_RULE(ENGINE, BEHAVIOR_NOTE, BEHAVIOR_NOTE, kAnswer, false),
    EDDY_RULE(ENGINECFG, ENGINE, BACKEND_DESCRIPTOR, kAnswer, true),
    EDDY_RULE(ENGINECFG, KNOB_CHOICES, BACKEND_DESCRIPTOR, kAnswer, false),
    EDDY_RULE(ENGINECFG, WORKSPACE_SIZE, INT64, kAnswer, false),
    EDDY_RULE(ENGINECFG, SHARED_MEMORY_USED, INT32, kAnswer, false),
    EDDY_RULE(EXECUTION_PLAN, ENGINE_CONFIG, BACKEND_DESCRIPTOR, kSetting, true),
    EDDY_RULE(EXECUTION_PLAN, WORKSPACE_SIZE, INT64, kAnswer, false),
    EDDY_RULE(VARIANT_PACK, UNIQUE_IDS, INT64, kSetting, true),
    EDDY_RULE(VARIANT_PACK, DATA_POINTERS, VOID_PTR, kSetting, true),
    EDDY_RULE(VARIANT_PACK, WORKSPACE, VOID_PTR, kSetting, false),
};
#undef EDDY_TENSOR
#undef EDDY_RULE

// Null, after a rejection, unless the descriptor exists and has such an attribute.
const Rule* FindRule(const Descriptor* descriptor, Descriptor::Name name, cudnnBackendAttributeType_t type) {
  if (descriptor == nullptr) return Reject(nullptr, "no such descriptor");
  const Rule* rule = std::ranges::find(kRules, name, &Rule::name);
  if (rule != std::end(kRules) && rule->owner == descriptor->type && rule->type == type) return rule;
  return Reject(nullptr, "descriptors of type ", descriptor->type, " have no emulated attribute ", name, " of type ",
                type);
}

size_t ElementBytes(cudnnBackendAttributeType_t type) {
  if (type == CUDNN_TYPE_BOOLEAN) return sizeof(bool);
  return type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_HANDLE || type == CUDNN_TYPE_VOID_PTR ? 8 : 4;
}

}  // namespace

std::vector<const Descriptor*> Descriptor::Tensors(Use use) const {
  std::vector<const Descriptor*> tensors;
  for (const Rule& rule : kRules) {
    if (rule.use == use && Has(rule.name)) tensors.push_back(&(*this)[rule.name]);
  }
  return tensors;
}

cudnnStatus_t Descriptor::CheckComplete() const {
  for (const Rule& rule : kRules) {
    if (rule.owner == type && rule.is_needed && !Has(rule.name))
      return Reject(kBad, "attribute ", rule.name, " is not set");
  }
  return kOk;
}

extern "C" {

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t* handle) {
  const Call call(__func__);
  Handles<Descriptor>::Create(handle).type = type;
  return kOk;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t handle) {
  return DestroyDescriptor<Descriptor>(__func__, handle);
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count, const void* elements) {
  const Call call(__func__);
  const auto descriptor = Handles<Descriptor>::Find(handle);
  const Rule* rule = FindRule(descriptor.get(), name, type);
  if (rule == nullptr) return kBad;
  if (descriptor->is_final) return Reject(CUDNN_STATUS_NOT_INITIALIZED, "the descriptor is final");
  if (rule->use == Use::kAnswer || count <= 0 || elements == nullptr)
    return Reject(kBad, "attribute ", name, " cannot be set, or is given no elements");
  Descriptor::Attribute attribute;
  for (int64_t i = 0; i < count; ++i) {
    if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR) {
      const size_t bytes = ElementBytes(type);
      std::memcpy(&attribute.numbers.emplace_back(), static_cast<const char*>(elements) + i * bytes, bytes);
      continue;
    }
    const auto part = Handles<Descriptor>::Find(static_cast<const cudnnBackendDescriptor_t*>(elements)[i]);
    if (part == nullptr || !part->is_final) return Reject(kBad, "attribute ", name, " needs a final descriptor");
    attribute.parts.push_back(std::make_shared<Descriptor>(*part));
  }
  descriptor->attributes[name] = std::move(attribute);
  return kOk;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t const handle, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t room, int64_t* count, void* elements) {
  const Call call(__func__);
  const auto descriptor = Handles<Descriptor>::Find(handle);
  if (FindRule(descriptor.get(), name, type) == nullptr) return kBad;
  if (!descriptor->is_final) return Reject(CUDNN_STATUS_NOT_INITIALIZED, "the descriptor is not final");
  const auto [numbers, parts] = descriptor->Has(name) ? descriptor->attributes.at(name) : Descriptor::Attribute();
  const int64_t all = std::ssize(numbers) + std::ssize(parts), given = elements == nullptr ? 0 : std::min(room, all);
  if (count != nullptr) *count = given == 0 ? all : given;
  for (int64_t i = 0; i < given; ++i) {
    if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR) {
      std::memcpy(static_cast<char*>(elements) + i * ElementBytes(type), &numbers[i], ElementBytes(type));
      continue;
    }
    const auto target = Handles<Descriptor>::Find(static_cast<cudnnBackendDescriptor_t*>(elements)[i]);
    if (target == nullptr || target->type != parts[i]->type)
      return Reject(kBad, "attribute ", name, " needs a descriptor of type ", parts[i]->type, " to fill");
    *target = *parts[i];
  }
  return kOk;
}

}  // extern "C"
}  // namespace eddy::emulator
