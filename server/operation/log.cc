#include "server/operation/log.h"

#include <array>
#include <cstdio>
#include <string>

#include "absl/base/no_destructor.h"
#include "absl/functional/overload.h"
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/synchronization/mutex.h"
#include "core/ir/error.h"

namespace eddy::server {
namespace {

// It marks the entries whose text is JSON already.
constexpr std::string_view kStructured = "structured";

// Printable leaves no control character, and no bad UTF-8. Some readers break lines at the last three of these.
std::string JsonString(std::string_view text) {
  return absl::StrCat("\"",
                      absl::StrReplaceAll(Printable(text, 2000), {{"\\", "\\\\"},
                                                                  {"\"", "\\\""},
                                                                  {"\xC2\x85", "\\u0085"},
                                                                  {"\xE2\x80\xA8", "\\u2028"},
                                                                  {"\xE2\x80\xA9", "\\u2029"}}),
                      "\"");
}

// Callers can cause lines, so there is a limit on those of each severity. The next line says how many were dropped.
class JsonSink final : public absl::LogSink {
 public:
  void Send(const absl::LogEntry& entry) override {
    constexpr int kMostLinesASecond = 1000;
    const int64_t second = absl::ToUnixSeconds(entry.timestamp());
    int64_t dropped = 0;
    {
      absl::MutexLock lock(mutex_);
      Window& window = windows_[static_cast<size_t>(entry.log_severity())];
      if (std::exchange(window.second, second) != second) window.lines = 0;
      if (++window.lines > kMostLinesASecond) {
        ++dropped_;
        return;
      }
      dropped = std::exchange(dropped_, 0);
    }
    const std::string line = absl::StrCat(
        R"({"time":")", absl::FormatTime("%Y-%m-%dT%H:%M:%E6SZ", entry.timestamp(), absl::UTCTimeZone()),
        R"(","level":")", absl::AsciiStrToLower(absl::LogSeverityName(entry.log_severity())), R"(","message":)",
        entry.source_filename() == kStructured ? std::string(entry.text_message()) : JsonString(entry.text_message()),
        dropped > 0 ? absl::StrCat(R"(,"lines_dropped":)", dropped) : "", "}\n");
    std::fwrite(line.data(), 1, line.size(), stderr);
  }

 private:
  struct Window {
    int64_t second = 0, lines = 0;
  };

  absl::Mutex mutex_;
  std::array<Window, absl::LogSeverities().size()> windows_ ABSL_GUARDED_BY(mutex_);
  int64_t dropped_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace

void StartLog(absl::LogSeverity least) {
  static absl::NoDestructor<JsonSink> sink;
  absl::InitializeLog();
  absl::SetMinLogLevel(static_cast<absl::LogSeverityAtLeast>(least));
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  absl::AddLogSink(sink.get());
}

void Log(absl::LogSeverity severity, std::string_view message, std::initializer_list<LogField> fields) {
  if (severity < absl::MinLogLevel()) return;
  std::string json = JsonString(message);
  const absl::Overload encode{[](std::string_view text) { return text.empty() ? "" : JsonString(text); },
                              [](auto number) { return absl::StrCat(number); }};
  for (const auto& [name, value] : fields) {
    if (const std::string encoded = std::visit(encode, value); !encoded.empty())
      absl::StrAppend(&json, ",\"", name, "\":", encoded);
  }
  LOG(LEVEL(severity)).AtLocation(kStructured, 0) << json;
}

}  // namespace eddy::server
