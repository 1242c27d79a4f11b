// Owns a file descriptor.
#ifndef EDDY_SERVER_STATE_DESCRIPTOR_H_
#define EDDY_SERVER_STATE_DESCRIPTOR_H_

#include <unistd.h>

#include <utility>

namespace eddy::server {

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  ~Descriptor() {
    if (is_open()) close(number_);
  }

  bool is_open() const { return number_ >= 0; }
  int get() const { return number_; }

 private:
  int number_;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_STATE_DESCRIPTOR_H_
