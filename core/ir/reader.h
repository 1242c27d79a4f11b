// What the readers of the text and protobuf forms share: scoping, look-ups by name, and the limits on a program's size.
#ifndef EDDY_CORE_IR_READER_H_
#define EDDY_CORE_IR_READER_H_

#include <algorithm>
#include <deque>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "core/ir/error.h"
#include "core/ir/paced_containers.h"
#include "core/ir/program.h"

namespace eddy::ir {

inline absl::Status CheckIrVersion(int64_t version) {
  if (version >= 1 && version <= kIrVersion) return absl::OkStatus();
  return Error(Reason::kInvalidProgram, "the program has IR version ", version,
               ", but this server reads versions 1 to ", kIrVersion,
               version > kIrVersion ? "; upgrade the server" : "");
}

// Names are repeated in signatures, tables and printed programs, so their length is bounded.
inline absl::Status CheckName(std::string_view name) {
  constexpr size_t kLongestName = 1024;
  Pace();
  if (name.size() <= kLongestName) return absl::OkStatus();
  return Error(Reason::kLimitExceeded, "the name ", Quoted(name), " is longer than the limit of ", kLongestName,
               " bytes");
}

inline absl::Status CheckWidth(size_t count, std::string_view what) {
  if (count <= kMaxWidth) return absl::OkStatus();
  return Error(Reason::kLimitExceeded, "there are more ", what, " than the limit of ", kMaxWidth);
}

// For the names of sizes, and those of files.
inline absl::Status CheckNameCount(int64_t count, std::string_view what) {
  constexpr int64_t kMostNames = 65'536;
  if (count <= kMostNames) return absl::OkStatus();
  return Error(Reason::kLimitExceeded, "there are more names of ", what, " than the limit of ", kMostNames);
}

// For a program that is being read, in which all symbols have names.
inline absl::StatusOr<Dim> NamedSize(Program& program, std::string_view name) {
  const Dim symbol = program.NamedSymbol(name);
  EDDY_RETURN_IF_ERROR(CheckNameCount(kUnknown - symbol, "sizes"));
  return symbol;
}

// For the bytes of a string attribute, and the entries of a list, both of which each copy of an op repeats.
inline constexpr size_t kLongestAttribute = 65'536;
inline absl::Status CheckAttributeLength(size_t length) {
  if (length <= kLongestAttribute) return absl::OkStatus();
  return Error(Reason::kLimitExceeded, "a string or a list is longer than the limit of ", kLongestAttribute);
}

inline absl::StatusOr<Attr> FindAttribute(const Op& op, std::string_view name) {
  for (const AttrUse& use : op.info().attributes) {
    if (Info(use.attr).name == name) return use.attr;
  }
  return Error(Reason::kInvalidProgram, "has no attribute ", Quoted(name));
}

// The values that are visible, by the key that the source calls them.
template <typename Key>
class Reader {
 public:
  explicit Reader(Program& program) : program_(program) {}

  absl::Status EnterRegion() {
    starts_.push_back(keys_.size());
    if (std::ssize(starts_) <= kMaxNesting) return absl::OkStatus();
    return Error(Reason::kLimitExceeded, "regions nest more deeply than the limit of ", kMaxNesting);
  }

  void LeaveRegion() {
    for (; keys_.size() > starts_.back(); keys_.pop_back()) {
      Pace();
      visible_.For(keys_.back()).erase(keys_.back());
    }
    starts_.pop_back();
  }

  // Appends the op to `region`.
  absl::StatusOr<Op*> NewOp(std::string_view name, Region& region, const Location& location) {
    const std::optional<OpKind> kind = FindOp(name);
    if (!kind.has_value()) return Error(Reason::kInvalidProgram, "there is no op ", Quoted(name));
    EDDY_RETURN_IF_ERROR(Count());
    return region.ops.emplace_back(program_.NewOp(*kind, region, location));
  }

  absl::StatusOr<Region*> NewRegion(Op& op) {
    EDDY_RETURN_IF_ERROR(Count());
    EDDY_RETURN_IF_ERROR(CheckWidth(op.regions.size() + 1, "regions"));
    return program_.AddRegion(op);
  }

  absl::Status Define(const Key& key, Value* value) {
    if (value->id >= 2 * kMaxOps)
      return Error(Reason::kLimitExceeded, "there are more values than the limit of ", 2 * kMaxOps);
    if (!visible_.For(key).emplace(key, value).second)
      return Error(Reason::kInvalidProgram, Name(key), " is defined twice");
    keys_.push_back(key);
    return absl::OkStatus();
  }

  absl::StatusOr<Value*> Use(const Key& key) const {
    Pace();
    const auto& table = visible_.For(key);
    if (const auto found = table.find(key); found != table.end()) return found->second;
    return Error(Reason::kInvalidProgram, Name(key),
                 " is not defined before this use, in this region or one around it");
  }

 private:
  static std::string Name(const Key& key) { return absl::StrCat("the value %", Printable(absl::StrCat(key))); }

  absl::Status Count() {
    if (++count_ <= kMaxOps) return absl::OkStatus();
    return Error(Reason::kLimitExceeded, "there are more ops and regions than the limit of ", kMaxOps);
  }

  Program& program_;
  Sharded<absl::flat_hash_map<Key, Value*>> visible_;
  std::deque<Key> keys_;
  std::vector<size_t> starts_;
  int count_ = 0;
};

}  // namespace eddy::ir

#endif  // EDDY_CORE_IR_READER_H_
