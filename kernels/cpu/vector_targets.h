// The instruction sets that vector code is compiled for: SSE2, AVX2 and AVX-512. It must precede Highway's headers.
#ifndef EDDY_KERNELS_CPU_VECTOR_TARGETS_H_
#define EDDY_KERNELS_CPU_VECTOR_TARGETS_H_

#define HWY_DISABLED_TARGETS (~(HWY_SCALAR | HWY_EMU128 | HWY_SSE2 | HWY_AVX2 | HWY_AVX3))

#endif  // EDDY_KERNELS_CPU_VECTOR_TARGETS_H_
