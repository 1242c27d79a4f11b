// A program that is kept under a name.
#ifndef EDDY_SERVER_NAMED_NAMED_PROGRAM_H_
#define EDDY_SERVER_NAMED_NAMED_PROGRAM_H_

#include <memory>

#include "eddy/v1/service.pb.h"
#include "server/named/catalog.h"

namespace eddy::server {

// Immutable.
class NamedProgram {
 public:
  static constexpr std::string_view kKind = "saved program";
  using Summary = v1::SavedProgram;
  using Pointer = std::shared_ptr<NamedProgram>;

  // In the folder, if there is one, it takes the place of the item `replaced`.
  static absl::StatusOr<Pointer> Create(const Key& key, StoredProgram program, StateFolder* folder, int64_t replaced,
                                        Work& work);
  static absl::StatusOr<Pointer> Load(StateFolder& folder, int64_t id, const Summary& summary, Work& work);

  const StoredProgram& program() const { return program_; }
  int64_t id() const { return id_; }
  Summary Summarize() const { return summary_; }
  void Close() {}

 private:
  StoredProgram program_;
  int64_t id_ = 0;
  Summary summary_;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_NAMED_NAMED_PROGRAM_H_
