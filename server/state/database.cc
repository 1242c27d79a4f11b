#include "server/state/database.h"

#include <sqlite3.h>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/overload.h"
#include "server/state/disk_error.h"

namespace eddy::server {

absl::StatusOr<std::unique_ptr<Database>> Database::Open(const std::filesystem::path& path) {
  auto database = std::make_unique<Database>();
  // A relative path might be taken for a URI.
  const int result = sqlite3_open_v2(std::filesystem::absolute(path).c_str(), &database->connection_,
                                     SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
  EDDY_RETURN_IF_ERROR(database->Check(result));
  // Someone may be looking at it.
  constexpr int kPatienceMilliseconds = 5000;
  sqlite3_busy_timeout(database->connection_, kPatienceMilliseconds);
  return database;
}

Database::~Database() {
  for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
  sqlite3_close(connection_);
}

absl::Status Database::Check(int result) const {
  if (result == SQLITE_OK || result == SQLITE_DONE) return absl::OkStatus();
  if (result == SQLITE_CORRUPT || result == SQLITE_NOTADB)
    return Error(Reason::kDamagedState, "the state folder's database is damaged: ", sqlite3_errmsg(connection_));
  const std::string failure = absl::StrCat("the database failed (", sqlite3_errmsg(connection_), ")");
  if (result == SQLITE_FULL) return DiskError(failure, ENOSPC);
  const int code = result == SQLITE_IOERR || result == SQLITE_CANTOPEN ? sqlite3_system_errno(connection_) : 0;
  return code != 0 ? DiskError(failure, code) : Error(Reason::kDiskError, failure);
}

absl::StatusOr<Database::Rows> Database::Query(const char* sql, std::initializer_list<Argument> arguments) {
  sqlite3_stmt*& statement = statements_[sql];
  if (statement == nullptr) EDDY_RETURN_IF_ERROR(Check(sqlite3_prepare_v2(connection_, sql, -1, &statement, nullptr)));
  const absl::Cleanup reset = [&] { sqlite3_reset(statement); };
  int i = 0;
  // A null pointer would bind NULL.
  const auto data = [](std::string_view text) { return text.empty() ? "" : text.data(); };
  const absl::Overload bind{
      [&](int64_t number) { return sqlite3_bind_int64(statement, ++i, number); },
      [&](std::string_view text) {
        return sqlite3_bind_text64(statement, ++i, data(text), text.size(), SQLITE_STATIC, SQLITE_UTF8);
      },
      [&](Blob blob) {
        return sqlite3_bind_blob64(statement, ++i, data(blob.bytes), blob.bytes.size(), SQLITE_STATIC);
      }};
  for (const Argument& argument : arguments) EDDY_RETURN_IF_ERROR(Check(std::visit(bind, argument)));

  Rows rows;
  int result = SQLITE_OK;
  while ((result = sqlite3_step(statement)) == SQLITE_ROW) {
    std::vector<Cell>& row = rows.emplace_back(sqlite3_column_count(statement));
    for (int column = 0; column < std::ssize(row); ++column) {
      if (sqlite3_column_type(statement, column) == SQLITE_INTEGER) {
        row[column].number = sqlite3_column_int64(statement, column);
      } else if (const void* bytes = sqlite3_column_blob(statement, column)) {
        row[column].bytes.assign(static_cast<const char*>(bytes), sqlite3_column_bytes(statement, column));
      }
    }
  }
  EDDY_RETURN_IF_ERROR(Check(result));
  return rows;
}

}  // namespace eddy::server
