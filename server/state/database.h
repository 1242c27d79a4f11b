// An SQLite database.
#ifndef EDDY_SERVER_STATE_DATABASE_H_
#define EDDY_SERVER_STATE_DATABASE_H_

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"

struct sqlite3;
struct sqlite3_stmt;

namespace eddy::server {

// Used by one thread at a time.
class Database {
 public:
  struct Blob {
    std::string_view bytes;
  };
  using Argument = std::variant<int64_t, std::string_view, Blob>;

  // A cell in both of the forms that it may be wanted in.
  struct Cell {
    int64_t number = 0;
    std::string bytes;
  };
  using Rows = std::vector<std::vector<Cell>>;

  // Creates it if need be.
  static absl::StatusOr<std::unique_ptr<Database>> Open(const std::filesystem::path& path);
  ~Database();

  // One statement, which is a literal. All else is passed as arguments.
  absl::StatusOr<Rows> Query(const char* sql, std::initializer_list<Argument> arguments = {});
  absl::Status Execute(const char* sql, std::initializer_list<Argument> arguments = {}) {
    return Query(sql, arguments).status();
  }

 private:
  absl::Status Check(int result) const;

  sqlite3* connection_ = nullptr;
  absl::flat_hash_map<const char*, sqlite3_stmt*> statements_;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_STATE_DATABASE_H_
