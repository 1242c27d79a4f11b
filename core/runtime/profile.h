// Where a call's time and memory go.
#ifndef EDDY_CORE_RUNTIME_PROFILE_H_
#define EDDY_CORE_RUNTIME_PROFILE_H_

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/ir/program.h"

namespace eddy::runtime {

// Used by one thread at a time. It keeps nothing of the plans that it has seen.
class Profile {
 public:
  // One op of a plan. What its regions' ops take is theirs and not its own, except within a compiled loop.
  struct Row {
    std::string phase, op, origin, file;
    int line = 0;
    int64_t calls = 0;
    int64_t nanoseconds = 0;
    int64_t bytes = 0;
  };
  // One run of a row's op, with all that is within it. Times count from the making of the profile.
  struct Span {
    int row;
    int64_t start;
    int64_t nanoseconds;
  };
  struct Start {
    int64_t time, nanoseconds_so_far;
    uint64_t allocated, bytes_so_far;
  };

  // Names the plan that runs next.
  void BeginPhase(std::string_view phase);

  // `allocated` counts all bytes so far.
  Start Begin(uint64_t allocated) const { return {Now(), nanoseconds_, allocated, bytes_}; }
  void End(const Start& start, const ir::Op& op, uint64_t allocated);

  const std::vector<Row>& rows() const { return rows_; }
  // The first of each phase, and the later ones that are long; in the order of their ends.
  const std::vector<Span>& spans() const { return spans_; }
  int64_t spans_left_out() const { return spans_left_out_; }

 private:
  int RowOf(const ir::Op& op);
  int64_t Now() const { return std::chrono::nanoseconds(std::chrono::steady_clock::now() - origin_).count(); }

  const std::chrono::steady_clock::time_point origin_ = std::chrono::steady_clock::now();
  std::string phase_;
  absl::flat_hash_map<const ir::Op*, int> row_of_;
  std::vector<Row> rows_;
  std::vector<Span> spans_;
  int64_t spans_in_phase_ = 0;
  int64_t spans_left_out_ = 0;
  // What all the rows have been given.
  int64_t nanoseconds_ = 0;
  uint64_t bytes_ = 0;
};

}  // namespace eddy::runtime

#endif  // EDDY_CORE_RUNTIME_PROFILE_H_
