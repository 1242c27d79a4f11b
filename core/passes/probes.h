// Makes a program report each result that is not finite.
#ifndef EDDY_CORE_PASSES_PROBES_H_
#define EDDY_CORE_PASSES_PROBES_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/ir/program.h"

namespace eddy::passes {

// A probe follows each of the user's ops, and each op's gradient. If the result is not all finite it emits, under
// `name` and from the op's place: its own position in `all`; the trip of each loop around it that is counted, outermost
// first; the result; and the operands that an infinity may have come from.
struct Probes {
  struct Loop {
    // A position in `loops`, or -1.
    int outer;
    std::string file;
    int line;
  };
  struct Probe {
    ir::OpKind origin;
    bool is_gradient;
    // The innermost loop that is counted, or -1.
    int loop;
    // Whether it lies in further loops.
    bool has_uncounted_loops;
    int trips;
    int operands;
  };

  // No emit of the program's own has it.
  std::string name;
  std::vector<Probe> all;
  std::vector<Loop> loops;
};

// For a lowered program without gradient rules. Probes are ordinary ops, so any later pass and any device takes them.
absl::StatusOr<Probes> InsertProbes(ir::Program& program);

}  // namespace eddy::passes

#endif  // EDDY_CORE_PASSES_PROBES_H_
