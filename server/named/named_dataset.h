// A data set that is kept under a name.
#ifndef EDDY_SERVER_NAMED_NAMED_DATASET_H_
#define EDDY_SERVER_NAMED_NAMED_DATASET_H_

#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "core/training/dataset.h"
#include "eddy/v1/training.pb.h"
#include "server/named/catalog.h"

namespace eddy::server {

// What a data set shares with the jobs that use it, which may outlast it.
struct Examples {
  training::Dataset data;
  // Null without a state folder.
  StateFolder::Pin file;
};

// Between a data set and the tensors that it is stored or sent as.
Tensors TensorsOf(const training::Dataset& data);
absl::StatusOr<training::Dataset> DatasetOf(const Tensors& tensors, runtime::Context& context);

// Reads each file of examples once, however many want it. Thread-safe.
class ExampleReader {
 public:
  explicit ExampleReader(StateFolder* folder) : folder_(folder) {}

  // Null if the item has no file in that role.
  absl::StatusOr<std::shared_ptr<const Examples>> Read(int64_t item, std::string_view role, Work& work);

 private:
  StateFolder* const folder_;
  absl::Mutex mutex_;
  absl::flat_hash_map<std::string, std::weak_ptr<const Examples>> by_file_ ABSL_GUARDED_BY(mutex_);
};

// Immutable.
class NamedDataset {
 public:
  static constexpr std::string_view kKind = "data set";
  using Summary = v1::Dataset;
  using Pointer = std::shared_ptr<NamedDataset>;

  static absl::StatusOr<Summary> Describe(const std::string& name, const training::Dataset& data,
                                          runtime::Context& context);
  static absl::StatusOr<Pointer> Create(const Key& key, training::Dataset data, Summary summary, StateFolder* folder,
                                        Work& work);
  static absl::StatusOr<Pointer> Load(ExampleReader& reader, int64_t id, const Summary& summary, Work& work);

  const std::shared_ptr<const Examples>& examples() const { return examples_; }
  int64_t id() const { return id_; }
  Summary Summarize() const { return summary_; }
  void Close() {}

 private:
  absl::Status Keep(Summary summary, Work& work);

  kernels::Reservation reservation_;
  std::shared_ptr<const Examples> examples_;
  int64_t id_ = 0;
  Summary summary_;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_NAMED_NAMED_DATASET_H_
