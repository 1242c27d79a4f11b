#include "tests/cuda/emulator/compiler.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

#include "absl/cleanup/cleanup.h"
#include "absl/log/check.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "tests/cuda/emulator/grid.h"
#include "tests/cuda/emulator/prelude.h"

namespace eddy::emulator {
namespace {

constexpr size_t kLargestBatch = 128;

// The front end is run directly, and searches no system folders. The sanitizers catch what would crash the host.
constexpr std::string_view kFlags =
    "-cc1 -triple x86_64-unknown-linux-gnu -emit-obj -x c++ -std=c++20 -O0 -w -ferror-limit 5 -disable-free "
    "-disable-llvm-verifier -discard-value-names -nostdsysteminc -nobuiltininc -fno-rtti -fno-threadsafe-statics "
    "-ffp-contract=off -mrelocation-model pic -pic-level 2 -pic-is-pie -ffunction-sections -fdata-sections "
    "-mconstructor-aliases -fsanitize=integer-divide-by-zero,return -fsanitize-minimal-runtime";

// It lies beside the emulator.
std::string PluginPath() {
  Dl_info self;
  CHECK(dladdr(reinterpret_cast<void*>(PluginPath), &self) != 0);
  return std::filesystem::absolute(self.dli_fname).replace_filename("libinstrument.so");
}

std::string ReadFile(const std::string& path) { return (std::ostringstream() << std::ifstream(path).rdbuf()).str(); }

std::string Environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string Symbol(const Module& module) { return "__eddy_" + module.program.digest; }

// Empty if there is no cache. A kernel's file in it is a hard link to the object file of its batch.
const std::string& CacheFolder() {
  static const std::string& folder = *new std::string([]() -> std::string {
    const std::string root = Environment("EDDY_EMULATOR_CACHE");
    if (root.empty()) return "";
    return absl::StrCat(
        root, "/",
        Digest(absl::StrCat(Environment("EDDY_TOOLCHAIN"), kFlags, kPrelude, kPtxHeader, ReadFile(PluginPath()))));
  }());
  return folder;
}

std::string CachePath(const Module& module) { return absl::StrCat(CacheFolder(), "/", module.program.digest, ".o"); }

absl::Status LoadImage(Module& module, const std::string& path) {
  auto image = Image::Load(path, Symbol(module), FindBuiltIn);
  if (!image.ok()) return image.status();
  module.image = *std::move(image);
  return absl::OkStatus();
}

// How much of the source's start holds only includes and comments.
size_t PreambleSize(std::string_view source) {
  for (const std::string_view line : absl::StrSplit(source, '\n')) {
    if (!line.empty() && !absl::StartsWith(line, "#include") && !absl::StartsWith(line, "//")) {
      return line.data() - source.data();
    }
  }
  return source.size();
}

// In a batch, kernels share their headers and have a namespace each. Macros and later includes would escape that.
bool CanShareBatch(const Program& program) {
  const std::string_view body = std::string_view(program.source).substr(PreambleSize(program.source));
  for (std::string_view line : absl::StrSplit(body, '\n')) {
    line = absl::StripLeadingAsciiWhitespace(line);
    if (absl::StartsWith(line, "#") && !absl::StartsWith(line, "#pragma unroll")) return false;
  }
  return true;
}

struct Batch {
  bool Add(Module* module) {
    const Program& program = module->program;
    const bool shares = CanShareBatch(program);
    if (!modules.empty() && (!open || !shares)) return false;
    for (const auto& [name, text] : program.headers) {
      if (const auto found = headers.find(name); found != headers.end() && found->second != text) return false;
    }
    headers.insert(program.headers.begin(), program.headers.end());
    modules.push_back(module);
    open = shares && modules.size() < kLargestBatch;
    return true;
  }

  std::string Text() const {
    std::string text(kPrelude);
    std::set<std::string_view> seen;
    for (const Module* module : modules) {
      const Program& program = module->program;
      if (!seen.insert(program.digest).second) continue;
      std::string source = program.source;
      source.replace(program.linkage_offset, kLinkage.size(), kLinkage.size(), ' ');
      const bool shared = modules.size() > 1;
      if (shared) source.insert(PreambleSize(program.source), absl::StrCat("namespace __k", seen.size(), " { "));
      absl::StrAppend(&text, "#line 1 \"", program.name, ".cu\"\n", source, "\n__EDDY_ENTRY(", Symbol(*module), ", ",
                      program.name, ", ", program.launch_bound, ")", shared ? "}\n" : "\n");
    }
    return text;
  }

  std::vector<Module*> modules;
  std::map<std::string_view, std::string_view> headers;
  bool open = true;
};

void WriteFile(const std::filesystem::path& path, std::string_view text) {
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  PCHECK(std::ofstream(path) << text << std::flush) << "emulator: cannot write " << path;
}

// Compiles batch.cc in `folder` to batch.o.
absl::Status RunClang(const std::string& folder) {
  const std::string toolchain = Environment("EDDY_TOOLCHAIN");
  if (toolchain.empty()) return absl::FailedPreconditionError("EDDY_TOOLCHAIN is not set");
  std::vector<std::string> words = absl::StrSplit(kFlags, ' ');
  words.insert(words.begin(), toolchain + "/bin/clang++");
  words.insert(words.end(), {"-fpass-plugin=" + PluginPath(), "-I", folder + "/include", folder + "/batch.cc", "-o",
                             folder + "/batch.o"});
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  const std::string log = folder + "/log";
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0644);
  pid_t child;
  char* no_environment[] = {nullptr};
  const int error = posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), no_environment);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return absl::ErrnoToStatus(error, words[0]);
  int status = -1;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  if (status == 0) return absl::OkStatus();
  return absl::InvalidArgumentError(ReadFile(log));
}

void CompileBatch(const Batch& batch) {
  std::error_code ignored;
  const std::string parent = CacheFolder().empty() ? std::filesystem::temp_directory_path().string() : CacheFolder();
  std::filesystem::create_directories(parent, ignored);
  std::string folder = parent + "/eddy-batch-XXXXXX";
  PCHECK(mkdtemp(folder.data()) != nullptr) << "emulator: cannot create " << folder;
  const absl::Cleanup remove = [&] { std::filesystem::remove_all(folder, ignored); };
  for (const auto& [name, text] : batch.headers) {
    const bool is_ptx = std::filesystem::path(name).filename() == kPtxHeaderName;
    WriteFile(absl::StrCat(folder, "/include/", name), is_ptx ? kPtxHeader : text);
  }
  WriteFile(folder + "/batch.cc", batch.Text());

  const absl::Status compiled = RunClang(folder);
  if (!compiled.ok() && batch.modules.size() > 1) {
    // Either one kernel is wrong, or some do not go together.
    Batch halves[2];
    for (size_t i = 0; i < batch.modules.size(); ++i) halves[2 * i / batch.modules.size()].Add(batch.modules[i]);
    for (const Batch& half : halves) CompileBatch(half);
    return;
  }
  const std::string object = folder + "/batch.o";
  for (Module* module : batch.modules) {
    const absl::Status status = compiled.ok() ? LoadImage(*module, object) : compiled;
    if (!status.ok()) module->compile_error = status.ToString();
    if (!status.ok() || CacheFolder().empty()) continue;
    // By way of a rename, which also replaces a damaged file.
    const std::string draft = absl::StrCat(folder, "/", module->program.digest);
    std::filesystem::create_hard_link(object, draft, ignored);
    std::filesystem::rename(draft, CachePath(*module), ignored);
  }
}

}  // namespace

void Compile(absl::Span<Module* const> modules) {
  std::vector<Batch> batches;
  for (Module* module : modules) {
    if (module->program.name.empty()) {
      module->compile_error = "there is no extern \"C\" kernel";
    } else if (CacheFolder().empty() || !LoadImage(*module, CachePath(*module)).ok()) {
      const auto add = [&](Batch& batch) { return batch.Add(module); };
      if (std::ranges::none_of(batches, add)) add(batches.emplace_back());
    }
  }
  for (const Batch& batch : batches) CompileBatch(batch);
}

}  // namespace eddy::emulator
