// Things of one kind, by owner and name.
#ifndef EDDY_SERVER_NAMED_CATALOG_H_
#define EDDY_SERVER_NAMED_CATALOG_H_

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "core/ir/error.h"
#include "server/state/state_folder.h"
#include "server/work.h"

namespace eddy::server {

using Key = StateFolder::Key;

// What is in the state folder is read when it is first used. Any `work` is that of the key's owner. Thread-safe.
//
// A T has a constant `kKind`, a message type `Summary`, `Summary Summarize() const`, `int64_t id() const`, which is its
// item in the folder, and `void Close()`, for when it has been deleted.
template <typename T>
class Catalog {
 public:
  using Pointer = std::shared_ptr<T>;
  using Summary = typename T::Summary;
  using Loader = std::function<absl::StatusOr<Pointer>(int64_t id, const Summary& summary, Work& work)>;
  // Says whether a tenant, and the server, may have so many.
  using Admission = std::function<absl::Status(const Tenant& tenant, Quota::Usage usage)>;

  struct Listed {
    Key key;
    Summary summary;
    // Why it could not be read, the last time that was tried.
    absl::Status error;
  };

  // The folder may be null.
  Catalog(StateFolder* folder, Admission admit, Loader load)
      : folder_(folder), admit_(std::move(admit)), load_(std::move(load)) {}

  absl::Status Open() {
    if (folder_ == nullptr) return absl::OkStatus();
    EDDY_ASSIGN_OR_RETURN(const std::vector<StateFolder::Item> items, folder_->Items(T::kKind));
    absl::MutexLock lock(mutex_);
    for (const StateFolder::Item& item : items) {
      Entry& entry = entries_[item.key];
      entry.id = item.id;
      EDDY_ASSIGN_OR_RETURN(entry.summary, ParseRecord<Summary>(item.summary, Describe(item.key)));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Pointer> Find(const Key& key, Work& work) {
    Pointer found;
    {
      absl::MutexLock lock(mutex_);
      const auto entry = entries_.find(key);
      if (entry == entries_.end()) return Missing(key);
      found = entry->second.thing;
    }
    if (found != nullptr) return found;
    EDDY_RETURN_IF_ERROR(Alone(key, work, [&](Entry& entry) {
      EDDY_RETURN_IF_ERROR(entry.exists() ? Load(key, entry, work) : Missing(key));
      found = entry.thing;
      return absl::OkStatus();
    }));
    return found;
  }

  // What to do if the name is taken.
  enum class IfTaken { kFail, kKeep, kReplace };
  // `make` gets the id that it must remove from the folder as it adds its own, or 0.
  absl::StatusOr<Pointer> Create(const Key& key, IfTaken if_taken, Work& work,
                                 absl::FunctionRef<absl::StatusOr<Pointer>(int64_t)> make) {
    Pointer result;
    EDDY_RETURN_IF_ERROR(Alone(key, work, [&](Entry& entry) {
      if (entry.exists() && if_taken == IfTaken::kFail)
        return Error(Reason::kNameTaken, Describe(key), " exists already");
      if (entry.exists() && if_taken == IfTaken::kKeep) {
        EDDY_RETURN_IF_ERROR(Load(key, entry, work));
        result = entry.thing;
        return absl::OkStatus();
      }
      if (!entry.exists()) EDDY_RETURN_IF_ERROR(admit_(work.tenant(), Count(key.owner)));
      EDDY_ASSIGN_OR_RETURN(result, make(entry.id));
      entry = {.id = result->id(), .thing = result};
      return absl::OkStatus();
    }));
    return result;
  }

  // It need not be readable.
  absl::Status Delete(const Key& key, Work& work) {
    return Alone(key, work, [&](Entry& entry) {
      if (!entry.exists()) return Missing(key);
      if (folder_ != nullptr)
        EDDY_RETURN_IF_ERROR(folder_->Change([&](StateFolder::Transaction& change) { change.RemoveItem(entry.id); }));
      if (entry.thing != nullptr) entry.thing->Close();
      entry = {};
      return absl::OkStatus();
    });
  }

  // Those from `first` on, in order, while `wants` holds of their keys.
  std::vector<Listed> List(const Key& first, absl::FunctionRef<bool(const Key&)> wants) {
    std::vector<Listed> listed;
    for (auto& [key, entry] : Some(first, wants))
      listed.push_back({key, entry.thing != nullptr ? entry.thing->Summarize() : entry.summary, entry.error});
    return listed;
  }

  // What is known of one without reading it.
  absl::StatusOr<Listed> ListOne(const Key& wanted) {
    std::vector<Listed> listed = List(wanted, [&](const Key& key) { return key == wanted; });
    if (listed.empty()) return Missing(wanted);
    return std::move(listed[0]);
  }

  std::vector<Pointer> InMemory() {
    std::vector<Pointer> things;
    for (auto& [key, entry] : Some({}, [](const Key&) { return true; })) {
      if (entry.thing != nullptr) things.push_back(entry.thing);
    }
    return things;
  }

  static std::string Describe(const Key& key) { return absl::StrCat("the ", T::kKind, " ", Quoted(key.name)); }
  static absl::Status Missing(const Key& key) {
    return Error(Reason::kNoSuchName, "there is no ", T::kKind, " ", Quoted(key.name));
  }

 private:
  struct Entry {
    bool exists() const { return id != 0 || thing != nullptr; }

    int64_t id = 0;
    Pointer thing;
    // While there is no thing.
    Summary summary;
    absl::Status error;
    bool is_claimed = false;
  };

  // With those that are being made.
  Quota::Usage Count(const std::string& owner) {
    absl::MutexLock lock(mutex_);
    return {std::distance(entries_.lower_bound({owner, ""}), entries_.lower_bound({owner + '\0', ""})),
            std::ssize(entries_)};
  }

  std::vector<std::pair<Key, Entry>> Some(const Key& first, absl::FunctionRef<bool(const Key&)> wants) {
    std::vector<std::pair<Key, Entry>> some;
    absl::MutexLock lock(mutex_);
    for (auto each = entries_.lower_bound(first); each != entries_.end(); ++each) {
      if (!each->second.exists()) continue;
      if (!wants(each->first)) break;
      some.push_back(*each);
    }
    return some;
  }

  // Lets `change` work on a copy of the name's entry, without the lock, while no other may.
  absl::Status Alone(const Key& key, Work& work, absl::FunctionRef<absl::Status(Entry&)> change) {
    Entry entry;
    {
      absl::MutexLock lock(mutex_);
      EDDY_RETURN_IF_ERROR(
          work.Await(mutex_, released_, [&]() ABSL_NO_THREAD_SAFETY_ANALYSIS { return !entries_[key].is_claimed; }));
      entry = entries_[key];
      entries_[key].is_claimed = true;
    }
    const absl::Status status = change(entry);
    absl::MutexLock lock(mutex_);
    // So what was there is destroyed outside the lock.
    std::swap(entries_[key], entry);
    if (!entries_[key].exists()) entries_.erase(key);
    released_.SignalAll();
    return status;
  }

  absl::Status Load(const Key& key, Entry& entry, Work& work) {
    if (entry.thing != nullptr) return absl::OkStatus();
    absl::StatusOr<Pointer> loaded = load_(entry.id, entry.summary, work);
    work.ReleaseCore();
    EDDY_RETURN_IF_ERROR(loaded.ok() ? absl::OkStatus() : work.liveness()());
    entry.thing = loaded.value_or(nullptr);
    return entry.error = WithContext(loaded.status(), absl::StrCat(Describe(key), " cannot be read"));
  }

  StateFolder* const folder_;
  const Admission admit_;
  const Loader load_;
  absl::Mutex mutex_;
  absl::CondVar released_;
  std::map<Key, Entry> entries_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_NAMED_CATALOG_H_
