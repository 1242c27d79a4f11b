#include "server/state/state_folder.h"

#include <endian.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "server/random_name.h"
#include "server/state/disk_error.h"

namespace eddy::server {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSuffix = ".safetensors";
// "Eddy", as in kSchema.
constexpr int64_t kApplicationId = 1164207225;

constexpr const char* kSchema[] = {
    "PRAGMA application_id = 1164207225",
    "PRAGMA user_version = 1",
    "CREATE TABLE items (id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, owner TEXT NOT NULL, "
    "name TEXT NOT NULL, summary BLOB NOT NULL, UNIQUE (kind, owner, name))",
    "CREATE TABLE entries (item INTEGER NOT NULL, log TEXT NOT NULL, position INTEGER NOT NULL, bytes BLOB NOT NULL, "
    "PRIMARY KEY (item, log, position))",
    "CREATE TABLE files (item INTEGER NOT NULL, role TEXT NOT NULL, name TEXT NOT NULL, bytes INTEGER NOT NULL, "
    "crc32c INTEGER NOT NULL, PRIMARY KEY (item, role))",
    "CREATE INDEX files_by_name ON files (name)",
};

// Keeps the sum of each item's entries in memory, since they are too many to add up for each checkpoint.
constexpr const char* kTally[] = {
    "PRAGMA temp_store = MEMORY",
    // Otherwise a row that is replaced fires no trigger.
    "PRAGMA recursive_triggers = ON",
    "CREATE TEMP TABLE tally (item INTEGER PRIMARY KEY, bytes INTEGER NOT NULL)",
    "INSERT INTO tally SELECT id, (SELECT ifnull(sum(length(bytes)), 0) FROM entries WHERE item = id) FROM items",
    "CREATE TEMP TRIGGER added AFTER INSERT ON items BEGIN INSERT INTO tally VALUES (new.id, 0); END",
    "CREATE TEMP TRIGGER removed AFTER DELETE ON items BEGIN DELETE FROM tally WHERE item = old.id; END",
    "CREATE TEMP TRIGGER grown AFTER INSERT ON entries BEGIN "
    "UPDATE tally SET bytes = bytes + length(new.bytes) WHERE item = new.item; END",
    "CREATE TEMP TRIGGER shrunk AFTER DELETE ON entries BEGIN "
    "UPDATE tally SET bytes = bytes - length(old.bytes) WHERE item = old.item; END",
};

bool IsOurs(std::string_view name) {
  return absl::ConsumeSuffix(&name, kSuffix) && name.size() == kRandomNameLength &&
         std::ranges::all_of(name, absl::ascii_isxdigit);
}

absl::StatusOr<std::vector<std::string>> OurFiles(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator each(folder, error); !error && each != fs::directory_iterator(); each.increment(error)) {
    if (std::string name = each->path().filename(); IsOurs(name)) names.push_back(std::move(name));
  }
  if (error && error.value() != ENOENT) return DiskError("cannot list its tensors", error.value());
  return names;
}

absl::Status SyncFolder(const fs::path& path) {
  const Descriptor folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return folder.is_open() && fsync(folder.get()) == 0 ? absl::OkStatus() : DiskError("cannot sync a folder");
}

absl::Status CheckFormat(int64_t version) {
  if (version <= StateFolder::kFormatVersion) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("it has format ", version, ", and this server reads up to ",
                                                    StateFolder::kFormatVersion, "; upgrade the server"));
}

// Reads the format from the database's header. Merely to open a later one, SQLite might replay its journal, or fail on
// a schema that it is too old for.
absl::Status CheckFormatUnopened(const fs::path& database) {
  constexpr off_t kVersionPlace = 60, kApplicationPlace = 68;
  const Descriptor file(open(database.c_str(), O_RDONLY | O_CLOEXEC));
  const auto number_at = [&](off_t place) {
    uint32_t big_endian = 0;
    return pread(file.get(), &big_endian, sizeof(big_endian), place) == sizeof(big_endian) ? be32toh(big_endian) : 0;
  };
  return number_at(kApplicationPlace) == kApplicationId ? CheckFormat(number_at(kVersionPlace)) : absl::OkStatus();
}

absl::Status MakeFolder(const fs::path& path) {
  std::error_code error;
  if (fs::exists(path, error)) return absl::OkStatus();
  EDDY_RETURN_IF_ERROR(MakeFolder(path.parent_path()));
  if (mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) return DiskError("cannot create it");
  return SyncFolder(path.parent_path());
}

}  // namespace

Database::Rows StateFolder::Transaction::Run(const char* sql, std::initializer_list<Database::Argument> arguments) {
  if (!status_.ok()) return {};
  absl::StatusOr<Database::Rows> rows = database_.Query(sql, arguments);
  status_ = rows.status();
  return std::move(rows).value_or(Database::Rows());
}

int64_t StateFolder::Transaction::AddItem(std::string_view kind, const Key& key, std::string_view summary) {
  const Database::Rows rows = Run("INSERT INTO items (kind, owner, name, summary) VALUES (?, ?, ?, ?) RETURNING id",
                                  {kind, key.owner, key.name, Database::Blob{summary}});
  return rows.empty() ? 0 : rows[0][0].number;
}

void StateFolder::Transaction::SetSummary(int64_t item, std::string_view summary) {
  Run("UPDATE items SET summary = ? WHERE id = ?", {Database::Blob{summary}, item});
}

// Its other rows go later, once its files have made room on a disk that may be full.
void StateFolder::Transaction::RemoveItem(int64_t item) {
  std::ranges::move(Run("SELECT name FROM files WHERE item = ?", {item}), std::back_inserter(unnamed_files_));
  Run("DELETE FROM items WHERE id = ?", {item});
  removed_.push_back(item);
}

void StateFolder::Transaction::Attach(int64_t item, std::string_view role, const File& file) {
  Run("INSERT INTO files VALUES (?, ?, ?, ?, ?)", {item, role, file.name, file.seal.bytes, int64_t{file.seal.crc32c}});
}

void StateFolder::Transaction::Detach(int64_t item, std::string_view role) {
  std::ranges::move(Run("DELETE FROM files WHERE item = ? AND role = ? RETURNING name", {item, role}),
                    std::back_inserter(unnamed_files_));
}

void StateFolder::Transaction::Put(int64_t item, std::string_view log, int64_t position, std::string_view bytes) {
  Run("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)", {item, log, position, Database::Blob{bytes}});
}

void StateFolder::Transaction::KeepOnly(int64_t item, std::string_view log, int64_t first, int64_t last) {
  Run("DELETE FROM entries WHERE item = ? AND log = ? AND position < ?", {item, log, first});
  Run("DELETE FROM entries WHERE item = ? AND log = ? AND position > ?", {item, log, last});
}

absl::StatusOr<std::unique_ptr<StateFolder>> StateFolder::Open(const fs::path& given) {
  std::error_code error;
  const fs::path path = fs::absolute(given, error);
  if (error) return DiskError("cannot find it", error.value());
  EDDY_RETURN_IF_ERROR(MakeFolder(path));
  Descriptor lock(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!lock.is_open()) return DiskError("cannot open it");
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0)
    return errno == EWOULDBLOCK ? absl::FailedPreconditionError("another server is using it")
                                : DiskError("cannot lock it");
  std::unique_ptr<StateFolder> folder(new StateFolder(path, std::move(lock)));
  EDDY_RETURN_IF_ERROR(folder->Prepare());
  return folder;
}

absl::Status StateFolder::Prepare() {
  EDDY_ASSIGN_OR_RETURN(const std::vector<std::string> files, OurFiles(tensors_));
  const fs::path path = tensors_.parent_path() / "eddy.sqlite";
  // To start afresh would be to remove them.
  const absl::Status lost =
      Error(Reason::kDamagedState, "it has tensors, but their database, eddy.sqlite, is missing or empty");
  if (std::error_code error; !files.empty() && !fs::exists(path, error) && !error) return lost;
  EDDY_RETURN_IF_ERROR(CheckFormatUnopened(path));
  EDDY_ASSIGN_OR_RETURN(database_, Database::Open(path));
  bool is_new = false;
  {
    absl::MutexLock lock(mutex_);
    EDDY_ASSIGN_OR_RETURN(const Database::Rows facts,
                          database_->Query("SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) "
                                           "FROM pragma_application_id, pragma_user_version"));
    const int64_t application = facts[0][0].number, version = facts[0][1].number;
    is_new = application == 0 && facts[0][2].number == 0;
    if (is_new && !files.empty()) return lost;
    if (!is_new && application != kApplicationId) return Error(Reason::kDamagedState, "its eddy.sqlite is not Eddy's");
    EDDY_RETURN_IF_ERROR(CheckFormat(version));
    // A journal that keeps its blocks lets a small transaction, such as a removal, through on a full disk.
    for (const char* setting :
         {"PRAGMA journal_mode = PERSIST", "PRAGMA journal_size_limit = 4194304", "PRAGMA synchronous = FULL"})
      EDDY_RETURN_IF_ERROR(database_->Execute(setting));
  }
  if (is_new) EDDY_RETURN_IF_ERROR(CreateTables());
  EDDY_RETURN_IF_ERROR(MakeFolder(tensors_));

  // What a crash has left.
  absl::MutexLock lock(mutex_);
  for (const std::string& name : files) CollectIfUnused(name);
  database_->Execute("DELETE FROM files WHERE item NOT IN (SELECT id FROM items)").IgnoreError();
  database_->Execute("DELETE FROM entries WHERE item NOT IN (SELECT id FROM items)").IgnoreError();
  for (const char* statement : kTally) EDDY_RETURN_IF_ERROR(database_->Execute(statement));
  return absl::OkStatus();
}

absl::Status StateFolder::CreateTables() {
  EDDY_RETURN_IF_ERROR(Change([](Transaction& transaction) {
    for (const char* statement : kSchema) transaction.Run(statement);
  }));
  return SyncFolder(tensors_.parent_path());
}

absl::Status StateFolder::Change(absl::FunctionRef<void(Transaction&)> change) {
  absl::MutexLock lock(mutex_);
  Transaction transaction(*database_);
  transaction.Run("BEGIN IMMEDIATE");
  change(transaction);
  transaction.Run("COMMIT");
  if (!transaction.status_.ok()) {
    database_->Execute("ROLLBACK").IgnoreError();
    return transaction.status_;
  }
  for (const auto& row : transaction.unnamed_files_) CollectIfUnused(row[0].bytes);
  for (const int64_t item : transaction.removed_) {
    database_->Execute("DELETE FROM files WHERE item = ?", {item}).IgnoreError();
    database_->Execute("DELETE FROM entries WHERE item = ?", {item}).IgnoreError();
  }
  return absl::OkStatus();
}

absl::StatusOr<absl::flat_hash_map<std::string, int64_t>> StateFolder::BytesHeld() {
  absl::MutexLock lock(mutex_);
  EDDY_ASSIGN_OR_RETURN(
      const Database::Rows rows,
      database_->Query("SELECT owner, sum(bytes) FROM ("
                       "SELECT owner, max(bytes) AS bytes FROM files JOIN items ON item = id GROUP BY files.name "
                       "UNION ALL SELECT owner, bytes + length(summary) FROM tally JOIN items ON item = id"
                       ") GROUP BY owner"));
  absl::flat_hash_map<std::string, int64_t> bytes;
  for (const auto& row : rows) bytes[row[0].bytes] = row[1].number;
  return bytes;
}

absl::StatusOr<std::vector<StateFolder::Item>> StateFolder::Items(std::string_view kind) {
  absl::MutexLock lock(mutex_);
  EDDY_ASSIGN_OR_RETURN(Database::Rows rows,
                        database_->Query("SELECT id, owner, name, summary FROM items WHERE kind = ?", {kind}));
  std::vector<Item> items;
  for (auto& row : rows) items.push_back({row[0].number, {row[1].bytes, row[2].bytes}, std::move(row[3].bytes)});
  return items;
}

absl::StatusOr<std::string> StateFolder::SummaryOf(int64_t item) {
  absl::MutexLock lock(mutex_);
  EDDY_ASSIGN_OR_RETURN(Database::Rows rows, database_->Query("SELECT summary FROM items WHERE id = ?", {item}));
  if (rows.empty()) return Error(Reason::kNoSuchName, "it has been deleted");
  return std::move(rows[0][0].bytes);
}

absl::StatusOr<std::vector<StateFolder::Entry>> StateFolder::Entries(int64_t item, std::string_view log) {
  absl::MutexLock lock(mutex_);
  EDDY_ASSIGN_OR_RETURN(
      Database::Rows rows,
      database_->Query("SELECT position, bytes FROM entries WHERE item = ? AND log = ? ORDER BY position",
                       {item, log}));
  std::vector<Entry> entries;
  for (auto& row : rows) entries.push_back({row[0].number, std::move(row[1].bytes)});
  return entries;
}

absl::StatusOr<StateFolder::Pin> StateFolder::FileOf(int64_t item, std::string_view role) {
  absl::MutexLock lock(mutex_);
  EDDY_ASSIGN_OR_RETURN(
      const Database::Rows rows,
      database_->Query("SELECT name, bytes, crc32c FROM files WHERE item = ? AND role = ?", {item, role}));
  if (rows.empty()) return nullptr;
  const std::string& name = rows[0][0].bytes;
  if (!IsOurs(name)) return Error(Reason::kDamagedState, "the state folder's database names the file ", Quoted(name));
  ++pins_[name];
  return PinOf({name, {rows[0][1].number, static_cast<uint32_t>(rows[0][2].number)}});
}

StateFolder::Pin StateFolder::PinOf(File file) {
  return {new File(std::move(file)), [this](const File* pinned) {
            const std::unique_ptr<const File> owned(pinned);
            absl::MutexLock lock(mutex_);
            if (--pins_[owned->name] == 0) pins_.erase(owned->name);
            CollectIfUnused(owned->name);
          }};
}

void StateFolder::CollectIfUnused(const std::string& name) {
  if (pins_.contains(name) || !IsOurs(name)) return;
  const absl::StatusOr<Database::Rows> users =
      database_->Query("SELECT 1 FROM files JOIN items ON item = id WHERE files.name = ? LIMIT 1", {name});
  if (users.ok() && users->empty()) unlink((tensors_ / name).c_str());
}

absl::StatusOr<StateFolder::Pin> StateFolder::Write(const Tensors& tensors, runtime::Context& context) {
  EDDY_ASSIGN_OR_RETURN(std::string name, RandomName());
  name += kSuffix;
  const absl::StatusOr<Seal> seal = WriteTensorFile(tensors_ / name, tensors, context);
  {
    absl::MutexLock lock(mutex_);
    ++pins_[name];
  }
  Pin pin = PinOf({name, seal.value_or(Seal())});
  EDDY_RETURN_IF_ERROR(seal.status());
  EDDY_RETURN_IF_ERROR(SyncFolder(tensors_));
  return pin;
}

absl::StatusOr<Tensors> StateFolder::Read(const Pin& file, runtime::Context& context) const {
  if (file == nullptr) return Error(Reason::kDamagedState, "the state folder's database has lost the name of a file");
  return ReadTensorFile(tensors_ / file->name, file->seal, context);
}

void StateFolder::SetAside(const File& file) const {
  std::error_code ignored;
  fs::rename(tensors_ / file.name, tensors_ / (file.name + ".damaged"), ignored);
}

}  // namespace eddy::server
