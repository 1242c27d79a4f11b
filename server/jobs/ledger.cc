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

absl::StatusOr<Journal::Entry> Ledger::NewEntry(const v1::Contribution& contribution) const {
  const std::string& id = contribution.request_id();
  return journal_.NewEntry(0, contribution.SerializeAsString(), 2 * sizeof(id) + id.size());
}

void Ledger::Forget(const Journal::Entry& entry) {
  const auto found = by_id_.find(Parsed(entry).request_id());
  if (found != by_id_.end() && found->second == entry.position) by_id_.erase(found);
}

void Ledger::Append(Journal::Entry entry, bool is_own) {
  entry.position = ++count_;
  if (const std::string id = Parsed(entry).request_id(); !id.empty() && (is_own || !by_id_.contains(id)))
    by_id_[id] = count_;
  journal_.Append(std::move(entry));
  if (std::ssize(journal_.entries()) > kWindow) {
    Forget(journal_.entries().front());
    journal_.DropOldest();
  }
}

absl::Status Ledger::Add(const v1::Contribution& contribution) {
  EDDY_ASSIGN_OR_RETURN(Journal::Entry entry, NewEntry(contribution));
  Append(std::move(entry));
  return absl::OkStatus();
}

absl::StatusOr<Journal::Entries> Ledger::Prepare(const std::vector<std::string>& entries) const {
  Journal::Entries prepared;
  for (const std::string& bytes : entries) {
    EDDY_ASSIGN_OR_RETURN(const auto contribution, ParseRecord<v1::Contribution>(bytes, "a contribution"));
    EDDY_ASSIGN_OR_RETURN(Journal::Entry entry, NewEntry(contribution));
    prepared.push_back(std::move(entry));
  }
  return prepared;
}

void Ledger::Insert(int64_t count, Journal::Entries entries) {
  // Some of the later ones may be forgotten already, and still have their numbers.
  const int64_t total = count_ + std::ssize(entries);
  Journal::Entries later = TakeAfter(count);
  for (Journal::Entry& each : entries) Append(std::move(each), /*is_own=*/false);
  count_ = total - std::ssize(later);
  for (Journal::Entry& each : later) Append(std::move(each));
}

Journal::Entries Ledger::TakeAfter(int64_t count) {
  Journal::Entries taken;
  for (count_ = count; !journal_.entries().empty() && journal_.entries().back().position > count;) {
    taken.push_front(journal_.TakeNewest());
    Forget(taken.front());
  }
  return taken;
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
