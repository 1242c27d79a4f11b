// The descriptors of cuDNN's backend API, which are all bags of attributes.
#ifndef EDDY_TESTS_CUDA_EMULATOR_CUDNN_DESCRIPTOR_H_
#define EDDY_TESTS_CUDA_EMULATOR_CUDNN_DESCRIPTOR_H_

#include <cudnn.h>

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

namespace eddy::emulator {

// What an attribute is to its descriptor. Inputs and outputs are an operation's tensors.
enum class Use { kSetting, kInput, kOutput, kAnswer };

struct Descriptor {
  using Name = cudnnBackendAttributeName_t;
  using Part = std::shared_ptr<const Descriptor>;

  // It has parts if its type is a descriptor's, and else the bits of each element.
  struct Attribute {
    std::vector<int64_t> numbers;
    std::vector<Part> parts;
  };

  bool Has(Name name) const { return attributes.contains(name); }
  int64_t Number(Name name) const { return Has(name) ? attributes.at(name).numbers.at(0) : 0; }
  const Descriptor& operator[](Name name) const { return *attributes.at(name).parts.at(0); }
  std::vector<const Descriptor*> Tensors(Use use) const;
  // Reports the first attribute that is needed and not set.
  cudnnStatus_t CheckComplete() const;

  cudnnBackendDescriptorType_t type;
  bool is_final = false;
  std::map<Name, Attribute> attributes;
};

}  // namespace eddy::emulator

#endif  // EDDY_TESTS_CUDA_EMULATOR_CUDNN_DESCRIPTOR_H_
