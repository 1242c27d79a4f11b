#include "server/jobs/ledger.h"

namespace eddy::server {
namespace {

v1::Contribution Parsed(const Journal::Entry& entry) {
  v1::Contribution contribution;
  contribution.ParseFromString(entry.bytes);
  return contribution;
}

}  // namespace

absl::Status Ledger::Restore(const std::vector<StateFolder::Entry>& entries, int64_t count) {
  for (const StateFolder::Entry& entry : entries) {
    if (entry.position <= count - kWindow || entry.position > count) continue;
    EDDY_ASSIGN_OR_RETURN(const auto contribution, ParseRecord<v1::Contribution>(entry.bytes, "a contribution"));
    count_ = entry.position - 1;
    EDDY_RETURN_IF_ERROR(Add(contribution));
  }
  count_ = count;
  return absl::OkStatus();
}

absl::Status Ledger::Add(const v1::Contribution& contribution) {
  const std::string& id = contribution.request_id();
  EDDY_RETURN_IF_ERROR(journal_.Append(count_ + 1, contribution.SerializeAsString(), 2 * sizeof(id) + id.size()));
  ++count_;
  if (!id.empty()) by_id_[id] = count_;
  if (std::ssize(journal_.entries()) > kWindow) {
    by_id_.erase(Parsed(journal_.entries().front()).request_id());
    journal_.DropOldest();
  }
  return absl::OkStatus();
}

void Ledger::CutBack(int64_t count) {
  for (count_ = count; !journal_.entries().empty() && journal_.entries().back().position > count; journal_.DropNewest())
    by_id_.erase(Parsed(journal_.entries().back()).request_id());
}

bool Ledger::Lacks(const v1::Contribution& contribution) const {
  if (contribution.request_id().empty() || by_id_.contains(contribution.request_id())) return false;
  return count_ == std::ssize(journal_.entries()) || journal_.entries().empty() ||
         contribution.step() > Parsed(journal_.entries().front()).step();
}

std::optional<v1::Contribution> Ledger::Find(std::string_view request_id) const {
  const auto found = by_id_.find(request_id);
  return found == by_id_.end() ? std::nullopt : std::optional(Parsed(*journal_.After(found->second - 1)));
}

std::optional<v1::Contribution> Ledger::LastWithPrefix(std::string_view prefix) const {
  int64_t last = 0;
  for (const auto& [id, number] : by_id_) {
    if (number > last && id.starts_with(prefix)) last = number;
  }
  return last == 0 ? std::nullopt : std::optional(Parsed(*journal_.After(last - 1)));
}

}  // namespace eddy::server
