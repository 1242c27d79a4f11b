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

// The repeated field of a response, which takes items until it has as many as were asked for, or is large enough.
template <typename Item>
class Page {
 public:
  template <typename Request>
  static absl::StatusOr<Page> For(const Request& request, google::protobuf::RepeatedPtrField<Item>& items) {
    EDDY_ASSIGN_OR_RETURN(const int size, PageSize(request.page_size()));
    return Page(size, items);
  }

  int size() const { return size_; }
  // False if it is full.
  bool Add(Item item) {
    if (items_->size() == size_ || bytes_ >= kPageBytes) return false;
    bytes_ += item.ByteSizeLong();
    items_->Add(std::move(item));
    return true;
  }

 private:
  Page(int size, google::protobuf::RepeatedPtrField<Item>& items) : size_(size), items_(&items) {}

  int size_;
  google::protobuf::RepeatedPtrField<Item>* items_;
  size_t bytes_ = 0;
};

// Fills a page with `describe` of each of the tenant's, and returns the token of the next, which is its first name.
template <typename T, typename Request>
absl::StatusOr<std::string> ListNamed(
    Call& call, Catalog<T>& catalog, const Request& request,
    google::protobuf::RepeatedPtrField<typename T::Summary>& items,
    typename T::Summary (*describe)(const typename Catalog<T>::Listed&) = [](const typename Catalog<T>::Listed& each) {
      return each.summary;
    }) {
  EDDY_ASSIGN_OR_RETURN(auto page, Page<typename T::Summary>::For(request, items));
  const Key first = {call.tenant().name, request.page_token()};
  int count = 0;
  for (auto& each :
       catalog.List(first, [&](const Key& key) { return key.owner == first.owner && count++ <= page.size(); })) {
    if (!page.Add(describe(each))) return each.key.name;
  }
  return "";
}

}  // namespace eddy::server

#endif  // EDDY_SERVER_PAGES_H_
