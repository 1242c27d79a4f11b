// A loop cut into programs that run some of its trips.
#ifndef EDDY_CORE_AUTODIFF_STRETCH_H_
#define EDDY_CORE_AUTODIFF_STRETCH_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "core/autodiff/halves.h"
#include "core/ir/builder.h"

namespace eddy::autodiff {

// Made from a loop before that is changed. The methods write its code anywhere, given values for what it captures.
class Stretch {
 public:
  // Where a stretch has got to.
  struct Progress {
    ir::Values state;
    // Whether the loop's condition holds for that state.
    ir::Value* more;
    ir::Value* trips;
  };
  struct Taped {
    Progress progress;
    ir::Values saved;
    // Negative if the tape did not fit.
    ir::Value* room_left;
  };

  explicit Stretch(const ir::Op& loop);

  const ir::Values& captures() const { return captures_; }

  // The task numbers the inputs as the state and then the captures, and the outputs as the state. With `nested`, a lone
  // trip can keep to a room of its own.
  absl::Status Derive(Task task, bool nested, Effort& effort);
  const Split& taped() const { return taped_; }

  // For the result of an op in a schedule whose second operand is the trip that its stretches start from.
  void MarkFirstTrip(ir::Value* user) const;

  ir::Value* Condition(ir::Builder& b, const ir::Values& state, const ir::Values& captures) const;

  // These run `count` trips. For the first time round, `more` is the condition's value so far: they stop when it fails,
  // and have the loop's effects. To run trips again it is null.
  Progress Run(ir::Builder& b, const ir::Values& state, const ir::Values& captures, ir::Value* count,
               ir::Value* more) const;
  Taped Tape(ir::Builder& b, const ir::Values& state, const ir::Values& captures, ir::Value* count, ir::Value* more,
             ir::Value* room) const;

  // These take and give gradients as the task's backward does.
  ir::Values Undo(ir::Builder& b, const ir::Values& saved, const ir::Values& gradients) const;
  ir::Values UndoLoneTrip(ir::Builder& b, const ir::Values& state, const ir::Values& captures, ir::Value* room,
                          const ir::Values& gradients) const;

 private:
  bool HasUsersTrips() const { return location_.counting == ir::Counting::kPlain; }
  void WriteTrips(absl::Status& status);
  Progress Read(const ir::Values& outputs) const;

  ir::Values captures_;
  const std::unique_ptr<ir::Program> condition_, body_;
  const size_t width_;
  const ir::Location location_;
  // From the state, the captures, the count, `more`, and whether to test the condition, to the fields of a Progress.
  ir::Program trips_;
  std::unique_ptr<ir::Program> silent_trips_, silent_taped_;
  Split taped_, lone_trip_;
};

}  // namespace eddy::autodiff

#endif  // EDDY_CORE_AUTODIFF_STRETCH_H_
