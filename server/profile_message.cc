#include "server/profile_message.h"

#include <algorithm>
#include <numeric>
#include <vector>

namespace eddy::server {

void EncodeProfile(const runtime::Profile& profile, v1::Profile& out) {
  // The spans, which are bounded in number, fit in the other half.
  constexpr int64_t kRowBytes = kProfileBytes / 2;
  const std::vector<runtime::Profile::Row>& rows = profile.rows();
  std::vector<int> order(rows.size()), position(rows.size(), -1);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int row) { return rows[row].nanoseconds; });
  int64_t bytes = 0;
  for (size_t i = 0; i < order.size() && bytes < kRowBytes; ++i) {
    const runtime::Profile::Row& row = rows[order[i]];
    position[order[i]] = out.rows_size();
    v1::Profile::Row& message = *out.add_rows();
    message.set_phase(row.phase);
    message.set_op(row.op);
    message.set_origin(row.origin);
    message.set_file(row.file);
    message.set_line(row.line);
    message.set_calls(row.calls);
    message.set_nanoseconds(row.nanoseconds);
    message.set_allocated_bytes(row.bytes);
    bytes += static_cast<int64_t>(message.ByteSizeLong()) + 4;
  }
  for (const runtime::Profile::Span& span : profile.spans()) {
    if (position[span.row] < 0) continue;
    v1::Profile::Span& message = *out.add_spans();
    message.set_row(position[span.row]);
    message.set_start_nanoseconds(span.start);
    message.set_nanoseconds(span.nanoseconds);
  }
  out.set_rows_left_out(std::ssize(rows) - out.rows_size());
  out.set_spans_left_out(profile.spans_left_out() + std::ssize(profile.spans()) - out.spans_size());
}

}  // namespace eddy::server
