// What kernels are launched with. The host includes this file too. Every field takes 8 bytes, so the host may write
// one of the templates here as a row of words.
#pragma once

namespace eddy::code {

using i64 = long long;
using u64 = unsigned long long;

// The threads of every block.
constexpr int kBlock = 256;
constexpr int kWarp = 32;

// A tensor, from its innermost axis. Without data it is the immediate, repeated. Strides count elements.
template <int kRank>
struct View {
  char* data;
  u64 immediate;
  i64 strides[kRank];
};

// Of the first launch that has failed. All bits are set until one does. The index and the size are cut into pieces of
// 16 bits, each under the rank of its fault, so that the least of each word is from the first fault.
struct ErrorWords {
  static constexpr int kPieces = 4, kPieceBits = 16, kPositionBits = 42;

  u64 launch;
  u64 op;
  u64 index[kPieces];
  u64 size[kPieces];
};

struct ErrorSite {
  ErrorWords* words;
  // In the host's memory, so that it need not ask.
  u64* has_failed;
  u64 launch;
  u64 op;
};

// Tensors of one shape. A thread takes a pack of neighbours on the innermost axis.
template <int kTensors, int kRank>
struct Space {
  i64 sizes[kRank];
  View<kRank> views[kTensors];
};

struct MapSettings {
  i64 packs;
  ErrorSite errors;
};

// Each output has `parts` groups of threads, which take `span` of its `length` elements each. If those are several,
// `out` gets their accumulators, and CombineArguments finishes.
struct ReduceSettings {
  char* out;
  i64 length;
  i64 parts;
  i64 span;
  // For rows: their number, and the threads of a group. For columns: the blocks that stand side by side, and the
  // packs that each is wide.
  i64 count;
  i64 lanes;
};

struct CombineArguments {
  const char* accumulators;
  char* out;
  i64 outputs;
  i64 parts;
};

// The views of lines have the axes: along a line, inner, outer.
struct Lines {
  i64 length;
  i64 inner;
  i64 count;
};

struct ScanArguments {
  Lines lines;
  View<3> x;
  // Without data, only the totals are found.
  View<3> y;
  // Of each part of each line.
  char* totals;
  i64 parts;
  i64 span;
  i64 lanes;
  i64 exclusive;
};

struct alignas(16) SortEntry {
  u64 key;
  i64 position;
};

// Of each sorted run only the first `keep` entries are written: to `to`, or if that is null, as positions.
struct SortArguments {
  Lines lines;
  View<3> x;
  View<3> positions;
  const SortEntry* from;
  SortEntry* to;
  i64 run;
  i64 keep;
  i64 descending;
};

struct IndexedAxis {
  View<1> positions;
  i64 size;
  i64 stride;
};

template <int kAxes>
struct Indices {
  ErrorSite errors;
  IndexedAxis axes[kAxes];
};

struct LocateSettings {
  i64* offsets;
  i64 count;
};

// The views are x and the updates, with the axes: inner, position, outer. That of x has no stride for positions.
// `order` sorts the offsets, and is null if there is only one.
struct ScatterArguments {
  Space<2, 3> space;
  i64 packs;
  const i64* offsets;
  const i64* order;
};

// The views have the axes: column, row, batch. The result is row-major, and may be the addend.
struct ProductArguments {
  View<3> a, b, addend;
  char* result;
  i64 rows, columns, terms, outputs;
  // How many threads share the terms of an output.
  i64 slices;
  i64 adds;
};

struct Slide {
  i64 input, output, window, stride, dilation, pad_low;
};

// The views have the axes: width, height, channel, batch. The result is row-major.
struct PoolArguments {
  View<4> x, other;
  char* result;
  i64 elements, channels;
  Slide height, width;
};

// The views are as for pooling, and the one to be computed is row-major and has these sizes.
struct ConvolveArguments {
  View<4> x, w, y;
  i64 sizes[4];
  // The channels are those of one group.
  i64 batch, inputs, outputs;
  Slide height, width;
};

// The views have the axes: column, position, head, batch. Their rows are contiguous and aligned to 16 bytes.
struct AttentionArguments {
  static constexpr int kSizeStep = 8, kGreatestSize = 256;
  View<4> q, k, v, y, dy, dq, dk, dv;
  // An f32 for each query, row-major. A mean is the dot product of y and dy.
  char *logsumexps, *means;
  i64 batch, heads, queries, keys, size, width;
  i64 causal;
  // The bits of an f32.
  u64 scale;
};

struct CopyBytesArguments {
  static constexpr int kSpans = 4, kBytesPerThread = 16;
  struct Span {
    const char* from;
    char* to;
    i64 bytes;
  };
  Span spans[kSpans];
};

}  // namespace eddy::code
