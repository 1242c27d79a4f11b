#include <cudnn.h>

#include <cmath>

#include "tests/cuda/emulator/elements.h"
#include "tests/cuda/emulator/fixture_test.h"

namespace eddy::emulator {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::FloatEq;
using Handle = cudnnBackendDescriptor_t;

Handle Create(cudnnBackendDescriptorType_t type) {
  Handle handle;
  EXPECT_DONE(cudnnBackendCreateDescriptor(type, &handle));
  return handle;
}

template <typename T>
void Set(Handle handle, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, std::vector<T> elements) {
  EXPECT_DONE(cudnnBackendSetAttribute(handle, name, type, std::ssize(elements), elements.data()));
}

void Set(Handle handle, cudnnBackendAttributeName_t name, Handle part) {
  Set<Handle>(handle, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, {part});
}

Handle Final(Handle handle) {
  EXPECT_DONE(cudnnBackendFinalize(handle));
  return handle;
}

// One head of two queries and two keys.
class CudnnBackendTest : public EmulatorTest {
 protected:
  struct Layout {
    int64_t rows = 2, size = 8, stride = 8, alignment = 16;
    cudnnDataType_t type = CUDNN_DATA_HALF;
  };

  CudnnBackendTest() {
    EXPECT_DONE(cudnnCreate(&cudnn_));
    EXPECT_DONE(cudnnSetStream(cudnn_, stream_));
  }

  static Handle Tensor(int64_t uid, const Layout& x) {
    Handle tensor = Create(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    Set<cudnnDataType_t>(tensor, CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, {x.type});
    Set<int64_t>(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, {1, 1, x.rows, x.size});
    Set<int64_t>(tensor, CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, {1024, 1024, x.stride, 1});
    Set<int64_t>(tensor, CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, {uid});
    Set<int64_t>(tensor, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, {x.alignment});
    return tensor;
  }

  static Handle Attention(const Layout& x, const Layout& v) {
    Handle attention = Create(CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR);
    Set(attention, CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, Final(Tensor(1, x)));
    Set(attention, CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, Final(Tensor(2, x)));
    Set(attention, CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, Final(Tensor(3, v)));
    Set(attention, CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, Final(Tensor(4, x)));
    Set(attention, CUDNN_ATTR_OPERATION_SDPA_FWD_STATSDESC, Final(Tensor(5, {2, 1, 1, 16, CUDNN_DATA_FLOAT})));
    return attention;
  }

  // Null if there is no engine.
  Handle Plan(const Layout& x) {
    Handle graph = Create(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    Set(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS, Final(Attention(x, x)));
    Set<cudnnHandle_t>(graph, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, {cudnn_});
    Handle heuristics = Create(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR),
           config = Create(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    Set(heuristics, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, Final(graph));
    Set<cudnnBackendHeurMode_t>(heuristics, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, {CUDNN_HEUR_MODE_A});
    int64_t count;
    EXPECT_DONE(cudnnBackendGetAttribute(Final(heuristics), CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                         CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, &config));
    if (count == 0) return nullptr;
    Handle plan = Create(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    Set(plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config);
    return Final(plan);
  }

  cudnnStatus_t Execute(const std::vector<void*>& addresses) {
    Handle pack = Create(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    Set<int64_t>(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, {1, 2, 3, 4, 5});
    Set(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses);
    return cudnnBackendExecute(cudnn_, Plan({}), Final(pack));
  }

  uint16_t* Rows(float first, float second) {
    std::vector<uint16_t> halves(8, FloatToHalf(first));
    halves.resize(16, FloatToHalf(second));
    return Upload(halves);
  }

  cudnnHandle_t cudnn_;
};

TEST_F(CudnnBackendTest, EqualScoresAverageTheValuesOnceTheStreamRuns) {
  uint16_t* y = Device<uint16_t>(16);
  float* sums = Device<float>(2);
  const int64_t before = CounterCell(kAttentionCalls);
  EXPECT_DONE(Execute({Rows(0, 1), Rows(1, 1), Rows(2, 4), y, sums}));
  EXPECT_EQ(CounterCell(kAttentionCalls), before);
  EXPECT_THAT(Download(y, 16), Each(FloatToHalf(3)));
  EXPECT_THAT(Download(sums, 2), ElementsAre(FloatEq(std::log(2)), FloatEq(8 + std::log(2))));
  EXPECT_EQ(CounterCell(kAttentionCalls), before + 1);
}

TEST_F(CudnnBackendTest, NoEngineTakesOddHeadsOrFloats) {
  EXPECT_NE(Plan({.size = 256, .stride = 264}), nullptr);
  for (const Layout& x : {Layout{.size = 4}, Layout{.size = 264, .stride = 264}, Layout{.stride = 12},
                          Layout{.alignment = 8}, Layout{.type = CUDNN_DATA_FLOAT}})
    EXPECT_EQ(Plan(x), nullptr);
}

TEST_F(CudnnBackendTest, BadDescriptorsAndAddressesAreRejected) {
  EXPECT_REJECTED(cudnnBackendFinalize(Create(CUDNN_BACKEND_TENSOR_DESCRIPTOR)), CUDNN_STATUS_BAD_PARAM);
  EXPECT_REJECTED(cudnnBackendFinalize(Tensor(1, {.stride = 0})), CUDNN_STATUS_BAD_PARAM);
  EXPECT_REJECTED(cudnnBackendFinalize(Attention({}, {.rows = 3})), CUDNN_STATUS_BAD_PARAM);
  uint16_t *x = Device<uint16_t>(24), *y = Device<uint16_t>(16);
  float* sums = Device<float>(2);
  EXPECT_REJECTED(Execute({x + 4, x, x, y, sums}), CUDNN_STATUS_BAD_PARAM);
  EXPECT_REJECTED(Execute({x, x, x, x + 8, sums}), CUDNN_STATUS_BAD_PARAM);
  EXPECT_REJECTED(Execute({x, x, x, y, nullptr}), CUDNN_STATUS_BAD_PARAM);
  EXPECT_FAULT(Execute({x, x, x, y + 8, sums}), CUDA_ERROR_ILLEGAL_ADDRESS, "cuDNN's output");
}

}  // namespace
}  // namespace eddy::emulator
