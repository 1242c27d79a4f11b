// Lists that come a page at a time.
#ifndef EDDY_SERVER_PAGES_H_
#define EDDY_SERVER_PAGES_H_

#include <algorithm>
#include <string>

#include "server/call.h"

namespace eddy::server {

// A page, or a chunk of a stream, ends once it has this many bytes.
inline constexpr size_t kPageBytes = size_t{1} << 20;

inline absl::StatusOr<int> PageSize(int requested) {
  if (requested < 0) return Error(Reason::kInvalidInput, "the page size is negative");
  return requested == 0 ? 100 : std::min(requested, 1000);
}

// Fills a page with `describe` of each of the caller's, and returns the token of the next, which is its first name.
template <typename T, typename Request>
absl::StatusOr<std::string> ListNamed(
    Call& call, Catalog<T>& catalog, const Request& request,
    google::protobuf::RepeatedPtrField<typename T::Summary>& page,
    typename T::Summary (*describe)(const typename Catalog<T>::Listed&) = [](const typename Catalog<T>::Listed& each) {
      return each.summary;
    }) {
  EDDY_ASSIGN_OR_RETURN(const int page_size, PageSize(request.page_size()));
  const Key first = Registry::KeyOf(call.owner(), request.page_token());
  int count = 0;
  size_t bytes = 0;
  for (auto& each :
       catalog.List(first, [&](const Key& key) { return key.owner == first.owner && count++ <= page_size; })) {
    if (page.size() == page_size || bytes >= kPageBytes) return each.key.name;
    page.Add(describe(each));
    bytes += page.rbegin()->ByteSizeLong();
  }
  return "";
}

// What is known of one without reading it.
template <typename T>
absl::StatusOr<typename Catalog<T>::Listed> ListOne(Call& call, Catalog<T>& catalog, std::string_view name) {
  EDDY_ASSIGN_OR_RETURN(const Key wanted, call.KeyOf(name));
  auto listed = catalog.List(wanted, [&](const Key& key) { return key == wanted; });
  if (listed.empty()) return catalog.Missing(wanted);
  return std::move(listed[0]);
}

}  // namespace eddy::server

#endif  // EDDY_SERVER_PAGES_H_
