#include "kernels/sliding_window.h"

namespace eddy::kernels {

SlidingWindow::SlidingWindow(const ir::Op& op, const ir::Shape& input, const ir::Shape& output,
                             const ir::Shape& window) {
  const auto slide = [&](int from_end) {
    const auto at = [&](const ir::Ints& list) { return list[list.size() - from_end]; };
    return Slide{.input = at(input),
                 .output = at(output),
                 .window = at(window),
                 .stride = at(op.List(ir::Attr::kStrides)),
                 .dilation = at(op.List(ir::Attr::kDilations)),
                 .pad_low = at(op.List(ir::Attr::kPadLow)),
                 .pad_high = at(op.List(ir::Attr::kPadHigh))};
  };
  width = slide(1);
  if (input.size() == 4) height = slide(2);
}

}  // namespace eddy::kernels
