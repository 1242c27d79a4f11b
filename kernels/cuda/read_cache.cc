#include "kernels/cuda/read_cache.h"

#include <algorithm>

#include "core/ir/error.h"

namespace eddy::kernels::cuda {

bool ReadCache::Admit(const Buffer& buffer) {
  if (std::ranges::count(buffers_, buffer.address(), &Buffer::address) > 0) return true;
  if (buffer.confined() || buffers_.size() == kMostBuffers) return false;
  buffers_.push_back(buffer);
  return true;
}

absl::Status ReadCache::Read(const Buffer& buffer, int64_t start, absl::Span<char> element,
                             absl::FunctionRef<absl::Status(const char*, absl::Span<char>)> download) {
  const int64_t first = start / kPageBytes * kPageBytes;
  const char* address = static_cast<const char*>(buffer.address()) + first;
  auto page = pages_.find(address);
  if (page == pages_.end()) {
    std::string bytes(std::min(kPageBytes, buffer.capacity() - first), '\0');
    EDDY_RETURN_IF_ERROR(download(address, absl::MakeSpan(bytes)));
    if (pages_.size() == kMostPages) pages_.clear();
    page = pages_.emplace(address, std::move(bytes)).first;
  }
  page->second.copy(element.data(), element.size(), start - first);
  return absl::OkStatus();
}

}  // namespace eddy::kernels::cuda
