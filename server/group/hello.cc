#include "server/group/hello.h"

#include <link.h>
#include <sched.h>
#include <unistd.h>

#include "absl/strings/escaping.h"
#include "core/ir/error.h"
#include "server/version.h"

namespace eddy::server {
namespace {

// The linker's digest of the program, which stays the same however that is packed.
std::string BuildId() {
  std::string id;
  const auto find = [](dl_phdr_info* program, size_t, void* out) {
    for (const ElfW(Phdr) & segment : absl::MakeSpan(program->dlpi_phdr, program->dlpi_phnum)) {
      if (segment.p_type != PT_NOTE) continue;
      const auto padded = [&](size_t size) { return (size + segment.p_align - 1) / segment.p_align * segment.p_align; };
      const char* start = reinterpret_cast<const char*>(program->dlpi_addr + segment.p_vaddr);
      for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= segment.p_memsz;) {
        const auto& note = *reinterpret_cast<const ElfW(Nhdr)*>(start + at);
        const size_t content = padded(at + sizeof(note) + note.n_namesz);
        if (note.n_type == NT_GNU_BUILD_ID)
          *static_cast<std::string*>(out) = absl::BytesToHexString({start + content, note.n_descsz});
        at = padded(content + note.n_descsz);
      }
    }
    return 1;  // The program comes before its libraries.
  };
  dl_iterate_phdr(find, &id);
  return id;
}

int FirstCore() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) != 0) return 0;
  int first = 0;
  while (first < CPU_SETSIZE && !CPU_ISSET(first, &cores)) ++first;
  return first;
}

}  // namespace

talk::Hello OwnHello() {
  char host[256] = {};
  gethostname(host, sizeof(host) - 1);
  talk::Hello hello;
  hello.set_version(kVersion);
  hello.set_build(BuildId());
  hello.set_host(Printable(host));
  hello.set_first_core(FirstCore());
  return hello;
}

Neighbourhood Neighbourhood::Of(absl::Span<const talk::Hello> members, int rank) {
  Neighbourhood found;
  for (int other = 0; other < std::ssize(members); ++other) {
    if (members[other].host() != members[rank].host()) continue;
    ++found.size;
    found.position += other < rank;
    found.on_same_cores += members[other].first_core() == members[rank].first_core();
  }
  return found;
}

absl::Status RequireAlike(std::string_view what, absl::Span<const std::string> traits,
                          absl::FunctionRef<std::string(int)> name_of) {
  constexpr int kMostNamed = 8;
  std::string others;
  int count = 0;
  for (int rank = 1; rank < std::ssize(traits); ++rank) {
    if (traits[rank] != traits[0] && ++count <= kMostNamed)
      absl::StrAppend(&others, count > 1 ? ", " : "", name_of(rank), " has ", Quoted(traits[rank]));
  }
  if (count == 0) return absl::OkStatus();
  if (count > kMostNamed) absl::StrAppend(&others, ", and ", count - kMostNamed, " more differ");
  return absl::FailedPreconditionError(absl::StrCat("the members of a group need the same ", what, ": ", name_of(0),
                                                    " has ", Quoted(traits[0]), ", but ", others));
}

}  // namespace eddy::server
