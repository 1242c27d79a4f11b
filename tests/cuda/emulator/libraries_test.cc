#include <cublasLt.h>
#include <cudnn.h>

#include "tests/cuda/emulator/fixture_test.h"

namespace eddy::emulator {
namespace {

using ::testing::ElementsAre;

constexpr float kOne = 1, kZero = 0;
constexpr float kPastTf32 = 1 + 0x1p-12f;

class CublasTest : public EmulatorTest {
 protected:
  CublasTest() {
    EXPECT_DONE(cublasLtCreate(&library_));
    EXPECT_DONE(cublasLtMatmulDescCreate(&operation_, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    EXPECT_DONE(cublasLtMatmulPreferenceCreate(&preference_));
  }

  static cublasLtMatrixLayout_t Layout(int rows, int columns, int leading, int32_t batches = 1, int64_t stride = 0) {
    cublasLtMatrixLayout_t layout;
    EXPECT_DONE(cublasLtMatrixLayoutCreate(&layout, CUDA_R_32F, rows, columns, leading));
    EXPECT_DONE(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batches, 4));
    EXPECT_DONE(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &stride, 8));
    return layout;
  }

  cublasStatus_t Choose() {
    int count;
    return cublasLtMatmulAlgoGetHeuristic(library_, operation_, a_, b_, d_, d_, preference_, 1, &choice_, &count);
  }

  cublasStatus_t Multiply(const float* a, const float* b, float beta, float* d, char* workspace = nullptr) {
    return cublasLtMatmul(library_, operation_, &kOne, a, a_, b, b_, &beta, d, d_, d, d_, &choice_.algo, workspace,
                          workspace == nullptr ? 0 : choice_.workspaceSize, stream_);
  }

  cublasLtHandle_t library_;
  cublasLtMatmulDesc_t operation_;
  cublasLtMatmulPreference_t preference_;
  cublasLtMatrixLayout_t a_ = Layout(1, 1, 1), b_ = a_, d_ = a_;
  cublasLtMatmulHeuristicResult_t choice_;
};

TEST_F(CublasTest, MultipliesTransposedColumnMajorBatches) {
  const int32_t transpose = CUBLAS_OP_T;
  EXPECT_DONE(cublasLtMatmulDescSetAttribute(operation_, CUBLASLT_MATMUL_DESC_TRANSA, &transpose, 4));
  a_ = Layout(2, 2, 3, 2, 0), b_ = Layout(2, 1, 2, 2, 2), d_ = Layout(2, 1, 2, 2, 2);
  EXPECT_DONE(Choose());
  float* d = Upload({1, 1, 1, 1});
  EXPECT_DONE(Multiply(Upload({1, 2, -9, 3, 4}), Upload({1, 10, 100, 0}), 2, d));
  EXPECT_THAT(Download(d, 4), ElementsAre(23, 45, 102, 302));
}

TEST_F(CublasTest, OnlyTf32Truncates) {
  float *a = Upload({kPastTf32}), *b = Upload({1}), *d = Device<float>(1);
  EXPECT_DONE(Choose());
  EXPECT_DONE(Multiply(a, b, 0, d));
  EXPECT_THAT(Download(d, 1), ElementsAre(kPastTf32));
  EXPECT_DONE(cublasLtMatmulDescCreate(&operation_, CUBLAS_COMPUTE_32F_FAST_TF32, CUDA_R_32F));
  EXPECT_DONE(Choose());
  EXPECT_DONE(Multiply(a, b, 0, d));
  EXPECT_THAT(Download(d, 1), ElementsAre(1));
}

TEST_F(CublasTest, PromisesOfAlignmentAndWorkspaceMustBeKept) {
  float *a = Upload({1, 2}), *d = Device<float>(1);
  EXPECT_DONE(Choose());
  EXPECT_REJECTED(Multiply(a + 1, a, 0, d), CUBLAS_STATUS_NOT_SUPPORTED);
  EXPECT_REJECTED(Multiply(a, a, 0, a), CUBLAS_STATUS_INVALID_VALUE);
  const uint64_t room = 1 << 20;
  const uint32_t alignment = 4;
  EXPECT_DONE(cublasLtMatmulPreferenceSetAttribute(preference_, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &room, 8));
  EXPECT_DONE(
      cublasLtMatmulPreferenceSetAttribute(preference_, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, &alignment, 4));
  EXPECT_DONE(Choose());
  char* workspace = Device<char>(choice_.workspaceSize);
  EXPECT_REJECTED(Multiply(a + 1, a, 0, d), CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_REJECTED(Multiply(a + 1, a, 0, d, workspace + 16), CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_DONE(Multiply(a + 1, a, 0, d, workspace));
  EXPECT_THAT(Download(d, 1), ElementsAre(2));
  EXPECT_FAULT(Multiply(a + 2, a, 0, d, workspace), CUDA_ERROR_ILLEGAL_ADDRESS, "cublasLtMatmul's A");
}

TEST_F(CublasTest, BadDescriptionsAreRejected) {
  const int32_t narrow = 0;
  EXPECT_REJECTED(cublasLtMatrixLayoutSetAttribute(a_, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &narrow, 4),
                  CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_DONE(cublasLtMatmulDescCreate(&operation_, CUBLAS_COMPUTE_64F, CUDA_R_64F));
  EXPECT_EQ(Choose(), CUBLAS_STATUS_NOT_SUPPORTED);
  for (const cublasLtMatrixLayout_t a : {Layout(1, 1, 0), Layout(1, 2, 1), Layout(0, 1, 1), Layout(1, 1, 1, 2)}) {
    a_ = a;
    EXPECT_REJECTED(Choose(), CUBLAS_STATUS_INVALID_VALUE);
  }
}

// A row of 3 is convolved with a row of 2.
class CudnnTest : public EmulatorTest {
 protected:
  CudnnTest() {
    EXPECT_DONE(cudnnCreate(&cudnn_));
    EXPECT_DONE(cudnnSetStream(cudnn_, stream_));
    EXPECT_DONE(cudnnCreateFilterDescriptor(&w_));
    EXPECT_DONE(cudnnSetFilter4dDescriptor(w_, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, 1, 1, 1, 2));
    EXPECT_DONE(cudnnCreateConvolutionDescriptor(&convolution_));
    EXPECT_DONE(
        cudnnSetConvolution2dDescriptor(convolution_, 0, 0, 1, 1, 1, 1, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
  }

  static cudnnTensorDescriptor_t Row(int width, int channels = 1, cudnnDataType_t type = CUDNN_DATA_FLOAT) {
    cudnnTensorDescriptor_t tensor;
    EXPECT_DONE(cudnnCreateTensorDescriptor(&tensor));
    EXPECT_DONE(cudnnSetTensor4dDescriptor(tensor, CUDNN_TENSOR_NCHW, type, 1, channels, 1, width));
    return tensor;
  }

  cudnnStatus_t Forward(const float* x, const float* w, float* y,
                        cudnnConvolutionFwdAlgo_t algorithm = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM) {
    return cudnnConvolutionForward(cudnn_, &kOne, x_, x, w_, w, convolution_, algorithm, nullptr, 0, &kZero, y_, y);
  }

  cudnnHandle_t cudnn_;
  cudnnTensorDescriptor_t x_ = Row(3), y_ = Row(2);
  cudnnFilterDescriptor_t w_;
  cudnnConvolutionDescriptor_t convolution_;
};

TEST_F(CudnnTest, ConvolvesAndDifferentiates) {
  float *x = Upload({1, 2, 3}), *w = Upload({1, 10}), *dy = Upload({1, 100}), *out = Device<float>(3);
  char* workspace = Device<char>(4096);
  EXPECT_DONE(Forward(x, w, out));
  EXPECT_THAT(Download(out, 2), ElementsAre(21, 32));
  EXPECT_DONE(cudnnConvolutionBackwardData(cudnn_, &kOne, w_, w, y_, dy, convolution_,
                                           CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, workspace, 4096, &kZero, x_, out));
  EXPECT_THAT(Download(out, 3), ElementsAre(1, 110, 1000));
  EXPECT_DONE(cudnnConvolutionBackwardFilter(cudnn_, &kOne, x_, x, y_, dy, convolution_,
                                             CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, workspace, 4096, &kZero, w_, out));
  EXPECT_THAT(Download(out, 2), ElementsAre(201, 302));
}

TEST_F(CudnnTest, GroupsPaddingAndDilationPickTheirInputs) {
  x_ = y_ = Row(2, 2);
  EXPECT_DONE(cudnnSetFilter4dDescriptor(w_, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, 2, 1, 1, 2));
  EXPECT_DONE(
      cudnnSetConvolution2dDescriptor(convolution_, 0, 1, 1, 1, 1, 2, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
  EXPECT_DONE(cudnnSetConvolutionGroupCount(convolution_, 2));
  float* y = Device<float>(4);
  EXPECT_DONE(Forward(Upload({1, 2, 3, 4}), Upload({1, 10, 100, 1000}), y));
  EXPECT_THAT(Download(y, 4), ElementsAre(20, 1, 4000, 300));
}

TEST_F(CudnnTest, OnlyFmaMathKeepsAllOfAFloat) {
  float *x = Upload({kPastTf32, 0, 0}), *w = Upload({1, 0}), *y = Device<float>(2);
  EXPECT_DONE(Forward(x, w, y));
  EXPECT_THAT(Download(y, 1), ElementsAre(1));
  EXPECT_DONE(cudnnSetConvolutionMathType(convolution_, CUDNN_FMA_MATH));
  EXPECT_DONE(Forward(x, w, y));
  EXPECT_THAT(Download(y, 1), ElementsAre(kPastTf32));
}

TEST_F(CudnnTest, BadConvolutionsAreRejected) {
  float *x = Device<float>(3), *y = Device<float>(2);
  EXPECT_REJECTED(Forward(x, x, y, CUDNN_CONVOLUTION_FWD_ALGO_GEMM), CUDNN_STATUS_BAD_PARAM);
  EXPECT_REJECTED(Forward(x, x, y, CUDNN_CONVOLUTION_FWD_ALGO_DIRECT), CUDNN_STATUS_NOT_SUPPORTED);
  EXPECT_REJECTED(Forward(x, x, x), CUDNN_STATUS_BAD_PARAM);
  EXPECT_FAULT(Forward(x + 1, x, y), CUDA_ERROR_ILLEGAL_ADDRESS, "cuDNN's x");
  EXPECT_REJECTED(
      cudnnSetConvolution2dDescriptor(convolution_, 0, 0, 1, 1, 1, 1, CUDNN_CONVOLUTION, CUDNN_DATA_BFLOAT16),
      CUDNN_STATUS_BAD_PARAM);
  for (const cudnnTensorDescriptor_t wrong : {Row(1), Row(2, 2), Row(2, 1, CUDNN_DATA_HALF)}) {
    y_ = wrong;
    EXPECT_REJECTED(Forward(x, x, y), CUDNN_STATUS_BAD_PARAM);
  }
  EXPECT_REJECTED(cudnnSetTensor4dDescriptor(x_, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 0, 1, 1, 1),
                  CUDNN_STATUS_BAD_PARAM);
  EXPECT_EQ(cudnnSetTensor4dDescriptor(x_, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1 << 16, 1 << 15, 1, 1),
            CUDNN_STATUS_NOT_SUPPORTED);
}

TEST_F(CudnnTest, PoolsAndDifferentiates) {
  cudnnPoolingDescriptor_t pooling;
  EXPECT_DONE(cudnnCreatePoolingDescriptor(&pooling));
  float *x = Upload({4, 4, 6}), *dy = Upload({2, 20}), *y = Device<float>(2), *dx = Device<float>(3);
  const auto run = [&](cudnnPoolingMode_t mode) {
    EXPECT_DONE(cudnnSetPooling2dDescriptor(pooling, mode, CUDNN_PROPAGATE_NAN, 1, 2, 0, 0, 1, 1));
    EXPECT_DONE(cudnnPoolingForward(cudnn_, pooling, &kOne, x_, x, &kZero, y_, y));
    EXPECT_DONE(cudnnPoolingBackward(cudnn_, pooling, &kOne, y_, y, y_, dy, x_, x, &kZero, x_, dx));
  };
  run(CUDNN_POOLING_MAX_DETERMINISTIC);
  EXPECT_THAT(Download(y, 2), ElementsAre(4, 6));
  EXPECT_THAT(Download(dx, 3), ElementsAre(2, 0, 20));
  run(CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING);
  EXPECT_THAT(Download(y, 2), ElementsAre(4, 5));
  EXPECT_THAT(Download(dx, 3), ElementsAre(1, 11, 10));
  EXPECT_REJECTED(cudnnPoolingForward(cudnn_, pooling, &kOne, x_, x, &kZero, x_, dx), CUDNN_STATUS_BAD_PARAM);
}

}  // namespace
}  // namespace eddy::emulator
