// The folder in which named things outlast the process. docs/state.md describes its format.
#ifndef EDDY_SERVER_STATE_STATE_FOLDER_H_
#define EDDY_SERVER_STATE_STATE_FOLDER_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "core/ir/error.h"
#include "server/state/database.h"
#include "server/state/descriptor.h"
#include "server/state/tensor_file.h"

namespace eddy::server {

// For a record of the folder's, which `what` names.
template <typename Message>
absl::StatusOr<Message> ParseRecord(std::string_view bytes, std::string_view what) {
  Message message;
  if (message.ParseFromString(bytes)) return message;
  return Error(Reason::kDamagedState, "the state folder's record of ", what, " is damaged");
}

// An item has a summary, logs of entries, and files of tensors, each in some role. A file is synced before a
// transaction names it, and is never changed, so the commit is the one moment at which anything happens.
//
// Thread-safe. Every call may wait for the disk. It must outlive its pins.
class StateFolder {
 public:
  static constexpr int kFormatVersion = 1;

  struct File {
    std::string name;
    Seal seal;
  };
  // A file is removed once no item names it, and nothing pins it.
  using Pin = std::shared_ptr<const File>;

  struct Key {
    std::string owner, name;
    friend auto operator<=>(const Key&, const Key&) = default;
  };
  struct Item {
    int64_t id;
    Key key;
    std::string summary;
  };
  struct Entry {
    int64_t position;
    std::string bytes;
  };

  // After one failure the other calls do nothing.
  class Transaction {
   public:
    // No id is used twice.
    int64_t AddItem(std::string_view kind, const Key& key, std::string_view summary);
    void SetSummary(int64_t item, std::string_view summary);
    void RemoveItem(int64_t item);

    void Attach(int64_t item, std::string_view role, const File& file);
    void Detach(int64_t item, std::string_view role);

    void Put(int64_t item, std::string_view log, int64_t position, std::string_view bytes);
    // Removes the entries outside these positions.
    void KeepOnly(int64_t item, std::string_view log, int64_t first, int64_t last);

   private:
    friend class StateFolder;
    explicit Transaction(Database& database) : database_(database) {}
    Database::Rows Run(const char* sql, std::initializer_list<Database::Argument> arguments = {});

    Database& database_;
    absl::Status status_;
    Database::Rows unnamed_files_;
    std::vector<int64_t> removed_;
  };

  // Creates it if need be. Fails if another process has it open, or it is from a later version.
  static absl::StatusOr<std::unique_ptr<StateFolder>> Open(const std::filesystem::path& path);

  // All of it is synced, or none of it happens.
  absl::Status Change(absl::FunctionRef<void(Transaction&)> change);

  // By owner: the bytes of its files, each counted once, and of its summaries and entries.
  absl::StatusOr<absl::flat_hash_map<std::string, int64_t>> BytesHeld();
  absl::StatusOr<std::vector<Item>> Items(std::string_view kind);
  absl::StatusOr<std::string> SummaryOf(int64_t item);
  // In order.
  absl::StatusOr<std::vector<Entry>> Entries(int64_t item, std::string_view log);
  // For a log with one entry.
  template <typename Message>
  absl::StatusOr<Message> Record(int64_t item, std::string_view log) {
    EDDY_ASSIGN_OR_RETURN(const std::vector<Entry> entries, Entries(item, log));
    if (entries.empty()) return Error(Reason::kDamagedState, "the state folder has lost its ", log);
    return ParseRecord<Message>(entries[0].bytes, absl::StrCat("its ", log));
  }
  // Null if there is none.
  absl::StatusOr<Pin> FileOf(int64_t item, std::string_view role);

  absl::StatusOr<Pin> Write(const Tensors& tensors, runtime::Context& context);
  absl::StatusOr<Tensors> Read(const Pin& file, runtime::Context& context) const;
  // Renames a damaged file, so that it is never removed.
  void SetAside(const File& file) const;

 private:
  StateFolder(const std::filesystem::path& path, Descriptor lock)
      : tensors_(path / "tensors"), lock_(std::move(lock)) {}

  absl::Status Prepare();
  absl::Status CreateTables();
  // The caller has counted it.
  Pin PinOf(File file);
  void CollectIfUnused(const std::string& name) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::filesystem::path tensors_;
  const Descriptor lock_;
  absl::Mutex mutex_;
  std::unique_ptr<Database> database_ ABSL_PT_GUARDED_BY(mutex_);
  absl::flat_hash_map<std::string, int> pins_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_STATE_STATE_FOLDER_H_
