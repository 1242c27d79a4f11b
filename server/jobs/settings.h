// Reads and checks the parts of a job's spec.
#ifndef EDDY_SERVER_JOBS_SETTINGS_H_
#define EDDY_SERVER_JOBS_SETTINGS_H_

#include "absl/time/time.h"
#include "core/training/trainer.h"
#include "eddy/v1/training.pb.h"
#include "server/jobs/rounds.h"

namespace eddy::server {

struct CheckpointPolicy {
  int64_t every_steps = 0;
  absl::Duration every = absl::Minutes(1);
  size_t keep = 3;
};

// Of a job's settings, with the names and types of its inputs. It has to fit a response.
absl::Status CheckDefinitionSize(size_t bytes);

struct Settings {
  static absl::StatusOr<Settings> From(const v1::JobSpec& spec);

  RoundPolicy rounds;
  CheckpointPolicy checkpoints;
  size_t history = 100'000;
};

absl::StatusOr<training::Function> LoadFunction(const v1::Program& message, runtime::Context& context);
training::ModelOptions ModelOptionsOf(const v1::JobSpec& spec);
absl::StatusOr<training::OptimizerOptions> OptimizerOptionsOf(const v1::Optimizer& message,
                                                              const training::NamedValues& parameters,
                                                              runtime::Context& context);

// A spec without its programs, and fingerprints of those, to which source locations make no difference.
struct SpecOutline {
  // For a spec whose Settings are valid. It needs a core.
  static absl::StatusOr<SpecOutline> Of(const v1::JobSpec& spec, runtime::Context& context);
  // Empty if there are none.
  std::string DifferencesFrom(const SpecOutline& other) const;

  v1::JobSpec spec;
  std::vector<uint64_t> programs;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_JOBS_SETTINGS_H_
