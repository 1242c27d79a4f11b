// Comes first in every file of a sanitized build.
#ifndef EDDY_TOOLS_BAZEL_SANITIZED_H_
#define EDDY_TOOLS_BAZEL_SANITIZED_H_

#include "absl/base/config.h"

// Under a sanitizer Abseil's and protobuf's headers would lay out their classes otherwise than the prebuilt libraries.
#undef ABSL_HAVE_ADDRESS_SANITIZER
#undef ABSL_HAVE_THREAD_SANITIZER

// An index past the size of a Span or an InlinedVector is often still inside its storage, where no sanitizer sees it.
#undef ABSL_OPTION_HARDENED
#define ABSL_OPTION_HARDENED 1

#endif  // EDDY_TOOLS_BAZEL_SANITIZED_H_
